"""What is to be trained: the backbones to try, and for each its size, its maps and its trunk."""

import statistics
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from visiontool.core.errors import UserError
from visiontool.core.geometry import Crop
from visiontool.core.models import Card, Model
from visiontool.datasets.samples import Dataset
from visiontool.nets.backbones import BACKBONES, FROZEN_MAPS, Backbone
from visiontool.nets.catalogue import architecture
from visiontool.nets.decoder import known_classes
from visiontool.nets.projected import ProjectedTrunk
from visiontool.tasks.head import Recipe
from visiontool.tasks.task import Task
from visiontool.train.cnn_design import design_cnn
from visiontool.train.examples import useful_size
from visiontool.train.options import SMALL_SIDE, Options
from visiontool.train.start import starting_model
from visiontool.train.unfreeze import unfrozen


@dataclass(frozen=True)
class Design:
    card: Card
    recipe: Recipe  # the task's, with the defaults that suit this backbone
    trunk: ProjectedTrunk | None  # where the model is to hold a new one of its own
    lender: Model | None = None  # or the model whose own trunk it is to take as it is


def backbones_to_try(task: Task, dataset: Dataset, options: Options) -> list[str]:
    """The one that the options imply, or else each shared one that the task can use."""
    recipe, name = task.recipe, options.backbone
    offered, start = [each.name for each in recipe.sizes], starting_model(task.name, options.start)
    if start and options.start and name not in (None, start.card.backbone):
        raise UserError(f"{start.name} was trained on {start.card.backbone}, not on {name}.")
    if options.scratch and not name:
        name = "fastnet" if recipe.pools and usual_side(dataset) <= SMALL_SIDE else "resnet18"
    if start and (options.start or options.unfreeze):
        name = name or start.card.backbone
    if not name:
        return offered[: 1 if options.unfreeze else None]
    known = architecture(name)
    if not (name in offered or (known and (known.stages or recipe.pools))):
        raise UserError(
            f"{task.name} needs feature maps at strides 4 to 32, which {name} does not give. "
            "`visiontool models backbones` lists the tasks of each."
        )
    return [name]


def usual_side(dataset: Dataset) -> float:
    return statistics.median(max(sample.width, sample.height) for sample in dataset.samples)


def design(
    task: Task, name: str, dataset: Dataset, options: Options, start: Model | None = None
) -> Design:
    card = Card(task.name, dataset.classes, name, "", 0, 0.0)
    if task.name == "pose":
        boxes = [s.box for sample in dataset.samples for s in sample.shapes if s.is_posed]
        crop = asdict(Crop.fitting(np.array(boxes))) if boxes else {}
        card = replace(card, keypoints=dataset.keypoints, skeleton=dataset.skeleton, crop=crop)
    recipe, side = task.recipe, usual_side(dataset)
    torch.manual_seed(options.seed)
    if not (shared := BACKBONES.get(name)):
        return Design(*design_cnn(task, card, side, len(dataset.samples), options))
    lender = start if start and start.card.tuned_trunk and start.card.backbone == name else None
    tuned = options.unfreeze or bool(lender)
    card = replace(
        card,
        revision=shared.revision,
        size=options.size or useful_size(recipe.sizes[shared], side),
        maps=_maps(recipe, shared, dataset.classes, tuned),
        tuned_trunk=tuned,
    )
    if options.unfreeze:
        return Design(card, recipe, unfrozen(shared, card.maps, lender, options.rank))
    return Design(card, recipe, None, lender)


def _maps(recipe: Recipe, backbone: Backbone, classes: list[str], tuned: bool) -> dict[str, int]:
    unfit = set(FROZEN_MAPS) if tuned else set()
    if all(at is None for at in known_classes(classes)):
        unfit.add("objects")  # the decoder has nothing to say of them
    levels = [level for level in recipe.levels if level in backbone.maps.keys() - unfit]
    return {level: backbone.maps[level] for level in levels or ["pooled"]}
