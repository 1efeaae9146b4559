"""Pillow plugins for the AVIFs that its own gets wrong: cropped ones, and early encoders'."""

import math
import re
import struct
from typing import Any

import pi_heif
from PIL import Image, ImageFile
from PIL.AvifImagePlugin import AvifImageFile

_HEADER_BYTES = 1 << 14
_LIMITED_RANGE = 1  # from 16 to 235, which FFmpeg stretches for colour but not for grey


def is_avif(prefix: bytes) -> bool:
    return prefix[4:12] in (b"ftypavif", b"ftypavis")


class CroppedAvif(ImageFile.ImageFile):
    """Applies the "clean aperture", which libavif leaves to its caller and Pillow ignores."""

    format = "CROPPED AVIF"
    _whole: Image.Image | None = None

    def _open(self) -> None:
        assert self.fp is not None
        box = re.search(rb"\0\0\0\x28clap(.{32})", self.fp.read(_HEADER_BYTES), re.DOTALL)
        if not box:
            raise SyntaxError("there is no crop")  # how a plugin declines a file
        numbers = struct.unpack(">8i", box[1])
        width, height, dx, dy = (a / b for a, b in zip(numbers[::2], numbers[1::2], strict=True))
        self._size = round(width), round(height)
        # libheif cannot decode AV1 here, but knows whether the crop is the main picture's.
        if sorted(pi_heif.open_heif(self.fp).size) != sorted(self._size):
            raise SyntaxError("the crop is a thumbnail's or a tile's")
        self.fp.seek(0)
        self._whole = whole = AvifImageFile(self.fp)
        self._mode, self.info = whole.mode, whole.info
        left = math.ceil(dx + (whole.width - width) / 2)
        top = math.ceil(dy + (whole.height - height) / 2)
        self._aperture = left, top, left + self.width, top + self.height

    def load(self) -> Any:
        if self._whole:
            self.im, self._whole = self._whole.crop(self._aperture).im, None
        return Image.Image.load(self)


class EarlyAvif(ImageFile.ImageFile):
    """Early encoders attached transparency in ways that libavif refuses and FFmpeg accepts."""

    format = "EARLY AVIF"
    _container: Any = None

    def _open(self) -> None:
        import av

        assert self.fp is not None
        try:
            self._container = av.open(self.fp, "r", format="mov")
            # The picture and its opacity, which is grey and is named or comes second.
            first, second = self._container.streams.video[:2]
        except (av.FFmpegError, ValueError) as error:
            raise SyntaxError("not a picture with transparency") from error
        self._streams = (
            (second, first) if first.metadata.get("title") == "Alpha" else (first, second)
        )
        self._mode, self._size = "RGBA", (first.codec_context.width, first.codec_context.height)

    def load(self) -> Any:
        if container := self._container:
            self._container = None
            with container:
                colour, opacity = (self._picture(container, stream) for stream in self._streams)
            colour.putalpha(opacity.convert("L"))
            self.im = colour.im
        return Image.Image.load(self)

    @staticmethod
    def _picture(container: Any, stream: Any) -> Image.Image:
        container.seek(0, stream=stream)
        frame = next(container.decode(stream))
        if frame.format.name.startswith("gray") and frame.color_range == _LIMITED_RANGE:
            return frame.to_image().point(lambda value: round((value - 16) * 255 / 219))
        return frame.to_image()
