from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from visiontool.core.geometry import warp
from visiontool.core.masks import decode_mask
from visiontool.datasets.shapes import mask_of
from visiontool.nets.backbones import DETR
from visiontool.nets.projected import Features
from visiontool.tasks.head import Example, Losses, Recipe
from visiontool.tasks.instances.head import MaskHead
from visiontool.tasks.instances.results import STRIDE


def mask_in_view(example: Example) -> np.ndarray:
    """From 0 to 255, at the head's stride."""
    assert example.shape and example.shape.outline
    sample, view = example.sample, example.view
    mask = decode_mask(mask_of(example.shape.outline, (sample.width, sample.height)))
    # The mask lies column by column, so it is read transposed, with x and y swapped to suit.
    matrix = np.diag([1 / STRIDE, 1 / STRIDE, 1]) @ view.matrix[:, [1, 0, 2]]
    return warp(mask.T * np.uint8(255), matrix, view.width // STRIDE, view.height // STRIDE)


def loss(head: MaskHead, features: Features, examples: Sequence[Example]) -> Losses:
    logits = head(features)["logits"]
    truth = torch.from_numpy(np.stack([mask_in_view(e) for e in examples])).to(logits.device) / 255
    guess = logits.sigmoid()
    shared = (guess * truth).sum((1, 2))
    overlap = (shared + 1) / ((guess + truth).sum((1, 2)) - shared + 1)
    return {"pixels": binary_loss(logits, truth), "overlap": 1 - overlap.mean()}


RECIPE = Recipe(
    loss,
    sizes={DETR: 192},
    levels=("c2", "c3", "c4", "c5", "wide4", "wide5"),
    rate=2e-3,
    batch_size=32,
    presentations=10_000,
    views=4,
    zoom=(0.92, 1.08),  # about as far as a detector's box is out
)
