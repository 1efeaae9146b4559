"""Finding a set's COCO JSON files, and the images that each describes."""

import mmap
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.datasets import files
from visiontool.datasets.reading import WHOLE

# Where a split has several files, how the name of the one for a task begins, best first.
_PREFIXES = {
    "pose": ("person_keypoints", "keypoints"),
    "segment": ("instances", "masks"),
}
_NOT_OBJECTS = ("captions", "image_info", "panoptic")
_IMAGE_FOLDERS = ("images", "Images", "JPEGImages", "data", "img", "imgs")
_PROBES = 50  # file names tried in each folder that might hold the images


def json_files(path: Path, task: str | None) -> dict[str, Path]:
    """The COCO file of each split."""
    if path.is_file():
        return {WHOLE: path} if path.suffix.lower() == ".json" else {}
    homes = [(WHOLE, path)]
    homes += [(split, home) for split, found in files.split_folders(path).items() for home in found]
    splits: dict[str, list[Path]] = {}
    for split, home in homes:
        for folder in filter(None, [home, files.child(home, "annotations")]):
            for file in filter(_is_coco, files.files_in(folder, ".json")):
                named = files.split_within(file.stem) if split == WHOLE else None
                splits.setdefault(named or split, []).append(file)
    if "train" in splits:
        splits.pop(WHOLE, None)  # the file from which the splits were made
    return {split: _choose(found, task) for split, found in splits.items()}


def _is_coco(file: Path) -> bool:
    if file.name.startswith(_NOT_OBJECTS) or not file.stat().st_size:
        return False
    with file.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(rb'"(file_name|categories|annotations)"', content) is not None


def _choose(found: list[Path], task: str | None) -> Path:
    if len(found) == 1:
        return found[0]
    for prefix in _PREFIXES.get(task or "", ("instances", "boxes")):
        if len(fitting := [file for file in found if file.name.startswith(prefix)]) == 1:
            notice(f"Taking {fitting[0]}, of {len(found)} COCO files for its split.")
            return fitting[0]
    names = ", ".join(file.name for file in found)
    raise UserError(f"{found[0].parent} holds several COCO files ({names}): name the one to use.")


def image_paths(file: Path, names: Sequence[Path], images: Path | None) -> list[Path]:
    """Where the images are: as `file` names them, or else by their last names alone."""
    probes = names[:: len(names) // _PROBES + 1]
    spellings: list[Callable[[Path], Path]] = [Path]
    if len({name.name for name in names}) == len(set(names)):
        spellings.append(lambda name: Path(name.name))
    for folders in _likely_folders(file, images):
        for spell in spellings:
            counts = {
                folder: sum((folder / spell(name)).is_file() for name in probes)
                for folder in folders
            }
            best = [folder for folder in counts if counts[folder] == max(counts.values()) > 0]
            if len({(folder / spell(probes[0])).resolve() for folder in best}) > 1:
                choices = " or ".join(map(str, best))
                raise UserError(f"The images of {file} may be in {choices}: say with --images.")
            if best:
                return [best[0] / spell(name) for name in names]
    if not names:
        return []
    where = f"in {images}" if images else "near it"
    raise UserError(
        f"The images of {file}, such as {names[0]}, are not {where}: "
        "name their folder with --images (or --val-images)."
    )


def _likely_folders(file: Path, images: Path | None) -> list[list[Path]]:
    """Groups of equally likely folders, the likeliest first."""
    home = file.parent
    if files.absolute(home).name.lower() in ("annotations", "annotation", "labels"):
        homes = [home, home.parent if home.name not in ("", "..") else home / ".."]
    else:
        homes = [home]
    roots = [images] if images else homes
    plain = roots + [root / name for root in roots for name in _IMAGE_FOLDERS]
    below = [folder for root in plain for folder in files.subfolders(root)]
    split = files.split_within(file.stem)
    exact = [folder for folder in below if folder.name in (file.stem, file.stem.split("_")[-1])]
    alike = [folder for folder in below if split and files.split_called(folder.name) == split]
    inside = [folder / "images" for folder in exact + alike]
    others = [f for f in below if not split or files.split_called(f.name) in (None, split)]
    return [exact, alike, inside, roots, plain, others]
