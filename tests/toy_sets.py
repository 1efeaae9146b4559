"""A data set that any of the five tasks can learn in seconds: red discs and blue bars on grass."""

import json
import math

import cv2
import numpy as np
import skimage.data

WIDTH, HEIGHT = 160, 128
CLASSES = ["disc", "bar"]


def _disc(pixels, x, y, _):
    outline = cv2.ellipse2Poly((x, y), (20, 20), 0, 0, 360, 20)
    cv2.fillPoly(pixels, [outline], (220, 30, 30))
    return outline, {}


def _bar(pixels, x, y, rng):
    angle = rng.uniform(1.0, 2.1)
    tip = np.array([math.cos(angle), math.sin(angle)]) * 26
    outline = cv2.boxPoints(((x, y), (64, 18), math.degrees(angle))).astype(np.int32)
    cv2.fillPoly(pixels, [outline], (30, 30, 220))
    head, tail = np.rint(np.outer([-1, 1], tip) + np.array([x, y])).tolist()
    cv2.circle(pixels, tuple(map(int, head)), 7, (255, 255, 0), -1)
    return outline, {"keypoints": [*head, 2, *tail, 2], "num_keypoints": 2}


def write_toys(folder, count=40):
    """Writes objects.json over images/, and the same pictures by class under kinds/."""
    rng, grass = np.random.default_rng(0), skimage.data.grass()
    images, annotations = [], []
    for i in range(count):
        top, left = rng.integers(300, size=2)
        pixels = np.dstack([grass[top : top + HEIGHT, left : left + WIDTH]] * 3)
        x, y = int(rng.integers(36, WIDTH - 36)), int(rng.integers(36, HEIGHT - 36))
        outline, extras = (_disc, _bar)[i % 2](pixels, x, y, rng)
        for place in folder / "images", folder / "kinds" / CLASSES[i % 2]:
            place.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(place / f"{i}.png"), pixels[..., ::-1])
        images.append({"id": i, "file_name": f"{i}.png", "width": WIDTH, "height": HEIGHT})
        shape = {"bbox": cv2.boundingRect(outline), "segmentation": [outline.ravel().tolist()]}
        annotations.append({"id": i, "image_id": i, "category_id": i % 2} | shape | extras)
    categories = [
        {"id": 0, "name": "disc"},
        {"id": 1, "name": "bar", "keypoints": ["head", "tail"], "skeleton": [[1, 2]]},
    ]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "objects.json").write_text(json.dumps(document))
    return folder
