"""The suite's own test client, taken apart into a channel and the session that it holds.

The session counts as the user's credentials, so that anonymous requests can go without it.
"""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pytest_apifuzz.wire.auth_command import Entry, header_entries
from pytest_apifuzz.wire.channel import Channel
from pytest_apifuzz.wire.credentials import Session
from pytest_apifuzz.wire.mounting import configured_root
from pytest_apifuzz.wire.wsgi import WsgiChannel

_LIBRARY_HEADERS = ("accept", "accept-encoding", "connection", "user-agent", "host")


class Client(NamedTuple):
    base: str | None
    channel: Channel
    session: Session


def adopt_client(target: Any) -> Client | None:
    """None if it is no client. A library that the suite has not imported cannot have made it."""
    for module, name, adopt in _KINDS:
        if module in sys.modules and isinstance(target, getattr(sys.modules[module], name)):
            return adopt(target)
    return None


def _session(headers: Iterable[tuple[str, str]], cookies: Iterable[tuple[str, str]]) -> list[Entry]:
    own = [header_entries(name, value) for name, value in headers if name.lower() not in _LIBRARY_HEADERS]
    return [entry for entries in own for entry in entries] + [Entry("cookie", *pair) for pair in cookies if pair[1]]


def _environ_headers(environ: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key[5:].replace("_", "-"), value) for key, value in environ.items() if key.startswith("HTTP_")]


def _flask(client: Any) -> Client:
    defaults = getattr(client, "environ_base", {})
    config = getattr(client.application, "config", {})

    def session() -> list[Entry]:
        # Werkzeug has no public way to list a client's cookies.
        cookies = (client._cookies or {}).values()
        return _session(_environ_headers(defaults), ((cookie.key, cookie.value) for cookie in cookies))

    base = f"{config.get('PREFERRED_URL_SCHEME', 'http')}://{config.get('SERVER_NAME') or 'localhost'}"
    # Flask's client mounts the app at its APPLICATION_ROOT. The chain lets later changes to the defaults show.
    mounted = ChainMap(defaults, {"SCRIPT_NAME": configured_root(client.application)})
    return Client(base, WsgiChannel(client.application, mounted), session)


def _django(client: Any) -> Client:
    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Any:
        # The client's handler, not the project's, knows of force_authenticate and enforce_csrf_checks.
        response = client.handler(environ)
        start_response(str(response.status_code), _django_headers(response))
        return iter(response)

    return _django_client(client, WsgiChannel(app, client.defaults))


def _django_async(client: Any) -> Client:
    asgiref, test = sys.modules["asgiref.sync"], sys.modules["django.test"]
    factory = test.AsyncRequestFactory()
    factory.request = dict  # It then gives a scope that holds the body in the way that the handler expects.

    async def app(scope: dict[str, Any], receive: Callable[[], Any], send: Callable[[Any], Any]) -> None:
        response = await client.handler(factory.generic("POST", "/", (await receive())["body"]) | scope)
        headers = [(name.encode(), value.encode("latin-1")) for name, value in _django_headers(response)]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        if response.streaming:
            async for chunk in response:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b"" if response.streaming else response.content})

    @asgiref.async_to_sync  # type: ignore[untyped-decorator]
    async def run(call: Any) -> Any:
        """As in Django's own async tests, queries run on the test's thread, and so inside its transaction."""
        return await call

    from pytest_apifuzz.wire.asgi import AsgiChannel

    class InTurn(AsgiChannel):
        obstacle = Channel.obstacle  # its synchronous views all run on the test's thread

    return _django_client(client, InTurn(app, {}, run))


def _django_headers(response: Any) -> list[tuple[str, str]]:
    return [*response.items(), *(("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values())]


def _django_client(client: Any, channel: Channel) -> Client:
    def session() -> list[Entry]:
        # REST framework has no public way to read what `credentials()` was given.
        headers = _environ_headers(client.defaults | getattr(client, "_credentials", {}))
        entries = _session(headers, ((name, cookie.coded_value) for name, cookie in client.cookies.items()))
        return entries + [Entry("query", *pair) for pair in parse_qsl(client.defaults.get("QUERY_STRING", ""))]

    host = client.defaults.get("HTTP_HOST") or client.defaults.get("SERVER_NAME")
    return Client(host and f"http://{host}", channel, session)


def _httpx(client: Any) -> Client:
    from pytest_apifuzz.wire.httpx_clients import httpx_channel

    def session() -> list[Entry]:
        request = client.build_request("GET", "/")
        if client.auth:  # a trial of its first step shows where it puts which secret
            next(client.auth.auth_flow(request))
        entries = _session(request.headers.items(), ((cookie.name, cookie.value) for cookie in client.cookies.jar))
        return entries + [Entry("query", name, value) for name, value in client.params.items()]

    return Client(str(client.base_url) or None, httpx_channel(client), session)


_KINDS: list[tuple[str, str, Callable[[Any], Client]]] = [
    *((module, name, _httpx) for module in ("httpx", "httpx2") for name in ("Client", "AsyncClient")),
    ("django.test", "Client", _django),
    ("django.test", "AsyncClient", _django_async),
    ("werkzeug.test", "Client", _flask),
]
