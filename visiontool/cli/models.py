"""`visiontool models`: what there is, a model's card, and downloads for offline use."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from visiontool.cli.facts import print_rows
from visiontool.core.console import notice

app = typer.Typer(help="List the shipped models, show a model's card, or download for offline use.")


@app.callback(invoke_without_command=True)
def default(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_models()


@app.command("list")
def list_models() -> None:
    """List the shipped models."""
    from visiontool.core.models import SHIPPED, load_model

    rows = []
    for name in SHIPPED:
        card = load_model(name).card
        rows.append(
            [name, card.task, len(card.labels), card.size, f"{card.threshold:.2f}", card.backbone]
        )
    print_rows(rows, ["model", "task", "labels", "size", "threshold", "backbone"])


@app.command()
def show(
    model: Annotated[str, typer.Argument(metavar="M", help="A shipped name or a trained file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a model's card: its labels, threshold, and how it was trained."""
    from visiontool.core.models import SHIPPED, WEIGHTS, load_model

    card = asdict(load_model(model).card)
    if as_json:
        print(json.dumps(card))
        return
    facts = card | card.pop("training")
    print_rows(
        [
            [name.replace("_", " "), _text(value)]
            for name, value in facts.items()
            if value and name not in ("skeleton", "training")
        ]
    )
    if model in SHIPPED:
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown((WEIGHTS / f"{model}.md").read_text(encoding="utf-8")))


@app.command()
def backbones() -> None:
    """List the backbones that `train --backbone` takes."""
    from visiontool.nets.backbones import BACKBONES
    from visiontool.nets.catalogue import CATALOGUE

    tasks = {True: "all", False: "classify, tag"}
    rows = [
        [name, tasks[bool(shared.projected)], shared.repository, "shared by models, and int8"]
        for name, shared in BACKBONES.items()
    ]
    for name, known in CATALOGUE.items():
        weights = f"timm/{known.timm}" if known.timm else "none: --scratch"
        rows.append([name, tasks[known.stages], weights, known.idea])
    rows.append(["timm/NAME", "by its maps", "timm's default, or NAME.TAG", "any other CNN"])
    print_rows(rows, ["backbone", "tasks", "pretrained weights", "idea"])


@app.command()
def pull(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[BACKBONE]...", help="Others to train on. Default: the shared two."
        ),
    ] = None,
) -> None:
    """Download the pretrained backbones, after which no command needs the network."""
    from visiontool.nets.backbones import BACKBONES, check_name

    for name in names or BACKBONES:
        check_name(name)
        if name in BACKBONES:
            notice(f"{BACKBONES[name].repository} is at {BACKBONES[name].download()}")
        else:
            from visiontool.nets.libraries import pretrained_weights

            notice(f"{name} is at {pretrained_weights(name)}")


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {figure}" for name, figure in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
