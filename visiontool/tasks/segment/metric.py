"""Mean intersection over union, from one confusion matrix of every labelled pixel."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from visiontool.core.masks import BACKGROUND, IGNORE, paint_class_map
from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset, Sample
from visiontool.tasks.scoring import Confusion, Ranking, Scores, class_indices, label_scores, mean


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    """The mean is over the classes in the truth or the predictions.

    The background is one of them where the truth has any, and takes in every predicted class
    that the data set lacks.
    """
    indices = class_indices(predictions, dataset.classes)
    names = ["background", *dataset.classes]
    matrix = np.zeros((len(names), len(names)), np.int64)
    masks = defaultdict(list)  # by class: each one's score, right pixels and pixels
    errors = []
    for sample, findings in zip(dataset.samples, predictions, strict=True):
        pixels = _count_pixels(sample, findings, indices, len(names))
        matrix += pixels
        for index, value in label_scores(findings, indices).items():
            row = index - BACKGROUND
            if size := pixels[:, row].sum():
                masks[row].append((value, pixels[row, row], size))
        errors.append(float((pixels.sum() - pixels.trace()) / max(pixels.sum(), 1)))

    true, predicted = matrix.sum(axis=1), matrix.sum(axis=0)
    # Saying nothing at all earns nothing, not even the background.
    right = matrix.diagonal() * any(predictions)
    union = true + predicted - right
    per_class = {
        name: {"IoU": float(right[index] / union[index]), "count": int(true[index])}
        for index, name in enumerate(names)
        if (union if index else true)[index]
    }
    figures = {
        "mIoU": mean(row["IoU"] for row in per_class.values()),
        "pixel_accuracy": float(right.sum() / true.sum().clip(1)),
    }
    confusion: Confusion = Counter(
        {
            (names[row], names[column]): int(matrix[row, column])
            for row, column in np.argwhere(matrix)
        }
    )
    curves = {
        name: Ranking.of_groups(masks[row], true[row]).curve()
        for row, name in enumerate(names)
        if row and true[row]
    }
    return Scores(
        "mIoU", figures, per_class, unit="pixels", confusion=confusion, curves=curves, errors=errors
    )


def _count_pixels(
    sample: Sample, findings: list[Finding], indices: dict[str, int], size: int
) -> np.ndarray:
    """An image's confusion matrix, background first. Of overlapping masks, the surest wins."""
    assert sample.class_map is not None
    truth = sample.class_map()
    rising = sorted(findings, key=lambda finding: finding.score)
    masks = [(indices.get(found.label, BACKGROUND), found.mask) for found in rising if found.mask]
    predicted = paint_class_map(masks, sample.width, sample.height)
    cells = (truth.astype(np.int32) - BACKGROUND) * size + (predicted - BACKGROUND)
    return np.bincount(cells[truth != IGNORE], minlength=size * size).reshape(size, size)
