"""More skeletons for coco-pose to learn from, as COCO files. The Makefile shows their use.

    python recipes/people.py DATA MODEL OUT

voc.json, duts.json and flickr.json are model-labelled: MODEL looks at each person four times, which
places keypoints better than it can in one look. lspet.json has that set's own limbs, and
model-labelled faces. val.json is the part of COCO's that validates.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from visiontool import Predictor
from visiontool.core.console import track
from visiontool.core.geometry import centred
from visiontool.core.images import Picture, read_picture
from visiontool.core.models import load_model
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Box
from visiontool.datasets import hold_out, read_dataset
from visiontool.datasets.convert import coco_text
from visiontool.datasets.keypoints import COCO_KEYPOINTS, flip_order_of
from visiontool.datasets.samples import Dataset, Sample, Shape
from visiontool.datasets.shapes import area_of
from visiontool.engines import open_engine
from visiontool.predict.passes import Pass
from visiontool.tasks.pose.metric import keypoint_sigmas

ZOOMS = (1.0, 0.88)  # each is seen plain and mirrored
AGREEING = 3 * keypoint_sigmas(COCO_KEYPOINTS, None) * math.sqrt(0.53)  # of a box's side
LEAST_SIDE = 48  # pixels: a smaller person would get guesses
LEAST_CERTAINTY, LEAST_CLARITY = 0.3, 0.45  # of a keypoint, and of a skeleton
FACE = slice(5)
LSPET_LIMBS, LSPET_NECK, LSPET_CROWN = [9, 8, 10, 7, 11, 6, 3, 2, 4, 1, 5, 0], 12, 13
LEAST_JOINTS = 11  # of LSPET's 14: they must span the person, as it has no boxes


class Labeller:
    def __init__(self, model: str) -> None:
        engine, loaded = open_engine(), load_model(model)
        self.crops, self.workers = Pass(engine, [loaded], loaded.card.size), engine.workers

    def look(
        self, picture: Picture, box: Box, zooms: Sequence[float] = ZOOMS, angle: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each keypoint's place, certainty and visibility, from the looks that agree on it."""
        plain = self.crops.frame(box, self.crops.size)
        x1, y1, x2, y2 = plain.region
        regions = [centred(box, (x2 - x1) * zoom, (y2 - y1) * zoom) for zoom in zooms]
        views = [
            replace(plain, region=region, flipped=flipped, angle=angle)
            for region in regions
            for flipped in (False, True)
        ]
        looks, answers = [], self.crops.runner([view.render(picture) for view in views])
        for view, seen in zip(views, answers, strict=True):
            columns = view.points_to_image(seen["0.points"]), seen["0.certainty"], seen["0.visible"]
            rows = np.column_stack(columns)
            looks.append(rows[flip_order_of(COCO_KEYPOINTS)] if view.flipped else rows)
        points, certainty, visible = np.split(np.stack(looks), [2, 3], axis=2)
        gaps = ((points[:, None] - points) ** 2).sum(3) / (area_of(box) * AGREEING**2)
        support = np.exp(-gaps / 2) * certainty[..., 0]  # of each look (axis 0) by each (axis 1)
        votes = support * certainty[..., 0]
        best = votes.sum(1).argmax(0)[None, None]
        support, votes = (np.take_along_axis(x, best, 0)[0] for x in (support, votes))
        places = (votes[..., None] * points).sum(0) / votes.sum(0)[:, None]
        return places, support.mean(0), visible.mean(0)[:, 0]

    def in_boxes(self, path: Path, boxes: Iterable[Box]) -> Sample:
        picture, shapes = read_picture(path), []
        for box in (box for box in boxes if area_of(box) >= LEAST_SIDE**2):
            places, certainty, visible = self.look(picture, box)
            shown = (visible > 0.5) & (certainty > LEAST_CERTAINTY)
            if shown.any() and np.average(certainty, weights=visible) > LEAST_CLARITY:
                shapes.append(person(box, places, shown))
        return Sample(path, picture.width, picture.height, (0,), tuple(shapes))

    def with_face(self, path: Path, joints: np.ndarray) -> Sample:
        """The model sees the head upright, and is believed where it puts a keypoint on it."""
        picture, points, marked = read_picture(path), joints[:, :2] - 0.5, joints[:, 2] > 0
        size = picture.width, picture.height
        marked &= ((points > 0) & (points < size)).all(1)
        if marked.sum() < LEAST_JOINTS or not marked[[LSPET_NECK, LSPET_CROWN]].all():
            return Sample(path, *size)
        low, high = points[marked].min(0), points[marked].max(0)
        margin = 0.08 * (high - low).max()
        box = (*(low - margin).clip(0).tolist(), *(high + margin).clip(0, size).tolist())
        neck, crown = points[[LSPET_NECK, LSPET_CROWN]]
        right, down = crown - neck
        places, certainty, visible = self.look(picture, box, [1.0], -math.atan2(right, -down))
        on_head = np.hypot(*(places - (neck + crown) / 2).T) < 0.7 * math.hypot(right, down)
        face = on_head & (visible > 0.5) & (certainty > LEAST_CERTAINTY)
        places = np.concatenate([places[FACE], points[LSPET_LIMBS]])
        shown = np.concatenate([face[FACE], marked[LSPET_LIMBS]])
        return Sample(path, *size, (0,), (person(box, places, shown),))

    def each(self, jobs: Sequence[Callable[[], Sample]], name: str) -> Iterable[Sample]:
        return track(ordered_map(lambda job: job(), jobs, self.workers), name, len(jobs))


