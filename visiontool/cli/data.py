"""`data check` and `data convert`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from visiontool.cli import options
from visiontool.core.console import notice
from visiontool.core.errors import UserError

app = Typer(help="Check a labelled data set, or convert it.", no_args_is_help=True)

_CHECK_EXAMPLES = """Examples:

visiontool data check my-data/ --draw looks/

visiontool data check instances_val.json --images photos/ --json
"""
_CONVERT_EXAMPLES = """Examples:

visiontool data convert VOC2007/ --format yolo --output voc-as-yolo/

visiontool data convert data.yaml --split val --format coco --output val.json
"""

Data = Annotated[Path, Argument(help="A folder, or a COCO JSON, data.yaml or CSV file.")]
Split = Annotated[str, Option(metavar="NAME", help="Only this split: train, val or test.")]


class Format(StrEnum):
    coco = "coco"
    yolo = "yolo"
    voc = "voc"


@app.command(epilog=_CHECK_EXAMPLES)
def check(
    data: Data,
    images: options.Images = None,
    split: Split = "all",
    ignore_index: options.IgnoreIndex = 255,
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Draw the labels of some images into this folder.")
    ] = None,
    samples: Annotated[int, Option(min=1, help="How many images of each split to draw.")] = 16,
    overwrite: options.Overwrite = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Report a data set's counts, its class balance and each of its faults.

    Exits with 1 if training would leave something out, and with 2 if it would refuse the set.
    """
    from visiontool.cli.data_report import draw_samples, print_summary, summarise
    from visiontool.datasets.layouts import CLASS_FOLDERS, find_layout
    from visiontool.datasets.reading import Reading

    reading = Reading(None, images, ignore_index)
    layout = find_layout(data, reading)
    if draw and layout.name == CLASS_FOLDERS and draw.resolve().is_relative_to(data.resolve()):
        raise UserError(f"{draw} would become a class of {data}: draw into a folder outside it.")
    if draw and draw.exists() and not overwrite and (draw.is_file() or any(draw.iterdir())):
        raise UserError(f"{draw} already exists: choose another folder, or add --overwrite.")
    parts = {name: layout.read(name) for name in layout.choose(split)}
    faults = list(dict.fromkeys(reading.faults))
    if not faults and not any(part.samples for part in parts.values()):
        raise UserError(f"{data}, read as {layout.name}, holds no images.")
    summary = summarise(layout.name, parts, faults)
    if as_json:
        print(json.dumps(summary))
    else:
        print_summary(summary)
    if draw:
        notice(f"Drawn in {draw}: {draw_samples(parts, draw, samples):,} of the images.")
    if faults:
        raise Exit(2 if any(fault.fatal for fault in faults) else 1)


@app.command(epilog=_CONVERT_EXAMPLES)
def convert(
    data: Data,
    target: Annotated[Format, Option("--format", case_sensitive=False, help="What to write.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            help="A folder, which gets copies of the images; or for COCO, a .json file.",
        ),
    ],
    images: options.Images = None,
    split: Split = "all",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a data set as COCO, YOLO or Pascal VOC, and say what that format cannot hold."""
    from visiontool.datasets.convert import write_dataset
    from visiontool.datasets.layouts import find_layout
    from visiontool.datasets.losses import losses
    from visiontool.datasets.reading import Reading

    reading = Reading(None, images)
    layout = find_layout(data, reading)
    parts = {name: layout.read(name) for name in layout.choose(split)}
    reading.settle()
    write_dataset(parts, data, target, output, overwrite)
    if lost := losses(parts, target):
        notice("\n  ".join([f"{target.upper()} cannot hold:", *lost]), "yellow")
    counts = ", ".join(f"{name}: {len(part.samples):,}" for name, part in parts.items())
    notice(f"Wrote {output}, from {layout.name}. Images in {counts}.")
