"""What an engine is asked to run, said without torch, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from visiontool.core.files import digest_of
from visiontool.core.models import Model
from visiontool.nets.backbones import BACKBONES, Backbone, Cnn

# From images (height, width, 3) of bytes to each one's named outputs. Thread-safe and blocking.
Runner = Callable[[Sequence[np.ndarray]], list[dict[str, np.ndarray]]]

CUDA_BATCH = 32
FEATURE_STEPS = 127  # a feature map's bytes run from minus this to this


@dataclass(frozen=True)
class Network:
    """A trunk and the heads on it. Head i's outputs are called "i.NAME"."""

    backbone: Backbone | Cnn
    heads: tuple[Model, ...] = ()
    levels: tuple[str, ...] = ()  # feature maps to output too, channels last, for training
    shape: tuple[int, int] | None = None  # of every image, if they have but one: that runs faster
    lender: Model | None = None  # with no heads: the model whose own trunk to run

    @property
    def tuned(self) -> Model | None:
        """The model that brings its own trunk."""
        return next((model for model in self.heads if model.card.tuned_trunk), self.lender)

    @property
    def trunk_identity(self) -> bytes:
        """Changes with anything that its maps depend on."""
        return self.backbone.identity + (self.tuned.tensor_digest.encode() if self.tuned else b"")

    @property
    def digest(self) -> str:
        heads = (model.tensor_digest for model in self.heads)
        ends = repr((self.levels, self.shape))
        return digest_of(_source_digest(), self.trunk_identity, *heads, ends)


class Engine(Protocol):
    description: str
    precision: str
    workers: int  # how many calling threads keep it busy

    def load(self, network: Network) -> Runner: ...


def describe(engine: Engine, models: Iterable[Model]) -> str:
    """Only the shared backbones have an int8 form."""
    names = {each.card.backbone for model in models for each in (model, model.detector or model)}
    if not (floats := sorted(names - BACKBONES.keys())):
        return engine.description
    note = f"({' and '.join(floats)} in fp32)"
    return engine.description.replace("int8", f"int8 {note}" if names & BACKBONES.keys() else note)


@cache
def _source_digest() -> str:
    """Of the code that defines the networks, so that no compiled one outlives a change to it."""
    package = Path(__file__).parents[1]
    files = [
        file for folder in ("nets", "tasks", "engines") for file in (package / folder).rglob("*.py")
    ]
    return digest_of(*(file.read_bytes() for file in sorted(files)))
