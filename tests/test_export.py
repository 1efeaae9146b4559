"""`visiontool export`: its files in ONNX Runtime, against the product's own results."""

import json
import re
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from untrained import invoke, saved, untrained

from visiontool import Predictor, UserError
from visiontool.core.geometry import ious
from visiontool.core.images import read_picture
from visiontool.core.models import load_model
from visiontool.insight.export import onnx, onnxruntime  # with its telemetry off
from visiontool.insight.networks import view_of
from visiontool.tasks import TASKS
from visiontool.tasks.task import Query

DENSE = "tag", "detect", "segment"


class Exported:
    def __init__(self, path, *arguments):
        self.path, self.notices = path, invoke("export", *arguments, "--output", path).stderr
        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.input, self.models = (json.loads(metadata[key]) for key in ("input", "models"))
        self.shapes = {x.name: x.shape for x in self.session.get_outputs()}

    def outputs(self, key, *images):
        """One model's, for the last image of the batch."""
        names = [name for name in self.shapes if name.startswith(f"{key}.")]
        answers = self.session.run(names, {"pixels": np.stack(images)})
        return {name.split(".")[1]: x[-1] for name, x in zip(names, answers, strict=True)}

    def findings(self, key, model, photo, size=None, subject=None):
        """Read as the product reads its own engines' outputs, from the second image of a batch."""
        picture, card = read_picture(photo), load_model(model).card
        whole = 0, 0, picture.width, picture.height
        view = view_of(card, size, subject.box if subject else whole)
        pixels, threshold = view.render(picture), self.models[key]["threshold"]
        query = Query(card, view, *whole[2:], threshold, top=5, subject=subject)
        found = TASKS[card.task].read(self.outputs(key, 255 - pixels, pixels), query)
        return sorted(found, key=lambda finding: -finding.score)


def exact(*tasks, **options):
    return Predictor(*tasks, device="cpu", precision="fp32", **options)


def assert_same(found, expected):
    assert [each.label for each in found[:5]] == [each.label for each in expected[:5]] != []
    for one, other in zip(found, expected, strict=False):
        assert one.score == pytest.approx(other.score, abs=1e-3)
        assert (one.box or ()) == pytest.approx(other.box or (), abs=0.3)
        assert (one.area or 0) == pytest.approx(other.area or 0, rel=2e-3)
        for name, point in (other.keypoints or {}).items():
            assert one.keypoints[name] == pytest.approx(point, abs=0.3)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("onnx") / "coco.onnx", *(f"coco-{t}" for t in DENSE))


def test_heads_on_one_trunk_give_the_products_results_at_any_size(coco, photos):
    onnx.checker.check_model(coco.path)
    assert coco.session.get_inputs()[0].shape == ["batch", "height", "width", 3]
    assert coco.shapes["tag.scores"] == ["batch", 80] and coco.shapes["detect.boxes"][2] == 4
    record = exact(*DENSE, size=320)(photos / "coffee.png")
    for task in DENSE:
        assert_same(coco.findings(task, f"coco-{task}", photos / "coffee.png", 320), record[task])
    least = coco.outputs("segment", np.zeros((32, 32, 3), np.uint8))
    assert least["classes"].shape == (2, 8, 8)


def test_the_example_in_the_docs_detects(coco, photos, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "export.md").read_text(encoding="utf-8")
    monkeypatch.chdir(coco.path.parent)
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    shutil.copy(photos / "coffee.png", "photo.png")
    runpy.run_path("example.py")
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    best, *_ = detected = exact("detect")("photo.png")["detect"]
    own = max(printed, key=lambda found: found["score"])
    assert (own["label"], own["score"]) == (best.label, pytest.approx(best.score, abs=1e-3))
    assert ious(np.array(own["box"]), np.array(best.box)) > 0.85
    assert len(detected) <= len(printed) <= len(detected) + 3


@pytest.mark.parametrize(("model", "key"), [("imagenet", "classify"), ("coco-detr", "detect")])
def test_the_published_heads(photos, tmp_path, model, key):
    file, photo = Exported(tmp_path / "m.onnx", model), photos / "coffee.png"
    assert_same(file.findings(key, model, photo, 256), exact(models=model, size=256)(photo)[key])
    assert file.models[key]["labels"] == load_model(model).card.labels


