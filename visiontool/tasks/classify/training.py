from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy

from visiontool.nets.backbones import DETR, IMAGENET
from visiontool.nets.trunk import Features
from visiontool.tasks.classify.head import LinearProbe
from visiontool.tasks.head import Example, Losses, Recipe


def loss(head: LinearProbe, features: Features, examples: Sequence[Example]) -> Losses:
    logits = head.logits(features).float()
    labels = torch.tensor([example.sample.labels[0] for example in examples], device=logits.device)
    return {"class": cross_entropy(logits, labels, label_smoothing=0.05)}


RECIPE = Recipe(
    loss,
    sizes={IMAGENET: 224, DETR: 224},
    levels=(),
    rate=5e-4,
    batch_size=32,
    presentations=40_000,
    views=4,
    zoom=(0.6, 1.1),
)
