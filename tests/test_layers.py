import re
from pathlib import Path

import pytest

import visiontool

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
