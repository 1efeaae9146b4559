"""COCO's figures for boxes, masks and skeletons, computed by pycocotools."""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from visiontool.core.records import Box, Finding
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.tasks.scoring import Ranking, Scores, class_indices, curve_of, mean

Annotation = dict[str, Any]


class _Evaluation(COCOeval):
    def evaluateImg(self, image: int, category: int, *limits: Any) -> dict[str, Any] | None:
        # A difficult object forgives its matches as a crowd does. It becomes one only now,
        # once its overlaps have been measured as a single object's are.
        for truth in self._gts[image, category]:
            if truth["difficult"]:
                truth["iscrowd"] = truth["ignore"] = True
        return super().evaluateImg(image, category, *limits)


def box_fields(box: Box) -> Annotation:
    x1, y1, x2, y2 = map(float, box)
    return {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}


def coco_scores(
    dataset: Dataset,
    predictions: Sequence[list[Finding]],
    params: Params,
    truth_fields: Callable[[Shape], Annotation],
    found_fields: Callable[[Finding], Annotation],
) -> Scores:
    """Score by COCO's protocol. The two functions give the fields that the task compares."""
    # Tied scores are ranked by image id, so the images are numbered in the order of their ids.
    ids = [(isinstance(sample.id, str), sample.id or 0) for sample in dataset.samples]
    order = sorted(range(len(ids)), key=ids.__getitem__)
    indices = class_indices(predictions, dataset.classes)
    truths, found = [], []
    for image, position in enumerate(order):
        for shape in dataset.samples[position].shapes:
            facts = {"area": shape.area, "iscrowd": shape.crowd, "difficult": shape.difficult}
            place = {"image_id": image, "category_id": shape.label}
            truths.append(box_fields(shape.box) | facts | truth_fields(shape) | place)
        for finding in predictions[position]:
            if finding.label in indices:
                place = {"image_id": image, "category_id": indices[finding.label]}
                found.append(found_fields(finding) | place | {"score": finding.score})

    objects = Counter(truth["image_id"] for truth in truths if not truth["iscrowd"])
    params.maxDets[-1] = max([params.maxDets[-1], *objects.values()])
    params.imgIds, params.catIds = list(range(len(order))), list(range(len(dataset.classes)))
    with redirect_stdout(io.StringIO()):
        evaluation = _Evaluation(iouType=params.iouType)
        samples = [dataset.samples[position] for position in order]
        evaluation.cocoGt, evaluation.cocoDt = _indexed(truths, samples), _indexed(found, samples)
        evaluation.params = params
        evaluation.evaluate()
        evaluation.accumulate()

    scores = Scores("AP", _summary(evaluation), {}, unit="objects", limit=params.maxDets[-1])
    scored_truths, scored_found = _outcomes(evaluation)
    for index, count in sorted(Counter(truth["category_id"] for truth in scored_truths).items()):
        name, precision = dataset.classes[index], evaluation.eval["precision"][:, :, index, 0, -1]
        figures = {"AP": mean(precision.flat), "AP50": mean(precision[0])}
        scores.per_class[name] = figures | {"count": count}
        scores.curves[name] = curve_of(precision[0])

    guesses = [(one["score"], one["right"]) for one in scored_found]
    scores.ranking = Ranking.of(guesses, len(scored_truths))
    scores.threshold = scores.ranking.best_threshold()
    scores.errors = [0.0] * len(order)
    for image, true, said in _pairs(scored_truths, scored_found, scores.threshold):
        row, column = (None if index is None else dataset.classes[index] for index in (true, said))
        scores.confusion[row, column] += 1
        scores.errors[order[image]] += true != said
    return scores


def _indexed(annotations: list[Annotation], samples: list[Sample]) -> COCO:
    for number, annotation in enumerate(annotations, 1):  # an id of 0 would read as "no match"
        annotation["id"] = number
    coco = COCO()
    images = [{"id": i, "width": s.width, "height": s.height} for i, s in enumerate(samples)]
    coco.dataset = {"annotations": annotations, "images": images}
    coco.createIndex()
    return coco


def _summary(evaluation: COCOeval) -> dict[str, float]:
    """What `summarize` gives, but at any limit on objects, and without the undefined figures."""
    params = evaluation.params
    precision = evaluation.eval["precision"][..., -1]  # overlap, recall, class, size
    recalls = evaluation.eval["recall"]  # overlap, class, size, limit
    recall = recalls[..., -1]

    def by_overlap(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        every = values[..., 0]
        return {name: every, f"{name}50": every[0], f"{name}75": every[5]}

    def by_size(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        sizes = enumerate(params.areaRngLbl)
        return {name + size[0]: values[..., index] for index, size in sizes if size != "all"}

    cells = by_overlap("AP", precision) | by_size("AP", precision)
    if params.iouType == "keypoints":
        cells |= by_overlap("AR", recall)
    else:
        cells |= {f"AR{most}": recalls[..., 0, i] for i, most in enumerate(params.maxDets)}
    cells |= by_size("AR", recall)
    defined = {name: values[values >= 0] for name, values in cells.items()}
    return {name: mean(values) for name, values in defined.items() if values.size or name == "AP"}


def _outcomes(evaluation: COCOeval) -> tuple[list[Annotation], list[Annotation]]:
    """The truths and predictions that count at an overlap of 0.5, marked with their matches."""
    truths, found = [], []
    true_by_id, found_by_id = evaluation.cocoGt.anns, evaluation.cocoDt.anns
    for result in evaluation.evalImgs:
        if result is None or result["aRng"] != evaluation.params.areaRng[0]:
            continue
        rows = zip(result["gtIds"], result["gtMatches"][0], result["gtIgnore"], strict=True)
        for number, match, ignored in rows:
            if not ignored:
                score = found_by_id[match]["score"] if match else -np.inf
                truths.append(true_by_id[number] | {"found_at": score})
        rows = zip(result["dtIds"], result["dtMatches"][0], result["dtIgnore"][0], strict=True)
        found += [
            found_by_id[n] | {"right": match > 0} for n, match, ignored in rows if not ignored
        ]
    return truths, found


def _pairs(
    truths: list[Annotation], found: list[Annotation], threshold: float
) -> Iterator[tuple[int, int | None, int | None]]:
    """Each object's image, true class and predicted class; None where it has no partner."""
    false = defaultdict(list)
    for one in found:
        if one["score"] >= threshold and not one["right"]:
            false[one["image_id"]].append(one)
    for truth in truths:
        image, true = truth["image_id"], truth["category_id"]
        if truth["found_at"] >= threshold:
            yield image, true, true
            continue
        others = [one for one in false[image] if one["category_id"] != true]
        overlaps = coco_mask.iou([one["bbox"] for one in others], [truth["bbox"]], [False])
        if others and overlaps.max() >= 0.5:
            false[image].remove(mistaken := others[overlaps.argmax()])
            yield image, true, mistaken["category_id"]
        else:
            yield image, true, None
    for image, unpaired in false.items():
        yield from ((image, None, one["category_id"]) for one in unpaired)
