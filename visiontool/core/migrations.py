"""Cards of earlier model formats, as today's."""

from typing import Any

# Format 1 did not say which maps a head reads: its task implied them.
_CHANNELS = {"c2": 24, "c3": 128, "c4": 256, "c5": 512, "encoder": 256, "pooled": 2048}
_LEVELS = {
    "classify": ["pooled"],
    "tag": ["c5", "encoder"],
    "detect": ["c3", "c4", "c5", "encoder"],
    "segment": ["c2", "c3", "c4", "c5", "encoder"],
    "pose": ["c3", "c4", "c5"],
}


def upgraded(card: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        levels = _LEVELS[card["task"]] if card["backbone"] == "detr-resnet50" else ["pooled"]
        card = card | {"maps": {level: _CHANNELS[level] for level in levels}}
    return card
