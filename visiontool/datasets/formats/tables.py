"""A CSV file of images, with a column of labels or with a 0/1 column for each label."""

import re
from functools import partial
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name
from visiontool.datasets.assembly import dataset_of
from visiontool.datasets.files import split_called, written_path
from visiontool.datasets.formats.locate import image_paths, label_files, only_file
from visiontool.datasets.formats.table_file import Table, read_table
from visiontool.datasets.photos import measure
from visiontool.datasets.reading import WHOLE, Reading, Splits
from visiontool.datasets.samples import Dataset, Sample

_LABEL_TITLES = re.compile(r"(label|tag|genre|target)s?|class(es)?|category|categories")
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")


def find(path: Path, reading: Reading) -> Splits:
    splits: Splits = {}
    tables = label_files(path, (".csv", ".tsv"), partial(_lists_images, reading))
    for split, found in tables.items():
        if not (table := read_table(only_file(found))):
            raise UserError(f"{path} needs a column of image files, and one or more of labels.")
        at = table.split_column
        stated = [""] * len(table.rows) if at is None else table.column(at)
        names = [split_called(name) or name or split for name in stated]
        if WHOLE in names and "train" in names:
            line = table.rows[names.index(WHOLE)][0]
            raise UserError(f"{table.file}:{line}: the row names no split, as the others do.")
        for name in dict.fromkeys(names or [split]):
            splits[name] = partial(_read, table, [each == name for each in names], reading)
    return splits


def _lists_images(reading: Reading, file: Path) -> bool:
    """Folders hold other tables too, such as one of class ids and names."""
    if not (table := read_table(file)):
        return False
    names = list(map(written_path, table.column(table.path_column)))
    try:
        return is_image_name(names[0]) or bool(image_paths(file, names, reading.images))
    except UserError:
        return False


def _read(table: Table, wanted: list[bool], reading: Reading) -> Dataset:
    classes, labels = _labels(table, reading)
    index = {name: position for position, name in enumerate(classes)}
    listed: dict[Path, tuple[str, set[int]]] = {}  # an image may have a row for each label
    rows = zip(table.rows, table.column(table.path_column), labels, wanted, strict=True)
    for (line, cells), name, names, is_wanted in rows:
        place = f"{table.file}:{line}"
        if not is_wanted:
            continue
        if not name:
            reading.skip(place, "the row names no image")
        elif any(cells[len(table.titles) :]):
            reading.stop(place, "the row has more cells than the first: put its labels in quotes")
        else:
            listed.setdefault(written_path(name), (place, set()))[1].update(index[n] for n in names)
    if reading.task == "classify":
        listed = {name: row for name, row in listed.items() if _has_one_label(*row, reading)}
    paths = image_paths(table.file, list(listed), reading.images)
    sizes = measure(paths, reading, [place for place, _ in listed.values()])
    samples = [
        Sample(path, *size, labels=tuple(sorted(found)))
        for path, size, (_, found) in zip(paths, sizes, listed.values(), strict=True)
        if size
    ]
    return dataset_of(table.file, classes, samples)


def _has_one_label(place: str, labels: set[int], reading: Reading) -> bool:
    if not labels:
        reading.skip(place, "the image has no label")
    elif len(labels) > 1:
        reading.stop(
            place, f"the image has {len(labels)} labels: classify takes one, tag takes any"
        )
    return bool(labels)


def _labels(table: Table, reading: Reading) -> tuple[list[str], list[list[str]]]:
    """The classes, and the labels of each row."""
    titles = table.titles
    others = [
        at
        for at, title in enumerate(titles)
        if at not in (table.path_column, table.split_column)
        and title.lower() not in ("id", "index", "unnamed: 0")
        and (title or (not any(titles) and any(table.column(at))))
    ]
    named = [at for at in others if _LABEL_TITLES.fullmatch(titles[at].lower())]
    # Among several columns, a stray value is a slip to report. Alone, it is one more class.
    flags = [
        at
        for at in others
        if titles[at] and _flag_share(table.column(at)) >= (1 if [at] in (named, others) else 0.5)
    ]
    if len(flags) == 1 and (flags == named or reading.task == "classify"):
        flags = []  # two classes, called 0 and 1
    listing = [at for at in named if at not in flags] or others
    if len(flags) > 1 or (flags and not named):
        if unused := [titles[at] for at in others if at not in flags]:
            notice(f"{table.file}: not taken for labels, as not 0 or 1: {', '.join(unused)}.")
        return _from_flags(table, flags, reading)
    if len(listing) != 1:
        raise UserError(f"{table.file}: give it a header that calls one column `labels`.")
    for (line, _), cell in zip(table.rows, table.column(listing[0]), strict=True):
        if "\n" in cell:
            start = line - cell.count("\n")
            reading.stop(
                f"{table.file}:{start}", "the labels run over lines: is a quote left open?"
            )
    labels = _from_lists(table.column(listing[0]), reading.task)
    return sorted({name for names in labels for name in names}), labels


def _flag(cell: str) -> bool | None:
    word = re.sub(r"([.,]0+)?(e\+?0+)?$", "", cell.lower())
    return True if word in _YES else False if word in _NO else None


def _flag_share(cells: list[str]) -> float:
    flags = [_flag(cell) is not None for cell in cells if cell]
    return sum(flags) / len(flags) if flags else 1


def _from_flags(
    table: Table, columns: list[int], reading: Reading
) -> tuple[list[str], list[list[str]]]:
    labels: list[list[str]] = [[] for _ in table.rows]
    for at in columns:
        for (line, _), cell, names in zip(table.rows, table.column(at), labels, strict=True):
            if (flag := _flag(cell)) is None:
                reading.stop(f"{table.file}:{line}", f"{table.titles[at]} is {cell}, not 0 or 1")
            elif flag:
                names.append(table.titles[at])
    return list(dict.fromkeys(table.titles[at] for at in columns)), labels


def _from_lists(cells: list[str], task: str | None) -> list[list[str]]:
    """Split at `;` and `|`, and at commas and spaces unless those are more likely part of names."""
    if all(re.fullmatch(r"\[\s*(['\"].*)?\]|", cell) for cell in cells):  # as pandas writes lists
        return [[name for _, name in re.findall(r"(['\"])(.+?)\1", cell)] for cell in cells]
    marks = ";|," if task != "classify" or _are_lists(cells, ",") else ";|"
    marked = any(mark in cell for cell in cells for mark in marks)
    if not marked and task != "classify" and any(" " in cell for cell in cells):
        spaced = _are_lists(cells, " ")
        marks += " " * spaced
        notice(f"Spaces are taken {'to part' if spaced else 'as part of'} labels; `;` parts them.")
    return [list(filter(None, map(str.strip, re.split(f"[{marks}]", cell)))) for cell in cells]


def _are_lists(cells: list[str], mark: str) -> bool:
    """Whether the cells look like combinations of a few words, as names would not."""
    wholes = set(filter(None, cells))
    parts = {part.strip() for cell in wholes for part in cell.split(mark)}
    return len(parts) < len(wholes)
