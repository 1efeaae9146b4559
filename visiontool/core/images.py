"""Any image file as upright 8-bit RGB."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 250_000_000


@dataclass(frozen=True)
class Picture:
    """An image's pixels, which may have been decoded at less than its `width` and `height`."""

    pixels: np.ndarray  # rows, columns, RGB
    width: int
    height: int


def read_picture(path: Path, side: int | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a file; with `side`, at any reduced size whose longer side is at least that."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    return Picture(np.asarray(upright), *upright.size)


def read_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with Image.open(path) as image:
        return image.size[::-1] if image.getexif().get(0x0112, 1) > 4 else image.size
