"""Candidates into boxes: non-maximum suppression, and the way back to the image's pixels."""

import numpy as np

from visiontool.core.geometry import areas, ious, shared_areas
from visiontool.core.records import Finding
from visiontool.tasks.calibration import calibrated, uncalibrated
from visiontool.tasks.task import Outputs, Query

SAME_OBJECT = 0.55  # the IoU above which two boxes of a class are one object
SAME_BOX = 0.7  # the IoU above which a suppressed box has a say in where the object is
RIVAL = 0.8  # the IoU above which boxes of two classes are two names for one object
FAINTEST_RIVAL = 0.01  # at a threshold of 0 there are thousands of boxes, too many to pair up
NESTED, LARGE_PART = 0.85, 0.3  # the share of one box that lies in another, and their IoU


def suppress(boxes: np.ndarray, scores: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The index of each object's best box, and the weighted mean of those that agree with it."""
    left = np.argsort(-scores, kind="stable")
    overlaps = ious(boxes[:, None], boxes)
    kept = []
    while len(left):
        best = left[0]
        voters = left[overlaps[best, left] > SAME_BOX]
        votes = scores[voters].astype(float) ** 2 + 1e-12
        kept.append((best, votes @ boxes[voters] / votes.sum()))
        left = left[overlaps[best, left] <= SAME_OBJECT]
    return kept


def weaken_rivals(boxes: np.ndarray, labels: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """An object's second name, or a second box for a part of it, is likely to be a mistake."""
    rivals = chances >= FAINTEST_RIVAL
    own, theirs = boxes[:, None], boxes[rivals]
    overlaps = ious(own, theirs)
    inside = shared_areas(own, theirs) / np.minimum(areas(own), areas(theirs))
    nested = (labels[:, None] == labels[rivals]) & (inside > NESTED) & (overlaps > LARGE_PART)
    surer = chances[rivals] * (chances[rivals] > chances[:, None])
    doubts = np.maximum(overlaps > RIVAL, nested / 2) * surer
    return chances * (1 - doubts.max(1, initial=0))


def read_boxes(outputs: Outputs, query: Query) -> list[Finding]:
    card = query.card
    least = max(uncalibrated(query.threshold, card.calibration), 1e-9)
    hopeful = (outputs["scores"] >= least).any(1)
    scores, boxes = outputs["scores"][hopeful], outputs["boxes"][hopeful]
    boxes = query.view.boxes_to_image(boxes).clip(0, [query.width, query.height] * 2)
    likely = (scores >= least) & (areas(boxes.round(1)) > 0)[:, None]
    rows = []
    for label in np.flatnonzero(likely.any(0)).tolist():
        own_boxes, own_scores = boxes[likely[:, label]], scores[likely[:, label], label]
        # DETR has learned to give one box an object.
        kept = enumerate(own_boxes) if card.pretrained_head else suppress(own_boxes, own_scores)
        rows += [(label, own_scores[best], *box) for best, box in kept]
    table = np.array(rows).reshape(-1, 6)
    labels, boxes = table[:, 0].astype(int), table[:, 2:].round(1)
    chances = calibrated(table[:, 1], card.calibration)
    if not card.pretrained_head:
        chances = weaken_rivals(table[:, 2:], labels, chances)
    allowed = np.broadcast_to(query.classes, len(card.labels))[labels]
    wanted = np.flatnonzero(allowed & (chances >= query.threshold))
    return [query.finding(labels[i], chances[i], box=tuple(boxes[i].tolist())) for i in wanted]
