from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from visiontool.core.geometry import areas, ious
from visiontool.datasets.samples import Dataset
from visiontool.nets.backbones import DETR
from visiontool.nets.projected import Features
from visiontool.nets.transformer import cell_centres
from visiontool.tasks.head import Example, Losses, Predictions, Recipe, best_f1_threshold
from visiontool.tasks.pose.head import STRIDE, HeatMapHead
from visiontool.tasks.scoring import Guess, Ranking, Scores

SPREAD = 1.25  # of a target's Gaussian, in cells
ALWAYS_POSED = 0.055  # of the image's side: the largest object that may be left out as too small
NEAR = 0.15  # of an object's size: a keypoint this close is well placed


def keypoints_in_view(example: Example) -> np.ndarray:
    """A row a keypoint: x and y in cells, and 1 where it is labelled and inside the view."""
    assert example.shape and example.shape.keypoints is not None
    view, keypoints = example.view, example.shape.keypoints
    points = view.points_to_view(keypoints[:, :2])
    shown = (keypoints[:, 2] > 0) & ((points >= 0) & (points <= (view.width, view.height))).all(1)
    return np.column_stack([points / STRIDE, shown]).astype(np.float32)


def loss(head: HeatMapHead, features: Features, examples: Sequence[Example]) -> Losses:
    heat, visibility = head.logits(features)
    truth = torch.from_numpy(np.stack([keypoints_in_view(example) for example in examples]))
    truth = truth.to(heat.device, non_blocking=True)
    shown, (x, y) = truth[..., 2], cell_centres(heat).unbind(1)
    distances = (x - truth[..., :1]) ** 2 + (y - truth[..., 1:2]) ** 2
    wanted = (-distances / (2 * SPREAD**2)).softmax(2)
    misses = -(wanted * heat.flatten(2).log_softmax(2)).sum(2)
    return {
        "heat": (misses * shown).sum() / shown.sum().clamp(min=1),
        "visibility": binary_loss(visibility, shown),
    }


def thresholds(dataset: Dataset, predictions: Predictions, scores: Scores) -> dict[str, float]:
    """Adds the keypoint score that best tells those labelled and well placed from the rest."""
    guesses: list[Guess] = []
    for sample, found in zip(dataset.samples, predictions, strict=True):
        boxes = np.array([finding.box for finding in found])
        for shape in sample.shapes if found else ():
            box = np.array(shape.box)
            overlaps = ious(box, boxes)
            if shape.keypoints is None or not shape.keypoints.any() or overlaps.max() < 0.5:
                continue
            points = np.array(list((found[overlaps.argmax()].keypoints or {}).values()))
            misses = np.hypot(*(points - shape.keypoints)[:, :2].T)
            right = (shape.keypoints[:, 2] > 0) & (misses < NEAR * areas(box) ** 0.5)
            guesses += zip(points[:, 2].tolist(), right.tolist(), strict=True)
    best = Ranking.of(guesses, sum(right for _, right in guesses)).best_threshold()
    chosen = {"keypoint_threshold": round(best, 4), "smallest": round(smallest(dataset), 4)}
    return best_f1_threshold(dataset, predictions, scores) | chosen


def smallest(dataset: Dataset) -> float:
    """A little under the smallest object that anyone could label: a skeleton there is a guess."""
    shares = [
        float(areas(np.array(shape.box))) ** 0.5 / max(sample.width, sample.height)
        for sample in dataset.samples
        for shape in sample.shapes
        if shape.is_posed
    ]
    return min(0.9 * min(shares, default=0), ALWAYS_POSED)


RECIPE = Recipe(
    loss,
    sizes={DETR: 256},
    levels=("c3", "c4", "c5", "wide4", "wide5"),
    rate=2e-3,
    batch_size=32,
    presentations=12_000,
    views=16,
    zoom=(0.6, 1.35),
    turn=0.6,
    patched=0.5,  # so that it learns to place a hidden joint from the others
    thresholds=thresholds,
)
