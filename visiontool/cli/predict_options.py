"""The options of the six prediction commands, declared once."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from visiontool.cli.options import BatchSize, Instances, Precision, Size

Format = StrEnum("Format", "table jsonl csv coco yolo voc png paths")


def _reading(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Sources", **details)


def _reporting(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="What is reported", **details)


def _writing(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Output", **details)


def _running(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Engine", **details)


@dataclass(frozen=True)
class PredictOptions:
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE",
            help="Images, videos, folders (recursive), their URLs, or - for paths on a pipe.",
            show_default=False,
        ),
    ] = None
    tasks: Annotated[
        str | None, _reporting(metavar="A,B", help="The tasks to run. Default: all five.")
    ] = None
    model: Annotated[
        list[str] | None,
        _reporting(metavar="M", help="A shipped model's name, or a file that `train` wrote."),
    ] = None
    threshold: Annotated[
        float | None,
        _reporting(min=0, max=1, metavar="X", help="The lowest score. Default: the model's own."),
    ] = None
    top: Annotated[
        int | None,
        _reporting(min=1, metavar="N", help="The most findings an image. Default for classify: 5."),
    ] = None
    classes: Annotated[
        list[str] | None, _reporting(metavar="A,B", help="Report these classes only.")
    ] = None
    has: Annotated[
        list[str] | None,
        _reporting(
            metavar="LABEL",
            help="Only images where it was found. A,B means either; given twice, both.",
        ),
    ] = None
    tile: Annotated[
        bool, _reporting("--tile", help="Detect small objects in large images, tile by tile.")
    ] = False
    instances: Instances = False
    format: Annotated[
        Format | None,
        _writing(help="Default: by the suffix of --output; table on a terminal; else jsonl."),
    ] = None
    output: Annotated[
        str | None,
        _writing(
            "--output",
            "-o",
            metavar="PATH",
            help="A file; for yolo, voc and png, a folder. May be a URL.",
        ),
    ] = None
    resume: Annotated[
        bool, _writing("--resume", help="Do the images that an earlier --output lacks.")
    ] = False
    overwrite: Annotated[bool, _writing("--overwrite", help="Replace existing results.")] = False
    draw: Annotated[
        str | None,
        _writing(metavar="DIR", help="Save annotated copies, laid out like the sources."),
    ] = None
    report: Annotated[
        str | None, _writing(metavar="FILE.html", help="Save one gallery page of all the images.")
    ] = None
    null: Annotated[
        bool,
        _reading("-0", "--null", help="Paths end in NUL, on standard input and in --format paths."),
    ] = False
    every: Annotated[int, _reading(min=1, metavar="N", help="Take every Nth frame of a video.")] = 1
    max_pixels: Annotated[
        int | None,
        _reading(min=1, metavar="N", help="Refuse larger images. Default: 250 million."),
    ] = None
    size: Size = None
    device: Annotated[
        str, _running(help="auto, cpu, cuda, cuda:N or cuda:0,1. auto takes CUDA if it can.")
    ] = "auto"
    precision: Precision = "auto"
    batch_size: BatchSize = None
    ray: Annotated[
        str | None,
        _running(metavar="ADDRESS", help="Work on a Ray cluster: HOST:PORT, auto, or local."),
    ] = None
