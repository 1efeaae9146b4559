import re
from pathlib import Path
from typing import get_args

import pytest

import visiontool
from visiontool.cli import predict
from visiontool.cli.options import Command
from visiontool.tasks import COMMANDS

LAYERS = [
    "cli",
    "insight",
    "train",
    "evaluate",
    "predict",
    "outputs",
    "engines",
    "tasks",
    "datasets",
    "nets",
    "core",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    sources = (Path(visiontool.__file__).parent / layer).rglob("*.py")
    text = "\n".join(source.read_text(encoding="utf-8") for source in sources)
    imported = set(re.findall(r"(?:from|import) visiontool\.(\w+)", text))
    assert imported <= set(LAYERS[LAYERS.index(layer) :])


def test_the_command_line_names_every_task():
    assert list(get_args(Command)) == COMMANDS
    assert [*predict._COMMANDS] == [*COMMANDS, "run"]
