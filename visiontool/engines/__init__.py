"""Two engines for one network, and the choice between them."""

import ctypes
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.engines.network import Engine

PRECISIONS = {"cpu": ("int8", "fp32"), "cuda": ("fp16", "fp32")}  # the fastest first


def cuda_devices() -> int:
    """How many GPUs torch can use. It is not asked, as importing it takes seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count, offered = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return 0
    driver.cuDriverGetVersion(ctypes.byref(offered))
    torch = find_spec("torch")
    assert torch and torch.origin
    needed = runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    # A driver runs any build of its own major version, or of an earlier one.
    return count.value if needed and int(needed.split(".")[0]) <= offered.value // 1000 else 0


def is_served(device: str) -> bool:
    """Whether its engine has a process of its own, which others can share."""
    return device != "cpu" and sys.platform == "linux"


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
    here: bool = False,
) -> Engine:
    """The fastest engine that meets the request.

    `single`: only one image will come. `here`: in this process, which has the GPU open.
    """
    device = choose_device(device)
    offered = PRECISIONS[device.partition(":")[0]]
    precision = offered[0] if precision == "auto" else precision
    if precision not in offered:
        raise UserError(f"On {device}, --precision must be auto, {' or '.join(offered)}.")
    if precision == "int8":
        from visiontool.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(single)
    if is_served(device) and not here:
        from visiontool.engines.served import ServedEngine

        return ServedEngine(device, precision, batch_size)
    from visiontool.engines.torch_engine import TorchEngine

    return TorchEngine(device, precision, batch_size)
