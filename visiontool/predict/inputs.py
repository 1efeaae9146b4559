"""The SOURCE arguments of a call, and the name that each image has in an output."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name
from visiontool.core.labels import suggestion
from visiontool.core.urls import Url, is_url
from visiontool.predict.items import Item, Source, as_source
from visiontool.predict.sources import is_folder

STDIN = "-"


@dataclass(frozen=True)
class Inputs:
    arguments: Sequence[str]
    null: bool = False
    every: int = 1

    @cached_property
    def named(self) -> list[str]:
        """Those that are known before standard input is read."""
        return [argument for argument in self.arguments if argument != STDIN]

    @property
    def piped(self) -> bool:
        return STDIN in self.arguments

    @property
    def countable(self) -> bool:
        """Whether the images can be counted beforehand, at little cost."""
        return not self.piped and not any(map(is_url, self.named))

    @property
    def single(self) -> bool:
        first = Path(self.arguments[0])
        return len(self.arguments) == 1 and is_image_name(first) and not first.is_dir()

    def check(self) -> None:
        """One missing file among many gets an error record. If all are missing, it is a typo."""
        if not self.arguments:
            raise UserError("Name an image, a video or a folder, or - to read paths from a pipe.")
        if self.piped or any(map(_exists, self.named)):
            return
        if is_url(self.named[0]):
            Url(self.named[0]).info()  # fails, and says why
        path = Path(self.named[0])
        beside = map(str, path.parent.glob("*"))
        raise UserError(f"{self.named[0]} does not exist.{suggestion(str(path), beside)}")

    def paths(self) -> Iterator[str]:
        for argument in self.arguments:
            if argument != STDIN:
                yield argument
                continue
            if sys.stdin.isatty():
                notice("Reading paths from the keyboard, one a line. Ctrl-D ends.")
            yield from read_paths(sys.stdin.fileno(), self.null)

    def name(self, item: Item) -> str:
        """An image's path from the folder that holds all the sources."""
        path = _absolute(item.url or item.path)
        inside = path.startswith(self._root)
        name = path[len(self._root if inside else Path(path).anchor) :].replace(os.sep, "/")
        return name + ("" if item.frame is None else f"-{item.frame:06d}.jpg")

    @cached_property
    def _root(self) -> str:
        """With a separator at its end."""
        paths = {source: Path(_absolute(source)) for source in map(as_source, self.named)}
        folders = [path if is_folder(source) else path.parent for source, path in paths.items()]
        folders += [Path.cwd()] * self.piped
        common = os.path.commonpath([f for f in folders if f.anchor == folders[0].anchor])
        return common.removesuffix(os.sep) + os.sep


def _exists(text: str) -> bool:
    with suppress(OSError):
        return Url(text).exists() if is_url(text) else os.path.lexists(text)
    return False


def _absolute(source: Source) -> str:
    """A URL counts as a path that starts with its bucket or host."""
    if isinstance(source, Url):
        source = "/" + str(source).partition("://")[2].lstrip("/")
    return os.path.abspath(source)  # noqa: PTH100  without "..", and links keep their own names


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
