"""A crop's logits into a run-length mask at the image's size."""

import cv2
import numpy as np

from visiontool.core.geometry import warp
from visiontool.core.masks import encode_patch
from visiontool.core.records import Finding
from visiontool.tasks.task import Outputs, Query

STRIDE = 2  # of the logits
SPECK = 0.03  # of the mask's largest part
EDGE = 128  # the logits become bytes, for a box may be very large


def read_instance(outputs: Outputs, query: Query) -> list[Finding]:
    subject = query.subject
    assert subject and subject.box
    logits = outputs["logits"]
    logits = logits + max(0, 2 - logits.max())  # something is there, however doubtful its shape
    levels = (EDGE + 24 * logits).clip(0, 255).astype(np.uint8)
    _, parts, facts, _ = cv2.connectedComponentsWithStats((levels >= EDGE).view(np.uint8))
    sizes = facts[:, cv2.CC_STAT_AREA]
    levels[(parts > 0) & (sizes < SPECK * sizes[1:].max())[parts]] = 0

    size = query.width, query.height
    x, y = start = np.floor(subject.box[:2]).astype(int).clip(0, np.subtract(size, 1))
    width, height = (np.ceil(subject.box[2:]).astype(int).clip(start + 1, size) - start).tolist()
    matrix = np.linalg.inv(query.view.matrix) @ np.diag([STRIDE, STRIDE, 1])
    matrix[:2, 2] -= start
    mask, area = encode_patch(warp(levels, matrix, width, height) >= EDGE, x, y, *size)
    found = query.finding(subject.index, subject.score, box=subject.box, area=area, mask=mask)
    return [found] if area else []
