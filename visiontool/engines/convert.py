"""From the torch network to OpenVINO's form."""

import warnings

import openvino as ov
import torch

from visiontool.engines.graph import Graph
from visiontool.engines.network import Network


def convert(network: Network) -> ov.Model:
    example = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
    # Building a head draws random numbers, which must not disturb a seeded training run.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), torch.random.fork_rng([]):
        graph = Graph(network, int8=True)
        traced = torch.jit.trace(graph, example, strict=False, check_trace=False)
        pixels = [1, *(network.shape or (-1, -1)), 3], ov.Type.u8
        model = ov.convert_model(traced, example_input=example, input=pixels)
        for output, name in zip(model.outputs, graph(example), strict=True):
            output.get_tensor().set_names({name})
    return model
