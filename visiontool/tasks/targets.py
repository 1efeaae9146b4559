"""Labels as a view shows them."""

from typing import NamedTuple

import numpy as np

from visiontool.core.geometry import areas
from visiontool.tasks.head import Example

LEAST_VISIBLE = 0.15  # the share of an object that a crop must keep for it to count


class Visible(NamedTuple):
    """The objects in a view."""

    boxes: np.ndarray  # in its pixels
    labels: np.ndarray
    chances: np.ndarray  # that each is real: 1, unless a model labelled it


def visible_objects(
    example: Example, crowds: bool = False, least: float = LEAST_VISIBLE
) -> Visible:
    view, shapes = example.view, [s for s in example.sample.shapes if crowds or not s.crowd]
    whole = view.boxes_to_view(np.array([shape.box for shape in shapes]))
    boxes = whole.clip(0, [view.width, view.height] * 2)
    kept = areas(boxes) > least * areas(whole)
    labels = np.array([shape.label for shape in shapes], np.int64)
    chances = np.array([(example.sample.chances and s.score) or 1 for s in shapes], np.float32)
    return Visible(boxes[kept].astype(np.float32), labels[kept], chances[kept])


def label_chances(example: Example) -> np.ndarray:
    """A number a class: 1 for the sample's labels, or the chances that a model gave them."""
    sample, chances = example.sample, np.zeros(len(example.labelled), np.float32)
    given = sample.chances or dict.fromkeys(sample.labels, 1.0)
    chances[list(given)] = list(given.values())
    return chances
