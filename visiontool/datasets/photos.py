"""Checking up front that a set's images are there and whole, at little more than a stat each."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path

from visiontool.core.console import track
from visiontool.core.errors import ImageError
from visiontool.core.images import read_picture, read_size
from visiontool.core.parallel import allowed_cores, ordered_map
from visiontool.datasets.reading import Reading

Size = tuple[int, int]  # width, height

_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # the last bytes of a whole JPEG, and of a whole PNG
_BATCH = 128  # files to a thread at a time, since one alone costs less than handing it over


def each_file[In, Out](work: Callable[[In], Out], items: Sequence[In], title: str) -> Iterator[Out]:
    """Map over files on every core, in order, under a progress bar."""
    batches = batched(items, _BATCH, strict=False)
    done = ordered_map(lambda batch: list(map(work, batch)), batches, allowed_cores())
    return track((result for batch in done for result in batch), title, len(items))


def measure(
    paths: Sequence[Path], reading: Reading, places: Sequence[str] | None = None
) -> list[Size | None]:
    """The upright size of each image, or None and a fault. `places` are where they are listed."""
    sizes: list[Size | None] = []
    for index, found in enumerate(each_file(_size_or_problem, paths, "Checking images")):
        if isinstance(found, str):
            place = places[index] if places else ""
            reading.stop(f"{place}: {paths[index]}" if place else paths[index], found)
        sizes.append(None if isinstance(found, str) else found)
    return sizes


def _size_or_problem(path: Path) -> Size | str:
    try:
        if _ends_properly(path):
            return read_size(path)
        picture = read_picture(path, side=32)
        return picture.width, picture.height
    except FileNotFoundError, ValueError:  # a ValueError: a name that no file can have
        return "the image is missing"
    except OSError as error:
        return error.strerror or str(error)
    except ImageError as error:
        return str(error)


def _ends_properly(path: Path) -> bool:
    """A file that was cut short has lost its ending, so only those without one need decoding."""
    with path.open("rb", buffering=0) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        return file.read().endswith(_ENDINGS)
