"""Muon for a head's hidden weights, AdamW for the rest."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from visiontool.tasks.head import Head

WEIGHT_DECAY = 0.05
TRUNK_RATE = 1e-3  # as a share of each tensor's size, since folded batch norms scale them unevenly


class Muon(Optimizer):
    """Momentum, orthogonalised: it learns more an epoch than Adam does, and runs here are short.

    torch's own takes no convolutions and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": parameters}], {"lr": rate})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.08)
            update = _orthogonalise(weight.grad.lerp(momentum, 0.92).flatten(1).to(self.dtype))
            adam_like = 0.2 * max(update.shape) ** 0.5  # lets both optimisers share one rate
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * adam_like)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near to 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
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
    for weight in trunk.parameters() if trunk else ():
        if weight.requires_grad:
            size = float(weight.detach().square().mean().sqrt())
            groups.append({"params": [weight], "lr": TRUNK_RATE * size})
    return [AdamW(groups, rate, (0.9, 0.98), weight_decay=0), Muon(hidden, rate, dtype)]
