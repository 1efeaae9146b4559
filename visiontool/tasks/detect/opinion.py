"""A second opinion: each candidate is weighed against what DETR's decoder saw in the same place.

The anchors do better on small objects and the decoder on large ones, and they seldom imagine the
same thing. Only a few facts pass between them, so this learns from little data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from visiontool.nets.blocks import full_precision, perceptron
from visiontool.nets.decoder import Objects
from visiontool.tasks.detect.anchors import area, shared_area

FACTS = 12 + 4 + 2  # from `_compare`, of the sides, and of the size
SHARPNESS = 10.0  # how much more a closer box counts, in logits for a whole unit of IoU
FAINT = 0.01  # a probability that says nothing


@dataclass
class Candidates:
    boxes: Tensor  # (batch, candidates, 4)
    classes: Tensor  # logits
    quality: Tensor  # the logit of how well the box fits an object


class SecondOpinion(nn.Module):
    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.objects = Objects(labels)
        self.judge, self.verdict = perceptron(FACTS, 64, 64), nn.Linear(64, 4 + 2 + 1)
        nn.init.zeros_(self.verdict.weight)
        nn.init.zeros_(self.verdict.bias)

    def forward(self, own: Candidates, objectness: Tensor, objects: Tensor) -> Candidates:
        """It passes no gradient back, so the anchors stay a whole detector without it."""
        own = Candidates(own.boxes.detach(), own.classes.detach(), own.quality.detach())
        with full_precision(objects):  # coordinates need all their bits
            facts, said, gaps = _compare(own, objectness.detach(), *self.objects(objects))
        sizes = (own.boxes[..., 2:] - own.boxes[..., :2]).clamp(min=1)
        misses = (4 * gaps / sizes.repeat(1, 1, 2)).abs().clamp(max=2)
        judged = self.judge(torch.cat([facts, misses, sizes.log() - 4], 2)).relu()
        moves, trust, gain = self.verdict(judged).float().split([4, 2, 1], 2)
        own_trust, their_trust = trust.sigmoid().chunk(2, 2)
        return Candidates(
            own.boxes + (moves - misses).sigmoid() * gaps,
            own_trust * own.classes + 2 * their_trust * (said / FAINT).log1p(),
            own.quality + gain[..., 0],
        )


def _compare(
    own: Candidates, objectness: Tensor, their_boxes: Tensor, their_chances: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each candidate: facts to judge it by, the decoder's classes, and the way to its box."""
    chances = own.classes.softmax(2)
    # Of each candidate and each of the decoder's objects:
    shared = shared_area(own.boxes[:, :, None], their_boxes[:, None])
    own_area, their_area = area(own.boxes)[..., None] + 1, area(their_boxes)[:, None] + 1
    overlap = shared / (own_area + their_area - shared)
    agreement = chances @ their_chances.transpose(1, 2)
    interest = agreement + 0.1 * their_chances.sum(2)[:, None] + 1e-4
    attention = (SHARPNESS * overlap + interest.log()).softmax(2)

    said = attention @ their_chances
    facts = [
        objectness / 2,
        own.quality,
        chances.amax(2),
        4 * (attention * overlap).sum(2) - 2,
        4 * (agreement * overlap**2).amax(2),
        _odds(said.sum(2)),
        _odds(said.amax(2)),
        _odds((said * chances).sum(2)),
        (agreement * shared / their_area).sum(2).log1p(),  # it may be a group of objects
        2 * (agreement * shared / own_area).amax(2),  # or a part of one
        (agreement * overlap).sum(2).log1p(),
        attention.amax(2),
    ]
    return torch.stack(facts, 2), said, attention @ their_boxes - own.boxes


def _odds(chances: Tensor) -> Tensor:
    return ((chances + 1e-3) / (1.001 - chances)).log() / 3
