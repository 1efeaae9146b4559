"""One training set and one validation set, from however many data sets the user names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import digest_of
from visiontool.core.labels import match_labels
from visiontool.datasets import hold_out, read_dataset, read_training
from visiontool.datasets.assembly import all_classes, merge, with_classes
from visiontool.datasets.samples import Dataset, Sample
from visiontool.evaluate.classes import check_known

MOST_HELD_OUT = 400  # images: more would slow each validation and say little more


@dataclass(frozen=True)
class Source:
    path: Path
    images: Path | None = None


@dataclass(frozen=True)
class TrainingData:
    train: Dataset
    val: Dataset
    labelled: dict[Path, np.ndarray]  # for each image, the classes that its own data set marks
    facts: dict[str, object]  # for the card


@cache
def content_digest(path: Path) -> str:
    return digest_of(path.read_bytes())


def gather(
    task: str,
    sources: Sequence[Source],
    val_source: Source | None,
    val_fraction: float,
    seed: int,
    ignore_index: int,
) -> TrainingData:
    """Classes are joined by name. An image in several sets takes its labels from the last."""
    trains, vals = [], []
    for source in sources:
        train, val = read_training(
            source.path, task, images=source.images, ignore_index=ignore_index
        )
        trains.append(train)
        if val and not val_source:
            vals.append(val)
        elif task in train.tasks and not val_source:
            scorable = sum(bool(s.class_map) for s in train.samples) or len(train.samples)
            fraction = min(val_fraction, MOST_HELD_OUT / scorable)
            vals.append(hold_out(train, fraction, seed)[1])
            notice(f"Holding out {len(vals[-1].samples):,} images of {source.path} to validate on.")
    if val_source:
        path, images = val_source.path, val_source.images
        vals = [read_dataset(path, task, images=images, ignore_index=ignore_index)]
    if not vals:
        raise UserError(f"{sources[0].path} has boxes but no masks: segment needs some masks too.")

    classes = all_classes(trains)
    labelled: dict[Path, np.ndarray] = {}
    for train in trains:
        flags = np.array([at is not None for at in match_labels(classes, train.classes)])
        labelled |= {sample.path: flags for sample in train.samples}
    train, val = merge(trains), merge(vals)
    if task == "pose" and train.keypoints != val.keypoints:
        raise UserError(f"{train.name} and {val.name} have different keypoints.")
    if val_source:
        check_known("classes", val.classes, train.classes, train.name)
    val = with_classes(val, all_classes([train, val]))
    kept = _without(train.samples, val.samples)
    if not kept:
        raise UserError("Every training image is in the validation set: leave out --val.")
    names = [source.path.name for source in sources]
    return TrainingData(replace(train, samples=kept), val, labelled, {"data": names})


def _without(samples: list[Sample], others: list[Sample]) -> list[Sample]:
    taken = {sample.path.resolve() for sample in others}
    return [sample for sample in samples if sample.path.resolve() not in taken]
