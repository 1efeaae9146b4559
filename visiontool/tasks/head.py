"""The torch half of a task: its head, and the recipe that trains it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from visiontool.core.geometry import View
from visiontool.core.models import Card
from visiontool.core.records import Box, Finding
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.nets.backbones import DETR, IMAGENET, Backbone
from visiontool.nets.projected import Features
from visiontool.nets.quantise import Layer
from visiontool.tasks.scoring import Scores

Losses = dict[str, Tensor]
Predictions = Sequence[list[Finding]]  # a list a sample


@dataclass(frozen=True)
class Example:
    """One view of a labelled image, or of one object in it."""

    sample: Sample
    view: View
    labelled: np.ndarray  # a flag a class: those that the sample's own data set marks
    shape: Shape | None = None
    tint: tuple[float, float, float] | None = None  # factors of brightness, contrast, saturation
    patch: Box | None = None  # a part of the view that is covered, as shares of its sides


Batches = Iterable[tuple[Features, Sequence[Example]]]


class Head(nn.Module):
    """Turns feature maps into final candidates: all tensor work is in `forward`."""

    named_rows: Sequence[Layer] = ()  # the layers with a row a label (or keypoint), in order

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.levels = tuple(card.maps)

    def adapt(self, examples: Sequence[Example]) -> None:
        """Take what can be read off the training set, before the first step."""


def best_f1_threshold(_: Dataset, __: Predictions, scores: Scores) -> dict[str, Any]:
    """The card's thresholds, from a validation set and what the model makes of it."""
    return {"threshold": round(scores.threshold or 0.0, 4)}


@dataclass(frozen=True)
class Recipe:
    """A task's loss, and its defaults for any data set."""

    loss: Callable[[Any, Features, Sequence[Example]], Losses]
    sizes: dict[Backbone, int]  # the backbones to try, each with its input size
    levels: tuple[str, ...]  # the maps to read; of a backbone that has none of them, "pooled"
    rate: float
    batch_size: int
    presentations: int  # how many examples a run shows the head, within the limits on epochs
    views: int  # cached views an example, at most
    zoom: tuple[float, float]  # of the region shown, as a share of the plain view's
    turn: float = 0.0  # the largest rotation, in radians
    patched: float = 0.0  # the share of random views that have a part covered
    settle: Callable[[Any, Batches], None] = lambda head, _: None  # fits on the validation set
    thresholds: Callable[[Dataset, Predictions, Scores], dict[str, Any]] = best_f1_threshold
    repeats: Callable[[Sequence[Sample]], list[int]] = lambda samples: [1] * len(samples)

    @property
    def pools(self) -> bool:
        """Whether one vector an image is enough for the task."""
        return IMAGENET in self.sizes


DENSE = {DETR: 640}
WHOLE_ZOOM = (0.65, 1.25)  # one range for the tasks that see whole images, so that they share views
