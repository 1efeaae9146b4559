"""Masks and skeletons."""

import math
from functools import lru_cache

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from visiontool.core.labels import words_of
from visiontool.core.masks import decode_mask
from visiontool.core.models import Card
from visiontool.core.records import Keypoint, Rle
from visiontool.outputs.draw.canvas import Canvas, Rect, crop
from visiontool.outputs.draw.colours import INK, WHITE, Colour

LEFT = (40, 230, 255)
RIGHT = (255, 170, 30)

_MASK_OPACITY = 0.36


def draw_mask(canvas: Canvas, rle: Rle, colour: Colour) -> Rect | None:
    """Tint and outline a mask, within its bounds only. Gives a spot deep inside it, for a name."""
    x, y, width, height = map(int, coco_mask.toBbox(rle))
    bounds = x, y, x + width, y + height
    left, top, right, bottom = rect = canvas.rect_of(bounds)
    if left == right or top == bottom:
        return None
    # COCO's masks lie column by column, so they are scaled in that order and turned after.
    columns = crop(decode_mask(rle), bounds).T.view(np.uint8)
    inside = cv2.transpose(cv2.resize(columns, (bottom - top, right - left)))
    cv2.copyTo(canvas.tint(rect, colour, _MASK_OPACITY), inside, crop(canvas.pixels, rect))
    outlines, _ = cv2.findContours(
        inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_TC89_L1, offset=(left, top)
    )
    cv2.polylines(canvas.pixels, outlines, True, colour, max(1, canvas.stroke // 2), cv2.LINE_AA)
    x, y = _deepest(inside)
    return _spot(left + x, top + y)


def _deepest(inside: np.ndarray) -> tuple[int, int]:
    """The point farthest from the mask's edge, found on a coarse grid."""
    step = math.ceil(math.sqrt(inside.size) / 64)
    depth = cv2.distanceTransform(np.pad(inside[::step, ::step], 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    x, y = cv2.minMaxLoc(depth)[3]
    return x * step, y * step


def draw_skeleton(canvas: Canvas, keypoints: dict[str, Keypoint], card: Card | None) -> list[Rect]:
    """Draw the keypoints that are in sight, and the limbs between them. Gives their spots."""
    threshold = card.keypoint_threshold if card else 0.0
    seen = {
        name: canvas.scale * (x, y)
        for name, (x, y, score) in keypoints.items()
        if score >= threshold and score > 0 and math.isfinite(x + y)
    }
    if not seen:
        return []
    # A small figure gets a finer pen, or its joints would hide it.
    extent = np.ptp(list(seen.values()), axis=0).max()
    pen = float(np.clip(extent / 90, 0.55 * canvas.text_size / 8, canvas.text_size / 7))
    stroke = max(1, round(pen))
    names = card.keypoints if card and card.keypoints else list(keypoints)
    for first, second in card.skeleton if card else ():
        start, end = names[first], names[second]
        if start in seen and end in seen:
            colour = _side(start) if _side(start) == _side(end) else WHITE
            canvas.line([seen[start], seen[end]], colour, stroke)
    for name, point in seen.items():
        canvas.dot(point, 1.9 * pen, INK)
        canvas.dot(point, 1.4 * pen, _side(name))
    return [_spot(int(x), int(y)) for x, y in seen.values()]


def _spot(x: int, y: int) -> Rect:
    return x, y, x + 1, y + 1


@lru_cache(maxsize=1024)
def _side(name: str) -> Colour:
    """The colour of a keypoint with a name such as left_eye, LEye or eye.r."""
    words = set(words_of(name))
    return LEFT if words & {"left", "l"} else RIGHT if words & {"right", "r"} else WHITE
