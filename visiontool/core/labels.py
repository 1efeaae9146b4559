"""Class names: matching them between models and data sets, and suggesting the nearest."""

import difflib
import re
from collections.abc import Iterable, Sequence

# Pascal VOC's names for classes that COCO has too.
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def _plain(name: str) -> str:
    squeezed = re.sub(r"[\s_]", "", name).casefold()
    return _SYNONYMS.get(squeezed, squeezed)


def words_of(name: str) -> tuple[str, ...]:
    """`left_eye`, `LeftEye` and `Left eye` all have the words left and eye."""
    return tuple(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)))


def match_labels(names: Iterable[str], labels: Sequence[str]) -> list[int | None]:
    """The position of each name among `labels`: as written, or else however it is spelled."""
    exact = {label: index for index, label in enumerate(labels)}
    loose = {_plain(label): index for index, label in enumerate(labels)}
    return [exact.get(name, loose.get(_plain(name))) for name in names]


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence to end an error with, or nothing where no choice comes close."""
    nearest = difflib.get_close_matches(name, list(choices), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
