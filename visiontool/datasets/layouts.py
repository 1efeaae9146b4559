"""Recognising a data set's layout from its path alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.datasets.files import split_called
from visiontool.datasets.formats import coco, folders, masks, tables, voc, yolo
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset

CLASS_FOLDERS = "class folders"

# Class folders come late, because nearly any folder of folders could be taken for them.
_READERS = {
    "YOLO": yolo.find,
    "COCO JSON": coco.find,
    "Pascal VOC": voc.find,
    "images and masks": masks.find,
    "CSV": tables.find,
    CLASS_FOLDERS: folders.find,
    "unlabelled images": folders.find_unlabelled,
}
_ORDER = {"train": 0, "val": 1, "test": 2}


@dataclass(frozen=True)
class Layout:
    name: str
    readers: Splits

    @property
    def splits(self) -> list[str]:
        return sorted(self.readers, key=lambda split: _ORDER.get(split, len(_ORDER)))

    def choose(self, split: str) -> list[str]:
        """The split of that name, or for "all" every one that is not the sum of two others."""
        if split == WHOLE:
            return [name for name in self.splits if name != "trainval"]
        if (name := split_called(split) or split) not in self.splits:
            known = "none" if self.splits == [WHOLE] else ", ".join(self.splits)
            raise UserError(f"The data set has no split called {split}: it has {known}.")
        return [name]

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
    known = ", ".join(list(_READERS)[:-1])
    raise UserError(f"{path} is in none of the known layouts: {known}.")


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror or error}.") from error
