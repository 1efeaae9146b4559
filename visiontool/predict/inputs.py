"""The SOURCE arguments of a call, and the name that each image has in an output."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name
from visiontool.core.labels import suggestion
from visiontool.predict.sources import Item, read_paths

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
    def single(self) -> bool:
        first = Path(self.arguments[0])
        return len(self.arguments) == 1 and is_image_name(first) and not first.is_dir()

    def check(self) -> None:
        """One missing file among many gets an error record. If all are missing, it is a typo."""
        if not self.arguments:
            raise UserError("Name an image, a video or a folder, or - to read paths from a pipe.")
        if not self.piped and not any(map(os.path.lexists, self.named)):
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
        path = _absolute(item.path)
        name = path.relative_to(self._root if self._root in path.parents else path.anchor)
        return name.as_posix() + ("" if item.frame is None else f"-{item.frame:06d}.jpg")

    @cached_property
    def _root(self) -> Path:
        paths = map(_absolute, self.named)
        folders = [path if path.is_dir() else path.parent for path in paths]
        folders += [Path.cwd()] * self.piped
        return Path(os.path.commonpath([f for f in folders if f.anchor == folders[0].anchor]))


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  without "..", and links keep their own names
