"""The formats that give each record some lines: JSONL, CSV and paths."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from visiontool.core.console import notice, printable
from visiontool.core.models import Card
from visiontool.core.records import Finding, Record


class Lines:
    """A format as bytes: a header, then a piece a record."""

    header = b""

    def encode(self, record: Record) -> bytes:
        raise NotImplementedError


class JsonLines(Lines):
    def encode(self, record: Record) -> bytes:
        return json.dumps(record.to_json()).encode() + b"\n"


class Paths(Lines):
    """The path of each image that could be read, and of each video once."""

    def __init__(self, null: bool, terminal: bool) -> None:
        self._end = b"\0" if null else b"\n"
        self._terminal = terminal
        self._videos: set[str] = set()

    def encode(self, record: Record) -> bytes:
        if record.error or record.path in self._videos:
            return b""
        if record.frame is not None:
            self._videos.add(record.path)
        path = os.fsencode(printable(record.path) if self._terminal else record.path)
        if self._end in path:  # `xargs rm` would take it for the names of two other files
            notice(f"Left out {record.path!r}: a name with a line break needs -0.", "yellow")
            return b""
        return path + self._end


class Csv(Lines):
    """A row a finding, or one row for an image with none."""

    def __init__(self, cards: Mapping[str, Card]) -> None:
        points = dict.fromkeys(name for card in cards.values() for name in card.keypoints)
        self._columns = [
            *("path", "frame", "time", "width", "height", "task", "label", "class", "score"),
            *(*_CORNERS, "area"),
            *(column for name in points for column in _keypoint_columns(name)),
            "error",
        ]
        self.header = self._rows([{column: column for column in self._columns}])

    def encode(self, record: Record) -> bytes:
        image = replace(record, results={}).to_json()
        rows = [
            image | {"task": key} | _cells(finding)
            for key, found in record.results.items()
            for finding in found
        ]
        return self._rows(rows or [image])

    def _rows(self, rows: Iterable[dict[str, Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows([_inert(row.get(c)) for c in self._columns] for row in rows)
        return text.getvalue().encode(errors="backslashreplace")


_CORNERS = ("x1", "y1", "x2", "y2")


def _keypoint_columns(name: str) -> list[str]:
    return [f"{name}_{part}" for part in ("x", "y", "score")]


def _cells(finding: Finding) -> dict[str, Any]:
    cells = finding.to_json() | dict(zip(_CORNERS, finding.box or (), strict=False))
    for name, point in (finding.keypoints or {}).items():
        cells |= zip(_keypoint_columns(name), point, strict=True)
    return cells


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
