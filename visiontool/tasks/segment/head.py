"""Three transposed convolutions with skip links, from stride 32 to stride 4."""

import torch
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.blocks import Top, Up
from visiontool.nets.projected import Features
from visiontool.tasks.head import Head


class ClassMapHead(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.top = Top(card.maps, 256)
        self.ups = nn.ModuleList(
            [
                Up(256, card.maps, "c4", 128, depth=1),
                Up(128, card.maps, "c3", 64, depth=1),
                Up(64, card.maps, "c2", 48, depth=0, kernel=4),
            ]
        )
        self.classifier = nn.Linear(48, len(card.labels) + 1)  # the background comes last
        self.named_rows = [self.classifier]

    def embed(self, features: Features) -> Tensor:
        """Apart from `forward`, since training classifies only a sample of the cells."""
        x = self.top(features)
        for up in self.ups:
            x = up(x, features)
        return x

    def forward(self, features: Features) -> dict[str, Tensor]:
        # A cell's two best classes are enough to place a boundary between cells.
        # With the classes first, the search for them works on many cells at once.
        cells = self.embed(features)
        logits = self.classifier.weight @ cells.flatten(2) + self.classifier.bias[:, None]
        best = _two_best(logits.float().softmax(1))
        scores, classes = (x.unflatten(2, (cells.shape[2], cells.shape[3])) for x in best)
        return {"scores": scores, "classes": classes.int()}


def _two_best(chances: Tensor) -> tuple[Tensor, Tensor]:
    if not chances.is_cuda:
        return chances.topk(2, 1)
    first, at = chances.max(1, keepdim=True)  # there, topk is slow on so many short rows
    second, next_at = chances.scatter(1, at, -1).max(1, keepdim=True)
    return torch.cat([first, second], 1), torch.cat([at, next_at], 1)


def build(card: Card) -> Head:
    return ClassMapHead(card)
