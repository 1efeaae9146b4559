"""Candidates into boxes: non-maximum suppression, and the way back to the image's pixels."""

import numpy as np

from visiontool.core.geometry import areas, ious
from visiontool.core.records import Finding
from visiontool.tasks.calibration import calibrated, uncalibrated
from visiontool.tasks.task import Outputs, Query

SAME_OBJECT = 0.55  # the IoU above which two boxes of a class are one object
SAME_BOX = 0.7  # the IoU above which a suppressed box has a say in where the object is


def suppress(boxes: np.ndarray, scores: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The index of each object's best box, and the weighted mean of those that agree with it."""
    left = np.argsort(-scores, kind="stable")
    kept = []
    while len(left):
        best = left[0]
        overlaps = ious(boxes[best], boxes[left])
        voters = left[overlaps > SAME_BOX]
        votes = scores[voters].astype(float) ** 2 + 1e-12
        kept.append((best, votes @ boxes[voters] / votes.sum()))
        left = left[overlaps <= SAME_OBJECT]
    return kept


def read_boxes(outputs: Outputs, query: Query) -> list[Finding]:
    boxes = query.view.boxes_to_image(outputs["boxes"]).clip(0, [query.width, query.height] * 2)
    scores = outputs["scores"]
    least = max(uncalibrated(query.threshold, query.card.calibration), 1e-9)
    wanted = (scores >= least) & query.classes & (areas(boxes.round(1)) > 0)[:, None]
    found = []
    for label in np.flatnonzero(wanted.any(0)).tolist():
        own_boxes, own_scores = boxes[wanted[:, label]], scores[wanted[:, label], label]
        # DETR has learned to give one box an object.
        kept = (
            enumerate(own_boxes) if query.card.pretrained_head else suppress(own_boxes, own_scores)
        )
        for best, box in kept:
            score = float(calibrated(own_scores[best], query.card.calibration))
            found.append(query.finding(label, score, box=tuple(box.round(1).tolist())))
    return found
