"""The views of a data set that each epoch shows. They depend on the seed alone."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from visiontool.core.geometry import View, centred
from visiontool.core.labels import words_of
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.tasks.head import Example
from visiontool.tasks.task import Task
from visiontool.train.data import TrainingData

MOST_ENLARGED = 1.75  # beyond this a small image only costs more time
SMALLEST_SIZE = 320
TINT = 0.25
STRETCH = 0.2  # the largest change of aspect, as a share of the range of zooms
PATCH_SIDES = (0.15, 0.4)  # as shares of the view's


def useful_size(size: int, side: float) -> int:
    """The input size for an image whose longer side is `side`."""
    return min(size, max(SMALLEST_SIZE, 32 * round(MOST_ENLARGED * side / 32)))


def can_flip(task: Task, dataset: Dataset) -> bool:
    if task.name == "pose":
        return dataset.flip_order is not None
    words = {word for name in dataset.classes for word in words_of(name)}
    return not {"left", "right"} <= words


@dataclass(frozen=True)
class Viewer:
    task: Task
    data: TrainingData
    size: int
    flip: bool
    seed: int

    def validation(self) -> list[Example]:
        """Each subject as prediction would see it."""
        every_class = np.ones(len(self.data.train.classes), bool)
        return [
            Example(sample, self._frame(sample, shape, self.size), every_class, shape)
            for sample in self.data.val.samples
            for shape in self._subjects(sample)
        ]

    def training(self, turn: int) -> list[Example]:
        """Each subject's view of this number: the plain one first, then random ones."""
        examples = []
        for plain, position, repeats in self._plain:
            name = plain.sample.path.name
            for number in range(turn * repeats, (turn + 1) * repeats):
                chance = random.Random(ascii([self.seed, name, position, number]))
                examples.append(self._vary(plain, chance) if number else plain)
        return examples

    @cached_property
    def _plain(self) -> list[tuple[Example, int, int]]:
        """Each subject's plain view, its place in its image, and how often an epoch shows it."""
        samples, labelled = self.data.train.samples, self.data.labelled
        # Images much smaller than the set's large ones are shown smaller, which saves time.
        sizes = np.array([useful_size(self.size, max(s.width, s.height)) for s in samples])
        sizes = (sizes * self.size / np.quantile(sizes, 0.9)).clip(max=self.size).astype(int)
        plan = zip(samples, sizes.tolist(), self.task.recipe.repeats(samples), strict=True)
        return [
            (Example(sample, self._frame(sample, shape, size), labelled[sample.path], shape), i, n)
            for sample, size, n in plan
            for i, shape in enumerate(self._subjects(sample))
        ]

    def _subjects(self, sample: Sample) -> Iterable[Shape | None]:
        is_subject = self.task.is_subject
        return [shape for shape in sample.shapes if is_subject(shape)] if is_subject else [None]

    def _frame(self, sample: Sample, shape: Shape | None, size: int) -> View:
        return self.task.frame(shape.box if shape else (0, 0, sample.width, sample.height), size)

    def _vary(self, plain: Example, chance: random.Random) -> Example:
        recipe, (x1, y1, x2, y2) = self.task.recipe, plain.view.region
        least, most = recipe.zoom
        zoom = chance.triangular(least, most, 1.0)  # most views are like those of prediction
        stretch = math.exp(STRETCH * (most - least) * chance.triangular(-1, 1))
        width, height = (x2 - x1) * zoom * stretch, (y2 - y1) * zoom / stretch
        dx = chance.uniform(-0.5, 0.5) * (x2 - x1 - width)
        dy = chance.uniform(-0.5, 0.5) * (y2 - y1 - height)
        region = centred((x1 + dx, y1 + dy, x2 + dx, y2 + dy), width, height)
        flipped = chance.random() < 0.55 and self.flip  # more than half, as the plain view is not
        angle = chance.triangular(-recipe.turn, recipe.turn)
        view = View(region, plain.view.width, plain.view.height, flipped, angle)
        brightness, contrast, saturation = (1 + chance.triangular(-TINT, TINT) for _ in range(3))
        shape = plain.shape
        if flipped and shape and shape.keypoints is not None:
            shape = replace(shape, keypoints=shape.keypoints[self.data.train.flip_order])
        tint, patch = (brightness, contrast, saturation), None
        if chance.random() < recipe.patched:
            x, y = (chance.uniform(0.2, 0.8) for _ in range(2))
            patch = centred((x, y, x, y), *(chance.uniform(*PATCH_SIDES) for _ in range(2)))
        return Example(plain.sample, view, plain.labelled, shape, tint, patch)


def batches(
    examples: list[Example], size: int, chance: random.Random | None = None
) -> Iterator[list[Example]]:
    """Batches of one shape and near-equal length, shuffled if a source of chance is given."""
    by_shape = defaultdict(list)
    for example in chance.sample(examples, len(examples)) if chance else examples:
        by_shape[example.view.width, example.view.height].append(example)
    cut = [
        group[start :: math.ceil(len(group) / size)]
        for group in by_shape.values()
        for start in range(math.ceil(len(group) / size))
    ]
    return iter(chance.sample(cut, len(cut)) if chance else cut)
