"""Turning labels that were drawn on a photo as it is stored, before its EXIF rotation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

from visiontool.core.masks import as_text, decode_mask
from visiontool.datasets.photos import Size
from visiontool.datasets.samples import Shape

Turn = tuple[bool, bool]  # having swapped x and y: whether to mirror x, and whether to mirror y

_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def turn_between(drawn: Size, upright: Size, image: Path) -> Turn | None:
    """The photo's quarter turn, if that explains why its labels have another size."""
    if drawn != upright[::-1]:
        return None
    with Image.open(image) as photo:
        return _TURNS.get(photo.getexif().get(ExifTags.Base.Orientation, 1))


def turn_pixels(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    return pixels.T[:: -1 if turn[1] else 1, :: -1 if turn[0] else 1]


def turn_shape(shape: Shape, turn: Turn, upright: Size) -> Shape:
    def turned(coordinates: object) -> np.ndarray:
        points = np.array(coordinates, float).reshape(-1, 2)[:, ::-1]
        return np.where(turn, upright - points, points)

    x1, y1, x2, y2 = np.sort(turned(shape.box), axis=0).ravel().tolist()
    outline, keypoints = shape.outline, shape.keypoints
    if isinstance(outline, dict):
        pixels = turn_pixels(decode_mask(outline), turn)
        outline = as_text(coco_mask.encode(np.asfortranarray(pixels, np.uint8)))
    elif outline:
        outline = [turned(polygon).ravel().tolist() for polygon in outline]
    if keypoints is not None:
        keypoints = keypoints.copy()
        labelled = keypoints[:, 2] > 0
        keypoints[labelled, :2] = turned(keypoints[labelled, :2])
    return replace(shape, box=(x1, y1, x2, y2), outline=outline, keypoints=keypoints)
