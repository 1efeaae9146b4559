"""A confusion matrix as HTML that stays legible, however many classes there are."""

from collections import Counter
from enum import Enum

from visiontool.outputs.pages.page import escape
from visiontool.tasks.scoring import Confusion, Scores

_MOST_CLASSES = 22
_MOST_PAIRS = 20


class _Rest(Enum):
    """Rows and columns that are no class, and so cannot be taken for one of the same name."""

    OTHER = "(other classes)"
    NOTHING = "(nothing)"


def confusion_matrix(scores: Scores) -> str:
    """Rows are the truth. Of many classes, the most confused get a row and column each."""
    shown = _most_confused(scores.confusion)
    order: list[str | _Rest] = [*(name for name in scores.per_class if name in shown)]
    order += [*sorted(shown - set(scores.per_class)), *_Rest]

    def place(name: str | None) -> str | _Rest:
        return _Rest.NOTHING if name is None else name if name in shown else _Rest.OTHER

    cells: Counter[tuple[str | _Rest, str | _Rest]] = Counter()
    totals: Counter[str | _Rest] = Counter()
    for (true, said), count in scores.confusion.items():
        if not place(true) == place(said) == _Rest.OTHER:  # that cell would mix right and wrong
            cells[place(true), place(said)] += count
        totals[place(true)] += count
    rows = [row for row in order if any(cells[row, column] for column in order)]
    columns = [key for key in order if key in shown or any(cells[row, key] for row in rows)]

    def cell(row: str | _Rest, column: str | _Rest) -> str:
        if not (count := cells[row, column]):
            return "<td>"
        share = count / totals[row]
        text = f"{100 * share:.0f}" if scores.unit == "pixels" else f"{count:,}"
        kind = "right" if row == column else "wrong"
        title = f"{_name(row)} → {_name(column)}: {count:,} {scores.unit}, {share:.1%} of the row"
        return f'<td class="{kind}" style="--share:{share**0.5:.2f}" title="{title}">{text}'

    head = "".join(f'<th scope="col"><span>{_name(column)}</span>' for column in columns)
    body = "".join(
        f'<tr><th scope="row">{_name(row)}' + "".join(cell(row, column) for column in columns)
        for row in rows
    )
    values = "percent of the row's pixels" if scores.unit == "pixels" else scores.unit
    cut = any(_Rest.OTHER in map(place, pair) for pair in scores.confusion)
    some = f" The {len(shown)} most confused classes are shown." if cut else ""
    return (
        f'<p class="muted">Rows are the truth, columns the prediction; cells are {values}.{some}'
        f'</p><div class="scroll"><table class="matrix"><tr><td>{head}{body}</table></div>'
    )


def commonest_mistakes(scores: Scores) -> str:
    wrong = Counter({pair: n for pair, n in scores.confusion.items() if pair[0] != pair[1]})
    rows = "".join(
        f'<tr><td>{_name(true)}<td>{_name(said)}<td class="number">{count:,}'
        for (true, said), count in wrong.most_common(_MOST_PAIRS)
    )
    head = f'<tr><th>truth<th>predicted<th class="number">{scores.unit}'
    return f"<table>{head}{rows}</table>" if rows else '<p class="muted">None.</p>'


def _most_confused(confusion: Confusion) -> set[str]:
    """Whole pairs, from the commonest mistake down, so that each class shows with its partner."""
    shown: set[str] = set()
    for pair in sorted(confusion, key=lambda pair: (pair[0] == pair[1], -confusion[pair])):
        if len(wider := shown | {name for name in pair if name is not None}) <= _MOST_CLASSES:
            shown = wider
    return shown


def _name(key: str | _Rest | None) -> str:
    return escape(key) if isinstance(key, str) else (key or _Rest.NOTHING).value
