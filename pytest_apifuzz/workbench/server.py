"""The Flask app, and the loopback server that runs it."""

from __future__ import annotations

import socket
from datetime import datetime
from typing import Any

from flask import Flask
from jinja2 import StrictUndefined
from markupsafe import Markup
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from pytest_apifuzz.errors import ApifuzzError, UsageError
from pytest_apifuzz.manual.draft import shown_target
from pytest_apifuzz.manual.permissions import WARNING
from pytest_apifuzz.manual.senders import SENDERS
from pytest_apifuzz.report.text import counted, printable, shorten, status_line
from pytest_apifuzz.workbench import actions, comparison, options, pages
from pytest_apifuzz.workbench.access import AccessGuard
from pytest_apifuzz.workbench.forms import ENVIRONMENT
from pytest_apifuzz.workbench.state import WorkbenchState

_LARGEST_UPLOAD = 512 * 2**20


def create_app(bench: WorkbenchState) -> Flask:
    """Never serve it without a `AccessGuard`."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_UPLOAD
    app.extensions["bench"] = bench
    app.jinja_options = {"undefined": StrictUndefined, "finalize": _printable, "trim_blocks": True}
    app.jinja_env.globals |= {"bench": bench, "warning": WARNING, "comparison": comparison, "options": options}
    app.jinja_env.globals |= {"environment": ENVIRONMENT, "senders": SENDERS}
    app.jinja_env.filters |= {f.__name__: f for f in (counted, shorten, status_line, shown_target, moment)}
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(actions.blueprint)
    for error in (ApifuzzError, ValidationError, HTTPException):
        app.register_error_handler(error, pages.problem)
    return app


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "seconds")


def _printable(value: Any) -> Any:
    """Jinja escapes markup. This shows controls, direction marks and lone surrogates as what they are."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


class _Handler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Each line would hold the token."""


def listen(bench: WorkbenchState, port: int = 0) -> tuple[BaseWSGIServer, AccessGuard]:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    with listener:
        host, port = listener.getsockname()
        guard = AccessGuard(create_app(bench), port)
        return make_server(host, port, guard, threaded=True, request_handler=_Handler, fd=listener.fileno()), guard
