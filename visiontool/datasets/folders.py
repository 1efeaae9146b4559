"""A folder a class, with or without train, val and test folders above them."""

from functools import partial
from pathlib import Path

from visiontool.datasets.assembly import dataset_of
from visiontool.datasets.files import images_under, split_folders, subfolders
from visiontool.datasets.photos import measure
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample


def find(path: Path, reading: Reading) -> Splits:
    splits = {
        split: classes
        for split, folders in split_folders(path).items()
        if (classes := [each for folder in folders for each in subfolders(folder)])
    }
    if not split_folders(path).keys() & {"train", "val"} and not splits:
        splits = {WHOLE: subfolders(path)}
    return {name: partial(_read, path, found, reading) for name, found in splits.items() if found}


def _read(path: Path, folders: list[Path], reading: Reading) -> Dataset:
    listed = [(image, folder.name) for folder in folders for image in images_under(folder)]
    classes = sorted({name for _, name in listed})
    index = {name: position for position, name in enumerate(classes)}
    for folder in folders:
        if folder.name not in index:
            reading.skip(folder, "the class folder holds no images")
    sizes = measure([image for image, _ in listed], reading)
    samples = [
        Sample(image, *size, labels=(index[name],))
        for (image, name), size in zip(listed, sizes, strict=True)
        if size
    ]
    return dataset_of(path, classes, samples)
