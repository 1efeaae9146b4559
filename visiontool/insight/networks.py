"""The torch network of a model, or of a backbone that has no weights yet."""

from collections.abc import Sequence

import torch
import torchvision
from torch import Tensor, nn

from visiontool.core.geometry import View
from visiontool.core.models import Card, Model
from visiontool.core.records import Box
from visiontool.engines.graph import Graph
from visiontool.engines.network import Network
from visiontool.engines.torch_setup import set_up_torch
from visiontool.nets.backbones import Backbone, Cnn, backbone_of
from visiontool.nets.resnet import STAGES, ResNet
from visiontool.nets.transformer import Encoder
from visiontool.predict.choice import check_runnable
from visiontool.tasks import frame_of


def graph_of(models: Sequence[Model]) -> Graph:
    """In full precision, on the CPU. The models share a trunk."""
    for model in models:
        check_runnable(model)
    set_up_torch()
    return Graph(Network(backbone_of(models[0].card), tuple(models)))


def view_of(card: Card, size: int | None, region: Box = (0, 0, 1, 1)) -> View:
    """How a model frames a region. One that sees images whole keeps its size."""
    side = card.size if card.whole else size or card.size
    return frame_of(card)(region, side)


def blank(height: int, width: int) -> Tensor:
    return torch.zeros(1, height, width, 3, dtype=torch.uint8)


class BareCnn(nn.Module):
    """An architecture as it is published: with a classifier."""

    def __init__(self, cnn: Cnn, side: int, classes: int) -> None:
        from visiontool.nets.cnn import CnnTrunk  # timm takes a second to import

        super().__init__()
        self.trunk = CnnTrunk(cnn).eval().requires_grad_(False)
        self.classifier = nn.Linear(self.pooled(blank(side, side)).shape[1], classes)

    def pooled(self, pixels: Tensor) -> Tensor:
        return self.trunk(pixels, ["pooled"])["pooled"].flatten(1)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classifier(self.pooled(pixels))


class BareTrunk(nn.Module):
    """A shared backbone, with random weights in place of its download."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.resnet = ResNet(torchvision.models.resnet50().state_dict())
        self.encoder = Encoder(STAGES["c5"]) if "encoder" in backbone.maps else nn.Identity()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encoder(self.resnet(pixels)["c5"])
