"""Records for people to read: a small table an image, printed as it comes."""

import io
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from visiontool.core.console import printable
from visiontool.core.models import Card
from visiontool.core.records import Finding, Record
from visiontool.outputs.draw.colours import colour_of
from visiontool.outputs.lines import Lines

_BAR = 12  # characters for a score of 1
_FILE_WIDTH = 120


class Tables(Lines):
    """One task gets a row a finding. Several get a row a task."""

    def __init__(self, cards: Mapping[str, Card], terminal: bool) -> None:
        self._cards = cards
        plain = Console(file=io.StringIO(), width=_FILE_WIDTH, color_system=None)
        self._console = Console(file=sys.__stdout__) if terminal else plain

    def encode(self, record: Record) -> bytes:
        with self._console.capture() as capture:
            self._console.print(_title(record), soft_wrap=True)
            if not record.error:
                self._console.print(Padding.indent(self._table(record), 2))
        text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
        return text.encode(self._console.encoding, "replace")

    def _table(self, record: Record) -> Table:
        table = Table.grid(padding=(0, 2))
        for key, found in record.results.items():
            card = self._cards[key]
            if len(record.results) > 1:
                table.add_row(Text(printable(key), "dim"), _overview(found, card, record))
            elif not found:
                table.add_row(Text("nothing found", "dim"))
            else:
                for finding in found:
                    table.add_row(*_row(finding, card, record))
        return table


def _title(record: Record) -> Text:
    title = Text.assemble((printable(record.path), "bold"))
    if record.frame is not None:
        title.append(f"  frame {record.frame}, {record.time:.2f} s", "cyan")
    if record.error:
        return title.append(f"  {printable(record.error)}", "red")
    return title.append(f"  {record.width}x{record.height}", "dim")


def _row(finding: Finding, card: Card, record: Record) -> Iterator[Text]:
    yield Text(printable(finding.label).ljust(16))
    yield Text(f"{finding.score:6.1%}")
    bar = "━" * round(_BAR * finding.score)
    yield Text(bar.ljust(_BAR), "#" + bytes(colour_of(finding.label)).hex())
    if finding.box:
        yield Text(" ".join(f"{edge:4.0f}" for edge in finding.box), "dim")
    if extent := _extent(finding, card, record):
        yield Text(extent, "dim")


def _overview(found: list[Finding], card: Card, record: Record) -> Text:
    by_label = defaultdict(list)
    for finding in found:
        by_label[finding.label].append(finding)
    parts = []
    for label, (best, *others) in by_label.items():
        count = f"{len(others) + 1} x " if others else ""
        extent = "" if others else _extent(best, card, record)
        figures = f" {best.score:.0%}" + (f" ({extent})" if extent else "")
        parts.append(Text.assemble(count, printable(label), (figures, "dim")))
    return Text(", ").join(parts) if parts else Text("nothing found", "dim")


def _extent(finding: Finding, card: Card, record: Record) -> str:
    if finding.keypoints:
        visible = sum(score >= card.keypoint_threshold for *_, score in finding.keypoints.values())
        return f"{visible} of {len(finding.keypoints)} keypoints"
    if finding.area and record.width and record.height:
        return f"covers {finding.area / (record.width * record.height):.1%}"
    return ""
