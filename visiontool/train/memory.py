"""A training set that is decoded once, held on the device, and augmented a batch at a time."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from visiontool.core.geometry import View
from visiontool.datasets.photos import each_file
from visiontool.datasets.samples import Sample
from visiontool.nets.projected import Features, ProjectedTrunk
from visiontool.tasks.head import Example
from visiontool.train.examples import Viewer
from visiontool.train.features import Loaded
from visiontool.train.looks import picture_at

MOST_BYTES = 2 * 10**9
SHIFT = 1 / 16  # of the side, at most


def fits_in_memory(viewer: Viewer) -> bool:
    images = len(viewer.data.train.samples) + len(viewer.data.val.samples)
    return images * 3 * viewer.size**2 <= MOST_BYTES


class HeldImages:
    """For a model of whole images, whose labels no shift or mirroring changes."""

    def __init__(self, trunk: ProjectedTrunk, viewer: Viewer, device: torch.device) -> None:
        self.trunk, self.viewer, self.side = trunk, viewer, viewer.size
        samples = [*viewer.data.train.samples, *viewer.data.val.samples]
        self.rows = {id(sample): row for row, sample in enumerate(samples)}
        pixels = np.empty((len(samples), self.side, self.side, 3), np.uint8)
        for row, image in enumerate(each_file(self._decode, samples, "Decoding images")):
            pixels[row] = image
        self.pixels = torch.from_numpy(pixels).to(device)
        self.reach = max(1, round(SHIFT * self.side))
        # For each shift, the lines of an image to read. Those beyond its edge are reflections.
        padded = np.pad(np.arange(self.side), self.reach, "reflect")
        self.lines = np.lib.stride_tricks.sliding_window_view(padded, self.side)

    def _decode(self, sample: Sample) -> np.ndarray:
        picture = picture_at(sample.path, 2 * self.side)
        if picture.pixels.shape[:2] == (self.side, self.side):
            return picture.pixels
        return View.of_whole((0, 0, picture.width, picture.height), self.side).render(picture)

    def prepare(self, examples: list[Example], deadline: float = math.inf) -> list[Example]:
        return examples

    def load(self, examples: Sequence[Example], epoch: int) -> Loaded:
        rows = np.array([self.rows[id(example.sample)] for example in examples])
        if epoch:
            down, across, side = _moves(self.viewer.seed, epoch, len(self.rows), self.reach)[
                :, rows
            ]
        else:
            down = across = np.full(len(rows), self.reach)
            side = np.zeros(len(rows), int)
        ys, xs = self.lines[down], self.lines[across]
        xs = np.where(side[:, None] & self.viewer.flip, xs[:, ::-1], xs)
        return {"ys": torch.from_numpy(rows[:, None] * self.side + ys), "xs": torch.from_numpy(xs)}

    def images(self, loaded: Loaded) -> Tensor:
        places = loaded["ys"][:, :, None] * self.side + loaded["xs"][:, None]
        return self.pixels.view(-1, 3).index_select(0, places.flatten()).unflatten(0, places.shape)

    def finish(self, examples: Sequence[Example], loaded: Loaded, dtype: torch.dtype) -> Features:
        return self.trunk(self.images(loaded), ["pooled"])


@lru_cache(maxsize=1)
def _moves(seed: int, epoch: int, count: int, reach: int) -> np.ndarray:
    """Each image's two shifts, and whether it is mirrored: by turns, which beats chance."""
    shifts = np.random.default_rng([seed, epoch]).integers(2 * reach + 1, size=(2, count))
    mirrored = (np.random.default_rng(seed).integers(2, size=count) + epoch) % 2
    return np.vstack([shifts, mirrored])
