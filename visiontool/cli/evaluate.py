"""`visiontool eval`: score a model, or a file of predictions, on a data set."""

import json
from pathlib import Path
from typing import Annotated, get_args

import typer

from visiontool.cli import options
from visiontool.core.console import notice
from visiontool.core.errors import UserError

EXAMPLES = """Examples:

\b
visiontool eval detect my-data --model mine.safetensors --report report.html
visiontool eval pose keypoints.json --images photos --predictions results.json --json
"""


def evaluate(
    task: Annotated[
        options.Command, typer.Argument(metavar="TASK", help=", ".join(get_args(options.Command)))
    ],
    data: Annotated[Path, typer.Argument(help="A labelled data set: its folder or its file.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="A shipped name or a trained file. Default: the task's own."
        ),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score this file instead: JSON lines, or COCO results."),
    ] = None,
    instances: options.Instances = False,
    true_boxes: Annotated[
        bool, typer.Option("--true-boxes", help="For pose and --instances: leave out the detector.")
    ] = False,
    images: options.Images = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="train, val, test or all. Default: val, else test, else all."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with figures from 0 to 1.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page of curves, confusion and mistakes."),
    ] = None,
    overwrite: options.Overwrite = False,
    size: options.Size = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    ignore_index: options.IgnoreIndex = 255,
    sigmas: options.Sigmas = None,
) -> None:
    """Score a model, or any tool's predictions, on a labelled data set."""
    from visiontool.datasets import read_dataset
    from visiontool.evaluate.runner import try_file, try_model, try_true_boxes
    from visiontool.evaluate.tables import print_scores, remarks
    from visiontool.predict.analyzer import Settings
    from visiontool.predict.choice import choose_models
    from visiontool.tasks import task_of
    from visiontool.tasks.pose.metric import keypoint_sigmas, parse_sigmas

    if predictions and (model or true_boxes):
        raise UserError(
            f"Give {'--model' if model else '--true-boxes'} or --predictions, not both."
        )
    options.check_instances(task, instances)
    if report:
        _check_report(report, overwrite)
    source = predictions or choose_models([task], {task: model} if model else {}, instances)[task]
    name = task_of(task, instances).name if isinstance(source, Path) else source.card.task
    dataset = read_dataset(data, name, split=split, images=images, ignore_index=ignore_index)
    tolerances = parse_sigmas(sigmas)
    if task == "pose":
        keypoint_sigmas(dataset.keypoints, tolerances)  # refuse wrong ones before the long part

    if isinstance(source, Path):
        trial = try_file(source, dataset, name)
    else:
        settings = Settings(size=size, device=device, precision=precision, batch_size=batch_size)
        trial = (try_true_boxes if true_boxes else try_model)(source, dataset, settings)
    scores = trial.score(tolerances)
    if true_boxes:
        scores.threshold = None  # every object is given, so there is none to choose

    if as_json:
        print(json.dumps(scores.figures | {"per_class": scores.per_class}))
        for remark in remarks(scores):
            notice(remark)
    else:
        print_scores(scores)
    if report:
        from visiontool.evaluate.report import write_report

        write_report(report, trial, scores)
        notice(f"Wrote {report}.")
    if trial.unreadable:
        raise typer.Exit(1)


def _check_report(path: Path, overwrite: bool) -> None:
    from visiontool.outputs.folders import check_file

    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report takes the name of a file that ends in .html, not {path}.")
    check_file(path, overwrite)
