"""Where caches live, and writing a file so that it is whole or absent."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from visiontool.core.urls import Place, Url


@cache
def cache_dir() -> Path:
    """The folder for compiled networks and features; a temporary one under a read-only home."""
    folder = Path(os.environ.get("VISIONTOOL_CACHE") or platformdirs.user_cache_dir("visiontool"))
    return folder if is_writable(folder) else _private_temporary_dir()


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _private_temporary_dir() -> Path:
    # A compiled network is code, so a folder that someone else could have filled will not do.
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"visiontool-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid == os.getuid():
            return folder
    return Path(tempfile.mkdtemp(prefix="visiontool-"))


@contextmanager
def atomic(path: Place) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    if isinstance(path, Url):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "part")
            path.upload(Path(folder, "part"))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def digest_of(*parts: str | bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()[:24]


def bytes_in(folder: Path) -> int:
    return sum(status.st_size for status, _ in _listing(folder))


def trim(folder: Path, limit: int) -> None:
    """Delete a cache's least recently touched files until the rest fit in `limit` bytes."""
    for status, path in sorted(_listing(folder), key=lambda file: -file[0].st_mtime):
        limit -= status.st_size
        if limit < 0:
            with suppress(FileNotFoundError, PermissionError):  # Windows keeps a mapped file
                path.unlink()


def _listing(folder: Path) -> Iterator[tuple[os.stat_result, Path]]:
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):  # another run may be at work in it
            yield path.stat(), path
