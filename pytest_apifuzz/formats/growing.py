"""A file that is written while requests are sent."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path


def partial_path(path: Path) -> Path:
    """Where the start of a file is kept if the rest could not be written."""
    return path.with_suffix(f".partial{path.suffix}")


class GrowingFile:
    """It is written in place, so a killed run keeps it. A full disk costs neither the run nor the earlier file."""

    def __init__(self, path: Path, on_failure: Callable[[str], None]) -> None:
        self._path, self._earlier, self._on_failure = path, path.with_name(f".{path.name}.earlier"), on_failure
        self._file: FileIO | None = None
        self._size = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial_path(path).unlink(missing_ok=True)
            if path.is_file():
                path.replace(self._earlier)
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            self._give_up(error)

    @property
    def is_whole(self) -> bool:
        return self._file is not None

    def write(self, entry: bytes) -> None:
        """The entry is written whole or not at all."""
        try:
            rest = entry
            while self._file and rest:
                rest = rest[self._file.write(rest) :]
            self._size += len(entry)
        except OSError as error:
            self._give_up(error)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
                self._earlier.unlink(missing_ok=True)

    def _give_up(self, error: OSError) -> None:
        file, self._file, kept = self._file, None, ""
        with suppress(OSError):
            if file:
                with file:
                    file.truncate(self._size)
                self._path.replace(partial_path(self._path))
                kept = f"; what came before that is in {partial_path(self._path).name}"
        with suppress(OSError):
            self._earlier.replace(self._path)
        self._on_failure(f"cannot write {self._path}: {error.strerror}{kept}")
