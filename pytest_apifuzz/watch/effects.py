"""Noting the SQL statements, the files and the shell commands of a request."""

from __future__ import annotations

import errno
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import PurePath
from types import FrameType
from typing import Any, Literal

from pytest_apifuzz.watch.model import Effect
from pytest_apifuzz.watch.source import Source
from pytest_apifuzz.wire.messages import Site

MARKED_PLACES = ("/apifuzz-absent", "/etc/shells")
"""Where our markers lead a path: to nothing, and to a file that most systems have. The app is kept from both."""
_FILE_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "os.remove", "os.rename", "os.mkdir", "shutil.rmtree"})
_SHELL_EVENTS = frozenset({"os.system", "subprocess.Popen"})
_SHELLS = ("sh", "bash", "dash", "zsh")
_SQL = re.compile(r"\s*(select|insert|update|delete|with|replace|create|alter|drop|pragma|call)\b", re.IGNORECASE)
_MOST_EFFECTS = 2000
_listeners: list[Callable[[str, tuple[Any, ...]], None]] = []


class Effects:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.noted: list[Effect] | None = None
        """Where those of the present request go."""
        self._from_call: str | None = None

    @contextmanager
    def hooked(self) -> Iterator[None]:
        _add_audit_hook()
        with ExitStack() as stack:
            _listeners.append(self._audit)
            stack.callback(_listeners.remove, self._audit)
            if "sqlalchemy" in sys.modules:
                self._hook_sqlalchemy(stack)
            if "django.db" in sys.modules and sys.modules["django.conf"].settings.configured:
                self._hook_django(stack)
            yield

    def executing(self, statement: Any) -> Any:
        """Stands around the first argument of the app's own `execute` calls.

        sqlite3's trace callback misses a statement that fails, shows bound values as text, and replaces the app's own.
        """
        if type(statement) is str and _SQL.match(statement):
            self._note("statement", statement)
            self._from_call = statement
        return statement

    def _note_statement(self, statement: Any) -> None:
        was_noted, self._from_call = self._from_call is statement, None
        if not was_noted:
            self._note("statement", str(statement))

    def _hook_sqlalchemy(self, stack: ExitStack) -> None:
        from sqlalchemy import event
        from sqlalchemy.engine import Engine

        def before(connection: Any, cursor: Any, statement: str, *rest: Any) -> None:
            self._note_statement(statement)

        event.listen(Engine, "before_cursor_execute", before)
        stack.callback(event.remove, Engine, "before_cursor_execute", before)

    def _hook_django(self, stack: ExitStack) -> None:
        def wrapper(execute: Callable[..., Any], statement: str, *rest: Any) -> Any:
            self._note_statement(statement)
            return execute(statement, *rest)

        def hook(connection: Any, **details: Any) -> None:
            if wrapper not in connection.execute_wrappers:
                connection.execute_wrappers.insert(0, wrapper)
                stack.callback(connection.execute_wrappers.remove, wrapper)

        def hook_all(**details: Any) -> None:
            for connection in sys.modules["django.db"].connections.all():
                hook(connection)

        started = sys.modules["django.core.signals"].request_started  # It is sent on the thread that runs the view.
        started.connect(hook_all)
        stack.callback(started.disconnect, hook_all)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.noted is None:
            return
        if event in _SHELL_EVENTS:
            if command := _shell_line(arguments[0] if event == "os.system" else arguments[1]):
                self._note("command", command)
        elif isinstance(arguments[0], str | bytes | PurePath) and not (path := os.fsdecode(arguments[0])).endswith(
            (".py", ".pyc")
        ):
            self._note("file", path)
            if is_marked(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    def _note(self, kind: Literal["statement", "file", "command"], text: str) -> None:
        if self.noted is not None and len(self.noted) < _MOST_EFFECTS:
            own = (frame for frame in _frames() if self._source.holds(frame.f_code.co_filename))
            frame = next(own, None)
            site = frame and Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
            self.noted.append(Effect(kind, text, site))


def is_marked(path: str) -> bool:
    return os.path.splitdrive(os.path.abspath(path))[1].replace(os.sep, "/").startswith(MARKED_PLACES)


def _frames() -> Iterator[FrameType]:
    """SQLAlchemy runs an async query in a greenlet, whose parent has the caller's frames."""
    parent = sys.modules["greenlet"].getcurrent().parent if "greenlet" in sys.modules else None
    for frame in inspect.currentframe(), parent and parent.gr_frame:
        while frame:
            yield frame
            frame = frame.f_back


def _shell_line(command: Any) -> str:
    if isinstance(command, str | bytes):
        return os.fsdecode(command)
    words = [os.fsdecode(word) for word in command[:3]] if isinstance(command, list | tuple) else []
    return words[2] if words[2:] and PurePath(words[0]).name in _SHELLS and words[1] == "-c" else ""


@cache
def _add_audit_hook() -> None:
    """Python cannot remove one, so there is only one, and only once it is needed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and (event in _FILE_EVENTS or event in _SHELL_EVENTS):
            _listeners[-1](event, arguments)

    sys.addaudithook(hook)
