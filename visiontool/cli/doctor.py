"""`visiontool doctor`."""

import platform

from visiontool.cli.facts import print_rows
from visiontool.cli.options import Device, Precision

_LIBRARIES = ("visiontool", "torch", "torchvision", "openvino", "numpy", "pillow")
_WHY = {
    "int8": "the fastest on a CPU, with or without VNNI; any backbone but the two below is fp32",
    "fp16": "batched half precision is the fastest on CUDA",
    "fp32": "the full-precision reference, as asked",
}


def doctor(device: Device = "auto", precision: Precision = "auto") -> None:
    """Show the device, engine, precision and caches in use, and why."""
    from importlib.metadata import version

    from visiontool.core.files import bytes_in, cache_dir
    from visiontool.core.parallel import allowed_cores
    from visiontool.engines import choose_device, cuda_devices, open_engine
    from visiontool.nets.backbones import BACKBONES

    engine, gpus = open_engine(device, precision), cuda_devices()
    found = f"torch can use {gpus} CUDA device(s)" if gpus else "no usable CUDA device was found"
    rows = [
        ["device", f"{choose_device(device)}: {found}"],
        ["engine", engine.description],
        ["precision", f"{engine.precision}: {_WHY[engine.precision]}"],
        ["cores", f"{allowed_cores()} allowed; {engine.workers} images in flight"],
    ]
    for folder in cache_dir() / "compiled", cache_dir() / "features":
        rows.append([f"{folder.name} cache", f"{bytes_in(folder) / 1e6:,.0f} MB in {folder}"])
    for backbone in BACKBONES.values():
        rows.append([backbone.name, str(backbone.downloaded() or "downloads on first use")])
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print_rows([*rows, ["versions", f"Python {platform.python_version()}, {libraries}"]])
