"""The shipped models on real photos, and the commands that describe them."""

import json
import pickle

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image, ImageFilter

from visiontool import Predictor
from visiontool.core.masks import decode_mask
from visiontool.core.models import SHIPPED, WEIGHTS


@pytest.fixture(scope="module")
def answers(cli, photos):
    records = cli("run", photos, "--device", "cpu").records
    return {record["path"].rpartition("/")[2].removesuffix(".png"): record for record in records}


def labels(findings):
    return [finding["label"] for finding in findings]


def inside(point, box):
    return box[0] < point[0] < box[2] and box[1] < point[1] < box[3]


@pytest.mark.parametrize(
    ("photo", "tag", "label", "point"),
    [
        ("astronaut", "person", "person", (200, 300)),
        ("chelsea", "cat", "cat", (220, 150)),
        ("coffee", "spoon", "cup", (290, 200)),
        ("motorcycle_left", "motorcycle", "motorcycle", (380, 270)),
    ],
)
def test_the_subject_is_tagged_boxed_and_masked(answers, photo, tag, label, point):
    record = answers[photo]
    assert tag in labels(record["tag"])
    assert any(inside(point, found["box"]) for found in record["detect"] if found["label"] == label)
    [found] = [found for found in record["segment"] if found["label"] == label]
    mask = decode_mask(found["mask"])
    assert mask.shape == (record["height"], record["width"])
    assert mask[point[1], point[0]] and mask.sum() == found["area"]


def test_classify_gives_five_readable_names(answers):
    assert labels(answers["coffee"]["classify"])[0] == "espresso"
    assert labels(answers["chelsea"]["classify"])[0] in ("tabby", "tiger cat", "Egyptian cat")
    assert len(answers["astronaut"]["classify"]) == 5


def test_pose_finds_the_astronauts_face_and_nobody_else(answers):
    [person] = answers["astronaut"]["pose"]
    points = person["keypoints"]
    assert len(points) == 17
    assert points["nose"][:2] == pytest.approx([224, 124], abs=15)
    assert points["left_eye"][0] > points["right_eye"][0]
    assert points["left_ankle"][2] < 0.2 < points["nose"][2]
    assert answers["chelsea"]["pose"] == answers["coffee"]["pose"] == []


def test_by_default_only_people_whom_detect_reports_get_a_skeleton(photos):
    """Ever more blurred, the astronaut passes from a sure person through a doubtful one to none."""
    photo = Image.open(photos / "astronaut.png")
    frames = [np.array(photo.filter(ImageFilter.GaussianBlur(r))) for r in range(0, 24, 2)]
    records = list(Predictor(device="cpu").stream(frames))
    assert records[0]["pose"] and not records[-1]["pose"]
    for record in records:
        assert {found.box for found in record["pose"]} <= {found.box for found in record["detect"]}


def test_a_task_alone_agrees_with_run(cli, photos, answers):
    [record] = cli("detect", photos / "coffee.png", "--device", "cpu").records
    assert record["detect"] == answers["coffee"]["detect"]


def test_instances_are_the_detections_with_masks(cli, photos, answers):
    [record] = cli("segment", photos / "coffee.png", "--instances", "--device", "cpu").records
    boxes = [
        {key: found[key] for key in ("label", "class", "score", "box")}
        for found in record["segment"]
    ]
    assert boxes == answers["coffee"]["detect"]
    [cup] = [found for found in record["segment"] if found["label"] == "cup"]
    mask = decode_mask(cup["mask"])
    assert mask[150, 290] and not mask[24, 174] and mask.sum() == cup["area"]


def test_the_teacher_detects(cli, photos):
    [record] = cli("detect", photos / "chelsea.png", "--model", "coco-detr").records
    assert labels(record["detect"]) == ["cat"]


def test_flat_noisy_and_written_images_show_nothing():
    flat = np.full((480, 640, 3), 128, np.uint8)
    noise = np.random.default_rng(0).normal(128, 20, flat.shape).astype(np.uint8)
    page = np.dstack([skimage.data.page()] * 3)
    for record in Predictor(device="cpu").stream([flat, noise, page]):
        assert [record[task] for task in ("tag", "detect", "segment", "pose")] == [[]] * 4


def test_tiles_find_what_is_too_small_for_the_whole_view(photos):
    canvas = np.full((1500, 2600, 3), 200, np.uint8)
    canvas[900:950, 1800:1874] = Image.open(photos / "motorcycle_left.png").resize((74, 50))
    whole, tiled = (
        Predictor("detect", classes="motorcycle", tile=tile, device="cpu")(canvas)["detect"]
        for tile in (False, True)
    )
    assert not whole
    assert [inside((1837, 927), found.box) for found in tiled] == [True]


def test_models_lists_and_shows_each_one(cli):
    listing = cli("models").stdout
    assert all(name in listing and (WEIGHTS / f"{name}.md").is_file() for name in SHIPPED)
    card = json.loads(cli("models", "show", "coco-pose", "--json").stdout)
    assert (card["task"], len(card["keypoints"])) == ("pose", 17) and 0 < card["threshold"] < 1
    assert "Terms" in cli("models", "show", "coco-detect").stdout
    assert sum(file.stat().st_size for file in WEIGHTS.rglob("*.safetensors")) < 30e6


def test_doctor_names_the_engine(cli):
    assert "OpenVINO int8" in cli("doctor", "--device", "cpu").stdout


def test_a_pickle_is_refused_unread(cli, photos, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "raw.pkl").write_bytes(pickle.dumps(Touch()))
    torch.save(Touch(), tmp_path / "model.pt")
    for name in "raw.pkl", "model.pt":
        assert "pickles" in cli("detect", photos, "--model", tmp_path / name, status=2).stderr
    assert not (tmp_path / "touched").exists()


def test_a_model_of_another_task_names_its_command(cli, photos):
    assert "visiontool tag" in cli("detect", photos, "--model", "coco-tag", status=2).stderr
