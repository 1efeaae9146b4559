"""Predictions in COCO's forms: a list of results, or a whole annotation file with scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pycocotools import mask as coco_mask

from visiontool.core.errors import UserError
from visiontool.core.records import Finding
from visiontool.datasets.formats.coco_shapes import Entry, id_text
from visiontool.datasets.reading import MASKED
from visiontool.datasets.samples import Dataset, Sample
from visiontool.evaluate.entries import checked, compressed, located, numbers
from visiontool.evaluate.notices import examples, warn_of
from visiontool.evaluate.pairing import positions_by_name

Category = tuple[str, int, Sequence[str]]  # its label, its index, its keypoints' names


def read_results(
    path: Path, results: list[Entry], dataset: Dataset, task: str
) -> list[list[Finding]]:
    """A list of results, whose ids are the data set's own."""
    if dataset.class_ids is None:
        raise UserError(
            f"{path} names images and classes by COCO ids, which {dataset.name} does not have. "
            "Give the COCO JSON that the ids come from as the data set."
        )
    positions = {id_text(sample.id): [index] for index, sample in enumerate(dataset.samples)}
    categories = {
        id_text(number): (dataset.classes[index], index, dataset.keypoints)
        for index, number in enumerate(dataset.class_ids)
    }
    for key, known in ("image_id", positions), ("category_id", categories):
        with located(str(path)):
            used = dict.fromkeys(id_text(result[key]) for result in results)
        strangers = [number for number in used if number not in known]
        if len(strangers) == len(used):
            raise UserError(
                f"No {key} in {path} ({examples(used)}) is one of {dataset.name} "
                f"({examples(known)}). Give the data set that the predictions were made for."
            )
        warn_of(f"Left out, as the data set has no such {key}", strangers)
    return _collect(path, results, positions, categories, dataset, task)


def read_annotations(path: Path, coco: Entry, dataset: Dataset, task: str) -> list[list[Finding]]:
    """A whole file, whose ids are its own: images and classes are matched by their names."""
    with located(str(path)):
        names = {id_text(image["id"]): str(image["file_name"]) for image in coco["images"]}
        categories = {
            id_text(one["id"]): (one["name"], index, one.get("keypoints") or dataset.keypoints)
            for index, one in enumerate(coco["categories"])
        }
        entries = [{"score": 1} | one for one in coco["annotations"] if _is_prediction(one, task)]
    by_name = positions_by_name(path, names.values(), dataset)
    positions = {number: by_name.get(name, []) for number, name in names.items()}
    return _collect(path, entries, positions, categories, dataset, task)


def _is_prediction(annotation: Entry, task: str) -> bool:
    """Annotation files also list objects that have no skeleton or no outline."""
    if task == "pose":
        return any(annotation.get("keypoints") or ())
    return task not in MASKED or bool(annotation.get("segmentation"))


def _collect(
    path: Path,
    entries: list[Entry],
    positions: Mapping[str, list[int]],
    categories: Mapping[str, Category],
    dataset: Dataset,
    task: str,
) -> list[list[Finding]]:
    predictions: list[list[Finding]] = [[] for _ in dataset.samples]
    for number, entry in enumerate(entries, 1):
        with located(f"{path}, prediction {number}"):
            if category := categories.get(id_text(entry["category_id"])):
                for position in positions.get(id_text(entry["image_id"]), []):
                    sample = dataset.samples[position]
                    predictions[position].append(_finding(entry, category, sample, task))
    return predictions


def _finding(entry: Entry, category: Category, sample: Sample, task: str) -> Finding:
    label, index, names = category
    score = entry.get("score", 1) if task == "segment" else entry["score"]
    finding = Finding(label, index, score, mask=entry.get("segmentation"))
    bbox, area = entry.get("bbox"), None
    if task == "detect" and not bbox and finding.mask:
        mask = compressed(finding.mask, sample)
        bbox, area = coco_mask.toBbox(mask).tolist(), int(coco_mask.area(mask))
    if bbox:
        x, y, width, height = numbers(bbox, 4, "a bbox")
        finding = replace(finding, box=(x, y, x + width, y + height))
    if task == "pose" and entry.get("keypoints"):
        flat = numbers(entry["keypoints"], 3 * len(names), "keypoints")
        points = {name: flat[3 * i : 3 * i + 3] for i, name in enumerate(names)}
        finding = replace(finding, keypoints=points)
    return replace(checked(finding, task, sample), area=area)
