"""What every self-contained HTML page is made of."""

import base64
import html
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from visiontool.core.console import printable
from visiontool.core.images import Picture

_STYLESHEET = Path(__file__).with_name("page.css")


def escape(text: str) -> str:
    """A path or label as HTML text, or as the value of a quoted attribute."""
    return html.escape(printable(text))


def page_start(title: str, *stylesheets: Path) -> str:
    """A page up to its opening <body>, styled by page.css and then by `stylesheets`."""
    styles = "\n".join(path.read_text("utf-8") for path in (_STYLESHEET, *stylesheets))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n'
        f"<style>\n{styles}</style>\n<body>\n"
    )


def shrunk(picture: Picture, width: int, height: int) -> Picture:
    """With few enough pixels to fit in that size."""
    rows, columns = picture.pixels.shape[:2]
    if (scale := min(width / columns, height / rows)) >= 1:
        return picture
    size = max(1, round(columns * scale)), max(1, round(rows * scale))
    return replace(picture, pixels=cv2.resize(picture.pixels, size, interpolation=cv2.INTER_AREA))


def data_uri(pixels: np.ndarray, quality: int = 75) -> str:
    """RGB pixels as the `src` of an <img>. WebP keeps thin coloured lines in few bytes."""
    file = BytesIO()
    Image.fromarray(pixels).save(file, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
