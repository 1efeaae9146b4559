"""Two engines for one network, and the choice between them."""

import ctypes
import re
import sys

from visiontool.core.errors import UserError
from visiontool.engines.network import Engine

PRECISIONS = {"cpu": ("int8", "fp32"), "cuda": ("fp16", "fp32")}  # the fastest first


def cuda_devices() -> int:
    """How many GPUs torch can use. The driver is asked first, as importing torch takes seconds."""
    try:
        if ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0):
            return 0
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(device: str) -> str:
    if device == "auto":
        return "cuda" if cuda_devices() else "cpu"
    if not (match := re.fullmatch(r"cpu|cuda(?::(0|[1-9]\d*))?", device)):
        raise UserError(f"--device must be auto, cpu, cuda or cuda:N, not {device}.")
    if device != "cpu" and int(match[1] or 0) >= (count := cuda_devices()):
        raise UserError(
            f"There is no {device}: torch finds {count} CUDA devices. Try --device cpu."
        )
    return device


def open_engine(
    device: str = "auto",
    precision: str = "auto",
    batch_size: int | None = None,
    single: bool = False,
) -> Engine:
    """The fastest engine that meets the request. `single`: only one image will come."""
    device = choose_device(device)
    offered = PRECISIONS[device.partition(":")[0]]
    precision = offered[0] if precision == "auto" else precision
    if precision not in offered:
        raise UserError(f"On {device}, --precision must be auto, {' or '.join(offered)}.")
    if precision == "int8":
        from visiontool.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(single)
    from visiontool.engines.torch_engine import TorchEngine

    return TorchEngine(device, precision, batch_size)
