"""COCO JSON: boxes, polygons, run-length masks and keypoints."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from visiontool.core.errors import UserError
from visiontool.datasets.assembly import dataset_of, finish_objects, sample_of, with_classes
from visiontool.datasets.coco_layout import image_paths, json_files
from visiontool.datasets.files import read_text, written_path
from visiontool.datasets.keypoints import flip_order_of, numbered_keypoints
from visiontool.datasets.photos import Size, measure
from visiontool.datasets.reading import Reading, Splits
from visiontool.datasets.samples import Dataset, Shape
from visiontool.datasets.shapes import Outline, area_of, as_text, box_around

Entry = dict[str, Any]

# What JSON of the wrong form raises when it is taken for COCO's.
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def find(path: Path, reading: Reading) -> Splits:
    found = json_files(path, reading.task)
    return {split: partial(_read, file, reading) for split, file in found.items()}


def _read(file: Path, reading: Reading) -> Dataset:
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
        for spot, label, entry in on_image[_key(image["id"])]:
            try:
                placed.append(
                    (spot, _shape(entry, label, drawn, len(keypoints) * (label in posed)))
                )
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


def _key(identifier: object) -> str:
    """7, 7.0 and "7" are one id: scripts that write COCO often mix them."""
    return str(identifier).removesuffix(".0")


def _categories(listed: list[Entry], annotations: list[Entry]) -> list[Entry]:
    """In the order of their ids, without the unused parent of all classes that Roboflow adds."""
    used = {_key(entry.get("category_id")) for entry in annotations}
    parents = {category.get("supercategory") for category in listed}
    real = [
        category
        for category in listed
        if _key(category["id"]) in used
        or not (category.get("supercategory") == "none" and category["name"] in parents)
    ]
    return sorted(real, key=lambda category: (len(_key(category["id"])), _key(category["id"])))


def _by_id(file: Path, kind: str, entries: list[Entry], reading: Reading) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if positions.setdefault(_key(entry["id"]), position) != position:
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
        image, category = _key(entry.get("image_id")), _key(entry.get("category_id"))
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
        _key(entry.get("category_id")): len(entry["keypoints"]) // 3
        for entry in annotations
        if entry.get("keypoints")
    }
    named = {
        label: [str(name) for name in category.get("keypoints") or []]
        or numbered_keypoints(counts.get(_key(category["id"]), 0), [str(category["name"])])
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


def _shape(entry: Entry, label: int, size: Size, keypoint_count: int) -> Shape:
    outline = _outline(entry.get("segmentation"), size)
    keypoints = _keypoints(entry.get("keypoints"), keypoint_count) if keypoint_count else None
    if bbox := entry.get("bbox"):
        if len(bbox) != 4:
            raise ValueError("its bbox is not four numbers: x, y, width, height")
        x, y, width, height = map(float, bbox)
        box = x, y, x + width, y + height
    elif outline:
        box = box_around(outline)
    elif keypoints is not None and keypoints[:, 2].any():
        box = box_around([keypoints[keypoints[:, 2] > 0, :2].ravel().tolist()])
    else:
        raise ValueError("it has no bbox, segmentation or keypoints")
    stated = float(entry.get("area") or 0)
    return Shape(
        label,
        box,
        stated if stated > 0 else area_of(box, outline, size),
        crowd=bool(int(entry.get("iscrowd") or 0)),
        difficult=bool(int(entry.get("difficult") or 0)),
        outline=outline,
        keypoints=keypoints,
        id=entry.get("id"),
    )


def _outline(segmentation: Any, size: Size) -> Outline | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        rle = {"size": [height, width], "counts": segmentation["counts"]}
        if isinstance(rle["counts"], str):
            return rle
        if sum(rle["counts"]) != height * width:
            raise ValueError("the runs of its mask do not add up to its size")
        return as_text(coco_mask.frPyObjects(rle, height, width))
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [list(map(float, part)) for part in parts if len(part) >= 6]  # fewer enclose nothing
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    # pycocotools allocates by a polygon's perimeter, however far outside the image that runs.
    reach = 10 * max(size)
    if not all(-reach < value < reach for polygon in polygons for value in polygon):
        raise ValueError("a polygon lies far outside the image")
    return polygons or None


def _keypoints(values: list[float] | None, count: int) -> np.ndarray:
    if not values:
        return np.zeros((count, 3))
    if len(values) != 3 * count:
        raise ValueError(f"it has {len(values)} keypoint values, where {count} need {3 * count}")
    keypoints = np.array(values, float).reshape(count, 3)
    keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    return keypoints
