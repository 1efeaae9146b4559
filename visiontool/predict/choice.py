"""Which model answers under which record key."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.labels import suggestion
from visiontool.core.models import Model, load_model
from visiontool.core.records import RESERVED_KEYS
from visiontool.nets.backbones import has_backbone
from visiontool.tasks import COMMANDS, TASKS, task_of

ModelNames = Iterable[str | Path] | Mapping[str, str | Path]


def choose_models(
    tasks: Iterable[str], models: ModelNames, instances: bool = False
) -> dict[str, Model]:
    """Each task's shipped model, unless one of `models` takes its place.

    A bare model goes under its own task. `KEY=M`, or an entry of a mapping, goes under KEY.
    """
    tasks = list(tasks)
    for task in tasks:
        if task not in COMMANDS:
            hint = suggestion(task, COMMANDS) or f" The tasks are {', '.join(COMMANDS)}."
            raise UserError(f"There is no task called {task!r}.{hint}")
    chosen: dict[str, Model] = {}
    for key, name in models.items() if isinstance(models, Mapping) else map(_split, models):
        if key in RESERVED_KEYS:
            raise UserError(f"Records already use the key {key!r}: give {name} another.")
        model = load_model(name, key if key in COMMANDS else None)
        key = key or model.card.command
        if key in chosen:
            raise UserError(f"Two models would answer as {key!r}: name one, as in mine={name}.")
        chosen[key] = model
    by_task = {
        task: chosen.get(task) or load_model(task_of(task, instances).default_model)
        for task in COMMANDS
        if task in tasks or task in chosen
    }
    chosen = by_task | chosen
    if instances and all(model.card.task != "instances" for model in chosen.values()):
        raise UserError(
            "--instances is for segment, with the shipped model or one from "
            "`visiontool train segment --instances`."
        )
    return chosen


def check_runnable(model: Model) -> None:
    cards = model.card, (model.detector or model).card
    if not all(map(has_backbone, cards)) or model.card.task not in TASKS:
        raise UserError(f"{model.name} needs a task or backbone that this version lacks.")


def _split(name: str | Path) -> tuple[str, str | Path]:
    key, equals, rest = str(name).partition("=")
    return (key, rest) if equals and not Path(name).is_file() else ("", name)
