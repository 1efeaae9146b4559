"""`visiontool train`, on the real trunk. It runs in this process, to import torch only once."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import DEVICES
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from toy_sets import CLASSES, write_toys
from typer.testing import CliRunner

from visiontool import Predictor, UserError
from visiontool.cli.app import app
from visiontool.core.models import load_model
from visiontool.datasets.samples import Dataset
from visiontool.nets import backbones
from visiontool.nets.trunk import load_trunk
from visiontool.tasks import TASKS
from visiontool.tasks.classify import training as classify_training
from visiontool.train import features, fit, run
from visiontool.train.data import Source, gather
from visiontool.train.examples import Viewer, can_flip
from visiontool.train.journal import Journal
from visiontool.train.looks import look_of, picture_at

IMAGENET = ("--backbone", "imagenet-resnet50")


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    return write_toys(tmp_path_factory.mktemp("toys"))


def train(task, data, output, *options):
    arguments = ["train", task, data, "--output", output, "--device", "cpu", *options]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return load_model(output), result


def train_one_epoch_and_die(monkeypatch, *arguments):
    def save_and_die(*state, save=Journal.save):
        save(*state)
        raise SystemExit(0)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="no model file"):
        patch.setattr(Journal, "save", save_and_die)
        train(*arguments)


@pytest.fixture
def stop_after_training(monkeypatch):
    """Ends a run before it compiles and scores its model, and gives the head that it made."""

    class Trained(Exception):
        pass

    def halt(model, *_):
        raise Trained(model.tensors("head"))

    def weights(*arguments):
        with pytest.raises(Trained) as stop:
            train(*arguments)
        return stop.value.args[0]

    monkeypatch.setattr(run, "try_model", halt)
    return weights


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "figure", "least", "options"),
    [
        ("classify", "top1", 1.0, ("--epochs", 4)),
        ("tag", "mAP", 0.95, ("--epochs", 4, "--size", 160)),
        ("detect", "AP50", 0.9, ("--epochs", 10, "--size", 160, "--batch-size", 8)),
        ("segment", "mIoU", 0.8, ("--epochs", 15, "--size", 160)),
        ("pose", "AP50", 0.7, ("--epochs", 20, "--size", 128, "--batch-size", 4, "--views", 4)),
    ],
)
def test_each_task_learns_and_its_model_predicts(
    toys, tmp_path, task, figure, least, options, device
):
    data = toys / ("kinds" if task == "classify" else "objects.json")
    model, result = train(task, data, tmp_path / "mine.safetensors", *options, "--device", device)

    assert model.card.training["validation"][figure] >= least
    assert f"visiontool {task} PHOTOS --model {model.path}" in result.stdout
    if task in ("tag", "detect", "pose"):
        said = re.search(r"best F1 is at a threshold of (\S+)\.", result.stdout)
        assert float(said[1]) == pytest.approx(model.card.threshold, abs=1e-3)
    assert (model.card.detector == "own") == (task == "pose")
    assert not list(tmp_path.glob("mine.run/*.safetensors"))
    for log in tmp_path.glob("mine.run/*.metrics.jsonl"):
        rows = [json.loads(line) for line in log.read_text().splitlines()]
        assert [row["epoch"] for row in rows] == list(range(1, options[1] + 1))
    assert list(tmp_path.glob("mine.run/*.curves.svg"))
    best = Predictor(models=[model.path], device=device)(toys / "images" / "1.png")[task][0]
    assert best.label == CLASSES[1]


@pytest.mark.parametrize("device", DEVICES)
def test_instances_learn_with_a_detector_of_their_own(toys, tmp_path, device):
    options = "--instances", "--epochs", 5, "--size", 64, "--batch-size", 8, "--threshold", 0.2
    options += "--device", device
    model, _ = train("segment", toys / "objects.json", tmp_path / "mine.safetensors", *options)
    assert (model.card.detector, model.card.threshold) == ("own", 0.2)
    assert model.card.training["validation"]["mIoU"] > 0.7
    bar = Predictor(models=[model.path], device=device)(toys / "images" / "1.png")["segment"][0]
    assert bar.label == "bar" and bar.box and bar.area == pytest.approx(64 * 18, rel=0.3)


@pytest.fixture
def misnamed(toys, tmp_path):
    """The toys under names that DETR knows, and would not give them."""
    text = (toys / "objects.json").read_text().replace('"disc"', '"cup"').replace('"bar"', '"cat"')
    (data := tmp_path / "renamed.json").write_text(text)
    return data


def test_a_tagger_learns_to_ignore_a_wrong_decoder(toys, misnamed, tmp_path, stop_after_training):
    options = "--images", toys / "images", "--epochs", 6, "--size", 96, "--batch-size", 4
    options += "--backbone", "detr-resnet50"
    head = stop_after_training("tag", misnamed, tmp_path / "m.safetensors", *options)
    assert head["opinion.dials"][0] < -0.1  # 0 is an even vote, near where it starts


def test_a_teachers_labels_join_the_training_set(
    toys, misnamed, photos, tmp_path, stop_after_training
):
    options = "--images", toys / "images", "--epochs", 1, "--size", 96
    taught = "--teacher", "coco-detr", "--unlabelled", photos
    stop_after_training("detect", misnamed, tmp_path / "m.safetensors", *options, *taught)
    card = load_model(tmp_path / "m.run" / "draft.safetensors").card
    assert (card.training["images"], card.training["model_labelled_images"]) == (32 + 4, 4)
    assert "objects" in card.maps


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rank", [(), ("--rank", 4)], ids=["whole", "low rank"])
def test_an_unfrozen_model_runs_on_both_engines(toys, tmp_path, rank, device):
    options = (
        "--unfreeze",
        *rank,
        "--epochs",
        3,
        "--size",
        96,
        "--batch-size",
        8,
        "--device",
        device,
    )
    model, _ = train("classify", toys / "kinds", tmp_path / "tuned.safetensors", *options)
    name = "resnet.stages.c5.2.widen.weight"
    published, tuned = (
        load_trunk(backbones.IMAGENET, held).state_dict()[name].half()
        for held in (None, model.tensors("trunk"))
    )
    assert not torch.equal(tuned, published)
    assert (model.path.stat().st_size < 2e6) == bool(rank)

    fast, exact = (
        Predictor(models=[model.path], device=device, precision=precision)(toys / "images/0.png")
        for precision in ("auto", "fp32")
    )
    assert fast["classify"][0].label == exact["classify"][0].label == "disc"
    assert fast["classify"][0].score == pytest.approx(exact["classify"][0].score, abs=0.1)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(
    toys, tmp_path, monkeypatch, stop_after_training
):
    data, options = toys / "objects.json", ("--epochs", 3, "--size", 96, "--seed", 7)
    unbroken = stop_after_training("detect", data, tmp_path / "a.safetensors", *options)

    output = tmp_path / "b.safetensors"
    train_one_epoch_and_die(monkeypatch, "detect", data, output, *options)
    with pytest.raises(UserError, match="unfinished run"):
        train("detect", data, output, *options)
    with pytest.raises(UserError, match="other data or options"):
        train("detect", data, output, *options, "--resume", "--rate", 0.1)
    resumed = stop_after_training("detect", data, output, *options, "--resume")
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)


@pytest.mark.parametrize("older", [False, True])
def test_a_resumed_pose_run_keeps_the_crops_and_trunk_that_it_began_with(
    toys, misnamed, tmp_path, monkeypatch, stop_after_training, older
):
    arguments = "pose", misnamed, tmp_path / "m.safetensors", "--images", toys / "images"
    arguments += "--detector", "coco-detect", "--epochs", 2, "--size", 64
    with monkeypatch.context() as patch:
        if older:  # before format 4, the shipped model had no trunk to lend
            patch.setattr(fit, "starting_model", lambda *_: None)
        train_one_epoch_and_die(monkeypatch, *arguments)
    if older:  # and before format 3, a checkpoint named no crop
        [checkpoint] = tmp_path.glob("m.run/*.checkpoint.safetensors")
        with safe_open(checkpoint, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
        del progress["crop"], progress["tuned_trunk"]
        tensors = {name: x.clone() for name, x in load_file(checkpoint).items()}
        save_file(tensors, checkpoint, {"progress": json.dumps(progress)})
    stop_after_training(*arguments, "--resume")
    model, shipped = load_model(tmp_path / "m.run/draft.safetensors"), load_model("coco-pose")
    assert model.card.crop == ({} if older else {"aspect": 0.625, "stretch": 1.25})
    np.testing.assert_equal(model.tensors("trunk"), {} if older else shipped.tensors("trunk"))
    assert model.card.tuned_trunk != older


def test_a_non_finite_loss_stops_with_the_checkpoint_whole(toys, tmp_path, monkeypatch):
    steps = iter([1.0, float("nan")])
    recipe = classify_training.RECIPE

    def poisoned(*arguments):
        return {"class": recipe.loss(*arguments)["class"] * next(steps)}

    monkeypatch.setattr(classify_training, "RECIPE", replace(recipe, loss=poisoned))
    with pytest.raises(UserError, match="no longer finite"):
        train("classify", toys / "kinds", tmp_path / "m.safetensors", *IMAGENET)
    [checkpoint] = tmp_path.glob("m.run/*.checkpoint.safetensors")
    assert all(torch.isfinite(x).all() for x in load_file(checkpoint).values())


def test_changed_images_get_fresh_features(toys, tmp_path, stop_after_training):
    kinds = shutil.copytree(toys / "kinds", tmp_path / "kinds")

    def weights(*options):
        features.content_digest.cache_clear()  # as in a new process
        picture_at.cache_clear()
        output = tmp_path / "m.safetensors"
        arguments = "--epochs", 1, "--overwrite", *IMAGENET, *options
        return stop_after_training("classify", kinds, output, *arguments)["classifier.weight"]

    before = weights()
    assert np.array_equal(weights(), before)
    for path in kinds.glob("disc/*"):
        Image.open(path).rotate(180).save(path)
    after = weights()
    assert not np.array_equal(after, before)
    assert np.array_equal(weights("--cache-gb", 0), after)


def test_one_class_empty_images_and_a_batch_of_one_train(toys, tmp_path, stop_after_training):
    document = json.loads((toys / "objects.json").read_text())
    document["images"] = document["images"][:6]
    document["annotations"] = [a for a in document["annotations"][:6] if a["category_id"] == 0]
    document["categories"] = document["categories"][:1]
    (data := tmp_path / "discs.json").write_text(json.dumps(document))
    options = "--images", toys / "images", "--epochs", 1, "--batch-size", 1, "--size", 96
    for task in "detect", "segment":
        head = stop_after_training(task, data, tmp_path / f"{task}.safetensors", *options)
        assert all(np.isfinite(tensor).all() for tensor in head.values())


def test_a_time_budget_shortens_the_schedule(toys, tmp_path, stop_after_training):
    options = "--epochs", 100_000, "--time", "1s", *IMAGENET
    stop_after_training("classify", toys / "kinds", tmp_path / "m.safetensors", *options)
    [log] = tmp_path.glob("m.run/*.metrics.jsonl")
    last = json.loads(log.read_text().splitlines()[-1])
    assert last["epoch"] < 100_000 and "validation" in last


def test_wrong_calls_are_refused_before_any_work(cli, toys, tmp_path):
    (taken := tmp_path / "taken.safetensors").write_text("precious")
    assert "--overwrite" in cli("train", "tag", toys / "kinds", "-o", taken, status=2).stderr
    assert taken.read_text() == "precious"
    refusal = cli("train", "detect", toys / "kinds", "-o", tmp_path / "m", status=2)
    assert "needs boxes" in refusal.stderr
    (strangers := tmp_path / "strangers").mkdir()
    for name in CLASSES:
        (strangers / f"{name}s").symlink_to(toys / "kinds" / name)
    options = "-o", tmp_path / "m", "--val", strangers
    assert "matched by name" in cli("train", "tag", toys / "kinds", *options, status=2).stderr


@pytest.mark.parametrize(
    ("classes", "allowed"),
    [(["TurnLeft", "TurnRight"], False), (["left hand", "right_hand"], False), (["upright"], True)],
)
def test_classes_that_tell_left_from_right_are_never_mirrored(classes, allowed):
    assert can_flip(TASKS["classify"], Dataset("", classes, [], frozenset())) == allowed


def test_a_patch_covers_part_of_some_pose_views(toys):
    gathered = gather("pose", [Source(toys / "objects.json", toys / "images")], None, 0.2, 0, 255)
    viewer = Viewer(TASKS["pose"], gathered, 128, True, 0)
    assert not any(example.patch for example in viewer.training(0) + viewer.validation())
    patched = [example for example in viewer.training(1) if example.patch]
    assert 0 < len(patched) < len(viewer.training(1))
    for example in patched:
        changed = look_of(example).render() != look_of(replace(example, patch=None)).render()
        assert 0.01 < changed.any(2).mean() < 0.18


def test_a_mirrored_view_swaps_left_and_right(toys, tmp_path):
    text = (toys / "objects.json").read_text()
    (data := tmp_path / "paired.json").write_text(text.replace('"head", "tail"', '"left", "right"'))
    gathered = gather("pose", [Source(data, toys / "images")], None, 0.2, 0, 255)
    viewer = Viewer(TASKS["pose"], gathered, 128, True, 0)
    pairs = list(zip(viewer.training(0), viewer.training(1), strict=True))
    assert {varied.view.flipped for _, varied in pairs} == {False, True}
    for plain, varied in pairs:
        order = [1, 0] if varied.view.flipped else [0, 1]
        assert np.array_equal(varied.shape.keypoints, plain.shape.keypoints[order])
