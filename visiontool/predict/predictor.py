"""The predictions of the command line, for Python."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from visiontool.core.errors import ImageError, UserError
from visiontool.core.images import MAX_PIXELS, Picture
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Record
from visiontool.predict.analyzer import Analyzer, Settings
from visiontool.predict.choice import ModelNames, choose_models
from visiontool.predict.sources import Item, Sources
from visiontool.tasks import TASKS

PathName = str | os.PathLike[str]


class Predictor:
    """Answers `tasks` in one pass: all five, if neither tasks nor `models` are named.

    The keywords mean what the command line's options do. `single` puts every core on one image,
    which answers it sooner and a folder later. The networks load on first use.

    >>> predictor = Predictor("detect", "pose", threshold=0.5)
    >>> boxes = [found.box for found in predictor("street.jpg")["detect"]]
    """

    def __init__(
        self,
        *tasks: str,
        models: ModelNames = (),
        threshold: float | None = None,
        top: int | None = None,
        classes: Iterable[str] = (),
        size: int | None = None,
        tile: bool = False,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | None = None,
        max_pixels: int = MAX_PIXELS,
        single: bool = False,
    ) -> None:
        models = [models] if isinstance(models, str | os.PathLike) else models
        self.models = choose_models(tasks if tasks or models else TASKS, models)
        self.settings = Settings(
            threshold=threshold,
            top=top,
            classes=(classes,) if isinstance(classes, str) else tuple(classes),
            size=size,
            tile=tile,
            device=device,
            precision=precision,
            batch_size=batch_size,
        )
        self.max_pixels = max_pixels
        self._single = single

    @cached_property
    def analyzer(self) -> Analyzer:
        return Analyzer(self.models, self.settings, single=self._single)

    def __call__(self, image: PathName | np.ndarray) -> Record:
        """The record of an image file or an RGB array. An unreadable file raises ImageError."""
        item = _array_item(image) if isinstance(image, np.ndarray) else Item(os.fspath(image))
        record, _ = self.examine(item)
        if record.error:
            raise ImageError(f"{record.path}: {record.error}")
        return record

    def stream(self, sources: PathName | Iterable[PathName], every: int = 1) -> Iterator[Record]:
        """The records of images, folders and videos, in order, with error records for failures."""
        if every < 1:
            raise UserError(f"`every` must be 1 or more, not {every}.")
        paths = [sources] if isinstance(sources, str | os.PathLike) else sources
        items = Sources((os.fspath(path) for path in paths), every, self.max_pixels)
        return ordered_map(lambda item: self.examine(item)[0], items, self.analyzer.workers)

    def examine(self, item: Item) -> tuple[Record, Picture | None]:
        """An item's record, and the picture that it was made from. Safe among threads."""
        try:
            picture = item.read(self.analyzer.side, self.max_pixels)
            results = self.analyzer.analyze(picture)
        except ImageError as error:
            return Record(item.path, error=str(error), frame=item.frame, time=item.time), None
        size = picture.width, picture.height
        return Record(item.path, *size, results, frame=item.frame, time=item.time), picture


def _array_item(pixels: np.ndarray) -> Item:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise UserError(
            "An array must be RGB, of type uint8 and shape (height, width, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    height, width = pixels.shape[:2]
    return Item("", picture=Picture(np.ascontiguousarray(pixels), width, height))
