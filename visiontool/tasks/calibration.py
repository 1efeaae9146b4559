"""Platt scaling: from a head's score, which only ranks, to the chance that a box is right."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from visiontool.tasks.scoring import Ranking

IDENTITY = np.array([1.0, 0.0])  # slope and offset
PRIOR = 2.0  # the pull towards it, which keeps a small or flawless validation set from extremes
LEAST_SLOPE = 0.5


def _logit(scores: np.ndarray) -> np.ndarray:
    return np.log((scores + 1e-12) / (1 + 1e-12 - scores))


def calibrated(scores: np.ndarray, calibration: Sequence[float]) -> np.ndarray:
    if not calibration:
        return scores
    slope, offset = calibration
    return 0.5 + 0.5 * np.tanh((slope * _logit(scores.astype(float)) + offset) / 2)


def uncalibrated(chance: float, calibration: Sequence[float]) -> float:
    slope, offset = calibration or IDENTITY
    return float(calibrated(np.array(chance), [1 / slope, -offset / slope]))


def centred_on(threshold: float) -> list[float]:
    """The calibration that takes a threshold to one half. A threshold of 0 changes nothing."""
    return [1.0, -float(_logit(np.array(threshold)))] if threshold else []


def fit_calibration(ranking: Ranking) -> list[float]:
    """Logistic regression, by damped Newton steps."""
    hits, counts = np.diff(ranking.hits, prepend=0), np.diff(ranking.kept, prepend=0)
    inputs = np.column_stack([_logit(ranking.scores), np.ones(len(hits))])
    fitted = IDENTITY
    for _ in range(50):
        chances = calibrated(ranking.scores, list(fitted))
        gradient = inputs.T @ (counts * chances - hits) + PRIOR * (fitted - IDENTITY)
        curvature = inputs.T * (counts * chances * (1 - chances)) @ inputs + PRIOR * np.eye(2)
        fitted = fitted - np.linalg.solve(curvature, gradient).clip(-0.25, 0.25)
    return [round(max(float(fitted[0]), LEAST_SLOPE), 4), round(float(fitted[1]), 4)]
