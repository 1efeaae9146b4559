"""Which anchors answer for which object, and the detector's losses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss
from torch.nn.functional import cross_entropy, dropout2d

from visiontool.datasets.samples import Dataset
from visiontool.nets.backbones import STRIDES as STRIDE_OF
from visiontool.nets.projected import Features
from visiontool.tasks.calibration import calibrated, fit_calibration
from visiontool.tasks.detect.anchors import PER_CELL, STRIDES, apply_offsets, giou_loss, iou, pick
from visiontool.tasks.detect.head import AnchorHead, Grid
from visiontool.tasks.detect.opinion import Candidates
from visiontool.tasks.head import DENSE, WHOLE_ZOOM, Example, Losses, Predictions, Recipe
from visiontool.tasks.scoring import Scores
from visiontool.tasks.targets import visible_objects

POSITIVES = 7  # anchors an object
NEGATIVES = 48  # further candidates an image: the anchors that look most like objects
MOST_CANDIDATES = 192
LEAST_VISIBLE = 0.45  # of an object that a view cuts: people seldom box a sliver
DROPOUT = 0.2  # of the channels of the coarser maps


def nearby_anchors(grid: Grid, boxes: Tensor) -> Tensor:
    """The anchors of the 3 by 3 cells around each box's centre, at each stride."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    around, shapes = (torch.arange(n, device=boxes.device) for n in (3, PER_CELL))
    found, start = [], 0
    for maps, stride in zip(grid.pyramid, STRIDES, strict=True):
        rows, columns = maps.shape[2:]
        x, y = ((centres / stride).long()[..., None] + around - 1).unbind(-2)
        cells = y.clamp(0, rows - 1)[..., None] * columns + x.clamp(0, columns - 1)[..., None, :]
        found.append(start + (cells[..., None] * PER_CELL + shapes).flatten(2))
        start += rows * columns * PER_CELL
    return torch.cat(found, 2)


@torch.no_grad()
def assign(grid: Grid, boxes: Tensor, real: Tensor) -> Tensor:
    """Each anchor's object (batch, anchors), or -1.

    An object takes the anchors that overlap it best, both as they lie and as they are moved.
    """
    index = nearby_anchors(grid, boxes)
    anchors = grid.anchors[index]
    lying = apply_offsets(anchors, torch.zeros_like(anchors[..., :4]))
    moved = grid.boxes(index.flatten(1)).view_as(lying)
    fit, best = (iou(lying, boxes[:, :, None]) + iou(moved, boxes[:, :, None])).topk(POSITIVES, 2)
    fit[..., 0] += 2  # where objects compete, each keeps its best anchor
    fit, index = (fit * real[..., None]).flatten(1), index.gather(2, best).flatten(1)
    highest = torch.zeros_like(grid.objectness).scatter_reduce(1, index, fit, "amax")
    objects = torch.arange(boxes.shape[1], device=fit.device).repeat_interleave(POSITIVES)
    claims = torch.where((fit > 0) & (fit == highest.gather(1, index)), objects, -1)
    return torch.full_like(highest, -1, dtype=torch.long).scatter_reduce(1, index, claims, "amax")


def targets(examples: Sequence[Example], device: torch.device) -> list[Tensor]:
    """Boxes, labels and chances, padded with a chance of 0 to one length of at least 1."""
    images, *columns = visible_objects(examples, least=LEAST_VISIBLE)
    counts = np.bincount(images, minlength=len(examples))
    real, padded = np.arange(counts.max(initial=1)) < counts[:, None], []
    for column in columns:
        table = np.zeros(real.shape + column.shape[1:], column.dtype)
        table[real] = column
        padded.append(torch.from_numpy(table).to(device, non_blocking=True))
    return padded


def merit(overlap: Tensor) -> Tensor:
    """About the share of COCO's thresholds that a box with this IoU passes."""
    return ((overlap - 0.4) / 0.55).clamp(0, 1)


