"""Finding a data set's files, and the lines in them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "tr"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "te"], "test"),
}
# Unlike Path's methods, these answer for any text that a label file gives as a name.
exists, is_file = os.path.exists, os.path.isfile

_CLUTTER = (".", "__MACOSX", "@eaDir")  # what operating systems and archivers leave behind


def split_called(name: str) -> str | None:
    """The split that a name such as `Valid` or `train2017` stands for."""
    return _SPLIT_WORDS.get(name.strip().lower().rstrip("0123456789"))


def split_within(name: str) -> str | None:
    """The split that the last telling word of a name such as `instances_val2017` stands for."""
    return next(filter(None, map(split_called, reversed(re.split(r"[\W_]+", name)))), None)


def entries(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as listing:
        visible = [entry for entry in listing if not entry.name.startswith(_CLUTTER)]
    return sorted(visible, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in entries(folder) if entry.is_dir()]


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    names = (entry.name for entry in entries(folder) if not entry.is_dir())
    return [folder / name for name in names if name.lower().endswith(suffixes)]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file under a folder, in order. Links are followed, but never round a loop."""
    if (real := folder.resolve()) not in above:
        for entry in entries(folder):
            if entry.is_dir():
                yield from walk(folder / entry.name, above | {real})
            else:
                yield folder / entry.name


def images_under(folder: Path) -> list[Path]:
    return list(filter(is_image_name, walk(folder)))


def child(folder: Path, *names: str) -> Path | None:
    """The first of these lower-case names that the folder holds, in any case."""
    present = {entry.name.lower(): entry.name for entry in entries(folder)}
    return next((folder / present[name] for name in names if name in present), None)


def split_folders(folder: Path) -> dict[str, list[Path]]:
    """The subfolders that are named like splits, such as `valid` or `train2017`."""
    found: dict[str, list[Path]] = {}
    for subfolder in subfolders(folder):
        if split := split_called(subfolder.name):
            found.setdefault(split, []).append(subfolder)
    return found


def written_path(text: str) -> Path:
    """A path as a file states it, which may have been on Windows."""
    return Path(text.strip().replace("\\", "/"))


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [(f"{path}:{number}", line) for number, line in lines if line]


def common_folder(paths: Iterable[Path]) -> Path:
    """The deepest folder that holds all of these files, as an absolute path."""
    return Path(os.path.commonpath([absolute(path).parent for path in paths] or [Path.cwd()]))


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """File names for one flat folder, distinct even without their suffixes or their case."""
    root, stems = common_folder(paths), Counter(path.stem.lower() for path in paths)
    names, taken = [], Counter[str]()
    for path in paths:
        stem = path.stem
        if stems[stem.lower()] > 1:
            stem = "_".join([*absolute(path).parent.relative_to(root).parts, stem])
        while count := taken[stem.lower()]:
            taken[stem.lower()] += 1
            stem = f"{stem}_{count + 1}"
        taken[stem.lower()] += 1
        names.append(stem + path.suffix)
    return names


def absolute(path: Path) -> Path:
    """Without `..`, but with its links as they are: a linked image keeps its name in the set."""
    return Path(os.path.normpath(path.absolute()))
