"""How many cores we may use, and a streaming map over them."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroup v2, v1
_GAP = 0.002  # seconds without a new item, after which a chunk goes as it is

_core_limit = math.inf


def limit_cores(count: int) -> None:
    """Hold this process to its share of the machine, for all that asks `allowed_cores`."""
    global _core_limit
    _core_limit = count


def allowed_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores of this process's affinity, or fewer where a container has a CPU quota.

    The processes that torchrun starts on one machine divide them.
    """
    return max(1, _machine_cores(cgroup) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _machine_cores(cgroup: Path) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = int(min(cores or 1, _core_limit))
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def ordered_map[In, Out](
    work: Callable[[In], Out],
    items: Iterable[In],
    workers: int,
    stop: Callable[[], None] | None = None,
) -> Iterator[Out]:
    """Yield `work(item)` in order, from a bounded number of items in flight.

    Unlike `Executor.map`, a result comes out even while the next item is being waited for,
    as a path on an open pipe may be. At the end, `stop` can cut short the work that is under way.
    """
    pool = ThreadPoolExecutor(workers)
    pending: SimpleQueue[Future[Out] | BaseException | None] = SimpleQueue()
    room = threading.Semaphore(2 * workers)

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                pending.put(pool.submit(work, item))
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
            room.release()
    finally:
        if stop:
            stop()
        pool.shutdown(cancel_futures=True)
        room.release()  # lets the feeder find the pool closed, and end


def gathered[In](items: Iterable[In], share: Callable[[In], float]) -> Iterator[list[In]]:
    """Chunks of `items`, each ended when their shares come to 1, or when the next item is late."""
    chunk: list[In] = []
    filled, changed = 0.0, threading.Condition()
    end: Future[None] = Future()
    end.add_done_callback(lambda _: wake())

    def wake() -> None:
        with changed:
            changed.notify()

    def feed() -> None:
        nonlocal filled
        for item in items:
            with changed:
                while filled >= 1 and not end.cancelled():
                    changed.wait()
                if end.cancelled():
                    return
                chunk.append(item)
                filled += share(item)
                if filled >= 1 or len(chunk) == 1:
                    changed.notify()

    threading.Thread(target=_settle, args=[end, feed], daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: chunk or end.done())
                seen = 0
                while filled < 1 and seen < (seen := len(chunk)):
                    changed.wait(_GAP)
                taken, filled = chunk.copy(), 0.0
                chunk.clear()
                changed.notify()
            if not taken:
                return end.result()
            yield taken
    finally:
        end.cancel()


def _settle(future: Future[None], work: Callable[[], None]) -> None:
    with suppress(InvalidStateError):  # it has been cancelled
        try:
            work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)
