"""Mean average precision over labels."""

import math
from collections import Counter
from collections.abc import Sequence

from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset
from visiontool.tasks.scoring import Confusion, Ranking, Scores, class_indices, label_scores, mean


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    """The mean is over the classes that some image has. A label not listed scores lowest."""
    indices = class_indices(predictions, dataset.classes)
    truths = [set(sample.labels) for sample in dataset.samples]
    images = list(zip(truths, (label_scores(found, indices) for found in predictions), strict=True))
    listed = [(value, index in truth) for truth, said in images for index, value in said.items()]
    counts = Counter(index for truth in truths for index in truth)
    threshold = Ranking.of(listed, counts.total()).best_threshold()

    lowest = -math.inf if any(value < 0 for value, _ in listed) else 0
    per_class, curves = {}, {}
    for index, count in sorted(counts.items()):
        guesses = [(said.get(index, lowest), index in truth) for truth, said in images]
        # Were nothing said at all, every image would tie, and score its class's prevalence.
        ranking = Ranking.of(guesses if listed else [], count)
        name = dataset.classes[index]
        per_class[name] = {"AP": round(ranking.average_precision(), 12), "count": count}
        curves[name] = ranking.curve()

    confusion: Confusion = Counter()
    errors: list[float] = []
    for truth, said in images:
        kept = {index for index, value in said.items() if value >= threshold}
        confusion.update(
            _confusion(*({dataset.classes[i] for i in side} for side in (truth, kept)))
        )
        errors.append(sum(1 + abs(said.get(index, 0) - threshold) for index in truth ^ kept))
    figures = {"mAP": mean(row["AP"] for row in per_class.values())}
    return Scores(
        "mAP", figures, per_class, threshold, confusion=confusion, curves=curves, errors=errors
    )


def _confusion(truth: set[str], kept: set[str]) -> Confusion:
    """One label is taken for another only where that is the image's one mistake."""
    pairs: Confusion = Counter((name, name) for name in truth & kept)
    missed, added = truth - kept, kept - truth
    if len(missed) == len(added) == 1:
        pairs[missed.pop(), added.pop()] += 1
    pairs.update((name, None) for name in missed)
    pairs.update((None, name) for name in added)
    return pairs
