"""Learning from masks, and more weakly from boxes, on a sample of each view's cells.

Each cell has a set of classes that it may be, and the loss is on their summed probability. Under
a mask the set has one member. Under boxes alone it is their classes and the background, and each
box must also be filled from side to side.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from visiontool.core.masks import BACKGROUND, IGNORE
from visiontool.datasets.samples import Dataset, Sample
from visiontool.nets.projected import Features
from visiontool.tasks.head import DENSE, WHOLE_ZOOM, Example, Losses, Predictions, Recipe
from visiontool.tasks.scoring import Scores
from visiontool.tasks.segment.head import ClassMapHead
from visiontool.tasks.segment.metric import score
from visiontool.tasks.targets import visible_objects

STRIDE = 4
MASK_SIDE = 1024
POINTS = 1536  # cells a view
LATTICE = 12  # cells along each side of a box
LEAST_FILL = 0.3  # the share of its box that an object covers at least
MASK_SHARE = 0.3  # of an epoch, where most images have only boxes


@cache
def _packed_map(class_map: Callable[[], np.ndarray], step: int) -> tuple[bytes, tuple[int, ...]]:
    """Every `step`th pixel, in a few kilobytes: a large mask is too slow to decode each epoch."""
    reduced = class_map()[::step, ::step]
    return zlib.compress(reduced.tobytes(), 1), reduced.shape


def allowed_classes(example: Example, points: np.ndarray) -> np.ndarray:
    """Flags (points, classes + 1) at points of the view. A row of True teaches nothing."""
    sample = example.sample
    pixels = np.floor(example.view.points_to_image(points)).astype(int)
    unknown = ((pixels < 0) | (pixels >= (sample.width, sample.height))).any(1)
    background = np.append(~example.labelled, True)  # it hides the classes that nobody marked
    if sample.class_map:
        x, y = pixels.clip(0, (sample.width - 1, sample.height - 1)).T
        step = math.ceil(max(sample.width, sample.height) / MASK_SIDE)
        packed, size = _packed_map(sample.class_map, step)
        truth = np.frombuffer(zlib.decompress(packed), np.int16).reshape(size)[y // step, x // step]
        allowed = truth[:, None] == np.arange(len(background))
        allowed[truth == BACKGROUND] = background
        unknown |= truth == IGNORE
    else:
        allowed = np.tile(background, (len(points), 1))
        x, y = pixels.T + 0.5
        for shape in sample.shapes:
            x1, y1, x2, y2 = shape.box
            allowed[:, shape.label] |= (x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)
    allowed[unknown] = True
    return allowed


def box_lattices(examples: Sequence[Example]) -> tuple[Tensor, ...]:
    """For each box without a mask: its image, the rows and columns of its lattice, its label."""
    images, boxes, labels, _ = visible_objects(examples)
    unmasked = np.array([not example.sample.class_map for example in examples])
    boxed = np.column_stack([images, boxes, labels])[unmasked[images]]
    image, x1, y1, x2, y2, label = torch.from_numpy(boxed).T[..., None, None]
    steps = (torch.arange(LATTICE) + 0.5) / LATTICE
    rows, columns = (y1 + (y2 - y1) * steps[:, None]) // STRIDE, (x1 + (x2 - x1) * steps) // STRIDE
    return image.long(), rows.long(), columns.long(), label.long()


def loss(head: ClassMapHead, features: Features, examples: Sequence[Example]) -> Losses:
    cells = head.embed(features).permute(0, 2, 3, 1)
    batch, height, width, _ = cells.shape

    def log_probabilities(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        index = ((image * height + rows) * width + columns).to(cells.device)
        chosen = cells.flatten(0, 2).index_select(0, index.flatten()).unflatten(0, index.shape)
        return head.classifier(chosen).float().log_softmax(-1)

    rows, columns = (torch.randint(side, (batch, POINTS)) for side in (height, width))
    points = (torch.stack([columns, rows], -1).numpy() + 0.5) * STRIDE
    allowed = torch.from_numpy(np.stack(list(map(allowed_classes, examples, points, strict=True))))
    logs = log_probabilities(torch.arange(batch)[:, None], rows, columns)
    chances, allowed = logs.exp(), allowed.to(logs.device)
    losses = {"cells": -((chances * allowed).sum(2) + 1e-12).log().mean()}

    # Dice, over the cells whose class is known, gives a thin or rare class as much say as a large.
    known = allowed.sum(2, keepdim=True) == 1
    truth, guess = (allowed & known).flatten(0, 1).float(), (chances * known).flatten(0, 1)
    dice = 2 * (truth * guess).sum(0) / (truth.sum(0) + guess.sum(0) + 1)
    present = truth.sum(0) > 0
    losses["dice"] = 0.5 * ((1 - dice) * present).sum() / present.sum().clamp(min=1)

    image, rows, columns, label = box_lattices(examples)
    if len(image):
        inside = log_probabilities(image, rows, columns)
        own = inside.take_along_dim(label[..., None].to(logs.device), 3)[..., 0]
        spans = (own.amax(1).mean(1) + own.amax(2).mean(1)) / 2
        fill = own.flatten(1).topk(int(LEAST_FILL * LATTICE**2)).values.mean(1)
        extent = (rows.amax((1, 2)) - rows.amin((1, 2)) + 1) * (
            columns.amax((1, 2)) - columns.amin((1, 2)) + 1
        )
        share = (extent / (height * width)).to(logs.device)
        losses["boxes"] = -(0.15 * share**0.75 * (spans + fill)).sum() / batch
    return losses


def repeats(samples: Sequence[Sample]) -> list[int]:
    masked = sum(sample.class_map is not None for sample in samples)
    times = round(MASK_SHARE / (1 - MASK_SHARE) * (len(samples) - masked) / max(masked, 1))
    return [max(times, 1) if sample.class_map else 1 for sample in samples]


def thresholds(dataset: Dataset, predictions: Predictions, _: Scores) -> dict[str, float]:
    """The lowest threshold that comes within a hair of the best mIoU."""
    figures = {
        threshold: score(
            dataset, [[f for f in found if f.score >= threshold] for found in predictions]
        ).figures["mIoU"]
        for threshold in (0.0, 0.4, 0.5, 0.6, 0.7)
    }
    return {"threshold": min(t for t in figures if figures[t] >= max(figures.values()) - 0.002)}


RECIPE = Recipe(
    loss,
    DENSE,
    levels=("c2", "c3", "c4", "c5", "encoder"),
    rate=3e-3,
    batch_size=8,
    presentations=4_000,
    views=3,
    zoom=WHOLE_ZOOM,
    thresholds=thresholds,
    repeats=repeats,
)
