"""torchvision's ResNet-50 models for the five tasks, on a folder, to JSON lines."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from pycocotools import mask
from torchvision import models
from torchvision.transforms import functional as transforms
from untrained import BARE, SIZE, keypoint_rcnn, retinanet, rows, tamed

from visiontool.engines.torch_setup import set_up_torch

CLASSIFY_SIZE, CLASSES_PRESENT = 224, 3


def best(scores: torch.Tensor, count: int) -> list[dict]:
    top = scores[0].topk(count)
    return rows(label=top.indices, score=top.values)


def masks(logits: torch.Tensor) -> list[dict]:
    classes = logits[0].max(0).indices.numpy()
    largest = np.bincount(classes.ravel()).argsort()[-CLASSES_PRESENT:].tolist()
    encoded = {i: mask.encode(np.asfortranarray(classes == i)) for i in largest}
    return [{"label": i, "counts": rle["counts"].decode()} for i, rle in encoded.items()]


@torch.inference_mode()
def main(folder: Path) -> None:
    set_up_torch()  # the threads and the allocator's settings that visiontool gives torch
    torch.manual_seed(0)
    networks = [
        tamed(models.resnet50()),
        tamed(models.resnet50(num_classes=80)),
        retinanet(),
        tamed(models.segmentation.fcn_resnet50(**BARE)),
        keypoint_rcnn(),
    ]
    classify, tag, detect, segment, pose = (
        network.to(memory_format=torch.channels_last) for network in networks
    )
    for path in sorted(folder.iterdir()):
        photo = Image.open(path).convert("RGB")
        pixels = transforms.to_tensor(ImageOps.contain(photo, (SIZE, SIZE)))
        small = transforms.center_crop(transforms.resize(photo, CLASSIFY_SIZE), [CLASSIFY_SIZE])
        record = {
            "path": str(path),
            "classify": best(classify(transforms.to_tensor(small)[None]).softmax(1), 5),
            "tag": best(tag(pixels[None]).sigmoid(), CLASSES_PRESENT),
            "detect": rows(**detect([pixels])[0]),
            "segment": masks(segment(pixels[None])["out"]),
            "pose": rows(**pose([pixels])[0]),
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
