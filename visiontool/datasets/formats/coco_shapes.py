"""COCO's ids, and one annotation as a Shape. A ValueError says what is wrong with it."""

from typing import Any

import numpy as np

from visiontool.core.masks import from_runs
from visiontool.datasets.photos import Size
from visiontool.datasets.samples import Shape
from visiontool.datasets.shapes import Outline, area_of, box_around

Entry = dict[str, Any]


def id_text(identifier: object) -> str:
    """7, 7.0 and "7" are one id: scripts that write COCO often mix them."""
    return str(identifier).removesuffix(".0")


def shape_of(entry: Entry, label: int, size: Size, keypoint_count: int) -> Shape:
    outline = _outline(entry.get("segmentation"), size)
    keypoints = _keypoints(entry.get("keypoints"), keypoint_count) if keypoint_count else None
    if bbox := entry.get("bbox"):
        if len(bbox) != 4:
            raise ValueError("its bbox is not four numbers: x, y, width, height")
        x, y, width, height = map(float, bbox)
        box = x, y, x + width, y + height
    elif outline:
        box = box_around(outline)
    elif keypoints is not None and keypoints[:, 2].any():
        box = box_around([keypoints[keypoints[:, 2] > 0, :2].ravel().tolist()])
    else:
        raise ValueError("it has no bbox, segmentation or keypoints")
    stated = float(entry.get("area") or 0)
    return Shape(
        label,
        box,
        stated if stated > 0 else area_of(box, outline, size),
        crowd=bool(int(entry.get("iscrowd") or 0)),
        difficult=bool(int(entry.get("difficult") or 0)),
        outline=outline,
        keypoints=keypoints,
        id=entry.get("id"),
    )


def _outline(segmentation: Any, size: Size) -> Outline | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        if isinstance(counts := segmentation["counts"], str):
            return {"size": [height, width], "counts": counts}
        return from_runs(counts, width, height)
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [list(map(float, part)) for part in parts if len(part) >= 6]  # fewer enclose nothing
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    # pycocotools allocates by a polygon's perimeter, however far outside the image that runs.
    reach = 10 * max(size)
    if not all(-reach < value < reach for polygon in polygons for value in polygon):
        raise ValueError("a polygon lies far outside the image")
    return polygons or None


def _keypoints(values: list[float] | None, count: int) -> np.ndarray:
    if not values:
        return np.zeros((count, 3))
    if len(values) != 3 * count:
        raise ValueError(f"it has {len(values)} keypoint values, where {count} need {3 * count}")
    keypoints = np.array(values, float).reshape(count, 3)
    keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    return keypoints
