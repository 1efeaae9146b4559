"""Keypoint names, and which are each other's mirror image."""

from collections.abc import Sequence

from visiontool.core.labels import words_of

_PAIRED = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
COCO_KEYPOINTS = ["nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right"))]

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def flip_order_of(names: Sequence[str]) -> list[int] | None:
    """Pair names such as `left_eye`, `LeftEye` or `L Eye`. None without a full set of pairs."""
    words = list(map(words_of, names))
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in name) for name in words]
    if mirrored == words or len(set(words)) < len(words) or set(mirrored) != set(words):
        return None
    return [words.index(name) for name in mirrored]


def distinct_keypoints(names: Sequence[object]) -> list[str]:
    """Records list keypoints by name, so repeats such as four times `corner` get numbers."""
    texts = list(map(str, names))
    return [f"{name} {i}" if texts.count(name) > 1 else name for i, name in enumerate(texts)]


def numbered_keypoints(count: int, classes: Sequence[str]) -> list[str]:
    """Names for a set that gives none. A person with 17 keypoints has COCO's."""
    if count == len(COCO_KEYPOINTS) and [name.lower() for name in classes] == ["person"]:
        return list(COCO_KEYPOINTS)
    return [str(number) for number in range(count)]
