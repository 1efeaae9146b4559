"""An --output at a URL. Stores cannot append, so it is written here and copied there whole."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from visiontool.core.errors import UserError
from visiontool.core.files import cache_dir, digest_of
from visiontool.core.urls import Url
from visiontool.outputs.ledger import Ledger

PERIOD = 10.0  # seconds between two copies, at least
_WORK_PER_COPY = 20  # the period grows with the output, so that copying stays 5% of the run


class Staging:
    """Local stand-ins for the ledger, and for the output if that is one file."""

    def __init__(self, output: Url, ledger: Url, one_file: bool) -> None:
        self._stored_output, self._stored_ledger = output, ledger
        self._stored_file = output if one_file else None
        self._folder = cache_dir() / "staging" / digest_of(ascii(ledger))
        self.output = self._folder / "output" if one_file else self._folder
        self.ledger = self._folder / "ledger"
        self._due = time.monotonic() + PERIOD
        self._worth_keeping = False

    @contextmanager
    def opened(self, resuming: bool) -> Iterator[None]:
        self._folder.parent.mkdir(exist_ok=True)
        with closing(Ledger(self._folder.with_suffix(".lock"))):  # one run an output, from here
            shutil.rmtree(self._folder, ignore_errors=True)  # only what is stored counts
            self._folder.mkdir(mode=0o700)
            try:
                if resuming:
                    self._fetch()
                yield
            except UserError as error:
                text = str(error).replace(str(self.ledger), str(self._stored_ledger))
                raise UserError(text.replace(str(self.output), str(self._stored_output))) from error
            finally:
                if not self._worth_keeping:
                    shutil.rmtree(self._folder)

    def empty(self) -> None:
        """Before a new ledger is stored, so that old results are never left under its settings."""
        if self._stored_file:
            (nothing := self._folder / "nothing").touch()
            self._stored_file.upload(nothing)

    def store_ledger(self, ledger: Ledger) -> None:
        with ledger.at_rest():
            self._stored_ledger.upload(self.ledger)

    def store(self, ledger: Ledger) -> None:
        """The ledger first: it may be ahead of the output, but not behind."""
        start = time.monotonic()
        self.store_ledger(ledger)
        if self._stored_file:
            self._stored_file.upload(self.output)
        end = time.monotonic()
        self._due = end + max(PERIOD, _WORK_PER_COPY * (end - start))

    def store_if_due(self, ledger: Ledger) -> None:
        if time.monotonic() >= self._due:
            self.store(ledger)

    def store_last(self, ledger: Ledger) -> None:
        try:
            self.store(ledger)
        except OSError as error:
            self._worth_keeping = True
            error.strerror = f"{error.strerror}. Until the next run, a copy is in {self._folder}"
            raise

    def _fetch(self) -> None:
        if self._stored_ledger.exists():
            self._stored_ledger.download(self.ledger)
        if self._stored_file:
            self._stored_file.download(self.output)
