"""From the torch network to OpenVINO's form."""

import warnings

import openvino as ov
import torch
from torch import Tensor
from torch.export import Dim

from visiontool.engines.graph import Graph
from visiontool.engines.network import Network

EXAMPLE_SHAPE = 480, 640  # where any will do. No map of it has a side of 1, which torch would fix


@torch.library.register_fake("aten::fake_quantize_per_tensor_affine_cachemask")
def _rounded_like(x: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    """torch has no rule for the shape of this operator's results, so it could export one size."""
    return torch.empty_like(x), torch.empty_like(x, dtype=torch.bool)


def convert(network: Network) -> ov.Model:
    example = torch.zeros(1, *(network.shape or EXAMPLE_SHAPE), 3, dtype=torch.uint8)
    free = {} if network.shape else {1: Dim.DYNAMIC, 2: Dim.DYNAMIC}
    names: list[str] = []

    def unnamed(_: Graph, __: object, outputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """OpenVINO takes a key that begins with a digit for a number, and fails."""
        names.extend(outputs)
        return tuple(outputs.values())

    # Building a head draws random numbers, which must not disturb a seeded training run.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), torch.random.fork_rng([]):
        graph = Graph(network, int8=True)
        graph.register_forward_hook(unnamed)
        program = torch.export.export(graph, (example,), dynamic_shapes=[free])
        model = ov.convert_model(program, input=([1, *(network.shape or (-1, -1)), 3], ov.Type.u8))
    for output, name in zip(model.outputs, names, strict=True):
        output.get_tensor().set_names({name})
    return model
