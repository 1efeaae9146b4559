"""Finding small objects in a large image, tile by tile."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from visiontool.core.records import Box, Finding
from visiontool.tasks.detect.results import suppress

OVERLAP = 0.25  # an object smaller than this share of a tile lies whole in some tile
GROWTH = 3  # larger objects are left to the next round of tiles, this many times as wide
CUT_MARGIN = 0.01  # of a tile: a box that comes this near to a seam may be part of an object


def tile_regions(width: int, height: int, side: int) -> list[Box]:
    """Tiles of `side` pixels, then of ever larger ones, short of the whole image."""
    regions: list[Box] = []
    while side < max(width, height):
        regions += [
            (x, y, min(x + side, width), min(y + side, height))
            for y in _starts(height, side)
            for x in _starts(width, side)
        ]
        side *= GROWTH
    return regions


def merge_tiles(
    tiles: Iterable[tuple[Box, list[Finding]]], width: int, height: int
) -> list[Finding]:
    by_label = defaultdict(list)
    for region, found in tiles:
        seams = np.array(region) != (0, 0, width, height)
        margin = CUT_MARGIN * max(region[2] - region[0], region[3] - region[1])
        for finding in found:
            if not (seams & (np.abs(np.array(finding.box) - region) < margin)).any():
                by_label[finding.index].append(finding)
    return [
        replace(found[best], box=tuple(box.round(1).tolist()))
        for found in by_label.values()
        for best, box in suppress(
            np.array([f.box for f in found]), np.array([f.score for f in found])
        )
    ]


def _starts(length: int, side: int) -> list[int]:
    room = max(length - side, 0)
    return np.linspace(0, room, math.ceil(room / (side * (1 - OVERLAP))) + 1).astype(int).tolist()
