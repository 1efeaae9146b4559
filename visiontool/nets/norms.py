"""The kinds of normalisation, and putting one in the place of another."""

import torch
from timm.layers import FilterResponseNormAct2d, LayerNorm2d
from torch import Tensor, nn
from torchvision.ops import Permute

MOST_GROUPS = 32


def norm_layer(kind: str, channels: int) -> nn.Module:
    match kind:
        case "batch":
            return nn.BatchNorm2d(channels)
        case "group":
            counts = range(1, min(MOST_GROUPS, channels // 2) + 1)
            return nn.GroupNorm(max((n for n in counts if channels % n == 0), default=1), channels)
        case "layer":
            return nn.GroupNorm(1, channels)
        case "instance":
            return nn.InstanceNorm2d(channels, affine=True)
        case "frn":
            return FilterResponseNormAct2d(channels, apply_act=False)
    return nn.Identity()


class Rescale(nn.Module):
    """A norm without its statistics. The convolution before a norm has no bias of its own."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight[:, None, None] + self.bias[:, None, None]


def replace_norms(net: nn.Module, kind: str) -> int:
    """Returns how many there were. A library's "head" keeps its own: it sees a single cell."""
    found = [
        (name, layer)
        for name, layer in net.named_modules()
        if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm)
        and layer.weight is not None
        and "head" not in name
    ]
    for name, layer in found:
        net.set_submodule(name, _in_place_of(layer, kind))
    return len(found)


def _in_place_of(old: nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm, kind: str) -> nn.Module:
    new = Rescale(len(old.weight)) if kind == "none" else norm_layer(kind, len(old.weight))
    new.get_parameter("weight").data.copy_(old.weight)  # a residual branch may start at zero
    if activation := getattr(old, "act", None):  # timm makes one layer of the two
        return nn.Sequential(new, activation)
    if isinstance(old, nn.LayerNorm) and not isinstance(old, LayerNorm2d):  # on channels last
        return nn.Sequential(Permute([0, 3, 1, 2]), new, Permute([0, 2, 3, 1]))
    return new
