"""Which models can share an ONNX file, and what its metadata says of them. No torch here."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from visiontool.core import geometry
from visiontool.core.errors import UserError
from visiontool.core.geometry import View
from visiontool.core.models import Card, Model
from visiontool.tasks import TASKS, frame_of
from visiontool.tasks.detect.results import SAME_OBJECT
from visiontool.tasks.task import Frame

INPUT = "pixels"

_FRAMINGS: dict[Frame, dict[str, Any]] = {
    View.of_region: {"framing": "stretch", "aspects": geometry.ASPECTS},
    View.of_centre: {"framing": "centre", "share": geometry.CENTRE_SHARE},
    View.of_whole: {"framing": "square"},
    View.of_box: {"framing": "box", "margin": geometry.BOX_MARGIN},
}


@dataclass(frozen=True)
class Bundle:
    """Heads that read one trunk's view of an image, by the key that names their outputs."""

    models: Mapping[str, Model]
    size: int | None = None

    def __post_init__(self) -> None:
        first, *others = self.models.values()
        for other in others:
            if reason := self._difference(first, other):
                raise UserError(f"{first.name} and {other.name} cannot share a file: {reason}.")
        if self.size and self.one_size:
            raise UserError(f"{first.name} takes one size, {self.card.size}: leave out --size.")

    def _difference(self, a: Model, b: Model) -> str | None:
        if a.trunk != b.trunk:
            return f"they run on {_trunk(a.card)} and on {_trunk(b.card)}. Export each by itself"
        crops = [model.name for model in (a, b) if model.detector]
        if frame_of(a.card) != frame_of(b.card):
            if crops:
                return f"{crops[0]} takes a crop of each object. Export it by itself"
            return "one takes an image's centre and the other all of it. Export each by itself"
        if a.card.size != b.card.size and not self.size:
            advice = "Export each by itself" if crops else "--size gives them one"
            return f"their sizes are {a.card.size} and {b.card.size}. {advice}"
        return None

    @property
    def card(self) -> Card:
        return next(iter(self.models.values())).card

    @property
    def one_size(self) -> bool:
        return self.card.whole or TASKS[self.card.task].on_objects

    def metadata(self, view: View, any_size: bool) -> dict[str, str]:
        convention = {
            "name": INPUT,
            "layout": "batch, height, width, RGB",
            "type": "uint8, from 0 to 255: the network normalises it",
            "size": max(view.height, view.width),
            "multiple": geometry.STRIDE if any_size else None,
            **_framing(frame_of(self.card)),
        }
        models = {key: _facts(model) for key, model in self.models.items()}
        return {"input": json.dumps(convention), "models": json.dumps(models)}


def _framing(frame: Frame) -> dict[str, Any]:
    if isinstance(frame, geometry.Crop):
        return {"framing": "object", "margin": geometry.CROP_MARGIN, "distortion": frame.stretch}
    return _FRAMINGS[frame]


def _trunk(card: Card) -> str:
    return f"a {card.backbone} of its own" if card.tuned_trunk else card.backbone


def _facts(model: Model) -> dict[str, Any]:
    """Only what a program needs: a card's account of the training may name private paths."""
    card = model.card
    names = ["task", "labels", "threshold", "calibration"]
    names += ["keypoints", "skeleton", "keypoint_threshold"] if card.keypoints else []
    facts = {name: getattr(card, name) for name in names}
    if card.task == "detect":
        facts["suppression_iou"] = None if card.pretrained_head else SAME_OBJECT
    if card.detector:
        facts["detector"] = card.detector
    return facts
