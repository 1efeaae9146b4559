"""What is written is read back the same."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from dataset_files import HEIGHT, WIDTH, boxes, coco_set
from pycocotools import mask as coco_mask

from visiontool.core.masks import as_text
from visiontool.datasets import read_dataset
from visiontool.datasets.convert import write_dataset
from visiontool.datasets.samples import Sample, Shape
from visiontool.datasets.writing import coco_annotation, voc_text, yolo_text

NAMES = ["<b>猫</b> & co", "no", "=1+1"]


def converted(file, target, task):
    original = read_dataset(file, task)
    write_dataset({"all": original}, file, target, file.parent / target, overwrite=False)
    return original, read_dataset(file.parent / target, task)


@pytest.mark.parametrize("target", ["coco", "yolo", "voc"])
def test_boxes(tmp_path, target):
    random = np.random.default_rng(0)
    annotations = [
        {"bbox": random.uniform(1, 23, 4).round(2).tolist(), "category_id": n % 3, "image_id": 1}
        for n in range(30)
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(NAMES)]
    file = coco_set(tmp_path, annotations, names=["é [1].jpg", "empty.png"], categories=categories)
    original, copy = converted(file, target, "detect")
    assert (copy.classes, boxes(copy)) == (NAMES, boxes(original))


@pytest.mark.parametrize("target", ["coco", "yolo"])
def test_masks_in_parts(tmp_path, target):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[:9, :7] = pixels[5:20, 3:12] = pixels[30:, 50:] = pixels[40, 20] = 1
    file = coco_set(tmp_path, [{"segmentation": as_text(coco_mask.encode(pixels))}])
    _, copy = converted(file, target, "segment")
    assert ((copy.samples[0].class_map() == 0) == pixels).all()


@pytest.mark.parametrize("target", ["coco", "yolo"])
def test_keypoints(tmp_path, target):
    category = {"id": 1, "name": "cat", "keypoints": ["left_ear", "right_ear", "tail"]}
    annotation = {"bbox": [1, 2, 30, 30], "keypoints": [5, 6, 2, 0, 0, 0, 20, 21, 1]}
    file = coco_set(tmp_path, [annotation], categories=[category])
    _, copy = converted(file, target, "pose")
    assert (copy.keypoints, copy.flip_order) == (category["keypoints"], [1, 0, 2])
    points = copy.samples[0].shapes[0].keypoints.ravel()
    assert points == pytest.approx(annotation["keypoints"], abs=1e-3)


def test_a_prediction_in_each_format():
    shape = Shape(0, (16, 12, 48, 36.5), 784, score=0.9)
    sample = Sample(Path("a\x01.jpg"), WIDTH, HEIGHT, shapes=(shape,))
    assert yolo_text(sample) == "0 0.5 0.505208 0.5 0.510417\n"
    assert (
        coco_annotation(shape, 1, 2, 3).items()
        >= {"bbox": [16, 12, 32, 24.5], "score": 0.9}.items()
    )
    item = ElementTree.fromstring(voc_text(sample, ["cat"])).find("object")
    assert [corner.text for corner in item.find("bndbox")] == ["16", "12", "48", "36.5"]
    assert item.findtext("score") == "0.9"
