"""A CSV file as rows under a header, with the column that names its images."""

import csv
import io
import re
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
        return next((at for at, t in enumerate(self.titles) if t.lower() in _SPLIT_TITLES), None)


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
    """The header is the row above the first that names an image. Any higher up are remarks."""
    for start, (_, cells) in enumerate(rows[:20]):
        above = rows[start - 1][1] if start and len(rows[start - 1][1]) > 1 else []
        named = [at for at, cell in enumerate(cells) if is_image_name(written_path(cell))]
        if named and len(above or cells) > 1:
            return Table(file, above or [""] * len(cells), rows[start:], named[0])
    for start, (_, cells) in enumerate(rows[:-1][:20]):  # images named by ids, without a suffix
        titled = [
            at for at, cell in enumerate(cells) if cell and _PATH_TITLE.fullmatch(cell.lower())
        ]
        if titled and len(cells) > 1:
            return Table(file, cells, rows[start + 1 :], titled[0])
    return None
