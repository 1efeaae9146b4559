"""A whole training run: the heads that it needs, their thresholds, and the model file."""

import math
import time
from dataclasses import replace
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.models import load_model, save_model
from visiontool.engines import choose_device
from visiontool.engines.torch_setup import set_up_torch
from visiontool.evaluate.runner import try_model
from visiontool.nets.backbones import Backbone
from visiontool.predict.analyzer import Settings
from visiontool.tasks import TASKS
from visiontool.tasks.pose.metric import keypoint_sigmas
from visiontool.tasks.scoring import Scores
from visiontool.tasks.task import Task
from visiontool.train.data import TrainingData
from visiontool.train.fit import Fitted, fit_head
from visiontool.train.options import Options
from visiontool.train.output import discard_checkpoints, run_folder
from visiontool.train.start import starting_model


def train(task: Task, data: TrainingData, output: Path, options: Options) -> Scores:
    """Write the model to `output`, and return its figures on the validation set."""
    options = replace(options, device=choose_device(options.device))
    set_up_torch()
    folder, deadline = run_folder(output), time.monotonic() + (options.seconds or math.inf)
    plan = [("model", task, backbone, options) for backbone in _backbones(task, options)]
    detector = None
    if task.on_objects:
        keypoint_sigmas(data.train.keypoints, options.sigmas)  # refuses wrong ones at once
        people = match_labels(data.train.classes, ["person"]) == [0]
        detector = TASKS["detect"].default_model if people else "own"
    if detector == "own":
        defaults = replace(options, start=None, size=None, unfreeze=False, sigmas=None)
        plan.insert(0, ("detector", TASKS["detect"], plan[0][2], defaults))

    fitted: dict[str, Fitted] = {}
    for position, (part, own_task, backbone, own_options) in enumerate(plan):
        left = (deadline - time.monotonic()) / (len(plan) - position)
        seconds = max(left, options.seconds / len(plan) / 2) if options.seconds else None
        head = fit_head(own_task, backbone, data, own_options, seconds, folder)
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
    """The one that the options imply, or else all that the task can use."""
    offered = {backbone.name: backbone for backbone in task.recipe.sizes}
    name, start = options.backbone, starting_model(task.name, options.start)
    if name and name not in offered:
        raise UserError(f"For {task.name}, --backbone must be {' or '.join(offered)}.")
    if start and options.start and name not in (None, start.card.backbone):
        raise UserError(f"{start.name} was trained on {start.card.backbone}, not on {name}.")
    if start and (options.start or options.unfreeze):
        name = name or start.card.backbone
    if name:
        return [offered[name]]
    return list(offered.values())[: 1 if options.unfreeze else None]
