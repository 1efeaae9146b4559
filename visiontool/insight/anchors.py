"""Which anchors of a detector fired, and what its offsets made of them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from visiontool.core.geometry import ious
from visiontool.core.records import Finding
from visiontool.engines.graph import Graph
from visiontool.tasks.calibration import calibrated
from visiontool.tasks.detect.anchors import PER_CELL, STRIDES, apply_offsets
from visiontool.tasks.detect.head import AnchorHead
from visiontool.tasks.detect.results import SAME_BOX, read_boxes
from visiontool.tasks.task import Query


@dataclass(frozen=True)
class Firing:
    """An anchor whose score reached the threshold. Boxes are in the image's pixels."""

    label: str
    stride: int
    anchor: np.ndarray
    moved: np.ndarray  # by its offsets, before the later steps refine it

    @property
    def shift(self) -> np.ndarray:
        """Of the centre, in the anchor's widths and heights."""
        return (self.moved - self.anchor).reshape(2, 2).mean(0) / _size(self.anchor)

    @property
    def growth(self) -> np.ndarray:
        return _size(self.moved) / _size(self.anchor)


def fire(
    graph: Graph, pixels: Tensor, query: Query
) -> tuple[list[Firing], list[tuple[Finding, Firing]]]:
    """Every anchor that fired; and each detection, best first, with the anchor that won it."""
    [head] = graph.heads
    assert isinstance(head, AnchorHead)
    features = graph.trunk(pixels, graph.levels)
    outputs = {name: output[0].numpy() for name, output in head(features).items()}
    grid = head.grid(features)
    index, _ = head.choose(grid)
    chosen, to_image = grid.anchors[index[0]], query.view.boxes_to_image
    anchors = to_image(apply_offsets(chosen, chosen.new_zeros(4)).numpy())
    moved = to_image(grid.boxes(index).numpy())
    chances = calibrated(outputs["scores"], query.card.calibration)
    boxes = to_image(outputs["boxes"]).clip(0, [query.width, query.height] * 2)

    def firing(row: int, label: int) -> Firing:
        stride = STRIDES[int(chosen[row, 4]) // PER_CELL]
        return Firing(query.card.labels[label], stride, anchors[row], moved[row])

    def winner(found: Finding) -> Firing:
        agrees = ious(np.array(found.box), boxes) > SAME_BOX
        return firing(int((agrees + chances[:, found.index]).argmax()), found.index)

    rows = np.flatnonzero(query.wanted(chances).any(1))
    fired = [firing(row, (chances[row] * query.classes).argmax()) for row in rows.tolist()]
    findings = sorted(read_boxes(outputs, query), key=lambda found: -found.score)
    return fired, [(found, winner(found)) for found in findings[: query.top]]


def _size(box: np.ndarray) -> np.ndarray:
    return box[2:] - box[:2]
