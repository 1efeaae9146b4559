"""One image's labels in the terms of COCO, YOLO and Pascal VOC. Nothing here touches a file."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np
import yaml

from visiontool.core.masks import decode_mask
from visiontool.datasets.formats.voc import CORNERS
from visiontool.datasets.samples import Sample, Shape
from visiontool.datasets.shapes import Outline, rectangle

Id = int | str


def _plain(value: float) -> float:
    """Without the noise of arithmetic, and as an integer where it is one."""
    rounded = round(float(value), 4)
    return int(rounded) if rounded.is_integer() else rounded


def coco_image(sample: Sample, image_id: Id, file_name: str) -> dict[str, Any]:
    return {"id": image_id, "file_name": file_name, "width": sample.width, "height": sample.height}


def coco_annotation(
    shape: Shape, annotation_id: Id, image_id: Id, category_id: Id
) -> dict[str, Any]:
    x1, y1, x2, y2 = shape.box
    outline = shape.outline or []
    if isinstance(outline, list):
        outline = [list(map(_plain, polygon)) for polygon in outline]
    entry = {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [_plain(value) for value in (x1, y1, x2 - x1, y2 - y1)],
        "area": _plain(shape.area),
        "iscrowd": int(shape.crowd),
        "segmentation": outline,
    }
    if shape.keypoints is not None:
        entry["keypoints"] = list(map(_plain, shape.keypoints.ravel()))
        entry["num_keypoints"] = int(np.count_nonzero(shape.keypoints[:, 2]))
    if shape.difficult:
        entry["difficult"] = 1
    return entry if shape.score is None else entry | {"score": shape.score}


def coco_categories(
    classes: Sequence[str],
    ids: Sequence[Id] | None = None,
    keypoints: Sequence[str] = (),
    skeleton: Sequence[Sequence[int]] = (),
) -> list[dict[str, Any]]:
    """Without `ids`, categories count from 1. `skeleton` counts from 0, as in a Dataset."""
    limbs = [[start + 1, end + 1] for start, end in skeleton]
    posed = {"keypoints": list(keypoints), "skeleton": limbs} if keypoints else {}
    numbered = zip(ids or range(1, len(classes) + 1), classes, strict=True)
    return [{"id": number, "name": name, "supercategory": ""} | posed for number, name in numbered]


def yolo_text(sample: Sample) -> str:
    """A line an object, with no score, since importers refuse the extra column.

    A line holds a box with keypoints, or a polygon, or a box. One file cannot mix polygons
    with boxes, so beside polygons a box is written as a rectangle.
    """
    size = np.array([sample.width, sample.height])
    outlined = any(shape.outline for shape in sample.shapes)
    lines = []
    for shape in sample.shapes:
        start, end = (np.reshape(shape.box, (2, 2)) / size).clip(0, 1)
        values = np.concatenate([(start + end) / 2, end - start])
        if shape.keypoints is not None:
            points = shape.keypoints / [*size, 1]
            shown = (points[:, 2] > 0) & (abs(points[:, :2] - 0.5) <= 0.5).all(axis=1)
            values = np.concatenate([values, np.where(shown[:, None], points, 0).ravel()])
        elif outlined:
            rings = polygons_of(shape.outline or []) or rectangle(shape.box)
            values = (_one_ring(rings) / size).clip(0, 1).ravel()
        numbers = (f"{value:.6f}".rstrip("0").rstrip(".") for value in values)
        lines.append(f"{shape.label} {' '.join(numbers)}\n")
    return "".join(lines)


def polygons_of(outline: Outline) -> list[list[float]]:
    """A mask's outer contours, along the edges of its pixels. Holes are filled."""
    if isinstance(outline, list):
        return outline
    # Contours pass through the centres of pixels, and a pixel's corners are what should be traced.
    padded = np.pad(decode_mask(outline), 1).view(np.uint8)
    doubled = padded.repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = ((contour.reshape(-1, 2) + 1) // 2 - 1 for contour in contours)
    return [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)].ravel().tolist() for ring in rings]


def _one_ring(polygons: list[list[float]]) -> np.ndarray:
    """Join the parts by going out and back along one line, which encloses nothing."""
    first, *others = (np.reshape(polygon, (-1, 2)) for polygon in polygons)
    if not others:
        return first
    closed = [np.concatenate([ring, ring[:1]]) for ring in (first, *others)]
    return np.concatenate(closed + [ring[:1] for ring in reversed(others[:-1])])


def yolo_yaml(
    classes: Sequence[str],
    splits: Mapping[str, str],
    keypoints: Sequence[str] = (),
    flip_order: Sequence[int] | None = None,
) -> str:
    """data.yaml. `splits` gives each split's folder of images, from where the file will be."""
    document: dict[str, Any] = {**splits, "nc": len(classes), "names": dict(enumerate(classes))}
    if keypoints:
        document["kpt_shape"] = [len(keypoints), 3]
        document["kpt_names"] = {label: list(keypoints) for label in range(len(classes))}
    if keypoints and flip_order:
        document["flip_idx"] = list(flip_order)
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)


def voc_text(sample: Sample, classes: Sequence[str], file_name: str | None = None) -> str:
    """Corners are written as they are, with no shift by one. A crowd is marked difficult."""
    root = Element("annotation")
    _add(root, filename=file_name or sample.path.name)
    _add(SubElement(root, "size"), width=sample.width, height=sample.height, depth=3)
    _add(root, segmented=0)
    for shape in sample.shapes:
        item = SubElement(root, "object")
        difficult = int(shape.difficult or shape.crowd)
        _add(item, name=classes[shape.label], pose="Unspecified", truncated=0, difficult=difficult)
        if shape.score is not None:
            _add(item, score=shape.score)
        _add(SubElement(item, "bndbox"), **dict(zip(CORNERS, map(_plain, shape.box), strict=True)))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _add(parent: Element, **values: object) -> None:
    for tag, value in values.items():
        # XML has no way to spell control characters, or the bytes of a name that is not Unicode.
        SubElement(parent, tag).text = re.sub(r"[\0-\x1f\ud800-\udfff]", "\ufffd", str(value))
