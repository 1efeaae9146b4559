"""COCO's average precision and recall of skeletons, by object keypoint similarity."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from pycocotools.cocoeval import Params

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.records import Finding
from visiontool.datasets.keypoints import COCO_KEYPOINTS
from visiontool.datasets.samples import Dataset, Shape
from visiontool.tasks.coco_metric import Annotation, box_fields, coco_scores
from visiontool.tasks.scoring import Scores

DEFAULT_SIGMA = 0.05
_FAR = 1e9  # where a keypoint that was not predicted lies


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    """Keypoints are matched by name, so their order in a prediction does not matter."""
    names = dataset.keypoints
    params = Params("keypoints")
    params.kpt_oks_sigmas = keypoint_sigmas(names, sigmas)

    @cache
    def positions(predicted_names: tuple[str, ...]) -> list[int | None]:
        return match_labels(names, predicted_names)

    def truth_fields(shape: Shape) -> Annotation:
        points = np.zeros((len(names), 3)) if shape.keypoints is None else shape.keypoints
        return {"keypoints": points.astype(float).ravel(), "num_keypoints": sum(points[:, 2] > 0)}

    def found_fields(finding: Finding) -> Annotation:
        assert finding.keypoints
        given = np.array(list(finding.keypoints.values()), float)
        rows = [[_FAR] * 3 if i is None else given[i] for i in positions(tuple(finding.keypoints))]
        (x1, y1, _), (x2, y2, _) = given.min(axis=0), given.max(axis=0)
        return box_fields(finding.box or (x1, y1, x2, y2)) | {"keypoints": np.ravel(rows)}

    return coco_scores(dataset, predictions, params, truth_fields, found_fields)


def parse_sigmas(text: str | None) -> tuple[float, ...] | None:
    """The numbers of --sigmas."""
    try:
        return tuple(map(float, text.split(","))) if text else None
    except ValueError as error:
        raise UserError(f"--sigmas takes numbers between commas, not {text!r}.") from error


def keypoint_sigmas(names: Sequence[str], sigmas: Sequence[float] | None) -> np.ndarray:
    """Each keypoint's tolerance: as given (one for all, or one each), COCO's, or the default."""
    if sigmas is None:
        places = [index for index in match_labels(names, COCO_KEYPOINTS) if index is not None]
        if len(places) == len(names) == len(COCO_KEYPOINTS):
            return Params("keypoints").kpt_oks_sigmas[places]
        sigmas = [DEFAULT_SIGMA]
    if len(sigmas) not in (1, len(names)) or not all(0 < sigma < np.inf for sigma in sigmas):
        raise UserError(
            f"--sigmas takes one positive number, or one for each of the {len(names)} keypoints: "
            f"{', '.join(names)}."
        )
    return np.broadcast_to(np.array(sigmas, float), len(names))
