"""The work on threads of this process, which is where every other pool ends up doing it."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from visiontool.core.parallel import ordered_map
from visiontool.predict.work import Outcome, Step, Work

_WAITING_THREADS = 16  # more where files are at URLs, as a request takes longer than a network


class Threads:
    def __init__(self, work: Work) -> None:
        analyzer = work.predictor.analyzer
        self.precision, self.description = analyzer.precision, analyzer.description
        self.chunk_size = max(32, 4 * analyzer.workers)  # so that its ragged end counts for little
        self._work = work
        # By whether steps use the network. An executor has no threads until it has work.
        self._counts = {False: analyzer.workers, True: analyzer.workers + _WAITING_THREADS}
        self._executors = {key: ThreadPoolExecutor(count) for key, count in self._counts.items()}

    def map(self, steps: Iterable[Step]) -> Generator[list[Outcome]]:
        steps = iter(steps)
        if first := next(steps, None):
            count = self._counts[first.uses_network]
            yield from ordered_map(lambda step: [self._work(step)], chain([first], steps), count)

    def do(self, chunk: list[Step]) -> list[Outcome]:
        """Several threads may call this at once."""
        return list(self._executors[chunk[0].uses_network].map(self._work, chunk))

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(cancel_futures=True)
