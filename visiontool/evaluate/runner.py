"""One way to evaluate every task, from a model or from a file of predictions."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from visiontool.core.console import notice, track
from visiontool.core.errors import ImageError, UserError
from visiontool.core.images import read_picture
from visiontool.core.models import Model
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset, Sample
from visiontool.engines.network import Engine
from visiontool.evaluate.classes import check_known, is_numbered, name_numbered, relabel
from visiontool.evaluate.given import GivenBoxes
from visiontool.evaluate.notices import warn_of
from visiontool.evaluate.predictions import read_predictions
from visiontool.predict.analyzer import Analyzer, Settings
from visiontool.tasks import TASKS
from visiontool.tasks.scoring import Scores, class_indices


@dataclass(frozen=True)
class Trial:
    """Predictions, beside the data set that they are to be scored on."""

    task: str
    source: str  # the name of the model or file
    dataset: Dataset
    predictions: list[list[Finding]]  # a list a sample
    keypoint_threshold: float = 0.0  # the score from which a keypoint is drawn
    unreadable: list[str] = field(default_factory=list)

    def score(self, sigmas: Sequence[float] | None = None) -> Scores:
        return TASKS[self.task].metric(self.dataset, self.predictions, sigmas)


def try_model(
    model: Model, dataset: Dataset, settings: Settings, engine: Engine | None = None
) -> Trial:
    """Run a model at a threshold low enough to trace the whole precision-recall curve."""
    card, task = model.card, model.card.task
    labels = dict(enumerate(card.labels))
    if is_numbered(dataset, card.labels):
        dataset, labels = name_numbered(dataset, labels)
    _check_names(dataset, task, labels.values(), card.keypoints, model.name)
    settings = replace(settings, threshold=TASKS[task].eval_threshold)
    analyzer = Analyzer({task: model}, settings, engine=engine)

    def predict(sample: Sample) -> list[Finding]:
        return analyzer.analyze(read_picture(sample.path, analyzer.side))[task]

    trial = _run(model, dataset, predict, analyzer)
    return replace(trial, predictions=relabel(trial.predictions, labels))


def try_true_boxes(model: Model, dataset: Dataset, settings: Settings) -> Trial:
    """Give a model each labelled object's own box, so that its detector has no part in it."""
    if not (is_subject := TASKS[model.card.task].is_subject):
        raise UserError("--true-boxes is for pose and for segment --instances.")
    if model.card.keypoints:
        check_known("keypoints", dataset.keypoints, model.card.keypoints, model.name)
    given = GivenBoxes(model, dataset.classes, settings)
    return _run(model, dataset, lambda s: given(s, list(filter(is_subject, s.shapes))), given)


def _run(
    model: Model,
    dataset: Dataset,
    predict: Callable[[Sample], list[Finding]],
    runner: Analyzer | GivenBoxes,
) -> Trial:
    notice(f"Evaluating {model.name} on {len(dataset.samples):,} images: {runner.description}.")
    unreadable = []

    def attempt(sample: Sample) -> list[Finding]:
        try:
            return predict(sample)
        except ImageError as error:
            unreadable.append(f"{sample.path} ({error})")
            return []

    results = ordered_map(attempt, dataset.samples, runner.workers)
    predictions = list(track(results, "Predicting", len(dataset.samples)))
    warn_of("Unreadable images count as nothing found", sorted(unreadable))
    card = model.card
    return Trial(card.task, model.name, dataset, predictions, card.keypoint_threshold, unreadable)


def try_file(path: Path, dataset: Dataset, task: str) -> Trial:
    predictions = read_predictions(path, dataset, task)
    findings = [finding for found in predictions for finding in found]
    names: Collection[str] = sorted({finding.label for finding in findings})
    if findings and is_numbered(dataset, names):
        dataset, labels = name_numbered(dataset, {one.index: one.label for one in findings})
        predictions, names = relabel(predictions, labels), labels.values()
    if findings:
        keypoints = sorted({name for finding in findings for name in finding.keypoints or ()})
        _check_names(dataset, task, names, keypoints, str(path))
        shared = class_indices(predictions, dataset.classes)
        warn_of("Predicted classes that the data set lacks", [n for n in names if n not in shared])
    return Trial(task, str(path), dataset, predictions)


def _check_names(
    dataset: Dataset, task: str, labels: Collection[str], keypoints: Collection[str], source: str
) -> None:
    check_known("classes", dataset.classes, labels, source)
    if task == "pose":
        check_known("keypoints", dataset.keypoints, keypoints, source)
