"""Heat-map peaks into a skeleton."""

import numpy as np

from visiontool.core.records import Finding
from visiontool.tasks.task import Outputs, Query


def read_skeleton(outputs: Outputs, query: Query) -> list[Finding]:
    assert query.subject
    certainty, visible = outputs["certainty"].astype(float), outputs["visible"].astype(float)
    # A clear skeleton is evidence for the object too, so the two scores are averaged.
    clarity = (certainty * visible).sum() / max(visible.sum(), 1e-6)
    score = np.sqrt(query.subject.score * clarity)
    if score < query.threshold:
        return []
    points = query.view.points_to_image(outputs["points"]).clip(0, (query.width, query.height))
    rows = np.column_stack([points.round(1), (certainty * visible).round(4)]).tolist()
    keypoints = dict(zip(query.card.keypoints, map(tuple, rows), strict=True))
    return [query.finding(query.subject.index, score, box=query.subject.box, keypoints=keypoints)]
