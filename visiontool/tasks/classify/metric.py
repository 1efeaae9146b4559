"""Top-1 and top-5 accuracy."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from visiontool.core.records import Finding
from visiontool.datasets.samples import Dataset
from visiontool.tasks.scoring import (
    Confusion,
    Guess,
    Ranking,
    Scores,
    class_indices,
    label_scores,
    mean,
)

_TOPS = {"top1": 1, "top5": 5}


def score(
    dataset: Dataset, predictions: Sequence[list[Finding]], sigmas: Sequence[float] | None = None
) -> Scores:
    """A label that the data set lacks keeps its place in the ranking, and is wrong."""
    indices = class_indices(predictions, dataset.classes)
    names = {label: dataset.classes[index] for label, index in indices.items()}
    answers: dict[int, list[list[str]]] = defaultdict(list)  # by true class, best first
    guesses: dict[int, list[Guess]] = defaultdict(list)
    confusion: Confusion = Counter()
    errors = []
    for sample, findings in zip(dataset.samples, predictions, strict=True):
        truth = sample.labels[0]
        ranked = sorted(findings, key=lambda finding: -finding.score)[:5]
        answer = [names.get(finding.label, finding.label) for finding in ranked]
        answers[truth].append(answer)
        for index, value in label_scores(findings, indices).items():
            guesses[index].append((value, index == truth))
        first, confidence = (answer[0], ranked[0].score) if ranked else (None, 0)
        confusion[dataset.classes[truth], first] += 1
        errors.append(0 if first == dataset.classes[truth] else 1 + max(confidence, 0))

    def accuracy(*classes: int) -> dict[str, float]:
        cases = [(dataset.classes[index], answer) for index in classes for answer in answers[index]]
        return {key: mean(t in answer[:k] for t, answer in cases) for key, k in _TOPS.items()}

    present = {dataset.classes[index]: index for index in sorted(answers)}
    per_class = {name: accuracy(i) | {"count": len(answers[i])} for name, i in present.items()}
    curves = {name: Ranking.of(guesses[i], len(answers[i])).curve() for name, i in present.items()}
    return Scores(
        "top1", accuracy(*answers), per_class, confusion=confusion, curves=curves, errors=errors
    )
