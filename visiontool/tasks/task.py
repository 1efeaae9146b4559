"""What a task must provide. This half needs no torch; `head.py` has the other."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from visiontool.core.geometry import View
from visiontool.core.models import Card
from visiontool.core.records import Box, Finding

if TYPE_CHECKING:
    from visiontool.datasets.samples import Shape
    from visiontool.tasks.head import Head, Recipe
    from visiontool.tasks.scoring import Scores

Outputs = dict[str, np.ndarray]  # of a head, for one image
Frame = Callable[[Box, int], View]  # from a region and a size to what the network is shown


@dataclass(frozen=True)
class Query:
    """What is wanted from a head's outputs for a `view` of an image."""

    card: Card
    view: View
    width: int
    height: int
    threshold: float
    classes: np.ndarray | bool = True  # a flag a label
    top: int | None = None
    subject: Finding | None = None  # the detected object that the view is a crop of

    def wanted(self, scores: np.ndarray) -> np.ndarray:
        """Flags for scores whose last axis is the labels."""
        return (scores >= self.threshold) & self.classes

    def finding(self, index: int, score: float, **details: object) -> Finding:
        label, rounded = self.card.labels[index], round(float(score), 4)
        return Finding(label, int(index), rounded, **details)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Task:
    name: str
    default_model: str
    read: Callable[[Outputs, Query], list[Finding]]
    eval_threshold: float | None  # low enough to rank everything; None: the model's own
    frame: Frame = View.of_region
    default_top: int | None = None
    # For a task that sees a crop of each detected object, and not the image:
    is_subject: Callable[[Shape], bool] | None = None  # whether an object has its labels
    rescores: bool = False  # its score is a geometric mean with the detector's, and not the same

    @property
    def on_objects(self) -> bool:
        return self.is_subject is not None

    # These are imported on demand, since a warm prediction needs none of them.

    @property
    def metric(self) -> Callable[..., Scores]:
        return import_module(f"visiontool.tasks.{self.name}.metric").score

    @property
    def recipe(self) -> Recipe:
        return import_module(f"visiontool.tasks.{self.name}.training").RECIPE

    def head(self, card: Card) -> Head:
        return import_module(f"visiontool.tasks.{self.name}.head").build(card)


def read_labels(outputs: Outputs, query: Query) -> list[Finding]:
    """For the tasks that give a score a label."""
    scores = outputs["scores"]
    order = np.argsort(-scores, kind="stable")
    return [query.finding(i, scores[i]) for i in order[query.wanted(scores)[order]][: query.top]]
