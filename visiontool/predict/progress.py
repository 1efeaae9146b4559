"""A run's progress bar, and keeping Ctrl-C from cutting a record in half."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from visiontool.core.console import progress_bar


class Progress:
    """`count` gives the total. It runs aside, so that a large folder does not delay the start."""

    def __init__(self, count: Callable[[], int] | None, shares_terminal: bool) -> None:
        self._bar = progress_bar()
        self._task = self._bar.add_task("Images", total=None)
        self._steps_aside = shares_terminal and not self._bar.disable
        if count and not self._bar.disable:
            threading.Thread(target=self._set_total, args=[count], daemon=True).start()

    def _set_total(self, count: Callable[[], int]) -> None:
        self._bar.update(self._task, total=count())

    def __enter__(self) -> Self:
        self._bar.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    @contextmanager
    def advancing(self, images: int) -> Iterator[None]:
        """Count images, and leave the terminal to the block where results go there too."""
        if self._steps_aside:
            self._bar.stop()
        yield
        self._bar.advance(self._task, images)
        if self._steps_aside:
            self._bar.start()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the block ends. A second one acts at once, in case the block hangs."""
    interrupted = False

    def put_off(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, usual)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, put_off)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if interrupted:
        signal.raise_signal(signal.SIGINT)
