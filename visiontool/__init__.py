"""Classify, tag, detect, segment and find poses, over one shared ResNet."""

import os

# These libraries report usage unless told otherwise before their import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
