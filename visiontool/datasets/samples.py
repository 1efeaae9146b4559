"""The one form that every reader gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from visiontool.core.records import Box, Rle


@dataclass(frozen=True, slots=True)
class Shape:
    """One labelled object, in pixels of the upright image."""

    label: int  # an index into the data set's classes
    box: Box
    area: float  # as stated, or else of the mask, or else of the box
    crowd: bool = False  # a region of many objects
    difficult: bool = False  # neither rewarded nor punished
    outline: list[list[float]] | Rle | None = None  # polygons (x, y, x, y, ...) or a mask
    keypoints: np.ndarray | None = None  # a row a keypoint: x, y, visibility (0: not labelled)
    score: float | None = None  # where it is a prediction
    id: int | str | None = None  # COCO's

    @property
    def is_posed(self) -> bool:
        return self.keypoints is not None and bool(self.keypoints[:, 2].any())

    @property
    def is_outlined(self) -> bool:
        return bool(self.outline) and not self.crowd


@dataclass(frozen=True, slots=True)
class Sample:
    """One image and all that is known of it."""

    path: Path
    width: int
    height: int
    labels: tuple[int, ...] = ()  # every class present
    shapes: tuple[Shape, ...] = ()
    class_map: Callable[[], np.ndarray] | None = None  # reads it: see core.masks
    id: int | str | None = None  # COCO's
    chances: dict[int, float] | None = None  # of each of its labels, where a model gave them


@dataclass(frozen=True)
class Dataset:
    """One split of a data set."""

    name: str
    classes: list[str]  # never the background
    samples: list[Sample]
    tasks: frozenset[str]  # those that its labels can train and score
    keypoints: list[str] = field(default_factory=list)
    skeleton: list[list[int]] = field(default_factory=list)  # pairs of keypoint indices, from 0
    flip_order: list[int] | None = None  # each keypoint's mirror image, where that is known
    class_ids: list[int | str] | None = None  # COCO's category ids
