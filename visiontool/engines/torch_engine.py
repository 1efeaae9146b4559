"""The torch engine: batched half precision on CUDA, and the fp32 reference anywhere."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.engines.graph import Graph
from visiontool.engines.network import Network, Runner
from visiontool.engines.torch_setup import set_up_torch

Outputs = dict[str, np.ndarray]

CUDA_BATCH = 32


class TorchEngine:
    def __init__(self, device: str, precision: str, batch_size: int | None) -> None:
        self.device, self.precision = torch.device(device), precision
        self.description = f"torch {precision} on {device}"
        self.batch_size = batch_size or (CUDA_BATCH if self.device.type == "cuda" else 1)
        self.workers = 2 * self.batch_size  # one batch gathers while another runs
        set_up_torch()
        if precision == "fp32":
            torch.backends.cudnn.allow_tf32 = False

    def load(self, network: Network) -> Runner:
        with torch.random.fork_rng([]):  # see `convert`
            graph = Graph(network)
        graph.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Batcher(graph, self.device, self.precision == "fp16", self.batch_size)


class Batcher:
    """Runs the images of many calling threads together, in batches of one shape.

    Whichever thread has the device takes along all that is waiting, so a lone image never waits
    for others to come.
    """

    def __init__(self, graph: torch.nn.Module, device: torch.device, half: bool, size: int) -> None:
        self.graph, self.device, self.half, self.size = graph, device, half, size
        self.waiting: list[tuple[np.ndarray, Future[Outputs]]] = []
        self.changed = threading.Condition()
        self.running = False

    def __call__(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        jobs = [(image, Future[Outputs]()) for image in images]
        with self.changed:
            self.waiting += jobs
        for image, future in jobs:
            while batch := self._take_turn(future, image.shape):
                self._serve(batch)
        return [future.result() for _, future in jobs]

    def _take_turn(
        self, own: Future[Outputs], shape: tuple[int, ...]
    ) -> list[tuple[np.ndarray, Future[Outputs]]]:
        with self.changed:
            self.changed.wait_for(lambda: own.done() or not self.running)
            if own.done():
                return []
            self.running = True
            batch = [job for job in self.waiting if job[0].shape == shape][: self.size]
            taken = {future for _, future in batch}
            self.waiting = [job for job in self.waiting if job[1] not in taken]
            return batch

    def _serve(self, batch: list[tuple[np.ndarray, Future[Outputs]]]) -> None:
        try:
            answers = self._run([image for image, _ in batch], self.half)
            for (_, future), outputs in zip(batch, answers, strict=True):
                future.set_result(outputs)
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
        finally:
            with self.changed:
                self.running = False
                self.changed.notify_all()

    def _run(self, images: list[np.ndarray], half: bool) -> list[Outputs]:
        try:
            outputs = self._forward(images, half)
        except torch.OutOfMemoryError as error:
            if len(images) == 1:
                raise UserError(
                    f"{self.device} has no room for one image: lower --size."
                ) from error
            outputs = None  # retried below, once the failed attempt's tensors are let go
        if outputs is None:
            self.size = middle = len(images) // 2
            notice(f"Out of memory on {self.device}: going on with batches of {middle}.")
            return self._run(images[:middle], half) + self._run(images[middle:], half)
        if half and not all(np.isfinite(output).all() for output in outputs.values()):
            return self._run(images, half=False)
        return [{name: x[i] for name, x in outputs.items()} for i in range(len(images))]

    @torch.inference_mode()
    def _forward(self, images: list[np.ndarray], half: bool) -> Outputs:
        pinned = self.device.type == "cuda"
        pixels = torch.empty((len(images), *images[0].shape), dtype=torch.uint8, pin_memory=pinned)
        np.stack(images, out=pixels.numpy())
        with torch.autocast(self.device.type, torch.float16, enabled=half):
            outputs = self.graph(pixels.to(self.device, non_blocking=True))
        return {name: output.cpu().numpy() for name, output in outputs.items()}
