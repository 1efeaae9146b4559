"""What a run has done so far, kept on disk: it survives a kill, and memory stays level."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from visiontool.core.errors import UserError
from visiontool.core.records import Record
from visiontool.core.urls import Place, is_url

_SCHEMA = (
    "PRAGMA locking_mode = EXCLUSIVE",  # one run an output; and no shared memory, so NFS will do
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    "CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, value)",
    "CREATE TABLE IF NOT EXISTS records (record, name)",
    "CREATE TABLE IF NOT EXISTS claims (file PRIMARY KEY, owner) WITHOUT ROWID",
    "CREATE TEMP TABLE earlier (image, record)",
    "CREATE INDEX earlier_by_image ON earlier (image)",
)


def identity(path: str | Place, frame: int | None = None) -> str:
    """The same text for an image, however its path is spelled."""
    text = str(path)
    absolute = text if is_url(text) else os.path.abspath(text)  # noqa: PTH100  links keep their names
    return json.dumps([absolute, frame])


class Ledger:
    """An SQLite file, or a temporary one where `path` is None. Safe among threads."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.RLock()
        try:
            self._database = sqlite3.connect(
                path or "", timeout=1, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error
        for statement in _SCHEMA:
            self._run(statement)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        """A block in which the file holds everything and does not change, so it can be copied."""
        with self._lock:
            self._run("PRAGMA main.wal_checkpoint(TRUNCATE)")
            yield

    def clear(self) -> None:
        for table in "facts", "records", "claims":  # without its facts, the rest is never trusted
            self._run(f"DELETE FROM {table}")

    def __getitem__(self, fact: str) -> Any:
        rows = self._run("SELECT value FROM facts WHERE name = ?", fact)
        return json.loads(rows[0][0]) if rows else None

    def __setitem__(self, fact: str, value: Any) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", fact, json.dumps(value))

    def add(self, record: Record, name: str | None) -> None:
        """Keep a record, with its image's name in the output; None if it is left out of that."""
        self._run("INSERT INTO records VALUES (?, ?)", _dump(record), json.dumps(name))

    def __iter__(self) -> Iterator[tuple[Record, str | None]]:
        query, last = "SELECT rowid, * FROM records WHERE rowid > ? ORDER BY rowid LIMIT 100", 0
        while rows := self._run(query, last):
            last = rows[-1][0]
            yield from ((_load(record), json.loads(name)) for _, record, name in rows)

    def expect(self, record: Record) -> None:
        """Note a record of an earlier run, for `take` to hand back."""
        image = identity(record.path, record.frame)
        self._run("INSERT INTO earlier VALUES (?, ?)", image, _dump(record))

    def take(self, image: str) -> Record | None:
        """An earlier record of this image. Each is given once, as an input can be named twice."""
        rows = self._run("SELECT rowid, record FROM earlier WHERE image = ? LIMIT 1", image)
        if not rows:
            return None
        self._run("DELETE FROM earlier WHERE rowid = ?", rows[0][0])
        return _load(rows[0][1])

    def owner(self, file: Place) -> str | None:
        rows = self._run("SELECT owner FROM claims WHERE file = ?", identity(file))
        return rows[0][0] if rows else None

    def claim(self, file: Place, owner: str) -> None:
        self._run("INSERT INTO claims VALUES (?, ?)", identity(file), owner)

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> UserError:
        place = self._path or "the temporary folder"
        match getattr(error, "sqlite_errorname", None):
            case "SQLITE_BUSY":
                return UserError(f"Another run is writing to this output: it holds {place}.")
            case "SQLITE_NOTADB" | "SQLITE_CORRUPT":
                return UserError(f"{place} is damaged: delete it and try again.")
        return UserError(f"Cannot keep this run's progress in {place}: {error}.")


def _dump(record: Record) -> str:
    return json.dumps(record.to_json())


def _load(text: str) -> Record:
    return Record.from_json(json.loads(text))
