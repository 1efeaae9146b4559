"""Which of a file's paths name which of a data set's images."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from pathlib import Path, PureWindowsPath

from visiontool.core.errors import UserError
from visiontool.datasets.samples import Dataset
from visiontool.evaluate.entries import located
from visiontool.evaluate.notices import examples, warn_of


def positions_by_name(file: Path, names: Collection[str], dataset: Dataset) -> dict[str, list[int]]:
    """The samples that each path in a predictions file stands for. Reports those left over."""
    images = [sample.path for sample in dataset.samples]
    with located(str(file)):
        pairs = pair_paths(images, names)
    if names and not pairs:
        raise UserError(
            f"No path in {file} ({examples(names, 2)}) names just one image of {dataset.name} "
            f"({examples(images, 2)}). Check the data set and --split."
        )
    positions = defaultdict(list)
    for position, image in enumerate(images):
        if image in pairs:
            positions[pairs[image]].append(position)
    lacking = [image for image in images if image not in pairs]
    warn_of("Images missing from the predictions count as nothing found", lacking)
    warn_of("Predictions for other images are left out", [n for n in names if n not in positions])
    copies = [n for image, n in pairs.items() if _exists(n) and not image.samefile(n)]
    warn_of("Other files with the same path endings are taken for copies of the images", copies)
    return positions


def pair_paths(images: Iterable[Path], names: Iterable[str]) -> dict[Path, str]:
    """The name of each image that has one: the same file, or else a path with the same ending.

    Predictions made in another folder or on another machine share only endings with the data
    set. An ending counts only if just one image and just one name have it.
    """
    images, names = set(images), set(names)
    pairs: dict[Path, str] = {}
    for locate in os.path.abspath, os.path.realpath:
        _add_pairs(pairs, {i: locate(i) for i in images}, {name: locate(name) for name in names})
    if pairs:  # the paths hold here, so the name of some other file here is that other image's
        names = {name for name in names if not _exists(name)} | set(pairs.values())

    image_parts = {image: image.absolute().parts for image in images}
    name_parts = {name: PureWindowsPath(name).parts for name in names}  # splits at / and at \
    length = max(map(len, name_parts.values()), default=0)
    while length and len(pairs) < len(images):
        image_endings = {image: parts[-length:] for image, parts in image_parts.items()}
        _add_pairs(pairs, image_endings, {n: parts[-length:] for n, parts in name_parts.items()})
        length -= 1
    return pairs


def _exists(name: str) -> bool:
    return os.access(name, os.F_OK)  # unlike Path.exists, it does not raise in a closed folder


def _add_pairs(
    pairs: dict[Path, str], images: Mapping[Path, Hashable], names: Mapping[str, Hashable]
) -> None:
    """Pair each free image with a free name, where the two have a key that no other has."""
    image_uses, name_uses = Counter(images.values()), Counter(names.values())
    taken = set(pairs.values())
    free = {key: name for name, key in names.items() if name not in taken}
    for image, key in images.items():
        if key in free and image_uses[key] == name_uses[key] == 1:
            pairs.setdefault(image, free[key])
