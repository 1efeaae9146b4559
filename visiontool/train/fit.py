"""Setting up one head's training from the data and the options, and packing its result."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import digest_of
from visiontool.core.models import Card, Model
from visiontool.nets.backbones import BACKBONES
from visiontool.nets.cnn import CnnTrunk
from visiontool.nets.low_rank import stored
from visiontool.nets.state import as_tensors
from visiontool.tasks import frame_of
from visiontool.tasks.head import Example
from visiontool.tasks.task import Task
from visiontool.train.calibrate import fit_projections, measure_ranges
from visiontool.train.data import TrainingData, content_digest
from visiontool.train.design import Design, design
from visiontool.train.examples import Viewer, can_flip
from visiontool.train.journal import Journal
from visiontool.train.looks import look_of
from visiontool.train.loop import Schedule, Trainer
from visiontool.train.options import Options
from visiontool.train.sources import open_source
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
    backbone: str,
    data: TrainingData,
    options: Options,
    seconds: float | None,
    folder: Path,
) -> Fitted:
    """`seconds` is this head's share of the time, and `folder` takes its journal."""
    began, dataset = time.monotonic(), data.train
    journal = Journal(folder, f"{task.name}-{backbone.replace('/', '-')}")
    start, begun = starting_model(task.name, options.start), journal.progress()
    if begun and start and start.card.tuned_trunk and not begun.tuned_trunk:
        start = None  # the run began from an earlier release's model, on the published trunk
    plan = design(task, backbone, dataset, options, start)
    card, recipe, trunk = plan.card, plan.recipe, plan.trunk
    lent = as_tensors(plan.lender.tensors("trunk")) if plan.lender else {}
    if begun:  # its head knows only the crops that it has been shown
        card = replace(card, crop=begun.crop)
    flip = options.flip and can_flip(task, dataset)
    viewer = Viewer(replace(task, frame=frame_of(card)), data, card.size, flip, options.seed)
    examples = viewer.training(0)
    if not examples:
        raise UserError(f"No labelled object is left in {dataset.name} to train on.")
    notice(
        f"Training {task.name} on {backbone} at size {card.size}: {len(dataset.samples):,} images, "
        f"{len(card.labels):,} classes, {len(data.val.samples):,} images to validate on."
    )

    torch.manual_seed(options.seed)
    head = new_head(card, start)
    head.adapt(examples)
    if backbone not in BACKBONES:
        _adapt(plan, examples)
    epochs = options.epochs or int(
        np.clip(recipe.presentations // len(examples), EPOCHS[0], EPOCHS[-1])
    )
    batch_size, rate = options.batch_size or recipe.batch_size, options.rate or recipe.rate
    device, learning = torch.device(options.device), trunk if options.trunk_learns else None
    try:
        with open_source(plan, viewer, examples, epochs, options, journal) as (source, views):
            seconds = seconds and max(seconds - (time.monotonic() - began), seconds / 2)
            schedule = Schedule(epochs, batch_size, rate, views, seconds)
            trainer = Trainer(
                card, head, learning, source, viewer, schedule, device, options.sigmas
            )
            progress = trainer.fit(journal, _fingerprint(data, options, plan.lender))
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"{device} is out of memory: try a --batch-size under {batch_size}."
        ) from error
    model = torch.nn.ModuleDict({"head": head} | ({"trunk": trunk} if trunk else {})).cpu()
    if trunk and backbone in BACKBONES:
        # For int8, now that the trunk has changed.
        measure_ranges(trunk, _some_photos(examples), list(trunk.projections))
    training = (
        asdict(replace(schedule, seconds=round(progress.seconds)))
        | data.facts
        | {
            "images": len(dataset.samples),
            "validation_images": len(data.val.samples),
            "start": Path(start.name).name if start and start.card.backbone == backbone else None,
            "best_epoch": progress.best_epoch,
            "parameters": sum(weight.numel() for weight in model.parameters()),
            "seed": options.seed,
        }
    )
    parts = {"head": head.state_dict(), "trunk": stored(trunk.state_dict()) if trunk else lent}
    tensors = {f"{part}.{name}": _compact(x) for part in parts for name, x in parts[part].items()}
    return Fitted(replace(card, training=training), tensors, progress.best_figure)


def _adapt(plan: Design, examples: list[Example]) -> None:
    """Set the layers of a new trunk that are measured on the user's images, and not learned."""
    assert isinstance(plan.trunk, CnnTrunk)
    if plan.card.scratch:
        plan.trunk.fit_whitening(_some_photos(examples))
    elif plan.trunk.projections:
        fit_projections(plan.trunk, _some_photos(examples))


def _some_photos(examples: list[Example]) -> list[torch.Tensor]:
    chosen = examples[:: math.ceil(len(examples) / CALIBRATION_VIEWS)]
    return [torch.tensor(look_of(example).render())[None] for example in chosen]


def _compact(tensor: torch.Tensor) -> np.ndarray:
    """Weights keep all that matters in half the bytes; statistics and sizes need their range."""
    return (tensor.half() if tensor.ndim > 1 and tensor.numel() > 1000 else tensor).numpy()


def _fingerprint(data: TrainingData, options: Options, lender: Model | None) -> str:
    """Of all that a resumed run must share with the first."""
    parts = [repr(replace(options, seconds=None, cache_gb=0, device="")), ascii(data.train.classes)]
    parts += [f"rank {options.rank}"] if options.rank else []
    parts += [lender.tensor_digest] if lender else []
    for sample in *data.train.samples, *data.val.samples:
        points = [s.keypoints.tolist() for s in sample.shapes if s.keypoints is not None]
        shapes = [(shape.label, shape.box, shape.outline) for shape in sample.shapes]
        class_map = digest_of(sample.class_map().tobytes()) if sample.class_map else None
        parts += [content_digest(sample.path), repr((sample.labels, shapes, points, class_map))]
    return digest_of(*parts)
