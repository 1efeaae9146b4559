"""CUDA graphs: a network's hundreds of kernels, captured once for a shape and launched as one."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from visiontool.core.console import notice

Forward = Callable[[Tensor], dict[str, Tensor]]

RECURS = 2  # a shape is captured when it comes for this time: a capture costs about two runs
MOST_KEPT = 64  # each holds a batch of inputs and of outputs

# torch has one capture under way at most, and its random state is shared with every replay.
_exclusive = threading.Lock()


class Replay:
    """`forward`, captured on the current stream, for pixels of one shape."""

    def __init__(self, forward: Forward, like: Tensor, pool: object) -> None:
        self._graph, self._pixels = torch.cuda.CUDAGraph(), torch.zeros_like(like)
        stream = torch.cuda.current_stream()
        # Other threads go on freeing pinned memory, which the default mode would take for a fault.
        capturing = torch.cuda.graph(self._graph, pool, stream, "thread_local")  # type: ignore[arg-type]
        with _exclusive, capturing:
            self._outputs = forward(self._pixels)

    def __call__(self, pixels: Tensor) -> dict[str, Tensor]:
        self._pixels.copy_(pixels)
        with _exclusive:
            self._graph.replay()
        # The graphs share their memory, so the next replay of any one may overwrite these.
        return {name: output.clone() for name, output in self._outputs.items()}


class Graphs:
    """Runs networks: by their graphs where a shape recurs, and kernel by kernel otherwise.

    Graphs are dropped all together or not at all: destroying one frees the cuBLAS workspace of
    its stream, which the others go on using.
    """

    def __init__(self, capture: Callable[[Forward, Tensor], Forward]) -> None:
        self._capture, self._room = capture, MOST_KEPT
        self._seen: Counter[tuple[Forward, torch.Size]] = Counter()
        self.kept: dict[tuple[Forward, torch.Size], Forward] = {}

    def run(self, forward: Forward, pixels: Tensor) -> dict[str, Tensor]:
        key = forward, pixels.shape
        if key in self.kept:
            return self.kept[key](pixels)
        outputs = forward(pixels)  # also lets cuDNN choose its kernels, as a capture may not
        self._seen[key] += 1
        if self._seen[key] >= RECURS and len(self.kept) < self._room:
            if replay := self._proven(forward, pixels, outputs):
                self.kept[key] = replay
            else:
                self.give_up()
                notice("A CUDA graph could not be captured: going on without them, more slowly.")
        return outputs

    def give_up(self) -> bool:
        """Drop every graph and capture no more. Whether there were any."""
        held, self._room = bool(self.kept), 0
        self.kept.clear()
        return held

    def _proven(
        self, forward: Forward, pixels: Tensor, expected: dict[str, Tensor]
    ) -> Forward | None:
        """A graph, if it gives the answers of the plain run."""
        with suppress(RuntimeError):  # running out of memory too
            replay = self._capture(forward, pixels)
            pairs = ((x.float(), expected[name].float()) for name, x in replay(pixels).items())
            if all(torch.allclose(*pair, 1e-3, 1e-3, equal_nan=True) for pair in pairs):
                return replay
        return None
