"""How one batch gets to a device, through a network, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from visiontool.engines.cuda_graphs import Forward, Graphs, Replay

Outputs = dict[str, np.ndarray]
Pending = Callable[[], Outputs]  # waits for a batch's outputs, a row an image


@dataclass(eq=False)
class Route:
    """A network, and how it is to be run."""

    forward: Forward
    batch_size: int
    capture: bool = False  # in CUDA graphs
    retry: Route | None = None  # for the images that `forward` says have overflowed


class Device(Protocol):
    depth: int  # how many batches it can have under way

    def start(self, route: Route, images: list[np.ndarray]) -> Pending: ...

    def make_room(self) -> bool:
        """Free the memory that only serves speed. Whether there was any."""


class Cpu:
    depth = 1

    def start(self, route: Route, images: list[np.ndarray]) -> Pending:
        outputs = route.forward(torch.from_numpy(np.stack(images)))
        return lambda: {name: output.numpy() for name, output in outputs.items()}

    def make_room(self) -> bool:
        return False


class Cuda:
    """Copies have streams of their own, so one batch travels while another is computed."""

    depth = 2

    def __init__(self, device: torch.device) -> None:
        self._up, self._compute, self._down = (torch.cuda.Stream(device) for _ in range(3))
        self.graphs = Graphs(partial(Replay, pool=torch.cuda.graph_pool_handle()))

    def start(self, route: Route, images: list[np.ndarray]) -> Pending:
        count, shape, device = len(images), images[0].shape, self._compute.device
        with torch.cuda.device(device):
            staged = torch.empty((count, *shape), dtype=torch.uint8, pin_memory=True)
            rows = [torch.from_numpy(np.require(image, None, ["C", "W"])) for image in images]
            torch.stack(rows, out=staged)  # NumPy would wait for the interpreter after each row
            with torch.cuda.stream(self._up):
                # Whatever the spare rows hold is an image of sorts, and affects no other row.
                size = padded(count, route.batch_size)
                pixels = torch.empty((size, *shape), dtype=torch.uint8, device=device)
                pixels[:count].copy_(staged, non_blocking=True)
            self._compute.wait_stream(self._up)
            with torch.cuda.stream(self._compute):
                forward = route.forward
                outputs = self.graphs.run(forward, pixels) if route.capture else forward(pixels)
            self._down.wait_stream(self._compute)
            with torch.cuda.stream(self._down):  # a copy that does not block goes to pinned memory
                copies = {n: x[:count].to("cpu", non_blocking=True) for n, x in outputs.items()}
            done = self._down.record_event(torch.cuda.Event(blocking=True))
        return _Flight(done, copies, [staged, pixels, *outputs.values()])

    def make_room(self) -> bool:
        return self.graphs.give_up()


@dataclass
class _Flight:
    done: torch.cuda.Event
    copies: dict[str, Tensor]
    in_use: list[Tensor]  # by another stream than their own, which torch's allocator cannot know

    def __call__(self) -> Outputs:
        self.done.synchronize()
        return {name: copy.numpy() for name, copy in self.copies.items()}


def padded(count: int, batch_size: int) -> int:
    """1, 8, 16, 32...: each new size costs a choice of kernels, and a graph."""
    return 1 if count == 1 else min(batch_size, max(8, 2 ** (count - 1).bit_length()))
