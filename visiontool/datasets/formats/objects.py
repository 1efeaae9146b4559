"""Single objects from mask files: from a file that numbers them, or else each connected region."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from visiontool.core.masks import encode_class_map
from visiontool.datasets.files import child
from visiontool.datasets.samples import Shape
from visiontool.datasets.shapes import box_around

_FOLDERS = ("segmentationobject", "objects", "instances")
_SPECK = 0.002  # of the image's largest region: a stray dab of the brush


def object_file(mask: Path) -> Path | None:
    """The file of the same name in a folder such as `objects`, beside the folder of masks."""
    for folder in mask.parents[:2]:
        objects = child(folder.parent, *_FOLDERS)
        if objects and (file := objects / mask.relative_to(folder)).is_file() and file != mask:
            return file
    return None


def objects_in(class_map: np.ndarray, numbers: np.ndarray | None) -> tuple[Shape, ...]:
    """`numbers` is the same on all of an object's pixels."""
    found = [
        Shape(label, box_around(mask), float(area), outline=mask)
        for label, regions in _regions(class_map, numbers)
        for mask, area in encode_class_map(regions).values()
    ]
    least = _SPECK * max((shape.area for shape in found), default=0) if numbers is None else 0
    return tuple(shape for shape in found if shape.area > least)


def _regions(class_map: np.ndarray, numbers: np.ndarray | None) -> Iterator[tuple[int, np.ndarray]]:
    for label in np.flatnonzero(np.bincount(class_map[class_map >= 0])).tolist():
        inside = class_map == label
        own = cv2.connectedComponents(inside.view(np.uint8))[1] if numbers is None else numbers
        yield label, np.where(inside, own.astype(np.int32), -1)
