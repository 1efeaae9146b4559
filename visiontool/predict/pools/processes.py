"""The work in several processes of this machine, each with a GIL of its own."""

import threading
from collections.abc import Generator, Iterable
from dataclasses import replace
from queue import SimpleQueue

from visiontool.core.parallel import allowed_cores, gathered, ordered_map
from visiontool.predict.pools.threads import Threads
from visiontool.predict.pools.worker import Worker
from visiontool.predict.work import Outcome, Step, Work

LARGE_JOB = 512  # images


class Processes(Threads):
    """Works here until the job proves large and a worker has loaded, so none is ever waited for."""

    def __init__(self, work: Work, devices: list[str]) -> None:
        super().__init__(work)
        self._devices, self._images = devices, 0
        self._workers: list[Worker] = []
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._ready, self._lock, self._closed = threading.Event(), threading.Lock(), False

    def map(self, steps: Iterable[Step]) -> Generator[list[Outcome]]:
        chunks = gathered(steps, lambda step: step.share(self.chunk_size))
        yield from ordered_map(self.do, chunks, len(self._devices) + 1, stop=self.close)

    def do(self, chunk: list[Step]) -> list[Outcome]:
        # A video's frames cost more to send than to work on.
        images = sum(not (step.idle or step.item.picture) for step in chunk)
        self._count(images)
        if not (images and self._ready.is_set()):
            return super().do(chunk)
        worker = self._idle.get()
        try:
            # This process takes a lost worker's turns, and meets any error that is not its alone.
            return worker.do(chunk) or super().do(chunk)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._workers:
            worker.kill()
        super().close()

    def _count(self, images: int) -> None:
        with self._lock:
            self._images += images
            if self._images >= LARGE_JOB and not (self._workers or self._closed):
                self._workers = [Worker() for _ in self._devices]
                for pair in zip(self._workers, self._devices, strict=True):
                    threading.Thread(target=self._enlist, args=pair, daemon=True).start()

    def _enlist(self, worker: Worker, device: str) -> None:
        work = replace(self._work, predictor=self._work.predictor.moved(device))
        if worker.load(work, cores=max(1, allowed_cores() // len(self._devices))):
            engine, devices = self.description.partition(" on ")[0], dict.fromkeys(self._devices)
            self.description = (
                f"{engine} on {', '.join(devices)}, in {len(self._devices)} processes"
            )
            self._idle.put(worker)
            self._ready.set()
