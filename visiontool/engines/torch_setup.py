"""Process-wide settings for running torch on this machine."""

import ctypes
import gc
import platform

import torch

from visiontool.core.parallel import allowed_cores

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def set_up_torch() -> None:
    torch.set_num_threads(allowed_cores())
    # glibc hands each large tensor back to the kernel, only to fault it in again the next step.
    if _GLIBC:
        for threshold in -1, -3:  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            _GLIBC.mallopt(threshold, 2**30)


def release_memory() -> None:
    """Give back what tracing a network leaves, or a first run's conversions would add up."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
