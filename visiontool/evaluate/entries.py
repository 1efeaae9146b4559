"""Entries of a predictions file as findings that are safe to score."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from visiontool.core.errors import UserError
from visiontool.core.masks import decode_mask, from_runs
from visiontool.core.records import Finding, Rle
from visiontool.datasets.reading import MASKED
from visiontool.datasets.samples import Sample
from visiontool.datasets.shapes import mask_of

_NEEDED = {"detect": "box", "segment": "mask", "instances": "mask", "pose": "keypoints"}


@contextmanager
def located(place: str) -> Iterator[None]:
    """Turn the failure to make sense of an entry into an error that says where it is."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{place}: {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise UserError(f"{place}: {error}.") from error


def numbers(values: Any, count: int, what: str) -> Any:
    """A tuple of exactly `count` finite floats."""
    with suppress(TypeError, ValueError):
        floats = tuple(map(float, values if isinstance(values, list | tuple) else [values]))
        if len(floats) == count and all(map(math.isfinite, floats)):
            return floats
    wanted = "a finite number" if count == 1 else f"{count} finite numbers"
    raise ValueError(f"{what} must be {wanted}, not {values!r:.60}")


def checked(finding: Finding, task: str, sample: Sample) -> Finding:
    """Just what `task` scores of a finding; ValueError if that is absent or malformed."""
    if task in _NEEDED and not getattr(finding, _NEEDED[task]):
        raise ValueError(f"a prediction has no {_NEEDED[task]}, which this task needs")
    if finding.label in (None, ""):
        raise ValueError("a prediction has no label")
    (score,) = numbers(finding.score, 1, "a score")
    plain = Finding(str(finding.label), int(finding.index), score)
    if finding.box and task in ("detect", "instances", "pose"):
        x1, y1, x2, y2 = box = numbers(finding.box, 4, "a box")
        if x2 < x1 or y2 < y1:
            raise ValueError(f"the box from ({x1:g}, {y1:g}) to ({x2:g}, {y2:g}) is inverted")
        plain = replace(plain, box=box)
    if finding.keypoints and task == "pose":
        points = {name: numbers(xys, 3, "a keypoint") for name, xys in finding.keypoints.items()}
        plain = replace(plain, keypoints=points)
    if finding.mask and task in MASKED:
        plain = replace(plain, mask=compressed(finding.mask, sample))
    return plain


def compressed(outline: Any, sample: Sample) -> Rle:
    """Polygons, or either kind of run-length encoding, as a whole mask of the sample's size."""
    size = [sample.height, sample.width]
    if isinstance(outline, list):
        # pycocotools allocates by a polygon's perimeter, however far outside the image that runs.
        reach = 10 * max(size)
        polygons = [np.clip(numbers(p, len(p), "a polygon"), -reach, reach) for p in outline]
        enclosing = [polygon.tolist() for polygon in polygons if len(polygon) >= 6]
        return mask_of(enclosing or [[0.0] * 6], (sample.width, sample.height))
    if outline["size"] != size:
        raise ValueError(f"a mask has size {outline['size']}, but {sample.path} has {size}")
    if isinstance(outline["counts"], list):
        outline = from_runs(outline["counts"], sample.width, sample.height)
    decode_mask(outline)  # raises ValueError if the runs overflow the size
    return outline
