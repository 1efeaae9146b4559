"""The work in several processes of this machine, each with a GIL of its own."""

import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import partial

from visiontool.core.children import Crew
from visiontool.core.parallel import allowed_cores, gathered, limit_cores, ordered_map
from visiontool.engines import is_served, open_engine
from visiontool.predict.pools.threads import Threads
from visiontool.predict.work import Outcome, Step, Work

LARGE_JOB = 256  # images


class Processes(Threads):
    """Works here until the job proves large. `devices` has an entry for each process."""

    def __init__(self, work: Work, devices: list[str]) -> None:
        super().__init__(work)
        self._devices, self._images = devices, 0
        self._crew, self._lock = Crew(super().do), threading.Lock()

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
        return self._crew.do(chunk) if images and large else super().do(chunk)

    def close(self) -> None:
        with self._lock:
            self._crew.close()
        super().close()

    def _hire(self) -> None:
        predictor, (first, *others) = self._work.predictor, dict.fromkeys(self._devices)
        precision, batch_size = self.precision, predictor.settings.batch_size
        engines = {first: predictor.analyzer.engine} if is_served(first) else {}
        engines |= {x: open_engine(x, precision, batch_size) for x in others if is_served(x)}
        self._engines = engines  # their processes last as long as they do
        cores = max(1, allowed_cores() // len(self._devices))
        for device in self._devices:
            work = replace(self._work, predictor=predictor.moved(device, engines.get(device)))
            self._crew.hire(partial(_set_up, work, cores))
        engine, devices = self.description.partition(" on ")[0], ", ".join([first, *others])
        self.description = f"{engine} on {devices}, in {len(self._devices)} processes"


def _set_up(work: Work, cores: int) -> Callable[[list[Step]], list[Outcome]]:
    limit_cores(cores)
    return Threads(work).do
