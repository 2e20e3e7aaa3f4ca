"""Sends through a suite's `httpx` client, Starlette's `TestClient` included."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.wire.alarms import alarm
from pytest_apifuzz.wire.app_answers import AppAnswer
from pytest_apifuzz.wire.asgi import AsgiChannel
from pytest_apifuzz.wire.channel import Channel, Incoming, Outgoing
from pytest_apifuzz.wire.crashes import CrashWatch
from pytest_apifuzz.wire.loops import wait_for
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.wsgi import WsgiChannel

_OBJECTIONS = ("DecodingError", "RemoteProtocolError")


def httpx_channel(client: Any) -> Channel:
    """Call the client's app directly where the client adds nothing but its session.

    In process, httpx has no time-outs and buffers a whole response, so an endless stream would hang it.
    """
    transport = client._transport  # httpx has no public way to tell where a client sends
    app = getattr(transport, "app", None)
    if app is None or client.auth or any(client.event_hooks.values()):
        return _HttpxChannel(client, in_process=app is not None)
    if hasattr(transport, "script_name"):
        return WsgiChannel(app, {"SCRIPT_NAME": transport.script_name, "REMOTE_ADDR": transport.remote_addr})

    def run(call: Any) -> Any:
        portal = getattr(client, "portal", None)  # a TestClient that was entered has a loop of its own
        if not portal:
            return wait_for(call)
        answer = portal.start_task_soon(lambda: call)
        while not answer.done():  # Off the main thread, an alarm cannot end one long wait.
            with suppress(TimeoutError):
                answer.exception(0.1)
        return answer.result()

    root, address = getattr(transport, "root_path", ""), getattr(transport, "client", ("testclient", 50000))
    return AsgiChannel(app, getattr(client, "app_state", {}), run, root, address)


class _HttpxChannel(Channel):
    name = "httpx"

    def __init__(self, client: Any, in_process: bool) -> None:
        self._client, self.in_process = client, in_process

    def exchange(self, outgoing: Outgoing) -> Response:
        incoming = AppAnswer(outgoing, decompressed=True) if self.in_process else Incoming(outgoing)
        complete, client = False, self._client
        url = outgoing.origin + outgoing.target
        if outgoing.certificate != "user" and url.startswith("https:") and not self.in_process:
            raise Unsendable("the suite's httpx client cannot leave out its client certificate")
        limit = alarm(outgoing.timeout * 1.1) if self.in_process else nullcontext()
        with self._jar_set_aside(), CrashWatch() as watch, limit:
            request = client.build_request(outgoing.method, url, content=outgoing.body, timeout=outgoing.timeout)
            headers = {"host": ("Host", request.headers["host"])} | outgoing.headers
            request.url = request.url.copy_with(raw_path=outgoing.target.encode())
            request.headers = type(request.headers)(list(headers.values()), encoding="latin-1")
            options = {"auth": client.auth if outgoing.as_user else None, "follow_redirects": False, "stream": True}
            if inspect.iscoroutinefunction(client.send):
                complete = wait_for(self._read_async(client.send(request, **options), incoming))
            else:
                with closing(client.send(request, **options)) as response:
                    incoming.begin(response.status_code, response.headers.multi_items())
                    complete = all(map(incoming.add, response.iter_bytes()))
        if watch.error and (not self.in_process or _is_about(watch.error, url)):
            return _failure(watch.error, incoming)
        return watch.outcome(incoming, complete)

    async def _read_async(self, sending: Any, incoming: Incoming) -> bool:
        task = asyncio.ensure_future(self._read(sending, incoming))
        await asyncio.wait([task], timeout=incoming.seconds_left)
        task.cancel()
        with suppress(asyncio.CancelledError):
            return await task
        return False

    async def _read(self, sending: Any, incoming: Incoming) -> bool:
        response = await sending
        try:
            incoming.begin(response.status_code, response.headers.multi_items())
            async for chunk in response.aiter_bytes():
                if not incoming.add(chunk):
                    return False
            return True
        finally:
            await response.aclose()

    @contextmanager
    def _jar_set_aside(self) -> Iterator[None]:
        cookies, self._client.cookies = self._client.cookies, None
        try:
            yield
        finally:
            self._client.cookies = cookies.jar


def _is_about(error: BaseException, url: str) -> bool:
    """Whether httpx objects to the app's answer. The app's own calls through httpx raise the same errors."""
    with suppress(AttributeError, RuntimeError):
        return type(error).__name__ in _OBJECTIONS and error.request.url == url  # type: ignore[attr-defined]
    return False


def _failure(error: BaseException, incoming: Incoming) -> Response:
    kinds = {kind.__name__ for kind in type(error).__mro__}  # by name, since httpx2 has classes of its own
    if kinds & {"ConnectError", "ConnectTimeout", "ProxyError"}:
        return incoming.failed("unreachable", f"cannot connect: {error}")
    if "TimeoutException" in kinds:
        return incoming.cut()
    if "RequestError" in kinds:
        closed = "NetworkError" in kinds or "disconnected" in str(error) or "closed" in str(error)
        return incoming.failed("closed" if closed else "broken", str(error) or type(error).__name__)
    raise error
