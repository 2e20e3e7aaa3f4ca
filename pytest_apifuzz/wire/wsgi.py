"""Calls a WSGI app on the test's own thread. Only copies that are sent at once get other threads."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import WSGIApplication

from pytest_apifuzz.wire.alarms import alarm
from pytest_apifuzz.wire.app_answers import AppAnswer
from pytest_apifuzz.wire.at_once import in_threads
from pytest_apifuzz.wire.channel import Channel, Outgoing
from pytest_apifuzz.wire.crashes import CrashWatch
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.mounting import configured_root, mounted_at

_OF_THE_REQUEST = ("HTTP_", "CONTENT_", "QUERY_STRING")


class WsgiChannel(Channel):
    name, in_process = "wsgi", True

    def __init__(self, app: WSGIApplication, defaults: Mapping[str, Any] = {}) -> None:
        """`defaults` is what the suite's client puts in each environ. Its headers belong to the session instead."""
        self._app, self._defaults = app, defaults
        self.root = (defaults.get("SCRIPT_NAME") or configured_root(app)).rstrip("/")

    def exchange(self, outgoing: Outgoing) -> Response:
        incoming, complete = AppAnswer(outgoing), False

        def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Callable[..., Any]:
            if re.search("[\0\r\n]", status):
                raise ValueError(f"no server could send the status {status!a}")
            incoming.begin(int(status[:3]), headers)
            if exc_info:
                watch.error = exc_info[1]
            return incoming.add

        with CrashWatch() as watch, alarm(outgoing.timeout), ExitStack() as stack:
            _leave_database_open(stack)
            environ = self._environ(outgoing)
            if outgoing.ready:
                stack.callback(_close_database)
                outgoing.ready()
            chunks = self._app(environ, start_response)
            if hasattr(chunks, "close"):
                stack.callback(chunks.close)
            complete = all(map(incoming.add, chunks))
            if complete and not incoming.status:
                raise RuntimeError("the app returned without calling start_response")
        return watch.outcome(incoming, complete)

    def obstacle(self) -> str | None:
        if any(connection.in_atomic_block for connection in _database_connections()):
            return "the test holds a Django transaction, which other threads cannot see"
        return None

    def exchange_at_once(self, copies: Sequence[Outgoing]) -> list[Response]:
        with ExitStack() as stack:
            _leave_database_open(stack)
            return in_threads(self.exchange, copies)

    def _environ(self, outgoing: Outgoing) -> dict[str, Any]:
        environ = _environ(outgoing)
        own = {key: value for key, value in self._defaults.items() if not key.startswith(_OF_THE_REQUEST)}
        return environ | own | {"SCRIPT_NAME": mounted_at(own.get("SCRIPT_NAME", ""), environ["SCRIPT_NAME"])}


def _environ(outgoing: Outgoing) -> dict[str, Any]:
    address = urlsplit(outgoing.origin)
    path, _, query = outgoing.target.partition("?")
    environ: dict[str, Any] = {
        "REQUEST_METHOD": outgoing.method,
        "SCRIPT_NAME": unquote(outgoing.root, "latin-1"),
        "PATH_INFO": unquote(path.removeprefix(outgoing.root), "latin-1"),
        "QUERY_STRING": query,
        "RAW_URI": outgoing.target,
        "SERVER_NAME": address.hostname,
        "SERVER_PORT": str(address.port or (443 if address.scheme == "https" else 80)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "HTTP_HOST": address.netloc,
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": address.scheme,
        "wsgi.input": io.BytesIO(outgoing.body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": outgoing.ready is not None,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in outgoing.headers.values():
        key = name.upper().replace("-", "_")
        environ[key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"] = value.strip(" \t")
    return environ


def _database_connections() -> list[Any]:
    """Those that Django has for this thread."""
    if (database := sys.modules.get("django.db")) and sys.modules["django.conf"].settings.configured:
        return list(database.connections.all())
    return []


def _close_database() -> None:
    for connection in _database_connections():
        connection.close()


def _leave_database_open(stack: ExitStack) -> None:
    """Django closes its connections around each request, which would end the test's transaction."""
    database, signals = sys.modules.get("django.db"), sys.modules.get("django.core.signals")
    if database and signals:
        for signal in (signals.request_started, signals.request_finished):
            if signal.disconnect(database.close_old_connections):
                stack.callback(signal.connect, database.close_old_connections)
