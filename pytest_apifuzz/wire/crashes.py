"""Catches what an in-process app raises, and describes it by the app's own frames."""

from __future__ import annotations

import linecache
import sys
import sysconfig
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from pytest_apifuzz.wire.alarms import Overdue
from pytest_apifuzz.wire.channel import Incoming
from pytest_apifuzz.wire.messages import Crash, Response

_OURS = str(Path(__file__).parent.parent / "_")[:-1]
_FRAMES_SHOWN = 12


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
    steps = traceback.walk_tb(error.__traceback__)
    frames = [(frame.f_code, line) for frame, line in steps if not frame.f_code.co_filename.startswith(_OURS)]
    own = [frame for frame in frames if not _is_library(frame[0].co_filename)] or frames[-4:]
    shown = own[-_FRAMES_SHOWN:] + [frame for frame in frames[-1:] if frame not in own]
    lines = [
        f'  File "{code.co_filename}", line {line}, in {code.co_name}\n'
        f"    {linecache.getline(code.co_filename, line).strip()}\n"
        for code, line in shown
    ]
    message = "".join(traceback.format_exception_only(error))[:2000]
    site = type(error).__name__ + (f" in {own[-1][0].co_name}" if own else "")
    return Crash(site, "".join(["Traceback (most recent call last):\n", *lines, message]).rstrip())


def _is_library(file: str, standard: str = sysconfig.get_path("stdlib")) -> bool:
    return (
        file.startswith((standard, "<")) or "site-packages" in file or "dist-packages" in file or file.endswith(".pyx")
    )
