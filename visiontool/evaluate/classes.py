"""Bringing the classes of a data set and those of a model or predictions file together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset
from visiontool.evaluate.notices import examples, warn_of


def is_numbered(dataset: Dataset, labels: Collection[str]) -> bool:
    """Whether the classes are folders called 000, 001, ..., which no label is called."""
    numbers = "classify" in dataset.tasks and all(map(str.isdecimal, dataset.classes))
    return numbers and set(match_labels(dataset.classes, list(labels))) == {None}


def name_numbered(dataset: Dataset, labels: Mapping[int, str]) -> tuple[Dataset, dict[int, str]]:
    """The data set with classes such as "281 tabby", and those names by the model's index.

    The number stays in the name because two of a model's classes may share a label.
    """
    notice("The class folders are numbers: taking them as the model's class indices.")
    classes = [f"{name} {labels.get(int(name), '')}".strip() for name in dataset.classes]
    names = dict(zip(map(int, dataset.classes), classes, strict=True))
    return replace(dataset, classes=classes), {i: names.get(i, labels[i]) for i in labels}


def relabel(predictions: list[list[Finding]], labels: Mapping[int, str]) -> list[list[Finding]]:
    return [[replace(one, label=labels[one.index]) for one in found] for found in predictions]


def check_known(kind: str, names: Sequence[str], known: Collection[str], source: str) -> None:
    """Report the data set's classes or keypoints that are not `known`, and refuse if none is."""
    matches = match_labels(names, list(known))
    unknown = [name for name, match in zip(names, matches, strict=True) if match is None]
    if len(unknown) == len(names):
        raise UserError(
            f"None of the data set's {kind} ({examples(names)}) is among those of {source} "
            f"({examples(known)}). They are matched by name; `visiontool train` makes a model "
            "for new ones."
        )
    warn_of(f"The data set's {kind} that are not in {source} count as never found", unknown)
