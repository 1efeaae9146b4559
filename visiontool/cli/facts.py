"""Plain tables of facts, on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from visiontool.core.console import printable


def print_rows(rows: Iterable[Sequence[object]], headers: Sequence[str] = ("", "")) -> None:
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.ROUNDED, border_style="dim", show_header=any(headers))
    table.columns[0].style = "bold"
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console().print(table)
