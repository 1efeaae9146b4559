"""DETR's own answer, as a head: the teacher that the anchor head is measured against."""

from torch import Tensor

from visiontool.core.models import Card
from visiontool.nets.decoder import Objects
from visiontool.nets.projected import Features
from visiontool.tasks.head import Head


class DetrHead(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.objects = Objects(card.labels)

    def forward(self, features: Features) -> dict[str, Tensor]:
        boxes, scores = self.objects(features["objects"])
        return {"boxes": boxes, "scores": scores * (scores >= scores.amax(2, keepdim=True))}
