"""From a file to the pixels of one view of it. No torch here, so other processes start at once."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from visiontool.core.children import Crew
from visiontool.core.errors import ImageError, UserError
from visiontool.core.geometry import MEAN_COLOUR, View
from visiontool.core.images import Picture, read_picture
from visiontool.core.parallel import allowed_cores, ordered_map
from visiontool.core.records import Box
from visiontool.predict.analyzer import DECODED_SIDE

if TYPE_CHECKING:
    from visiontool.tasks.head import Example

MOST_PROCESSES = 16
PIECE = 16  # looks that a process renders at a time


class Look(NamedTuple):
    """All that decides an example's pixels."""

    path: Path
    view: View
    tint: tuple[float, float, float] | None
    patch: Box | None

    def render(self) -> np.ndarray:
        size = self.view.width, self.view.height
        pixels = self.view.render(picture_at(self.path, max(DECODED_SIDE, *size)))
        if not self.tint:
            return pixels
        brightness, contrast, saturation = self.tint
        mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
        colours = brightness * np.column_stack([contrast * mix, np.full(3, 115 * (1 - contrast))])
        pixels = cv2.transform(pixels, colours)
        if self.patch:
            start, end = (np.reshape(self.patch, (2, 2)) * size).astype(int).tolist()
            cv2.rectangle(pixels, start, end, MEAN_COLOUR, cv2.FILLED)
        return pixels


def look_of(example: Example) -> Look:
    return Look(example.sample.path, example.view, example.tint, example.patch)


@lru_cache(maxsize=4)  # an image's views come one after another
def picture_at(path: Path, side: int) -> Picture:
    try:
        return read_picture(path, side)
    except ImageError as error:
        raise UserError(f"{path}: {error}.") from error


class Renderer(Crew):
    """Renders batches. To keep up with a GPU takes a process for each core that is to spare."""

    def __init__(self, for_gpu: bool) -> None:
        super().__init__(_render)
        for _ in range(min(allowed_cores() - 1, MOST_PROCESSES) if for_gpu else 0):
            self.hire(_set_up)

    def __call__(self, looks: Sequence[Look]) -> list[np.ndarray]:
        """In pieces (count, height, width, 3)."""
        pieces = batched(looks, PIECE, strict=False)
        return list(ordered_map(self.do, pieces, math.ceil(len(self) / 2) or 1))


def _set_up() -> Callable[[Sequence[Look]], np.ndarray]:
    cv2.setNumThreads(0)
    return _render


def _render(looks: Sequence[Look]) -> np.ndarray:
    return np.stack([look.render() for look in looks])
