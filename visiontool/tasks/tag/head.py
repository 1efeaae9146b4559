"""A sigmoid a label: from the cells that show it best, or from pooled features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.blocks import coarsest
from visiontool.nets.decoder import Objects
from visiontool.nets.projected import Features
from visiontool.nets.transformer import tokens
from visiontool.tasks.classify.head import LinearProbe
from visiontool.tasks.head import Example, Head

HIDDEN = 384
FOCUS = 2.0  # how sharply the pooling favours the strongest cells
USUAL_BOLDNESS = 1.5  # the decoder's logit for a label that is as likely right as wrong
DIAL_UNIT = 4.0  # logits, for each unit that a model file holds


class DecoderVote(nn.Module):
    """Averages the logit of each label that DETR's decoder knows with that of its best object."""

    dials: Tensor  # how far to trust it, and how bold it is

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.objects = Objects(labels)
        self.register_buffer("dials", torch.zeros(2))

    def logits(self, objects: Tensor) -> Tensor:
        best = self.objects(objects)[1].amax(1)
        return ((best + 1e-4) / (1.0001 - best)).log() - USUAL_BOLDNESS

    def blend(self, own: Tensor, theirs: Tensor, dials: Tensor) -> Tensor:
        trust, boldness = (DIAL_UNIT * dials).unbind()
        return own + trust.sigmoid() * self.objects.known * (theirs - boldness - own)

    def forward(self, own: Tensor, objects: Tensor) -> Tensor:
        return self.blend(own, self.logits(objects), self.dials)


class CellTagger(Head):
    """Scores every cell, so that a small object is not averaged away."""

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.dense = coarsest(card.maps)
        self.dropout = nn.Dropout(0.2)
        self.hidden = nn.Linear(sum(card.maps[level] for level in self.dense), HIDDEN)
        self.classifier = nn.Linear(HIDDEN, len(card.labels))
        nn.init.zeros_(self.classifier.weight)
        self.named_rows = [self.classifier]
        self.opinion = DecoderVote(card.labels) if "objects" in card.maps else None

    def adapt(self, examples: Sequence[Example]) -> None:
        _start_at_prevalence(self.classifier, examples)

    def cell_logits(self, features: Features) -> Tensor:
        cells = torch.cat([tokens(features[level]) for level in self.dense], 2)
        cells = cells * self.dropout(torch.ones_like(cells[:, :1]))  # whole channels
        return self.classifier(nn.functional.gelu(self.hidden(cells))).float()

    @staticmethod
    def pool(cell_logits: Tensor) -> Tensor:
        return (cell_logits * (FOCUS * cell_logits).softmax(1)).sum(1)

    def forward(self, features: Features) -> dict[str, Tensor]:
        logits = self.pool(self.cell_logits(features))
        logits = self.opinion(logits, features["objects"]) if self.opinion else logits
        return {"scores": logits.sigmoid()}


class PooledTagger(LinearProbe):
    def adapt(self, examples: Sequence[Example]) -> None:
        _start_at_prevalence(self.classifier, examples)

    def forward(self, features: Features) -> dict[str, Tensor]:
        return {"scores": self.logits(features).float().sigmoid()}


@torch.no_grad()
def _start_at_prevalence(classifier: nn.Linear, examples: Sequence[Example]) -> None:
    """Bias each untrained label to its share of the images."""
    labels = torch.tensor([label for example in examples for label in example.sample.labels])
    shares = (labels.long().bincount(minlength=len(classifier.bias)) + 1) / (len(examples) + 2)
    untrained = ~classifier.weight.any(1)
    classifier.bias[untrained] = shares.logit()[untrained]


def build(card: Card) -> Head:
    return PooledTagger(card) if "pooled" in card.maps else CellTagger(card)
