"""The engines' network as an ONNX file, which is tried in ONNX Runtime before it is written."""

import io
import warnings
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor, nn

from visiontool.core.errors import UserError
from visiontool.insight.bundle import INPUT, Bundle
from visiontool.insight.exportable import Exportable, replace_grid_pools
from visiontool.insight.networks import blank, graph_of, view_of

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise UserError(
        "export needs the extra visiontool[onnx]: in a clone, `pip install '.[onnx]'`."
    ) from error

OPSET = 17
TRACED, TRIED = (96, 128), (160, 96)  # unlike in every way, to show a size that the trace fixed


class _Named(nn.Module):
    """The graph, with outputs called KEY.NAME."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.graph, self.keys = graph_of(list(bundle.models.values())), list(bundle.models)
        replace_grid_pools(self.graph)
        self.eval()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        with Exportable():
            parts = [(*name.split(".", 1), x) for name, x in self.graph(pixels).items()]
        return {f"{self.keys[int(head)]}.{name}": x for head, name, x in parts}


@torch.no_grad()
def export(bundle: Bundle) -> onnx.ModelProto:
    net, view = _Named(bundle), view_of(bundle.card, bundle.size)
    usual, model = (view.height, view.width), None
    if not bundle.one_size:
        with suppress(UserError):
            model = _converted(net, TRACED, TRIED)
    any_size = model is not None
    model = model or _converted(net, usual, usual)
    model.producer_name, model.producer_version = "visiontool", version("visiontool")
    onnx.helper.set_model_props(model, bundle.metadata(view, any_size))
    return model


def _converted(net: _Named, traced: tuple[int, int], tried: tuple[int, int]) -> onnx.ModelProto:
    """Traced on one image of one size, and right on two images of another."""
    example = blank(*traced)
    noise = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, *tried, 3))).byte()
    first, expected = net(example), net(noise)
    free = {0: "batch"} | ({} if traced == tried else {1: "height", 2: "width"})
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            # By tracing: `torch.export` takes several times as long.
            torch.onnx.export(
                net,
                (example,),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=[INPUT],
                output_names=list(expected),
                dynamic_axes={INPUT: free},
            )
        model = onnx.load_from_string(file.getvalue())
        for output in model.graph.output:
            _declare_shape(output, first[output.name], expected[output.name])
        answers = _run(model, noise.numpy())
    except Exception as error:  # both libraries raise many kinds, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"This network has no ONNX form: {cause}") from error
    if not all(map(_agree, answers, expected.values(), strict=True)):
        raise UserError("This network's ONNX form gives other results, so it was not written.")
    return model


def _declare_shape(output: onnx.ValueInfoProto, one: Tensor, other: Tensor) -> None:
    """The exporter leaves most sizes unknown. Those that two unlike inputs share are constant."""
    names = iter(["batch", f"{output.name}.rows", f"{output.name}.columns"])
    shape = [a if a == b else next(names) for a, b in zip(one.shape, other.shape, strict=True)]
    kind = output.type.tensor_type.elem_type
    output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, kind, shape))


def _run(model: onnx.ModelProto, pixels: np.ndarray) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    cpu = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, cpu)
    return session.run(None, {INPUT: pixels})


def _agree(answer: np.ndarray, expected: Tensor) -> bool:
    """All but a few values, since rounding can swap two candidates that nearly tie."""
    close = answer.shape == expected.shape and np.isclose(answer, expected, 1e-2, 1e-5)
    return bool(np.mean(close) > 0.9)
