"""DETR's transformer, with the parameter names of its published weights."""

import math

import torch
from torch import Tensor, nn

from visiontool.nets.quantise import EveningQuantiser, Quantiser, equalise

WIDTH, HEADS, HIDDEN, DEPTH = 256, 8, 2048, 6


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention over (batch, tokens, channels)."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    if q.is_cpu and q.dtype == torch.bfloat16:  # torch's fused kernel takes three times as long
        mixed = (q / q.shape[3] ** 0.5 @ k.transpose(2, 3)).softmax(3) @ v
    else:
        mixed = nn.functional.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


def tokens(maps: Tensor) -> Tensor:
    """(batch, channels, rows, columns) as (batch, cells, channels)."""
    return maps.flatten(2).transpose(1, 2)


def as_maps(cells: Tensor, like: Tensor) -> Tensor:
    return cells.transpose(1, 2).unflatten(2, (like.shape[2], like.shape[3]))


def cell_centres(maps: Tensor) -> Tensor:
    """The x and y of each cell's centre (cells, 2), in cells."""
    ones = torch.ones_like(maps[0, 0], dtype=torch.float32)
    return torch.stack([ones.cumsum(1), ones.cumsum(0)], -1).flatten(0, 1) - 0.5


def positions(maps: Tensor, width: int = WIDTH) -> Tensor:
    """Sines and cosines of each cell's row and column, as shares of the map's size."""
    ones = torch.ones_like(maps[0, 0], dtype=torch.float32)
    shares = torch.stack([ones.cumsum(axis) / ones.sum(axis, keepdim=True) for axis in (0, 1)], -1)
    periods = 10_000 ** (torch.arange(width // 4, device=maps.device) / (width // 4))
    angles = 2 * math.pi * shares[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], -1).reshape(1, -1, width)


def _convolved(maps: Tensor, layer: nn.Linear) -> Tensor:
    return nn.functional.conv2d(maps, layer.weight[..., None, None], layer.bias)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )
        self.queried, self.keyed, self.valued, self.mixed = (
            EveningQuantiser(WIDTH, stored=False) for _ in range(4)
        )

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        queries, keys = self.q_proj(self.queried(queries)), self.k_proj(self.keyed(keys))
        mixed = attend(queries, keys, self.v_proj(self.valued(values)), HEADS)
        return self.out_proj(self.mixed(mixed))

    def quantise(self) -> None:
        places = self.queried, self.keyed, self.valued, self.mixed
        layers = self.q_proj, self.k_proj, self.v_proj, self.out_proj
        for place, layer in zip(places, layers, strict=True):
            if place.mean.any():  # a model's own trunk stores no ranges for these
                place.enable(layer)


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)
        self.attended, self.expanded = EveningQuantiser(WIDTH), Quantiser(HIDDEN)

    def forward(self, x: Tensor, places: Tensor) -> Tensor:
        return self.feed_forward(self.attend_to_self(x, places))

    def attend_to_self(self, x: Tensor, places: Tensor) -> Tensor:
        placed = x + places
        return self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))

    def feed_forward(self, x: Tensor) -> Tensor:
        if not self.expanded.step:
            hidden = self.expanded(self.fc1(self.attended(x)).relu())
            return self.final_layer_norm(x + self.fc2(hidden))
        # Without VNNI, OpenVINO's int8 convolutions are twice as fast as its linear layers.
        column = self.attended(x).transpose(1, 2)[..., None]
        hidden = self.expanded(_convolved(column, self.fc1).relu())
        return self.final_layer_norm(x + tokens(_convolved(hidden, self.fc2)))

    def quantise(self) -> None:
        equalise([self.fc1], [self.expanded], [self.fc2])
        self.attended.enable(self.fc1)
        self.expanded.enable(self.fc2)


class DecoderLayer(EncoderLayer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder_attn, self.encoder_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)

    def decode(self, x: Tensor, queries: Tensor, keys: Tensor, memory: Tensor) -> Tensor:
        x = self.attend_to_self(x, queries)
        x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + queries, keys, memory))
        return self.feed_forward(x)


class Encoder(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.input_projection = nn.Conv2d(channels, WIDTH, 1)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(DEPTH))

    def forward(self, c5: Tensor) -> Tensor:
        x, places = tokens(self.input_projection(c5)), positions(c5)
        for layer in self.layers:
            x = layer(x, places)
        return as_maps(x, c5)
