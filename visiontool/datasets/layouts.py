"""Recognising a data set's layout from its path alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.datasets import coco, folders, masks, voc
from visiontool.datasets.reading import Reading, Splits
from visiontool.datasets.samples import Dataset

# Class folders come last, because nearly any folder of folders could be taken for them.
_READERS = {
    "COCO JSON": coco.find,
    "Pascal VOC": voc.find,
    "images and masks": masks.find,
    "class folders": folders.find,
}
_ORDER = {"train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Layout:
    name: str
    readers: Splits

    @property
    def splits(self) -> list[str]:
        return sorted(self.readers, key=lambda split: _ORDER.get(split, len(_ORDER)))

    def read(self, split: str) -> Dataset:
        with _file_errors():
            return self.readers[split]()


def find_layout(path: Path, reading: Reading) -> Layout:
    with _file_errors():
        if not path.exists():
            raise UserError(f"There is no data set at {path}.")
        if reading.images and not reading.images.is_dir():
            raise UserError(f"There is no folder of images at {reading.images}.")
        for name, find in _READERS.items():
            if splits := find(path, reading):
                return Layout(name, splits)
    raise UserError(f"{path} is in none of the known layouts: {', '.join(_READERS)}.")


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror or error}.") from error
