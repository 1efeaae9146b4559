"""The file that names a set's classes, and may give each a value or a colour in the masks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from visiontool.datasets.files import child, read_lines

Colour = tuple[int, int, int]

NAMES = (
    "labelmap.txt",
    "class_dict.csv",
    "label_colors.txt",
    "colors.txt",
    "colours.txt",
    "classes.txt",
    "classes.csv",
    "_classes.csv",
    "class_names.txt",
    "labels.txt",
    "obj.names",
    "classes.names",
    "_darknet.labels",
)

_GAP = r"[\s,;:]+"
_RGB = rf"[(\[\"]?(?P<rgb>\d{{1,3}}{_GAP}\d{{1,3}}{_GAP}\d{{1,3}}|#[0-9a-fA-F]{{6}})[)\]\"]?"
_VALUE = rf"(?P<value>\d+){_GAP}"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_RGB}{_GAP}(?P<name>.+)",  # 128 64 128 road
        rf"{_VALUE}(?P<name>\D.*?){_GAP}{_RGB}",  # 3,road,128,64,128
        rf"(?P<name>.+?){_GAP}{_RGB}(:.*)?",  # road,128,64,128 and CVAT's road:128,64,128::
        r"(?P<value>\d+) *[\t,;:]\s*(?P<name>.+)",  # 3,road
    )
]
_SPACED = re.compile(rf"{_VALUE}(?P<name>.+)")  # 3 road


@dataclass(frozen=True)
class Legend:
    names: dict[int, str] = field(default_factory=dict)  # by value in an index mask
    colours: dict[Colour, int] = field(default_factory=dict)  # the value that each stands for
    source: str = ""


def find_legend(*folders: Path) -> Legend:
    """The legend in the first of these folders that has one, or else an empty one."""
    file = next(filter(None, (child(folder, *NAMES) for folder in folders)), None)
    return read_legend(file) if file else Legend()


def read_legend(file: Path) -> Legend:
    lines = [line.strip(",; \t") for _, line in read_lines(file)]
    # labelme gives `__ignore__` the value -1, so it takes no place in the count.
    lines = [line for line in lines if line and line != "__ignore__" and not line.startswith("# ")]
    rows = [{"name": line} for line in lines]
    counted = any(line.startswith("0 ") for line in lines[:2])  # or else `2 euro` is a name
    for form in [*_FORMS, _SPACED] if counted else _FORMS:
        matches = [form.fullmatch(line) for line in lines]
        if all(matches[1:]) and any(matches):  # a first line that differs is a header
            rows = [match.groupdict() for match in matches if match]
            break
    values = [int(row.get("value", position)) for position, row in enumerate(rows)]
    valued = list(zip(values, rows, strict=True))
    return Legend(
        {value: row["name"].strip('" ') for value, row in valued},
        {_colour(row["rgb"]): value for value, row in valued if "rgb" in row},
        str(file),
    )


def _colour(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text[1:]) if "#" in text else map(int, re.split(_GAP, text))
    return red, green, blue


def voc_colour(value: int) -> Colour:
    """Pascal VOC's palette, which deals the bits of a value out to red, green and blue."""
    red, green, blue = (
        sum((value >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
        for channel in range(3)
    )
    return red, green, blue