@pytest.mark.parametrize(
    ("model", "key", "framing"),
    [("coco-pose", "pose", "object"), ("coco-instances", "segment", "box")],
)
def test_a_model_of_crops_takes_a_detectors_boxes(coco, photos, tmp_path, model, key, framing):
    file, photo = Exported(tmp_path / "m.onnx", model), photos / "astronaut.png"
    assert f"export {model} --detector" in file.notices
    assert (file.input["framing"], file.input["multiple"]) == (framing, None)
    boxes = coco.findings("detect", file.models[key]["detector"], photo, 256)
    person = next(found for found in boxes if found.label == "person")
    subject = replace(person, index=file.models[key]["labels"].index("person"))
    expected = exact(models=model, size=256, classes="person", top=1)(photo)[key]
    assert_same(file.findings(key, model, photo, subject=subject), expected)


def test_a_models_own_detector_is_exported_apart(photos, tmp_path):
    card, parts = untrained("resnet18", "detect", 96)
    detector = replace(card, threshold=0.01, training={"data": "/private"}), parts
    owner = replace(load_model("coco-pose").card, detector="own"), torch.nn.Identity()
    path, photo = saved(tmp_path / "both", model=owner, detector=detector), photos / "coffee.png"
    file, alone = (
        Exported(tmp_path / "m.onnx", path, "--detector"),
        saved(tmp_path / "d", model=detector),
    )
    assert_same(
        file.findings("detect", alone, photo)[:5], exact(models=alone, top=5)(photo)["detect"]
    )
    assert file.input["multiple"] == 32 and b"/private" not in file.path.read_bytes()


@pytest.mark.parametrize(
    ("backbone", "size", "norm"),
    [
        ("mlp", 8, None),
        ("lenet", 28, "group"),
        ("cnn3", 32, "frn"),
        ("fastnet", 32, "instance"),
        ("alexnet", 128, None),
        ("googlenet", 64, None),
        ("mobilenet_v3_small", 64, "layer"),
        ("timm/convnext_atto", 64, None),
    ],
)
def test_models_from_scratch_take_their_one_size(photos, tmp_path, backbone, size, norm):
    card, parts = untrained(backbone, size=size, norm=norm)
    path, photo = saved(tmp_path / "m", model=(card, parts)), photos / "coffee.png"
    file = Exported(tmp_path / "m.onnx", f"kind={path}")
    assert file.session.get_inputs()[0].shape == ["batch", size, size, 3]
    assert_same(file.findings("kind", path, photo), exact(models=path)(photo)["classify"])
    shutil.rmtree(tmp_path)  # AlexNet's come to half a gigabyte


def test_a_fine_tuned_head_on_pooled_features_takes_any_size(photos, tmp_path):
    card, parts = untrained("resnet18", "tag")
    card = replace(card, whole=False, scratch=False)
    path, photo = saved(tmp_path / "m", model=(card, parts)), photos / "coffee.png"
    found = Exported(tmp_path / "m.onnx", path).findings("tag", path, photo, 128)
    assert_same(found, exact(models=path, size=128)(photo)["tag"])


def test_a_network_that_the_trace_gets_wrong_is_not_written(tmp_path, monkeypatch):
    path = saved(tmp_path / "m", model=untrained("cnn3", size=32))
    # A trace keeps what Python computed from a tensor as a constant.
    monkeypatch.setattr(torch.nn.ReLU, "forward", lambda _, x: x.relu() / float(x.std()))
    with pytest.raises(UserError, match="other results"):
        invoke("export", path, "--output", tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("imagenet coco-tag", "imagenet-resnet50 and on detr-resnet50"),
        ("coco-detect coco-instances", "coco-instances takes a crop"),
        ("coco-detect coco-pose", "detr-resnet50 of its own"),
        ("coco-detect coco-detr", "name one"),
        ("coco-detect small", "320 and 640. --size"),
        ("coco-detect --detector", "takes one model, of pose"),
        ("coco-pose --size 128", "leave out --size"),
        ("coco-tag --output old.onnx", "--overwrite"),
        ("small --output small --overwrite", "must end in .onnx"),
    ],
)
def test_wrong_calls_change_nothing(tmp_path, monkeypatch, arguments, advice):
    monkeypatch.chdir(tmp_path)
    saved(
        Path("small"), model=(replace(load_model("coco-tag").card, size=320), torch.nn.Identity())
    )
    Path("old.onnx").write_text("old")
    with pytest.raises(UserError, match=advice):
        invoke("export", "--output", "new.onnx", *arguments.split())
    assert Path("old.onnx").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "visiontool.insight.export")
    with pytest.raises(UserError, match=r"visiontool\[onnx\]"):
        invoke("export", "imagenet", "--output", tmp_path / "m.onnx")
