"""Other ways to say the few things that torch's ONNX exporter gets wrong or refuses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class Exportable(TorchFunctionMode):
    """A context to trace a network in."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.unflatten:  # it would keep the sizes that it was traced with
            x, axis, sizes = args
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis:][1:])
        if func is nn.functional.layer_norm:  # its width must be a constant
            x, shape = args
            args = x, [int(length) for length in shape]
        return func(*args, **kwargs or {})


def replace_grid_pools(net: nn.Module) -> None:
    for path, module in list(net.named_modules()):
        if isinstance(module, nn.AdaptiveAvgPool2d) and module.output_size not in (1, (1, 1)):
            net.set_submodule(path, _GridPool(module))


class _GridPool(nn.Module):
    """Adaptive pooling to a grid, which ONNX lacks, as two products. It fixes the input's size."""

    def __init__(self, pool: nn.AdaptiveAvgPool2d) -> None:
        super().__init__()
        self.grid = np.broadcast_to(np.array(pool.output_size), 2)

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = map(_shares, map(int, maps.shape[2:]), self.grid, strict=True)
        return rows @ maps @ columns.T


def _shares(before: int, after: int) -> Tensor:
    old, new = np.arange(before), np.arange(after)[:, None]
    overlaps = ((old + 1) * after > new * before) & (old * after < (new + 1) * before)
    return torch.tensor(overlaps / overlaps.sum(1, keepdims=True), dtype=torch.float32)
