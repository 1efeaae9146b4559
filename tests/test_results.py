"""From a head's outputs to findings."""

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask

from visiontool.core.geometry import View
from visiontool.core.masks import decode_mask, encode_patch
from visiontool.core.models import Card
from visiontool.core.records import Finding
from visiontool.datasets.samples import Sample, Shape
from visiontool.nets.quantise import round_against
from visiontool.tasks import TASKS
from visiontool.tasks.calibration import calibrated, fit_calibration, uncalibrated
from visiontool.tasks.head import Example
from visiontool.tasks.instances.training import mask_in_view
from visiontool.tasks.scoring import Ranking
from visiontool.tasks.task import Query

WHOLE = View((0, 0, 320, 240), 320, 240)


def query(task, threshold=0.0, view=WHOLE, **details):
    card = Card(task, ["cow", "horse"], "", "", 320, threshold)
    return Query(card, view, 320, 240, threshold, **details)


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_is_encoded_as_pycocotools_encodes_the_whole_image(seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(1, 7, 2).tolist()
    x, y = int(rng.integers(width)), int(rng.integers(height)) * (seed % 2)
    whole = np.zeros((height, width), np.uint8, order="F")
    whole[y:, x:] = rng.random((height - y, width - x)) < 0.7
    rle, area = encode_patch(whole[y:, x:] > 0, x, y, width, height)
    assert (rle["counts"], area) == (coco_mask.encode(whole)["counts"].decode(), whole.sum())


@pytest.mark.parametrize("seed", range(5))
def test_an_objects_target_reads_back_as_its_mask(seed):
    corners = np.random.default_rng(seed).uniform(0, 1, (3, 2)) * 60 + [
        [0, 0],
        [250, 40],
        [90, 170],
    ]
    box = (*corners.min(0).tolist(), *corners.max(0).tolist())
    shape = Shape(1, box, 1, outline=[corners.ravel().tolist()])
    view = View.of_box(box, 192)
    target = mask_in_view(Example(Sample("", 320, 240), view, np.ones(2, bool), shape))
    logits = (target / 255 - 0.5) * 8
    logits[90, 90] = 4  # a speck
    subject = Finding("", 1, 0.9, box)
    [found] = TASKS["instances"].read(
        {"logits": logits}, query("instances", 0, view, subject=subject)
    )
    truth = coco_mask.frPyObjects(shape.outline, 240, 320)
    assert coco_mask.iou([found.mask], truth, [False])[0, 0] > 0.97
    assert (found.label, found.score, found.area) == ("horse", 0.9, decode_mask(found.mask).sum())


def test_an_object_keeps_only_its_likelier_name():
    boxes = np.array([[10, 10, 110, 110], [12, 10, 110, 112], [200, 10, 300, 110]], np.float32)
    outputs = {"boxes": boxes, "scores": np.array([[0.8, 0], [0, 0.7], [0, 0.6]], np.float32)}
    found = TASKS["detect"].read(outputs, query("detect", 0.5))
    assert [(f.label, f.score) for f in found] == [("cow", 0.8), ("horse", 0.6)]
    horses = TASKS["detect"].read(outputs, query("detect", 0.5, classes=np.array([False, True])))
    assert horses == found[1:]


def test_a_box_for_part_of_an_object_is_weakened():
    boxes = np.array([[10, 10, 110, 210], [10, 10, 110, 100], [40, 40, 60, 60]], np.float32)
    outputs = {"boxes": boxes, "scores": np.array([[0.8, 0], [0.7, 0], [0.6, 0]], np.float32)}
    found = TASKS["detect"].read(outputs, query("detect", 0.1))
    assert [f.score for f in found] == [0.8, 0.42, 0.6]


def test_calibration_finds_the_chance_of_being_right():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.01, 0.9, 20_000)
    right = rng.random(len(scores)) < calibrated(scores, [2.5, 0.7])
    fitted = fit_calibration(Ranking.of(zip(scores, right, strict=True), int(right.sum())))
    assert fitted == pytest.approx([2.5, 0.7], abs=0.12)
    assert uncalibrated(float(calibrated(np.array(0.3), fitted)), fitted) == pytest.approx(0.3)


@pytest.mark.parametrize(
    "guesses", [[], [(0.6, True)] * 5 + [(0.1, False)] * 5, [(0.4, False)] * 9]
)
def test_calibration_on_next_to_nothing_keeps_the_ranking(guesses):
    chances = calibrated(np.linspace(0.05, 0.95, 10), fit_calibration(Ranking.of(guesses, 5)))
    assert (np.diff(chances.round(4)) > 0).all()


def test_rounding_errors_cancel_where_inputs_are_alike():
    torch.manual_seed(0)
    weight, places = torch.randn(8, 49), torch.arange(49.0)[:, None]
    covariance = 0.98 ** torch.cdist(places, places)
    plain, informed = (round_against(weight, c) - weight for c in (torch.eye(49), covariance))
    assert (informed @ covariance * informed).sum() < 0.3 * (plain @ covariance * plain).sum()
