"""Edge attention: each side of a box looks for the cells where its object ends.

The encoder already knows which cells belong to one object. Reading the extent off it takes far
less data than learning to regress it.
"""

import torch
from torch import Tensor, nn

from visiontool.nets.blocks import full_precision, perceptron
from visiontool.nets.transformer import cell_centres, tokens

STRIDE = 16  # of the map that is attended to
SIDES, CHANNELS = 4, 32
GEOMETRY = 4  # channels of each query and key that hold the bias towards the present edge


class EdgeAttention(nn.Module):
    across: Tensor

    def __init__(self, width: int, map_width: int, reach: float) -> None:
        super().__init__()
        self.reach = reach  # how far a side looks across itself, as a share of the box
        self.queries = nn.Linear(width, SIDES * (CHANNELS - GEOMETRY))
        self.keys = nn.Linear(map_width, SIDES * (CHANNELS - GEOMETRY))
        self.values = nn.Linear(map_width, SIDES * CHANNELS)
        self.absorb = perceptron(width + SIDES * CHANNELS, width, width)
        self.norm = nn.LayerNorm(width)
        self.moves = nn.Linear(width, 2 * SIDES)
        nn.init.zeros_(self.moves.weight)
        nn.init.zeros_(self.moves.bias)
        # For left, top, right and bottom: 1 on the axis that the side moves along.
        self.register_buffer("across", torch.eye(2).repeat(2, 1)[:, None], persistent=False)

    def forward(self, candidates: Tensor, boxes: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Better boxes (batch, candidates, 4), and the candidates with what they saw."""
        cells = tokens(maps)
        queries, keys, values = (
            x.float().unflatten(2, (SIDES, -1)).transpose(1, 2)
            for x in (self.queries(candidates), self.keys(cells), self.values(cells))
        )
        edges = boxes.detach() / STRIDE
        sizes = (edges[..., 2:] - edges[..., :2]).clamp(min=0)
        with full_precision(maps):  # coordinates need all their bits
            seen = self._look(queries, keys, values, cell_centres(maps), edges, sizes)
        unit = sizes.repeat(1, 1, 2) * self.reach + 0.5
        gaps = (seen[..., 0] - edges) / unit
        report = torch.cat([candidates, gaps, seen[..., 1:].flatten(2)], -1)
        candidates = self.norm(candidates + self.absorb(report))
        gates, nudges = self.moves(candidates).float().chunk(2, -1)
        return (edges + unit * (gates.sigmoid() * gaps + 0.5 * nudges)) * STRIDE, candidates

    def _look(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        at: Tensor,
        edges: Tensor,
        sizes: Tensor,
    ) -> Tensor:
        """What each side attends to; channel 0 is a coordinate, the cell's own plus a shift."""
        middles = (edges[:, None, :, :2] + edges[:, None, :, 2:]) / 2
        aims = self.across * edges.transpose(1, 2)[..., None] + (1 - self.across) * middles
        spreads = sizes[:, None] * (self.across * self.reach + (1 - self.across) * 0.5) + 0.5
        # A Gaussian bias is linear in x, y, x² and y², so it fits inside the dot product.
        bias = torch.cat([aims / spreads**2, -0.5 / spreads**2], -1)
        places = torch.cat([at, at**2], -1).expand_as(keys[..., :GEOMETRY])
        coordinates = (self.across * at).sum(-1, keepdim=True)
        return nn.functional.scaled_dot_product_attention(
            torch.cat([queries, bias * CHANNELS**0.5], -1),
            torch.cat([keys, places], -1),
            values + nn.functional.pad(coordinates, (0, CHANNELS - 1)),
        ).transpose(1, 2)
