"""COCO's average precision and recall of boxes."""

from collections.abc import Sequence

from pycocotools.cocoeval import Params

from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset
from visiontool.tasks.coco_metric import Annotation, box_fields, coco_scores
from visiontool.tasks.scoring import Scores


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    return coco_scores(dataset, predictions, Params("bbox"), lambda shape: {}, _found_fields)


def _found_fields(finding: Finding) -> Annotation:
    assert finding.box is not None
    return box_fields(finding.box) | ({} if finding.area is None else {"area": finding.area})
