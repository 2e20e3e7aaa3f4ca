"""Catches what an in-process app raises, and describes it by the app's own frames."""

from __future__ import annotations

import linecache
import sys
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from pytest_apifuzz.wire.alarms import Overdue
from pytest_apifuzz.wire.channel import Incoming
from pytest_apifuzz.wire.frames import crash_of, frame_lines, python_frame, whole_words
from pytest_apifuzz.wire.messages import Crash, Response

_OURS = str(Path(__file__).parent.parent / "_")[:-1]


class CrashWatch:
    """The one place that catches any exception: whatever an app raises is its answer, as on a server."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        # Flask and Django turn an exception into a 500, and tell only the receivers of a signal.
        modules = (sys.modules.get(name) for name in ("flask.signals", "django.core.signals"))
        self._signals = [module.got_request_exception for module in modules if module]

    def __enter__(self) -> Self:
        for sent in self._signals:
            sent.connect(self._note, weak=False)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        for sent in self._signals:
            sent.disconnect(self._note)
        if error is not None:
            self.error = None if isinstance(_first(error), Overdue) else _first(error)
        if self.error is not None and _is_meant_for_pytest(self.error):
            raise self.error from None  # without the group that an app's task group may have put around it
        return True

    def _note(self, sender: object, **details: Any) -> None:
        self.error = details.get("exception") or sys.exception()

    def outcome(self, incoming: Incoming, complete: bool) -> Response:
        """What a client of a real server would have got."""
        if complete and incoming.status:
            return incoming.whole(describe(self.error) if self.error and incoming.status >= 500 else None)
        if self.error is None:
            return incoming.cut()
        seconds, headers = incoming.whole().seconds, (("Content-Type", "text/plain"),)
        return Response(500, headers, b"Internal Server Error", seconds, crash=describe(self.error))


def _is_meant_for_pytest(error: BaseException) -> bool:
    """Ctrl-C, or an outcome such as the `Failed` that pytest-timeout raises in whatever code is running."""
    pytest = sys.modules.get("pytest")
    outcomes = (pytest.fail.Exception, pytest.skip.Exception, pytest.exit.Exception) if pytest else ()
    return isinstance(error, (KeyboardInterrupt, *outcomes))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe(error: BaseException) -> Crash:
    error = _first(error)
    steps = ((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    frames = [
        python_frame(code.co_filename, line, code.co_name, linecache.getline(code.co_filename, line).strip())
        for code, line in steps
        if not code.co_filename.startswith(_OURS)
    ]
    said = whole_words("".join(traceback.format_exception_only(error)), 2000)
    text = "\n".join(["Traceback (most recent call last):", *frame_lines(frames), said]).rstrip()
    return crash_of(type(error).__name__, said.partition("\n")[0].partition(": ")[2], frames, text)
