"""COCO's average precision and recall of masks, and the mean IoU of each true object's mask."""

from collections.abc import Iterator, Sequence

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.cocoeval import Params

from visiontool.core.geometry import ious
from visiontool.core.masks import IGNORE, encode_class_map
from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import box_around, mask_of, rectangle
from visiontool.tasks.coco_metric import Annotation, box_fields, coco_scores
from visiontool.tasks.scoring import Scores, mean

SAME_OBJECT = 0.5  # the IoU of boxes


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    scores = coco_scores(dataset, predictions, Params("segm"), _truth_fields, _found_fields)
    pairs = zip(dataset.samples, predictions, strict=True)
    scores.figures["mIoU"] = mean(iou for pair in pairs for iou in _overlaps(*pair))
    return scores


def _truth_fields(shape: Shape) -> Annotation:
    """An object that has only a box is neither rewarded nor punished."""
    if shape.outline:
        return {"segmentation": shape.outline}
    return {"segmentation": rectangle(shape.box), "difficult": True}


def _found_fields(finding: Finding) -> Annotation:
    assert finding.mask
    area = float(coco_mask.area(finding.mask))
    return box_fields(box_around(finding.mask)) | {"segmentation": finding.mask, "area": area}


def _overlaps(sample: Sample, findings: list[Finding]) -> Iterator[float]:
    """Of each true mask with that of the nearest box, of any class. Void pixels do not count."""
    assert sample.class_map
    judged = encode_class_map((sample.class_map() == IGNORE).view(np.int8)).get(0)
    boxes = np.array([found.box or box_around(found.mask or []) for found in findings])
    for shape in sample.shapes:
        if not shape.outline or shape.crowd or shape.difficult:
            continue
        nearness = ious(np.array(shape.box), boxes.reshape(-1, 4))
        if not judged or nearness.max(initial=0) < SAME_OBJECT:
            yield 0.0
            continue
        said = coco_mask.merge([findings[nearness.argmax()].mask, judged[0]], intersect=True)
        truth = mask_of(shape.outline, (sample.width, sample.height))
        yield float(coco_mask.iou([said], [truth], [False])[0, 0])
