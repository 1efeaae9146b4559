"""Fixtures that run the prediction commands on the fake analyzer, in a fresh working folder."""

import subprocess
import sys
from pathlib import Path

import fake_analyzer
import pytest
from conftest import Outcome
from fake_analyzer import FakeAnalyzer, save_model
from media import BLACK, GREEN, RED, YELLOW, save_image

from visiontool.cli.app import main
from visiontool.tasks import TASKS


@pytest.fixture
def faked(tmp_path_factory, tmp_path, monkeypatch):
    weights = tmp_path_factory.mktemp("weights")
    for name, task in TASKS.items():
        save_model(weights / f"{task.default_model}.safetensors", name)
    monkeypatch.setattr("visiontool.core.models.WEIGHTS", weights)
    monkeypatch.setattr("visiontool.predict.predictor.Analyzer", FakeAnalyzer)
    monkeypatch.setenv("FAKE_WEIGHTS", str(weights))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(faked, monkeypatch, capfd):
    """Run a command in this process, and check its exit status."""

    def run(command, *more, status=0):
        FakeAnalyzer.loads = FakeAnalyzer.analyzed = 0
        monkeypatch.setattr(sys, "argv", ["visiontool", *command.split(), *map(str, more)])
        with pytest.raises(SystemExit) as exit:
            main()
        stdout, stderr = capfd.readouterr()
        assert exit.value.code == status, stderr
        return Outcome(sys.argv, status, stdout, stderr)

    return run


@pytest.fixture
def start(faked):
    """Start a command as a process of its own, with pipes on all three streams."""
    started = []

    def run(command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = [sys.executable, fake_analyzer.__file__, *command.split()]
        started.append(subprocess.Popen(arguments, **pipes | options))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def pets(faked):
    """pets/: a cat, a dog, both, and neither."""
    for name, colour in {"a.jpg": RED, "b.png": GREEN, "c/d.jpg": YELLOW, "e.jpg": BLACK}.items():
        save_image(Path("pets", name), colour)
    return Path("pets")
