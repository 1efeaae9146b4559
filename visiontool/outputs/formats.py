"""The output formats: which one a call means, and what writes it."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.models import Card
from visiontool.core.urls import Place
from visiontool.outputs.folders import Folder
from visiontool.outputs.ledger import Ledger
from visiontool.outputs.lines import Csv, Paths
from visiontool.outputs.table import Tables
from visiontool.outputs.writers import DocumentWriter, JsonlWriter, LineWriter, Writer

if TYPE_CHECKING:
    from visiontool.outputs.annotations import Annotations

_BY_SUFFIX = {".csv": "csv", ".json": "coco", ".txt": "paths"}
_FILE_AN_IMAGE = {"yolo": ".txt", "voc": ".xml", "png": ".png"}

# The tasks that each annotation format can hold, in the order in which one is picked.
_SHAPES = ("detect", "pose", "segment")
_HOLDS = {"coco": _SHAPES, "yolo": _SHAPES, "voc": _SHAPES, "png": ("segment",)}


class Format:
    """The format that is named, or else the one that the output's suffix or kind implies."""

    def __init__(
        self, name: str | None, output: Place | None, cards: Mapping[str, Card], null: bool
    ) -> None:
        self.terminal = output is None and sys.stdout.isatty()
        implied = _BY_SUFFIX.get(output.suffix.lower()) if output else None
        self.name = name or implied or ("table" if self.terminal else "jsonl")
        self._output, self._cards, self._null = output, cards, null
        self._annotations = self._pick_annotations() if self.name in _HOLDS else None
        self.folder = self._folder() if self.name in _FILE_AN_IMAGE else None
        if output and output.is_dir() and not self.folder:
            raise UserError(
                f"{output} is a folder. Name a file, or add --format yolo, voc or png to fill it."
            )

    def writer(self, ledger: Ledger, output: Path | None) -> Writer:
        cards = self._cards
        match self.name:
            case "jsonl":
                return JsonlWriter(ledger, output, cards)
            case "table":
                return LineWriter(ledger, output, Tables(cards, self.terminal))
            case "csv":
                return LineWriter(ledger, output, Csv(cards))
            case "paths":
                return LineWriter(ledger, output, Paths(self._null, self.terminal))
            case "coco" if self._annotations:
                return DocumentWriter(ledger, output, self._annotations.coco)
        return Writer(ledger, output)

    def _pick_annotations(self) -> Annotations:
        from visiontool.outputs.annotations import Annotations

        tasks = _HOLDS[self.name]
        keys = [key for task in tasks for key, card in self._cards.items() if card.command == task]
        if not keys:
            raise UserError(
                f"The {self.name} format holds the results of {' or '.join(tasks)}. "
                "For these, use --format jsonl or csv."
            )
        if len(self._cards) > 1:
            notice(f"The {self.name} format holds one task's results: writing those of {keys[0]}.")
        return Annotations(keys[0], self._cards[keys[0]])

    def _folder(self) -> Folder:
        assert self._annotations
        if self._output is None:
            raise UserError(f"--format {self.name} writes a file an image: add --output FOLDER.")
        encode, legends = (
            getattr(self._annotations, self.name),
            self._annotations.legends(self.name),
        )
        return Folder(self._output, _FILE_AN_IMAGE[self.name], encode, legends)
