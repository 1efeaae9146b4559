"""Class-activation maps, by Grad-CAM (Selvaraju and others, 2017).

The last maps before a network pools are summed, each channel weighted by the mean slope of a
label's logit towards it. Before a linear layer on pooled features, that is the plain CAM.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from visiontool.engines.graph import Graph
from visiontool.insight.layers import Layer, grid_layers

LEAST_SIDE = 3  # cells: a coarser map says too little about where


class Evidence:
    """One run of a classify or tag model, which can be differentiated from those maps on."""

    def __init__(self, graph: Graph, pixels: Tensor, layers: Sequence[Layer]) -> None:
        self._maps: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in _last_maps(layers):
                hooks.enter_context(
                    graph.get_submodule(layer.path).register_forward_hook(self._cut)
                )
            scores = graph(pixels)["0.scores"]
        self.scores: np.ndarray = scores[0].detach().numpy()
        # From before the softmax or sigmoid, since a score near 0 or 1 has no slope left.
        self._logits = GradientEdge(*scores.grad_fn.next_functions[0])

    def _cut(self, _: object, __: object, output: Tensor) -> Tensor:
        self._maps.append(output.detach().requires_grad_())
        return self._maps[-1].clone()  # the next step may work in place

    def heat(self, label: int) -> np.ndarray:
        """From 0 to 1 for each cell: how much it speaks for the label."""
        chosen = torch.zeros(1, len(self.scores))
        chosen[0, label] = 1
        slopes = torch.autograd.grad([self._logits], self._maps, [chosen], retain_graph=True)
        parts = list(map(_weighted, self._maps, slopes, strict=True))
        heat = torch.stack(parts).sum(0).detach().relu()
        return (heat / heat.max().clamp(min=1e-30)).numpy()


def _last_maps(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Those that the head reads; else the trunk's last; else, with no convolution, the pixels."""
    projections = [layer for layer in layers if layer.name.startswith("projections.")]
    grids = [layer for layer in grid_layers(layers) if min(layer.shape[1:]) >= LEAST_SIDE]
    flattened = (layer for layer in layers if layer.kind == "Flatten")
    return projections or grids[-1:] or [next(flattened)]


def _weighted(maps: Tensor, slopes: Tensor) -> Tensor:
    if maps.ndim == 4:
        return (maps * slopes.mean((2, 3), keepdim=True)).sum((0, 1))
    side = round((maps.numel() / 3) ** 0.5)  # flat pixels, each of which has weights of its own
    return (maps * slopes).view(3, side, side).sum(0)
