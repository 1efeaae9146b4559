"""YOLO: a text file an image, of boxes, polygons or keypoints in fractions of its size."""

import re
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.datasets import files
from visiontool.datasets.assembly import dataset_of, finish_objects, sample_of, with_samples
from visiontool.datasets.formats import legend
from visiontool.datasets.formats.yolo_layout import (
    Config,
    find_config,
    found_sources,
    label_folder,
    listed_images,
    read_config,
    stated_sources,
)
from visiontool.datasets.keypoints import distinct_keypoints, flip_order_of, numbered_keypoints
from visiontool.datasets.photos import Size, measure
from visiontool.datasets.reading import Reading, Splits
from visiontool.datasets.samples import Dataset, Shape
from visiontool.datasets.shapes import area_of, box_around

_LABEL_LINE = re.compile(rb"^\W*\d[\d.]*([ \t,;]+[-\d.e]+){4}", re.MULTILINE)
_MOST_CLASSES = 30_000  # a class map holds 16 bits


def find(path: Path, reading: Reading) -> Splits:
    file = find_config(path)
    if path.is_file() and not file:
        return {}
    root = file.parent if file else path
    config = read_config(file) if file else {}
    sources = (stated_sources(file, config) if file else {}) or found_sources(root)
    if "names" not in config and not any(map(_has_labels, sources.values())):
        return {}
    homes = [root, root / "labels"]  # where a classes.txt may be
    for source in chain(*sources.values()):
        homes += [label_folder(source), source / "labels"]
    try:
        described, columns = _describe(path, config, homes)
    except (TypeError, ValueError, LookupError) as error:
        raise UserError(f"{file} does not describe a YOLO data set: {error}.") from error
    if not described.classes:
        if file or any(files.child(home, "labels") for home in (root, *files.subfolders(root))):
            raise UserError(f"{path} needs a data.yaml or a classes.txt that names its classes.")
        return {}
    return {
        split: partial(_read, root, found, described, columns, reading)
        for split, found in sources.items()
    }


def _has_labels(sources: list[Path]) -> bool:
    """Whether these images are YOLO's: a classes.txt alone is no proof, as masks have one too."""
    folders = (label_folder(source) if source.is_dir() else source.parent for source in sources)
    return any(_holds_labels(file) for folder in folders for file in files.walk(folder))


def _holds_labels(file: Path) -> bool:
    if file.suffix != ".txt" or file.name in legend.NAMES:
        return False
    with file.open("rb") as text:
        return _LABEL_LINE.search(text.read(500)) is not None


def _describe(path: Path, config: Config, homes: list[Path]) -> tuple[Dataset, int]:
    """A data set that lacks only its samples, and the numbers to a keypoint."""
    stated = config.get("names") or legend.find_legend(*homes).names
    if not isinstance(stated, list | dict):
        raise ValueError("`names` should be a list")
    pairs = stated.items() if isinstance(stated, dict) else enumerate(stated)
    names = {int(number): str(name).strip() for number, name in pairs}
    if (count := max(names, default=int(config.get("nc", 0)) - 1) + 1) > _MOST_CLASSES:
        raise ValueError(f"it has more than {_MOST_CLASSES:,} classes")
    classes = [names.get(number, str(number)) for number in range(count)]

    points, columns = map(int, config.get("kpt_shape", (0, 3)))
    if columns not in (2, 3):
        raise ValueError("`kpt_shape` should end in 2 or 3")
    named = config.get("kpt_names") or numbered_keypoints(points, classes)
    keypoints = distinct_keypoints(next(iter(named.values())) if isinstance(named, dict) else named)
    if len(keypoints) != points:
        raise ValueError(f"`kpt_names` should list {points} names")
    flip_order = list(map(int, config.get("flip_idx", ()))) or flip_order_of(keypoints)
    if flip_order and sorted(flip_order) != list(range(points)):
        raise ValueError(f"`flip_idx` should list each of the {points} keypoints once")
    empty = dataset_of(path, classes, [])
    return replace(empty, keypoints=keypoints, flip_order=flip_order), columns


