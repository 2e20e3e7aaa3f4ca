"""A live server's log, read as it grows, so that a crash gets the stack trace that was written for it."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.wire.messages import Crash, Response
from pytest_apifuzz.wire.stack_traces import crashes_in

_LONGEST_WAIT, _SHORTEST_WAIT, _PAUSE = 1.0, 0.02, 0.003
_MOST_BYTES = 1_000_000


class ServerLog:
    """What the server logs between two answers belongs to the second request, if that was sent alone."""

    def __init__(self, path: Path, *, is_shared: bool) -> None:
        """`is_shared`: other processes send to the same server. Raises `UsageError`."""
        try:
            path.open("rb").close()
        except OSError as error:
            raise UsageError(f"cannot read the server's log {path}: {error.strerror}") from None
        self._path, self._is_shared = path, is_shared
        self._position = self._size()
        self._patience, self._slowest = _LONGEST_WAIT, 0.0
        self._crashes: dict[float, Crash] = {}
        self._was_asked = False

    def note(self, response: Response, started: float) -> None:
        """For each answer. `started` names the request."""
        if (response.status >= 500 or response.failure) and response.in_flight == 1 and not response.crash:
            self._was_asked = True
            crashes = self._awaited()
            if crashes and not (self._is_shared and len({crash.traceback for crash in crashes}) > 1):
                self._crashes[started] = crashes[-1]
        self._position = self._size()

    def crash_of(self, started: float) -> Crash | None:
        return self._crashes.get(started)

    def notes(self) -> list[str]:
        if self._crashes or not self._was_asked:
            return []
        return [f"the server crashed, but {self._path} got no stack trace; it may be another file, or be written late"]

    def _awaited(self) -> list[Crash]:
        """Many servers log after they have answered. One that often logs nothing is soon not waited for."""
        began, size, read = time.monotonic(), self._size(), self._position
        while True:
            time.sleep(_PAUSE)
            waited, before, size = time.monotonic() - began, size, self._size()
            if size != read and (size == before or waited > self._patience):
                read = size
                if crashes := crashes_in(self._new_text(size)):
                    self._slowest = max(self._slowest, waited)
                    return crashes
            if waited > self._patience:
                self._patience = max(self._patience / 2, min(2 * self._slowest, _LONGEST_WAIT), _SHORTEST_WAIT)
                return []

    def _size(self) -> int:
        with suppress(OSError):  # while it is being rotated
            return self._path.stat().st_size
        return 0

    def _new_text(self, size: int) -> str:
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(self._position if self._position <= size else 0, size - _MOST_BYTES))
            return file.read(_MOST_BYTES).decode(errors="replace")
        return ""
