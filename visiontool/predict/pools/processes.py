"""The work in several processes of this machine, each with a GIL of its own."""

import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import partial

from visiontool.core.children import Crew
from visiontool.core.parallel import allowed_cores, gathered, limit_cores, ordered_map
from visiontool.engines import is_served, open_engine
from visiontool.engines.network import Engine
from visiontool.predict.pools.threads import Threads
from visiontool.predict.work import Outcome, Step, Work

LARGE_JOB, CHUNK = 256, 64  # images


class Processes:
    """Works here until the job proves large. `devices` has an entry for each process."""

    def __init__(self, work: Work, devices: list[str]) -> None:
        self._work, self._here = work, Threads(work)
        self.precision, self.description = self._here.precision, self._here.description
        self._devices, self._images, self.chunk_size = devices, 0, CHUNK
        self._engines: dict[str, Engine] = {}  # those that the processes share
        self._crew, self._lock = Crew(self._here.do), threading.Lock()

    def map(self, steps: Iterable[Step]) -> Generator[list[Outcome]]:
        chunks = gathered(steps, lambda step: step.share(self.chunk_size))
        yield from ordered_map(self.do, chunks, len(self._devices) + 1, stop=self.close)

    def do(self, chunk: list[Step]) -> list[Outcome]:
        # A video's frames cost more to send than to work on.
        images = sum(not (step.idle or step.item.picture) for step in chunk)
        with self._lock:
            if self._images < LARGE_JOB <= self._images + images:
                self._hire()
            self._images += images
            large = self._images >= LARGE_JOB
        return self._crew.do(chunk) if images and large else self._here.do(chunk)

    def close(self) -> None:
        with self._lock:
            self._crew.close()
            self._engines.clear()  # which ends their processes, but for the predictor's own
        self._here.close()

    def _hire(self) -> None:
        predictor, (first, *others) = self._work.predictor, dict.fromkeys(self._devices)
        precision, batch_size = self.precision, predictor.settings.batch_size
        if is_served(first):
            self._engines = {
                device: open_engine(device, precision, batch_size) for device in others
            }
            self._engines[first] = predictor.analyzer.engine
        cores = max(1, allowed_cores() // len(self._devices))
        for device in self._devices:
            work = replace(self._work, predictor=predictor.moved(device, self._engines.get(device)))
            self._crew.hire(partial(_set_up, work, cores))
        engine, devices = self.description.partition(" on ")[0], ", ".join([first, *others])
        self.description = f"{engine} on {devices}, in {len(self._devices)} processes"


def _set_up(work: Work, cores: int) -> Callable[[list[Step]], list[Outcome]]:
    limit_cores(cores)
    return Threads(work).do
