"""A linear layer and a softmax on pooled features."""

from safetensors.torch import load_file
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.backbones import BACKBONES
from visiontool.nets.state import under
from visiontool.nets.trunk import Features
from visiontool.tasks.head import Head


class LinearProbe(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.dropout = nn.Dropout(0.3)
        self.classifier = nn.Linear(card.maps["pooled"], len(card.labels))
        nn.init.zeros_(self.classifier.weight)
        self.named_rows = [self.classifier]

    def logits(self, features: Features) -> Tensor:
        # The root evens out the channels, and the norm the backbones, so one rate suits all.
        pooled = (features["pooled"].flatten(1).float() + 1e-4).sqrt()
        return self.classifier(self.dropout(nn.functional.layer_norm(pooled, pooled.shape[1:])))

    def forward(self, features: Features) -> dict[str, Tensor]:
        return {"scores": self.logits(features).float().softmax(1)}


class PretrainedClassifier(LinearProbe):
    """The last layer that came with the backbone."""

    def logits(self, features: Features) -> Tensor:
        return self.classifier(features["pooled"].flatten(1))


def build(card: Card) -> Head:
    if not card.pretrained_head:
        return LinearProbe(card)
    head = PretrainedClassifier(card)
    head.classifier.load_state_dict(under("fc.", load_file(BACKBONES[card.backbone].download())))
    return head
