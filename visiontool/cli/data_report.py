"""What `data check` shows of a data set: its counts, and some of its samples, drawn."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from visiontool.core.console import printable, track
from visiontool.core.errors import UserError
from visiontool.core.images import read_picture
from visiontool.datasets.assembly import all_classes, with_classes
from visiontool.datasets.files import distinct_names
from visiontool.datasets.findings import card_of, findings_of
from visiontool.datasets.reading import Fault
from visiontool.datasets.samples import Dataset
from visiontool.outputs.draw import draw
from visiontool.outputs.folders import encode_picture, save
from visiontool.tasks import COMMANDS

_DRAWN_SIDE = 1280


def summarise(layout: str, parts: dict[str, Dataset], faults: list[Fault]) -> dict[str, Any]:
    classes = all_classes(parts.values())
    posed = max(parts.values(), key=lambda part: len(part.keypoints))
    paths = Counter(path for part in parts.values() for path in {s.path for s in part.samples})
    return {
        "layout": layout,
        "tasks": [task for task in COMMANDS if any(task in part.tasks for part in parts.values())],
        "classes": classes,
        "keypoints": posed.keypoints,
        "flip_order": posed.flip_order,
        "splits": {split: _counts(with_classes(part, classes)) for split, part in parts.items()},
        "in_several_splits": [str(path) for path, count in paths.items() if count > 1],
        "faults": [asdict(fault) for fault in faults],
    }


def _counts(part: Dataset) -> dict[str, Any]:
    images = Counter(label for sample in part.samples for label in sample.labels)
    objects = Counter(shape.label for sample in part.samples for shape in sample.shapes)
    return {
        "images": len(part.samples),
        "background": sum(not sample.labels for sample in part.samples),
        "objects": objects.total(),
        "masks": sum(bool(sample.class_map) for sample in part.samples),
        "per_class": {
            name: {"images": images[label], "objects": objects[label]}
            for label, name in enumerate(part.classes)
        },
    }


def print_summary(summary: dict[str, Any]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)

    def say(line: str, style: str | None = None) -> None:
        console.print(printable(line), style=style, soft_wrap=True)

    say(f"Layout: {summary['layout']}")
    say(f"Serves: {', '.join(summary['tasks']) or 'no task, since it has no labels'}")
    if summary["keypoints"]:
        flips = "" if summary["flip_order"] else " (no left and right pairs, so never flipped)"
        say(f"Keypoints: {', '.join(summary['keypoints'])}{flips}")
    columns = "images", "background", "objects", "masks"
    table = _table("split", *columns)
    for split, counts in summary["splits"].items():
        table.add_row(Text(printable(split)), *(f"{counts[column]:,}" for column in columns))
    console.print(table)
    if summary["classes"]:
        console.print(_balance(summary))
    if shared := summary["in_several_splits"]:
        say(f"Images in more than one split: {len(shared):,}, such as {shared[0]}", "yellow")
    for fault in summary["faults"]:
        kind, style = ("Error", "red") if fault["fatal"] else ("Left out", "yellow")
        say(f"{kind}: {fault['place']}: {fault['problem']}", style)
    fatal, total = sum(fault["fatal"] for fault in summary["faults"]), len(summary["faults"])
    say(f"Faults: {total:,}, of which {fatal:,} must be put right." if total else "No faults.")


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for title in numbers:
        table.add_column(Text(printable(title)), justify="right")
    return table


def _balance(summary: dict[str, Any]) -> Table:
    """Each class's objects in each split or, where there are none, its images."""
    unit = "objects" if "detect" in summary["tasks"] else "images"
    rows = {
        name: [counts["per_class"][name][unit] for counts in summary["splits"].values()]
        for name in summary["classes"]
    }
    total, most = (max(pick(map(sum, rows.values())), 1) for pick in (sum, max))
    table = _table(f"{unit} by class", *summary["splits"], "share")
    table.add_column()
    for name, counts in rows.items():
        cells = [f"{count:,}" for count in counts]
        bar = "#" * round(16 * sum(counts) / most)
        table.add_row(Text(printable(name)), *cells, f"{sum(counts) / total:.1%}", bar)
    return table


def draw_samples(parts: dict[str, Dataset], folder: Path, limit: int) -> int:
    """Draw the labels of up to `limit` images a split, spread over it. Say how many in all."""
    jobs = []
    for split, part in parts.items():
        # Where few images have masks, those are the ones to see.
        pool = [sample for sample in part.samples if sample.class_map] or part.samples
        count = min(limit, len(pool))
        chosen = [pool[number * len(pool) // count] for number in range(count)]
        names = distinct_names([sample.path for sample in chosen])
        home = folder / Path(split).name.lstrip(".")  # a CSV may call a split anything
        jobs += [
            (part, s, home / f"{Path(n).stem}.jpg") for s, n in zip(chosen, names, strict=True)
        ]
    homes = {path.parent.resolve() for *_, path in jobs}
    sources = {sample.path.parent for part in parts.values() for sample in part.samples}
    if homes & {source.resolve() for source in sources}:
        raise UserError(f"Drawings in {folder} would mix with the images: choose another folder.")

    for part, sample, path in track(jobs, "Drawing"):
        located: list[str] = [task for task in ("segment", "detect", "pose") if task in part.tasks]
        results = {task: findings_of(part, sample, task) for task in located or ["tag"]}
        pixels = draw(read_picture(sample.path, _DRAWN_SIDE), results, {"pose": card_of(part)})
        save(path, encode_picture(Image.fromarray(pixels), path.suffix))
    return len(jobs)
