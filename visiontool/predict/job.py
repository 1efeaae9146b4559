"""One call of a prediction command, from its sources to everything that it writes."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from PIL import Image

from visiontool.core.console import notice
from visiontool.core.errors import ImageError, UserError
from visiontool.core.images import Picture
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Record
from visiontool.outputs.destination import Destination, Request
from visiontool.outputs.draw import draw
from visiontool.outputs.folders import Folder, check_replaceable, encode_picture, save
from visiontool.outputs.ledger import Ledger, identity
from visiontool.outputs.pages import gallery
from visiontool.outputs.writers import Writer
from visiontool.predict.inputs import Inputs
from visiontool.predict.predictor import Predictor
from visiontool.predict.progress import Progress, uninterrupted
from visiontool.predict.sources import Item, Sources, is_media_name
from visiontool.predict.summary import Summary
from visiontool.predict.wanted import Wanted


@dataclass(frozen=True)
class Step:
    """An image on its way through the run."""

    item: Item
    name: str
    earlier: Record | None  # what a run that is being resumed made of it
    files: list[tuple[Folder, Path]]  # those still to be written for it


Outcome = tuple[Step, Record, gallery.Tile | None]


class Job:
    """Three stages overlap: one thread plans steps, workers do them, and the caller's writes."""

    def __init__(
        self, predictor: Predictor, inputs: Inputs, request: Request, has: Sequence[str] = ()
    ) -> None:
        self._predictor, self._inputs = predictor, inputs
        self._cards = {key: model.card for key, model in predictor.models.items()}
        self._wanted = Wanted(has, self._cards, predictor.settings)
        self._destination = Destination(request, self._cards)
        self._gallery: gallery.Gallery | None = None
        # A folder of text may lie among the images, as labels often do.
        folders = self._destination.folders
        self._picture_folders = [f.path for f in folders if f.suffix in (None, ".png")]

    def run(self) -> Summary:
        self._check()
        analyzer, request = self._predictor.analyzer, self._destination.request
        sources, summary = self._sources(), Summary(self._cards)
        with ExitStack() as stack:
            settings = self._settings() | {"--precision": analyzer.precision}
            ledger, writer = stack.enter_context(self._destination.open(settings))
            if request.report:
                self._gallery = stack.enter_context(closing(gallery.Gallery(request.report)))
            count = None if self._inputs.piped else self._sources().count
            progress = stack.enter_context(Progress(count, self._destination.format.terminal))
            steps = (self._plan(item, ledger) for item in sources)
            outcomes = ordered_map(self._work, steps, analyzer.workers)
            stack.callback(cast(Generator, outcomes).close)  # the workers end before the files do
            for step, record, tile in outcomes:
                with uninterrupted(), progress.advancing():
                    self._write(step, record, tile, writer)
                    summary.add(record, bool(step.earlier), self._wanted(record))
        summary.print(sources.passed_over, analyzer.description)
        return summary

    def _sources(self) -> Sources:
        inputs, max_pixels = self._inputs, self._predictor.max_pixels
        return Sources(inputs.paths(), inputs.every, max_pixels, self._picture_folders)

    def _check(self) -> None:
        inputs, destination = self._inputs, self._destination
        given = [*map(Path, inputs.named), *(m.path for m in self._predictor.models.values())]
        for file in filter(None, (destination.file, destination.request.report)):
            if is_media_name(file) or file.resolve() in map(Path.resolve, given):
                raise UserError(f"Results cannot go to {file}, an input's name. See also --draw.")
        for folder in self._picture_folders:
            for source in inputs.named:
                if Path(source).resolve().is_relative_to(folder.resolve()):
                    raise UserError(f"{folder} holds the source {source}: name another folder.")
        known = Sources(inputs.named, outputs=self._picture_folders).files()
        destination.check(self._settings(), map(inputs.name, known))

    def _settings(self) -> dict[str, Any]:
        """All that decides what the output holds, and so must be the same to resume it."""
        predictor, destination = self._predictor, self._destination
        settings = predictor.settings
        digests = (f"{key}={model.digest}" for key, model in predictor.models.items())
        return {
            "--model": " ".join(digests),
            "--threshold": settings.threshold,
            "--top": settings.top,
            "--classes": sorted(settings.classes),
            "--size": settings.size,
            "--tile": settings.tile,
            "--max-pixels": predictor.max_pixels,
            "--every": self._inputs.every,
            "--has": sorted(self._wanted.conditions),
            "--format": destination.format.name,
            "-0": destination.request.null and destination.format.name == "paths",
        }

    def _plan(self, item: Item, ledger: Ledger) -> Step:
        image, name = identity(item.path, item.frame), self._inputs.name(item)
        earlier = ledger.take(image)

        def check(place: Path) -> None:
            if not earlier:
                check_replaceable(place, self._destination.overwrite)

        files = [(f, f.claim(name, image, ledger, check)) for f in self._destination.folders]
        return Step(item, name, earlier, [f for f in files if not (earlier and f[1].exists())])

    def _work(self, step: Step) -> Outcome:
        record, picture = (
            (step.earlier, None) if step.earlier else self._predictor.examine(step.item)
        )
        if not self._wanted(record):
            return step, record, None
        # Files come before the record, so that a record in the output vouches for them.
        for folder, place in () if record.error else step.files:
            if folder.encode:
                save(place, folder.encode(record, step.name))
            elif whole := self._picture(step.item, picture, None):
                drawn = Image.fromarray(draw(whole, record.results, self._cards))
                save(place, encode_picture(drawn, place.suffix))
        if not self._gallery:
            return step, record, None
        views = self._gallery.views
        if views and not record.error:
            picture = self._picture(step.item, picture, self._predictor.analyzer.side)
        return step, record, gallery.tile(picture, record, self._cards, views)

    def _picture(self, item: Item, known: Picture | None, side: int | None) -> Picture | None:
        """The picture to draw on, decoded again if `known` is absent or has been reduced."""
        if known is None or (side is None and known.pixels.shape[1] < known.width):
            with suppress(ImageError):  # it has gone since its record was made
                return item.read(side, self._predictor.max_pixels)
        return known

    def _write(self, step: Step, record: Record, tile: gallery.Tile | None, writer: Writer) -> None:
        if self._gallery and tile:
            self._gallery.add(tile)
        if step.earlier:
            return
        if not self._wanted(record):
            writer.leave_out(record)
            return
        writer.add(record, step.name)
        format = self._destination.format
        if record.error and not (format.terminal and format.name == "table"):
            notice(f"{record.path}: {record.error}", "yellow")
