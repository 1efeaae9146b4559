"""COCO JSON: boxes, polygons, run-length masks and keypoints."""

import json
import mmap
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.masks import decode_mask
from visiontool.datasets.assembly import dataset_of, finish_objects, sample_of, with_classes
from visiontool.datasets.files import read_text, written_path
from visiontool.datasets.formats.coco_shapes import Entry, id_text, shape_of
from visiontool.datasets.formats.locate import image_paths, label_files, only_file
from visiontool.datasets.keypoints import distinct_keypoints, flip_order_of, numbered_keypoints
from visiontool.datasets.photos import measure
from visiontool.datasets.reading import MASKED, Reading, Splits
from visiontool.datasets.samples import Dataset

# Where a split has several files, how the name of the one for a task begins, best first.
_PREFIXES = {"pose": ("person_keypoints", "keypoints")} | dict.fromkeys(
    MASKED, ("instances", "masks")
)
_NOT_OBJECTS = ("captions", "image_info", "panoptic")

# What JSON of the wrong form raises when it is taken for COCO's.
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def find(path: Path, reading: Reading) -> Splits:
    splits = label_files(path, (".json",), _is_coco)
    return {split: partial(_read, found, reading) for split, found in splits.items()}


def _is_coco(file: Path) -> bool:
    if file.name.startswith(_NOT_OBJECTS) or not file.stat().st_size:
        return False
    with file.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(rb'"(images|annotations)"\s*:\s*\[', content) is not None


def _choose(found: list[Path], task: str | None) -> Path:
    for prefix in _PREFIXES.get(task or "", ("instances", "boxes")):
        fitting = [file for file in found if file.name.startswith(prefix)]
        if len(found) > len(fitting) == 1:
            notice(f"Taking {fitting[0]}, of {len(found)} COCO files for its split.")
            return fitting[0]
    return only_file(found)


def _read(found: list[Path], reading: Reading) -> Dataset:
    file = _choose(found, reading.task)
    try:
        document = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise UserError(f"{file}:{error.lineno}: this is not JSON: {error.msg}.") from error
    if not isinstance(document, dict):
        raise UserError(f"{file} is not a COCO data set, with images, annotations and categories.")
    try:
        return _dataset(file, document, reading)
    except _MALFORMED as error:
        raise UserError(f"{file} is not a COCO data set: {_explain(error)}.") from error


def _explain(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _dataset(file: Path, document: Entry, reading: Reading) -> Dataset:
    images, annotations = document["images"], document.get("annotations") or []
    categories = _categories(document["categories"], annotations)
    for category in categories:
        if category["name"] in (None, ""):
            reading.stop(f"{file}: category {category['id']}", "it has no name")
    index = _by_id(file, "category", categories, reading)
    keypoints, skeleton, posed = _skeleton(file, categories, annotations, reading)
    on_image = _group(file, annotations, _by_id(file, "image", images, reading), index, reading)

    names = [written_path(image["file_name"]) for image in images]
    paths = image_paths(file, names, reading.images)
    places = [f"{file}: image {image['id']}" for image in images]
    sizes = measure(paths, reading, places)
    samples = []
    for image, path, place, size in zip(images, paths, places, sizes, strict=True):
        if not size:
            continue
        width, height = (int(float(image.get(side) or 0)) for side in ("width", "height"))
        drawn = (width, height) if width and height else size
        placed = []
        for spot, label, entry in on_image[id_text(image["id"])]:
            try:
                shape = shape_of(entry, label, drawn, len(keypoints) * (label in posed))
                if isinstance(shape.outline, dict) and reading.task in (*MASKED, None):
                    decode_mask(shape.outline)  # so that a damaged one fails now, and by name
                placed.append((spot, shape))
            except _MALFORMED as error:
                reading.stop(spot, _explain(error))
        sample = sample_of(path, size, placed, reading, (place, drawn))
        samples.append(replace(sample, id=image["id"]))

    dataset = replace(
        dataset_of(file, [str(category["name"]).strip() for category in categories], samples),
        keypoints=keypoints,
        skeleton=skeleton,
        flip_order=flip_order_of(keypoints),
        class_ids=[category["id"] for category in categories],
    )
    if reading.task == "pose" and posed:
        dataset = with_classes(dataset, [dataset.classes[label] for label in sorted(posed)])
    return finish_objects(dataset)


def _categories(listed: list[Entry], annotations: list[Entry]) -> list[Entry]:
    """In the order of their ids, without the unused parent of all classes that Roboflow adds."""
    used = {id_text(entry.get("category_id")) for entry in annotations}
    parents = {category.get("supercategory") for category in listed}
    real = [
        category
        for category in listed
        if id_text(category["id"]) in used
        or not (category.get("supercategory") == "none" and category["name"] in parents)
    ]
    return sorted(real, key=lambda category: (len(text := id_text(category["id"])), text))


def _by_id(file: Path, kind: str, entries: list[Entry], reading: Reading) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if positions.setdefault(id_text(entry["id"]), position) != position:
            reading.stop(f"{file}: {kind} {entry['id']}", f"another {kind} has the same id")
    return positions


def _group(
    file: Path,
    annotations: list[Entry],
    images: dict[str, int],
    labels: dict[str, int],
    reading: Reading,
) -> dict[str, list[tuple[str, int, Entry]]]:
    """The place, class and entry of each annotation, by its image."""
    on_image = defaultdict(list)
    for number, entry in enumerate(annotations, 1):
        place = f"{file}: annotation {entry.get('id', f'number {number}')}"
        image, category = id_text(entry.get("image_id")), id_text(entry.get("category_id"))
        if image not in images:
            reading.skip(place, f"its image_id, {image}, is not among the images")
        elif category not in labels:
            reading.stop(place, f"its category_id, {category}, is not among the categories")
        else:
            on_image[image].append((place, labels[category], entry))
    return on_image


def _skeleton(
    file: Path, categories: list[Entry], annotations: list[Entry], reading: Reading
) -> tuple[list[str], list[list[int]], set[int]]:
    """The names of the keypoints, the limbs, and the classes that have them."""
    counts = {
        id_text(entry.get("category_id")): len(entry["keypoints"]) // 3
        for entry in annotations
        if entry.get("keypoints")
    }
    named = {
        label: distinct_keypoints(category.get("keypoints") or [])
        or numbered_keypoints(counts.get(id_text(category["id"]), 0), [str(category["name"])])
        for label, category in enumerate(categories)
    }
    posed = [label for label, names in named.items() if names]
    if len({tuple(named[label]) for label in posed}) > 1:
        if reading.task in ("pose", None):
            note = reading.stop if reading.task else reading.skip
            note(file, "its categories have different keypoints, and a pose model learns one set")
        return [], [], set()
    if not posed or not counts:
        return [], [], set()
    names = named[posed[0]]
    limbs = [[int(a), int(b)] for a, b in categories[posed[0]].get("skeleton") or []]
    first = 0 if any(0 in limb for limb in limbs) else 1  # COCO counts from 1; some tools do not
    limbs = [[a - first, b - first] for a, b in limbs]
    return names, [limb for limb in limbs if min(limb) >= 0 and max(limb) < len(names)], set(posed)
