"""What every metric returns, and the arithmetic of ranked predictions that they share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from visiontool.core.labels import match_labels
from visiontool.core.records import Finding

Curve = list[tuple[float, float]]  # recall, precision
Confusion = Counter[tuple[str | None, str | None]]  # by true and predicted class; None is nothing
Guess = tuple[float, bool]  # a prediction's score, and whether it was right

RECALLS = np.linspace(0, 1, 101)


@dataclass
class Scores:
    """How well predictions agree with a data set."""

    headline: str  # the key of the main figure
    figures: dict[str, float]  # from 0 to 1
    per_class: dict[str, dict[str, float]]  # the main figure first, and `count` last
    threshold: float | None = None  # the score that gives the best F1 on this data
    ranking: Ranking | None = None  # of all the objects that were predicted
    unit: str = "images"  # what `count` and the confusion count
    limit: int | None = None  # the most predictions of a class that are scored in an image
    confusion: Confusion = field(default_factory=Counter)  # at the threshold, where there is one
    curves: dict[str, Curve] = field(default_factory=dict)
    errors: list[float] = field(default_factory=list)  # a sample: 0 if right, else higher if worse


@dataclass(frozen=True)
class Ranking:
    """Predictions cut off at each distinct score, from the highest down."""

    scores: np.ndarray
    hits: np.ndarray  # how many of those kept are right
    kept: np.ndarray
    positives: int  # how many there were to find

    @classmethod
    def of(cls, guesses: Iterable[Guess], positives: int) -> Self:
        return cls.of_groups(((score, right, 1) for score, right in guesses), positives)

    @classmethod
    def of_groups(cls, groups: Iterable[tuple[float, int, int]], positives: int) -> Self:
        """From groups, such as a mask's pixels: the score, how many are right, and of how many."""
        scores, *counts = np.array(list(groups), float).reshape(-1, 3).T
        negated, rank = np.unique(-scores, return_inverse=True)
        hits, kept = (np.bincount(rank, count).cumsum() for count in counts)
        return cls(-negated, hits, kept, positives)

    def average_precision(self) -> float:
        """The sum of each step in recall times its precision, with no interpolation."""
        return float(np.diff(self.hits, prepend=0) @ (self.hits / self.kept) / self.positives)

    def curve(self) -> Curve:
        """The best precision to be had at each recall or beyond, as COCO draws it."""
        envelope = np.maximum.accumulate(np.append(self.hits / self.kept, 0)[::-1])[::-1]
        return curve_of(envelope[np.searchsorted(self.hits / self.positives, RECALLS)])

    def best_threshold(self) -> float:
        """The middle of the gap below the cut with the best F1; of equals, the widest gap.

        A threshold on a score itself would lose the next true object that scores a hair less.
        """
        usable = self.scores > 0
        if not self.hits[usable].any():
            return 0.5
        above = self.scores[usable]
        below = np.append(above[1:], 0)
        f1 = (2 * self.hits / (self.kept + self.positives))[usable]
        best = np.lexsort((above - below, f1))[-1]
        return round(float(above[best] + below[best]) / 2, 8)


def curve_of(precisions: np.ndarray) -> Curve:
    return list(zip(RECALLS.tolist(), precisions.tolist(), strict=True))


def class_indices(predictions: Sequence[list[Finding]], classes: Sequence[str]) -> dict[str, int]:
    """The data set's index for each predicted label that it has too."""
    labels = list({finding.label for findings in predictions for finding in findings})
    matches = zip(labels, match_labels(labels, classes), strict=True)
    return {label: index for label, index in matches if index is not None}


def label_scores(findings: list[Finding], indices: dict[str, int]) -> dict[int, float]:
    """The highest score that an image's findings give to each of the data set's classes."""
    rising = sorted(findings, key=lambda finding: finding.score)
    return {indices[found.label]: found.score for found in rising if found.label in indices}


def mean(values: Iterable[float]) -> float:
    """The mean, or 0 of nothing; rounded so that a perfect result is exactly 1."""
    listed = list(values)
    return round(float(np.mean(listed)), 12) if listed else 0.0
