"""One call of a prediction command, from its sources to everything that it writes."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.urls import is_within, locate, real_name
from visiontool.outputs.destination import Destination, Request
from visiontool.outputs.folders import save
from visiontool.outputs.ledger import Ledger, identity
from visiontool.outputs.pages import gallery
from visiontool.outputs.writers import Writer
from visiontool.predict.inputs import Inputs
from visiontool.predict.items import Item
from visiontool.predict.pools import open_pool
from visiontool.predict.predictor import Predictor
from visiontool.predict.progress import Progress, uninterrupted
from visiontool.predict.sources import Sources, is_media_name
from visiontool.predict.summary import Summary
from visiontool.predict.wanted import Wanted
from visiontool.predict.work import Outcome, Step, Work


class Job:
    """Three stages overlap: one thread plans steps, a pool does them, and the caller's writes."""

    def __init__(
        self, predictor: Predictor, inputs: Inputs, request: Request, has: Sequence[str] = ()
    ) -> None:
        self._predictor, self._inputs = predictor, inputs
        self._cards = predictor.cards
        self._wanted = Wanted(has, self._cards, predictor.settings)
        self._destination = Destination(request, self._cards)
        self._gallery: gallery.Gallery | None = None
        # A folder of text may lie among the images, as labels often do.
        folders = self._destination.folders
        self._picture_folders = [f.path for f in folders if f.suffix in (None, ".png")]

    def run(self, ray: str | None = None) -> Summary:
        """Do the work here, or on the Ray cluster at that address."""
        self._check()
        destination, sources = self._destination, self._sources()
        with ExitStack() as stack:
            pool = stack.enter_context(closing(open_pool(Work(self._predictor, self._wanted), ray)))
            summary = Summary(self._cards)
            settings = self._settings() | {"--precision": pool.precision}
            ledger, writer = stack.enter_context(destination.open(settings))
            if report := destination.request.report:
                self._gallery = stack.enter_context(closing(gallery.Gallery(report)))
            count = self._sources().count if self._inputs.countable else None
            progress = stack.enter_context(Progress(count, destination.format.terminal))
            steps = (self._plan(item, ledger) for item in sources)
            # Entered last, so that the workers end before the files do.
            for outcomes in stack.enter_context(closing(pool.map(steps))):
                with uninterrupted(), progress.advancing(len(outcomes)):
                    for outcome in outcomes:
                        self._write(outcome, writer)
                        summary.add(outcome.record, outcome.earlier, outcome.wanted)
                destination.checkpoint(ledger)
        summary.print(sources.passed_over, pool.description)
        return summary

    def _sources(self) -> Sources:
        inputs, max_pixels = self._inputs, self._predictor.max_pixels
        return Sources(inputs.paths(), inputs.every, max_pixels, self._picture_folders)

    def _check(self) -> None:
        inputs, destination = self._inputs, self._destination
        sources = list(map(locate, inputs.named))
        given = [*sources, *(model.path for model in self._predictor.models.values())]
        for file in filter(None, (destination.file, destination.request.report)):
            if is_media_name(file) or real_name(file) in map(real_name, given):
                raise UserError(f"Results cannot go to {file}, an input's name. See also --draw.")
        for folder in self._picture_folders:
            for source in sources:
                if is_within(source, real_name(folder)):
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
        files = self._destination.claim(name, image, ledger, done=bool(earlier))
        return Step(item, name, earlier, files, self._gallery.views if self._gallery else None)

    def _write(self, outcome: Outcome, writer: Writer) -> None:
        record = outcome.record
        for place, data in outcome.unsaved:
            save(place, data)
        if self._gallery and outcome.tile:
            self._gallery.add(outcome.tile)
        if outcome.earlier:
            return
        if not outcome.wanted:
            writer.leave_out(record)
            return
        writer.add(record, outcome.name)
        format = self._destination.format
        if record.error and not (format.terminal and format.name == "table"):
            notice(f"{record.path}: {record.error}", "yellow")
