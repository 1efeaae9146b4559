"""A frozen trunk's maps, computed on the GPU that trains and kept in its memory."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from visiontool.engines.devices import padded
from visiontool.engines.graph import Graph
from visiontool.engines.half import FINITE, Half
from visiontool.engines.network import CUDA_BATCH, Network
from visiontool.nets.projected import Features
from visiontool.tasks.head import Example
from visiontool.train.features import Loaded, as_features, bytes_of, stacked
from visiontool.train.looks import Look, Renderer, look_of

MEMORY_SHARE = 0.5  # of what the GPU has free: the steps need the rest


class GpuFeatures:
    """A GPU computes maps as fast as files could give them. What exceeds the bound is not kept."""

    def __init__(
        self, network: Network, renderer: Renderer, device: torch.device, limit_gb: float
    ) -> None:
        self.network, self.renderer, self.device = network, renderer, device
        self.full = Graph(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.half = Half(self.full)
        free, _ = torch.cuda.mem_get_info(device)
        self.limit = self.room = int(min(limit_gb * 1e9, MEMORY_SHARE * free))
        self.kept: dict[Look, Loaded] = {}

    def prepare(self, examples: list[Example], deadline: float = math.inf) -> list[Example]:
        return examples

    def load(self, examples: Sequence[Example], epoch: int) -> Loaded:
        """The pixels of those whose maps are missing, and their places in the batch."""
        looks = list(map(look_of, examples))
        if not (places := [place for place, look in enumerate(looks) if look not in self.kept]):
            return {}
        pixels = stacked(self.renderer([looks[place] for place in places]), self.device)
        return {"pixels": pixels, "places": torch.tensor(places)}

    def finish(self, examples: Sequence[Example], loaded: Loaded, dtype: torch.dtype) -> Features:
        looks = list(map(look_of, examples))
        fresh: dict[Look, Loaded] = {}
        if loaded:
            places = iter(loaded["places"].tolist())
            for part in loaded["pixels"].split(CUDA_BATCH):
                maps = self._compute(part)
                rows = zip(*maps.values(), strict=True)
                computed = {looks[next(places)]: dict(zip(maps, row, strict=True)) for row in rows}
                fresh |= computed
                size = padded(len(part), CUDA_BATCH) * bytes_of(self.network, examples[0])
                if size <= self.room:
                    self.kept |= computed
                    self.room -= size
        each = [fresh.get(look) or self.kept[look] for look in looks]
        return as_features({name: torch.stack([x[name] for x in each]) for name in each[0]}, dtype)

    @torch.no_grad()
    def _compute(self, pixels: Tensor) -> Loaded:
        count = len(pixels)
        spare = padded(count, CUDA_BATCH) - count
        pixels = torch.cat([pixels, pixels[:1].expand(spare, -1, -1, -1)])
        with torch.autocast(self.device.type, enabled=False):
            maps = self.half(pixels)
            maps = maps if maps[FINITE].all() else self.full(pixels)
        return {level: maps[level][:count] for level in self.network.levels}