def _read(
    root: Path, sources: list[Path], described: Dataset, columns: int, reading: Reading
) -> Dataset:
    places = {image: place for source in sources for place, image in listed_images(source, root)}
    folders = {folder: label_folder(folder) for folder in {image.parent for image in places}}
    label_files = [folders[image.parent] / f"{image.stem}.txt" for image in places]
    _note_orphans(sources, set(label_files), reading)
    sizes = measure(list(places), reading, list(places.values()))
    samples = []
    for image, file, size in zip(places, label_files, sizes, strict=True):
        if not size:
            continue
        placed = []
        for place, line in files.read_lines(file) if file.exists() else []:
            try:
                if not line.startswith("#"):
                    placed.append((place, _shape(_numbers(line), size, described, columns)))
            except ValueError as error:
                reading.stop(place, str(error))
        samples.append(sample_of(image, size, placed, reading))
    if reading.task and (empty := sum(not sample.shapes for sample in samples)):
        notice(
            f"{sources[0]}: {empty:,} of {len(samples):,} images are background, with no objects."
        )
    return finish_objects(with_samples(described, samples))


def _note_orphans(sources: list[Path], used: set[Path], reading: Reading) -> None:
    for source in filter(Path.is_dir, sources):
        for file in files.walk(label_folder(source)):
            if file not in used and _holds_labels(file):
                reading.stop(file, f"its image is missing from {source}")


def _numbers(line: str) -> list[float]:
    words = re.split(r",?[\s;]+" if re.search(r"[\s;]", line) else ",", line.strip(";,"))
    try:
        return [float(word.replace(",", ".")) for word in words]
    except ValueError:
        raise ValueError(f"a line should hold numbers only, not: {line[:60]}") from None


def _shape(numbers: list[float], size: Size, described: Dataset, columns: int) -> Shape:
    label, values = numbers[0], numbers[1:]
    if not (label.is_integer() and 0 <= label < len(described.classes)):
        raise ValueError(f"the class is {label:g}, not one of 0 to {len(described.classes) - 1}")
    count = len(described.keypoints)
    if not count and len(values) >= 6 and len(values) % 2 == 0:
        outline = [_in_pixels(values, size)]
        box = box_around(outline)
        return Shape(int(label), box, area_of(box, outline, size), outline=outline)
    needed = 4 + count * columns
    if len(values) not in (needed, needed + 1):  # one more is a score
        hint = "" if count or len(values) < 6 else " (for keypoints, give data.yaml a kpt_shape)"
        raise ValueError(f"the line has {len(numbers)} numbers, where {needed + 1} belong{hint}")
    x, y, width, height = _in_pixels(values[:4], size)
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    keypoints = _keypoints(np.reshape(values[4:needed], (count, columns)), size) if count else None
    return Shape(int(label), box, area_of(box), keypoints=keypoints)


def _in_pixels(values: list[float], size: Size) -> list[float]:
    if not all(-1 < value < 2 for value in values):
        raise ValueError("coordinates should be fractions of the image's size, from 0 to 1")
    return [value * size[position % 2] for position, value in enumerate(values)]


def _keypoints(rows: np.ndarray, size: Size) -> np.ndarray:
    """Without a column for visibility, a keypoint at the origin or before it is not labelled."""
    placed = (rows[:, :2].min(axis=1) >= 0) & (rows[:, :2].max(axis=1) > 0)
    visibility: np.ndarray = rows[:, 2] if rows.shape[1] == 3 else np.where(placed, 2, 0)
    labelled = visibility > 0
    keypoints = np.zeros((len(rows), 3))
    pixels = _in_pixels(rows[labelled, :2].ravel().tolist(), size)
    keypoints[labelled] = np.column_stack([np.reshape(pixels, (-1, 2)), visibility[labelled]])
    return keypoints
