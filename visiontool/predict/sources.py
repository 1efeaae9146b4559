"""Files, folders, videos and standard input, as one lazy stream of images."""

# Paths stay strings here, so that a record gives them back as the user wrote them;
# and unlike pathlib's, the tests of os.path do not raise on a file that is out of reach.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH202, PTH208

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from visiontool.core.errors import ImageError, UserError
from visiontool.core.images import (
    MAX_PIXELS,
    Picture,
    explain_unreadable,
    is_image_name,
    read_picture,
    read_size,
)

_VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv"}
    | {".m2ts", ".webm", ".wmv"}
)


@dataclass(frozen=True)
class Item:
    """One image to predict on: a file still to be read, a video's frame, or a known failure."""

    path: str
    frame: int | None = None
    time: float | None = None
    picture: Picture | None = None
    error: str | None = None

    def read(self, side: int | None, max_pixels: int) -> Picture:
        if self.error:
            raise ImageError(self.error)
        return self.picture or read_picture(Path(self.path), side, max_pixels)


class Sources:
    """The images of `paths`, in order. Nothing inside `outputs` is read."""

    def __init__(
        self,
        paths: Iterable[str],
        every: int = 1,
        max_pixels: int = MAX_PIXELS,
        outputs: Iterable[Path] = (),
    ) -> None:
        self.passed_over = 0
        self._paths, self._every, self._max_pixels = paths, every, max_pixels
        self._outputs = [os.path.realpath(output) for output in outputs]

    def __iter__(self) -> Iterator[Item]:
        for item in self.files():
            yield from self._frames(item.path) if is_video(item.path) else [item]

    def files(self) -> Iterator[Item]:
        """An item a file, with videos left unopened."""
        for path in self._paths:
            if self._is_output(path):
                self.passed_over += 1
            elif os.path.isdir(path):
                yield from self._walk(path, ())
            else:
                yield Item(path)

    def count(self) -> int:
        """How many images there will be, without decoding any."""
        return sum(self._count_frames(i.path) if is_video(i.path) else 1 for i in self.files())

    def _walk(self, folder: str, ancestors: tuple[str, ...]) -> Iterator[Item]:
        if (real := os.path.realpath(folder)) in ancestors:  # a link back up
            self.passed_over += 1
            return
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            yield Item(folder, error=explain_unreadable(Path(folder), error))
            return
        for name in names:
            path = os.path.join(folder, name)
            if name.startswith(".") or self._is_output(path):
                self.passed_over += 1
            elif os.path.isdir(path):
                yield from self._walk(path, (*ancestors, real))
            # A dangling link is taken, to be reported. A named pipe would block for ever.
            elif is_media_name(Path(name)) and (os.path.isfile(path) or not os.path.exists(path)):
                yield Item(path)
            else:
                self.passed_over += 1

    def _is_output(self, path: str) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(out) for out in self._outputs)

    def _frames(self, path: str) -> Iterator[Item]:
        from visiontool.predict.video import read_frames

        try:
            for frame, time, picture in read_frames(Path(path), self._every, self._max_pixels):
                yield Item(path, frame, time, picture)
        except ImageError as error:
            yield Item(path, error=str(error))

    def _count_frames(self, path: str) -> int:
        from visiontool.predict.video import count_frames

        try:
            return count_frames(Path(path), self._every)
        except ImageError:
            return 1


def is_media_name(path: Path) -> bool:
    return is_image_name(path) or path.suffix.lower() in _VIDEO_SUFFIXES


def is_video(path: str) -> bool:
    """Whether to try a file as a video: it is not named as an image, and does not open as one."""
    if is_image_name(Path(path)) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    try:
        read_size(Path(path))
    except ImageError:
        return True
    return False


def read_paths(descriptor: int, null: bool) -> Iterator[str]:
    """Each line, or NUL-terminated path, of an open file, as soon as it has arrived."""
    pending = b""
    # Not sys.stdin: Python cannot end while a background thread is waiting on that.
    while chunk := os.read(descriptor, 1 << 16):
        *lines, pending = (pending + chunk).split(b"\0" if null else b"\n")
        yield from _decode(lines, null)
    yield from _decode([pending], null)


def _decode(lines: list[bytes], null: bool) -> Iterator[str]:
    if not null and any(b"\0" in line for line in lines):
        raise UserError(
            "Standard input must hold paths, one a line. If NULs separate them, add -0."
        )
    return (os.fsdecode(path) for line in lines if (path := line if null else line.rstrip(b"\r")))
