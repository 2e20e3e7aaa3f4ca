"""One run at a time in an output folder."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pytest_apifuzz.errors import UsageError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Raises `UsageError` if another run has it. SQLite's lock works on every system, and ends with its process."""
    path = folder / ".lock"
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=0, isolation_level=None)))
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN IMMEDIATE")
        except (OSError, sqlite3.Error) as error:
            # A folder that cannot be locked is no reason not to test.
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UsageError(
                    f"another run is using the output folder {folder}. Wait for it to end, "
                    "or give this run a folder of its own with --apifuzz-out or --apifuzz-run-name."
                ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
