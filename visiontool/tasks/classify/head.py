"""A linear layer and a softmax on pooled features."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.backbones import BACKBONES
from visiontool.nets.projected import Features
from visiontool.nets.state import under
from visiontool.tasks.head import Head


class LinearProbe(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.raw = card.pretrained_head or card.scratch  # the trunk has learned to suit the layer
        self.dropout = nn.Dropout(0.3)
        self.classifier = nn.Linear(card.maps["pooled"], len(card.labels))
        nn.init.zeros_(self.classifier.weight)
        self.named_rows = [self.classifier]

    def logits(self, features: Features) -> Tensor:
        pooled = features["pooled"].flatten(1)
        if self.raw:
            return self.classifier(pooled)
        # The root evens out the channels, and the norm the backbones, so one rate suits all.
        root = (pooled.float().abs() + 1e-4).sqrt()
        pooled = torch.where(pooled < 0, -root, root)
        return self.classifier(self.dropout(nn.functional.layer_norm(pooled, pooled.shape[1:])))

    def forward(self, features: Features) -> dict[str, Tensor]:
        return {"scores": self.logits(features).float().softmax(1)}


def build(card: Card) -> Head:
    head = LinearProbe(card)
    if card.pretrained_head:  # the last layer that came with the backbone
        published = load_file(BACKBONES[card.backbone].download())
        head.classifier.load_state_dict(under("fc.", published))
    return head
