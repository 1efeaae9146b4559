"""Every model's answer for one picture, with each trunk computed once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from visiontool.core.errors import UserError
from visiontool.core.geometry import STRIDE, View, areas
from visiontool.core.images import Picture
from visiontool.core.labels import match_labels, suggestion
from visiontool.core.models import Model
from visiontool.core.records import Finding, Results
from visiontool.engines import open_engine
from visiontool.engines.network import Engine, describe
from visiontool.predict.choice import check_runnable
from visiontool.predict.passes import Cropper, Pass
from visiontool.tasks import TASKS, frame_of
from visiontool.tasks.detect.tiles import merge_tiles, tile_regions
from visiontool.tasks.task import Outputs, Query

SIZES = range(STRIDE, 2048 + 1)  # attention's cost grows with the fourth power of the size
DECODED_SIDE = 960  # for all but classify alone, so that `run` agrees with the single commands


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None
    top: int | None = None
    classes: tuple[str, ...] = ()
    size: int | None = None
    tile: bool = False
    device: str = "auto"
    precision: str = "auto"
    batch_size: int | None = None


class Analyzer:
    def __init__(
        self,
        models: Mapping[str, Model],
        settings: Settings | None = None,
        *,
        single: bool = False,
        engine: Engine | None = None,
    ) -> None:
        self.models, self.settings = dict(models), settings or Settings()
        settings = self.settings
        _check(settings, list(models.values()))
        self._classes = {key: _flags(settings.classes, m) for key, m in models.items()}
        cv2.setNumThreads(0)  # images are spread over the cores already
        self.engine = engine = engine or open_engine(
            settings.device, settings.precision, settings.batch_size, single
        )
        self.workers, self.precision = engine.workers, engine.precision
        self.description = describe(engine, models.values())

        sharing: dict[tuple[object, ...], dict[str, Model]] = defaultdict(dict)
        for model in (model.detector or model for model in models.values()):
            sharing[model.trunk, frame_of(model.card), self._size(model)][model.digest] = model
        self._passes = [
            Pass(engine, group, self._size(group[0]))
            for group in (list(by_digest.values()) for by_digest in sharing.values())
        ]
        self._croppers = {key: Cropper(engine, m) for key, m in models.items() if m.detector}
        self._own_labels = {key: _own_labels(m) for key, m in models.items() if m.detector}
        largest = max(each.size for each in self._passes)
        small = all(model.card.task == "classify" for model in models.values())
        self.side = None if settings.tile else 2 * largest if small else max(DECODED_SIDE, largest)

    def _size(self, model: Model) -> int:
        """A model of whole images keeps its size, and so does classify beside other tasks."""
        tasks = {model.card.task for model in self.models.values()}
        kept = model.card.whole or (model.card.task == "classify" and len(tasks) > 1)
        return model.card.size if kept else self.settings.size or model.card.size

    def analyze(self, picture: Picture) -> Results:
        whole = 0, 0, picture.width, picture.height
        seen: dict[str, tuple[View, Outputs, Pass]] = {}
        for each in self._passes:
            [(view, outputs)] = each(picture, [whole])
            seen |= {digest: (view, outputs[digest], each) for digest in outputs}

        results = {}
        for key, model in self.models.items():
            card, task, settings = model.card, TASKS[model.card.task], self.settings
            view, head_outputs, source = seen[(model.detector or model).digest]
            threshold = card.threshold if settings.threshold is None else settings.threshold
            top = settings.top or task.default_top
            query = Query(card, view, *whole[2:], threshold, self._classes[key], top)
            if model.detector:
                found = self._croppers[key](
                    picture, self._subjects(key, head_outputs, query), query
                )
            elif settings.tile and card.task == "detect":
                found = self._in_tiles(model, source, picture, head_outputs, query)
            else:
                found = task.read(head_outputs, query)
            results[key] = _best_first(found)[:top]
        return results

    def _subjects(self, key: str, outputs: Outputs, query: Query) -> list[Finding]:
        """The objects of a model's classes that its detector found."""
        model, own = self.models[key], self._own_labels[key]
        assert model.detector
        classes = (own >= 0) & self._classes[key][own]
        # No box under the square could reach the threshold in a geometric mean.
        least = query.threshold ** (2 if TASKS[model.card.task].rescores else 1)
        if self.settings.threshold is None:  # by default, only what the detector would report
            least = max(least, min(model.detector.card.threshold, query.threshold))
        wanted = replace(query, card=model.detector.card, classes=classes, threshold=least)
        least_area = (model.card.smallest * model.detector.card.size) ** 2
        return [
            replace(found, index=int(own[found.index]))
            for found in TASKS["detect"].read(outputs, wanted)
            if areas(query.view.boxes_to_view(np.array(found.box))) >= least_area
        ]

    def _in_tiles(
        self, model: Model, source: Pass, picture: Picture, whole: Outputs, query: Query
    ) -> list[Finding]:
        read = TASKS["detect"].read
        tiles = [(query.view.region, read(whole, query))]
        for region in tile_regions(picture.width, picture.height, source.size):
            [(view, outputs)] = source(picture, [region])
            tiles.append((region, read(outputs[model.digest], replace(query, view=view))))
        return merge_tiles(tiles, picture.width, picture.height)


def _best_first(found: list[Finding]) -> list[Finding]:
    return sorted(found, key=lambda finding: -finding.score)


def _own_labels(model: Model) -> np.ndarray:
    """The model's index for each of its detector's labels, or -1."""
    assert model.detector
    own = match_labels(model.detector.card.labels, model.card.labels)
    return np.array([-1 if index is None else index for index in own])


def _flags(classes: tuple[str, ...], model: Model) -> np.ndarray:
    labels = model.card.labels
    flags = np.full(len(labels), not classes)
    flags[[index for index in match_labels(classes, labels) if index is not None]] = True
    return flags


def _check(settings: Settings, models: list[Model]) -> None:
    if settings.size is not None and settings.size not in SIZES:
        raise UserError(f"--size must be from {SIZES[0]} to {SIZES[-1]}. For more, use --tile.")
    if settings.threshold is not None and not 0 <= settings.threshold <= 1:
        raise UserError("--threshold must be from 0 to 1.")
    for option, value in ("--top", settings.top), ("--batch-size", settings.batch_size):
        if value is not None and value < 1:
            raise UserError(f"{option} must be at least 1.")
    for model in models:
        check_runnable(model)
    labels = list(dict.fromkeys(label for model in models for label in model.card.labels))
    for name, index in zip(settings.classes, match_labels(settings.classes, labels), strict=True):
        if index is None:
            raise UserError(f"No model here has a class {name!r}.{suggestion(name, labels)}")