def person(box: Box, places: np.ndarray, shown: np.ndarray) -> Shape:
    keypoints = np.column_stack([places.round(1), np.full(len(places), 2)]) * shown[:, None]
    return Shape(0, box, area_of(box), keypoints=keypoints)


def lspet(labeller: Labeller, data: Path) -> list[Callable[[], Sample]]:
    joints = loadmat(data / "lspet/joints.mat")["joints"].transpose(2, 0, 1)
    paths = sorted((data / "lspet/images").glob("*.jpg"))
    return [partial(labeller.with_face, *pair) for pair in zip(paths, joints, strict=True)]


def voc(labeller: Labeller, data: Path) -> list[Callable[[], Sample]]:
    dataset = read_dataset(data / "voc", "detect", split="all")
    label = dataset.classes.index("person")
    return [
        partial(labeller.in_boxes, sample.path, boxes)
        for sample in dataset.samples
        if (boxes := [s.box for s in sample.shapes if s.label == label and not s.difficult])
    ]


def found_in(labeller: Labeller, folder: Path) -> list[Callable[[], Sample]]:
    """The people of these sets are large, or the photos small, so a small size finds them."""
    detector = Predictor("detect", classes=["person"], size=288, threshold=0.75)
    return [
        partial(labeller.in_boxes, Path(record.path), [found.box for found in record["detect"]])
        for record in detector.stream(folder)
        if record["detect"]
    ]


def duts(labeller: Labeller, data: Path) -> list[Callable[[], Sample]]:
    return found_in(labeller, data / "duts/DUTS-TR/DUTS-TR-Image")


def flickr(labeller: Labeller, data: Path) -> list[Callable[[], Sample]]:
    return found_in(labeller, data / "flickr")


def write(path: Path, samples: Iterable[Sample], like: Dataset) -> None:
    kept = [sample for sample in samples if sample.shapes]
    path.write_text(coco_text(replace(like, samples=kept), [sample.path.name for sample in kept]))
    people = sum(len(sample.shapes) for sample in kept)
    print(f"{path}: {people:,} people in {len(kept):,} photos", flush=True)


def main(data: Path, model: str, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    coco = read_dataset(data / "coco/keypoints_train.json", "pose", images=data / "coco/train")
    labeller = Labeller(model)
    for source in voc, lspet, duts, flickr:
        name = source.__name__
        write(out / f"{name}.json", labeller.each(source(labeller, data), name), coco)
    write(out / "val.json", hold_out(coco, 0.04, 0)[1].samples, coco)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
