"""A file of predictions, as a list of findings for each of a data set's samples."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.models import command_of
from visiontool.core.records import RESERVED_KEYS, Finding
from visiontool.datasets.formats.coco_shapes import Entry
from visiontool.datasets.samples import Dataset
from visiontool.evaluate.coco_results import read_annotations, read_results
from visiontool.evaluate.entries import checked, located
from visiontool.evaluate.notices import examples, warn_of
from visiontool.evaluate.pairing import positions_by_name
from visiontool.tasks import TASKS

_FORMS = "--predictions takes visiontool's JSON lines, a COCO results list or a COCO file."
_NOT_SPACE = re.compile(r"\S")


def read_predictions(path: Path, dataset: Dataset, task: str) -> list[list[Finding]]:
    """Read our records or either of COCO's forms, whatever the file is called."""
    lines = list(_entries(path))
    entries = [entry for _, entry in lines]
    if not entries:
        notice(f"{path} holds no predictions.", "yellow")
        return [[] for _ in dataset.samples]
    if "path" in entries[0]:
        return _read_records(path, lines, dataset, task)
    if "image_id" in entries[0]:
        return read_results(path, entries, dataset, task)
    if "annotations" in entries[0] and len(entries) == 1:
        return read_annotations(path, entries[0], dataset, task)
    raise UserError(f"{path} has no `path`, `image_id` or `annotations`. {_FORMS}")


def _entries(path: Path) -> Iterator[tuple[int, Entry]]:
    """Each JSON object, alone or in a list, with the line on which it or its list starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    try:
        text = path.read_text("utf-8-sig")
        while following := _NOT_SPACE.search(text, end):
            line, start = line + text.count("\n", start, following.start()), following.start()
            value, end = decoder.raw_decode(text, start)
            for entry in value if isinstance(value, list) else [value]:
                if not isinstance(entry, dict):
                    raise UserError(f"{path}, line {line}: this is no JSON object. {_FORMS}")
                yield line, entry
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. {_FORMS}") from error
    except json.JSONDecodeError as error:
        problem = f"the JSON is damaged or cut short ({error.msg})"
        raise UserError(f"{path}, line {error.lineno}: {problem}. {_FORMS}") from error


def _read_records(
    path: Path, lines: list[tuple[int, Entry]], dataset: Dataset, task: str
) -> list[list[Finding]]:
    key = _results_key(path, [record for _, record in lines], command_of(task))
    records: dict[str, tuple[int, Entry]] = {}
    repeated = []
    for line, record in lines:
        with located(f"{path}, line {line}"):
            name = str(Path(record["path"]))
        if key in record and name in records and key in records[name][1]:
            repeated.append(name)
        if key in record or name not in records:
            records[name] = line, record
    warn_of("Of an image's several records, the last is used", repeated)

    predictions: list[list[Finding]] = [[] for _ in dataset.samples]
    failed, resized = [], []
    for name, positions in positions_by_name(path, records, dataset).items():
        line, record = records[name]
        sample = dataset.samples[positions[0]]
        size = {"width": sample.width, "height": sample.height}
        if key not in record:
            failed.append(name)
        elif task in ("detect", "pose") and any(record.get(k, size[k]) != size[k] for k in size):
            resized.append(name)
        with located(f"{path}, line {line}"):
            findings = [checked(_finding(one), task, sample) for one in record.get(key) or []]
        for position in positions:
            predictions[position] = findings
    warn_of("Error records, and others without results, count as nothing found", failed)
    warn_of("Predicted at another size than the image's, so coordinates may not line up", resized)
    return predictions


def _finding(entry: Any) -> Finding:
    if not isinstance(entry, dict):
        raise ValueError(
            f"a prediction must be an object with a label and score, not {entry!r:.60}"
        )
    return Finding.from_json({"class": -1} | entry)  # classes are matched by name


def _results_key(path: Path, records: list[Entry], task: str) -> str:
    """The task's own key, or else the one that `run --model KEY=M` gave."""
    keys = {key for record in records for key, value in record.items() if isinstance(value, list)}
    keys -= set(RESERVED_KEYS)
    if task in keys or not keys:
        return task
    if len(custom := keys - set(TASKS)) == 1:
        return custom.pop()
    raise UserError(f"{path} holds results under {examples(sorted(keys))}, but none under {task}.")
