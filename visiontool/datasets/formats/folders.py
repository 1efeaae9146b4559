"""A folder a class, with or without train, val and test folders above them."""

from functools import partial
from pathlib import Path

from visiontool.core.images import is_image_name
from visiontool.datasets.assembly import dataset_of
from visiontool.datasets.files import (
    files_in,
    images_under,
    split_called,
    split_folders,
    subfolders,
    walk,
)
from visiontool.datasets.photos import measure
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample

_PARTS_OF_OTHER_LAYOUTS = ("images", "jpegimages", "annotations")


def find(path: Path, reading: Reading) -> Splits:
    splits = {
        split: classes
        for split, folders in split_folders(path).items()
        if (classes := [each for folder in folders for each in subfolders(folder)])
    }
    # `train` beside `car` and `plane` is a class, but beside `val` and `test` alone it is a split.
    if not splits and not all(split_called(folder.name) for folder in subfolders(path)):
        splits = {WHOLE: subfolders(path)}
    return {
        split: partial(_read, path, folders, reading)
        for split, folders in splits.items()
        if not any(folder.name.lower() in _PARTS_OF_OTHER_LAYOUTS for folder in folders)
    }


def find_unlabelled(path: Path, reading: Reading) -> Splits:
    """Images and nothing else, which can be checked though they serve no task."""

    def read() -> Dataset:
        sized = zip(images, measure(images, reading), strict=True)
        return dataset_of(path, [], [Sample(image, *size) for image, size in sized if size])

    images = list(walk(path))
    return {WHOLE: read} if images and all(map(is_image_name, images)) else {}


def _read(path: Path, folders: list[Path], reading: Reading) -> Dataset:
    listed = [(image, folder.name) for folder in folders for image in images_under(folder)]
    classes = sorted({name for _, name in listed})
    index = {name: position for position, name in enumerate(classes)}
    for folder in folders:
        if folder.name not in index:
            reading.skip(folder, "the class folder holds no images")
    for home in dict.fromkeys(folder.parent for folder in folders):
        for image in filter(is_image_name, files_in(home, "")):
            reading.skip(image, "the image is in no class folder")
    sizes = measure([image for image, _ in listed], reading)
    samples = [
        Sample(image, *size, labels=(index[name],))
        for (image, name), size in zip(listed, sizes, strict=True)
        if size
    ]
    return dataset_of(path, classes, samples)
