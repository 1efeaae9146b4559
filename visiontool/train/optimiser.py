"""Muon for hidden weights, AdamW for the rest."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from visiontool.nets.low_rank import is_factor
from visiontool.tasks.head import Head

WEIGHT_DECAY = 0.05
TRUNK_RATE = 1e-3  # as a share of each tensor's size, since folded batch norms scale them unevenly
FACTOR_RATE = 0.5  # of a change of low rank, as a share of the head's
# From scratch:
TURN = 25.0  # a convolution's step as a share of its size, for each unit of rate, at a batch of 256
SHIFT = 0.3  # the rate of a norm's bias, as a share of that
WIDE = 128  # inputs: a layer with more gets a lower rate, as AdamW moves all their weights alike


class Muon(Optimizer):
    """Momentum, orthogonalised: it learns more an epoch than Adam does, and runs here are short.

    torch's own takes no convolutions and works in bfloat16, which most CPUs only emulate.
    """

    momentum = 0.92

    def __init__(self, parameters: Iterable[Tensor], rate: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": parameters}], {"lr": rate})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        alike = defaultdict(list)  # go together, as a GPU's time would go on starting kernels
        for weight in group["params"]:
            if weight.grad is None:  # a library's network may hold a layer that it does not run
                continue
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            alike[weight.shape].append(weight)
        for weights in alike.values():
            slopes = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, slopes, 1 - self.momentum)
            ahead = torch.stack(torch._foreach_lerp(slopes, momenta, self.momentum))
            updates = _orthogonalise(ahead.flatten(2).to(self.dtype))
            for weight, update in zip(weights, updates, strict=True):
                self._move(weight, update, group["lr"])

    def _move(self, weight: Tensor, update: Tensor, rate: float) -> None:
        adam_like = 0.2 * max(update.shape) ** 0.5  # lets both optimisers share one rate
        weight.mul_(1 - rate * WEIGHT_DECAY)
        weight.add_(update.reshape(weight.shape), alpha=-rate * adam_like)


class TurningMuon(Muon):
    """Turns each weight and keeps its size, which a norm after it would undo anyway.

    The rate is then an angle, and means the same in every layer from the first step to the last.
    """

    momentum = 0.6

    def _move(self, weight: Tensor, update: Tensor, rate: float) -> None:
        size, update = weight.norm(), update.float().reshape(weight.shape)
        weight.sub_(update * (rate * size / (update.norm() + 1e-12)))
        weight.mul_(size / weight.norm())


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x.bmm(x.mT)
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def optimisers(
    head: Head, trunk: nn.Module | None, rate: float, dtype: torch.dtype
) -> list[Optimizer]:
    outputs = {layer.weight for layer in head.named_rows}
    matrices = [p for p in head.parameters() if p.ndim > 1]
    hidden = [p for p in matrices if p not in outputs and min(p.shape[:2]) >= 24]
    groups: list[dict] = [
        {"params": [p for p in matrices if p not in set(hidden)], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in head.parameters() if p.ndim == 1]},
    ]
    factors = []
    for name, weight in trunk.named_parameters() if trunk else ():
        if is_factor(name):
            factors.append(weight)
        elif weight.requires_grad:
            size = float(weight.detach().square().mean().sqrt())
            groups.append({"params": [weight], "lr": TRUNK_RATE * size})
    steppers = [AdamW(groups, rate, (0.9, 0.98), weight_decay=0), Muon(hidden, rate, dtype)]
    return [*steppers, Muon(factors, FACTOR_RATE * rate, dtype)] if factors else steppers


def scratch_optimisers(
    trunk: nn.Module, rate: float, batch_size: int, dtype: torch.dtype
) -> list[Optimizer]:
    """For a trunk that starts at random. A norm follows each convolution that has no bias."""
    turn = TURN * rate * (batch_size / 256) ** 0.5
    convolutions = [x for x in trunk.modules() if isinstance(x, nn.Conv2d) and x.bias is None]
    turning = dict.fromkeys(x.weight for x in convolutions if x.weight.any())
    by_setting = defaultdict(list)
    for layer in trunk.modules():
        for name, values in layer.named_parameters(recurse=False):
            if values.ndim > 1:
                setting = rate * min(1, WIDE / values[0].numel()) ** 0.5, WEIGHT_DECAY
            elif turning and name == "bias" and not isinstance(layer, nn.Conv2d | nn.Linear):
                setting = SHIFT * turn, 0
            else:
                setting = rate, 0
            if values.requires_grad and values not in turning:
                by_setting[setting].append(values)
    groups = [
        {"params": x, "lr": lr, "weight_decay": decay} for (lr, decay), x in by_setting.items()
    ]
    return [AdamW(groups, rate, (0.9, 0.98)), TurningMuon(turning, turn, dtype)]
