"""A reader a format, all giving one sample type."""

import hashlib
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.datasets.assembly import all_classes, merge, with_classes, with_samples
from visiontool.datasets.layouts import Layout, find_layout
from visiontool.datasets.reading import MASKED, WHOLE, Reading
from visiontool.datasets.samples import Dataset, Sample

_NEEDS = {
    "classify": "exactly one label an image",
    "tag": "labels or boxes",
    "detect": "boxes",
    "segment": "masks or polygons",
    "instances": "masks or polygons",
    "pose": "keypoints",
}


def read_dataset(
    path: Path,
    task: str,
    *,
    split: str | None = None,
    images: Path | None = None,
    ignore_index: int = 255,
) -> Dataset:
    """One split to score on: the one named, or else val, or else test, or else everything."""
    reading = Reading(task, images, ignore_index)
    layout = find_layout(path, reading)
    if split is None:
        split = next((name for name in ("val", "test") if name in layout.splits), WHOLE)
        if len(layout.splits) > 1:
            notice(f"Using the {split} split of {path}, which has {', '.join(layout.splits)}.")
    dataset = merge([layout.read(name) for name in layout.choose(split)])
    reading.settle()
    _require(dataset, task, layout)
    return _narrow(dataset, task)


def read_training(
    path: Path, task: str, *, images: Path | None = None, ignore_index: int = 255
) -> tuple[Dataset, Dataset | None]:
    """The training part, and the set's own validation split, whose classes begin with the same.

    To segment, training keeps the images that have only boxes: they are weak labels.
    """
    reading = Reading(task, images, ignore_index)
    layout = find_layout(path, reading)
    split = next((name for name in ("train", WHOLE) if name in layout.splits), None)
    if split is None:
        raise UserError(f"{path} has no training split, only {' and '.join(layout.splits)}.")
    train = layout.read(split)
    val = layout.read("val") if "val" in layout.splits else None
    reading.settle()
    if not (task == "segment" and "detect" in train.tasks):
        _require(train, task, layout)
    if task != "segment":
        train = _narrow(train, task)
    if val is None or task not in val.tasks:
        return train, None
    if task == "pose" and val.keypoints != train.keypoints:
        raise UserError(f"The train and val splits of {path} have different keypoints.")
    classes = all_classes([train, val])
    if unknown := classes[len(train.classes) :]:
        notice(f"Only the val split has {', '.join(unknown)}, which cannot be learned.", "yellow")
    return train, _narrow(with_classes(val, classes), task)


def _require(dataset: Dataset, task: str, layout: Layout) -> None:
    if not dataset.samples:
        raise UserError(f"{dataset.name}, read as {layout.name}, holds no labelled images.")
    if task not in dataset.tasks:
        served = ", ".join(name for name in _NEEDS if name in dataset.tasks) or "no task"
        raise UserError(
            f"{task} needs {_NEEDS[task]}. {dataset.name}, read as {layout.name}, serves {served}."
        )


def _narrow(dataset: Dataset, task: str) -> Dataset:
    """To segment, only the images with class maps; for another task, no class maps."""
    if task in MASKED:
        return with_samples(dataset, [sample for sample in dataset.samples if sample.class_map])
    return replace(dataset, samples=[replace(s, class_map=None) for s in dataset.samples])


def hold_out(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Split into a part to train on and `fraction` to validate on, whatever the samples' order.

    Classes to classify are split one by one. Where only some images have class maps, those
    held out are among them, since no others can be scored.
    """
    if len(dataset.samples) < 2:
        raise UserError(f"{dataset.name} needs at least two images, to hold one out.")

    def rank(sample: Sample) -> tuple[bytes, Path]:
        return hashlib.sha256(os.fsencode(f"{seed}/{sample.path.name}")).digest(), sample.path

    ranked = sorted([s for s in dataset.samples if s.class_map] or dataset.samples, key=rank)
    groups = defaultdict(list)
    for sample in ranked:
        groups[sample.labels if "classify" in dataset.tasks else ()].append(sample)
    held = {
        id(sample)
        for group in groups.values()
        for sample in group[: min(max(round(fraction * len(group)), 1), len(group) - 1)]
    } or {id(ranked[0])}
    return (
        replace(dataset, samples=[s for s in dataset.samples if id(s) not in held]),
        replace(dataset, samples=[s for s in dataset.samples if id(s) in held]),
    )
