"""Writes the shipped files that need no training. See the Makefile for its use.

They are each backbone's calibration, and the cards of the two models whose heads were published
with their backbone.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file
from torchvision.models import ResNet50_Weights
from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

from visiontool.core.geometry import View
from visiontool.core.images import read_picture
from visiontool.core.models import WEIGHTS, Card, load_model, save_model
from visiontool.datasets import read_dataset
from visiontool.evaluate.runner import try_model
from visiontool.nets.backbones import DETR, IMAGENET, Backbone
from visiontool.nets.decoder import CATEGORY_IDS
from visiontool.nets.trunk import Trunk
from visiontool.predict.analyzer import Settings
from visiontool.tasks import TASKS
from visiontool.train.calibrate import fit_projections, measure_ranges

PHOTOS = 160
# Most of int8's noise in DETR's trunk comes from its first layers, whose peaks only the hardest
# edges reach. A finer step there gains more than the clipping loses. Not so for ImageNet's weights.
EARLY_LAYERS, EARLY_SHARE = ("resnet.stemmed.", "resnet.stages.c2."), 0.75


def calibrate(backbone: Backbone, folder: Path) -> None:
    photos = []
    for path in random.Random(0).sample(sorted(folder.glob("*.jpg")), PHOTOS):
        picture = read_picture(path)
        whole = 0, 0, picture.width, picture.height
        view = View.of_region(whole, 512) if backbone.projected else View.of_centre(whole, 224)
        photos.append(torch.tensor(view.render(picture))[None])
    torch.manual_seed(0)
    trunk = Trunk(backbone, decoding="objects" in backbone.maps).eval()
    fit_projections(trunk, photos)
    measure_ranges(trunk, photos, list(backbone.maps))
    state = trunk.state_dict() | dict(trunk.named_buffers())
    ranges = {name: x for name, x in state.items() if name.endswith((".peak", ".mean"))}
    for name, peak in ranges.items():
        if backbone is DETR and name.startswith(EARLY_LAYERS) and name.endswith(".peak"):
            peak *= EARLY_SHARE
    projections = {name: x.half() for name, x in state.items() if name.startswith("projections")}
    backbone.calibration.parent.mkdir(exist_ok=True)
    save_file(ranges | projections, backbone.calibration)


def write_card(name: str, task: str, labels: list[str], backbone: Backbone, size: int) -> None:
    training = {"data": [backbone.repository], "recipe": "as published"}
    card = Card(task, labels, backbone.name, backbone.revision, size, 0.0, True, training=training)
    level = "objects" if task == "detect" else "pooled"
    card = replace(card, maps={level: backbone.maps[level]})
    save_model(WEIGHTS / f"{name}.safetensors", {"model": (card, {})})


def choose_threshold(name: str, data: Path) -> None:
    model = load_model(name)
    task, path = TASKS[model.card.task], model.path
    trial = try_model(model, read_dataset(data, task.name), Settings())
    chosen = task.recipe.thresholds(trial.dataset, trial.predictions, trial.score())
    save_model(path, {"model": (replace(model.card, threshold=chosen["threshold"]), {})})


def main(photos: Path, boxes: Path) -> None:
    for backbone in DETR, IMAGENET:
        if not backbone.calibration.exists():
            calibrate(backbone, photos)
    imagenet = ResNet50_Weights.IMAGENET1K_V1.meta["categories"]
    coco = [RetinaNet_ResNet50_FPN_Weights.COCO_V1.meta["categories"][i] for i in CATEGORY_IDS]
    write_card("imagenet", "classify", imagenet, IMAGENET, 224)
    write_card("coco-detr", "detect", coco, DETR, 640)
    choose_threshold("coco-detr", boxes)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
