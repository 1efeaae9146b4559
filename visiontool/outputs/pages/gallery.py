"""One self-contained HTML page of a run's pictures, written as they come."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from visiontool.core.console import notice, printable
from visiontool.core.files import atomic
from visiontool.core.images import Picture
from visiontool.core.models import Card
from visiontool.core.records import Record
from visiontool.core.urls import Place
from visiontool.outputs.draw import draw, is_located
from visiontool.outputs.draw.colours import colour_of
from visiontool.outputs.pages.page import data_uri, escape, page_start, shrunk

# A browser holds the whole file in memory, so its size must have a bound.
MAX_IMAGES = 20_000
MAX_LARGE_VIEWS = 1_000


@dataclass(frozen=True)
class View:
    """One size of picture."""

    width: int
    height: int
    quality: int


THUMBNAIL, LARGE_VIEW = View(288, 216, 55), View(880, 720, 70)

_HERE = Path(__file__)


@dataclass(frozen=True)
class Tile:
    facts: str  # JSON, for gallery.js
    pictures: list[str]  # data URIs: the thumbnail, then the large view


def tile(
    picture: Picture | None,
    record: Record,
    cards: Mapping[str, Card],
    views: Sequence[View] = (THUMBNAIL, LARGE_VIEW),
) -> Tile:
    """Draw and encode one entry. Passing `Gallery.views` skips what the page has no room for."""
    if picture is None:
        return Tile(_facts(record), [])
    # No panel: the page lists those labels beside the picture.
    located = {key: list(filter(is_located, found)) for key, found in record.results.items()}
    uris = [
        data_uri(draw(shrunk(picture, view.width, view.height), located, cards), view.quality)
        for view in views
    ]
    return Tile(_facts(record), uris)


def _facts(record: Record) -> str:
    scores = defaultdict(list)
    for key, found in record.results.items():
        for finding in found:
            scores[key, finding.label].append(finding.score)
    groups = [
        {"task": key, "label": label, "colour": bytes(colour_of(label)).hex(), "scores": group}
        for (key, label), group in scores.items()
    ]
    facts = replace(record, path=printable(record.path), results={}).to_json() | {"groups": groups}
    # With no "<" in it, no name can end the script element that holds it.
    return json.dumps(facts, separators=(",", ":")).replace("<", r"\u003c")


class Gallery:
    """The page at `path`, which appears whole on `close()` with the tiles added until then."""

    def __init__(self, path: Place) -> None:
        self._count = 0
        with ExitStack() as stack:
            scratch = stack.enter_context(atomic(path))
            self._file = stack.enter_context(scratch.open("w", encoding="utf-8"))
            self._file.write(page_start(path.stem, _HERE.with_suffix(".css")))
            self._file.write(_asset(".html").format(title=escape(path.stem)))
            self._open = stack.pop_all()

    @property
    def views(self) -> tuple[View, ...]:
        """The sizes of picture that there is still room for."""
        limits = {THUMBNAIL: MAX_IMAGES, LARGE_VIEW: MAX_LARGE_VIEWS}
        return tuple(view for view, limit in limits.items() if self._count < limit)

    def add(self, tile: Tile) -> None:
        if self._count < MAX_IMAGES:
            # Inert script elements: the browser neither lays out nor decodes what is in them.
            pictures = " ".join(tile.pictures[: len(self.views)])
            with self._discarding_on_error():
                self._file.write(
                    f'<script type="application/json">{tile.facts}</script>'
                    f'<script type="text/plain">{pictures}</script>\n'
                )
        elif self._count == MAX_IMAGES:
            notice(f"The gallery is full at {MAX_IMAGES:,} images; later ones are left out of it.")
        self._count += 1

    def close(self) -> None:
        if not self._file.closed:
            with self._open:
                limits = json.dumps({"total": self._count, "largeViews": MAX_LARGE_VIEWS})
                self._file.write(f"<script>\n{_asset('.js')}\nstart({limits});\n</script>\n")

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        """Half an entry, as a full disk leaves, must not take the place of an earlier page."""
        try:
            yield
        except OSError:
            with self._open:
                raise


def _asset(suffix: str) -> str:
    return _HERE.with_suffix(suffix).read_text("utf-8")
