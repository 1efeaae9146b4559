"""A new head, started from a trained one as far as the two agree."""

import torch

from visiontool.core.errors import UserError
from visiontool.core.labels import match_labels
from visiontool.core.models import Card, Model, load_model
from visiontool.engines.graph import load_head
from visiontool.nets.backbones import BACKBONES
from visiontool.tasks import TASKS
from visiontool.tasks.head import Head


def starting_model(task: str, start: str | None) -> Model | None:
    if start == "none":
        return None
    model = load_model(start or TASKS[task].default_model)
    if model.card.task != task:
        raise UserError(
            f"--start must be a model for {task}, and {start} is for {model.card.task}."
        )
    if start and (model.card.pretrained_head or model.card.backbone not in BACKBONES):
        raise UserError(
            f"--start takes a head that was trained on a shared ResNet, unlike {start}."
        )
    return None if model.card.pretrained_head else model


@torch.no_grad()
def new_head(card: Card, start: Model | None) -> Head:
    """Hidden layers are copied whole, and output rows where their names match."""
    head = TASKS[card.task].head(card)
    if not start or start.card.backbone != card.backbone:
        return head
    trained = load_head(start)
    names, known = (c.keypoints or c.labels for c in (card, start.card))
    rows = {new: old for new, old in enumerate(match_labels(names, known)) if old is not None}
    for fresh, learned in zip(head.named_rows, trained.named_rows, strict=True):
        for name, values in fresh.named_parameters():
            source = learned.get_parameter(name)
            values[list(rows)] = source[list(rows.values())]
            values[len(names) :] = source[len(known) :]  # the background, where there is one
            setattr(learned, name, values)
    head.load_state_dict(
        trained.state_dict(), strict=False
    )  # either may read maps that the other does not
    return head
