"""A last step for each side of a box, which reads the finest maps in a strip across it."""

import torch
from torch import Tensor, nn

from visiontool.nets.backbones import STRIDES
from visiontool.nets.blocks import Maps
from visiontool.nets.projected import Features
from visiontool.nets.transformer import cell_centres

SIDES, ACROSS, ALONG = 4, 5, 3  # a strip's points
SPACING, LEAST_SPACING = 0.04, 2.0  # across a side: a share of the box, and pixels beside that
NARROW, REPORT = 32, 48  # the channels that are taken from c3, and that a side gives


class Polish(nn.Module):
    places: Tensor
    steps: Tensor

    def __init__(self, maps: Maps, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(maps["c3"], NARROW, 1)
        strip = ACROSS * ALONG * (maps["c2"] + NARROW)
        self.readers = nn.ModuleList(nn.Linear(strip, REPORT) for _ in range(SIDES))
        self.mix = nn.Linear(width + SIDES * REPORT, width)
        self.moves, self.absorb = nn.Linear(width, SIDES), nn.Linear(width, width)
        for weight in *self.moves.parameters(), *self.absorb.parameters():
            nn.init.zeros_(weight)
        # Each point's x and y: as shares of the box, and in spacings from there.
        sides, steps, along = torch.cartesian_prod(
            torch.arange(SIDES * 1.0),
            torch.arange(ACROSS * 1.0) - ACROSS // 2,
            torch.linspace(0.3, 0.7, ALONG),
        ).T[..., None]
        across = sides % 2 == torch.arange(2)
        self.register_buffer("places", torch.where(across, sides // 2, along), persistent=False)
        self.register_buffer("steps", across * steps, persistent=False)

    def forward(
        self, candidates: Tensor, boxes: Tensor, features: Features
    ) -> tuple[Tensor, Tensor]:
        """Better boxes, and the candidates with what they saw."""
        boxes, fine = boxes.detach(), features["c2"]
        sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)
        spacing = SPACING * sizes + LEAST_SPACING
        points = boxes[..., None, :2] + sizes[:, :, None] * self.places
        points = points + spacing[:, :, None] * self.steps
        grid = points / ((cell_centres(fine)[-1] + 0.5) * STRIDES["c2"] / 2) - 1
        sampled = [
            nn.functional.grid_sample(maps.float(), grid, align_corners=False)
            for maps in (fine, self.narrow(features["c3"]))
        ]
        strips = torch.cat(sampled, 1).permute(0, 2, 3, 1).flatten(2).chunk(SIDES, 2)
        reports = [read(strip).relu() for read, strip in zip(self.readers, strips, strict=True)]
        seen = self.mix(torch.cat([candidates, *reports], 2)).relu()
        moves = spacing.repeat(1, 1, 2) * self.moves(seen).float()
        return boxes + moves, candidates + self.absorb(seen)
