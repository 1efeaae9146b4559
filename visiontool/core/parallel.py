"""How many cores we may use, and a streaming map over them."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroup v2, v1


def allowed_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores of this process's affinity, or fewer where a container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def ordered_map(work: Callable[[In], Out], items: Iterable[In], workers: int) -> Iterator[Out]:
    """Yield `work(item)` in order, from a bounded number of items in flight.

    Unlike `Executor.map`, a result comes out even while the next item is being waited for,
    as a path on an open pipe may be.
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
        pool.shutdown(cancel_futures=True)
        room.release()  # lets the feeder find the pool closed, and end
