"""Outputs of a file an image, laid out like the sources, with no two images sharing a name."""

import io
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from visiontool.core.errors import ImageError, UserError
from visiontool.core.files import atomic
from visiontool.core.images import read_comment
from visiontool.core.records import Record
from visiontool.core.urls import Place
from visiontool.outputs.ledger import Ledger
from visiontool.outputs.places import check_creatable

_SIGNATURE = "Made by visiontool"
_LONGEST_STEM = 230  # bytes, which leaves room for suffixes within a file system's 255


@dataclass(frozen=True)
class Folder:
    """Files that end in `suffix`; with None, pictures, which keep their own if JPEG or PNG."""

    path: Place
    suffix: str | None = None
    encode: Callable[[Record, str], bytes] | None = None  # from a record and its image's name
    legends: Mapping[str, str] = field(default_factory=dict)  # files about the whole, by name

    def places(self, name: str) -> Iterator[Place]:
        """Where the file of the image called `name` may go, best first."""
        image = PurePath(name)
        own = image.suffix.lower() in (".jpg", ".jpeg", ".png")
        suffix = self.suffix or (image.suffix if own else ".jpg")
        stem = image.stem if own or self.suffix else image.name
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        endings = itertools.chain(["", image.suffix[:8]], (f"-{n}" for n in itertools.count(2)))
        places = (self.path / image.with_name(f"{stem}{end}{suffix}") for end in endings)
        legends = [self.path / legend for legend in self.legends]
        return (place for place in places if place not in legends)

    def claim(self, name: str, owner: str, ledger: Ledger, check: Callable[[Place], None]) -> Place:
        """The place that `owner` holds, or else the best free one, which `check` may refuse."""
        place = next(p for p in self.places(name) if ledger.owner(p) in (None, owner))
        if ledger.owner(place) is None:
            check(place)
            ledger.claim(place, owner)
        return place

    def sweep(self) -> None:
        """Remove the scratch files that a killed run left."""
        for file in self.path.rglob(".*.part") if isinstance(self.path, Path) else ():
            if re.fullmatch(r"\.[0-9a-f]{32}\.part", file.name):
                file.unlink()


def check_file(path: Path, overwrite: bool) -> None:
    """That one file can be written, and replaces nothing unasked."""
    check_creatable(path, folder=False)
    if os.path.lexists(path):
        check_replaceable(path, overwrite)


def check_replaceable(place: Place, overwrite: bool, resumable: bool = False) -> None:
    """Of a place that exists."""
    if _is_foreign_picture(place):
        raise UserError(
            f"{place} is a picture that visiontool did not make, and is never replaced. "
            "Name another place for the results."
        )
    if not overwrite:
        other = "--resume to go on with it" if resumable else "name another place"
        raise UserError(f"{place} exists. Add --overwrite to replace it, or {other}.")


def _is_foreign_picture(place: Place) -> bool:
    try:
        return place.is_file() and read_comment(place) != _SIGNATURE
    except ImageError:
        return False


def encode_picture(image: Image.Image, suffix: str) -> bytes:
    """A PNG or JPEG, signed so that --overwrite can tell it from a photo of the user's."""
    file = io.BytesIO()
    if suffix.lower() == ".png":
        text = PngInfo()
        text.add_text("comment", _SIGNATURE)
        image.save(file, "PNG", pnginfo=text, compress_level=3)
    else:
        image.save(file, "JPEG", comment=_SIGNATURE, quality=90, subsampling=0)
    return file.getvalue()


def save(place: Place, data: bytes) -> None:
    try:
        with atomic(place) as scratch:
            scratch.write_bytes(data)
    except OSError as error:
        error.filename = place
        raise
