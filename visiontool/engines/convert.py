"""From the torch network to OpenVINO's form."""

import warnings
from contextlib import suppress

import numpy as np
import openvino as ov
import torch
from torch import Tensor, nn
from torch.export import Dim

from visiontool.core.geometry import STRIDE
from visiontool.engines.graph import Graph
from visiontool.engines.network import Network
from visiontool.nets.backbones import Cnn

EXAMPLE, TRIAL = (480, 640), (96, 64)  # for a network that takes any size


@torch.library.register_fake("aten::fake_quantize_per_tensor_affine_cachemask")
def _rounded_like(x: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """torch has no rule for the shapes that this operator gives, so could export only one size."""
    return torch.empty_like(x), torch.empty_like(x, dtype=torch.bool)


def convert(network: Network) -> ov.Model | None:
    """None for one of a library's CNNs whose code would not come out right at every size."""
    # Building a head draws random numbers, which must not disturb a seeded training run.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), torch.random.fork_rng([]):
        graph = Graph(network, int8=True)
        if network.shape or not isinstance(network.backbone, Cnn):
            return _exported(graph, network.shape)
        from visiontool.nets.libraries import settled_padding  # timm takes a second to import

        with settled_padding(), suppress(Exception):  # of many kinds, with no common base
            if _takes_any_size(_Trunk(graph)):
                return _exported(graph, None)
        return None


def _exported(net: nn.Module, shape: tuple[int, int] | None) -> ov.Model:
    names: list[str] = []

    def unnamed(_: nn.Module, __: object, outputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """OpenVINO takes a key that begins with a digit for a number, and fails."""
        names.extend(outputs)
        return tuple(outputs.values())

    example = torch.zeros(1, *(shape or EXAMPLE), 3, dtype=torch.uint8)
    # As multiples of the stride, the sizes of all the maps are simple expressions.
    free = {} if shape else {axis: STRIDE * Dim(f"cells{axis}", min=2, max=64) for axis in (1, 2)}
    with net.register_forward_hook(unnamed):
        program = torch.export.export(net, (example,), dynamic_shapes=[free])
    model = ov.convert_model(program, input=([1, *(shape or (-1, -1)), 3], ov.Type.u8))
    for output, name in zip(model.outputs, names, strict=True):
        output.get_tensor().set_names({name})
    return model


class _Trunk(nn.Module):
    """A graph without its heads, whose candidates may change places."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.trunk, self.levels = graph.trunk, graph.levels

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.trunk(pixels, self.levels)


def _takes_any_size(trunk: _Trunk) -> bool:
    """An export keeps the branches that its example took, so it is tried on an unlike image."""
    noise = torch.randint(256, (1, *TRIAL, 3), dtype=torch.uint8)
    compiled = ov.compile_model(_exported(trunk, None), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    answers = compiled(noise.numpy())
    return all(
        np.abs(answers[name] - maps.numpy()).max() <= 0.01 * maps.abs().max()
        for name, maps in trunk(noise).items()
    )
