"""The torch engine: batched half precision on CUDA, and the fp32 reference anywhere."""

from functools import cached_property, partial

import torch

from visiontool.engines.batching import Batcher
from visiontool.engines.devices import Cpu, Cuda, Route
from visiontool.engines.graph import Graph
from visiontool.engines.half import Half
from visiontool.engines.network import CUDA_BATCH, Network, Runner
from visiontool.engines.torch_setup import set_up_torch


class TorchEngine:
    def __init__(self, device: str, precision: str, batch_size: int | None) -> None:
        self.device, self.precision = torch.device(device), precision
        self.description = f"torch {precision} on {device}"
        self.batch_size = batch_size or (CUDA_BATCH if self.device.type == "cuda" else 1)
        self.workers = 2 * self.batch_size  # one batch gathers while another runs
        set_up_torch()
        if precision == "fp32":
            torch.backends.cudnn.allow_tf32 = False

    @cached_property
    def batcher(self) -> Batcher:
        """Made on first use, so that merely asking about an engine takes no memory on a GPU."""
        return Batcher(Cuda(self.device) if self.device.type == "cuda" else Cpu())

    def load(self, network: Network) -> Runner:
        with torch.random.fork_rng([]):  # see `convert`
            graph = Graph(network)
        graph.to(memory_format=torch.channels_last)
        if self.precision == "fp32":
            route = Route(graph.to(self.device), self.batch_size, capture=True)
        else:
            # The full weights stay on the host unless an image overflows.
            full = Route(lambda pixels: graph.to(pixels.device)(pixels), self.batch_size)
            route = Route(Half(graph).to(self.device), self.batch_size, capture=True, retry=full)
        return partial(self.batcher.run, route)
