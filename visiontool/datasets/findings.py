"""A sample's labels in the form of predictions, to draw or score them, and the way back."""

from dataclasses import replace

import numpy as np

from visiontool.core.masks import encode_class_map
from visiontool.core.models import Card
from visiontool.core.records import Finding, Keypoint
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import area_of, box_around, mask_of

_VISIBLE = 2  # COCO's flag


def findings_of(dataset: Dataset, sample: Sample, task: str) -> list[Finding]:
    """What a perfect model would find: all with a score of 1, and no crowd among the objects."""
    names = dataset.classes
    if task in ("classify", "tag"):
        return [Finding(names[label], label, 1.0) for label in sample.labels]
    if task == "segment":
        masks = encode_class_map(sample.class_map()) if sample.class_map else {}
        return [
            Finding(names[i], i, 1.0, area=area, mask=mask) for i, (mask, area) in masks.items()
        ]
    objects = [shape for shape in sample.shapes if not shape.crowd]
    if task == "detect":
        return [Finding(names[shape.label], shape.label, 1.0, shape.box) for shape in objects]
    if task == "instances":
        size = sample.width, sample.height
        return [
            Finding(names[shape.label], shape.label, 1.0, shape.box, mask=mask_of(outline, size))
            for shape in objects
            if (outline := shape.outline)
        ]
    return [
        Finding(names[shape.label], shape.label, 1.0, shape.box, keypoints=keypoints)
        for shape in objects
        if (keypoints := _keypoints(dataset, shape))
    ]


def card_of(dataset: Dataset, keypoint_threshold: float = 0.0) -> Card:
    """That perfect model's card, from which a drawing takes its limbs."""
    limbs = Card("pose", dataset.classes, "", "", 0, 0.0, skeleton=dataset.skeleton)
    return replace(limbs, keypoints=dataset.keypoints, keypoint_threshold=keypoint_threshold)


def shape_of(found: Finding, keypoint_threshold: float) -> Shape:
    """A prediction as a label. A keypoint that scores too low is not labelled."""
    box, points = found.box or box_around(found.mask or []), None
    if found.keypoints:
        points = np.array(list(found.keypoints.values()), float)
        seen = points[:, 2] >= keypoint_threshold
        points[:, 2] = _VISIBLE
        points[~seen] = 0
    area = found.area or area_of(box)
    return Shape(found.index, box, area, outline=found.mask, keypoints=points, score=found.score)


def _keypoints(dataset: Dataset, shape: Shape) -> dict[str, Keypoint] | None:
    """A keypoint that is not labelled scores 0."""
    if shape.keypoints is None or not shape.is_posed:
        return None
    rows = zip(dataset.keypoints, shape.keypoints.tolist(), strict=True)
    return {name: (x, y, float(visibility > 0)) for name, (x, y, visibility) in rows}
