"""ResNet-50, with its batch norms folded away and the places for int8 marked."""

from collections.abc import Mapping

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models.resnet import Bottleneck

from visiontool.nets.quantise import Layer, Quantiser, equalise, round_against, round_weights

STAGES = {"c2": 256, "c3": 512, "c4": 1024, "c5": 2048}  # channels, at strides 4, 8, 16 and 32
ALIKE_NEIGHBOURS, ALIKE_COLOURS = 0.95, 0.9  # correlations between the bytes of a photo


class Block(nn.Module):
    def __init__(self, block: Bottleneck) -> None:
        super().__init__()
        self.narrow = fuse_conv_bn_eval(block.conv1, block.bn1)
        self.mix = fuse_conv_bn_eval(block.conv2, block.bn2)
        self.widen = fuse_conv_bn_eval(block.conv3, block.bn3)
        self.shortcut = fuse_conv_bn_eval(*block.downsample) if block.downsample else None
        self.narrowed = Quantiser(self.narrow.out_channels)
        self.mixed = Quantiser(self.mix.out_channels)
        self.bypassed = Quantiser(self.widen.out_channels, signed=True) if self.shortcut else None
        self.summed = Quantiser(self.widen.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.narrowed(self.narrow(x).relu_())
        y = self.mixed(self.mix(y).relu_())
        if self.shortcut and self.bypassed:
            x = self.bypassed(self.shortcut(x))
        return self.summed((self.widen(y) + x).relu_())

    @property
    def readers(self) -> list[Layer]:
        return [self.narrow, self.shortcut] if self.shortcut else [self.narrow]


class ResNet(nn.Module):
    """Maps a batch of RGB bytes (N, H, W, 3) to the output of each stage."""

    mean: Tensor
    std: Tensor

    def __init__(self, pretrained: Mapping[str, Tensor]) -> None:
        super().__init__()
        with torch.device("meta"):
            net = torchvision.models.resnet50().eval()
        net.load_state_dict(pretrained, strict=False, assign=True)
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.stem = fuse_conv_bn_eval(net.conv1, net.bn1)
        self.whole_bytes = False
        self.stemmed = Quantiser(self.stem.out_channels)
        layers = net.layer1, net.layer2, net.layer3, net.layer4
        self.stages = nn.ModuleDict(
            {name: nn.Sequential(*map(Block, x)) for name, x in zip(STAGES, layers, strict=True)}
        )

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = self.normalise(pixels.permute(0, 3, 1, 2).float())
        x = nn.functional.max_pool2d(self.stemmed(self.stem(x).relu_()), 3, 2, 1)
        maps = {}
        for name, stage in self.stages.items():
            maps[name] = x = stage(x)
        return maps

    def normalise(self, pixels: Tensor) -> Tensor:
        if not self.whole_bytes:
            return (pixels - self.mean) / self.std
        blank = self.mean.round()  # the stem's padding, which was 0 once normalised
        padded = nn.functional.pad(pixels - blank, [3] * 4) + blank
        return torch.fake_quantize_per_tensor_affine(padded, 1.0, 0, 0, 255)

    def _quantise_stem(self) -> None:
        """Plain rounding here does more harm than in all the other layers together.

        So the pixels go in exactly, and the weights' errors are made to cancel between neighbours.
        """
        assert self.stem.bias is not None
        weight = self.stem.weight.detach() / self.std
        places = torch.cartesian_prod(torch.arange(7.0), torch.arange(7.0))
        colours = ALIKE_COLOURS + (1 - ALIKE_COLOURS) * torch.eye(3)
        covariance = torch.kron(colours, ALIKE_NEIGHBOURS ** torch.cdist(places, places))
        self.stem.weight.data = round_against(weight.contiguous(), covariance)
        round_weights(self.stem)
        self.stem.bias.data -= (self.stem.weight * self.mean).sum((1, 2, 3))
        self.stem.padding, self.whole_bytes = (0, 0), True

    def blocks(self, stage: str) -> list[Block]:
        return [block for block in self.stages[stage].modules() if isinstance(block, Block)]

    def quantise(self, outside: Mapping[str, list[Layer]]) -> Tensor:
        """Switch to int8, along with the `outside` layers that read each stage.

        Returns what the last stage's channels are now divided by.
        """
        blocks = [block for name in STAGES for block in self.blocks(name)]
        readers = {self.stemmed: blocks[0].readers}
        for block, after in zip(blocks, [*blocks[1:], None], strict=True):
            readers |= {block.narrowed: [block.mix], block.mixed: [block.widen]}
            readers[block.summed] = after.readers if after else []
            equalise([block.narrow], [block.narrowed], [block.mix])
            equalise([block.mix], [block.mixed], [block.widen])
        equalise([self.stem], [self.stemmed], readers[self.stemmed])
        self._quantise_stem()
        for name in STAGES:  # the blocks of a stage add to one stream, so they share one scale
            first, *_, last = stage = self.blocks(name)
            assert first.shortcut and first.bypassed
            readers[last.summed] += outside.get(name, [])
            readers[first.bypassed] = []
            scale = equalise(
                [first.shortcut, *(block.widen for block in stage)],
                [first.bypassed, *(block.summed for block in stage)],
                [layer for block in stage for layer in readers[block.summed]],
            )
        for place, layers in readers.items():
            place.enable(*layers)
        return scale
