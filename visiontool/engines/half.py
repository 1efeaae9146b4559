"""A network's half-precision twin, which says of each image whether it overflowed."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from visiontool.nets.resnet import Block

FINITE = "finite"  # the name of that extra output


class Half(nn.Module):
    """Holds in half precision the weights that autocast would otherwise cast in every call."""

    def __init__(self, graph: nn.Module) -> None:
        super().__init__()
        self.graph = deepcopy(graph)
        self.peaks: list[Tensor] = []
        for module in list(self.graph.modules()):
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                module.half()
            for name, child in module.named_children():
                if isinstance(child, Block):
                    setattr(module, name, FusedBlock(child, self.peaks))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        try:
            # A CUDA graph must not refer to autocast's cache, which is freed when the block ends.
            with torch.autocast(pixels.device.type, torch.float16, cache_enabled=False):
                outputs = self.graph(pixels)
            peaks = [torch.stack(self.peaks, 1)] if self.peaks else []  # a trunk of other blocks
            watched = [*peaks, *outputs.values()]
        finally:
            self.peaks.clear()
        flags = [x.isfinite().reshape(len(x), -1).all(1) for x in watched if x.is_floating_point()]
        return outputs | {FINITE: torch.stack(flags).all(0)}


class FusedBlock(nn.Module):
    """A ResNet block whose convolutions each take their bias, sum and ReLU into one kernel.

    cuDNN's ReLU may turn NaN into zero, so an overflow could vanish one layer later. So each
    convolution's largest value for each image goes into `peaks`.
    """

    def __init__(self, block: Block, peaks: list[Tensor]) -> None:
        super().__init__()
        self.block, self.peaks = block, peaks

    def forward(self, x: Tensor) -> Tensor:
        block, x = self.block, x.half()
        y = self._step(block.mix, self._step(block.narrow, x))
        skip = self._watched(block.shortcut(x)) if block.shortcut else x
        return self._step(block.widen, y, skip)

    def _step(self, conv: nn.Conv2d, x: Tensor, skip: Tensor | None = None) -> Tensor:
        details: tuple = conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups
        if not torch.cudnn_is_acceptable(x):
            y = (conv(x) if skip is None else conv(x) + skip).relu_()
        elif skip is None:
            y = torch.cudnn_convolution_relu(x, conv.weight, *details)
        else:
            y = torch.cudnn_convolution_add_relu(x, conv.weight, skip, 1.0, *details)
        return self._watched(y)

    def _watched(self, maps: Tensor) -> Tensor:
        self.peaks.append(maps.amax((1, 2, 3)))
        return maps
