"""Writing a data set's objects again as COCO, YOLO or Pascal VOC."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from visiontool.core.console import notice, track
from visiontool.core.errors import UserError
from visiontool.core.files import atomic
from visiontool.datasets import files, writing
from visiontool.datasets.assembly import all_classes, with_classes
from visiontool.datasets.reading import WHOLE
from visiontool.datasets.samples import Dataset, Sample

Parts = dict[str, Dataset]  # by split
Files = Iterator[tuple[Path, str | Path]]  # each file to write, with its text or its original


def write_dataset(parts: Parts, source: Path, target: str, output: Path, overwrite: bool) -> None:
    """Write a folder with copies of the images or, for an output named *.json, that file alone."""
    if not any("detect" in part.tasks for part in parts.values()):
        raise UserError(f"{source} has no boxes, polygons or keypoints to convert.")
    _protect(parts, source, output, overwrite)
    if output.suffix.lower() == ".json":
        _write_json(parts, target, output)
        return
    # Splits share one list of classes, except for COCO files that have ids of their own.
    if target != "coco" or not any(part.class_ids for part in parts.values()):
        classes = all_classes(parts.values())
        parts = {split: with_classes(part, classes) for split, part in parts.items()}
    _write_folder({"coco": _coco, "yolo": _yolo, "voc": _voc}[target](parts), output)


def _protect(parts: Parts, source: Path, output: Path, overwrite: bool) -> None:
    if not output.exists():
        return
    place = output.resolve()
    inputs = [source, *(Path(part.name) for part in parts.values())]
    inputs += [sample.path for part in parts.values() for sample in part.samples]
    for path in inputs:
        # A link in the output would be lost as surely as the file that one points to.
        if path.resolve().is_relative_to(place) or path.parent.resolve().is_relative_to(place):
            raise UserError(f"Writing to {output} could replace {path}: choose another --output.")
    if output.is_dir() == (output.suffix.lower() == ".json"):
        raise UserError(f"{output} is in the way: only a name that ends in .json can be a file.")
    if not overwrite and (output.is_file() or any(output.iterdir())):
        raise UserError(f"{output} already exists: choose another --output, or add --overwrite.")


def _write_json(parts: Parts, target: str, output: Path) -> None:
    if target != "coco":
        raise UserError(f"A {target} data set is a folder, so --output cannot end in .json.")
    if len(parts) > 1:
        choices = ", ".join(parts)
        raise UserError(
            f"A COCO file holds one split: give --split ({choices}), or write a folder."
        )
    (part,) = parts.values()
    with atomic(output) as scratch:
        scratch.write_text(coco_text(part, _relative_names(part)), "utf-8")
    root = files.common_folder(sample.path for sample in part.samples)
    notice(f"The images stay where they are: read {output} with --images {root}")


def _write_folder(contents: Files, output: Path) -> None:
    """What was there is replaced only once everything new has been written."""
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=output) as scratch:
        new = Path(scratch, "new")
        for name, content in track(contents, "Writing"):
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, new / name)
            else:
                (new / name).write_text(content, "utf-8", "backslashreplace")
        for entry in list(new.iterdir()):
            if files.exists(old := output / entry.name):
                old.rename(Path(scratch, entry.name))
            entry.rename(old)


def _folder(split: str) -> str:
    return "" if split == WHOLE else split


def _relative_names(part: Dataset) -> list[str]:
    root = files.common_folder(sample.path for sample in part.samples)
    return [files.absolute(sample.path).relative_to(root).as_posix() for sample in part.samples]


def _named(samples: Sequence[Sample]) -> Iterator[tuple[Sample, Path]]:
    names = files.distinct_names([sample.path for sample in samples])
    return zip(samples, map(Path, names), strict=True)


def _coco(parts: Parts) -> Files:
    for split, part in parts.items():
        names = _relative_names(part)
        for sample, name in zip(part.samples, names, strict=True):
            yield Path("images", _folder(split), name), sample.path
        stem = "instances" if split == WHOLE else f"instances_{split}"
        yield Path("annotations", f"{stem}.json"), coco_text(part, names)


def coco_text(part: Dataset, names: list[str]) -> str:
    categories = writing.coco_categories(part.classes, part.class_ids)
    posed = writing.coco_categories(part.classes, part.class_ids, part.keypoints, part.skeleton)
    shape_ids = _ids([shape.id for sample in part.samples for shape in sample.shapes])
    image_ids = _ids([sample.id for sample in part.samples])
    images, annotations = [], []
    for sample, image_id, name in zip(part.samples, image_ids, names, strict=False):
        images.append(writing.coco_image(sample, image_id, name))
        for shape in sample.shapes:
            category_id = categories[shape.label]["id"]
            annotations.append(
                writing.coco_annotation(shape, next(shape_ids), image_id, category_id)
            )
            if shape.keypoints is not None:
                categories[shape.label] = posed[shape.label]
    lists = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps({"info": {}, "licenses": []} | lists) + "\n"


def _ids(stated: list[writing.Id | None]) -> Iterator[writing.Id]:
    """The set's own where each thing has a distinct one, or else numbers from 1."""
    known = [identifier for identifier in stated if identifier is not None]
    return iter(known) if len(set(known)) == len(stated) else count(1)


def _yolo(parts: Parts) -> Files:
    first = max(parts.values(), key=lambda part: len(part.keypoints))
    blank = np.zeros((len(first.keypoints), 3)) if first.keypoints else None
    for split, part in parts.items():
        for sample, name in _named(part.samples):
            # A crowd would be learned as one object; and with a kpt_shape, every line needs them.
            shapes = tuple(
                shape if shape.keypoints is not None else replace(shape, keypoints=blank)
                for shape in sample.shapes
                if not shape.crowd
            )
            text = writing.yolo_text(replace(sample, shapes=shapes))
            yield Path("images", _folder(split), name), sample.path
            yield Path("labels", _folder(split), f"{name.stem}.txt"), text
    splits = {split: f"images/{split}" for split in parts}
    if WHOLE in parts:
        splits = {"train": "images", "val": "images"}
    yield (
        Path("data.yaml"),
        writing.yolo_yaml(first.classes, splits, first.keypoints, first.flip_order),
    )


def _voc(parts: Parts) -> Files:
    classes = next(iter(parts.values())).classes
    named = _named([sample for part in parts.values() for sample in part.samples])
    for split, part in parts.items():
        stems = []
        for sample, name in islice(named, len(part.samples)):
            stems.append(name.stem)
            yield "JPEGImages" / name, sample.path
            yield (
                Path("Annotations", f"{name.stem}.xml"),
                writing.voc_text(sample, classes, name.name),
            )
        # Even a set with no splits gets a list, so that an older set's lists are replaced.
        yield Path("ImageSets/Main", f"{split}.txt"), "".join(f"{stem}\n" for stem in stems)
    yield Path("classes.txt"), "".join(f"{name}\n" for name in classes)
