"""Any image file as upright 8-bit RGB."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from visiontool.core.avif import CroppedAvif, EarlyAvif, is_avif
from visiontool.core.deep_images import DeepTiff, to_8_bits
from visiontool.core.errors import ImageError
from visiontool.core.urls import Place, Url

MAX_PIXELS = 250_000_000

# Pillow knows more formats, but among them is EPS, which it hands to Ghostscript.
_SUFFIXES_BY_FORMAT = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "GIF": ".gif",
    "BMP": ".bmp",
    "PPM": ".ppm .pgm .pbm .pnm",
    "WEBP": ".webp",
    "TIFF": ".tif .tiff",
    DeepTiff.format: "",
    CroppedAvif.format: "",
    "AVIF": ".avif .avifs",
    EarlyAvif.format: "",
    "HEIF": ".heic .heif .hif",
    "JPEG2000": ".jp2 .j2k",
}
_SUFFIXES = frozenset(" ".join(_SUFFIXES_BY_FORMAT.values()).split())

_TURN_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.init()  # now, because Pillow's own loading on demand is not safe among threads
pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.register_open(DeepTiff.format, DeepTiff, Image.OPEN["TIFF"][1])
Image.register_open(CroppedAvif.format, CroppedAvif, is_avif)
Image.register_open(EarlyAvif.format, EarlyAvif, is_avif)
Image.MAX_IMAGE_PIXELS = None  # `max_pixels` takes the place of Pillow's lower limit
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")  # remarks on odd EXIF tags


@dataclass(frozen=True)
class Picture:
    """An image's pixels, which may have been decoded at less than its `width` and `height`."""

    pixels: np.ndarray  # rows, columns, RGB
    width: int
    height: int


def is_image_name(path: Place) -> bool:
    """Whether a walk through a folder should take this file."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def read_picture(
    path: Place | bytes, side: int | None = None, max_pixels: int = MAX_PIXELS
) -> Picture:
    """Decode a file or its bytes; with `side`, at any size of at least that by half of it."""
    with _opened(path) as image:
        check_pixels(*image.size, max_pixels)
        orientation = _orientation(image)
        width, height = _upright_size(image, orientation)
        if side:
            scale = side / min(max(image.size), 2 * min(image.size))
            image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        image.load()
        rgb = _as_rgb(image)
        if orientation in _TURN_BY_ORIENTATION:
            rgb = rgb.transpose(_TURN_BY_ORIENTATION[orientation])
        return Picture(np.asarray(rgb), width, height)


def read_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with _opened(path) as image:
        return _upright_size(image, _orientation(image))


def read_comment(path: Place) -> str:
    """The comment in a JPEG's or PNG's header."""
    with _opened(path) as image:
        comment = image.info.get("comment", "")
        return comment.decode(errors="replace") if isinstance(comment, bytes) else comment


def check_pixels(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise ImageError(f"{width}x{height} is more than --max-pixels ({max_pixels:,})")


def explain_unreadable(path: Place | bytes, error: OSError) -> str:
    """Why the system would not open a file or folder."""
    if isinstance(error, FileNotFoundError) and isinstance(path, Path) and path.is_symlink():
        return "the link points to a file that does not exist"
    return (error.strerror or str(error)).lower()


@contextmanager
def _opened(path: Place | bytes) -> Iterator[Image.Image]:
    """Open an image, and turn whatever goes wrong with it in the block into an ImageError."""
    kind = "image"
    try:
        source = path.read_bytes() if isinstance(path, Url) else path
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            if not (file.peek(1) if isinstance(file, io.BufferedReader) else source):
                raise ImageError("the file is empty")
            with Image.open(file, formats=list(_SUFFIXES_BY_FORMAT)) as image:
                kind = str(image.format).split()[-1]  # without our plugins' adjectives
                yield image
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError("not an image of a known format, or its header is damaged") from error
    except MemoryError as error:
        raise ImageError(f"the {kind} does not fit in memory") from error
    except Exception as error:  # decoders raise a dozen kinds on damaged files
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(explain_unreadable(path, error)) from error
        cause = "ends early" if "truncated" in str(error).lower() else f"is damaged ({error})"
        raise ImageError(f"the {kind} {cause}") from error


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied."""
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # A PNG's own method would decode the pixels, to look for EXIF behind them.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata does not spoil the pixels
        return 1


def _upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.height, image.width) if 5 <= orientation <= 8 else image.size


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _as_8_bit_grey(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _as_8_bit_grey(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    grey = to_8_bits(samples, 8 * samples.itemsize)
    if "transparency" in image.info:
        grey[samples == image.info["transparency"]] = 255
    return Image.fromarray(grey)
