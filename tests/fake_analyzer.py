"""The whole program but its networks: findings are made up from an image's mean colour.

Red images hold a cat and green ones a dog. Run as a script, it is `visiontool` itself.
"""

import os
import time
from pathlib import Path

import numpy as np

from visiontool.core import models
from visiontool.core.masks import BACKGROUND, encode_class_map
from visiontool.core.records import Finding

LABELS = ["cat", "dog", "=<b>[bold]猫"]
KEYPOINTS = ["left_eye", "right_eye"]


def save_model(path, task, threshold=0.5):
    posed = {"keypoints": KEYPOINTS, "skeleton": [[0, 1]], "keypoint_threshold": 0.5}
    card = models.Card(task, LABELS, "none", "0", 64, threshold, **posed if task == "pose" else {})
    models.save_model(Path(path), {"model": (card, {})})
    return path


class FakeAnalyzer:
    workers, side, precision, description = 2, 100, "fp32", "a fake"
    loads = analyzed = 0

    def __init__(self, models, settings, *, single=False, engine=None):
        self.models = models
        FakeAnalyzer.loads += 1

    def analyze(self, picture):
        FakeAnalyzer.analyzed += 1
        time.sleep(float(os.environ.get("FAKE_SECONDS", 0)))
        scores = (picture.pixels.mean(axis=(0, 1)) / 255).round(4).tolist()
        present = sorted((i for i in range(3) if scores[i] > 0.5), key=lambda i: -scores[i])
        return {
            key: [
                Finding(LABELS[i], i, scores[i], **_place(model.card.task, i, picture))
                for i in present
            ]
            for key, model in self.models.items()
        }


def _place(task, index, picture):
    """Class i lies in the upper half of the image's ith quarter."""
    left, right = (picture.width * i // 4 for i in (index, index + 1))
    bottom = picture.height // 2
    box = float(left), 0.0, float(right), float(bottom)
    if task == "segment":
        class_map = np.full((picture.height, picture.width), BACKGROUND, np.int16)
        class_map[:bottom, left:right] = index
        mask, area = encode_class_map(class_map)[index]
        return {"mask": mask, "area": area}
    points = {"left_eye": (left + 4.0, 6.0, 0.9), "right_eye": (left + 8.0, 6.0, 0.1)}
    return {"detect": {"box": box}, "pose": {"box": box, "keypoints": points}}.get(task, {})


if __name__ == "__main__":
    from visiontool.cli.app import main
    from visiontool.predict import predictor

    models.WEIGHTS = Path(os.environ["FAKE_WEIGHTS"])
    predictor.Analyzer = FakeAnalyzer
    main()
