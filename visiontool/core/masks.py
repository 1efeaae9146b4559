"""Class maps, and COCO's run-length masks."""

from collections.abc import Iterable, Sequence

import numpy as np
from pycocotools import mask as coco_mask

from visiontool.core.records import Rle

# A class map is an int16 image of class indices, and of these two:
BACKGROUND = -1
IGNORE = -2


def encode_class_map(class_map: np.ndarray) -> dict[int, tuple[Rle, int]]:
    """The mask and area of each class present, from one scan and with no full-size mask a class."""
    height, width = class_map.shape
    pixels = class_map.ravel(order="F")  # COCO counts down the columns
    edges = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1, [pixels.size]])
    run_classes = pixels[edges[:-1]]
    masks = {}
    for index in np.unique(run_classes[run_classes >= 0]).tolist():
        runs = np.flatnonzero(run_classes == index)
        masks[index] = _encode(np.column_stack([edges[runs], edges[runs + 1]]), width, height)
    return masks


def encode_patch(patch: np.ndarray, x: int, y: int, width: int, height: int) -> tuple[Rle, int]:
    """The mask and area of an image that is empty but for flags whose corner is at x, y."""
    columns, rows = np.diff(patch.T, prepend=False, append=False).nonzero()
    switches = (columns + x) * height + rows + y
    # A run that ends at the foot of one column goes on at the head of the next.
    places, counts = np.unique(switches, return_counts=True)
    return _encode(places[counts == 1], width, height)


def _encode(switches: np.ndarray, width: int, height: int) -> tuple[Rle, int]:
    """From the positions at which a mask starts and stops by turns."""
    counts = np.diff(np.concatenate([[0], switches.ravel(), [width * height]]))
    counts = counts if counts[-1] else counts[:-1]
    return from_runs(counts, width, height), int(counts[1::2].sum())


def from_runs(counts: Sequence[int] | np.ndarray, width: int, height: int) -> Rle:
    """From the lengths of the gaps and the runs, by turns: COCO's uncompressed form."""
    if np.sum(counts) != width * height:
        raise ValueError("the runs of a mask do not add up to its size")
    runs = {"size": [height, width], "counts": counts}
    return as_text(coco_mask.frPyObjects(runs, height, width))


def as_text(rle: Rle) -> Rle:
    """pycocotools gives counts as bytes, which JSON cannot hold."""
    return rle | {"counts": rle["counts"].decode()}


def decode_mask(rle: Rle) -> np.ndarray:
    return coco_mask.decode(rle).view(bool)


def paint_class_map(masks: Iterable[tuple[int, Rle]], width: int, height: int) -> np.ndarray:
    """The class map of (class, mask) pairs; a later mask covers an earlier one."""
    class_map = np.full((height, width), BACKGROUND, np.int16, order="F")
    for index, rle in masks:
        class_map[decode_mask(rle)] = index
    return class_map
