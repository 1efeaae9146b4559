"""Labels as a view shows them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visiontool.core.geometry import areas, moved_boxes
from visiontool.tasks.head import Example

LEAST_VISIBLE = 0.15  # the share of an object that a crop must keep for it to count


class Visible(NamedTuple):
    """The objects in some views, a row each."""

    images: np.ndarray  # the position of each one's view, in rising order
    boxes: np.ndarray  # in that view's pixels
    labels: np.ndarray
    chances: np.ndarray  # that each is real: 1, unless a model labelled it


def visible_objects(
    examples: Sequence[Example], crowds: bool = False, least: float = LEAST_VISIBLE
) -> Visible:
    """Of a whole batch at once: NumPy's calls for each example would outlast a GPU's step."""
    rows = [
        (image, shape.label, (example.sample.chances and shape.score) or 1, *shape.box)
        for image, example in enumerate(examples)
        for shape in example.sample.shapes
        if crowds or not shape.crowd
    ]
    table = np.array(rows, float).reshape(-1, 7)
    images, labels = table[:, :2].T.astype(np.int64)
    views = [example.view for example in examples]
    whole = moved_boxes(np.array([view.matrix for view in views])[images], table[:, 3:])
    boxes = whole.clip(0, np.array([(view.width, view.height) * 2 for view in views])[images])
    kept = areas(boxes) > least * areas(whole)
    return Visible(
        images[kept],
        boxes[kept].astype(np.float32),
        labels[kept],
        table[kept, 2].astype(np.float32),
    )


def label_chances(example: Example) -> np.ndarray:
    """A number a class: 1 for the sample's labels, or the chances that a model gave them."""
    sample, chances = example.sample, np.zeros(len(example.labelled), np.float32)
    given = sample.chances or dict.fromkeys(sample.labels, 1.0)
    chances[list(given)] = list(given.values())
    return chances
