import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from visiontool.core.geometry import STRIDE
from visiontool.nets.backbones import DETR, IMAGENET
from visiontool.nets.projected import Features
from visiontool.tasks.head import WHOLE_ZOOM, Batches, Example, Losses, Recipe
from visiontool.tasks.tag.head import CellTagger, PooledTagger
from visiontool.tasks.targets import label_chances, visible_objects

DIAL_PRIOR = 4.0  # the pull towards an even vote, for a small or flawless validation set


def cells_of_labels(examples: Sequence[Example]) -> np.ndarray:
    """Flags (batch, cells, labels) for where each label may be: in its boxes, or else anywhere."""
    view, labels = examples[0].view, len(examples[0].labelled)
    rows, columns = (math.ceil(side / STRIDE) for side in (view.height, view.width))
    inside = np.zeros((len(examples), rows, columns, labels), bool)
    for image, example in enumerate(examples):
        if not example.sample.shapes:
            inside[image][..., list(example.sample.labels)] = True
    for image, box, label, _ in zip(*visible_objects(examples, crowds=True), strict=True):
        x1, y1, x2, y2 = (box // STRIDE).astype(int)
        inside[image, y1 : y2 + 1, x1 : x2 + 1, label] = True
    return inside.reshape(len(examples), -1, labels)


def loss(
    head: CellTagger | PooledTagger, features: Features, examples: Sequence[Example]
) -> Losses:
    device = head.classifier.weight.device
    inside = torch.from_numpy(cells_of_labels(examples)).to(device)
    labelled = torch.from_numpy(np.stack([example.labelled for example in examples])).to(device)
    present = inside.any(1)
    chances = present * torch.from_numpy(np.stack([label_chances(e) for e in examples])).to(device)

    def penalty(logits: torch.Tensor, truth: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
        return binary_loss(logits, truth.float(), counted.float(), reduction="sum") / len(examples)

    if isinstance(head, PooledTagger):
        return {"tag": penalty(head.logits(features).float(), chances, labelled)}
    # With boxes, each label must be found inside them and nowhere else: a far richer lesson.
    cells = head.cell_logits(features)
    within, without = (head.pool(cells.masked_fill(hidden, -20)) for hidden in (~inside, inside))
    return {
        "present": penalty(within, chances, present),
        "absent": penalty(without, torch.zeros_like(present), labelled),
    }


def settle(head: CellTagger | PooledTagger, validation: Batches) -> None:
    """Weigh the decoder's vote. On images that it has learned, the head would always win."""
    if isinstance(head, PooledTagger) or not (vote := head.opinion):
        return
    parts = []
    for features, examples in validation:
        own = head.pool(head.cell_logits(features))
        present = np.stack([np.isin(range(own.shape[1]), e.sample.labels) for e in examples])
        parts.append((own, vote.logits(features["objects"]), own.new_tensor(present)))
    own, theirs, truth = map(torch.cat, zip(*parts, strict=True))
    dials = torch.zeros_like(vote.dials, requires_grad=True)
    optimiser = torch.optim.LBFGS([dials], line_search_fn="strong_wolfe")

    def cost() -> torch.Tensor:
        optimiser.zero_grad()
        misses = binary_loss(vote.blend(own, theirs, dials), truth, reduction="sum")
        total = misses + DIAL_PRIOR * dials.square().sum()
        total.backward()
        return total

    optimiser.step(cost)
    vote.dials.copy_(dials.detach())


RECIPE = Recipe(
    loss,
    sizes={IMAGENET: 320, DETR: 640},
    levels=("c5", "encoder", "objects"),
    rate=5e-4,
    batch_size=32,
    presentations=40_000,
    views=2,
    zoom=WHOLE_ZOOM,
    settle=settle,
)
