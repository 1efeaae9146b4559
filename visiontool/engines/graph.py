"""A network as one torch module: the single definition that both engines run."""

import torch
from torch import Tensor, nn

from visiontool.core.errors import UserError
from visiontool.core.models import Model
from visiontool.engines.network import FEATURE_STEPS, Network
from visiontool.nets.backbones import FEATURE_LIMIT, STRIDES
from visiontool.nets.blocks import quantise_blocks
from visiontool.nets.state import load_arrays
from visiontool.nets.trunk import load_trunk
from visiontool.tasks import TASKS
from visiontool.tasks.head import Head


def load_head(model: Model) -> Head:
    head = TASKS[model.card.task].head(model.card)
    if not model.card.pretrained_head:
        try:
            load_arrays(head, model.tensors("head"))
        except RuntimeError as error:
            raise UserError(f"The tensors of {model.name} do not fit its card.") from error
    return head


class Graph(nn.Module):
    def __init__(self, network: Network, int8: bool = False) -> None:
        super().__init__()
        heads = [load_head(model) for model in network.heads]
        self.heads = nn.ModuleList(heads)
        self.exposed = network.levels
        self.levels = sorted({*network.levels, *(name for head in heads for name in head.levels)})
        tuned = network.tuned.tensors("trunk") if network.tuned else None
        self.trunk = load_trunk(network.backbone, tuned, decoding="objects" in self.levels)
        if int8:
            self.trunk.quantise()
            quantise_blocks(self.heads)
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        features = self.trunk(pixels, self.levels)
        outputs = {
            f"{i}.{name}": output
            for i, head in enumerate(self.heads)
            for name, output in head(features).items()
        }
        for name in self.exposed:
            maps = features[name].permute(0, 2, 3, 1).float()
            if name in STRIDES:
                outputs[f"{name}.mean"] = maps.mean((1, 2, 3))  # bytes would hide an overflow
                maps = (maps * (FEATURE_STEPS / FEATURE_LIMIT)).round().to(torch.int8)
            outputs[name] = maps
        return outputs
