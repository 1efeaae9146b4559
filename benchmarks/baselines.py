"""What `finetune.py` compares with: the usual ways to do the same jobs."""

import random
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms.functional import normalize, to_tensor

from visiontool.core.records import Finding
from visiontool.datasets import read_dataset, read_training
from visiontool.datasets.samples import Dataset, Sample
from visiontool.engines.torch_setup import set_up_torch, training_dtype
from visiontool.nets.backbones import DETR, IMAGENET
from visiontool.nets.trunk import under
from visiontool.tasks import TASKS


def logistic_regression_map(learn: Path, score: Path) -> float:
    """On pooled fp32 ImageNet features, at whichever regularisation scores best."""
    set_up_torch()
    network = torchvision.models.resnet50().eval().to(memory_format=torch.channels_last)
    network.load_state_dict(load_file(IMAGENET.download()))
    network.fc = torch.nn.Identity()

    @torch.inference_mode()
    def pooled(sample: Sample) -> np.ndarray:
        pixels = to_tensor(Image.open(sample.path).convert("RGB").resize((224, 224)))
        return network(normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None])[
            0
        ].numpy()

    def table(path: Path) -> tuple[np.ndarray, np.ndarray]:
        dataset = read_dataset(path, "tag")
        flags = [np.isin(range(len(dataset.classes)), s.labels) for s in dataset.samples]
        return np.stack([pooled(sample) for sample in dataset.samples]), np.stack(flags)

    (x, y), (x_score, y_score) = table(learn), table(score)
    scaler = StandardScaler().fit(x)
    x, x_score = scaler.transform(x), scaler.transform(x_score)

    def mean_ap(c: float) -> float:
        fits = (LogisticRegression(C=c, max_iter=500).fit(x, column) for column in y.T)
        guesses = np.column_stack([fit.decision_function(x_score) for fit in fits])
        return float(average_precision_score(y_score, guesses))

    return max(map(mean_ap, (1e-4, 1e-3, 1e-2, 1)))


def retinanet_race(data: Path, seconds: float, goal: float) -> Iterator[tuple[float, float]]:
    """Fine-tune from DETR's ResNet. Yields the time and val AP50, at half time and at the end.

    It gets the same precision and memory settings as ours, and its validation is not timed.
    """
    set_up_torch()
    torch.manual_seed(0)
    train, val = read_training(data, "detect")
    assert val
    backbone = resnet_fpn_backbone(
        backbone_name="resnet50",
        weights=None,
        returned_layers=[2, 3, 4],
        extra_blocks=LastLevelP6P7(256, 256),
    )
    backbone.body.load_state_dict(
        under("model.backbone.conv_encoder.model.", load_file(DETR.download()))
    )
    network = RetinaNet(backbone, len(train.classes), min_size=640, max_size=640)
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], 1e-4)
    half = training_dtype(torch.device("cpu")) != torch.float32
    chance, elapsed, checks = random.Random(0), 0.0, [seconds / 2, seconds]
    for step in count(1):
        start, batch = time.perf_counter(), chance.sample(train.samples, 2)
        optimiser.param_groups[0]["lr"] = 1e-4 * min(1, step / 10)
        with torch.autocast("cpu", enabled=half):
            losses = network.train()([_pixels(s) for s in batch], [_targets(s) for s in batch])
        sum(losses.values()).backward()
        optimiser.step()
        optimiser.zero_grad()
        elapsed += time.perf_counter() - start
        if elapsed >= checks[0]:
            yield elapsed, (figure := _ap50(network, val))
            del checks[0]
            if figure >= goal or not checks:
                return


def _pixels(sample: Sample) -> torch.Tensor:
    return to_tensor(Image.open(sample.path).convert("RGB"))


def _targets(sample: Sample) -> dict[str, torch.Tensor]:
    return {
        "boxes": torch.tensor([shape.box for shape in sample.shapes]).view(-1, 4),
        "labels": torch.tensor([shape.label for shape in sample.shapes], dtype=torch.long),
    }


@torch.no_grad()
def _ap50(network: RetinaNet, val: Dataset) -> float:
    predictions = []
    for sample in val.samples:
        [found] = network.eval()([_pixels(sample)])
        rows = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
        predictions.append(
            [Finding(val.classes[i], i, score, tuple(box)) for i, score, box in rows]
        )
    return TASKS["detect"].metric(val, predictions).figures["AP50"]
