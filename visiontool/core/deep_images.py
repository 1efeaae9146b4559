"""Images of more than 8 bits a sample, as scanners, microscopes and renderers write them."""

from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

_GREY, _RGB = 1, 2  # TIFF's photometric interpretations
_ALPHA = ((1,), (2,))  # TIFF's extra samples that are opacity


def to_8_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale samples of that depth, which Pillow would clip."""
    if samples.dtype.kind == "u" and 8 <= bits <= 16:
        return (samples >> (bits - 8)).astype(np.uint8)
    # Other integers, and floats, state no range: take the first usual one that holds them.
    values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    values -= values.min(initial=0)
    peak = values.max()
    white = next(top for top in (1, 255, 65535, peak) if peak <= top * 1.05)
    return np.rint(np.minimum(values, white) * (255 / white)).astype(np.uint8)


class DeepTiff(ImageFile.ImageFile):
    """A Pillow plugin for the TIFFs that Pillow declines: float or 12-bit colour, many bands."""

    format = "DEEP TIFF"
    _page: Any = None

    def _open(self) -> None:
        import tifffile

        assert self.fp is not None
        page = tifffile.TiffFile(self.fp).pages.first
        if page.photometric not in (_GREY, _RGB):
            raise SyntaxError("neither grey nor RGB")  # how a plugin declines a file
        colour = "RGB" if page.photometric == _RGB else "L"
        self._mode = colour + "A" * (page.extrasamples[:1] in _ALPHA)
        self._size = page.imagewidth, page.imagelength
        self._page = page
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
        self.info["exif"] = exif.tobytes()

    def load(self) -> Any:
        if (page := self._page) is not None:
            self._page = None
            planes = page.asarray(squeeze=False)[:, 0]  # planes, rows, columns, samples
            bands = np.concatenate(planes, axis=-1)[..., : len(self.mode)]
            self.im = Image.frombytes(
                self.mode, self.size, to_8_bits(bands, page.bitspersample).tobytes()
            ).im
        return Image.Image.load(self)
