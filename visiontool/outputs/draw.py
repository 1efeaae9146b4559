"""An image with its findings drawn on it."""

import zlib
from collections.abc import Mapping

import cv2
import numpy as np

from visiontool.core.images import Picture
from visiontool.core.masks import decode_mask
from visiontool.core.models import Card
from visiontool.core.records import Results


def draw(picture: Picture, results: Results, cards: Mapping[str, Card]) -> np.ndarray:
    """A copy of `picture.pixels` with every finding on it."""
    pixels = np.array(picture.pixels, order="C")
    rows, columns = pixels.shape[:2]
    scale = columns / picture.width
    for line, finding in enumerate(f for found in results.values() for f in found):
        colour = tuple(zlib.crc32(ascii(finding.label).encode()).to_bytes(4)[:3])
        x, y = 0, 14 * line
        if finding.mask:
            inside = cv2.resize(decode_mask(finding.mask).view(np.uint8), (columns, rows)) > 0
            pixels[inside] = pixels[inside] // 2 + np.uint8(colour) // 2
        if finding.box:
            x, y, right, bottom = (round(value * scale) for value in finding.box)
            cv2.rectangle(pixels, (x, y), (right, bottom), colour, 2)
        for u, v, _ in (finding.keypoints or {}).values():
            cv2.circle(pixels, (round(u * scale), round(v * scale)), 2, colour, -1)
        cv2.putText(pixels, finding.label, (x, y + 12), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour)
    return pixels
