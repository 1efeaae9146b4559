"""Options that several commands share, so that each is spelled and explained once."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from visiontool.core.errors import UserError

_ENGINE = "Engine"

# Spelled out, so that --help imports no task. A test holds them to the task table.
Command = Literal["classify", "tag", "detect", "segment", "pose"]
Norm = Literal["batch", "group", "layer", "instance", "frn", "none"]

Device = Annotated[
    str,
    Option(help="auto, cpu, cuda or cuda:N. auto takes CUDA if it can.", rich_help_panel=_ENGINE),
]
Precision = Annotated[
    str, Option(help="auto, fp32, int8 (CPU) or fp16 (CUDA).", rich_help_panel=_ENGINE)
]
BatchSize = Annotated[
    int | None, Option(min=1, help="Images a batch on CUDA, at most.", rich_help_panel=_ENGINE)
]
Size = Annotated[
    int | None,
    Option(min=32, max=2048, help="The network's longer side, in pixels.", rich_help_panel=_ENGINE),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing results.")]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="Where the images are, if not with the labels.")
]
IgnoreIndex = Annotated[int, Option(help="The mask value of pixels that do not count.")]
Sigmas = Annotated[
    str | None,
    Option(metavar="A,B,...", help="Keypoint tolerances. Default: COCO's, or 0.05 each."),
]
Instances = Annotated[
    bool, Option("--instances", help="For segment: a mask an object, not a mask a class.")
]


def check_instances(command: str, instances: bool) -> None:
    if instances and command != "segment":
        raise UserError(f"--instances is for segment, not for {command}.")
