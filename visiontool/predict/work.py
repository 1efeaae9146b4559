"""What is done for one image, wherever that is: in a thread, another process, or on a cluster."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from PIL import Image

from visiontool.core.errors import ImageError
from visiontool.core.images import Picture
from visiontool.core.records import Record
from visiontool.core.urls import Place, Url
from visiontool.outputs.draw import draw
from visiontool.outputs.folders import Folder, encode_picture, save
from visiontool.outputs.pages import gallery
from visiontool.predict.items import Item

if TYPE_CHECKING:
    from visiontool.predict.predictor import Predictor

_CHUNK_BYTES = 32 * 2**20
_IDLE_CHUNK = 1024


@dataclass(frozen=True)
class Step:
    """An image on its way through the run."""

    item: Item
    name: str = ""
    earlier: Record | None = None  # what a run that is being resumed made of it
    files: Sequence[tuple[Folder, Place]] = ()  # those still to be written for it
    views: tuple[gallery.View, ...] | None = None  # its pictures in the gallery, if there is one

    @property
    def idle(self) -> bool:
        """Whether it can do without its picture."""
        return bool(self.earlier and not self.files and not self.views)

    @property
    def uses_network(self) -> bool:
        return bool(self.item.url) or any(isinstance(place, Url) for _, place in self.files)

    def share(self, chunk_size: int) -> float:
        """How much it fills of a chunk, which is bounded in both work and bytes."""
        work = 1 / (_IDLE_CHUNK if self.idle else chunk_size)
        return max(work, self.item.bytes_held / _CHUNK_BYTES)


@dataclass
class Outcome:
    record: Record
    name: str
    earlier: bool
    wanted: bool
    tile: gallery.Tile | None = None
    unsaved: list[tuple[Place, bytes]] = field(default_factory=list)  # for the caller's disk


@dataclass(frozen=True)
class Work:
    """Safe among threads, and can be pickled: its networks load again where it arrives."""

    predictor: Predictor
    wanted: Callable[[Record], bool] = bool  # every record
    away: bool = False  # from the caller's disk

    def __call__(self, step: Step) -> Outcome:
        record, picture = (
            (step.earlier, None) if step.earlier else self.predictor.examine(step.item)
        )
        outcome = Outcome(record, step.name, bool(step.earlier), self.wanted(record))
        if not outcome.wanted:
            return outcome
        # Files come before the record, so that a record in the output vouches for them.
        for folder, place in () if record.error else step.files:
            if folder.encode:
                self._save(place, folder.encode(record, step.name), outcome)
            elif whole := self._picture(step.item, picture, None):
                drawn = Image.fromarray(draw(whole, record.results, self.predictor.cards))
                self._save(place, encode_picture(drawn, place.suffix), outcome)
        if step.views is not None:
            if step.views and not record.error:
                picture = self._picture(step.item, picture, self.predictor.analyzer.side)
            outcome.tile = gallery.tile(picture, record, self.predictor.cards, step.views)
        return outcome

    def _save(self, place: Place, data: bytes, outcome: Outcome) -> None:
        if self.away and not isinstance(place, Url):
            outcome.unsaved.append((place, data))
        else:
            save(place, data)

    def _picture(self, item: Item, known: Picture | None, side: int | None) -> Picture | None:
        """The picture to draw on, decoded again if `known` is absent or has been reduced."""
        if known is None or (side is None and known.pixels.shape[1] < known.width):
            with suppress(ImageError):  # it has gone since its record was made
                return item.read(side, self.predictor.max_pixels)
        return known
