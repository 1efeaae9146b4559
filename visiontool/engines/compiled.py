"""Compiled networks on disk. Each file ends in a checksum: OpenVINO may crash on a damaged one."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from visiontool.core.files import atomic, cache_dir, trim

CACHE_LIMIT = 2 * 2**30


def mapped(key: str) -> np.ndarray | None:
    """The bytes that were kept under a key, mapped and not copied, if they are whole."""
    with suppress(OSError, ValueError):  # absent, or empty
        content = np.memmap(_path(key), np.uint8, "c")
        if _checksum(content[:-4].data) == content[-4:].tobytes():
            with suppress(OSError):
                _path(key).touch()
            return content[:-4]
    return None


def keep(key: str, blob: memoryview) -> None:
    with suppress(OSError), atomic(_path(key)) as scratch, scratch.open("wb") as file:
        file.writelines([blob, _checksum(blob)])  # with a full disk, only speed is lost
    trim(_path(key).parent, CACHE_LIMIT)


def _path(key: str) -> Path:
    return cache_dir() / "compiled" / f"{key}.blob"


def _checksum(blob: memoryview) -> bytes:
    return zlib.crc32(blob).to_bytes(4)
