"""The grid of anchors, and boxes as offsets from them. Boxes are x1, y1, x2, y2 in view pixels."""

import math

import torch
from torch import Tensor, nn

from visiontool.nets.transformer import cell_centres

STRIDES = (8, 16, 32)
PER_CELL = 3
SIZE_BANDS = (0.0, 48.0, 128.0, math.inf)  # the objects that each stride is meant for
LARGEST_GROWTH = 3.0  # in logs; keeps exp finite


def default_sizes() -> Tensor:
    """Widths and heights (strides, anchors a cell, 2): tall, square and wide at each scale."""
    aspects = torch.tensor([[0.7, 1.4], [1.0, 1.0], [1.4, 0.7]])
    return torch.tensor([24.0, 80.0, 240.0])[:, None, None] * aspects


def fit_sizes(objects: Tensor, sizes: Tensor) -> Tensor:
    """Move each stride's anchors to the k-means of the widths and heights in its band."""
    fitted, scales = sizes.log(), objects.prod(1).sqrt()
    for means, low, high in zip(fitted, SIZE_BANDS, SIZE_BANDS[1:], strict=False):
        points = objects[(scales > low) & (scales <= high)].clamp(min=2).log()
        for _ in range(20):
            nearest = torch.cdist(points, means).argmin(1)
            for anchor in nearest.bincount(minlength=PER_CELL).ge(10).nonzero()[:, 0]:
                means[anchor] = points[nearest == anchor].mean(0)
    return fitted.exp()


def lay_grid(pyramid: list[Tensor], sizes: Tensor) -> Tensor:
    """A row an anchor, by stride, then cell, then shape: x, y, width, height, and its kind."""
    rows = []
    kinds = torch.arange(len(STRIDES) * PER_CELL, device=sizes.device).view(-1, PER_CELL, 1)
    for maps, stride, shapes in zip(pyramid, STRIDES, torch.cat([sizes, kinds], 2), strict=True):
        centres = torch.nn.functional.pad(cell_centres(maps) * stride, (0, 3))
        rows.append((centres[:, None] + torch.nn.functional.pad(shapes, (2, 0))).flatten(0, 1))
    return torch.cat(rows)


def apply_offsets(anchors: Tensor, offsets: Tensor) -> Tensor:
    centres = anchors[..., :2] + 0.5 * offsets[..., :2] * anchors[..., 2:4]
    halves = 0.5 * anchors[..., 2:4] * offsets[..., 2:].clamp(-LARGEST_GROWTH, LARGEST_GROWTH).exp()
    return torch.cat([centres - halves, centres + halves], -1)


def area(boxes: Tensor) -> Tensor:
    width, height = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).unbind(-1)
    return width * height


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """Of each pair of boxes, with broadcasting."""
    width, height = (
        (a[..., i + 2].minimum(b[..., i + 2]) - a[..., i].maximum(b[..., i])).clamp(min=0)
        for i in (0, 1)
    )
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = shared_area(a, b)
    return shared / (area(a) + area(b) - shared + 1e-6)


def giou_loss(a: Tensor, b: Tensor) -> Tensor:
    """One less the generalised IoU. torchvision's waits for the GPU, and on each of its masks."""
    shared = shared_area(a, b)
    # Unclamped, so that a box which is inside out learns its way back.
    (a_width, a_height), (b_width, b_height) = (
        (x[..., 2:] - x[..., :2]).unbind(-1) for x in (a, b)
    )
    union = a_width * a_height + b_width * b_height - shared
    hull = area(torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1))
    return 1 - shared / (union + 1e-7) + (hull - union) / (hull + 1e-7)


def pick(rows: Tensor, index: Tensor) -> Tensor:
    """rows[b, index[b, k]] for each image b of a batch."""
    starts = (torch.ones_like(index[:, :1]).cumsum(0) - 1) * rows.shape[1]
    return nn.functional.embedding(starts + index, rows.flatten(0, 1))
