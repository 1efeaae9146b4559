"""A change of low rank to a published layer (LoRA: Hu and others, 2021), small to store."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from visiontool.nets.quantise import Layer

FACTORS = "up", "down"  # their names in a layer


def is_factor(name: str) -> bool:
    return name.rpartition(".")[2] in FACTORS


def holds_factors(state: Mapping[str, object]) -> bool:
    return any(map(is_factor, state))


def add_factors(layer: Layer, rank: int, begun: Mapping[str, Tensor]) -> None:
    """From now on only the factors learn. They go on from `begun`, if that holds any."""
    weight, known = layer.weight.detach(), len(begun.get("down", ()))
    rank = max(min(rank, *weight.flatten(1).shape), known)
    up = torch.zeros(len(weight), rank)
    down = nn.init.orthogonal_(torch.empty(rank, weight[0].numel()))
    if known:
        up[:, :known], down[:known] = begun["up"], begun["down"]
    del layer.weight
    layer.register_buffer("published", weight, persistent=False)
    layer.register_buffer("sizes", _sizes(weight), persistent=False)
    layer.up, layer.down = nn.Parameter(up), nn.Parameter(down)
    layer.register_forward_pre_hook(_set_weight)


def stored(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """What a model must hold of a trunk: all of it, or its factors and its ranges for int8."""
    if not holds_factors(state):
        return state
    return {
        name: x for name, x in state.items() if is_factor(name) or name.endswith((".peak", ".mean"))
    }


def merged(published: Mapping[str, Tensor], held: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The state of a plain trunk, from the published one's and what a model has `stored`."""
    state = {**published, **held}
    for layer in [name.removesuffix(".up") for name in held if name.endswith(".up")]:
        weight, up, down = (state.pop(f"{layer}.{name}").float() for name in ("weight", *FACTORS))
        state[f"{layer}.weight"] = _changed(weight, _sizes(weight), up, down)
    return state


def _set_weight(layer: nn.Module, _: object) -> None:
    layer.weight = _changed(layer.published, layer.sizes, layer.up, layer.down)  # type: ignore[arg-type]


def _changed(weight: Tensor, sizes: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return weight + ((sizes * up) @ down).view(weight.shape)


def _sizes(weight: Tensor) -> Tensor:
    """Each row changes in proportion to its size, as folded batch norms scale them unevenly."""
    return weight.flatten(1).norm(dim=1, keepdim=True)
