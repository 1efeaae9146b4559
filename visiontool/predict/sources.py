"""Files, folders and videos, here or at URLs, as one lazy stream of images."""

# Paths stay strings here, so that a record gives them back as the user wrote them;
# and unlike pathlib's, the tests of os.path do not raise on a file that is out of reach.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH202

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from visiontool.core.errors import ImageError
from visiontool.core.images import (
    MAX_PIXELS,
    explain_unreadable,
    is_image_name,
    read_size,
)
from visiontool.core.urls import Place, Url, is_within, real_name
from visiontool.predict.items import Item, Source, as_source

_VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv"}
    | {".m2ts", ".webm", ".wmv"}
)


class Sources:
    """The images of `paths`, in order. Nothing inside `outputs` is read."""

    def __init__(
        self,
        paths: Iterable[str | Item],
        every: int = 1,
        max_pixels: int = MAX_PIXELS,
        outputs: Iterable[Place] = (),
    ) -> None:
        self.passed_over = 0
        self._paths, self._every, self._max_pixels = paths, every, max_pixels
        self._outputs = [real_name(output) for output in outputs]

    def __iter__(self) -> Iterator[Item]:
        for item in self.files():
            yield from self._frames(item) if is_video(item) else [item]

    def files(self) -> Iterator[Item]:
        """An item a file, with videos left unopened."""
        for given in self._paths:
            item = given if isinstance(given, Item) else Item.at(as_source(given))
            source = item.url or item.path
            if self._is_output(source):
                self.passed_over += 1
            elif is_folder(source):
                yield from self._walk(source, ())
            else:
                yield item

    def count(self) -> int:
        """How many images there will be among local sources, without decoding any."""
        return sum(self._count_frames(i.path) if is_video(i) else 1 for i in self.files())

    def _walk(self, folder: Source, ancestors: tuple[str, ...]) -> Iterator[Item]:
        if (real := real_name(folder)) in ancestors:  # a link back up
            self.passed_over += 1
            return
        try:
            entries = folder.entries() if isinstance(folder, Url) else _entries(folder)
        except OSError as error:
            yield Item.at(folder, explain_unreadable(Path(str(folder)), error))
            return
        entries.sort()
        for name, is_dir in entries:
            source = folder / name if isinstance(folder, Url) else os.path.join(folder, name)
            if is_dir is None or name.startswith(".") or self._is_output(source):
                self.passed_over += 1
            elif is_dir:
                yield from self._walk(source, (*ancestors, real))
            elif is_media_name(Path(name)):
                yield Item.at(source)
            else:
                self.passed_over += 1

    def _is_output(self, source: Source) -> bool:
        return any(is_within(source, output) for output in self._outputs)

    def _frames(self, video: Item) -> Iterator[Item]:
        from visiontool.predict.video import read_frames

        try:
            with _on_disk(video) as file:
                for frame, time, picture in read_frames(file, self._every, self._max_pixels):
                    yield replace(video, frame=frame, time=time, picture=picture)
        except ImageError as error:
            yield replace(video, error=str(error))

    def _count_frames(self, path: str) -> int:
        from visiontool.predict.video import count_frames

        try:
            return count_frames(Path(path), self._every)
        except ImageError:
            return 1


def _entries(folder: str) -> list[tuple[str, bool | None]]:
    """Each name, with whether it is a folder; None for such as a pipe, which would block."""

    def is_dir(entry: os.DirEntry[str]) -> bool | None:
        if entry.is_file(follow_symlinks=False) or os.path.isfile(entry):
            return False
        # A dangling link is taken, to be reported.
        return os.path.isdir(entry) or (None if os.path.exists(entry) else False)

    with os.scandir(folder) as entries:
        return [(entry.name, is_dir(entry)) for entry in entries]


@contextmanager
def _on_disk(video: Item) -> Iterator[Path]:
    if not video.url:
        yield Path(video.path)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            video.url.download(Path(folder, "video"))
        except OSError as error:
            raise ImageError(explain_unreadable(video.url, error)) from error
        yield Path(folder, "video")


def is_folder(source: Source) -> bool:
    """A URL's name decides where it can, as a request for each would hold up a long list."""
    if not isinstance(source, Url):
        return os.path.isdir(source)
    if source.on_web or is_media_name(source):
        return source.address.endswith("/")
    with suppress(OSError):  # reading it will say what is wrong
        return source.is_dir()
    return False


def is_media_name(path: Place) -> bool:
    return is_image_name(path) or path.suffix.lower() in _VIDEO_SUFFIXES


def is_video(item: Item) -> bool:
    """Whether to try a file as a video: it is not named as an image, and does not open as one."""
    if item.url:
        return item.url.suffix.lower() in _VIDEO_SUFFIXES
    path = item.path
    if is_image_name(Path(path)) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    try:
        read_size(Path(path))
    except ImageError:
        return True
    return False
