"""Scores as tables for a terminal."""

from collections.abc import Iterable
from itertools import batched

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from visiontool.core.console import printable
from visiontool.tasks.scoring import Scores

IN_PERCENT = "Figures are percentages."

_MOST_CLASSES = 100
_WEAKEST_CLASSES = 20
_FIGURES_A_ROW = 6


def print_scores(scores: Scores) -> None:
    """Print each class's figures and then the whole set's, on standard output."""
    console = Console(markup=False, emoji=False, highlight=False)
    names = list(scores.per_class)
    if len(names) > _MOST_CLASSES:
        console.print(f"The weakest {_WEAKEST_CLASSES} of {len(names):,} classes:")
        names = weakest_first(scores)[:_WEAKEST_CLASSES]
    if names:
        table = _table(class_columns(scores))
        table.columns[0].justify = "left"
        for name in names:
            table.add_row(Text(printable(name)), *class_cells(scores, name))
        console.print(table)

    for row in batched(scores.figures, _FIGURES_A_ROW, strict=False):
        table = _table(row)
        styles = {scores.headline: "bold green"}
        table.add_row(*(Text(percent(scores.figures[key]), styles.get(key, "")) for key in row))
        console.print(table)
    console.print("\n".join([IN_PERCENT, *remarks(scores)]), style="dim", soft_wrap=True)


def remarks(scores: Scores) -> list[str]:
    """The threshold and the limit on objects, for the tasks that have them."""
    sentences = []
    if scores.threshold is not None:
        sentences.append(f"The best F1 is at a threshold of {scores.threshold:.3g}.")
    if scores.limit is not None:
        sentences.append(f"Up to {scores.limit} objects of a class are scored in an image.")
    return sentences


def weakest_first(scores: Scores) -> list[str]:
    return sorted(scores.per_class, key=lambda name: next(iter(scores.per_class[name].values())))


def class_columns(scores: Scores) -> list[str]:
    keys = next(iter(scores.per_class.values()), {})
    return ["class", *(scores.unit if key == "count" else key for key in keys)]


def class_cells(scores: Scores, name: str) -> list[str]:
    row = scores.per_class[name]
    return [f"{value:,}" if key == "count" else percent(value) for key, value in row.items()]


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def _table(headers: Iterable[str]) -> Table:
    table = Table(box=box.ROUNDED, border_style="dim")
    for header in headers:
        table.add_column(header, justify="right", min_width=5, overflow="fold")
    return table
