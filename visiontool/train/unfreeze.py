"""A shared ResNet, made ready to learn."""

from collections.abc import Collection

from torch import nn

from visiontool.core.errors import UserError
from visiontool.core.models import Model
from visiontool.nets.backbones import Backbone
from visiontool.nets.low_rank import add_factors, holds_factors
from visiontool.nets.projected import ProjectedTrunk
from visiontool.nets.state import as_tensors, under
from visiontool.nets.trunk import load_trunk


def unfrozen(
    backbone: Backbone, levels: Collection[str], start: Model | None, rank: int | None
) -> ProjectedTrunk:
    """From the published trunk, or from the one that `start` holds."""
    held = start.tensors("trunk") if start else {}
    # The first stage stays as it is: it is the dearest to train, and has the least to learn.
    learning = [f"resnet.stages.{stage}" for stage in ("c3", "c4", "c5")]
    learning += ["encoder"] if "encoder" in levels else []
    if not rank:
        trunk = load_trunk(backbone, held)
        for part in learning:
            trunk.get_submodule(part).requires_grad_()
        return trunk
    if start and not holds_factors(held):
        raise UserError(f"{start.name} holds a whole trunk, which no --rank could store.")
    trunk, begun = load_trunk(backbone), as_tensors(held)
    for part in *learning, *(f"projections.{x}" for x in trunk.projections if x in levels):
        for name, layer in trunk.get_submodule(part).named_modules(prefix=part):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                add_factors(layer, rank, under(f"{name}.", begun))
    return trunk
