"""One image to predict on, and where it comes from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from visiontool.core.errors import ImageError
from visiontool.core.images import Picture, explain_unreadable, read_picture
from visiontool.core.urls import Url, is_url

Source = str | Url  # a path stays as the user wrote it, for its record


def as_source(text: str) -> Source:
    return Url(text) if is_url(text) else text


@dataclass(frozen=True)
class Item:
    """One image to predict on: a file still to be read, a video's frame, or a known failure."""

    path: str
    frame: int | None = None
    time: float | None = None
    picture: Picture | None = None
    error: str | None = None
    url: Url | None = None  # with the credentials that `path` leaves out
    content: bytes | None = None  # of the file, for a machine that cannot open it

    @classmethod
    def at(cls, source: Source, error: str | None = None) -> Self:
        return cls(str(source), error=error, url=source if isinstance(source, Url) else None)

    @property
    def bytes_held(self) -> int:
        return self.picture.pixels.nbytes if self.picture else len(self.content or b"")

    def read(self, side: int | None, max_pixels: int) -> Picture:
        if self.error:
            raise ImageError(self.error)
        file = (self.url or Path(self.path)) if self.content is None else self.content
        return self.picture or read_picture(file, side, max_pixels)

    def loaded(self) -> Self:
        """One that needs nothing more from this machine's disk."""
        if self.url or self.picture or self.error:
            return self
        try:
            return replace(self, content=Path(self.path).read_bytes())
        except OSError as error:
            return replace(self, error=explain_unreadable(Path(self.path), error))
