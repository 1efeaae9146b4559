"""The pieces that heads are made of."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from visiontool.nets.backbones import FEATURE_LIMIT
from visiontool.nets.projected import Features
from visiontool.nets.quantise import round_input
from visiontool.nets.transformer import as_maps, attend, positions, tokens

DEVIATIONS = 16  # from its mean, that an activation is taken never to pass

Maps = Mapping[str, int]  # the channels of each map that a head reads


def coarsest(maps: Maps) -> list[str]:
    """Those at stride 32."""
    return [level for level in ("c5", "encoder") if level in maps]


def full_precision(like: Tensor) -> AbstractContextManager:
    """Suspends autocast. An idle one would be exported as a subgraph, which OpenVINO misreads."""
    device = like.device.type
    active = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if active else nullcontext()


def convolution(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = convolution(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def _quantise(layers: nn.Sequential, peak: float = FEATURE_LIMIT, signed: bool = True) -> float:
    """Switch a chain's convolutions to int8. Returns the bound on its output.

    No photos are needed: a batch norm says how far the activations after it spread.
    """
    for position, layer in enumerate(layers):
        if isinstance(layer, nn.Conv2d):
            layers[position] = round_input(layer, peak, signed)
        elif isinstance(layer, nn.BatchNorm2d):
            peak, signed = float((layer.bias + DEVIATIONS * layer.weight.abs()).max()), False
        elif isinstance(layer, Residual):
            peak = math.hypot(peak, _quantise(layer.branch, peak, signed))
        elif isinstance(layer, nn.Sequential):
            peak, signed = _quantise(layer, peak, signed), False
    return peak


@torch.no_grad()
def quantise_blocks(head: nn.Module) -> None:
    for block in list(head.modules()):
        if isinstance(block, Top | Up):
            _quantise(block.mix)
        if isinstance(block, Up):
            assert isinstance(block.skip, nn.Conv2d)
            block.skip = round_input(block.skip, FEATURE_LIMIT, signed=True)
        if isinstance(block, Detail) and block.read:
            _quantise(block.read, signed=False)


class Top(nn.Module):
    """Where a top-down pathway starts: the stride-32 maps, mixed."""

    def __init__(self, maps: Maps, width: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.levels = coarsest(maps)
        channels = sum(maps[level] for level in self.levels)
        self.mix = nn.Sequential(
            nn.Dropout2d(dropout), convolution(channels, width, 1), Residual(width)
        )

    def forward(self, features: Features) -> Tensor:
        return self.mix(torch.cat([features[level] for level in self.levels], 1))


class Up(nn.Module):
    """Doubles the resolution with a transposed convolution, and adds a skip link from the trunk."""

    def __init__(
        self, inputs: int, maps: Maps, level: str, width: int, depth: int, kernel: int = 2
    ) -> None:
        super().__init__()
        self.level = level
        self.enlarge = nn.ConvTranspose2d(inputs, width, kernel, 2, kernel // 2 - 1, bias=False)
        self.skip: nn.Module = nn.Conv2d(maps[level], width, 1, bias=False)
        blocks = (Residual(width) for _ in range(depth))
        self.mix = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True), *blocks)

    def forward(self, x: Tensor, features: Features) -> Tensor:
        return self.mix(self.enlarge(x) + self.skip(features[self.level]))


class Detail(nn.Module):
    """Adds what the trunk's projection left out, if the head reads that map."""

    def __init__(self, maps: Maps, level: str, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.level, self.read, self.dropout = level, None, nn.Dropout2d(dropout)
        if level in maps:
            norm = nn.BatchNorm2d(width)
            nn.init.zeros_(norm.weight)  # so that a head trained without it starts as it was
            self.read = nn.Sequential(nn.Conv2d(maps[level], width, 1, bias=False), norm)

    def forward(self, x: Tensor, features: Features) -> Tensor:
        return x + self.read(self.dropout(features[self.level])) if self.read else x


class SelfAttention(nn.Module):
    """A transformer layer over a map's cells."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.project = nn.Linear(width, 3 * width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), perceptron(width, 2 * width, width))

    def forward(self, maps: Tensor) -> Tensor:
        x = tokens(maps)
        queries, keys, values = self.project(self.norm(x) + positions(maps, self.width)).chunk(
            3, -1
        )
        x = x + self.out(attend(queries, keys, values, self.width // 32))
        return as_maps(x + self.feed_forward(x), maps)
