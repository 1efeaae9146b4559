"""Pixels to draw on, with pens in proportion to their size."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from visiontool.core.images import Picture
from visiontool.core.records import Box
from visiontool.outputs.draw.colours import Colour
from visiontool.outputs.draw.text import shorten, width_of, write

Rect = tuple[int, int, int, int]  # left, top, right, bottom in canvas pixels; the last two excluded

_SMALLEST_TEXT = 10
_SHIFT = 4  # OpenCV takes fractions of a pixel as fixed-point numbers
_FARTHEST = 1 << 20  # keeps a stray point within those numbers
_CIRCLE = np.array(cv2.ellipse2Poly((0, 0), (1000, 1000), 0, 0, 360, 15)) / 1000


class Canvas:
    def __init__(self, picture: Picture) -> None:
        self.pixels = np.array(picture.pixels, order="C")
        self.height, self.width = self.pixels.shape[:2]
        self.scale = np.array([self.width / picture.width, self.height / picture.height])
        self.text_size = max(_SMALLEST_TEXT, round(math.sqrt(self.width * self.height) / 44))
        self.line_height = round(1.45 * self.text_size)
        self.padding = round(0.35 * self.text_size)
        self.stroke = max(1, round(self.text_size / 7))

    def rect_of(self, box: Box) -> Rect:
        """Where a box in the image's own coordinates lies, cut to the canvas."""
        corners = np.nan_to_num(np.reshape(box, (2, 2))) * self.scale
        corners = corners.round().clip(0, (self.width, self.height))
        left, top, right, bottom = map(int, corners.ravel())
        return left, top, right, bottom

    def tint(self, rect: Rect, colour: Colour, opacity: float) -> np.ndarray:
        """A copy of part of the canvas, as seen through a colour."""
        blend = np.column_stack([np.eye(3) * (1 - opacity), np.multiply(colour, opacity)])
        return cv2.transform(crop(self.pixels, rect), blend)

    def line(self, points: ArrayLike, colour: Colour, stroke: int) -> None:
        cv2.polylines(self.pixels, [_fixed(points)], False, colour, stroke, cv2.LINE_AA, _SHIFT)

    def dot(self, centre: np.ndarray, radius: float, colour: Colour) -> None:
        rim = _fixed(centre + radius * _CIRCLE)  # cv2.circle makes a small one a diamond
        cv2.fillConvexPoly(self.pixels, rim, colour, cv2.LINE_AA, _SHIFT)

    def frame(self, rect: Rect, colour: Colour) -> None:
        """A line of whole pixels around a rectangle; inside it, where the canvas ends."""
        left, top, right, bottom = rect
        pen = self.stroke
        framed = crop(
            self.pixels, (max(0, left - pen), max(0, top - pen), right + pen, bottom + pen)
        )
        framed[:pen] = framed[-pen:] = framed[:, :pen] = framed[:, -pen:] = colour

    def plate(self, rect: Rect, colour: Colour, opacity: float = 1.0) -> None:
        """A filled rectangle with rounded corners."""
        under = crop(self.pixels, rect)
        if under.size:
            cover = _rounded(under.shape[0], under.shape[1], self.padding) * np.float32(opacity)
            under[:] = cv2.blendLinear(self.tint(rect, colour, 1), under, cover, 1 - cover)

    def write(self, text: str, left: int, top: int, colour: Colour) -> None:
        """Text in the middle of the line that starts at `top`."""
        baseline = top + round(self.line_height / 2 + 0.34 * self.text_size)
        write(self.pixels, text, left, baseline, self.text_size, colour)

    def width_of(self, text: str) -> int:
        return width_of(text, self.text_size)

    def shorten(self, text: str, width: int) -> str:
        return shorten(text, self.text_size, width)


def crop(pixels: np.ndarray, rect: Rect) -> np.ndarray:
    left, top, right, bottom = rect
    return pixels[top:bottom, left:right]


def area(rect: Rect) -> int:
    left, top, right, bottom = rect
    return max(0, right - left) * max(0, bottom - top)


def overlap(a: Rect, b: Rect) -> int:
    return area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def _fixed(points: ArrayLike) -> np.ndarray:
    near = np.clip(points, -_FARTHEST, _FARTHEST)
    return np.rint(near * 2**_SHIFT).astype(np.int32)


def _rounded(rows: int, columns: int, radius: int) -> np.ndarray:
    """How much of each pixel a rounded rectangle covers."""
    radius = min(radius, rows // 2, columns // 2)
    steps = np.arange(radius, dtype=np.float32)[::-1] + 0.5
    corner = (radius + 0.5 - np.hypot(steps, steps[:, None])).clip(0, 1)
    cover = np.ones((rows, columns), np.float32)
    for turned in cover, cover[::-1], cover[:, ::-1], cover[::-1, ::-1]:
        turned[:radius, :radius] = corner
    return cover
