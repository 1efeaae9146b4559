"""How records reach each kind of output, and how each kind is taken up again by --resume."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.files import atomic
from visiontool.core.models import Card
from visiontool.core.records import Record
from visiontool.outputs.ledger import Ledger
from visiontool.outputs.lines import JsonLines, Lines
from visiontool.outputs.sink import Sink, changed_since

NamedRecords = Callable[[], Iterator[tuple[Record, str]]]


class Writer:
    """Keeps records in the ledger, which is all that the formats of a file an image need."""

    def __init__(self, ledger: Ledger, path: Path | None) -> None:
        self._ledger, self._path = ledger, path
        self._durable = path is not None and (path.is_dir() or path.is_file() or not path.exists())

    def start(self) -> None:
        """Begin with an empty output."""

    def resume(self) -> None:
        """Bring the output up to date with the ledger, and have that expect what is done."""
        for record, _ in self._ledger:
            self._ledger.expect(record)

    def add(self, record: Record, name: str) -> None:
        if self._durable:
            self._ledger.add(record, name)

    def leave_out(self, record: Record) -> None:
        if self._durable:
            self._ledger.add(replace(record, results={}), None)

    def close(self) -> None:
        """Make the output whole."""

    def _written(self) -> Iterator[tuple[Record, str]]:
        return ((record, name) for record, name in self._ledger if name is not None)


class LineWriter(Writer):
    """A record goes to the ledger first, so the output is always a prefix of the ledger's."""

    _sink: Sink | None = None

    def __init__(self, ledger: Ledger, path: Path | None, lines: Lines) -> None:
        super().__init__(ledger, path)
        self._lines = lines

    def start(self) -> None:
        self._sink = Sink(self._path)
        self._sink.write(self._lines.header)

    def resume(self) -> None:
        super().resume()
        self._sink = Sink(self._path, "r+b", replay=True)
        self._sink.write(self._lines.header)
        for record, _ in self._written():
            self._write(record)

    def add(self, record: Record, name: str) -> None:
        super().add(record, name)
        self._write(record)

    def close(self) -> None:
        if self._sink:
            self._sink.close()

    def _write(self, record: Record) -> None:
        assert self._sink
        self._sink.write(self._lines.encode(record))


class JsonlWriter(LineWriter):
    """The output holds whole records, so it is its own ledger: delete a line to have it redone."""

    def __init__(self, ledger: Ledger, path: Path | None, cards: Mapping[str, Card]) -> None:
        super().__init__(ledger, path, JsonLines())
        self._cards = cards

    def resume(self) -> None:
        assert self._path
        Writer.resume(self)
        whole = 0
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                cut_short = not line.endswith(b"\n") and b'{"path"'.startswith(line[:7])
                if line.strip() and not cut_short:
                    self._ledger.expect(self._parse(line, f"{self._path}:{number}"))
                whole += len(line) * line.endswith(b"\n")
        os.truncate(self._path, whole)
        self._sink = Sink(self._path, "ab")

    def add(self, record: Record, name: str) -> None:
        self._write(record)

    def _parse(self, line: bytes, place: str) -> Record:
        try:
            record = Record.from_json(json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UserError(f"{place} is not a record, so --resume leaves it alone.") from error
        if not record.error and not self._fits(record):
            raise UserError(f"{place} comes from other models, so --resume leaves it alone.")
        return record

    def _fits(self, record: Record) -> bool:
        return record.results.keys() == self._cards.keys() and all(
            self._cards[key].labels[finding.index : finding.index + 1] == [finding.label]
            for key, found in record.results.items()
            for finding in found
        )


class DocumentWriter(Writer):
    """One document about all the images, made from the ledger when the run ends."""

    _begun = False

    def __init__(
        self, ledger: Ledger, path: Path | None, render: Callable[[NamedRecords], Iterable[bytes]]
    ) -> None:
        super().__init__(ledger, path)
        self._render = render

    def start(self) -> None:
        if self._path and self._durable:
            self._path.write_bytes(b"")
        self._begun = True

    def resume(self) -> None:
        assert self._path
        if self._path.stat().st_size and _digest(self._path) not in (self._ledger["digests"] or []):
            raise changed_since(self._path)
        super().resume()
        self._begun = True

    def add(self, record: Record, name: str) -> None:
        self._ledger.add(record, name)

    def close(self) -> None:
        if not self._begun:
            return
        if self._path and self._durable:
            with atomic(self._path.resolve()) as scratch:
                self._write(scratch)
                self._ledger["digests"] = [_digest(self._path), _digest(scratch)]
        else:
            self._write(self._path)

    def _write(self, path: Path | None) -> None:
        with closing(Sink(path)) as sink:
            for piece in self._render(self._written):
                sink.write(piece)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
