"""`visiontool explain`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from untrained import invoke, saved, untrained

from visiontool import Predictor, UserError
from visiontool.core.geometry import ious
from visiontool.core.images import Picture, read_picture
from visiontool.core.models import load_model
from visiontool.insight.anchors import fire
from visiontool.insight.explain import Explainer, Wishes
from visiontool.insight.heat import Evidence


def explain(image, folder, *options):
    """The names of the pictures."""
    paths = list(map(Path, invoke("explain", image, "-o", folder, *options).stdout.splitlines()))
    assert sorted(paths) == sorted(folder.iterdir())
    assert all(np.asarray(Image.open(path)).std() > 10 for path in paths)
    return [path.name for path in paths]


def evidence(model, picture, size=None):
    seen = Explainer(load_model(model), picture, Wishes(size=size))
    return Evidence(seen.graph, seen.pixels, seen.layers)


@pytest.fixture(scope="module")
def lenet(tmp_path_factory):
    labels = "../../up", "a/b\0\n" + "猫" * 200, "a\\b\0\n" + "猫" * 200
    model = untrained("lenet", size=32, labels=labels)
    return saved(tmp_path_factory.mktemp("lenet") / "lenet.safetensors", model=model)


def test_an_image_and_a_folder_are_enough(cli, photos, tmp_path):
    printed = cli("explain", photos / "coffee.png", "--output", tmp_path).stdout
    names = [Path(line).name for line in printed.splitlines()]
    assert names[0] == "heat-967-espresso.png"
    assert [name.split("-")[0] for name in names] == [
        *["heat"] * 3,
        "filters.png",
        *["features"] * 3,
    ]
    assert all(Image.open(tmp_path / name).format == "PNG" for name in names)


@pytest.mark.parametrize(
    ("model", "left", "right"), [("imagenet", "tabby", "espresso"), ("coco-tag", "cat", "cup")]
)
def test_each_labels_heat_is_on_its_own_object(photos, model, left, right):
    halves = (
        Image.open(photos / name).resize((300, 300)) for name in ("chelsea.png", "coffee.png")
    )
    pixels = np.pad(np.hstack(list(halves)), [(150, 150), (0, 0), (0, 0)], constant_values=128)
    seen, labels = evidence(model, Picture(pixels, 600, 600), 320), load_model(model).card.labels
    for label, side in (left, 0), (right, 1):
        shares = [half.sum() for half in np.hsplit(seen.heat(labels.index(label)) ** 2, 2)]
        assert shares[side] > 2 * shares[1 - side]


def test_heat_is_the_plain_class_activation_map_however_sure_the_model(photos, tmp_path):
    card, parts = untrained("resnet18", size=96)
    parts.head.classifier.weight.data *= 1e4
    picture = read_picture(photos / "coffee.png")
    seen = Explainer(load_model(saved(tmp_path / "m", model=(card, parts))), picture, Wishes())
    found = Evidence(seen.graph, seen.pixels, seen.layers)
    best = found.scores.argmax()
    with torch.no_grad():
        [maps] = parts.trunk.net.forward_features(parts.trunk.normalise(seen.pixels))
        expected = torch.einsum("c,cyx->yx", parts.head.classifier.weight[best], maps).relu()
    assert found.scores[best] == 1
    assert found.heat(best) == pytest.approx((expected / expected.max()).numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("backbone", "task"),
    [
        ("mlp", "classify"),
        ("cnn7", "tag"),
        ("fastnet", "classify"),
        ("googlenet", "classify"),
        ("mobilenet_v3_small", "tag"),
    ],
)
def test_any_backbone_is_explained(photos, tmp_path, backbone, task):
    model = saved(tmp_path / "m", model=untrained(backbone, task))
    names = explain(photos / "coffee.png", tmp_path / "why", "--model", model, "--label", "b")
    assert names[:2] == ["heat-1-b.png", "filters.png"]
    assert (len(names) == 2) == (backbone == "mlp")


def test_a_label_chooses_its_model_and_layers_are_named_as_in_summary(photos, tmp_path):
    layers = "resnet.max_pool2d", "resnet.stages.c3.3", "encoder.layers.5.self_attn"
    options = "--size", 128, "--label", "cat,Dog", *(f"--layer={name}" for name in layers)
    names = explain(photos / "chelsea.png", tmp_path, *options)
    assert names[:2] == ["heat-15-cat.png", "heat-16-dog.png"]
    assert names[3:] == [f"features-{name}.png" for name in layers]


def test_the_anchors_are_those_behind_the_detections(photos, tmp_path):
    photo = photos / "coffee.png"
    seen = Explainer(load_model("coco-detect"), read_picture(photo), Wishes(size=320))
    fired, won = fire(seen.graph, seen.pixels, seen.query)
    detected = Predictor("detect", size=320, device="cpu", precision="fp32")(photo)["detect"]
    assert [found.label for found, _ in won] == [found.label for found in detected]
    assert len(fired) >= len(won) > 0
    assert np.median([ious(firing.moved, np.array(found.box)) for found, firing in won]) > 0.55
    for _, firing in won:
        size = firing.anchor[2:] - firing.anchor[:2]
        centre = firing.anchor[:2] + size * (0.5 + firing.shift)
        assert centre + size * firing.growth / 2 == pytest.approx(firing.moved[2:])
    assert {"anchors.png", "offsets.png"} <= set(
        explain(photo, tmp_path, "--model", "coco-detect", "--size", 160, "--threshold", 0.05)
    )


def test_labels_make_safe_and_distinct_names_and_any_shape_is_drawn(lenet, tmp_path):
    for size in (1, 1), (5000, 3):
        Image.new("RGB", size, "red").save(tmp_path / "odd.png")
        invoke(
            "explain", tmp_path / "odd.png", "-o", tmp_path / "a", "--model", lenet, "--overwrite"
        )
    names = sorted(path.name for path in tmp_path.rglob("heat*"))
    assert names == ["heat-0-.._.._up.png", *(f"heat-{i}-a_b_{'猫' * 35}.png" for i in (1, 2))]


def test_nothing_is_replaced_unasked_and_a_photo_never(lenet, photos, tmp_path):
    arguments = photos / "coffee.png", tmp_path, "--model", lenet
    first, *_ = names = explain(*arguments)
    (tmp_path / first).unlink()
    with pytest.raises(UserError, match="--overwrite"):
        explain(*arguments)
    assert not (tmp_path / first).exists()
    assert explain(*arguments, "--overwrite") == names
    shutil.copy(photos / "chelsea.png", tmp_path / "filters.png")
    with pytest.raises(UserError, match="never replaced"):
        explain(*arguments, "--overwrite")


@pytest.mark.parametrize(
    ("image", "options", "advice"),
    [
        ("coffee.png", "--label expresso", "Did you mean 'espresso'"),
        ("coffee.png", "--label espresso,dog", "divided between"),
        ("coffee.png", "--model coco-detect --label cup", "classify and tag"),
        ("coffee.png", "--model {} --layer net3", "Did you mean 'net.3'"),
        ("coffee.png", "--model {} --layer net.7", "120, is not a map"),
        ("absent.png", "", "no such file"),
    ],
)
def test_wrong_calls_write_nothing(lenet, photos, tmp_path, image, options, advice):
    with pytest.raises(UserError, match=advice):
        explain(photos / image, tmp_path / "why", *options.format(lenet).split())
    assert not list(tmp_path.iterdir())
