"""Build YOLO26's models from their yaml, and export them to OpenVINO. Run by ../yolo.py."""

import sys
from pathlib import Path

import torch
from torch import nn
from ultralytics import YOLO

# Its OpenVINO export needs these two, which torch 2.16 has but no longer offers.
torch.jit.trace, torch.jit.freeze = torch.jit._trace.trace, torch.jit._freeze.freeze


def build(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    # Untrained, the signal fades with each layer, into denormal numbers that a CPU is slow on.
    for layer in model.model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.bias)
    if model.task == "segment":  # a solid mask has one outline to trace, where noise has hundreds
        for coefficients in model.model.model[-1].one2one_cv4:
            nn.init.ones_(coefficients[-1].bias)
    model.save(folder / f"{name}.pt")
    # Its quickest form: a fixed shape, and that of the photos, so that none is padded.
    shape = {"imgsz": 224} if model.task == "classify" else {"imgsz": (480, 640), "nms": False}
    YOLO(folder / f"{name}.pt").export(format="openvino", device="cpu", **shape)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    for scale in "ns":
        for suffix in "", "-seg", "-pose", "-cls":
            build(f"yolo26{scale}{suffix}", Path(sys.argv[1]))
