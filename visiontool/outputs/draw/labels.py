"""The words on a picture: a chip an object, and a panel for what is said of the whole image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from visiontool.core.records import Finding, Results
from visiontool.outputs.draw.canvas import Canvas, Rect, area, crop, overlap
from visiontool.outputs.draw.colours import INK, WHITE, Colour, colour_of, text_colour_on

_CHIPS_SHARE = 0.25  # of the picture's area, after which nothing more is named
_REPEATS_SHARE = 0.1  # and after which no class is named again
_PANEL_SHARE = 0.4  # of its height
_SMALL_OBJECT, _WORDS = 1, 2  # what a chip had better not cover, and what it must not
_MUTED = (176, 183, 196)


@dataclass(frozen=True)
class Target:
    """A finding to be named, and its place: a box, or a spot in a mask."""

    finding: Finding
    rect: Rect


def draw_chips(canvas: Canvas, targets: list[Target], panel: Rect | None) -> None:
    """Name each class's best object, then the others, for as long as there is clear room.

    Words never cover words: an object left without a chip is still told by its colour.
    """
    cost = np.zeros((canvas.height, canvas.width), np.uint8)  # of covering each pixel
    for target in targets:
        if target.finding.box and area(target.rect) < (3 * canvas.line_height) ** 2:
            crop(cost, target.rect)[:] = _SMALL_OBJECT
    if panel:
        crop(cost, panel)[:] = _WORDS
    ranked = sorted(targets, key=lambda target: -target.finding.score)
    best = {target.finding.label: target for target in reversed(ranked)}
    covered = 0
    for target in sorted(ranked, key=lambda target: target is not best[target.finding.label]):
        repeat = target is not best[target.finding.label]
        if covered > cost.size * (_REPEATS_SHARE if repeat else _CHIPS_SHARE):
            break
        name, score = _caption(canvas, target.finding)
        width = canvas.width_of(name) + canvas.width_of(score) + 2 * canvas.padding
        clear = [at for at in _places(canvas, target, width) if crop(cost, at).max() < _WORDS]
        chip = min(clear, key=lambda at: np.count_nonzero(crop(cost, at)), default=None)
        if chip is None or (repeat and np.count_nonzero(crop(cost, chip)) > area(chip) / 10):
            continue
        crop(cost, chip)[:] = _WORDS
        covered += area(chip)
        colour = colour_of(target.finding.label)
        left, top, ink = chip[0] + canvas.padding, chip[1], text_colour_on(colour)
        canvas.plate(chip, colour)
        canvas.write(name, left, top, ink)
        canvas.write(score, left + canvas.width_of(name), top, ink)


def _caption(canvas: Canvas, finding: Finding) -> tuple[str, str]:
    """The name and the score; in a narrow picture the score is the first to go."""
    room = canvas.width - 2 * canvas.padding
    name = canvas.shorten(finding.label, room)
    score = f" {finding.score:.0%}" if finding.score < 1 else ""  # a true label has no score
    return name, score if canvas.width_of(name) + canvas.width_of(score) <= room else ""


def _places(canvas: Canvas, target: Target, width: int) -> Iterator[Rect]:
    """Where a chip may go, best first, each moved to lie inside the picture."""
    left, top, right, bottom = target.rect
    height, edge = canvas.line_height, canvas.stroke
    if target.finding.box:
        xs = [left - edge, right + edge - width]
        ys = [top - height, top - edge, bottom, bottom + edge - height]
    else:
        xs = [left - width // 2, left, right - width]
        ys = [top - height // 2 + lines * height for lines in (0, -1, 1)]
    for y in ys:
        for x in xs:
            x, y = max(0, min(x, canvas.width - width)), max(0, min(y, canvas.height - height))
            yield x, y, x + width, y + height


@dataclass(frozen=True)
class _Row:
    name: str
    figure: str
    ink: Colour
    finding: Finding | None = None  # None for a heading


def draw_panel(canvas: Canvas, results: Results, avoid: list[Rect]) -> Rect:
    """List labels and scores over bars, in the corner that hides least of `avoid`."""
    pad, line = canvas.padding, canvas.line_height
    rows = _rows(results, max(1, int(_PANEL_SHARE * canvas.height / line)))
    margin = pad if min(canvas.width, canvas.height) > 8 * line else 0
    figures = max(canvas.width_of(row.figure) for row in rows) + 2 * pad
    widest = min(canvas.width - 2 * margin, 14 * canvas.text_size)
    if widest < 8 * canvas.text_size:
        figures = 0  # the names need the room, and the bars still show the scores
    inset = margin + pad
    names = [canvas.shorten(row.name, widest - figures - 2 * inset) for row in rows]
    width = max(map(canvas.width_of, names)) + figures + 2 * inset
    panel = _clearest_corner(canvas, width, len(rows) * line + 2 * margin, margin, avoid)
    canvas.plate(panel, INK, 0.82)
    left, top, right = panel[0] + margin, panel[1] + margin, panel[2] - margin
    for name, row in zip(names, rows, strict=True):
        if row.finding:
            end = left + round(min(1, row.finding.score) * (right - left))
            bar = left, top + canvas.stroke // 2, end, top + line - canvas.stroke // 2
            canvas.plate(bar, colour_of(row.finding.label), 0.45)
        canvas.write(name, left + pad, top, row.ink)
        if figures:
            canvas.write(row.figure, right - pad - canvas.width_of(row.figure), top, row.ink)
        top += line
    return panel


def _rows(results: Results, limit: int) -> list[_Row]:
    """At most `limit` rows, shared fairly between the tasks, with headings if there is room."""
    results = {
        key: [best, *(finding for finding in rest if finding.score >= 0.005)]  # no tail of 0%
        for key, (best, *rest) in results.items()
    }
    headed = limit >= 3 * len(results)
    ranks = sorted(
        (rank, n) for n, found in enumerate(results.values()) for rank in range(len(found))
    )
    kept = [n for _, n in ranks[: limit - headed * len(results)]]
    rows = []
    for n, (key, found) in enumerate(results.items()):
        shown = found[: kept.count(n)]
        if headed:
            more = len(found) - len(shown)
            rows.append(_Row(key, f"+{more}" if more else "", _MUTED))
        rows += [_Row(finding.label, f"{finding.score:.0%}", WHITE, finding) for finding in shown]
    return rows


def _clearest_corner(
    canvas: Canvas, width: int, height: int, margin: int, avoid: list[Rect]
) -> Rect:
    xs = margin, max(0, canvas.width - margin - width)
    ys = margin, max(0, canvas.height - margin - height)
    corners = [(x, y, x + width, y + height) for y in ys for x in xs]
    # By share, so that hiding all of a small object counts for more than a bit of a large one.
    return min(corners, key=lambda at: sum(overlap(at, rect) / (area(rect) or 1) for rect in avoid))
