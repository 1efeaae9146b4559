"""Images beside mask files of the same names."""

import re
from functools import partial
from pathlib import Path

from visiontool.datasets.assembly import dataset_of
from visiontool.datasets.files import child, images_under, split_folders, split_within, subfolders
from visiontool.datasets.formats.class_maps import add_class_maps
from visiontool.datasets.formats.legend import find_legend
from visiontool.datasets.photos import measure
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample

_IMAGES = ("images", "image", "imgs", "img", "img_dir", "jpegimages")
_MASKS = ("masks", "mask", "segmentationclass", "ann_dir", "annotations", "labels", "gt")
_SUFFIX = re.compile(r"[_.-](mask|label|seg|segmentation|gt|l)$", re.IGNORECASE)

Pair = tuple[Path, Path]  # a folder of images and the folder of their masks, which may be the same


def find(path: Path, reading: Reading) -> Splits:
    splits: dict[str, list[Pair]] = {}
    if pair := _pair_in(path, reading.images):
        images, masks = map(split_folders, pair)
        for split in filter(images.__contains__, masks):
            splits[split] = list(zip(images[split], masks[split], strict=False))
        splits = splits or {WHOLE: [pair]}
    else:
        for split, folders in split_folders(path).items():
            if pairs := list(filter(None, map(_pair_in, folders))):
                splits[split] = pairs
    splits = splits or _prefixed_pairs(path)
    return {split: partial(_read, path, pairs, reading) for split, pairs in splits.items()}


def _prefixed_pairs(path: Path) -> dict[str, list[Pair]]:
    """Folders such as `train_images` beside `train_masks`."""
    splits: dict[str, list[Pair]] = {}
    for folder in subfolders(path):
        if named := re.fullmatch(r"(.+[_ -])images?", folder.name.lower()):
            masks = child(path, *(named[1] + name for name in _MASKS))
            if masks and images_under(masks):
                splits.setdefault(split_within(named[1]) or WHOLE, []).append((folder, masks))
    return splits


def _pair_in(folder: Path, images: Path | None = None) -> Pair | None:
    images = images or child(folder, *_IMAGES)
    for masks in filter(None, (child(folder, name) for name in _MASKS)):
        if images and images_under(masks):
            return images, masks
    return (folder, folder) if any(folder.glob("*_mask.png")) else None


def _read(path: Path, pairs: list[Pair], reading: Reading) -> Dataset:
    matched = [match for pair in pairs for match in _match(*pair, reading)]
    sizes = measure([image for image, _ in matched], reading)
    whole = [
        (Sample(image, *s), mask) for (image, mask), s in zip(matched, sizes, strict=True) if s
    ]
    masks = pairs[0][1]
    legend = find_legend(path, masks, masks.parent)
    samples = [sample for sample, _ in whole]
    return dataset_of(path, *add_class_maps(samples, [mask for _, mask in whole], legend, reading))


def _match(images: Path, masks: Path, reading: Reading) -> list[tuple[Path, Path]]:
    """Pair `a.jpg` with `a.png`, `a.jpg.png` or `a_mask.png`."""
    photos, drawn = images_under(images), images_under(masks)
    if images == masks:
        drawn = [file for file in drawn if _SUFFIX.search(file.stem)]
        photos = [file for file in photos if not _SUFFIX.search(file.stem)]
    stems = {str(mask.relative_to(masks).with_suffix("")): mask for mask in drawn}
    by_name = {_SUFFIX.sub("", stem): mask for stem, mask in stems.items()} | stems
    matched = []
    for photo in photos:
        name = photo.relative_to(images)
        if mask := by_name.get(str(name)) or by_name.get(str(name.with_suffix(""))):
            matched.append((photo, mask))
        else:
            reading.skip(photo, f"the image has no mask in {masks}")
    for mask in sorted(set(drawn) - {mask for _, mask in matched}):
        reading.stop(mask, f"its image is missing from {images}")
    return matched
