"""Fake quantisation: rounding written into a float network, which OpenVINO turns into int8."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

# Seven bits, not eight: CPUs without VNNI sum pairs of products in 16 bits and would overflow.
WEIGHT_LEVELS = 63

Layer = nn.Conv2d | nn.Linear


class Quantiser(nn.Module):
    """A place where activations can be rounded to 8 bits. It does nothing until it is enabled."""

    peak: Tensor  # each channel's largest magnitude
    mean: Tensor

    def __init__(self, channels: int, signed: bool = False, stored: bool = True) -> None:
        super().__init__()
        self.limits = (-128, 127) if signed else (0, 255)
        self.step = 0.0
        self.register_buffer("peak", torch.ones(channels), persistent=stored)
        self.register_buffer("mean", torch.zeros(channels), persistent=stored)

    def forward(self, x: Tensor) -> Tensor:
        if not self.step:
            return x
        return torch.fake_quantize_per_tensor_affine(x, self.step, 0, *self.limits)

    def enable(self, *readers: Layer) -> None:
        """Round the activations here, and the weights of the layers that read them."""
        self.step = float(self.peak.max()) / self.limits[1]
        for layer in readers:
            exact = layer.weight.detach()
            round_weights(layer)
            # Rounding shifts each output's mean, by an amount that the bias can take back.
            error = (exact - layer.weight).reshape(len(exact), len(self.mean), -1).sum(2)
            assert layer.bias is not None
            layer.bias.data += error @ self.mean


class EveningQuantiser(Quantiser):
    """For tokens that no layer can rescale beforehand (see `equalise`), so it does that itself."""

    def __init__(self, channels: int, stored: bool = True) -> None:
        super().__init__(channels, signed=True, stored=stored)
        self.evener: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x if self.evener is None else x * self.evener)

    def enable(self, *readers: Layer) -> None:
        self.evener = 1 / equalise([], [self], list(readers))
        super().enable(*readers)


def round_weights(layer: Layer) -> None:
    parametrize.register_parametrization(layer, "weight", _RoundedWeight(layer.weight.detach()))


def round_input(layer: nn.Conv2d, peak: float, signed: bool = False) -> nn.Sequential:
    """A convolution in int8, for an input that is known to stay under `peak`."""
    place = Quantiser(layer.in_channels, signed)
    place.step = peak / place.limits[1]
    round_weights(layer)
    return nn.Sequential(place, layer)


def round_against(weight: Tensor, covariance: Tensor) -> Tensor:
    """Round each row a weight at a time, passing each error on to those whose inputs are alike.

    This is the method of GPTQ (Frantar and others, 2022).
    """
    rows, steps = weight.flatten(1).double(), _steps(weight).double()
    spread = torch.linalg.cholesky(torch.linalg.inv(covariance.double()), upper=True)
    fixed = rows.abs() >= rows.abs().amax(1, keepdim=True)  # they set the steps, so must not move
    exact = rows.clone()
    for i in range(rows.shape[1]):
        rounded = (rows[:, i] / steps).round().clamp(-WEIGHT_LEVELS, WEIGHT_LEVELS) * steps
        error = rows[:, i] - torch.where(fixed[:, i], exact[:, i], rounded)
        rows[:, i:] -= error[:, None] * spread[i, i:] / spread[i, i]
    return rows.float().view_as(weight)


def _steps(weight: Tensor) -> Tensor:
    return weight.flatten(1).abs().amax(1).clamp(min=1e-8) / WEIGHT_LEVELS


class _RoundedWeight(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.steps = _steps(weight)
        self.zeros = torch.zeros(len(weight), dtype=torch.int32)

    def forward(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(weight, self.steps, self.zeros, 0, -128, 127)


def equalise(writers: list[Layer], places: list[Quantiser], readers: list[Layer]) -> Tensor:
    """Rescale channels between layers, so that a few large ones do not take up the whole range.

    Only ReLUs and sums may lie between, which leaves the network's function as it was.
    Returns what each channel was divided by.
    """
    peak = torch.stack([place.peak for place in places]).amax(0)
    scale = (peak / peak.max()).clamp(min=0.01).sqrt()  # the weights take on half of the spread
    for layer in writers:
        assert layer.bias is not None
        layer.weight.data /= scale.view(-1, *[1] * (layer.weight.ndim - 1))
        layer.bias.data /= scale
    for place in places:
        place.peak /= scale
        place.mean /= scale
    for layer in readers:
        layer.weight.data *= scale.view(-1, *[1] * (layer.weight.ndim - 2))
    return scale
