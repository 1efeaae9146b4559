"""Finding a YOLO set's description, its images by split, and the label file of each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.datasets import files
from visiontool.datasets.reading import WHOLE

Config = dict[str, Any]  # of strings, in lists and dicts

_NAMES = re.compile(rb"^names *:", re.MULTILINE)
_YAML = (".yaml", ".yml")
_IMAGE_FOLDERS = ("images", "jpegimages")


def find_config(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in _YAML else None
    named = files.child(path, "data.yaml", "data.yml", "dataset.yaml")
    others = (file for file in files.files_in(path, *_YAML) if _NAMES.search(file.read_bytes()))
    return named or next(others, None)


def read_config(file: Path) -> Config:
    try:
        # Every value stays a string, so that classes called `no` or `010` keep their names.
        config = yaml.load(files.read_text(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}:{mark.line + 1}" if mark else file
        raise UserError(
            f"{place}: this is not YAML: {getattr(error, 'problem', error)}."
        ) from error
    if not isinstance(config, dict):
        raise UserError(f"{file} does not describe a YOLO data set: it has no `names`.")
    return {key: value for key, value in config.items() if value not in ("", "null", "~")}


def stated_sources(file: Path, config: Config) -> dict[str, list[Path]]:
    """Each split's folders or lists of images, as data.yaml gives them."""
    root = files.written_path(str(config.get("path", ".")))
    splits = {}
    for key, value in config.items():
        if split := files.split_called(key):
            written = value if isinstance(value, list) else [value]
            found = [nearby(file.parent, root / files.written_path(str(w))) for w in written]
            if missing := [source for source in found if not files.exists(source)]:
                if split == "train":
                    raise UserError(f"{file}: `{key}` names {missing[0]}, which is not there.")
                notice(f"{file}: `{key}` names {missing[0]}, which is not there.", "yellow")
            else:
                splits[split] = found
    # YOLO's own trainer insists on a val, so a set without one names its training images twice.
    if "train" in splits and splits["train"] == splits.get("val"):
        del splits["val"]
        if len(splits) == 1:
            return {WHOLE: splits["train"]}
    return splits


def nearby(home: Path, written: Path) -> Path:
    """A path as written or, since most were written on another machine, its end under `home`."""
    parts = written.parts
    # The end must keep the name of its split, or it could lead to the images of another.
    named = [at for at, part in enumerate(parts) if files.split_called(part)]
    ends = (home.joinpath(*parts[at:]) for at in range(named[-1] + 1 if named else len(parts)))
    return next(filter(files.exists, ends), home / written)


def found_sources(root: Path) -> dict[str, list[Path]]:
    """Each split's folders or lists of images, where no data.yaml gives them."""
    images = files.child(root, *_IMAGE_FOLDERS) or root
    lists = {
        split: [file]
        for file in files.files_in(root, ".txt")
        if (split := files.split_called(file.stem)) and file.stem.isalpha()
    }
    return files.split_folders(images) or lists or {WHOLE: [images]}


def listed_images(source: Path, root: Path) -> Iterator[tuple[str, Path]]:
    """Each image of a folder or a list, with the place that names it."""
    if source.is_dir():
        yield from (("", image) for image in files.images_under(source))
    else:
        for place, line in files.read_lines(source):
            image = nearby(source.parent, files.written_path(line))
            yield place, image if files.is_file(image) else nearby(root, files.written_path(line))


def label_folder(folder: Path) -> Path:
    """The folder's twin under `labels`, or the folder itself where labels lie beside images."""
    for parts in folder.parts, files.absolute(folder).parts:
        for at in reversed(range(len(parts))):
            if parts[at].lower() in _IMAGE_FOLDERS and (
                labels := files.child(Path(*parts[:at]), "labels")
            ):
                twin = labels.joinpath(*parts[at + 1 :])
                return twin if twin.is_dir() else folder
    return folder
