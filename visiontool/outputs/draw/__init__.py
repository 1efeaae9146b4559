"""An image with its findings drawn on it. Drawing sees results, never a network."""

from collections.abc import Mapping

import numpy as np

from visiontool.core.images import Picture
from visiontool.core.models import Card
from visiontool.core.records import Finding, Results
from visiontool.outputs.draw.canvas import Canvas, area, overlap
from visiontool.outputs.draw.colours import colour_of
from visiontool.outputs.draw.labels import Target, draw_chips, draw_panel
from visiontool.outputs.draw.shapes import draw_mask, draw_skeleton

_SAME_OBJECT = 0.7  # intersection over union


def draw(picture: Picture, results: Results, cards: Mapping[str, Card]) -> np.ndarray:
    """A copy of `picture.pixels` with the findings on it. A key needs a card only for limbs."""
    canvas = Canvas(picture)
    findings = [finding for found in results.values() for finding in found]
    boxes = _boxes(canvas, findings)
    targets = list(boxes)

    for finding in findings:
        if finding.mask and (spot := draw_mask(canvas, finding.mask, colour_of(finding.label))):
            named = any(b.finding.label == finding.label and overlap(b.rect, spot) for b in boxes)
            if not named:
                targets.append(Target(finding, spot))
    for box in sorted(boxes, key=lambda box: box.finding.score):
        canvas.frame(box.rect, colour_of(box.finding.label))
    in_sight = [target.rect for target in targets]
    for key, found in results.items():
        for finding in found:
            if finding.keypoints:
                in_sight += draw_skeleton(canvas, finding.keypoints, cards.get(key))

    general = {key: found for key, found in results.items() if found and not is_located(found[0])}
    panel = draw_panel(canvas, general, in_sight) if general else None
    draw_chips(canvas, targets, panel)
    return canvas.pixels


def is_located(finding: Finding) -> bool:
    """Whether it has a place in the image, as those of classify and tag have not."""
    return bool(finding.box or finding.mask or finding.keypoints)


def _boxes(canvas: Canvas, findings: list[Finding]) -> list[Target]:
    """The boxes to draw. That of a mask or skeleton is left out where a detection repeats it."""
    boxes = [Target(finding, canvas.rect_of(finding.box)) for finding in findings if finding.box]
    detections = [box for box in boxes if not (box.finding.mask or box.finding.keypoints)]
    others = [box for box in boxes if box.finding.mask or box.finding.keypoints]
    return detections + [a for a in others if not any(_same_object(a, b) for b in detections)]


def _same_object(a: Target, b: Target) -> bool:
    shared = overlap(a.rect, b.rect)
    union = area(a.rect) + area(b.rect) - shared
    return a.finding.label == b.finding.label and shared >= _SAME_OBJECT * union
