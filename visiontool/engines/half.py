"""A network's half-precision twin, which says of each image whether it overflowed."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from visiontool.nets.quantise import Quantiser
from visiontool.nets.resnet import Block, ResNet

FINITE = "finite"  # the name of that extra output
SAFE_PEAK = torch.finfo(torch.float16).max / 256  # on photos; the published ResNets stay under 90


class Half(nn.Module):
    """Holds in half precision the weights that autocast would otherwise cast in every call."""

    def __init__(self, graph: nn.Module) -> None:
        super().__init__()
        self.graph = deepcopy(graph)
        self.peaks: list[Tensor] = []
        for module in list(self.graph.modules()):
            if isinstance(module, ResNet):
                module.stem = FusedStem(module.stem)
            for name, child in module.named_children():
                if isinstance(child, Block):
                    setattr(module, name, FusedBlock(child, self.peaks))
        for module in self.graph.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                module.half()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        try:
            # A CUDA graph must not refer to autocast's cache, which is freed when the block ends.
            with torch.autocast(pixels.device.type, torch.float16, cache_enabled=False):
                outputs = self.graph(pixels)
            peaks = [torch.stack(self.peaks, 1)] if self.peaks else []
            watched = [*peaks, *outputs.values()]
        finally:
            self.peaks.clear()
        flags = [x.isfinite().reshape(len(x), -1).all(1) for x in watched if x.is_floating_point()]
        return outputs | {FINITE: torch.stack(flags).all(0)}


class FusedStem(nn.Module):
    """With a fourth channel of zeros, cuDNN's kernel is three times as fast."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        conv.weight.data = _with_fourth_channel(conv.weight.data)

    def forward(self, x: Tensor) -> Tensor:
        return _fused(self.conv, _with_fourth_channel(x.half()))


class FusedBlock(nn.Module):
    """A ResNet block whose convolutions each take their bias, sum and ReLU into one kernel.

    cuDNN's ReLU may turn NaN into zero, so an overflow could vanish one layer later. So in a block
    that could come near one, each convolution's largest value for each image goes into `peaks`.
    """

    def __init__(self, block: Block, peaks: list[Tensor]) -> None:
        super().__init__()
        self.block, self.peaks = block, peaks
        places = (place for place in block.modules() if isinstance(place, Quantiser))
        self.safe = all(place.peak.max() < SAFE_PEAK for place in places)
        if block.shortcut:  # whose own bias would take a kernel of its own
            assert block.widen.bias is not None and block.shortcut.bias is not None
            block.widen.bias.data += block.shortcut.bias.data
            block.shortcut.bias = None

    def forward(self, x: Tensor) -> Tensor:
        block, x = self.block, x.half()
        y = self._watched(_fused(block.mix, self._watched(_fused(block.narrow, x))))
        skip = self._watched(block.shortcut(x)) if block.shortcut else x
        return self._watched(_fused(block.widen, y, skip))

    def _watched(self, maps: Tensor) -> Tensor:
        if not self.safe:
            self.peaks.append(maps.amax((1, 2, 3)))
        return maps


def _fused(conv: nn.Conv2d, x: Tensor, skip: Tensor | None = None) -> Tensor:
    details: tuple = conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups
    if not torch.cudnn_is_acceptable(x):
        return (conv(x) if skip is None else conv(x) + skip).relu_()
    if skip is None:
        return torch.cudnn_convolution_relu(x, conv.weight, *details)
    return torch.cudnn_convolution_add_relu(x, conv.weight, skip, 1.0, *details)


def _with_fourth_channel(x: Tensor) -> Tensor:
    return nn.functional.pad(x.permute(0, 2, 3, 1), (0, 1)).contiguous().permute(0, 3, 1, 2)
