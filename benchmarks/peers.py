"""`visiontool run` on a folder, beside torchvision's ResNet-50 models for the same five jobs.

    python benchmarks/peers.py PHOTOS [ROUNDS]

Ours is the whole command, start-up and JSON lines included. Theirs is decoding and the networks
alone, warm, channels-last, with random weights, on a sample of the same photos.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image, ImageOps
from torchvision import models
from torchvision.transforms import functional as transforms

from visiontool.core.parallel import allowed_cores

SIZE, CLASSIFY_SIZE, PEOPLE, SAMPLE = 640, 224, 3, 6


def torchvision_five() -> Callable[[Path], None]:
    bare = {"weights": None, "weights_backbone": None}
    sized = bare | {"min_size": SIZE, "max_size": SIZE}
    networks = [
        models.resnet50(),
        models.resnet50(num_classes=80),
        models.detection.retinanet_resnet50_fpn(**sized),
        models.segmentation.fcn_resnet50(**bare),
        models.detection.keypointrcnn_resnet50_fpn(
            **sized, box_score_thresh=0, box_detections_per_img=PEOPLE
        ),
    ]
    classify, tag, detect, segment, pose = (
        network.eval().to(memory_format=torch.channels_last) for network in networks
    )

    @torch.inference_mode()
    def answer(path: Path) -> None:
        photo = Image.open(path).convert("RGB")
        pixels = transforms.to_tensor(ImageOps.contain(photo, (SIZE, SIZE)))
        small = transforms.center_crop(transforms.resize(photo, CLASSIFY_SIZE), [CLASSIFY_SIZE])
        classify(transforms.to_tensor(small)[None]).softmax(1).topk(5)
        tag(pixels[None]).sigmoid()
        detect([pixels])
        segment(pixels[None])["out"].argmax(1)
        assert len(pose([pixels])[0]["keypoints"]) == PEOPLE

    return answer


def ours(folder: Path) -> int:
    command = [sys.executable, "-m", "visiontool", "run", str(folder), "--device", "cpu"]
    return subprocess.run(command, capture_output=True, check=True).stdout.count(b"\n")


def main(folder: Path, rounds: int) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(allowed_cores())
    photos = sorted(folder.glob("*.jpg"))
    sample, theirs = photos[:: len(photos) // SAMPLE + 1], torchvision_five()
    theirs(sample[0])
    ours(sample[0])  # compiles, if this is the first run
    ratios = []
    for _ in range(rounds):
        start = time.perf_counter()
        our_rate = ours(folder) / (time.perf_counter() - start)
        start = time.perf_counter()
        for path in sample:
            theirs(path)
        their_rate = len(sample) / (time.perf_counter() - start)
        ratios.append(our_rate / their_rate)
        print(
            f"images a second: visiontool {our_rate:.2f}, torchvision {their_rate:.3f}", flush=True
        )
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    print(f"{statistics.median(ratios):.1f}x ({spread}) on {allowed_cores()} cores")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
