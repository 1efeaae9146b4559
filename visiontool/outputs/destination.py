"""Everywhere that a run writes: checked before it starts, then opened afresh or resumed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.models import Card
from visiontool.core.urls import Place, Url, real_name
from visiontool.outputs.folders import Folder, check_replaceable, save
from visiontool.outputs.formats import Format
from visiontool.outputs.ledger import Ledger
from visiontool.outputs.places import check_creatable, has_content, names_in
from visiontool.outputs.staging import Staging
from visiontool.outputs.writers import Writer


@dataclass(frozen=True)
class Request:
    """The options that say where results go."""

    format: str | None = None
    output: Place | None = None
    draw: Place | None = None
    report: Place | None = None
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
        for place in request.output, request.draw, request.report:
            if isinstance(place, Url) and place.on_web:
                raise UserError(f"Cannot write {place}: a web address can only be read.")
        self.request, self.overwrite = request, request.overwrite
        self.format = Format(request.format, request.output, cards, request.null)
        drawings = Folder(request.draw) if request.draw else None
        self.folders = [folder for folder in (self.format.folder, drawings) if folder]
        self.file = None if self.format.folder else request.output
        self._ledger_path = self._place_ledger()
        self._resuming = request.resume and self._has_begun()
        self._staging: Staging | None = None
        self._names_in = lru_cache(16)(names_in)

    def check(self, settings: Mapping[str, Any], names: Iterable[str]) -> None:
        """Refuse what would lose results. `names` are the images known so far."""
        files = list(filter(None, (self.file, self.request.report)))
        if len(set(map(real_name, files))) < len(files):
            raise UserError("--output and --report must be different files.")
        for path in files:
            check_creatable(path, folder=False)
        for folder in self.folders:
            check_creatable(folder.path, folder=True)
        if self._resuming:
            if isinstance(self._ledger_path, Path) and self._ledger_path.exists():
                with closing(Ledger(self._ledger_path)) as ledger:
                    self._compare(ledger, settings)
            return
        for path in files:
            if has_content(path):
                check_replaceable(path, self.overwrite, resumable=path == self.file)
        for place, text in self._legends():
            if place.exists() and place.read_bytes() != text:
                check_replaceable(place, self.overwrite)
        occupied = [folder for folder in self.folders if folder.path.exists()]
        for name in names if occupied else ():
            for folder in occupied:
                if self._holds(place := next(folder.places(name))):
                    resumable = folder is self.format.folder and self._has_begun()
                    check_replaceable(place, self.overwrite, resumable)

    @contextmanager
    def open(self, settings: Mapping[str, Any]) -> Iterator[tuple[Ledger, Writer]]:
        with ExitStack() as stack:
            ledger_path, output = self._local_places(stack)
            ledger = stack.enter_context(closing(Ledger(ledger_path)))
            last_copy = stack.enter_context(ExitStack())  # made once the writer has closed
            writer = stack.enter_context(closing(self.format.writer(ledger, output)))
            if self._resuming and self._compare(ledger, settings):
                self.overwrite = bool(ledger["overwrite"])  # it finishes what that run began
                writer.resume()
                for folder in self.folders:
                    folder.sweep()
            else:
                writer.start()  # first, so that old results are never left under new settings
                if self._staging:
                    self._staging.empty()
                ledger.clear()
                ledger["overwrite"] = self.overwrite
            ledger["settings"] = settings
            if self._staging:
                self._staging.store_ledger(ledger)
                last_copy.callback(self._staging.store_last, ledger)
            for place, text in self._legends():
                if self.overwrite or not place.exists():
                    save(place, text)
            yield ledger, writer

    def claim(
        self, name: str, image: str, ledger: Ledger, done: bool
    ) -> list[tuple[Folder, Place]]:
        """The files still to be written for an image. `done`: an earlier run made its record."""
        # A stored ledger lags behind the files of a killed run, so those that are there are kept.
        keep = done or (self._resuming and bool(self._staging) and not self.overwrite)

        def check(place: Place) -> None:
            if not done and self._holds(place):
                check_replaceable(place, self.overwrite or keep)

        files = [(folder, folder.claim(name, image, ledger, check)) for folder in self.folders]
        return [(folder, place) for folder, place in files if not (keep and self._holds(place))]

    def checkpoint(self, ledger: Ledger) -> None:
        """To be called between records."""
        if self._staging:
            self._staging.store_if_due(ledger)

    def _holds(self, place: Place) -> bool:
        """Whether it exists. A store is asked once a folder, and not once a file."""
        return (
            place.name in self._names_in(place.parent) if isinstance(place, Url) else place.exists()
        )

    def _local_places(self, stack: ExitStack) -> tuple[Path | None, Path | None]:
        """Where on this machine the ledger and the output are written."""
        ledger, output = self._ledger_path, self.request.output
        if isinstance(ledger, Url) or isinstance(output, Url):
            assert isinstance(ledger, Url) and isinstance(output, Url)
            self._staging = Staging(output, ledger, one_file=bool(self.file))
            stack.enter_context(self._staging.opened(self._resuming))
            return self._staging.ledger, self._staging.output
        if ledger:
            ledger.parent.mkdir(parents=True, exist_ok=True)
        return ledger, output

    def _compare(self, ledger: Ledger, settings: Mapping[str, Any]) -> bool:
        """Whether there is a run to go on with. One made in another way is refused."""
        output = self.request.output
        if (earlier := ledger["settings"]) is None:
            if not (self.file and has_content(self.file)):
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

    def _place_ledger(self) -> Place | None:
        if self.format.folder:
            return self.format.folder.path / ".resume"
        if isinstance(self.file, Url):
            return self.file.parent / f".{self.file.name}.resume"
        if self.file and (self.file.is_file() or not self.file.exists()):  # not a pipe or device
            real = self.file.resolve()
            return real.with_name(f".{real.name}.resume")
        return None

    def _has_begun(self) -> bool:
        evidence = self.file or self._ledger_path
        return evidence is not None and evidence.is_file()

    def _legends(self) -> Iterator[tuple[Place, bytes]]:
        for folder in self.folders:
            for name, text in folder.legends.items():
                yield folder.path / name, text.encode(errors="backslashreplace")
