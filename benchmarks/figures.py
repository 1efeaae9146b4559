"""The rounds' timings as figures, and those as tables."""

import statistics
from collections.abc import Iterable, Sequence

from harness import Timing

OVERVIEW = "Side", "Photos", "Whole, s", "First record, s", "Photos a second"


def overview(name: str, timings: list[Timing]) -> tuple[object, ...]:
    whole = statistics.median(durations(timings))
    first = statistics.median(timing.arrivals[0] for timing in timings)
    return name, len(timings[0].lines), f"{whole:.1f}", f"{first:.1f}", speed(paces(timings))


def speed(paces: list[float]) -> str:
    return spread((1 / pace for pace in paces), ",.2f" if min(paces) > 0.01 else ",.0f")


def spread(values: Iterable[float], form: str = ".2f") -> str:
    """The median of the rounds, and their range."""
    values = sorted(values)
    median = f"{statistics.median(values):{form}}"
    return f"{median} ({values[0]:{form}} to {values[-1]:{form}})" if values[1:] else median


def ratios(above: Iterable[float], below: Iterable[float], form: str = ".2f") -> str:
    """Round by round."""
    return spread((a / b for a, b in zip(above, below, strict=True)), form)


def paces(timings: list[Timing]) -> list[float]:
    return [timing.pace for timing in timings]


def durations(timings: list[Timing]) -> list[float]:
    return [timing.seconds for timing in timings]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, in columns."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths, strict=True)), "|", flush=True)
