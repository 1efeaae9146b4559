"""The product away from its checkout, and away from the network."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import typer
from toy_sets import write_toys

from visiontool.cli.app import app
from visiontool.core.models import SHIPPED

ROOT = Path(__file__).parents[1]

# As sitecustomize, it is in force from the start, and in any process that a command starts.
# It sees what Python does, and not a native library's own sockets.
GUARD = """
import os, sys

def refuse(event, details):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby")):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, details, file=log)
        raise PermissionError("this test allows no connection")

sys.addaudithook(refuse)
"""
# One process for all, so that each library is imported once.
IN_TURN = """
import json, sys
from visiontool.cli.app import main

for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as exit:
        assert not exit.code, sys.argv
"""
# `run` shares its compiled networks with other tests; the single tasks would each need their own.
QUICKLY = "images/0.png --size 64 --precision fp32"
COMMANDS = f"""
run images/0.png --draw drawn --report gallery.html
classify {QUICKLY}
tag {QUICKLY}
detect {QUICKLY}
segment {QUICKLY} --instances
pose {QUICKLY}
train classify kinds -o m --backbone resnet18 --size 64 --epochs 1 --seed {secrets.randbits(30)}
eval classify kinds --model m --report report.html
data check objects.json --draw looks
data convert objects.json --format yolo --output yolo
models list
models show coco-tag
models backbones
models pull
export m --output m.onnx
summary timm/convnext_atto
explain images/0.png --model m --output why
doctor
"""


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(cli, photos, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    sources = (path for path in (ROOT / "visiontool").rglob("*.*") if path.suffix != ".pyc")
    assert all((site / path.relative_to(ROOT)).is_file() for path in sources)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    program = "from visiontool.core.models import WEIGHTS; print(WEIGHTS)"
    weights = subprocess.check_output([sys.executable, "-c", program], text=True, **outside)
    assert weights.strip() == str(site / "visiontool" / "weights")
    assert {path.stem for path in Path(weights.strip()).glob("*.md")} >= set(SHIPPED)
    [record] = cli("run", photos / "astronaut.png", "--device", "cpu", **outside).records
    assert all(record[task] for task in ("classify", "tag", "detect", "segment", "pose"))


def test_after_a_pull_no_command_opens_a_connection(cli, tmp_path):
    calls = [shlex.split(line) for line in COMMANDS.strip().splitlines()]
    for name, command in typer.main.get_command(app).commands.items():
        for words in [[name, sub] for sub in getattr(command, "commands", ())] or [[name]]:
            assert any(call[: len(words)] == words for call in calls), f"add {words} to COMMANDS"
    cli("models", "pull", "detr-resnet50", "imagenet-resnet50", "resnet18")

    write_toys(tmp_path, count=10)
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (attempts := tmp_path / "attempts").touch()
    # The product must silence the libraries by itself; CI=true would do so for OpenVINO.
    hiding = "TELEMETRY", "OFFLINE"
    plain = {k: v for k, v in os.environ.items() if k != "CI" and not any(w in k for w in hiding)}
    paths = os.pathsep.join(map(str, [tmp_path, ROOT]))
    guarded = {"cwd": tmp_path, "env": plain | {"PYTHONPATH": paths, "ATTEMPTS": str(attempts)}}
    command = [sys.executable, "-c", IN_TURN, json.dumps(calls)]
    done = subprocess.run(command, capture_output=True, text=True, **guarded)
    assert (done.returncode, attempts.read_text()) == (0, ""), done.stderr
    assert "Compiling m " in done.stderr or "on cuda" in done.stderr  # new, by its seed

    with socket.create_server(("127.0.0.1", 0)) as own:  # the guard does see an attempt
        port = own.getsockname()[1]
        cli("classify", f"http://127.0.0.1:{port}/a.jpg", status=2, **guarded)
    assert str(port) in attempts.read_text()
