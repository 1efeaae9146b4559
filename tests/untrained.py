"""Models with random weights on any backbone, and commands run in this process."""

from dataclasses import replace

import torch
from typer.testing import CliRunner

from visiontool.cli.app import app
from visiontool.core.models import Card, save_model
from visiontool.tasks import TASKS
from visiontool.train.cnn_design import design_cnn
from visiontool.train.options import Options


def invoke(*arguments):
    """torch is then imported only once. A UserError is raised as it is."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def untrained(backbone, task="classify", size=64, labels=("a", "b", "c"), norm=None):
    """A card, and the trunk and head of a model from scratch."""
    torch.manual_seed(0)
    card = Card(task, list(labels), backbone, "", 0, 0.0)
    card, _, trunk = design_cnn(
        TASKS[task], card, size, 1, Options(size=size, scratch=True, norm=norm)
    )
    parts = torch.nn.ModuleDict({"trunk": trunk, "head": TASKS[task].head(card)})
    torch.nn.init.normal_(parts.head.classifier.weight, std=0.05)
    return replace(card, threshold=0.1), parts.eval()


def saved(path, **parts):
    """Of a `model`, and perhaps a `detector`."""
    arrays = {
        name: (card, {key: x.numpy() for key, x in modules.state_dict().items()})
        for name, (card, modules) in parts.items()
    }
    save_model(path, arrays)
    return path
