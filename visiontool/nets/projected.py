"""What every trunk is to a head: feature maps by name, most of them narrowed by a projection."""

from collections.abc import Collection

from torch import Tensor, nn

from visiontool.nets.backbones import FEATURE_LIMIT

Features = dict[str, Tensor]


class ProjectedTrunk(nn.Module):
    """Takes a batch of RGB bytes (N, H, W, 3)."""

    projections: nn.ModuleDict

    def unprojected(self, pixels: Tensor, levels: Collection[str]) -> Features:
        raise NotImplementedError

    def forward(self, pixels: Tensor, levels: Collection[str]) -> Features:
        maps = self.unprojected(pixels, levels)
        for name in levels:
            if name in self.projections:
                maps[name] = self.projections[name](maps[name]).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
        return maps

    def quantise(self) -> None:
        """Switch to int8, if there is such a form."""
