"""Training from scratch on small images: scikit-learn's digits, of 8 by 8 pixels."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from test_train import stop_after_training, train, train_one_epoch_and_die  # noqa: F401

from visiontool import Predictor
from visiontool.core.images import read_picture
from visiontool.core.models import load_model
from visiontool.tasks import TASKS
from visiontool.train import looks, loop, memory
from visiontool.train.data import Source, gather
from visiontool.train.examples import Viewer

LENET = "--backbone", "lenet", "--scratch", "--no-flip"
# Rounding to bfloat16 would drive two runs apart, and hide a fault of the same size.
IN_FP32 = """
import torch
from visiontool.cli.app import main
from visiontool.train import loop

loop.training_dtype = lambda device: torch.float32
main()
"""


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("digits"), load_digits()
    for i, (image, label) in enumerate(zip(data.images[:600], data.target, strict=False)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray((15 * image).astype(np.uint8)).save(folder / str(label) / f"{i}.png")
    return folder


def log_of(output):
    [log] = output.with_suffix(".run").glob("*.metrics.jsonl")
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_small_images_are_decoded_once_and_predicted_at_their_size(digits, tmp_path, monkeypatch):
    decoded = Counter()

    def counting(path, side):
        decoded[path] += 1
        return read_picture(path, side)

    monkeypatch.setattr(looks, "read_picture", counting)
    options = "--scratch", "--no-flip", "--epochs", 3
    model, _ = train("classify", digits, tmp_path / "m.safetensors", *options)
    assert (model.card.backbone, model.card.size, model.card.whole) == ("fastnet", 8, True)
    assert len(decoded) == 600 and decoded.total() < 700  # a few more, to fit the whitening
    figure = model.card.training["validation"]["top1"]
    assert figure >= 0.85
    assert figure == pytest.approx(log_of(model.path)[-1]["validation"]["top1"], abs=0.02)

    image = next(digits.glob("7/*"))
    usual, asked = (Predictor(models=model.path, device="cpu", size=n)(image) for n in (None, 640))
    assert usual["classify"] == asked["classify"]


def test_tags_are_learned_from_a_set_too_large_to_hold(digits, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MOST_BYTES", 0)
    model, _ = train("tag", digits, tmp_path / "m.safetensors", *LENET, "--epochs", 6)
    assert model.card.training["validation"]["mAP"] >= 0.6


def test_held_images_are_shifted_and_mirrored_by_turns(digits):
    data = gather("classify", [Source(digits)], None, 0.2, 0, 255)
    viewer = Viewer(TASKS["classify"], data, 8, True, 0)
    held, examples = memory.HeldImages(None, viewer, torch.device("cpu")), viewer.training(0)[:40]
    plain, first, second = (held.images(held.load(examples, epoch)).numpy() for epoch in range(3))
    assert np.array_equal(plain, [read_picture(example.sample.path).pixels for example in examples])

    def move(original, varied):
        padded = np.pad(original, [(1, 1), (1, 1), (0, 0)], "reflect")
        return next(
            (y, x, step)
            for y, x, step in np.ndindex(3, 3, 2)
            if np.array_equal(padded[y : y + 8, x : x + 8][:, :: 1 - 2 * step], varied)
        )

    before, after = (
        np.array(list(map(move, plain, varied, strict=True))) for varied in (first, second)
    )
    assert (before[:, 2] != after[:, 2]).all()
    assert len(np.unique(before, axis=0)) > 9


def test_a_resumed_run_from_scratch_ends_as_an_unbroken_one(
    digits,
    tmp_path,
    monkeypatch,
    stop_after_training,  # noqa: F811
):
    options = "--scratch", "--epochs", 2, "--val-fraction", 0.8
    unbroken = stop_after_training("classify", digits, tmp_path / "a.safetensors", *options)

    output = tmp_path / "b.safetensors"
    train_one_epoch_and_die(monkeypatch, "classify", digits, output, *options)
    resumed = stop_after_training("classify", digits, output, *options, "--resume")
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)


def test_two_processes_under_torchrun_give_the_figures_of_one(digits, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "training_dtype", lambda device: torch.float32)
    (program := tmp_path / "program.py").write_text(IN_FP32)
    options = *LENET, "--epochs", 4, "--batch-size", 31  # odd, so that the shares are unequal
    alone, _ = train("classify", digits, tmp_path / "one.safetensors", *options)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port
    output = tmp_path / "two.safetensors"
    arguments = "train", "classify", digits, "--output", output, "--device", "cpu", *options
    command = sys.executable, "-m", "torch.distributed.run", *launch, program, *arguments
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(list(map(str, command)), env=loopback, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Use it with") == done.stderr.count("Epoch 4/4") == 1

    for one, two in zip(log_of(alone.path), log_of(output), strict=True):
        assert two["losses"] == pytest.approx(one["losses"], rel=2e-3)
    figures = load_model(output).card.training["validation"]
    assert figures == pytest.approx(alone.card.training["validation"], abs=0.01)
    assert figures["top1"] >= 0.6
