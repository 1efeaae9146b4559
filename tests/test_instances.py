"""Masks of single objects: the data sets that hold them, and their metric."""

import json

import numpy as np
import pytest
from dataset_files import HEIGHT, WIDTH, coco_set, photo, save, write
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from visiontool.core.errors import UserError
from visiontool.datasets import read_dataset
from visiontool.datasets.findings import findings_of
from visiontool.datasets.shapes import mask_of
from visiontool.tasks import TASKS


def boxes(dataset):
    return sorted((dataset.classes[s.label], s.box) for s in dataset.samples[0].shapes)


@pytest.fixture
def masks(tmp_path):
    """Two cats that touch, and a dog apart."""
    classes = np.zeros((HEIGHT, WIDTH), np.uint8)
    classes[5:20, 5:30], classes[30:40, 40:60] = 1, 2
    photo(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.png", classes)
    write(tmp_path / "classes.txt", "background\ncat\ndog")
    return tmp_path, classes


def test_without_object_masks_each_region_is_an_object(masks):
    expected = [("cat", (5, 5, 30, 20)), ("dog", (40, 30, 60, 40))]
    assert boxes(read_dataset(masks[0], "instances")) == expected


def test_object_masks_tell_apart_objects_that_touch(masks):
    folder, numbers = masks
    numbers[5:20, 15:30] = 7
    save(folder / "objects/a.png", numbers)
    dataset = read_dataset(folder, "instances")
    assert boxes(dataset)[:2] == [("cat", (5, 5, 15, 20)), ("cat", (15, 5, 30, 20))]
    truth = findings_of(dataset, dataset.samples[0], "instances")
    figures = TASKS["instances"].metric(dataset, [truth]).figures
    assert figures["AP"] == figures["mIoU"] == 1
    assert TASKS["instances"].metric(dataset, [[]]).figures["mIoU"] == 0

    save(folder / "objects/a.png", numbers[1:])
    with pytest.raises(UserError, match=r"objects/a\.png: it is not of the size"):
        read_dataset(folder, "instances")


def test_a_white_mask_with_a_trace_of_colour_is_read(tmp_path):
    mask = np.zeros((HEIGHT, WIDTH, 3), int)
    mask[10:30, 10:40] = 255
    mask[9:11] += np.random.default_rng(0).integers(-9, 9, (2, WIDTH, 3))
    photo(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.png", mask.clip(0, 255).astype(np.uint8))
    assert boxes(read_dataset(tmp_path, "instances")) == [("object", (10, 10, 40, 30))]


def test_eval_gives_the_mask_ap_of_pycocotools(cli, tmp_path):
    rng = np.random.default_rng(0)
    triangles = rng.uniform(0, 24, (12, 1, 2)) + np.array([[0, 0], [22, 3], [6, 21]])
    annotations = [{"segmentation": [t.ravel().tolist()], "iscrowd": 0} for t in triangles]
    data = coco_set(tmp_path, annotations)
    shapes = read_dataset(data, "instances").samples[0].shapes
    moved = triangles + rng.normal(size=triangles.shape)
    results = [
        {"image_id": 1, "category_id": 1, "score": rng.random()}
        | {"segmentation": mask_of([triangle.ravel().tolist()], (WIDTH, HEIGHT))}
        for triangle in moved
    ]
    file = write(tmp_path / "results.json", results)
    ours = cli("eval", "segment", data, "--instances", "--predictions", file, "--json").stdout

    truth = COCO(data)
    truth.dataset["info"] = {}
    for annotation, shape in zip(truth.anns.values(), shapes, strict=True):
        annotation["area"] = shape.area
    theirs = COCOeval(truth, truth.loadRes(str(file)), "segm")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.1 < theirs.stats[0] < 0.9
    assert json.loads(ours)["AP"] == pytest.approx(theirs.stats[0])
