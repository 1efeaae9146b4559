"""A whole training run: the heads that it needs, their thresholds, and the model file."""

import math
import statistics
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import digest_of
from visiontool.core.labels import match_labels, suggestion
from visiontool.core.models import Card, load_model, save_model
from visiontool.engines import choose_device, open_engine
from visiontool.engines.torch_setup import set_up_torch
from visiontool.evaluate.runner import try_model
from visiontool.nets.backbones import Backbone
from visiontool.nets.trunk import Trunk, load_trunk
from visiontool.predict.analyzer import Settings
from visiontool.tasks import TASKS
from visiontool.tasks.head import Example
from visiontool.tasks.scoring import Scores
from visiontool.tasks.task import Task
from visiontool.train.calibrate import measure_ranges
from visiontool.train.data import TrainingData
from visiontool.train.examples import Viewer, can_flip, useful_size
from visiontool.train.features import (
    CachedFeatures,
    FeatureSource,
    LiveFeatures,
    content_digest,
    pixels_of,
)
from visiontool.train.journal import Journal
from visiontool.train.loop import Schedule, Trainer
from visiontool.train.options import Options
from visiontool.train.output import discard_checkpoints, run_folder
from visiontool.train.start import new_head, starting_model

EPOCHS = range(3, 41)  # the limits on the default
CALIBRATION_VIEWS = 48


@dataclass(frozen=True)
class Fitted:
    card: Card
    tensors: dict[str, np.ndarray]
    figure: float


def train(task: Task, data: TrainingData, output: Path, options: Options) -> Scores:
    """Write the model to `output`, and return its figures on the validation set."""
    options = replace(options, device=choose_device(options.device))
    set_up_torch()
    folder, deadline = run_folder(output), time.monotonic() + (options.seconds or math.inf)
    plan = [("model", task, backbone, options) for backbone in _backbones(task, options)]
    detector = None
    if task.on_objects:
        people = match_labels(data.train.classes, ["person"]) == [0]
        detector = TASKS["detect"].default_model if people else "own"
    if detector == "own":
        defaults = replace(options, start=None, size=None, unfreeze=False, sigmas=None)
        plan.insert(0, ("detector", TASKS["detect"], plan[0][2], defaults))

    fitted: dict[str, Fitted] = {}
    for position, (part, own_task, backbone, own_options) in enumerate(plan):
        left = (deadline - time.monotonic()) / (len(plan) - position)
        seconds = max(left, 1e-3) if options.seconds else None
        head = _fit(own_task, backbone, data, own_options, seconds, folder)
        if part not in fitted or head.figure > fitted[part].figure:
            fitted[part] = head

    # The thresholds and the figures come from the file, run just as `eval` will run it.
    parts = {part: (head.card, head.tensors) for part, head in fitted.items()}
    card, tensors = replace(fitted["model"].card, detector=detector), fitted["model"].tensors
    draft = folder / "draft.safetensors"
    save_model(draft, parts | {"model": (card, tensors)})
    model = replace(load_model(draft), name=output.name)
    trial = try_model(model, data.val, Settings(device=options.device))
    scores = trial.score(options.sigmas)
    card = replace(card, **task.recipe.thresholds(trial.dataset, trial.predictions, scores))  # type: ignore[arg-type]
    if task.eval_threshold is None:
        kept = [[f for f in found if f.score >= card.threshold] for found in trial.predictions]
        scores = replace(trial, predictions=kept).score(options.sigmas)
    figures = {name: round(value, 4) for name, value in scores.figures.items()}
    card = replace(card, training=card.training | {"validation": figures})
    save_model(output, parts | {"model": (card, tensors)})
    draft.unlink()
    discard_checkpoints(output)
    return scores


def _backbones(task: Task, options: Options) -> list[Backbone]:
    offered = {backbone.name: backbone for backbone in task.recipe.sizes}
    if options.backbone is None:
        return list(offered.values())[: 1 if options.unfreeze else None]
    if options.backbone not in offered:
        hint = suggestion(options.backbone, offered)
        raise UserError(f"For {task.name}, --backbone must be {' or '.join(offered)}.{hint}")
    return [offered[options.backbone]]


def _fit(
    task: Task,
    backbone: Backbone,
    data: TrainingData,
    options: Options,
    seconds: float | None,
    folder: Path,
) -> Fitted:
    recipe, dataset = task.recipe, data.train
    side = statistics.median(max(sample.width, sample.height) for sample in dataset.samples)
    size = options.size or useful_size(recipe.sizes[backbone], side)
    card = Card(task.name, dataset.classes, backbone.name, backbone.revision, size, 0.0)
    if task.on_objects:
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
    progress = trainer.fit(
        Journal(folder, f"{task.name}-{backbone.name}"), _fingerprint(data, options)
    )
    trainer.model.cpu()
    if trunk:
        _calibrate(trunk, examples)
    training = asdict(replace(schedule, seconds=round(progress.seconds))) | {
        "data": data.names,
        "images": len(dataset.samples),
        "validation_images": len(data.val.samples),
        "start": Path(start.name).name if start and start.card.backbone == backbone.name else None,
        "best_epoch": progress.best_epoch,
        "seed": options.seed,
    }
    card = replace(card, tuned_trunk=options.unfreeze, training=training)
    tensors = {name: _compact(x) for name, x in trainer.model.state_dict().items()}
    return Fitted(card, tensors, progress.best_figure)


def _unfrozen(backbone: Backbone) -> Trunk:
    """The first stage stays as it is: it is the dearest to train, and has the least to learn."""
    trunk = load_trunk(backbone)
    for name, weight in trunk.named_parameters():
        weight.requires_grad = not name.startswith(("resnet.stem", "resnet.stages.c2", "proj"))
    return trunk


def _calibrate(trunk: Trunk, examples: list[Example]) -> None:
    """Widen the int8 ranges to what the tuned trunk makes of the user's images."""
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
