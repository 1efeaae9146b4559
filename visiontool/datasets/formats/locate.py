"""For sets labelled in one file a split, COCO or CSV: finding those files, and their images."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from visiontool.core.errors import UserError
from visiontool.core.images import is_image_name
from visiontool.datasets import files
from visiontool.datasets.reading import WHOLE

_LABEL_FOLDERS = ("annotations", "annotation", "labels")
_IMAGE_FOLDERS = ("images", "Images", "JPEGImages", "data", "img", "imgs")
_USUAL_SUFFIXES = (".jpg", ".png", ".jpeg", ".tif", ".JPG", ".JPEG")
_PROBES = 20  # file names tried in each folder that might hold the images


def label_files(
    path: Path, suffixes: tuple[str, ...], holds_labels: Callable[[Path], bool]
) -> dict[str, list[Path]]:
    """The files of each split, which a file's name or its folder's name tells."""
    if path.is_file():
        return {WHOLE: [path]} if path.suffix.lower() in suffixes else {}
    homes = [(WHOLE, path)]
    homes += [(split, home) for split, found in files.split_folders(path).items() for home in found]
    splits: dict[str, list[Path]] = {}
    for split, home in homes:
        for folder in filter(None, [home, files.child(home, *_LABEL_FOLDERS)]):
            for file in filter(holds_labels, files.files_in(folder, *suffixes)):
                named = files.split_within(file.stem) if split == WHOLE else None
                splits.setdefault(named or split, []).append(file)
    if "train" in splits:
        splits.pop(WHOLE, None)  # the file from which the splits were made
    return splits


def only_file(found: list[Path]) -> Path:
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise UserError(f"{found[0].parent} holds several label files ({names}): name one of them.")
    return found[0]


def image_paths(file: Path, names: Sequence[Path], images: Path | None) -> list[Path]:
    """Where the images are that `file` names: in `images`, or else somewhere near it."""
    if not names:
        return []
    probes = names[:: len(names) // _PROBES + 1]
    spellings = _spellings(names)
    for folders in _likely_folders(file, images):
        for spell in spellings:
            counts = {
                folder: sum(files.is_file(folder / spell(name)) for name in probes)
                for folder in folders
            }
            most = max(counts.values(), default=0)
            best = [folder for folder, count in counts.items() if count == most > 0]
            if len({(folder / spell(probes[0])).resolve() for folder in best}) > 1:
                choices = " or ".join(map(str, best[:3]))
                raise UserError(f"The images of {file} may be in {choices}: say with --images.")
            if best:
                return [best[0] / spell(name) for name in names]
    where = f"in {images}" if images else "near it"
    raise UserError(
        f"The images of {file}, such as {names[0]}, are not {where}: "
        "name their folder with --images (or --val-images)."
    )


def _spellings(names: Sequence[Path]) -> list[Callable[[Path], Path]]:
    """As written; without the folders of another machine; or with the suffix that ids lack."""
    spellings: list[Callable[[Path], Path]] = [Path]
    for kept in range(len(names[0].parts) - 1, 0, -1):
        if len({name.parts[-kept:] for name in names}) == len(set(names)):
            spellings.append(partial(_tail, kept))
    if not is_image_name(names[0]):
        spellings += [partial(_suffixed, suffix) for suffix in _USUAL_SUFFIXES]
    return spellings


def _tail(kept: int, name: Path) -> Path:
    return Path(*name.parts[-kept:])


def _suffixed(suffix: str, name: Path) -> Path:
    return Path(f"{name}{suffix}")


def _likely_folders(file: Path, images: Path | None) -> list[list[Path]]:
    """Groups of equally likely folders, the likeliest first."""
    roots = [images or file.parent]
    if not images and files.absolute(file).parent.name.lower() in _LABEL_FOLDERS:
        roots.append(files.absolute(file).parents[1])
    usual = [root / name for root in roots for name in _IMAGE_FOLDERS]
    below = [folder for root in roots + usual for folder in files.subfolders(root)]
    split = files.split_within(file.stem)
    exact = [folder for folder in below if folder.name in (file.stem, file.stem.split("_")[-1])]
    alike = [folder for folder in below if split and files.split_called(folder.name) == split]
    inside = [folder / "images" for folder in exact + alike]
    # Splits often number their images alike, so another split's folder must never stand in.
    others = [f for f in below if not split or files.split_within(f.name) in (None, split)]
    return [exact, alike, inside, roots, usual, others]
