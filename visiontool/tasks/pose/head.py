"""Heat maps from a crop of one object: a distribution a keypoint over the cells at stride 4."""

import torch
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.blocks import Detail, Residual, SelfAttention, Top, Up
from visiontool.nets.projected import Features
from visiontool.nets.transformer import cell_centres
from visiontool.tasks.head import Head

STRIDE = 4
PEAK_RADIUS = 3.5  # in cells: the part of a heat map that places its keypoint and scores it


class HeatMapHead(Head):
    def __init__(self, card: Card) -> None:
        super().__init__(card)
        keypoints = len(card.keypoints)
        self.top = Top(card.maps, 192)
        self.middle = Up(192, card.maps, "c4", 192, depth=1)
        self.coarse, self.fine = (
            Detail(card.maps, level, 192, dropout=0.25) for level in ("wide5", "wide4")
        )
        # Telling left from right, and this person from the next, takes the whole crop.
        self.context = nn.Sequential(SelfAttention(192), Residual(192), SelfAttention(192))
        self.bottom = Up(192, card.maps, "c3", 96, depth=1)
        self.enlarge = nn.Sequential(nn.ConvTranspose2d(96, 32, 4, 2, 1), nn.ReLU(inplace=True))
        self.heat, self.visibility = nn.Conv2d(32, keypoints, 1), nn.Linear(192, keypoints)
        self.named_rows = [self.heat, self.visibility]

    def logits(self, features: Features) -> tuple[Tensor, Tensor]:
        """Heat maps (batch, keypoints, rows, columns), and whether each keypoint is there."""
        top = self.coarse(self.top(features), features)
        middle = self.context(self.fine(self.middle(top, features), features))
        heat = self.heat(self.enlarge(self.bottom(middle, features)))
        return heat.float(), self.visibility(middle.mean((2, 3))).float()

    def forward(self, features: Features) -> dict[str, Tensor]:
        heat, visibility = self.logits(features)
        centres, chances = cell_centres(heat), heat.flatten(2).softmax(2)
        x, y = centres.unbind(1)
        peak = chances.topk(1, 2).indices
        near = chances * ((x - x[peak]) ** 2 + (y - y[peak]) ** 2 <= PEAK_RADIUS**2)
        certainty = near.sum(2)
        points = torch.stack([(near * axis).sum(2) / certainty for axis in (x, y)], -1)
        return {"points": points * STRIDE, "certainty": certainty, "visible": visibility.sigmoid()}


def build(card: Card) -> Head:
    return HeatMapHead(card)
