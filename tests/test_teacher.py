"""A trained model labels more images for a training set."""

import json
import shutil

import numpy as np
import pytest
from conftest import SAMPLES
from dataset_files import write

from visiontool.core.errors import UserError
from visiontool.datasets.shapes import rectangle
from visiontool.train.data import Source, gather
from visiontool.train.teacher import teach

CUP = (170, 20, 410, 300)


def labelled_set(folder, task, classes=("cup", "cat", "person")):
    """Three photos with a box each: two with an outline too, of which one is held out."""
    names = "rocket.jpg", "camera.png", "coffee.png"
    x1, y1, x2, y2 = CUP
    box = {"category_id": 0, "bbox": [x1, y1, x2 - x1, y2 - y1]}
    document = {
        "images": [{"id": i, "file_name": name} for i, name in enumerate(names)],
        "annotations": [
            box | {"id": i, "image_id": i, "segmentation": rectangle(CUP) * (i < 2)}
            for i in range(3)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes)],
    }
    return gather(task, [Source(write(folder / "set.json", document), SAMPLES)], None, 0.3, 0, 255)


@pytest.fixture
def unlabelled(tmp_path):
    """A cat, a broken file, and copies of the labelled photos."""
    (folder := tmp_path / "more").mkdir()
    for name in "chelsea.png", "rocket.jpg", "camera.png", "coffee.png":
        shutil.copy(SAMPLES / name, folder / f"copy of {name}")
    write(folder / "broken.jpg", "not a photo")
    return folder


def test_a_detector_labels_new_images_with_soft_scores(tmp_path, unlabelled):
    data = labelled_set(tmp_path, "detect")
    taught = teach("detect", data, "coco-detr", unlabelled, "cpu")
    assert taught.val == data.val and taught.train.samples[:-1] == data.train.samples
    cat = taught.train.samples[-1]
    assert cat.path.name == "copy of chelsea.png" and cat.shapes[0].label == 1
    assert 0.5 < cat.chances[1] == cat.shapes[0].score < 1
    assert json.dumps(taught.facts).endswith('"teacher": "coco-detr", "model_labelled_images": 1}')
    assert teach("detect", data, "coco-detr", unlabelled, "cpu").train.samples[-1] == cat


def test_a_class_that_the_teacher_lacks_is_never_taught_as_absent(tmp_path, unlabelled):
    classes = "cup", "cat", "rocket"
    with pytest.raises(UserError, match="cannot teach rocket"):
        teach("detect", labelled_set(tmp_path, "detect", classes), "coco-detr", unlabelled, "cpu")
    taught = teach("tag", labelled_set(tmp_path, "tag", classes), "coco-detr", unlabelled, "cpu")
    assert taught.labelled[unlabelled / "copy of chelsea.png"].tolist() == [True, True, False]


def test_the_instance_model_masks_what_has_only_a_box(tmp_path):
    taught = teach("segment", labelled_set(tmp_path, "segment"), "coco-instances", None, "cpu")
    [coffee] = [sample for sample in taught.train.samples if sample.path.name == "coffee.png"]
    cup = coffee.class_map() == 0
    assert cup[150, 290] and not cup[24, 174]
    assert 0.5 < cup.sum() / np.prod(np.subtract(CUP[2:], CUP[:2])) < 0.97


def test_wrong_teachers_are_refused(cli, tmp_path, unlabelled):
    with pytest.raises(UserError, match="must be a tag or detect model"):
        teach("tag", labelled_set(tmp_path, "tag"), "coco-pose", unlabelled, "cpu")
    options = "-o", tmp_path / "m", "--unlabelled", unlabelled
    assert "add --teacher" in cli("train", "tag", tmp_path, *options, status=2).stderr
