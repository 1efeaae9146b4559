"""Setting up one head's training from the data and the options, and packing its result."""

import math
import statistics
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import digest_of
from visiontool.core.models import Card
from visiontool.engines import open_engine
from visiontool.nets.backbones import FROZEN_MAPS, Backbone
from visiontool.nets.decoder import known_classes
from visiontool.nets.trunk import Trunk, load_trunk
from visiontool.tasks.head import Example
from visiontool.tasks.task import Task
from visiontool.train.calibrate import measure_ranges
from visiontool.train.data import TrainingData, content_digest
from visiontool.train.examples import Viewer, can_flip, useful_size
from visiontool.train.features import (
    CachedFeatures,
    FeatureSource,
    LiveFeatures,
    pixels_of,
)
from visiontool.train.journal import Journal
from visiontool.train.loop import Schedule, Trainer
from visiontool.train.options import Options
from visiontool.train.start import new_head, starting_model

EPOCHS = range(3, 41)  # the limits on the default
CALIBRATION_VIEWS = 48


@dataclass(frozen=True)
class Fitted:
    card: Card
    tensors: dict[str, np.ndarray]
    figure: float


def fit_head(
    task: Task,
    backbone: Backbone,
    data: TrainingData,
    options: Options,
    seconds: float | None,
    folder: Path,
) -> Fitted:
    """`seconds` is this head's share of the time, and `folder` takes its journal."""
    recipe, dataset = task.recipe, data.train
    side = statistics.median(max(sample.width, sample.height) for sample in dataset.samples)
    size = options.size or useful_size(recipe.sizes[backbone], side)
    card = Card(task.name, dataset.classes, backbone.name, backbone.revision, size, 0.0)
    card = replace(card, maps=_maps(task, backbone, dataset.classes, options.unfreeze))
    if task.name == "pose":
        card = replace(card, keypoints=dataset.keypoints, skeleton=dataset.skeleton)
    viewer = Viewer(task, data, size, options.flip and can_flip(task, dataset), options.seed)
    examples, start = viewer.training(0), starting_model(task.name, options.start)
    if not examples:
        raise UserError(f"No labelled object is left in {dataset.name} to train on.")

    torch.manual_seed(options.seed)
    head = new_head(card, start)
    head.adapt(examples)
    epochs = options.epochs or int(
        np.clip(recipe.presentations // len(examples), EPOCHS[0], EPOCHS[-1])
    )
    source: FeatureSource
    if options.unfreeze:
        trunk = _unfrozen(backbone)
        source, views = LiveFeatures(trunk, head.levels), epochs
    else:
        trunk = None
        source = CachedFeatures(
            open_engine(options.device), backbone, head.levels, options.cache_gb
        )
        fitting = source.limit // sum(map(source.bytes_of, examples + viewer.validation()))
        views = options.views or max(1, min(recipe.views, fitting, epochs))
    batch_size, rate = options.batch_size or recipe.batch_size, options.rate or recipe.rate
    schedule = Schedule(epochs, batch_size, rate, views, seconds)

    notice(
        f"Training {task.name} on {backbone.name} at size {size}: {len(dataset.samples):,} images, "
        f"{len(card.labels):,} classes, {len(data.val.samples):,} images to validate on."
    )
    device = torch.device(options.device)
    trainer = Trainer(card, head, trunk, source, viewer, schedule, device, options.sigmas)
    journal = Journal(folder, f"{task.name}-{backbone.name}")
    try:
        progress = trainer.fit(journal, _fingerprint(data, options))
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"{device} is out of memory: try a --batch-size under {batch_size}."
        ) from error
    trainer.model.cpu()
    if trunk:
        _calibrate(trunk, examples)
    training = (
        asdict(replace(schedule, seconds=round(progress.seconds)))
        | data.facts
        | {
            "images": len(dataset.samples),
            "validation_images": len(data.val.samples),
            "start": Path(start.name).name
            if start and start.card.backbone == backbone.name
            else None,
            "best_epoch": progress.best_epoch,
            "seed": options.seed,
        }
    )
    card = replace(card, tuned_trunk=options.unfreeze, training=training)
    tensors = {name: _compact(x) for name, x in trainer.model.state_dict().items()}
    return Fitted(card, tensors, progress.best_figure)


def _maps(task: Task, backbone: Backbone, classes: list[str], unfreeze: bool) -> dict[str, int]:
    unfit = set(FROZEN_MAPS) if unfreeze else set()
    if all(at is None for at in known_classes(classes)):
        unfit.add("objects")  # the decoder has nothing to say of them
    levels = [level for level in task.recipe.levels if level in backbone.maps.keys() - unfit]
    return {level: backbone.maps[level] for level in levels or ["pooled"]}


def _unfrozen(backbone: Backbone) -> Trunk:
    """The first stage stays as it is: it is the dearest to train, and has the least to learn."""
    trunk = load_trunk(backbone)
    for name, weight in trunk.named_parameters():
        weight.requires_grad = not name.startswith(("resnet.stem", "resnet.stages.c2", "proj"))
    return trunk


def _calibrate(trunk: Trunk, examples: list[Example]) -> None:
    """Set the int8 ranges to what the tuned trunk makes of the user's images."""
    chosen = examples[:: math.ceil(len(examples) / CALIBRATION_VIEWS)]
    measure_ranges(trunk, [torch.tensor(pixels_of(example))[None] for example in chosen])


def _compact(tensor: torch.Tensor) -> np.ndarray:
    """Weights keep all that matters in half the bytes; statistics and sizes need their range."""
    return (tensor.half() if tensor.ndim > 1 and tensor.numel() > 1000 else tensor).numpy()


def _fingerprint(data: TrainingData, options: Options) -> str:
    """Of all that a resumed run must share with the first."""
    parts = [repr(replace(options, seconds=None, cache_gb=0, device="")), ascii(data.train.classes)]
    for sample in *data.train.samples, *data.val.samples:
        points = [s.keypoints.tolist() for s in sample.shapes if s.keypoints is not None]
        shapes = [(shape.label, shape.box, shape.outline) for shape in sample.shapes]
        class_map = digest_of(sample.class_map().tobytes()) if sample.class_map else None
        parts += [content_digest(sample.path), repr((sample.labels, shapes, points, class_map))]
    return digest_of(*parts)
