"""The images of many calling threads, gathered into batches for one device."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.engines.devices import Device, Outputs, Pending, Route
from visiontool.engines.half import FINITE


@dataclass(frozen=True, slots=True)
class Job:
    image: np.ndarray
    answer: Future[Outputs]


class Batcher:
    """A batch is all that is waiting for one network with one shape: no image waits for company.

    One thread alone drives the device. torch keeps cuDNN's choices of kernels and cuBLAS's
    workspace for each thread, and graphs that share memory must run one after another.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._thread = ThreadPoolExecutor(1, "device")
        self._lock = threading.Lock()
        self._waiting: dict[tuple[Route, tuple[int, ...]], list[Job]] = {}
        self._serving = False

    def run(self, route: Route, images: Sequence[np.ndarray]) -> list[Outputs]:
        jobs = [Job(image, Future()) for image in images]
        self._queue(route, jobs)
        return [job.answer.result() for job in jobs]

    def _queue(self, route: Route, jobs: list[Job]) -> None:
        with self._lock:
            if not self._serving:
                self._thread.submit(self._serve)
                self._serving = True
            for job in jobs:
                self._waiting.setdefault((route, job.image.shape), []).append(job)

    @torch.no_grad()
    def _serve(self) -> None:
        started: deque[tuple[Route, list[Job], Pending]] = deque()
        while True:
            with self._lock:
                batch = self._take() if len(started) < self.device.depth else None
                if not batch and not started:
                    self._serving = False
                    return
            if not batch:
                self._finish(*started.popleft())
            elif pending := self._start(*batch):
                started.append((*batch, pending))

    def _take(self) -> tuple[Route, list[Job]] | None:
        """The first in line; what does not fit goes to the back."""
        if not (key := next(iter(self._waiting), None)):
            return None
        route, jobs = key[0], self._waiting.pop(key)
        if rest := jobs[route.batch_size :]:
            self._waiting[key] = rest
        return route, jobs[: route.batch_size]

    def _start(self, route: Route, jobs: list[Job]) -> Pending | None:
        with _errors_go_to(jobs):
            with suppress(torch.OutOfMemoryError):
                return self.device.start(route, [job.image for job in jobs])
            if not self.device.make_room():
                if len(jobs) == 1:
                    raise UserError("The device has no room for one image: lower --size.")
                route.batch_size = len(jobs) // 2
                notice(f"Out of memory: going on with batches of {route.batch_size}.")
            self._queue(route, jobs)
        return None

    def _finish(self, route: Route, jobs: list[Job], pending: Pending) -> None:
        answered = []
        with _errors_go_to(jobs):
            outputs = pending()
            answered = [
                (job, dict(zip(outputs, row, strict=True)))
                for job, *row in zip(jobs, *outputs.values(), strict=True)
            ]
        for job, answer in answered:
            if route.retry and not answer.pop(FINITE):
                self._queue(route.retry, [job])
            else:
                job.answer.set_result(answer)


@contextmanager
def _errors_go_to(jobs: list[Job]) -> Iterator[None]:
    """The callers raise them, and the device's thread goes on."""
    try:
        yield
    except BaseException as error:
        for job in jobs:
            job.answer.set_exception(error)
