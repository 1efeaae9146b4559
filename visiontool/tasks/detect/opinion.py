"""A second opinion: each candidate is weighed against what DETR's decoder saw in the same place.

The anchors do better on small objects and the decoder on large ones, and they seldom imagine the
same thing. Only a few facts pass between them, so this learns from little data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from visiontool.nets.blocks import perceptron
from visiontool.nets.decoder import Objects
from visiontool.tasks.detect.anchors import area, shared_area

FACTS = 18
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
        boxes, classes, quality = own.boxes.detach(), own.classes.detach(), own.quality.detach()
        their_boxes, their_chances = self.objects(objects)
        chances = classes.softmax(2)
        # Of each candidate and each of the decoder's objects:
        shared = shared_area(boxes[:, :, None], their_boxes[:, None])
        own_area, their_area = area(boxes)[..., None] + 1, area(their_boxes)[:, None] + 1
        overlap = shared / (own_area + their_area - shared)
        agreement = chances @ their_chances.transpose(1, 2)
        interest = agreement + 0.1 * their_chances.sum(2)[:, None] + 1e-4
        attention = (SHARPNESS * overlap + interest.log()).softmax(2)

        said, gaps = attention @ their_chances, attention @ their_boxes - boxes
        sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
        facts = [
            objectness.detach() / 2,
            quality,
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
        misses = (4 * gaps / sizes.repeat(1, 1, 2)).abs().clamp(max=2)
        facts = [torch.stack(facts, 2), misses, sizes.log() - 4]
        moves, trust, gain = self.verdict(self.judge(torch.cat(facts, 2)).relu()).split(
            [4, 2, 1], 2
        )
        own_trust, their_trust = trust.sigmoid().chunk(2, 2)
        return Candidates(
            boxes + (moves - misses).sigmoid() * gaps,
            own_trust * classes + 2 * their_trust * (said / FAINT).log1p(),
            quality + gain[..., 0],
        )


def _odds(chances: Tensor) -> Tensor:
    return ((chances + 1e-3) / (1.001 - chances)).log() / 3
