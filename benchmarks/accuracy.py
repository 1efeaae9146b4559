"""The shipped models' dev figures, through `visiontool eval`: on each CPU path, and at size 416.

python benchmarks/accuracy.py DATA [PATH ...]

The path `cuda` runs only if it is named.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

# Model, task and options, data set, figure.
TRIALS = [
    ("imagenet", "classify", "imagenet", "top1"),
    ("coco-tag", "tag", "coco/boxes_dev.json", "mAP"),
    ("coco-detect", "detect", "coco/boxes_dev.json", "AP"),
    ("coco-detr", "detect", "coco/boxes_dev.json", "AP"),
    ("coco-segment", "segment", "voc-dev", "mIoU"),
    ("coco-instances", "segment --true-boxes", "coco/person_masks_dev.json", "mIoU"),
    ("coco-instances", "segment --true-boxes", "voc-dev", "mIoU"),
    ("coco-instances", "segment", "voc-dev", "AP"),
    ("coco-pose", "pose", "coco/keypoints_dev.json", "AP"),
    ("coco-pose", "pose --true-boxes", "coco/keypoints_dev.json", "AP"),
]

# Options and environment. The two caps run the kernels of a CPU without VNNI.
PATHS: dict[str, tuple[list[str], dict[str, str]]] = {
    "int8": ([], {}),
    "int8-avx2": ([], {"OV_CPU_MAX_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}),
    "fp32": (["--precision", "fp32"], {}),
    "416": (["--size", "416"], {}),
    "cuda": (["--device", "cuda"], {}),
}


def evaluate(model: str, task: str, data: Path, path: str) -> dict[str, float]:
    options, environment = PATHS[path]
    command = [sys.executable, "-m", "visiontool", "eval", *task.split(), str(data)]
    command += ["--model", model, "--device", "cpu", "--json", *options]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def main(data: Path, paths: list[str]) -> None:
    print("| Model | Data | Figure |", " | ".join(paths), "|")
    for model, task, dataset, figure in TRIALS:
        own = [p for p in paths if p == "int8" or model != "coco-detr"]  # only a yardstick
        figures = (100 * evaluate(model, task, data / dataset, path)[figure] for path in own)
        print(
            f"| {model} | {dataset} | {figure} |",
            " | ".join(f"{x:.1f}" for x in figures),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [path for path in PATHS if path != "cuda"])
