"""Process-wide settings for running torch on this machine."""

import torch

from visiontool.core.memory import keep_freed_memory
from visiontool.core.parallel import allowed_cores


def set_up_torch() -> None:
    torch.set_num_threads(allowed_cores())
    keep_freed_memory()
    # cuDNN compiles its attention for each new shape, and is no faster on so few tokens.
    torch.backends.cuda.enable_cudnn_sdp(False)


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
