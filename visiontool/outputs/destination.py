"""Everywhere that a run writes: checked before it starts, then opened afresh or resumed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.models import Card
from visiontool.outputs.folders import Folder, check_replaceable, save
from visiontool.outputs.formats import Format
from visiontool.outputs.ledger import Ledger
from visiontool.outputs.writers import Writer


@dataclass(frozen=True)
class Request:
    """The options that say where results go."""

    format: str | None = None
    output: Path | None = None
    draw: Path | None = None
    report: Path | None = None
    resume: bool = False
    overwrite: bool = False
    null: bool = False


class Destination:
    """Touches nothing on disk until it is opened."""

    def __init__(self, request: Request, cards: Mapping[str, Card]) -> None:
        if request.resume and request.overwrite:
            raise UserError("--resume keeps results and --overwrite replaces them: use one.")
        if request.resume and not request.output:
            raise UserError("--resume needs the --output of the run to go on with.")
        self.request, self.overwrite = request, request.overwrite
        self.format = Format(request.format, request.output, cards, request.null)
        drawings = Folder(request.draw) if request.draw else None
        self.folders = [folder for folder in (self.format.folder, drawings) if folder]
        self.file = None if self.format.folder else request.output
        self._ledger_path = self._place_ledger()
        self._resuming = request.resume and self._has_begun()

    def check(self, settings: Mapping[str, Any], names: Iterable[str]) -> None:
        """Refuse what would lose results. `names` are the images known so far."""
        files = list(filter(None, (self.file, self.request.report)))
        if len({path.resolve() for path in files}) < len(files):
            raise UserError("--output and --report must be different files.")
        for path in files:
            _check_creatable(path, folder=False)
        for folder in self.folders:
            _check_creatable(folder.path, folder=True)
        if self._resuming:
            if self._ledger_path and self._ledger_path.exists():
                with closing(Ledger(self._ledger_path)) as ledger:
                    self._compare(ledger, settings)
            return
        for path in files:
            if path.is_file() and path.stat().st_size:
                check_replaceable(path, self.overwrite, resumable=path == self.file)
        for place, text in self._legends():
            if place.exists() and place.read_bytes() != text:
                check_replaceable(place, self.overwrite)
        occupied = [folder for folder in self.folders if folder.path.exists()]
        for name in names if occupied else ():
            for folder in occupied:
                resumable = folder is self.format.folder and self._has_begun()
                check_replaceable(next(folder.places(name)), self.overwrite, resumable)

    @contextmanager
    def open(self, settings: Mapping[str, Any]) -> Iterator[tuple[Ledger, Writer]]:
        if self._ledger_path:
            self._ledger_path.parent.mkdir(parents=True, exist_ok=True)
        with (
            closing(Ledger(self._ledger_path)) as ledger,
            closing(self.format.writer(ledger)) as writer,
        ):
            if self._resuming and self._compare(ledger, settings):
                self.overwrite = bool(ledger["overwrite"])  # it finishes what that run began
                writer.resume()
                for folder in self.folders:
                    folder.sweep()
            else:
                writer.start()  # first, so that old results are never left under new settings
                ledger.clear()
                ledger["overwrite"] = self.overwrite
            ledger["settings"] = settings
            for place, text in self._legends():
                if self.overwrite or not place.exists():
                    save(place, text)
            yield ledger, writer

    def _compare(self, ledger: Ledger, settings: Mapping[str, Any]) -> bool:
        """Whether there is a run to go on with. One made in another way is refused."""
        output = self.request.output
        if (earlier := ledger["settings"]) is None:
            if not (self.file and self.file.stat().st_size):
                return False
            if self.format.name != "jsonl":
                raise UserError(
                    f"{output} cannot be resumed without {self._ledger_path}, which was written "
                    "with it. Start again with --overwrite."
                )
            notice(f"{output} has lost the note of its settings: taking them to be these.")
            return True
        if changes := [name for name, value in settings.items() if earlier.get(name) != value]:
            shown = (f"{name} was {earlier.get(name)} and is {settings[name]}" for name in changes)
            raise UserError(
                f"{output} was made with other settings: {'; '.join(shown)}. "
                "Use the same to --resume, or start again with --overwrite."
            )
        return True

    def _place_ledger(self) -> Path | None:
        if self.format.folder:
            return self.format.folder.path / ".resume"
        if self.file and (self.file.is_file() or not self.file.exists()):  # not a pipe or device
            real = self.file.resolve()
            return real.with_name(f".{real.name}.resume")
        return None

    def _has_begun(self) -> bool:
        evidence = self.file or self._ledger_path
        return evidence is not None and evidence.is_file()

    def _legends(self) -> Iterator[tuple[Path, bytes]]:
        for folder in self.folders:
            for name, text in folder.legends.items():
                yield folder.path / name, text.encode(errors="backslashreplace")


def _check_creatable(path: Path, folder: bool) -> None:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest.is_dir() != (folder or nearest != path):
        kind = "a folder" if nearest.is_dir() else "not a folder"
        raise UserError(f"Cannot write {path}: {nearest} is {kind}.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write {path}: {nearest} is read-only.")
