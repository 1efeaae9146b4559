"""The design of a model on a CNN of the catalogue."""

from dataclasses import replace
from pathlib import Path

import torch

from visiontool.core.errors import UserError
from visiontool.core.geometry import STRIDE
from visiontool.core.models import Card
from visiontool.nets.backbones import STAGE_WIDTHS, STRIDES, Cnn
from visiontool.nets.catalogue import Architecture, architecture
from visiontool.nets.cnn import CnnTrunk
from visiontool.nets.libraries import pretrained_weights
from visiontool.nets.projected import Features
from visiontool.tasks.head import Recipe
from visiontool.tasks.task import Task
from visiontool.train.examples import useful_size
from visiontool.train.options import SMALL_SIDE, Options

SHRUNK_SIDE = 32  # of photos, for a small network
SCRATCH_SIDE = 128  # of photos, for the others: every step runs the whole network
MOST_ENLARGED = 4  # a pretrained network expects large objects
PROBE = 96, 128
# From scratch, for one vector an image: the rate, the batch size and the presentations.
SCHEDULES = {"fastnet": (2.5e-3, 256, 800_000), "fastnet_wide": (2.5e-3, 1024, 1_000_000)}
SMALL_SCHEDULE = 5e-3, 128, 500_000
FEWEST_STEPS = 16  # an epoch: a small set gets smaller batches, down to as many examples


def design_cnn(
    task: Task, card: Card, side: float, images: int, options: Options
) -> tuple[Card, Recipe, CnnTrunk]:
    """`side` is the usual longer side of the set's `images`."""
    name, recipe, scratch = card.backbone, task.recipe, options.scratch
    known = architecture(name)
    assert known
    weights = None if scratch else pretrained_weights(name)
    size = options.size or _size(task, known, side, scratch)
    if recipe.pools:
        whole = scratch or size < SMALL_SIDE
        trunk = CnnTrunk(Cnn(name, side=size if whole else None, norm=options.norm), weights)
        if not whole and not _try(trunk, STRIDE, STRIDE):  # then `--size` could break it later
            whole, trunk.side = True, size
        if not (maps := _try(trunk, size, size)):
            raise UserError(f"{name} cannot take images of {size} pixels: try a larger --size.")
        recipe = (
            _from_scratch(recipe, name, trunk.side or size, known, images) if scratch else recipe
        )
    else:
        whole, (trunk, maps) = False, _staged(task, name, options.norm, weights)
    trunk.projections.requires_grad_(scratch)
    card = replace(
        card,
        revision=weights.parent.name if weights else "",
        size=size,
        maps={level: x.shape[1] for level, x in maps.items()},
        tuned_trunk=True,
        whole=whole,
        scratch=scratch,
        norm=options.norm,
    )
    return card, recipe, trunk


def _size(task: Task, known: Architecture, side: float, scratch: bool) -> int:
    usual = next(iter(task.recipe.sizes.values()))
    if not task.recipe.pools:
        return useful_size(usual // 2 if scratch and not task.on_objects else usual, side)
    if not scratch:
        return min(usual, max(STRIDE * round(MOST_ENLARGED * side / STRIDE), SMALL_SIDE))
    return SHRUNK_SIDE if known.small and side > SMALL_SIDE else min(round(side), SCRATCH_SIDE)


def _staged(
    task: Task, name: str, norm: str | None, weights: Path | None
) -> tuple[CnnTrunk, Features]:
    """A trunk and its maps, which must line up with the image cell for cell."""
    wanted = {level: n for level, n in STAGE_WIDTHS.items() if level in task.recipe.levels}
    refusal = UserError(f"{name} lacks the maps at strides 4 to 32 that {task.name} needs.")
    try:
        trunk = CnnTrunk(Cnn(name, wanted, norm=norm), weights)
    except (KeyError, IndexError, RuntimeError) as error:  # it has no such stage, or none at all
        raise refusal from error
    maps = _try(trunk, *PROBE)
    cells = {level: tuple(side // STRIDES[level] for side in PROBE) for level in wanted}
    if {level: x.shape[2:] for level, x in maps.items()} != cells:
        raise refusal
    return trunk, maps


@torch.no_grad()
def _try(trunk: CnnTrunk, height: int, width: int) -> Features:
    """Its maps of a blank image, or none if it cannot take one of that size."""
    try:
        return trunk.eval()(torch.zeros(1, height, width, 3), list(trunk.projections) or ["pooled"])
    except RuntimeError, AssertionError, ValueError:
        return {}


def _from_scratch(recipe: Recipe, name: str, side: int, known: Architecture, images: int) -> Recipe:
    large = 2e-3, 64, 150_000 * SMALL_SIDE**2 // side**2
    rate, batch_size, shown = SCHEDULES.get(name, SMALL_SCHEDULE if known.small else large)
    batch_size = min(batch_size, max(images // FEWEST_STEPS, FEWEST_STEPS))
    return replace(recipe, rate=rate, batch_size=batch_size, presentations=shown)
