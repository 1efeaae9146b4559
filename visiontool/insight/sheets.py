"""Contact sheets: a layer's filters, and its feature maps."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from visiontool.outputs.draw.colours import INK, WHITE
from visiontool.outputs.draw.text import shorten, width_of, write

Tile = tuple[np.ndarray, Sequence[str]]  # pixels, and the lines of their caption

MOST_TILES = 64
_GAP, _TEXT, _LINE = 8, 13, 19  # pixels
_DEVIATIONS = 4  # a map is cut off there, or a few extreme cells would leave the rest flat
_FAINT = 0.1  # of the strongest filter: a weaker one stays grey, or a dead one would look alive


def sheet(title: str, tiles: Sequence[Tile]) -> np.ndarray:
    """The tiles all have one size."""
    (height, width), lines = tiles[0][0].shape[:2], len(tiles[0][1])
    columns = math.ceil(math.sqrt(len(tiles)))
    across, down, top = width + _GAP, height + lines * _LINE + _GAP, _LINE + 2 * _GAP
    page_width = _GAP + max(columns * across, width_of(title, _TEXT) + _GAP)
    page = np.full((top + math.ceil(len(tiles) / columns) * down, page_width, 3), INK, np.uint8)
    write(page, title, _GAP, _GAP + _TEXT, _TEXT, WHITE)
    for position, (pixels, caption) in enumerate(tiles):
        x, y = _GAP + position % columns * across, top + position // columns * down
        page[y : y + height, x : x + width] = pixels
        for number, line in enumerate(caption, 1):
            baseline = y + height + number * _LINE - 4
            write(page, shorten(line, _TEXT, width), x, baseline, _TEXT, WHITE)
    return page


def filter_sheet(layer: str, weights: np.ndarray) -> np.ndarray:
    """Of weights (filters, 3, rows, columns). Grey is zero."""
    peaks = np.abs(weights).max((1, 2, 3), keepdims=True)
    scaled = weights / np.maximum(peaks, _FAINT * peaks.max() + 1e-30)
    colours = _bytes((1 + scaled.transpose(0, 2, 3, 1)) / 2)
    tiles = [(_resized(colours[i], 84), [str(i)]) for i in _strongest(weights)]
    rows, columns = weights.shape[2:]
    return sheet(f"{layer}: {len(tiles)} of {len(weights)} filters of {rows}x{columns}", tiles)


def feature_sheet(layer: str, maps: np.ndarray) -> np.ndarray:
    """Of maps (channels, rows, columns), each on a scale of its own."""
    tiles = []
    for i in _strongest(maps):
        mean, reach = maps[i].mean(), _DEVIATIONS * maps[i].std()
        values = maps[i].clip(mean - reach, mean + reach)
        shares = (values - values.min()) / (np.ptp(values) + 1e-30)
        tiles.append((_resized(in_colour(shares), 140), [str(i)]))
    rows, columns = maps.shape[1:]
    return sheet(f"{layer}: {len(tiles)} of {len(maps)} maps of {rows}x{columns}", tiles)


def in_colour(shares: np.ndarray) -> np.ndarray:
    """From black at 0, through red, to yellow at 1."""
    return cv2.applyColorMap(_bytes(shares), cv2.COLORMAP_INFERNO)[..., ::-1]


def _strongest(arrays: np.ndarray) -> list[int]:
    """Those that vary most, first."""
    spreads = arrays.reshape(len(arrays), -1).std(1)
    return np.argsort(-spreads, kind="stable")[:MOST_TILES].tolist()


def _bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(255 * shares).astype(np.uint8)


def _resized(pixels: np.ndarray, side: int) -> np.ndarray:
    """Enlarged cells stay square, since smoothing would show detail that is not there."""
    scale = side / max(pixels.shape[:2])
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    method = cv2.INTER_NEAREST_EXACT if scale > 1 else cv2.INTER_AREA
    return cv2.resize(pixels, size, interpolation=method)
