import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fake_analyzer import FakeAnalyzer, save_model
from PIL import Image

import visiontool

pytest_plugins = ["faking"]

TASKS = ["classify", "tag", "detect", "segment", "pose"]


def keys(outcome):
    return list(outcome.records[0])[3:]


def test_run_picks_its_models(call, pets):
    save_model("mine", "detect")
    save_model("lr=0.1", "tag")
    assert keys(call("run pets")) == keys(call("run pets --model mine")) == TASKS
    assert keys(call("run pets --tasks pose,tag")) == ["tag", "pose"]
    assert keys(call("run pets --tasks detect --model lr=0.1")) == ["tag", "detect"]
    assert keys(call("run pets --tasks detect --model defects=mine")) == ["detect", "defects"]


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("run pets --tasks detcet", "'detect'"),
        ("run pets --model width=coco-tag", "already use the key"),
        ("run pets --model coco-tag --model coco-tag", "Two models"),
        ("detect pets --model coco-tag", "visiontool tag"),
        ("tag pets --has dgo", "'dog'"),
        ("tag pets --has dog --classes cat", "never be met"),
        ("tag pets --output a.json", "jsonl"),
        ("detect pets --format yolo", "--output"),
        ("detect pets --format png --output a", "segment"),
        ("detect pets --resume", "--output"),
        ("detect pets --output a --resume --overwrite", "use one"),
        ("detect pets --output pets", "is a folder"),
        ("detect pets/e.jpg --output pets/a.jpg/a.csv", "not a folder"),
        ("detect --top 1", "Name an image"),
        ("tag pets --tile", "No such option"),
    ],
)
def test_wrong_calls_fail_before_a_network_loads(call, pets, command, advice):
    assert advice in call(command, status=2).stderr
    assert (FakeAnalyzer.loads, list(Path().iterdir())) == (0, [pets])


def test_python_takes_paths_arrays_and_folders(call, pets):
    predictor = visiontool.Predictor("detect", "pose")
    record = predictor(pets / "b.png")
    assert record["detect"][0].label == "dog"
    assert predictor(np.asarray(Image.open(pets / "b.png"))).results == record.results
    printed = map(visiontool.Record.from_json, call("run pets --tasks detect,pose").records)
    assert list(predictor.stream(pets)) == list(printed)
    pixels = np.asarray(Image.open(pets / "b.png"))
    for given in pixels, pixels[None], [pixels], iter([pets / "b.png"]):
        assert [each.results for each in predictor.stream(given)] == [record.results]
    assert pickle.loads(pickle.dumps(predictor))(pets / "b.png") == record
    with pytest.raises(visiontool.ImageError, match="no such file"):
        predictor("absent.jpg")
    with pytest.raises(visiontool.UserError, match="uint8"):
        predictor(np.zeros((4, 4, 3)))


def test_help_has_examples_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "visiontool", "detect", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "visiontool detect aerial.jpg --tile" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported.isdisjoint({"numpy", "cv2", "PIL", "torch", "openvino"})


def test_the_shell_can_complete_options(cli):
    asked = {"COMP_WORDS": "visiontool detect --format y", "COMP_CWORD": "3"}
    done = cli(env=os.environ | asked | {"_VISIONTOOL_COMPLETE": "complete_bash"})
    assert done.stdout.split() == ["yolo"]


def test_real_models_give_an_image_the_same_record_however_it_comes(cli, photos, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    cat = Image.open(photos / "chelsea.png")
    cat.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    records = cli("classify", photos, tmp_path / "turned.png", "--device", "cpu").records
    assert records[1]["classify"] == records[-1]["classify"]
    alone = visiontool.Predictor("classify", device="cpu")(np.asarray(cat))
    assert alone.to_json()["classify"] == records[1]["classify"]
    assert any("cat" in found.label for found in alone["classify"])
