"""What every reader is asked, what it answers, and where it notes the faults it meets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.datasets.samples import Dataset

Splits = dict[str, Callable[[], Dataset]]  # each is read only when it is called
WHOLE = "all"  # the one split of a set that has none of its own
MASKED = ("segment", "instances")  # the tasks that need masks

_SHOWN = 10  # faults, outside `data check`


@dataclass(frozen=True)
class Fault:
    place: str  # a file, with the line or annotation where there is one
    problem: str
    fatal: bool

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


@dataclass
class Reading:
    """One reading of a data set: its options, and the faults found so far."""

    task: str | None = None
    images: Path | None = None
    ignore_index: int = 255
    faults: list[Fault] = field(default_factory=list)

    def skip(self, place: object, problem: str) -> None:
        """Note something that can be left out without changing what the other labels mean."""
        self.faults.append(Fault(str(place), problem, fatal=False))

    def stop(self, place: object, problem: str) -> None:
        """Note something that must be put right. Reading goes on, so that all are named at once."""
        self.faults.append(Fault(str(place), problem, fatal=True))

    def settle(self) -> None:
        """Say what was left out, and refuse a set that has a fatal fault."""
        faults, self.faults = list(dict.fromkeys(self.faults)), []
        if skipped := [fault for fault in faults if not fault.fatal]:
            notice(f"Left out of the data set:\n{_listing(skipped)}", "yellow")
        if fatal := [fault for fault in faults if fault.fatal]:
            raise UserError(f"The data set has faults to put right first:\n{_listing(fatal)}")


def _listing(faults: list[Fault]) -> str:
    lines = [f"  {fault}" for fault in faults[:_SHOWN]]
    if len(faults) > _SHOWN:
        lines.append(f"  and {len(faults) - _SHOWN:,} more: `visiontool data check` lists them all")
    return "\n".join(lines)
