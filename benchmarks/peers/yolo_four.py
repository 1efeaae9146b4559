"""Four YOLO26 models on a folder, decoding each photo once, to JSON lines. Run by ../yolo.py."""

import json
import os
import sys
from pathlib import Path

import cv2
from ultralytics import YOLO
from ultralytics.utils import torch_utils

# With random weights, a threshold passes nothing or thousands. The NMS-free head does the same
# work whatever the scores, so these give as many findings as an ordinary photo has.
OBJECTS = {"nms": False, "conf": 0.0, "max_det": 7}
TASKS = {
    "detect": ("", OBJECTS),
    "segment": ("-seg", OBJECTS),
    "pose": ("-pose", OBJECTS | {"max_det": 3}),
    "classify": ("-cls", {"imgsz": 224}),
}


def main(models: str, scale: str, engine: str, folder: str) -> None:
    torch_utils.NUM_THREADS = int(os.environ["OMP_NUM_THREADS"])  # it would leave a core idle
    ending = ".pt" if engine == "torch" else "_openvino_model"
    loaded = {
        task: (YOLO(Path(models, f"yolo26{scale}{suffix}{ending}"), task), options)
        for task, (suffix, options) in TASKS.items()
    }
    for path in sorted(Path(folder).iterdir()):
        pixels, record = cv2.imread(path), {"path": str(path)}
        for task, (model, options) in loaded.items():
            [result] = model.predict(pixels, device="cpu", verbose=False, **options)
            record[task] = result.summary()
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
