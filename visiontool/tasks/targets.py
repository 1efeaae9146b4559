"""Labels as a view shows them."""

import numpy as np

from visiontool.core.geometry import areas
from visiontool.tasks.head import Example

LEAST_VISIBLE = 0.15  # the share of an object that a crop must keep for it to count


def visible_boxes(example: Example, crowds: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of the objects in view, in its pixels, and their labels."""
    view, shapes = example.view, [s for s in example.sample.shapes if crowds or not s.crowd]
    whole = view.boxes_to_view(np.array([shape.box for shape in shapes]))
    boxes = whole.clip(0, [view.width, view.height] * 2)
    kept = areas(boxes) > LEAST_VISIBLE * areas(whole)
    return boxes[kept].astype(np.float32), np.array([s.label for s in shapes], np.int64)[kept]
