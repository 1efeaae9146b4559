"""Classify, tag, detect, segment and find poses, over one shared ResNet."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from visiontool.core.errors import ImageError, UserError
    from visiontool.core.records import Finding, Record
    from visiontool.predict.predictor import Predictor

__all__ = ["Finding", "ImageError", "Predictor", "Record", "UserError"]

# These libraries report usage unless told otherwise before their import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # a failed download gets one line, not twelve

_MODULES = {
    "Finding": "core.records",
    "ImageError": "core.errors",
    "Predictor": "predict.predictor",
    "Record": "core.records",
    "UserError": "core.errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `visiontool --help` does not wait for NumPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
