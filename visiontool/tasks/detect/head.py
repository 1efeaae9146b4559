"""A single-shot detector: anchors at three strides, each with objectness, offsets and a class.

Objectness and offsets are computed for every anchor. The class and the edge attention, which cost
more, are computed only for the few hundred anchors that could become a result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from visiontool.core.models import Card
from visiontool.nets.blocks import Top, Up, perceptron
from visiontool.nets.projected import Features
from visiontool.nets.transformer import tokens
from visiontool.tasks.detect import anchors
from visiontool.tasks.detect.anchors import PER_CELL, STRIDES, pick
from visiontool.tasks.detect.detr import DetrHead
from visiontool.tasks.detect.edges import EdgeAttention
from visiontool.tasks.detect.opinion import Candidates, SecondOpinion
from visiontool.tasks.detect.polish import Polish
from visiontool.tasks.head import Example, Head
from visiontool.tasks.targets import visible_objects

WIDTHS = (64, 128, 256)  # of the pyramid, at each stride
WIDTH = 256  # of a candidate
CANDIDATES, CANDIDATES_AN_OBJECT = 300, 4  # more, if the fullest training image needs them
PEAK_BONUS = 2.0  # in logits: puts each object's best anchor ahead of other objects' runners-up


@dataclass
class Grid:
    """The dense stage's outputs."""

    pyramid: list[Tensor]
    anchors: Tensor  # (anchors, 5)
    objectness: Tensor  # (batch, anchors), as logits
    offsets: Tensor  # (batch, anchors, 4)
    priority: Tensor  # (batch, anchors): the order in which anchors become candidates

    def boxes(self, index: Tensor) -> Tensor:
        return anchors.apply_offsets(self.anchors[index], pick(self.offsets, index))


class AnchorHead(Head):
    sizes: Tensor
    candidates: Tensor

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        maps, labels = card.maps, len(card.labels)
        self.top = Top(maps, WIDTHS[2])
        self.middle = Up(WIDTHS[2], maps, "c4", WIDTHS[1], depth=2)
        self.bottom = Up(WIDTHS[1], maps, "c3", WIDTHS[0], depth=1)
        self.predictors = nn.ModuleList(_predictor(width) for width in WIDTHS)
        self.embed = perceptron(sum(WIDTHS) + maps["c4"] + maps[self.top.levels[-1]], WIDTH, WIDTH)
        self.place = nn.Linear(4, WIDTH)
        self.kinds = nn.Embedding(len(STRIDES) * PER_CELL, WIDTH)
        nn.init.normal_(self.kinds.weight, std=0.1)
        self.steps = nn.ModuleList(EdgeAttention(WIDTH, WIDTHS[1], reach) for reach in (0.25, 0.12))
        self.polish = Polish(maps, WIDTH) if "c2" in maps else None
        self.classifier, self.quality = nn.Linear(WIDTH, labels), nn.Linear(WIDTH, 1)
        self.named_rows = [self.classifier]
        self.opinion = SecondOpinion(card.labels) if "objects" in maps else None
        self.register_buffer("sizes", anchors.default_sizes())
        self.register_buffer("candidates", torch.tensor(CANDIDATES))
        self.count = CANDIDATES  # the same as a number, since reading a tensor waits for the GPU
        self.register_load_state_dict_post_hook(_recount)

    def adapt(self, examples: Sequence[Example]) -> None:
        objects = visible_objects(examples)
        boxes, fullest = torch.from_numpy(objects.boxes), np.bincount(objects.images).max(initial=0)
        self.sizes = anchors.fit_sizes(boxes[:, 2:] - boxes[:, :2], self.sizes)
        self.count = max(CANDIDATES, CANDIDATES_AN_OBJECT * int(fullest))
        self.candidates.fill_(self.count)

    def grid(self, features: Features) -> Grid:
        top = self.top(features)
        middle = self.middle(top, features)
        pyramid = [self.bottom(middle, features), middle, top]
        objectness, offsets, priority = [], [], []
        for maps, predictor in zip(pyramid, self.predictors, strict=True):
            logits, moves = predictor(maps).float().split([PER_CELL, 4 * PER_CELL], 1)
            best = nn.functional.max_pool2d(logits.detach().amax(1, keepdim=True), 3, 1, 1)
            objectness.append(tokens(logits).flatten(1))
            offsets.append(tokens(moves).unflatten(2, (PER_CELL, 4)).flatten(1, 2))
            priority.append(tokens(logits.detach() + PEAK_BONUS * (logits >= best)).flatten(1))
        joined = (torch.cat(parts, 1) for parts in (objectness, offsets, priority))
        return Grid(pyramid, anchors.lay_grid(pyramid, self.sizes), *joined)

    def refine(self, features: Features, grid: Grid, index: Tensor) -> tuple[Candidates, Tensor]:
        """The candidates at the end, and their boxes (steps, ...) from the offsets on."""
        chosen, boxes = grid.anchors[index], [grid.boxes(index)]
        sources = [*grid.pyramid, features["c4"], features[self.top.levels[-1]]]
        under_anchor = []
        for maps, stride in zip(sources, [*STRIDES, 16, 32], strict=True):
            column, row = (chosen[..., :2] / stride).long().unbind(-1)
            under_anchor.append(pick(tokens(maps), row * maps.shape[3] + column))
        x = self.embed(torch.cat(under_anchor, -1)) + self.kinds(chosen[..., 4].long())
        x = x + self.place(pick(grid.offsets, index).detach())
        for step in self.steps:
            refined, x = step(x, boxes[-1], grid.pyramid[1])
            boxes.append(refined)
        if self.polish:
            refined, x = self.polish(x, boxes[-1], features)
            boxes.append(refined)
        classes, quality = self.classifier(x).float(), self.quality(x).float()[..., 0]
        return Candidates(boxes[-1], classes, quality), torch.stack(boxes)

    def choose(self, grid: Grid) -> tuple[Tensor, Tensor]:
        """The candidates' anchors, and flags for the real ones: a tiny input needs stand-ins."""
        padded = nn.functional.pad(grid.priority, (0, self.count), value=-1e4)
        priority, index = padded.topk(self.count, 1)
        real = priority > -1e4
        return index * real, real

    def forward(self, features: Features) -> dict[str, Tensor]:
        grid = self.grid(features)
        index, real = self.choose(grid)
        found, _ = self.refine(features, grid, index)
        objectness = grid.objectness.gather(1, index)
        if self.opinion:
            found = self.opinion(found, objectness, features["objects"])
        confidence = (objectness.sigmoid() * found.quality.sigmoid()).sqrt() * real
        return {"boxes": found.boxes, "scores": confidence[..., None] * found.classes.softmax(2)}


def _recount(head: AnchorHead, _: object) -> None:
    head.count = int(head.candidates)


def _predictor(width: int) -> nn.Conv2d:
    layer = nn.Conv2d(width, 5 * PER_CELL, 1)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    nn.init.constant_(layer.bias[:PER_CELL], -4.5)  # nearly every anchor is background
    return layer


def build(card: Card) -> Head:
    return DetrHead(card) if card.pretrained_head else AnchorHead(card)
