"""`visiontool train`."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from visiontool.cli.options import (
    Command,
    Device,
    IgnoreIndex,
    Instances,
    Norm,
    Overwrite,
    Sigmas,
    check_instances,
)
from visiontool.core.console import notice, printable, stderr
from visiontool.core.errors import UserError

EXAMPLES = """Examples:

\b
visiontool train detect my-data --output mine.safetensors
visiontool train classify photos --output kinds.safetensors --time 2m
visiontool train classify digits --output lenet.safetensors --backbone lenet --scratch
"""

_TUNING = "Tuning"


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|)", text)
    if not match or not float(match[1]):
        raise BadParameter("write it as 90s, 5m or 2h.")
    return float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1)


def _tuning(help: str, **limits: float) -> object:
    return Option(help=help, rich_help_panel=_TUNING, show_default=False, **limits)  # type: ignore[call-overload]


def _own_device(device: str) -> str:
    """Under torchrun, each process on a machine has a GPU of its own."""
    from visiontool.engines import choose_device

    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return device
    if device.startswith("cuda:"):
        raise UserError("Under torchrun, choose GPUs with CUDA_VISIBLE_DEVICES, not --device.")
    return "cpu" if choose_device(device) == "cpu" else f"cuda:{os.environ['LOCAL_RANK']}"


@contextmanager
def _one_voice() -> Iterator[None]:
    """Under torchrun, only the first process reports progress. Any may report an error."""
    stderr.quiet = "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0"
    try:
        yield
    finally:
        stderr.quiet = False


def train(
    task: Command,
    data: Annotated[list[Path], Argument(help="A data set, or several to join by class name.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")],
    val: Annotated[
        Path | None, Option(metavar="DATA", help="Default: the set's own, or a share held out.")
    ] = None,
    images: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Where the images are: once for all the sets, or once a set."),
    ] = None,
    val_images: Annotated[Path | None, Option(metavar="DIR", help="The same for --val.")] = None,
    instances: Instances = False,
    teacher: Annotated[
        str | None,
        Option(metavar="M", help="A model to label --unlabelled, or to mask objects in boxes."),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="More images to learn from, with --teacher.")
    ] = None,
    time: Annotated[
        float | None,
        Option(parser=_seconds, metavar="5m", help="Shorten the schedule to fit in this time."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME", help="See `models backbones`. Default: the best shared one."),
    ] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from random weights.")] = False,
    unfreeze: Annotated[bool, Option("--unfreeze", help="Train the backbone too.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the last whole epoch.")] = False,
    overwrite: Overwrite = False,
    seed: Annotated[int, Option(min=0, max=2**32, help="Fixes the split, views and weights.")] = 0,
    start: Annotated[
        str | None, _tuning("The model to start from, or none. Default: the shipped one.")
    ] = None,
    detector: Annotated[
        str | None, _tuning("What finds the objects for pose or --instances. Default: a new one.")
    ] = None,
    norm: Annotated[
        Norm | None,
        _tuning("The normalisation, with --scratch. Default: the backbone's own."),
    ] = None,
    rank: Annotated[
        int | None, _tuning("With --unfreeze: learn and store only a change of this rank.", min=1)
    ] = None,
    epochs: Annotated[int | None, _tuning("Default: by the size of the set.", min=1)] = None,
    batch_size: Annotated[int | None, _tuning("Examples a step.", min=1)] = None,
    rate: Annotated[float | None, _tuning("The peak learning rate.", min=1e-9)] = None,
    views: Annotated[int | None, _tuning("Augmented views to cache an image.", min=1)] = None,
    flip: Annotated[bool, _tuning("Mirror images, unless names tell left from right.")] = True,
    threshold: Annotated[
        float | None, _tuning("The one to store. Default: whichever validates best.", min=0, max=1)
    ] = None,
    val_fraction: Annotated[
        float, _tuning("The share to hold out. Default: 0.2.", min=0.001, max=0.9)
    ] = 0.2,
    cache_gb: Annotated[float, _tuning("The feature cache's bound. Default: 20.", min=0)] = 20.0,
    size: Annotated[
        int | None, _tuning("The network's longer side, in pixels.", min=8, max=2048)
    ] = None,
    device: Device = "auto",
    ignore_index: IgnoreIndex = 255,
    sigmas: Sigmas = None,
) -> None:
    """Train a model on your own data."""
    from visiontool.evaluate.tables import print_scores
    from visiontool.tasks import task_of
    from visiontool.tasks.pose.metric import parse_sigmas
    from visiontool.train.data import Source, gather
    from visiontool.train.options import Options
    from visiontool.train.output import check_output, discard_checkpoints, run_folder
    from visiontool.train.teacher import teach

    folders: list[Path | None] = list(images) if images else [None]
    if len(folders) not in (1, len(data)):
        raise UserError("Give --images once for all the data sets, or once for each.")
    if val_images and not val:
        raise UserError("--val-images says where the images of --val are: give that too.")
    if unlabelled and not teacher:
        raise UserError("--unlabelled needs a model to label the images: add --teacher.")
    check_instances(task, instances)
    device = _own_device(device)
    sources = [Source(path, folders[i % len(folders)]) for i, path in enumerate(data)]
    options = Options(
        start=start,
        detector=detector,
        backbone=backbone,
        unfreeze=unfreeze,
        rank=rank,
        size=size,
        epochs=epochs,
        batch_size=batch_size,
        rate=rate,
        views=views,
        flip=flip,
        seed=seed,
        seconds=time,
        cache_gb=cache_gb,
        device=device,
        sigmas=parse_sigmas(sigmas),
        scratch=scratch,
        norm=norm,
        threshold=threshold,
    )
    options.check(task)
    check_output(output, resume, overwrite)
    learned, val_source = task_of(task, instances), Source(val, val_images) if val else None
    with _one_voice():
        gathered = gather(learned.name, sources, val_source, val_fraction, seed, ignore_index)
        if teacher:
            gathered = teach(learned.name, gathered, teacher, unlabelled, device)

        from visiontool.train import run  # torch, only once the call is known to be sound

        if overwrite:
            discard_checkpoints(output)
        if not (scores := run.train(learned, gathered, output, options)):
            return
    print_scores(scores)
    notice(f"Those figures are on the validation set. Curves and logs: {run_folder(output)}")
    print(printable(f"Use it with: visiontool {task} PHOTOS --model {shlex.quote(str(output))}"))
