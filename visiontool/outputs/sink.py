"""Standard output or a file, written a whole record at a time."""

from pathlib import Path

from visiontool.core.errors import UserError

_STDOUT = 1  # not sys.stdout, which is diverted while libraries that print are at work


def changed_since(path: Path | None) -> UserError:
    return UserError(
        f"{path} was changed after it was written, so --resume leaves it alone. "
        "Name another --output, or start again with --overwrite."
    )


class Sink:
    """With `replay`, writing starts again from the top: what the file holds is checked and kept."""

    def __init__(self, path: Path | None, mode: str = "wb", replay: bool = False) -> None:
        self._path, self._replay = path, replay
        # Unbuffered, so that each record reaches a waiting reader at once.
        self._file = open(path or _STDOUT, mode, 0, closefd=bool(path))  # noqa: SIM115
        self._mendable = bool(path) and self._file.seekable()

    def write(self, data: bytes) -> None:
        start = self._file.tell() if self._mendable else 0
        if self._replay:
            present = self._file.read(len(data))
            if not data.startswith(present):
                raise changed_since(self._path)
            data = data[len(present) :]
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            if self._path and self._mendable and self._path.is_file():
                self._file.truncate(start)  # a full disk leaves no half record
            error.filename = self._path or "standard output"
            raise

    def close(self) -> None:
        self._file.close()
