from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from visiontool.nets.backbones import DETR, IMAGENET
from visiontool.nets.projected import Features
from visiontool.tasks.classify.head import LinearProbe
from visiontool.tasks.head import Example, Losses, Recipe
from visiontool.tasks.targets import label_chances


def loss(head: LinearProbe, features: Features, examples: Sequence[Example]) -> Losses:
    logits = head.logits(features).float()
    chances = torch.from_numpy(np.stack([label_chances(e) for e in examples])).to(logits.device)
    smoothing = 0.1 if head.raw else 0.05  # a whole network fits its labels far more closely
    return {"class": cross_entropy(logits, chances, label_smoothing=smoothing)}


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
