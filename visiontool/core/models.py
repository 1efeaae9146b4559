"""Model files: one safetensors file, whose metadata says all that is needed to run it."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from visiontool.core.errors import UserError
from visiontool.core.files import atomic, digest_of
from visiontool.core.labels import suggestion
from visiontool.core.migrations import upgraded

FORMAT_VERSION = 4
SHIPPED = (
    "imagenet",
    "coco-tag",
    "coco-detect",
    "coco-segment",
    "coco-instances",
    "coco-pose",
    "coco-detr",
)

# A wheel holds the weights inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).parents[1]
WEIGHTS = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"


def command_of(task: str) -> str:
    """The command that does a task, which is also the key of its results."""
    return "segment" if task == "instances" else task


@dataclass(frozen=True)
class Card:
    """What a model is, and how it came to be."""

    task: str
    labels: list[str]
    backbone: str
    revision: str  # of the backbone's pretrained weights
    size: int  # the network's longer side, in pixels
    threshold: float
    pretrained_head: bool = False  # the head came with the backbone, so the file holds no tensors
    tuned_trunk: bool = False  # the file holds a trunk of its own, or changes to a shared one
    keypoints: list[str] = field(default_factory=list)
    skeleton: list[list[int]] = field(default_factory=list)  # limbs, as pairs of keypoint indices
    keypoint_threshold: float = 0.0  # the score from which a keypoint is taken to be visible
    detector: str | None = None  # what finds the objects to crop: a shipped name, or "own"
    smallest: float = 0.0  # of the objects to crop, as a share of the detector's size
    crop: dict[str, float] = field(default_factory=dict)  # a pose model's `geometry.Crop`
    maps: dict[str, int] = field(default_factory=dict)  # those that the head reads: their channels
    whole: bool = False  # it sees each image whole, as a square of exactly its size
    scratch: bool = False  # its trunk was trained from random weights
    norm: str | None = None  # the normalisation in that trunk, where it is not the usual one
    calibration: list[float] = field(default_factory=list)  # slope and offset of a score's logit
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def command(self) -> str:
        return command_of(self.task)


@dataclass(frozen=True)
class Model:
    """A card, and the place of its tensors."""

    name: str
    path: Path
    card: Card
    part: str = "model"  # its metadata key, and the prefix of its tensors

    @cached_property
    def digest(self) -> str:
        """Changes with anything that the model's results depend on."""
        # The card as it is stored, so that results still resume when the format moves on.
        card = json.loads(_metadata(self.path)[self.part]) | {"training": None}
        detector = self.detector and self.detector.digest
        return digest_of(json.dumps([card, self.tensor_digest, detector]))

    @cached_property
    def tensor_digest(self) -> str:
        content = memoryview(self.path.read_bytes())
        header_end = 8 + int.from_bytes(content[:8], "little")
        return digest_of(self.part, self.card.task, content[header_end:])

    @cached_property
    def detector(self) -> Model | None:
        if self.card.detector == "own":
            return _read(self.name, self.path, "detector")
        return load_model(self.card.detector) if self.card.detector else None

    @property
    def trunk(self) -> str:
        """The same for models that can share one run of a trunk."""
        return self.tensor_digest if self.card.tuned_trunk else self.card.backbone

    @property
    def shipped(self) -> bool:
        return self.name in SHIPPED

    def tensors(self, module: str = "") -> dict[str, np.ndarray]:
        """The state of its "head", of its "trunk", or of all of it."""
        prefix = f"{self.part}.{module}." if module else f"{self.part}."
        with safe_open(self.path, "numpy") as file:
            names = filter(lambda name: name.startswith(prefix), file.keys())
            return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def load_model(name: str | Path, command: str | None = None) -> Model:
    """Open a shipped model by name or a trained one by path; with `command`, refuse any other's."""
    path = WEIGHTS / f"{name}.safetensors" if name in SHIPPED else Path(name)
    if not path.is_file():
        hint = suggestion(str(name), SHIPPED) or " `visiontool models` lists the shipped ones."
        raise UserError(f"There is no model file or shipped model called {name}.{hint}")
    model = _read(str(name), path, "model")
    if command not in (None, actual := model.card.command):
        raise UserError(f"{name} is a {actual} model: use `visiontool {actual} --model {name}`.")
    return model


def _metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "numpy") as file:
        return file.metadata() or {}


def _read(name: str, path: Path, part: str) -> Model:
    try:
        metadata = _metadata(path)
        if (version := int(metadata["format_version"])) > FORMAT_VERSION:
            raise UserError(f"{name} has model format {version}: upgrade visiontool to use it.")
        return Model(name, path, Card(**upgraded(json.loads(metadata[part]), version)), part)
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise UserError(
            f"{name} is not a whole model file from `visiontool train`. "
            "Models are safetensors; pickles (.pt, .pth) are never opened."
        ) from error


def save_model(path: Path, parts: dict[str, tuple[Card, dict[str, np.ndarray]]]) -> None:
    """Write the card and tensors of a "model" and, where it has its own, of its "detector"."""
    metadata = {part: json.dumps(asdict(card)) for part, (card, _) in parts.items()}
    tensors = {
        f"{part}.{name}": np.array(tensor, order="C")
        for part, (_, state) in parts.items()
        for name, tensor in state.items()
    }
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, metadata | {"format_version": str(FORMAT_VERSION)}))
