"""Which anchors answer for which object, and the detector's losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import generalized_box_iou_loss

from visiontool.nets.trunk import Features
from visiontool.tasks.detect.anchors import PER_CELL, STRIDES, apply_offsets, pick
from visiontool.tasks.detect.head import AnchorHead, Grid
from visiontool.tasks.head import DENSE, Example, Losses, Recipe
from visiontool.tasks.targets import visible_boxes

POSITIVES = 7  # anchors an object
NEGATIVES = 48  # further candidates an image: the anchors that look most like objects
MOST_CANDIDATES = 192


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of each pair of boxes, with broadcasting."""
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)
    area_a, area_b = ((x[..., 2:] - x[..., :2]).clamp(min=0).prod(-1) for x in (a, b))
    return shared / (area_a + area_b - shared + 1e-6)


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


def targets(examples: Sequence[Example], device: torch.device) -> tuple[Tensor, Tensor]:
    """Boxes and labels, padded with label -1 to one length of at least 1."""
    boxes, labels = (
        map(torch.from_numpy, x) for x in zip(*map(visible_boxes, examples), strict=True)
    )
    return (
        pad_sequence([*boxes, torch.zeros(1, 4)], True)[:-1].to(device),
        pad_sequence([*labels, torch.zeros(1, dtype=torch.long)], True, -1)[:-1].to(device),
    )


def loss(head: AnchorHead, features: Features, examples: Sequence[Example]) -> Losses:
    grid = head.grid(features)
    boxes, labels = targets(examples, grid.anchors.device)
    owner = assign(grid, boxes, labels >= 0)
    positive = owner >= 0
    objects = positive.sum().clamp(min=len(examples))

    image, anchor = positive.nonzero().unbind(1)
    moved = apply_offsets(grid.anchors[anchor], grid.offsets[image, anchor])
    truth = boxes[image, owner[image, anchor]]
    wanted = torch.zeros_like(grid.objectness)
    wanted[image, anchor] = iou(moved.detach(), truth)
    focus = (grid.objectness.sigmoid() - wanted).abs().pow(1.5).detach()

    # The candidates: positives (a random share of them in a crowd), then the likeliest others.
    count = min(int(positive.sum(1).float().mean()) + NEGATIVES, MOST_CANDIDATES, owner.shape[1])
    drawn = positive & (
        torch.rand_like(wanted) * positive.sum(1, keepdim=True) < max(count - NEGATIVES // 2, 1)
    )
    index = (grid.priority + 100 * drawn).topk(count, 1).indices
    found = head.refine(features, grid, index)
    overlap, nearest = iou(found.boxes[0].detach()[:, :, None], boxes[:, None]).max(2)
    own = owner.gather(1, index)
    matched, match = (own >= 0) | (overlap > 0.4), torch.where(own >= 0, own, nearest)
    aims, matches = pick(boxes, match), matched.sum().clamp(min=1)
    edges = sum(
        generalized_box_iou_loss(refined[matched], aims[matched], "sum")
        for refined in found.boxes[1:]
    )
    classes = labels.gather(1, match)[matched]
    quality = iou(found.boxes[-1].detach(), aims) * matched
    return {
        "objectness": 2 * binary_loss(grid.objectness, wanted, focus, reduction="sum") / objects,
        "offsets": 2 * generalized_box_iou_loss(moved, truth, "sum") / objects,
        "edges": 2 * edges / matches,
        "class": cross_entropy(found.classes[matched], classes, reduction="sum") / matches,
        "quality": 2 * binary_loss(found.quality, quality),
    }


RECIPE = Recipe(
    loss, DENSE, rate=5e-3, batch_size=8, presentations=4_400, views=10, zoom=(0.6, 1.25)
)
