"""What is already there, at a path or URL that results are to go to."""

import os

from visiontool.core.errors import UserError
from visiontool.core.urls import Place, Url


def has_content(file: Place) -> bool:
    return (
        file.is_file()
        and (file.info()["size"] if isinstance(file, Url) else file.stat().st_size) > 0
    )


def names_in(folder: Url) -> set[str]:
    return {name for name, _ in folder.entries()} if folder.exists() else set()


def check_creatable(path: Place, folder: bool) -> None:
    if isinstance(path, Url):  # whether a store may be written shows only on trying
        if path.is_file() if folder else not path.name or path.is_dir():
            raise UserError(f"Cannot write {path}: it is {'not ' * folder}a folder.")
        return
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest.is_dir() != (folder or nearest != path):
        kind = "a folder" if nearest.is_dir() else "not a folder"
        raise UserError(f"Cannot write {path}: {nearest} is {kind}.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write {path}: {nearest} is read-only.")
