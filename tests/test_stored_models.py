"""Models that earlier releases wrote still open, and their results still resume."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from visiontool.core.models import FORMAT_VERSION, load_model
from visiontool.engines.graph import load_head
from visiontool.nets.backbones import STRIDES, backbone_of
from visiontool.nets.trunk import load_trunk
from visiontool.tasks import frame_of


def stored_in(version):
    """What that format's release stored for each kind of head, and the digest that it gave to a
    file of ones in that form. Resuming compares digests."""
    lines = (Path(__file__).parent / "stored" / f"format-{version}.jsonl").read_text().splitlines()
    return [
        pytest.param(version, stored, id=f"{version}-{stored['card']['task']}")
        for stored in map(json.loads, lines)
    ]


@pytest.mark.parametrize(
    ("version", "stored"), [case for v in range(FORMAT_VERSION) for case in stored_in(v + 1)]
)
def test_each_format_opens_whole_under_the_same_digest(version, stored, tmp_path):
    tensors = {name: np.ones(*form) for name, form in stored["tensors"].items()}
    metadata = {"format_version": str(version), "model": json.dumps(stored["card"])}
    save_file(tensors, tmp_path / "old.safetensors", metadata)

    model = load_model(tmp_path / "old.safetensors")
    assert model.digest == stored["digest"]
    head = load_head(model).eval()  # which refuses a tensor too few or too many
    if model.card.tuned_trunk:
        load_trunk(backbone_of(model.card), model.tensors("trunk"))  # likewise
    maps = model.card.maps.items()
    features = {name: torch.zeros(1, n, *[64 // STRIDES.get(name, 64)] * 2) for name, n in maps}
    assert all(len(output) == 1 for output in head(features).values())
    if model.card.task == "pose":  # it must be shown the crops that it learned from
        view = frame_of(model.card)((0, 0, 40, 128), 256)
        learned = (160, 256, -20, 60) if version > 2 else (192, 256, -40, 80)
        assert (view.width, view.height, *view.region[::2]) == learned
