"""The files of a Pascal VOC folder, and the lists that deal them out to splits."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visiontool.datasets import files
from visiontool.datasets.reading import MASKED

Listing = dict[str, str]  # where each name of a split is listed


@dataclass
class Tree:
    """A VOC folder's files, by name: the path below their own folder, without the suffix."""

    root: Path
    images: Path | None

    @cached_property
    def xml(self) -> dict[str, Path]:
        folder = files.child(self.root, "annotations", "annotation", "xmls", "xml", "labels")
        below = [file for file in files.walk(folder) if _is_xml(file)] if folder else []
        if folder and below:
            return _by_name(folder, below)
        return _by_name(self.root, files.files_in(self.root, ".xml"))

    @cached_property
    def photo_folder(self) -> Path:
        return self.images or files.child(self.root, "jpegimages", "images") or self.root

    @cached_property
    def photos(self) -> dict[str, Path]:
        return _by_name(self.photo_folder, files.images_under(self.photo_folder))

    @cached_property
    def masks(self) -> dict[str, Path]:
        folder = files.child(self.root, "segmentationclass")
        return _by_name(folder, files.files_in(folder, ".png")) if folder else {}


def _is_xml(file: Path) -> bool:
    return file.suffix.lower() == ".xml"


def _by_name(folder: Path, found: list[Path]) -> dict[str, Path]:
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in found}


def everything(tree: Tree) -> Listing:
    return {name: str(file) for name, file in (tree.masks | tree.xml).items()}


def split_lists(tree: Tree, task: str | None) -> dict[str, Listing]:
    main, masked = (_read_lists(tree, kind) for kind in ("main", "segmentation"))
    if not masked or (main and task not in MASKED):
        return main
    # Masks have splits of their own. Any other image that is not for testing adds its boxes.
    held = {split: masked[split] for split in ("val", "test") if split in masked}
    barred = {name for names in (*held.values(), main.get("test", {})) for name in names}
    pool = (item for names in (*main.values(), *masked.values()) for item in names.items())
    return {"train": {name: place for name, place in pool if name not in barred}} | held


def _read_lists(tree: Tree, kind: str) -> dict[str, Listing]:
    sets = files.child(tree.root, "imagesets")
    folder = sets and (files.child(sets, kind) or (sets if kind == "main" else None))
    lists = {}
    for file in files.files_in(folder, ".txt") if folder else []:
        split = "trainval" if file.stem == "trainval" else files.split_called(file.stem)
        if split and (lines := files.read_lines(file)):
            lists[split] = {_listed_name(line, tree): place for place, line in lines}
    if "train" not in lists and (both := lists.get("trainval")):
        lists["train"] = {name: both[name] for name in both if name not in lists.get("val", {})}
    return lists


def _listed_name(line: str, tree: Tree) -> str:
    """Lists ought to hold bare names, and often hold file names or paths."""
    if line in tree.xml or not (path := files.written_path(line)).name:
        return line
    spellings = path.as_posix(), path.with_suffix("").as_posix(), path.name, path.stem
    return next((name for name in spellings if name in tree.xml or name in tree.masks), line)
