"""Notices and progress, on standard error. Bars and colour appear only on a terminal."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot send commands to a terminal."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def notice(message: str, style: str | None = None) -> None:
    stderr.print(printable(message), style=style)


@contextmanager
def busy(message: str) -> Iterator[None]:
    """Say what a slow step is: with a spinner on a terminal, as one line in a log."""
    if stderr.is_terminal:
        with stderr.status(Text(printable(message))):
            yield
    else:
        notice(message)
        yield


class _RateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f}/s" if task.speed else "", style="progress.data.speed")


def progress_bar() -> Progress:
    """A bar with count, rate and time left, which is gone once its work is done."""
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), _RateColumn(), TimeRemainingColumn()
    hidden = not stderr.is_terminal
    return Progress(*columns, console=stderr, transient=True, disable=hidden, redirect_stdout=False)


def track[Item](items: Iterable[Item], title: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=title)
