"""Networks for images of about 32 pixels. Each ends just before its classifier."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from visiontool.nets.blocks import full_precision
from visiontool.nets.norms import norm_layer

Layers = list[nn.Module]

WHITENING_FLOOR = 5e-4  # of a variance: keeps the faintest patterns from being mostly noise


def _linear(*widths: int) -> Layers:
    layers: Layers = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return layers


def mlp(side: int, norm: str = "none") -> Layers:
    return _linear(3 * side**2, 512, 64)


def lenet(side: int, norm: str = "none") -> Layers:
    layers: Layers = []
    for inputs, outputs in pairwise([3, 6, 16]):
        layers += [nn.Conv2d(inputs, outputs, 5), norm_layer(norm, outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
        side = (side - 4) // 2
    return layers + _linear(16 * side**2, 120, 84)


def cnn3(side: int, norm: str = "none") -> Layers:
    layers: Layers = []
    for (inputs, outputs), window in zip(pairwise([3, 16, 32, 64]), [2, 2, side // 4], strict=True):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), norm_layer(norm, outputs)]
        layers += [nn.MaxPool2d(window), nn.ReLU()]
    return layers


def cnn7(side: int, norm: str = "none") -> Layers:
    layers: Layers = []
    for depth, stride in enumerate([1, 2, 1, 2, 1, 2, 2]):
        layers.append(nn.Conv2d(15 if depth else 3, 15, 3, stride, padding=1))
        layers += [norm_layer(norm if depth % 2 else "none", 15), nn.ReLU()]
        side = -(-side // stride)
    return layers + _linear(15 * side**2, 60)


class Whitening(nn.Conv2d):
    """Fixed filters that give each pattern of 2 by 2 pixels the same variance, in both signs."""

    def __init__(self) -> None:
        super().__init__(3, 24, 2)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        # It magnifies the faintest differences, and would magnify rounding just as much.
        with full_precision(images):
            return nn.functional.conv2d(
                images, self.weight.float(), self.get_parameter("bias").float()
            )

    def fit(self, images: Tensor) -> None:
        patches = nn.functional.unfold(images, 2).transpose(0, 1).flatten(1).double()
        variances, axes = torch.linalg.eigh(patches.cov())
        filters = (axes / (variances + WHITENING_FLOOR).sqrt()).T
        filters = torch.cat([filters, -filters])
        bias = -filters @ patches.mean(1)
        self.load_state_dict({"weight": filters.view_as(self.weight), "bias": bias})


class NearIdentity(nn.Conv2d):
    """Its first channels start as copies of its input, so a plain stack learns as a ResNet does."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)
        nn.init.dirac_(self.weight.data[:inputs])


def fastnet(side: int, norm: str = "batch", *, widths: tuple[int, ...]) -> Layers:
    """It pools straight after each widening, so the dearer layers see a quarter of the cells."""
    layers: Layers = [Whitening(), nn.GELU()]
    for inputs, outputs in pairwise([24, *widths]):
        layers += [NearIdentity(inputs, outputs), nn.MaxPool2d(2)]
        layers += [norm_layer(norm, outputs), nn.GELU()]
        layers += [NearIdentity(outputs, outputs), norm_layer(norm, outputs), nn.GELU()]
    return [*layers, nn.MaxPool2d((side - 1) // 8)]


SMALL: dict[str, Callable[..., Layers]] = {
    "mlp": mlp,
    "lenet": lenet,
    "cnn3": cnn3,
    "cnn7": cnn7,
    "fastnet": partial(fastnet, widths=(32, 128, 128)),
    "fastnet_wide": partial(fastnet, widths=(64, 256, 256)),
}
