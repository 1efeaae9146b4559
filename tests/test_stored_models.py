"""Models that earlier releases wrote still open, and their results still resume."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from visiontool.core.models import load_model
from visiontool.engines.graph import load_head
from visiontool.nets.backbones import STRIDES

# What the release of format 1 stored for each kind of head, and the digest that it gave to a file
# of ones in that form. Resuming compares digests.
FORMAT_1 = (Path(__file__).parent / "stored" / "format-1.jsonl").read_text().splitlines()


@pytest.mark.parametrize("stored", [*map(json.loads, FORMAT_1)], ids=lambda s: s["card"]["task"])
def test_format_1_opens_whole_under_the_same_digest(stored, tmp_path):
    tensors = {name: np.ones(*form) for name, form in stored["tensors"].items()}
    metadata = {"format_version": "1", "model": json.dumps(stored["card"])}
    save_file(tensors, tmp_path / "old.safetensors", metadata)

    model = load_model(tmp_path / "old.safetensors")
    assert model.digest == stored["digest"]
    head = load_head(model).eval()  # which refuses a tensor too few or too many
    maps = model.card.maps.items()
    features = {name: torch.zeros(1, n, *[64 // STRIDES[name]] * 2) for name, n in maps}
    assert all(len(output) == 1 for output in head(features).values())
