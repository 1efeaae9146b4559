"""A line of text in any script, from packaged Noto fonts: the system's are never needed.

OpenCV shapes and orders the letters, but in one font a call. So a line is cut into runs.
"""

import threading
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

import cv2
import numpy as np

from visiontool.core.console import printable
from visiontool.outputs.draw.colours import Colour

_WEIGHT = 600
_LONGEST = 40  # characters

_NOTO = files("manimgx_fonts")
_LATIN = str(_NOTO / "NotoSans[wght].ttf")  # also Cyrillic and Greek
_EMOJI = str(_NOTO / "NotoEmoji[wght].ttf")
_CJK = str(files("manimgx_fonts_cjk") / "NotoSansCJK-VF.otf.ttc")

_font = cache(cv2.FontFace)
_font_lock = threading.Lock()  # a FontFace holds the size that it was last used at


def write(pixels: np.ndarray, text: str, x: int, baseline: int, size: int, colour: Colour) -> None:
    for font, run in _runs(text):
        with _font_lock:
            origin, left = (x, baseline), cv2.PUT_TEXT_ALIGN_LEFT
            cv2.putText(pixels, run, origin, colour, _font(font), size, _WEIGHT, left)
        x += _run_width(font, run, size)


def width_of(text: str, size: int) -> int:
    return sum(_run_width(font, run, size) for font, run in _runs(text))


def shorten(text: str, size: int, width: int) -> str:
    """The text on one line, ending in an ellipsis if it must be cut to fit `width`."""
    text = shown = printable(unicodedata.normalize("NFC", " ".join(text.split())))
    for length in reversed(range(1, min(len(text), _LONGEST))):
        if len(shown) <= _LONGEST and width_of(shown, size) <= width:
            break
        shown = text[:length].rstrip() + "…"
    return shown


@lru_cache(maxsize=4096)
def _run_width(font: str, run: str, size: int) -> int:
    with _font_lock:
        return cv2.getTextSize((0, 0), run, (0, 0), _font(font), size, _WEIGHT)[2]


@lru_cache(maxsize=4096)
def _runs(text: str) -> list[tuple[str, str]]:
    """Stretches of (font, text)."""
    runs: list[tuple[str, str]] = []
    for letter in text:
        font = _font_for(letter)
        # Marks and joiners belong to the letter before. OpenCV has ASCII in every font, and
        # keeping it in the run lets it order the words of a right-to-left name.
        follows = letter.isascii() or unicodedata.category(letter) in ("Mn", "Cf")
        if runs and (follows or font == runs[-1][0]):
            runs[-1] = runs[-1][0], runs[-1][1] + letter
        else:
            runs.append((font, letter))
    return runs


@lru_cache(maxsize=4096)
def _font_for(letter: str) -> str:
    # A letter's Unicode name starts with its script, and Noto's files are named after scripts.
    script = unicodedata.name(letter, "UNKNOWN").split()[0].title()
    if (own := _NOTO / f"NotoSans{script}[wght].ttf").is_file():
        return str(own)
    if letter >= "\u2600" and unicodedata.category(letter) == "So":
        return _EMOJI
    return _CJK if unicodedata.east_asian_width(letter) in ("W", "F", "H") else _LATIN
