"""The mask of whatever fills a crop's box: four transposed convolutions, down to stride 2."""

import torch
from torch import Tensor, nn

from visiontool.core.geometry import BOX_MARGIN
from visiontool.core.models import Card
from visiontool.nets.blocks import Detail, Residual, SelfAttention, Top, Up
from visiontool.nets.projected import Features
from visiontool.nets.transformer import as_maps, cell_centres
from visiontool.tasks.head import Head

WIDTH = 128


class MaskHead(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        maps = card.maps
        self.top, self.middle = Top(maps, WIDTH), Up(WIDTH, maps, "c4", WIDTH, depth=0)
        self.coarse, self.fine = (Detail(maps, level, WIDTH) for level in ("wide5", "wide4"))
        self.place = nn.Conv2d(6, WIDTH, 1)
        # Which of the things in a box is the one that it was drawn for takes the whole crop.
        self.context = nn.Sequential(SelfAttention(WIDTH), Residual(WIDTH), SelfAttention(WIDTH))
        self.ups = nn.ModuleList([Up(WIDTH, maps, "c3", 64, depth=2), Up(64, maps, "c2", 32, 1)])
        self.mask = nn.ConvTranspose2d(32, 1, 4, 2, 1)

    def forward(self, features: Features) -> dict[str, Tensor]:
        x = self.middle(self.coarse(self.top(features), features), features)
        x = self.context(self.fine(x, features) + self.place(_places(x)))
        for up in self.ups:
            x = up(x, features)
        return {"logits": self.mask(x).float()[:, 0]}


def _places(maps: Tensor) -> Tensor:
    """Where each cell lies in the box, from -1 to 1 on each axis; how far out; and if outside."""
    centres = cell_centres(maps)
    places = (2 * centres / (centres[-1] + 0.5) - 1) * BOX_MARGIN
    outside = (8 * (places.abs() - 1)).sigmoid()
    return as_maps(torch.cat([places, places.abs(), outside], 1)[None], maps)


def build(card: Card) -> Head:
    return MaskHead(card)
