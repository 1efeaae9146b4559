"""A trained model's labels for a training set: on unlabelled images, and masks for bare boxes."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from visiontool.core.console import notice, track
from visiontool.core.errors import ImageError, UserError
from visiontool.core.files import atomic, cache_dir, digest_of
from visiontool.core.images import read_picture
from visiontool.core.labels import match_labels
from visiontool.core.models import Model, load_model
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Record
from visiontool.datasets.assembly import with_samples
from visiontool.datasets.files import images_under
from visiontool.datasets.findings import shape_of
from visiontool.datasets.samples import Sample
from visiontool.datasets.shapes import paint_shapes
from visiontool.evaluate.given import GivenBoxes
from visiontool.evaluate.notices import examples, warn_of
from visiontool.predict.analyzer import Analyzer, Settings
from visiontool.tasks.calibration import calibrated, centred_on, uncalibrated
from visiontool.train.data import TrainingData, content_digest

ALSO_TAUGHT_BY = {"tag": "detect", "segment": "instances"}  # beside a model of the same task
LEAST_CHANCES = {"classify": 0.0, "tag": 0.05, "detect": 0.2}  # the other tasks take no soft scores
SMALLEST_MASKED = 0.004  # of an image: a smaller box is a few cells, not worth a run of the trunk


def teach(
    task: str, data: TrainingData, name: str, unlabelled: Path | None, device: str
) -> TrainingData:
    model = load_model(name)
    kinds = [task, *filter(None, [ALSO_TAUGHT_BY.get(task)])]
    if model.card.task not in kinds:
        raise UserError(f"To teach {task}, --teacher must be a {' or '.join(kinds)} model.")
    teacher, samples, labelled = _Teacher(model, task, data, device), data.train.samples, {}
    taught = []
    if (task, model.card.task) == ("segment", "instances"):
        taught = teacher.mask([sample for sample in samples if not sample.class_map])
    if unlabelled:
        added = teacher.label(_new_images(unlabelled, data))
        labelled = {sample.path: teacher.knows for sample in added}
        taught += added
    if not taught:
        raise UserError(f"{name} has nothing to label: name a folder of images with --unlabelled.")
    joined = list({sample.path: sample for sample in [*samples, *taught]}.values())
    facts = {"teacher": Path(name).name, "model_labelled_images": len(taught)}
    train = with_samples(data.train, joined)
    return replace(data, train=train, labelled=data.labelled | labelled, facts=data.facts | facts)


def _new_images(folder: Path, data: TrainingData) -> list[Path]:
    """By content, since a copy of a validation image must not be trained on."""
    if not folder.is_dir():
        raise UserError(f"There is no folder of images at {folder}.")
    known = {content_digest(sample.path) for sample in (*data.train.samples, *data.val.samples)}
    found: dict[str, Path] = {}
    for path in images_under(folder):
        with suppress(OSError):
            found.setdefault(content_digest(path), path)
    if not (new := [path for digest, path in found.items() if digest not in known]):
        raise UserError(f"{folder} holds no images but those that are labelled already.")
    return new


@dataclass
class _Teacher:
    model: Model
    task: str  # the pupil's
    data: TrainingData
    device: str

    @cached_property
    def knows(self) -> np.ndarray:
        """A flag for each of the pupil's classes."""
        places = match_labels(self.data.train.classes, self.model.card.labels)
        return np.array([at is not None for at in places])

    def mask(self, samples: list[Sample]) -> list[Sample]:
        given = GivenBoxes(self.model, self.data.train.classes, Settings(device=self.device))

        def masked(sample: Sample) -> Sample:
            size = sample.width, sample.height
            least = SMALLEST_MASKED * sample.width * sample.height
            large = [s for s in sample.shapes if not s.crowd and s.area >= least]
            asked = repr([shape.box for shape in large])
            record = self._ask(
                sample.path, asked, lambda: Record("", *size, {"found": given(sample, large)})
            )
            masks = {found.box: found.mask for found in record.results.get("found", [])}
            shapes = [replace(shape, outline=masks.get(shape.box)) for shape in sample.shapes]
            return replace(sample, class_map=partial(paint_shapes, shapes, size))

        return list(self._each(masked, samples, given.workers))

    def label(self, paths: list[Path]) -> list[Sample]:
        card, train = self.model.card, self.data.train
        lacking = [name for name, known in zip(train.classes, self.knows, strict=True) if not known]
        # Only tag and segment can take a class as unmarked. The rest would learn it as absent.
        if not self.knows.any() or (lacking and self.task not in ALSO_TAUGHT_BY):
            raise UserError(f"{self.model.name} cannot teach {examples(lacking)}: it lacks them.")
        if card.keypoints != train.keypoints and self.task == "pose":
            raise UserError(f"{self.model.name} and {train.name} have different keypoints.")
        threshold = uncalibrated(LEAST_CHANCES.get(self.task, 0.5), centred_on(card.threshold))
        settings = Settings(threshold, classes=self._shared, device=self.device)
        analyzer = Analyzer({"found": self.model}, settings)

        def examine(path: Path) -> Record:
            picture = read_picture(path, analyzer.side)
            return Record("", picture.width, picture.height, analyzer.analyze(picture))

        def answer(path: Path) -> Record:
            return self._ask(path, repr(settings), partial(examine, path))

        records = dict(zip(paths, self._each(answer, paths, analyzer.workers), strict=True))
        warn_of("Left out", [f"{path} ({r.error})" for path, r in records.items() if r.error])
        return [self._sample(path, record) for path, record in records.items() if not record.error]

    @property
    def _shared(self) -> tuple[str, ...]:
        return tuple(np.array(self.data.train.classes)[self.knows].tolist())

    def _sample(self, path: Path, record: Record) -> Sample:
        assert record.width and record.height
        card, size = self.model.card, (record.width, record.height)
        own = match_labels((found.label for found in record["found"]), self.data.train.classes)
        scores = np.array([found.score for found in record["found"]])
        # Its own threshold becomes a chance of one half, since not every model is calibrated.
        chances = calibrated(scores, centred_on(card.threshold)).tolist()
        findings = [
            replace(found, index=index, score=chance)
            for found, index, chance in zip(record["found"], own, chances, strict=True)
            if index is not None
        ]
        best = {found.index: found.score for found in reversed(findings)}
        shapes = tuple(shape_of(f, card.keypoint_threshold) for f in findings if f.box or f.mask)
        class_map = partial(paint_shapes, shapes, size) if self.task == "segment" else None
        return Sample(path, *size, tuple(sorted(best)), shapes, class_map, chances=best)

    def _each(self, work: Callable, items: Sequence, workers: int) -> Iterable:
        notice(f"Labelling {len(items):,} images with {self.model.name}.")
        return track(ordered_map(work, items, workers), "Labelling", len(items))

    def _ask(self, path: Path, question: str, examine: Callable[[], Record]) -> Record:
        """Answers are kept beside the features, so that a resumed run has them at once."""
        key = digest_of(self.model.digest, content_digest(path), question)
        file = cache_dir() / "features" / f"{key}.json"
        with suppress(OSError, ValueError):
            return Record.from_json(json.loads(file.read_bytes()))
        try:
            record = examine()
        except ImageError as error:
            return Record("", error=str(error))
        with atomic(file) as scratch:
            scratch.write_text(json.dumps(record.to_json()))
        return record
