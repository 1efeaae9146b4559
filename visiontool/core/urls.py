"""Files and folders behind fsspec URLs, with the part of pathlib's interface that we use."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")
# Up to the last "@" of the host, or beyond it where a password has a slash. Azure has a
# container there.
_USER = re.compile(r"(?<=://)([^/?]*@(?![\w.]+\.windows\.net)|[^/:@\[]*:(?!\d*(/|$))[^@]*@)")
_WEB = ("http", "https")
# These have no folders to make, and an upload to them appears whole or not at all.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")


@dataclass(frozen=True, repr=False)
class Url:
    """Prints without its credentials. Whatever goes wrong with it is an OSError."""

    address: str

    def __repr__(self) -> str:
        """A query may be a key, or all that tells two images apart, so its digest stays."""
        plain, query = self._split()
        return plain + (f"?{sha256(os.fsencode(query)).hexdigest()[:16]}" if query else "")

    def __truediv__(self, name: str | PurePath) -> Url:
        return Url(f"{self.address.removesuffix('/')}/{PurePath(name).as_posix()}")

    @property
    def scheme(self) -> str:
        return self.address.partition("://")[0].lower()

    @property
    def on_web(self) -> bool:
        return self.scheme in _WEB

    @property
    def parent(self) -> Url:
        return Url(self.address.rpartition("/")[0] + "/")

    @property
    def name(self) -> str:
        return self._split()[0].rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def info(self) -> dict[str, Any]:
        with self._opened() as (system, path):
            return system.info(path)

    def exists(self) -> bool:
        return self._kind() is not None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def entries(self) -> list[tuple[str, bool]]:
        """The names in a folder, each with whether it is a folder too."""
        with self._opened() as (system, path):
            listing = system.ls(path, detail=True)
            system.invalidate_cache(path)  # or every folder of a walk would stay in memory
        named = ((entry["name"].rstrip("/"), entry["type"]) for entry in listing)
        others = ((name, kind) for name, kind in named if name != path.rstrip("/"))
        return [(name.rpartition("/")[2], kind == "directory") for name, kind in others]

    def read_bytes(self) -> bytes:
        with self._opened() as (system, path):
            # In one piece, or s3fs would first ask for the size.
            return system.cat_file(path, **{"max_concurrency": 1} if self.scheme == "s3" else {})

    def download(self, file: Path) -> None:
        with self._opened() as (system, path):
            system.get_file(path, str(file))

    def upload(self, file: Path) -> None:
        """Take the contents of `file`, whole or not at all."""
        with self._opened() as (system, path):
            if self.scheme in _OBJECT_STORES:
                system.put_file(str(file), path)
                return
            folder = path.rpartition("/")[0]
            system.makedirs(folder, exist_ok=True)
            system.put_file(str(file), scratch := f"{folder}/.{uuid.uuid4().hex}.part")
            system.mv(scratch, path)

    def _split(self) -> tuple[str, str]:
        """What may be shown, and the query. Off the web, a "?" alone is part of a name."""
        address = _USER.sub("", self.address)
        plain, _, query = address.partition("?")
        return (plain, query) if self.on_web or "=" in query else (address, "")

    def _kind(self) -> str | None:
        # Not fsspec's `exists`, to which a store that cannot be reached has nothing to lose.
        try:
            return self.info()["type"]
        except FileNotFoundError:
            return None

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        from fsspec import url_to_fs

        try:
            # From the host alone: fsspec would take a "::" in a name for a chain of URLs.
            system, _ = url_to_fs("/".join(self.address.split("/")[:3]) + "/")
            yield system, system._strip_protocol(self.address)
        except Exception as error:  # each store's client has its own kinds
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> OSError:
        for kind, number in (FileNotFoundError, errno.ENOENT), (PermissionError, errno.EACCES):
            if isinstance(error, kind) and not (self.on_web and error.__cause__):
                return OSError(number, os.strerror(number), str(self))
        # A client's message may quote the address.
        quotable = str(self) == self.address or isinstance(error, ImportError)
        cause = error.__cause__ if self.on_web and error.__cause__ else error
        words = str(cause).partition("\n")[0] if quotable else getattr(cause, "status", "")
        return OSError(errno.EIO, f"{type(cause).__name__} {words}".rstrip(". "), str(self))


Place = Path | Url


def is_url(text: str) -> bool:
    """An existing local path is literal, whatever it looks like."""
    return bool(_URL.match(text)) and not os.path.lexists(text)


def locate(text: str) -> Place:
    return Url(text) if is_url(text) else Path(text)


def real_name(place: str | Place) -> str:
    """The same text for every spelling of a place."""
    if isinstance(place, Url) and place.scheme != "file":
        return str(place).rstrip("/")
    return os.path.realpath(place.address[len("file://") :] if isinstance(place, Url) else place)


def is_within(place: str | Place, folder: str) -> bool:
    """Whether it is, or lies in, the folder of that real name."""
    return PurePath(real_name(place)).is_relative_to(folder)
