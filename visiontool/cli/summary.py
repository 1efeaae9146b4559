"""`visiontool summary`."""

import json
from typing import Annotated, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, Option

from visiontool.cli.options import Norm
from visiontool.core.console import printable

EXAMPLES = """Examples:

\b
visiontool summary resnet50
visiontool summary cnn7 --norm batch --json
visiontool summary mine.safetensors --size 320
"""


def summary(
    name: Annotated[
        str,
        Argument(
            metavar="BACKBONE_OR_MODEL", help="A backbone, a shipped model or a trained file."
        ),
    ],
    size: Annotated[
        int | None, Option(min=8, max=2048, help="The input's side. Default: its usual one.")
    ] = None,
    norm: Annotated[
        Norm | None,
        Option(help="For a backbone: the normalisation, as in `train`."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """List a network's layers: shapes, parameters, MACs and receptive fields."""
    from visiontool.insight.summary import summarise

    facts = summarise(name, size, norm)
    if as_json:
        print(json.dumps(facts))
        return
    numbers = "kernel", "stride", "padding", "output", "parameters", "MACs", "receptive field"
    columns = (Column(header, justify="right") for header in numbers)
    table = Table("layer", "kind", *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for layer in facts["layers"]:
        table.add_row(*map(Text, _cells(layer)))
    Console(width=300).print(table)  # a row stays one line, whatever the terminal's width
    print(
        f"\n{printable(name)} at {_product(facts['input'])}: "
        f"{facts['parameters']:,} parameters, {facts['macs']:,} MACs"
    )


def _cells(layer: dict[str, Any]) -> list[str]:
    return [
        layer["name"],
        layer["kind"],
        *(_side(layer[key]) for key in ("kernel", "stride", "padding")),
        _product(layer["output"]),
        *(f"{layer[key]:,}" if layer[key] else "" for key in ("parameters", "macs")),
        _side(layer["receptive_field"]),
    ]


def _side(size: tuple[int, int] | str | None) -> str:
    """One number for a square."""
    if isinstance(size, tuple):
        return str(size[0]) if size[0] == size[1] else _product(size)
    return size or ""


def _product(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))
