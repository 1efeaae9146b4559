"""A whole training run: the heads that it needs, their thresholds, and the model file."""

import gc
import math
import time
from dataclasses import replace
from pathlib import Path

import torch

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.models import Model, load_model, save_model
from visiontool.engines import choose_device, open_engine
from visiontool.engines.torch_setup import set_up_torch
from visiontool.evaluate.classes import check_known
from visiontool.evaluate.runner import try_model
from visiontool.predict.analyzer import Settings
from visiontool.tasks import TASKS
from visiontool.tasks.pose.metric import keypoint_sigmas
from visiontool.tasks.scoring import Scores
from visiontool.tasks.task import Task
from visiontool.train import team
from visiontool.train.data import TrainingData
from visiontool.train.design import backbones_to_try
from visiontool.train.fit import Fitted, fit_head
from visiontool.train.options import Options
from visiontool.train.output import discard_checkpoints, run_folder


def train(task: Task, data: TrainingData, output: Path, options: Options) -> Scores | None:
    """Write the model to `output`, and return its figures on the validation set.

    Under torchrun, only the first process does either.
    """
    options = replace(options, device=choose_device(options.device))
    set_up_torch()
    backbones = backbones_to_try(task, data.train, options)
    if task.name == "pose":
        keypoint_sigmas(data.train.keypoints, options.sigmas)  # refuses wrong ones at once
    detector = _detector(task, data, options)
    plan = [("model", task, backbone, options) for backbone in backbones]
    if task.on_objects and not detector:
        defaults = replace(options, start=None, size=None, unfreeze=False, rank=None, sigmas=None)
        plan.insert(0, ("detector", TASKS["detect"], backbones[0], defaults))
    with team.joined(options.device):
        fitted = _fit_all(plan, data, options.seconds, run_folder(output))
        if not team.leads():
            return None
    return _finish(task, data, fitted, detector, output, options)


def _fit_all(
    plan: list[tuple[str, Task, str, Options]],
    data: TrainingData,
    budget: float | None,
    folder: Path,
) -> dict[str, Fitted]:
    """The best head for each part of the model."""
    deadline = time.monotonic() + (budget or math.inf)
    fitted: dict[str, Fitted] = {}
    for position, (part, task, backbone, options) in enumerate(plan):
        left = (deadline - time.monotonic()) / (len(plan) - position)
        seconds = max(left, budget / len(plan) / 2) if budget else None
        head = fit_head(task, backbone, data, options, seconds, folder)
        gc.collect()
        torch.cuda.empty_cache()  # or the next head's features would find less room
        if part not in fitted or head.figure > fitted[part].figure:
            fitted[part] = head
    return fitted


def _finish(
    task: Task,
    data: TrainingData,
    fitted: dict[str, Fitted],
    detector: Model | None,
    output: Path,
    options: Options,
) -> Scores:
    """The thresholds and the figures come from the file, run just as `eval` will run it."""
    parts = {part: (head.card, head.tensors) for part, head in fitted.items()}
    card, tensors = fitted["model"].card, fitted["model"].tensors
    if task.on_objects:
        card = replace(card, detector=detector.name if detector and detector.shipped else "own")
    if detector:
        known = zip(card.labels, match_labels(card.labels, detector.card.labels), strict=True)
        card = replace(card, labels=[label for label, at in known if at is not None])
        if not detector.shipped:
            parts["detector"] = detector.card, detector.tensors()
    draft = run_folder(output) / "draft.safetensors"
    save_model(draft, parts | {"model": (card, tensors)})
    model = replace(load_model(draft), name=output.name)
    trial = try_model(model, data.val, Settings(), open_engine(options.device, here=True))
    scores = trial.score(options.sigmas)
    card = replace(card, **task.recipe.thresholds(trial.dataset, trial.predictions, scores))
    if card.calibration:  # which moves every score, and the best threshold with them
        scores = replace(scores, threshold=card.threshold)
    if detector and not task.rescores:
        card = replace(card, threshold=detector.card.threshold)
    if options.threshold is not None:
        card = replace(card, threshold=options.threshold)
    if task.eval_threshold is None:
        kept = [[f for f in found if f.score >= card.threshold] for found in trial.predictions]
        scores = replace(trial, predictions=kept).score(options.sigmas)
    figures = {name: round(value, 4) for name, value in scores.figures.items()}
    card = replace(card, training=card.training | {"validation": figures})
    save_model(output, parts | {"model": (card, tensors)})
    draft.unlink()
    discard_checkpoints(output)
    return scores


def _detector(task: Task, data: TrainingData, options: Options) -> Model | None:
    """The one that is named, or for people the shipped one. Anything else needs its own."""
    if options.detector and not task.on_objects:
        raise UserError("--detector is for pose and for segment --instances.")
    people = task.on_objects and match_labels(data.train.classes, ["person"]) == [0]
    if not (options.detector or people):
        return None
    detector = load_model(options.detector or TASKS["detect"].default_model, "detect")
    check_known("classes", data.train.classes, detector.card.labels, detector.name)
    return detector
