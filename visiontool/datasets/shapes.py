"""Objects: their masks and areas, and whether their boxes make sense."""

import math
from collections.abc import Sequence

import numpy as np
from pycocotools import mask as coco_mask

from visiontool.core.masks import IGNORE, as_text, paint_class_map
from visiontool.core.records import Box, Rle
from visiontool.datasets.photos import Size
from visiontool.datasets.samples import Shape

Outline = list[list[float]] | Rle


def mask_of(outline: Outline, size: Size) -> Rle:
    if isinstance(outline, dict):
        return outline
    return as_text(coco_mask.merge(coco_mask.frPyObjects(outline, size[1], size[0])))


def box_around(outline: Outline) -> Box:
    if isinstance(outline, dict):
        x, y, width, height = coco_mask.toBbox(outline).tolist()
        return x, y, x + width, y + height
    xs = [x for polygon in outline for x in polygon[0::2]]
    ys = [y for polygon in outline for y in polygon[1::2]]
    return min(xs), min(ys), max(xs), max(ys)


def rectangle(box: Box) -> list[list[float]]:
    x1, y1, x2, y2 = box
    return [[x1, y1, x2, y1, x2, y2, x1, y2]]


def area_of(box: Box, outline: Outline | None = None, size: Size = (0, 0)) -> float:
    """What COCO would state: the pixels of the mask, or without one the area of the box."""
    if outline:
        return float(coco_mask.area(mask_of(outline, size)))
    # Rounded, so that 32 x 32 stays on the edge between small and medium wherever it lies.
    return round((box[2] - box[0]) * (box[3] - box[1]), 6)


def box_problem(box: Box, size: Size) -> str | None:
    x1, y1, x2, y2 = box
    if not math.isfinite(x1 + y1 + x2 + y2):
        problem = "is not made of finite numbers"
    elif x2 < x1 or y2 < y1:
        problem = "is inverted"
    elif x2 == x1 or y2 == y1:
        problem = "is flat"
    elif x2 <= 0 or y2 <= 0 or x1 >= size[0] or y1 >= size[1]:
        problem = f"lies outside the {size[0]}x{size[1]} image"
    else:
        return None
    return f"the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) {problem}"


def paint_shapes(shapes: Sequence[Shape], size: Size) -> np.ndarray:
    """A class map, with smaller objects on top. A box without an outline is left unjudged."""
    layers = []
    for shape in sorted(shapes, key=lambda shape: (bool(shape.outline), -shape.area)):
        outline = shape.outline or rectangle(np.clip(shape.box, 0, size * 2).tolist())
        layers.append((shape.label if shape.outline else IGNORE, mask_of(outline, size)))
    return np.ascontiguousarray(paint_class_map(layers, *size))
