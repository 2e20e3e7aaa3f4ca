"""The server sends requests with the user's credentials, so it lets no one else in."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug import Response
from werkzeug.utils import redirect

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessGuard:
    """The token starts every path. A cookie would also go to every other server on this machine, whatever its port."""

    def __init__(self, app: WSGIApplication, port: int) -> None:
        self._app, self._token = app, secrets.token_urlsafe(24)
        self._origin = f"http://127.0.0.1:{port}"
        self._hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]
        self._tickets: set[str] = set()
        self.link = f"{self._origin}/{self._token}/"

    def single_use_link(self) -> str:
        """For starting a browser: other users of the machine can read its command line."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"{self._origin}/{ticket}"

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = Response.from_app(self._admit(environ), environ)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _admit(self, environ: WSGIEnvironment) -> WSGIApplication:
        host = environ.get("HTTP_HOST", "").lower()
        if host not in self._hosts or environ.get("HTTP_ORIGIN") not in (None, f"http://{host}"):
            return Response("The workbench answers only its own page.\n", 403)
        token, _, path = environ["PATH_INFO"].removeprefix("/").partition("/")
        if token in self._tickets:
            self._tickets.discard(token)
            return redirect(self.link, 303)
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return Response("Open the link that `apifuzz workbench` printed. It changes with each start.\n", 403)
        environ.update(SCRIPT_NAME=f"/{token}", PATH_INFO=f"/{path}")
        return self._app
