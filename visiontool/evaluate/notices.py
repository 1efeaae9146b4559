"""One line for a whole kind of problem, however many images or classes have it."""

from collections.abc import Collection
from itertools import islice

from visiontool.core.console import notice


def examples(items: Collection[object], most: int = 5) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, islice(items, most))) + rest


def warn_of(problem: str, items: Collection[object]) -> None:
    if items:
        notice(f"{problem} ({len(items):,}): {examples(items)}", "yellow")
