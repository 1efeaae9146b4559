"""A CSV file as rows under a header, with the column that names its images."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name
from visiontool.datasets.files import read_text, written_path

_PATH_TITLE = re.compile(r"((image|img|file|photo)s?)?[ _]?(path|name|file|id)?")
_SPLIT_TITLES = ("split", "set", "subset")

Row = tuple[int, list[str]]  # the line on which it ends, and its cells


@dataclass(frozen=True)
class Table:
    file: Path
    titles: list[str]  # all empty, where there is no header
    rows: list[Row]
    path_column: int

    def column(self, at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for _, cells in self.rows]

    @property
    def split_column(self) -> int | None:
        return _first(self.titles, lambda title: title.lower() in _SPLIT_TITLES)


def read_table(file: Path) -> Table | None:
    """The table under whichever delimiter gives the earliest row that has a column of images."""
    text, tables = read_text(file), []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{file}:{reader.line_num}: {error}. Is a quote left open?") from error
        rows = [row for row in rows if any(row[1]) and not row[1][0].startswith("# ")]
        tables.append(_table(file, rows))
    return min(filter(None, tables), key=lambda t: (t.rows[0][0], not any(t.titles)), default=None)


def _table(file: Path, rows: list[Row]) -> Table | None:
    """Find the header. Rows above it, and between it and the first image, are remarks."""
    top = [cells for _, cells in rows[:20]]
    for start, cells in enumerate(top):
        if (at := _first(cells, lambda cell: is_image_name(written_path(cell)))) is not None:
            above = [row for row in top[:start] if len(row) > max(at, 1)][::-1]
            titled = [row for row in above if _is_path_title(row[at])]
            titles = next(iter(titled + above), [""] * len(cells))
            return Table(file, titles, rows[start:], at) if len(titles) > 1 else None
    for start, cells in enumerate(top[:-1]):  # images named by ids, without a suffix
        if len(cells) > 1 and (at := _first(cells, _is_path_title)) is not None:
            return Table(file, cells, rows[start + 1 :], at)
    return None


def _is_path_title(cell: str) -> bool:
    return bool(cell and _PATH_TITLE.fullmatch(cell.lower()))


def _first(cells: list[str], fits: Callable[[str], bool]) -> int | None:
    return next((at for at, cell in enumerate(cells) if fits(cell)), None)
