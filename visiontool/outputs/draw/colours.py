"""A colour for every class name: the same in each image, task and process."""

import colorsys
import hashlib
from functools import lru_cache

Colour = tuple[int, ...]  # red, green, blue

WHITE = (255, 255, 255)
INK = (16, 18, 24)

# Chosen by eye for COCO's commonest classes, so that those seen together stand apart.
_CHOSEN = {
    "person": "7c4dff",
    # streets
    "car": "00b8f0", "truck": "ff7a1a", "bus": "ffd60a", "bicycle": "2fd65a",
    "motorcycle": "ff3d8b", "traffic light": "c6f432", "train": "e5352b", "boat": "ffab40",
    "airplane": "ff6fd8", "bench": "00c9a7", "umbrella": "f03ce0", "backpack": "a5642a",
    "handbag": "ffb3c7", "tie": "8cf5d2",
    # animals
    "cat": "ff9500", "dog": "19d3c5", "bird": "ff5252", "horse": "ffe066", "sheep": "5cc8ff",
    "cow": "ff5fa2",
    # rooms and tables
    "chair": "ffc61a", "couch": "e8457c", "bed": "4d9fff", "dining table": "12a874",
    "potted plant": "8be02e", "tv": "1f6bff", "laptop": "f562f0", "book": "ff6b4a",
    "cell phone": "b8ff5c", "bottle": "3ddcff", "cup": "ff3b3b", "wine glass": "ffa8e8",
    "bowl": "ff8f2e",
}  # fmt: skip

_TONES = ((0.85, 1.0), (0.5, 1.0), (0.72, 0.8))  # saturation and value: vivid, light, deep


@lru_cache(maxsize=4096)
def colour_of(label: str) -> Colour:
    if label in _CHOSEN:
        return tuple(bytes.fromhex(_CHOSEN[label]))
    hue, tone = hashlib.sha256(ascii(label).encode()).digest()[:2]
    rgb = colorsys.hsv_to_rgb(hue / 256, *_TONES[tone % len(_TONES)])
    return tuple(round(255 * part) for part in rgb)


def text_colour_on(background: Colour) -> Colour:
    """White or ink, whichever has the higher contrast."""
    red, green, blue = ((part / 255) ** 2.2 for part in background)
    return INK if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 else WHITE
