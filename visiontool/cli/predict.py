"""classify, tag, detect, segment, pose and run."""

import atexit
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import typer

from visiontool.cli.predict_options import PredictOptions
from visiontool.core.errors import UserError

# Each command's description, then its examples.
_COMMANDS = {
    "classify": (
        "Say what each image shows: the five likeliest of 1,000 classes.",
        "photo.jpg",
        "photos --top 1 --output labels.csv",
    ),
    "tag": (
        "List every label that applies to each image.",
        "photos --output tags.jsonl --resume",
        "photos --has dog --format paths -0 | xargs -0 cp -t dogs",
    ),
    "detect": (
        "Find objects, each with its box.",
        "photos --classes person,car --draw drawn",
        "aerial.jpg --tile",
        "clip.mp4 --every 10 --output clip.csv",
        "photos --format yolo --output labels",
    ),
    "segment": (
        "Give every pixel a class, or with --instances every object a mask.",
        "photo.jpg --draw drawn",
        "photos --instances --output objects.json",
        "photos --format png --output masks",
    ),
    "pose": (
        "Find people, each with a skeleton.",
        "photos --draw drawn",
        "photos --output keypoints.json",
    ),
    "run": (
        "Do several tasks in one pass: all five, unless --tasks says.\n\n"
        "--model M takes the place of its task's shipped model; --model KEY=M runs beside it.",
        "photos --output all.jsonl --report gallery.html",
        "photos --tasks detect,pose --model defects=mine.safetensors",
        "- < paths.txt",
        "s3://bucket/photos --output s3://bucket/all.jsonl --resume --ray auto",
    ),
}

_ONLY_FOR = {"tasks": ("run",), "tile": ("detect", "run"), "instances": ("segment", "run")}


def register(app: typer.Typer) -> None:
    for name, (description, *examples) in _COMMANDS.items():
        epilog = "Examples:" + "".join(f"\n  visiontool {name} {example}" for example in examples)
        app.command(name, help=description, epilog=epilog, no_args_is_help=True)(_command(name))


def _command(name: str) -> Callable[..., None]:
    """A function whose parameters, as Typer sees them, are the fields of PredictOptions."""

    def command(**values: Any) -> None:
        with suppress(BrokenPipeError):  # the reader, such as `head`, has all that it wants
            _predict(name, PredictOptions(**values))

    fields = inspect.signature(PredictOptions).parameters.values()
    offered = [field for field in fields if name in _ONLY_FOR.get(field.name, (name,))]
    command.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    return command


def _predict(command: str, options: PredictOptions) -> None:
    from visiontool.core.images import MAX_PIXELS
    from visiontool.core.urls import is_url, locate
    from visiontool.outputs.destination import Request
    from visiontool.predict.inputs import STDIN, Inputs
    from visiontool.predict.job import Job
    from visiontool.predict.predictor import Predictor
    from visiontool.tasks import COMMANDS

    inputs = Inputs(options.sources or [STDIN] * options.null, options.null, options.every)
    inputs.check()
    names = options.model or []
    if command != "run" and len(names) > 1:
        raise UserError(f"{command} takes one --model. `visiontool run` takes several.")
    if any(is_url(name) or is_url(name.partition("=")[2]) for name in names):
        raise UserError("--model takes a file on this machine, not a URL: download it first.")
    tasks = (_listed([options.tasks or ""]) or COMMANDS) if command == "run" else [command]
    predictor = Predictor(
        *tasks,
        models=names if command == "run" else dict(zip(tasks, names, strict=False)),
        threshold=options.threshold,
        top=options.top,
        classes=_listed(options.classes or []),
        size=options.size,
        tile=options.tile,
        instances=options.instances,
        device=options.device,
        precision=options.precision,
        batch_size=options.batch_size,
        max_pixels=options.max_pixels or MAX_PIXELS,
        single=inputs.single,
    )
    atexit.register(id, predictor)  # held to the end: freeing networks takes a tenth of a second
    request = Request(
        format=options.format and options.format.value,
        output=None if options.output is None or options.output == "-" else locate(options.output),
        draw=None if options.draw is None else locate(options.draw),
        report=None if options.report is None else locate(options.report),
        resume=options.resume,
        overwrite=options.overwrite,
        null=options.null,
    )
    if Job(predictor, inputs, request, options.has or []).run(options.ray).failed:
        raise typer.Exit(1)


def _listed(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]
