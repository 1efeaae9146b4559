"""Where the work runs: on threads, in processes of this machine, or on Ray."""

from collections.abc import Generator, Iterable
from typing import Protocol

from visiontool.core.parallel import allowed_cores
from visiontool.engines import choose_device, is_served
from visiontool.predict.pools.processes import Processes
from visiontool.predict.pools.threads import Threads
from visiontool.predict.work import Outcome, Step, Work

_MOST_PROCESSES_A_GPU = 24  # by estimate, more would only wait for it


class Pool(Protocol):
    """Its networks have loaded once it is open, so a wrong call fails before any output."""

    precision: str
    description: str

    def map(self, steps: Iterable[Step]) -> Generator[list[Outcome]]:
        """An outcome a step, a few at a time, without waiting for steps that have yet to come."""

    def close(self) -> None: ...


def open_pool(work: Work, ray: str | None = None) -> Pool:
    if ray is None:
        return open_local_pool(work)
    from visiontool.predict.pools.ray_cluster import import_ray

    import_ray()
    from visiontool.predict.pools.ray_data import RayPool

    return RayPool(work, ray)


def open_local_pool(work: Work) -> Threads | Processes:
    devices = process_devices([choose_device(device) for device in work.predictor.devices])
    return Processes(work, devices) if len(devices) > 1 else Threads(work)


def process_devices(devices: list[str]) -> list[str]:
    """The device of each process that a large job gets. One process fills a CPU, but no GPU."""
    if not is_served(devices[0]):
        return devices
    return devices * min(max(allowed_cores() // len(devices), 1), _MOST_PROCESSES_A_GPU)
