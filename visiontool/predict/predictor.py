"""The predictions of the command line, for Python."""

import copy
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from visiontool.core.errors import ImageError, UserError
from visiontool.core.images import MAX_PIXELS, Picture
from visiontool.core.records import Record
from visiontool.engines.network import Engine
from visiontool.predict.analyzer import Analyzer, Settings
from visiontool.predict.choice import ModelNames, choose_models
from visiontool.predict.items import Item, as_source
from visiontool.predict.pools import Pool, open_pool
from visiontool.predict.sources import Sources
from visiontool.predict.work import Step, Work
from visiontool.tasks import COMMANDS

Image = str | os.PathLike[str] | np.ndarray  # a path, a URL, or RGB pixels

_loading = threading.Lock()


class Predictor:
    """Answers `tasks` in one pass: all five, if neither tasks nor `models` are named.

    The keywords mean what the command line's options do. `single` puts every core on one image,
    which answers it sooner and a folder later. The networks load on first use.

    >>> predictor = Predictor("detect", "pose", threshold=0.5)
    >>> boxes = [found.box for found in predictor("street.jpg")["detect"]]
    """

    _engine: Engine | None = None  # where it is to share another's

    def __init__(
        self,
        *tasks: str,
        models: ModelNames = (),
        threshold: float | None = None,
        top: int | None = None,
        classes: Iterable[str] = (),
        size: int | None = None,
        tile: bool = False,
        instances: bool = False,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | None = None,
        max_pixels: int = MAX_PIXELS,
        single: bool = False,
    ) -> None:
        models = [models] if isinstance(models, str | os.PathLike) else models
        self.models = choose_models(tasks if tasks or models else COMMANDS, models, instances)
        self.cards = {key: model.card for key, model in self.models.items()}
        self.devices = _split_devices(device)
        self.settings = Settings(
            threshold=threshold,
            top=top,
            classes=(classes,) if isinstance(classes, str) else tuple(classes),
            size=size,
            tile=tile,
            device=self.devices[0],
            precision=precision,
            batch_size=batch_size,
        )
        self.max_pixels = max_pixels
        self._single = single

    @cached_property
    def analyzer(self) -> Analyzer:
        with _loading:  # every thread that finds no value comes here
            if "analyzer" not in vars(self):
                vars(self)["analyzer"] = Analyzer(
                    self.models, self.settings, single=self._single, engine=self._engine
                )
        return vars(self)["analyzer"]

    def __call__(self, image: Image) -> Record:
        """The record of an image file, URL or RGB array. An unreadable file raises ImageError."""
        record, _ = self.examine(_item(image))
        if record.error:
            raise ImageError(f"{record.path}: {record.error}")
        return record

    def stream(self, sources: Image | Iterable[Image], every: int = 1) -> Iterator[Record]:
        """The records of images, arrays, folders and videos, in order; a failure's has `error`."""
        if every < 1:
            raise UserError(f"`every` must be 1 or more, not {every}.")
        one = isinstance(sources, str | os.PathLike) or getattr(sources, "ndim", 4) != 4
        given = map(_item, cast(Iterable[Image], [sources] if one else sources))
        items = Sources(given, every, self.max_pixels)
        return _records(open_pool(Work(self)), map(Step, items))

    def examine(self, item: Item) -> tuple[Record, Picture | None]:
        """An item's record, and the picture that it was made from. Safe among threads."""
        try:
            picture = item.read(self.analyzer.side, self.max_pixels)
            results = self.analyzer.analyze(picture)
        except ImageError as error:
            return Record(item.path, error=str(error), frame=item.frame, time=item.time), None
        size = picture.width, picture.height
        return Record(item.path, *size, results, frame=item.frame, time=item.time), picture

    def moved(self, device: str, engine: Engine | None = None) -> Self:
        """A copy for one other device, on an engine of its own unless one is given."""
        twin = copy.copy(self)
        twin.devices, twin.settings = [device], replace(self.settings, device=device)
        twin._engine = engine
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its own networks, so a predictor can be sent to another process."""
        return {name: value for name, value in vars(self).items() if name != "analyzer"}


def _records(pool: Pool, steps: Iterable[Step]) -> Iterator[Record]:
    with closing(pool), closing(pool.map(steps)) as chunks:
        yield from (outcome.record for outcomes in chunks for outcome in outcomes)


def _split_devices(device: str) -> list[str]:
    """`cuda:0,1` as `cuda:0` and `cuda:1`."""
    if "," not in device:
        return [device]
    if not re.fullmatch(r"cuda:\d+(,(cuda:)?\d+)+", device):
        raise UserError(f"--device takes several GPUs as cuda:0,1, not as {device}.")
    return [f"cuda:{number}" for number in dict.fromkeys(re.findall(r"\d+", device))]


def _item(image: Image) -> Item:
    if not isinstance(image, np.ndarray):
        return Item.at(as_source(os.fspath(image)))
    pixels = image
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise UserError(
            "An array must be RGB, of type uint8 and shape (height, width, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    height, width = pixels.shape[:2]
    # A copy, as `stream` reads ahead and a camera may use its buffer again.
    return Item("", picture=Picture(pixels.copy(), width, height))
