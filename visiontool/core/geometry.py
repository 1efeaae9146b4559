"""Between an image and a network's input, and boxes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from visiontool.core.images import Picture
from visiontool.core.records import Box

STRIDE = 32  # a network's input is a multiple of this on each side
ASPECTS = (1.0, 0.75, 0.65, 0.55, 0.4, 0.25)  # few shapes, so that images can share a batch
CENTRE_SHARE = 0.95  # of the shorter side, as the ImageNet weights were evaluated
CROP_MARGIN = 1.25
CROP_ASPECTS, CROP_STRETCH = (0.625, 0.75, 1 / 0.75, 1 / 0.625), 1.25
BOX_MARGIN = 1.2
MEAN_COLOUR = (124, 116, 104)  # what the network takes for nothing


@dataclass(frozen=True)
class View:
    """A region of an image, as a network's input of `width` by `height` pixels."""

    region: Box
    width: int
    height: int
    flipped: bool = False
    angle: float = 0.0  # radians, about the centre
    snapped: bool = False  # to whole pixels, which spares it a second, blurring resampling

    @classmethod
    def of_region(cls, region: Box, size: int) -> Self:
        """All of a region, stretched to the nearest of a few shapes: there is no padding."""
        x1, y1, x2, y2 = region
        ratio = (x2 - x1) / (y2 - y1)
        aspect = min(ASPECTS, key=lambda a: abs(math.log(a) + abs(math.log(ratio))))
        long, short = _to_stride(size), _to_stride(size * aspect)
        return cls(region, long, short) if ratio >= 1 else cls(region, short, long)

    @classmethod
    def of_centre(cls, region: Box, size: int) -> Self:
        x1, y1, x2, y2 = region
        side = CENTRE_SHARE * min(x2 - x1, y2 - y1)
        return cls(centred(region, side, side), _to_stride(size), _to_stride(size), snapped=True)

    @classmethod
    def of_whole(cls, region: Box, size: int) -> Self:
        """All of a region, stretched to a square of any size."""
        return cls(region, size, size, snapped=True)

    @classmethod
    def of_box(cls, box: Box, size: int) -> Self:
        """A box with a margin, stretched to a square: its edges are always in the same place."""
        x1, y1, x2, y2 = box
        region = centred(box, BOX_MARGIN * max(x2 - x1, 1), BOX_MARGIN * max(y2 - y1, 1))
        return cls(region, _to_stride(size), _to_stride(size))

    @cached_property
    def matrix(self) -> np.ndarray:
        """The affine map (3, 3) from image to view; pixel i spans i to i + 1 in both."""
        x1, y1, x2, y2 = self.region
        across, down = self.width / (x2 - x1) * (-1 if self.flipped else 1), self.height / (y2 - y1)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        rows = (across * cos, -across * sin, self.width), (down * sin, down * cos, self.height)
        shifted = [(a, b, (side - a * (x1 + x2) - b * (y1 + y2)) / 2) for a, b, side in rows]
        return np.array([*shifted, (0, 0, 1)])

    def points_to_view(self, points: np.ndarray) -> np.ndarray:
        return _apply(self.matrix, points)

    def points_to_image(self, points: np.ndarray) -> np.ndarray:
        return _apply(np.linalg.inv(self.matrix), points)

    def boxes_to_view(self, boxes: np.ndarray) -> np.ndarray:
        return moved_boxes(self.matrix, boxes)

    def boxes_to_image(self, boxes: np.ndarray) -> np.ndarray:
        return moved_boxes(np.linalg.inv(self.matrix), boxes)

    def render(self, picture: Picture) -> np.ndarray:
        """The network's input: (height, width, 3) bytes."""
        rows, columns = picture.pixels.shape[:2]
        matrix = self.matrix @ np.diag([picture.width / columns, picture.height / rows, 1])
        # Cut out what is needed and resize that first: warping alone would alias when it shrinks.
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (self.width, self.height)
        needed = _apply(np.linalg.inv(matrix), corners).round(6)
        start = np.floor(needed.min(0)).astype(int).clip(0, (columns - 1, rows - 1))
        stop = np.ceil(needed.max(0)).astype(int).clip(start + 1, (columns, rows))
        size = np.maximum(1, np.rint((stop - start) * np.hypot(*matrix[:2, :2]))).astype(int)
        size = np.array([self.width, self.height]) if self.snapped else size
        step = (stop - start) / size
        part = picture.pixels[start[1] : stop[1], start[0] : stop[0]]
        if self.snapped and (abs(step - 2) < 0.5).all():  # exact halving is far quicker
            part = cv2.resize(part, (2 * size).tolist())
        method = cv2.INTER_AREA if step.max() > 1 else cv2.INTER_LINEAR
        part = cv2.resize(part, size.tolist(), interpolation=method)
        matrix = matrix @ [[step[0], 0, start[0]], [0, step[1], start[1]], [0, 0, 1]]
        in_place = tuple(size) == (self.width, self.height) and abs(matrix - np.eye(3)).max() < 1e-8
        if self.snapped or in_place:
            return part
        return warp(part, matrix, self.width, self.height, MEAN_COLOUR)


@dataclass(frozen=True)
class Crop:
    """Frames an object, with a margin, in a view of one shape."""

    aspect: float = 0.75  # its width over its height
    stretch: float = 1.0  # how far an object of another shape may be distorted to fill it

    @classmethod
    def fitting(cls, boxes: np.ndarray) -> Self:
        """The shape that spends the fewest pixels on what is around the usual box."""
        sides = (boxes[:, 2:] - boxes[:, :2]).clip(1)
        usual = np.median(np.log(sides[:, 0] / sides[:, 1]))
        return cls(min(CROP_ASPECTS, key=lambda a: abs(math.log(a) - usual)), CROP_STRETCH)

    def __call__(self, box: Box, size: int) -> View:
        x1, y1, x2, y2 = box
        width, height = (_to_stride(size * min(a, 1)) for a in (self.aspect, 1 / self.aspect))
        steps = (x2 - x1) / width, (y2 - y1) / height  # of the image, for a pixel of the view
        least = max(*steps, 1 / height) / self.stretch
        across, down = (CROP_MARGIN * max(step, least) for step in steps)
        return View(centred(box, across * width, down * height), width, height)


def warp(
    pixels: np.ndarray, matrix: np.ndarray, width: int, height: int, border: tuple[int, ...] = (0,)
) -> np.ndarray:
    """Resample by an affine map of the kind that `View.matrix` is."""
    shifted = matrix[:2].copy()
    shifted[:, 2] += matrix[:2, :2].sum(1) / 2 - 0.5  # OpenCV puts pixel i's centre at i
    return cv2.warpAffine(pixels, shifted, (width, height), borderValue=border)


def moved_boxes(matrix: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """By one map of that kind, or by one for each box."""
    corners = boxes.reshape(-1, 2, 2) @ matrix[..., :2, :2].mT + matrix[..., None, :2, 2]
    return np.sort(corners, axis=1).reshape(-1, 4)


def centred(box: Box, width: float, height: float) -> Box:
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)


def shared_areas(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Of one box with each of many, or of any that broadcast."""
    width, height = (
        (np.minimum(box[..., i + 2], boxes[..., i + 2]) - np.maximum(box[..., i], boxes[..., i]))
        for i in (0, 1)
    )
    return width.clip(0) * height.clip(0)


def ious(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The intersection over union, likewise."""
    shared = shared_areas(box, boxes)
    return shared / (areas(box) + areas(boxes) - shared)


def _to_stride(pixels: float) -> int:
    return max(1, round(pixels / STRIDE)) * STRIDE


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]
