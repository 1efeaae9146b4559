"""A line chart as a standalone SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from visiontool.outputs.pages.page import escape

_WIDTH, _HEIGHT = 680, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 490, 16, 330  # of the plot; the legend lies to its right
_LEGEND_ROW, _LEGEND_LETTERS = 20, 21
_COLOURS = (
    *("#2563eb", "#ea580c", "#16a34a", "#dc2626", "#9333ea"),
    *("#0891b2", "#db2777", "#a16207", "#64748b", "#84cc16"),
)


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    start: float  # in pixels
    end: float

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def line_chart(
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str,
    y_label: str,
    y_range: Sequence[float] = (),
) -> str:
    """Draw each named series of (x, y) points, leaving out those that are not finite.

    The axes fit the points, and the upright one also takes in `y_range`.
    """
    lines = {
        name: [point for point in points if all(map(math.isfinite, point))]
        for name, points in series.items()
    }
    every = [point for points in lines.values() for point in points]
    across = _Axis(_ticks([x for x, _ in every]), _LEFT, _RIGHT)
    up = _Axis(_ticks([*y_range, *(y for _, y in every)]), _BOTTOM, _TOP)
    height = max(_HEIGHT, _TOP + _LEGEND_ROW * (len(lines) + 1))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#334155">',
        f"<title>{escape(y_label)} by {escape(x_label)}</title>",
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        *_axes(across, up, x_label, y_label),
    ]
    for row, ((name, points), colour) in enumerate(zip(lines.items(), cycle(_COLOURS))):
        placed = [f"{across.place(x)},{up.place(y)}" for x, y in points]
        # Repeating the first point makes a series of one show as a dot.
        path, width = " ".join(placed[:1] + placed), 7 if len(placed) == 1 else 2
        y = _TOP + _LEGEND_ROW * row + 8
        short = name if len(name) <= _LEGEND_LETTERS else name[: _LEGEND_LETTERS - 1] + "…"
        parts.append(
            f'<g><title>{escape(name)}</title><polyline points="{path}" fill="none" '
            f'stroke="{colour}" stroke-width="{width}" stroke-linejoin="round" '
            f'stroke-linecap="round"/><path d="M{_RIGHT + 16} {y}h16" stroke="{colour}" '
            f'stroke-width="3"/><text x="{_RIGHT + 38}" y="{y + 4}">{escape(short)}</text></g>'
        )
    return "\n".join([*parts, "</svg>"])


def _axes(across: _Axis, up: _Axis, x_label: str, y_label: str) -> Iterator[str]:
    for tick in across.ticks:
        x = across.place(tick)
        yield f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#e2e8f0"/>'
        yield f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{tick:g}</text>'
    for tick in up.ticks:
        y = up.place(tick)
        yield f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e2e8f0"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{tick:g}</text>'
    x, y = (_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2
    yield f'<text x="{x}" y="{_BOTTOM + 40}" text-anchor="middle">{escape(x_label)}</text>'
    turned = f'transform="translate(18 {y}) rotate(-90)"'
    yield f'<text {turned} text-anchor="middle">{escape(y_label)}</text>'


def _ticks(values: list[float]) -> list[float]:
    """About five round numbers that enclose the values."""
    low, high = min(values, default=0), max(values, default=1)
    if math.isclose(low, high, abs_tol=1e-9):
        low, high = min(low, 0), max(high, 1)
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]
