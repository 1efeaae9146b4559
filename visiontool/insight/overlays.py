"""Heat maps and anchors, drawn over their image."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from visiontool.core.geometry import View, centred
from visiontool.core.images import Picture
from visiontool.core.records import Finding
from visiontool.insight.anchors import Firing
from visiontool.insight.sheets import Tile, in_colour, sheet
from visiontool.outputs.draw import draw
from visiontool.outputs.draw.canvas import Canvas, crop
from visiontool.outputs.draw.colours import INK, WHITE, Colour, colour_of

SIDE = 800  # of every overlay, so that a digit of 28 pixels can be seen too
TILE, MOST_TILES = 300, 16
MOVED = (255, 214, 10)
_HEAT_OPACITY = 0.6


def heat_overlay(
    picture: Picture, view: View, heat: np.ndarray, task: str, label: Finding
) -> np.ndarray:
    """What lies outside the view, which the network never saw, is dimmed."""
    canvas = Canvas(_at_one_size(picture))
    rect = canvas.rect_of(view.region)
    seen = crop(canvas.pixels, rect).copy()
    canvas.pixels //= 5
    if seen.size:
        smooth = cv2.resize(heat, seen.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
        blend = _HEAT_OPACITY * in_colour(smooth) + (1 - _HEAT_OPACITY) * seen
        crop(canvas.pixels, rect)[:] = blend
    return draw(replace(picture, pixels=canvas.pixels), {task: [label]}, {})


def anchor_overlay(
    picture: Picture, fired: Sequence[Firing], won: Sequence[tuple[Finding, Firing]]
) -> np.ndarray:
    """A dot for each anchor that fired, with a line to where it put its box's centre."""
    canvas = Canvas(_at_one_size(picture))
    canvas.pixels //= 2
    scale = np.tile(canvas.scale, 2)
    for _, firing in won:
        _outline(canvas, firing.anchor * scale, WHITE, 1)
    for firing in fired:
        _shift(canvas, firing.anchor * scale, firing.moved * scale, colour_of(firing.label))
    return draw(replace(picture, pixels=canvas.pixels), {"detect": [f for f, _ in won]}, {})


def offset_sheet(picture: Picture, won: Sequence[tuple[Finding, Firing]]) -> np.ndarray:
    title = "White: the anchor. Yellow: after its offsets. Thick: the refined box."
    return sheet(title, [_close_up(picture, *pair) for pair in won[:MOST_TILES]])


def _close_up(picture: Picture, found: Finding, firing: Firing) -> Tile:
    boxes = np.array([firing.anchor, firing.moved, found.box])
    bounds = *boxes[:, :2].min(0), *boxes[:, 2:].max(0)
    side = 1.15 * max(bounds[2] - bounds[0], bounds[3] - bounds[1])
    view = View(centred(bounds, side, side), TILE, TILE)
    canvas = Canvas(Picture(view.render(picture) // 3 * 2, TILE, TILE))
    anchor, moved, final = view.boxes_to_view(boxes)
    _outline(canvas, final, colour_of(found.label), 3)
    _outline(canvas, moved, MOVED, 1)
    _outline(canvas, anchor, WHITE, 1)
    _shift(canvas, anchor, moved, MOVED)
    width, height = firing.anchor[2:] - firing.anchor[:2]
    return canvas.pixels, [
        f"{found.label} {found.score:.0%}",
        f"anchor {width:.0f}x{height:.0f} at stride {firing.stride}",
        "shift {:+.2f}, {:+.2f}; scale {:.2f}, {:.2f}".format(*firing.shift, *firing.growth),
    ]


def _outline(canvas: Canvas, box: np.ndarray, colour: Colour, stroke: int) -> None:
    canvas.line(box[[0, 1, 2, 1, 2, 3, 0, 3, 0, 1]].reshape(-1, 2), colour, stroke)


def _shift(canvas: Canvas, anchor: np.ndarray, moved: np.ndarray, colour: Colour) -> None:
    start, end = (box.reshape(2, 2).mean(0) for box in (anchor, moved))
    canvas.line([start, end], colour, 1)
    canvas.dot(start, 4, INK)
    canvas.dot(start, 3, colour)


def _at_one_size(picture: Picture) -> Picture:
    scale = SIDE / max(picture.width, picture.height)
    width, height = (max(1, round(side * scale)) for side in (picture.width, picture.height))
    view = View((0, 0, picture.width, picture.height), width, height, snapped=True)
    return replace(picture, pixels=view.render(picture))
