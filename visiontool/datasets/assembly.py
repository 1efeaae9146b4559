"""From what a reader has parsed to checked samples and data sets, and from several to one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets.photos import Size
from visiontool.datasets.reading import Reading
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import box_problem, paint_shapes
from visiontool.datasets.upright import turn_between, turn_shape


def is_background(name: str) -> bool:
    return name.strip("_-<> ").lower() in ("background", "bg", "backgrounds", "back_ground")


def sample_of(
    path: Path,
    size: Size,
    placed: Sequence[tuple[str, Shape]],
    reading: Reading,
    stated: tuple[str, Size] | None = None,
) -> Sample:
    """An image with its sound shapes. Each shape, and a stated size, comes with its place."""
    frame, turn = size, None
    if stated and stated[1] != size:
        place, drawn = stated
        turn = turn_between(drawn, size, path)
        if turn is None:
            sizes = f"{drawn[0]}x{drawn[1]}, but {path} is {size[0]}x{size[1]}"
            reading.stop(place, f"the stated size is {sizes}")
            return Sample(path, *size)
        # Some tools state the stored size, yet draw on the upright photo.
        if _fit(placed, size) and not _fit(placed, drawn):
            turn = None
        else:
            frame = drawn
    shapes = []
    for place, shape in placed:
        if problem := box_problem(shape.box, frame):
            reading.skip(place, problem)
        elif isinstance(shape.outline, dict) and tuple(shape.outline["size"]) != frame[::-1]:
            reading.stop(place, f"the mask is not of the image's size, {frame[0]}x{frame[1]}")
        else:
            shapes.append(turn_shape(shape, turn, size) if turn else shape)
    return Sample(path, *size, _distinct(shape.label for shape in shapes), tuple(shapes))


def _fit(placed: Sequence[tuple[str, Shape]], size: Size) -> bool:
    return all(shape.box[2] <= size[0] + 1 and shape.box[3] <= size[1] + 1 for _, shape in placed)


def _distinct(labels: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted({label for label in labels if label >= 0}))


def dataset_of(path: Path, classes: list[str], samples: list[Sample]) -> Dataset:
    return Dataset(str(path), classes, samples, tasks_of(samples))


def tasks_of(samples: Sequence[Sample]) -> frozenset[str]:
    shapes = [shape for sample in samples for shape in sample.shapes]
    masked = any(sample.class_map for sample in samples)
    single = {len(sample.labels) for sample in samples} == {1}
    served = {
        "classify": single and not shapes and not masked,
        "tag": any(sample.labels for sample in samples),
        "detect": bool(shapes),
        "segment": masked,
        "instances": any(shape.outline for shape in shapes),
        "pose": any(shape.keypoints is not None for shape in shapes),
    }
    return frozenset(task for task, can in served.items() if can)


def finish_objects(dataset: Dataset) -> Dataset:
    """Drop a background class, join classes of one name, and give outlines their class maps."""
    names = [name for name in dict.fromkeys(dataset.classes) if not is_background(name)]
    dataset = with_classes(dataset, names)
    if not any(map(_outlined, dataset.samples)):
        return dataset
    samples = [
        replace(s, class_map=partial(paint_shapes, s.shapes, (s.width, s.height)))
        if (_outlined(s) or not s.shapes) and not s.class_map
        else s
        for s in dataset.samples
    ]
    return with_samples(dataset, samples)


def _outlined(sample: Sample) -> bool:
    return any(shape.outline for shape in sample.shapes)


def with_samples(dataset: Dataset, samples: list[Sample]) -> Dataset:
    return replace(dataset, samples=samples, tasks=tasks_of(samples))


def with_classes(dataset: Dataset, classes: list[str]) -> Dataset:
    """The same labels against another list of classes. Those that it lacks become background."""
    if classes == dataset.classes:
        return dataset
    moved = [BACKGROUND if at is None else at for at in _positions(dataset.classes, classes)]
    table = np.array([*moved, IGNORE, BACKGROUND], np.int16)  # the two negatives wrap to themselves

    def relabel(sample: Sample) -> Sample:
        shapes = (replace(shape, label=moved[shape.label]) for shape in sample.shapes)
        return replace(
            sample,
            labels=_distinct(moved[label] for label in sample.labels),
            shapes=tuple(shape for shape in shapes if shape.label >= 0),
            class_map=partial(_look_up, table, sample.class_map) if sample.class_map else None,
        )

    ids = dict(zip(moved[::-1], (dataset.class_ids or [])[::-1], strict=False))
    class_ids = [ids[at] for at in range(len(classes)) if at in ids]
    changed = with_samples(dataset, list(map(relabel, dataset.samples)))
    whole = len(class_ids) == len(classes)
    return replace(changed, classes=classes, class_ids=class_ids if whole else None)


def _positions(names: list[str], classes: list[str]) -> list[int | None]:
    """By name; but two classes that one list tells apart, such as `a` and `A`, stay apart."""
    own = set(names)
    return [
        None if at is not None and classes[at] != name and classes[at] in own else at
        for name, at in zip(names, match_labels(names, classes), strict=True)
    ]


def _look_up(table: np.ndarray, class_map: Callable[[], np.ndarray]) -> np.ndarray:
    return table[class_map()]


def all_classes(parts: Iterable[Dataset]) -> list[str]:
    """The classes of the first part, followed by those that only later parts have."""
    classes: list[str] = []
    for part in parts:
        found = zip(part.classes, _positions(part.classes, classes), strict=True)
        classes += [name for name, at in found if at is None]
    return classes


def merge(parts: Sequence[Dataset]) -> Dataset:
    """Several splits as one, with each image once."""
    if len(parts) == 1:
        return parts[0]
    if len({tuple(part.keypoints) for part in parts if part.keypoints}) > 1:
        raise UserError(f"The splits of {parts[0].name} have different keypoints.")
    classes = all_classes(parts)
    aligned = [with_classes(part, classes) for part in parts]
    samples = list({sample.path: sample for part in aligned for sample in part.samples}.values())
    if len({sample.id for sample in samples}) < len(samples):  # each split counted from 1
        samples = [replace(sample, id=None) for sample in samples]
    return with_samples(max(aligned, key=lambda part: bool(part.keypoints)), samples)
