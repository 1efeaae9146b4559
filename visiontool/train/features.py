"""Where a head's input comes from: a cache of the frozen trunk's maps, or a trunk that learns."""

import math
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from visiontool.core.console import notice, track
from visiontool.core.files import atomic, bytes_in, cache_dir, digest_of, trim
from visiontool.core.parallel import ordered_map
from visiontool.engines.network import FEATURE_STEPS, Engine, Network, Runner
from visiontool.nets.backbones import FEATURE_LIMIT, STRIDES
from visiontool.nets.projected import Features, ProjectedTrunk
from visiontool.tasks.head import Example
from visiontool.train import team
from visiontool.train.data import content_digest
from visiontool.train.looks import Renderer, look_of

FLOAT_BYTES = {"pooled": 4, "objects": 400}  # a channel, of the maps whose size is fixed
FEWEST_EXAMPLES = 32  # computed whatever the deadline

Loaded = dict[str, Tensor]


class FeatureSource(Protocol):
    def prepare(self, examples: list[Example], deadline: float = math.inf) -> list[Example]:
        """Do ahead of an epoch what is quicker in bulk. Returns the examples that are ready."""

    def load(self, examples: Sequence[Example], epoch: int) -> Loaded:
        """The part of a batch's work that can be done in another thread. Validation is epoch 0."""

    def finish(self, examples: Sequence[Example], loaded: Loaded, dtype: torch.dtype) -> Features:
        """The rest of that work, once `loaded` is on the device."""


def bytes_of(network: Network, example: Example) -> int:
    pixels, maps = example.view.width * example.view.height, network.backbone.maps
    return sum(
        maps[level] * (FLOAT_BYTES.get(level) or pixels // STRIDES[level] ** 2)
        for level in network.levels
    )


def as_features(maps: Loaded, dtype: torch.dtype) -> Features:
    """From the form in which a network gives them out."""
    step = FEATURE_LIMIT / FEATURE_STEPS
    return {
        name: (x if x.is_floating_point() else x.to(dtype).mul_(step)).permute(0, 3, 1, 2)
        for name, x in maps.items()
    }


def stacked(pieces: list[np.ndarray], device: torch.device) -> Tensor:
    """In memory that the device can fetch from by itself."""
    shape = sum(map(len, pieces)), *pieces[0].shape[1:]
    pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.concatenate(pieces, out=pixels.numpy())
    return pixels


class CachedFeatures:
    """A file a map, named after all that it depends on, so that none is ever stale.

    The system's page cache keeps in memory as much as fits. What exceeds the bound on disk is
    computed again each time that it is needed.
    """

    def __init__(self, engine: Engine, network: Network, limit_gb: float) -> None:
        self.engine, self.network = engine, network
        self.folder = cache_dir() / "features"
        self.folder.mkdir(exist_ok=True)
        held = bytes_in(self.folder)
        self.limit = int(min(limit_gb * 1e9, 0.8 * (shutil.disk_usage(self.folder).free + held)))
        self.room, self.warned = self.limit, False
        self.kept: set[str] = set()
        self.trunk = digest_of(network.trunk_identity, engine.precision, version("visiontool"))
        self.loading = Lock()

    @cached_property
    def runner(self) -> Runner:
        return self.engine.load(self.network)

    def _key(self, example: Example) -> str:
        look = repr((example.view, example.tint, example.patch))
        return digest_of(self.trunk, content_digest(example.sample.path), look)

    def _files(self, example: Example) -> dict[str, Path]:
        key = self._key(example)
        return {level: self.folder / f"{key}.{level}.npy" for level in self.network.levels}

    def prepare(self, examples: list[Example], deadline: float = math.inf) -> list[Example]:
        claims = team.share([(example, self._claim(example)) for example in examples])
        missing = [example for example, is_there in claims if not is_there]
        if self.room < 0 and not self.warned:
            notice("The feature cache is full, which slows training: --cache-gb raises its bound.")
            self.warned = True
        # By content, so that a share cut short by the deadline is a fair one.
        missing.sort(key=lambda example: content_digest(example.sample.path))
        if missing and (time.monotonic() < deadline or len(missing) == len(claims)):
            needed = sum(bytes_of(self.network, example) for example in missing)
            trim(self.folder, self.limit - team.size() * needed)
            _ = self.runner  # loaded here, and not behind the progress bar
            work = ordered_map(self._compute, missing, self.engine.workers)
            for done, _ in enumerate(track(work, "Computing features", len(missing)), 1):
                if time.monotonic() > deadline and done >= FEWEST_EXAMPLES:
                    break
            missing = missing[done:]
        places = {id(example): place for place, example in enumerate(examples)}
        left_out = set().union(*team.gathered({places[id(example)] for example in missing}))
        return [example for place, example in enumerate(examples) if place not in left_out]

    def _claim(self, example: Example) -> bool:
        """Give an example room if there is any. False if its files are still to be written."""
        if (key := self._key(example)) not in self.kept:
            self.room -= bytes_of(self.network, example)
            if self.room < 0:
                return True
            self.kept.add(key)
        try:
            for file in self._files(example).values():
                os.utime(file)  # so that it outlasts other runs' files
        except FileNotFoundError:
            return False
        return True

    def _compute(self, example: Example) -> dict[str, np.ndarray]:
        with self.loading:
            runner = self.runner
        [maps] = runner([look_of(example).render()])
        if self._key(example) in self.kept:
            for level, path in self._files(example).items():
                with atomic(path) as scratch, scratch.open("wb") as file:
                    np.save(file, maps[level])
        return {level: maps[level] for level in self.network.levels}

    def _read(self, example: Example) -> dict[str, np.ndarray]:
        with suppress(OSError, ValueError, EOFError):  # never kept, trimmed since, or cut short
            return {level: np.load(path) for level, path in self._files(example).items()}
        return self._compute(example)

    def load(self, examples: Sequence[Example], epoch: int) -> Loaded:
        workers = self.engine.workers if self.room < 0 else 1
        each = list(ordered_map(self._read, examples, workers))
        return {name: torch.from_numpy(np.stack([x[name] for x in each])) for name in each[0]}

    def finish(self, examples: Sequence[Example], loaded: Loaded, dtype: torch.dtype) -> Features:
        return as_features(loaded, dtype)


class LiveFeatures:
    """Runs the trunk in every step, with gradients."""

    def __init__(
        self,
        trunk: ProjectedTrunk,
        levels: tuple[str, ...],
        renderer: Renderer,
        device: torch.device,
    ) -> None:
        self.trunk, self.levels, self.renderer, self.device = trunk, levels, renderer, device

    def prepare(self, examples: list[Example], deadline: float = math.inf) -> list[Example]:
        return examples

    def load(self, examples: Sequence[Example], epoch: int) -> Loaded:
        return {"pixels": stacked(self.renderer(list(map(look_of, examples))), self.device)}

    def finish(self, examples: Sequence[Example], loaded: Loaded, dtype: torch.dtype) -> Features:
        return self.trunk(loaded["pixels"], self.levels)