def mean_of(values: Tensor, counted: Tensor) -> Tensor:
    """Without picking them out, which would wait for the GPU."""
    return values.where(counted, 0).sum() / counted.sum().clamp(min=1)


def loss(head: AnchorHead, features: Features, examples: Sequence[Example]) -> Losses:
    features = {
        level: dropout2d(maps, DROPOUT) if STRIDE_OF.get(level, 0) >= STRIDES[0] else maps
        for level, maps in features.items()
    }
    grid = head.grid(features)
    boxes, labels, chances = targets(examples, grid.anchors.device)
    owner = assign(grid, boxes, chances > 0)
    positive = owner >= 0
    objects = positive.sum().clamp(min=len(examples))

    image, anchor = positive.nonzero().unbind(1)
    moved = apply_offsets(grid.anchors[anchor], grid.offsets[image, anchor])
    truth = boxes[image, owner[image, anchor]]
    wanted = torch.zeros_like(grid.objectness)
    wanted[image, anchor] = iou(moved.detach(), truth) * chances[image, owner[image, anchor]]
    focus = (grid.objectness.sigmoid() - wanted).abs().pow(1.5).detach()

    # The candidates: positives (a random share of them in a crowd), then the likeliest others.
    count = min(int(positive.sum(1).float().mean()) + NEGATIVES, MOST_CANDIDATES, owner.shape[1])
    drawn = positive & (
        torch.rand_like(wanted) * positive.sum(1, keepdim=True) < max(count - NEGATIVES // 2, 1)
    )
    index = (grid.priority + 100 * drawn).topk(count, 1).indices
    found, steps = head.refine(features, grid, index)
    overlap, nearest = iou(steps[0].detach()[:, :, None], boxes[:, None]).max(2)
    own = owner.gather(1, index)
    matched, match = (own >= 0) | (overlap > 0.4), torch.where(own >= 0, own, nearest)
    aims, classes = pick(boxes, match), labels.gather(1, match)
    real = chances.gather(1, match) * matched

    def misfit(boxes: Tensor, counted: Tensor) -> Tensor:
        return 2 * mean_of(giou_loss(boxes, aims), counted)

    def misnaming(found: Candidates, counted: Tensor) -> Tensor:
        return mean_of(cross_entropy(found.classes.mT, classes, reduction="none"), counted)

    losses = {
        "objectness": 2 * binary_loss(grid.objectness, wanted, focus, reduction="sum") / objects,
        "offsets": 2 * giou_loss(moved, truth).sum() / objects,
        "edges": torch.stack([misfit(refined, matched) for refined in steps[1:]]).sum(),
        "class": misnaming(found, matched),
        "quality": 2 * binary_loss(found.quality, merit(iou(found.boxes.detach(), aims)) * real),
    }
    if head.opinion:
        # It sees the objectness, so it must not see positives that prediction would pass over.
        priority = grid.priority.gather(1, index)
        natural = priority >= priority[:, -1:]
        final = head.opinion(found, grid.objectness.gather(1, index), features["objects"])
        fits = merit(iou(final.boxes.detach()[:, :, None], boxes[:, None]))
        fit = (fits * chances[:, None]).amax(2)
        losses["opinion"] = (
            misfit(final.boxes, matched & natural)
            + misnaming(final, matched & natural)
            + 2 * binary_loss(final.quality, fit, natural.float())
        )
    return losses


def thresholds(_: Dataset, __: Predictions, scores: Scores) -> dict[str, Any]:
    """Adds the calibration that makes a score the chance that its box is right."""
    assert scores.ranking and scores.threshold
    calibration = fit_calibration(scores.ranking)
    threshold = float(calibrated(np.array(scores.threshold), calibration))
    return {"calibration": calibration, "threshold": round(threshold, 4)}


RECIPE = Recipe(
    loss,
    DENSE,
    levels=("c2", "c3", "c4", "c5", "encoder", "objects"),
    rate=5e-3,
    batch_size=8,
    presentations=4_400,
    views=10,
    zoom=WHOLE_ZOOM,
    thresholds=thresholds,
)
