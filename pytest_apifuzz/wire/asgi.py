"""Calls an ASGI app in process."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.wire.alarms import Overdue, alarm
from pytest_apifuzz.wire.app_answers import AppAnswer
from pytest_apifuzz.wire.channel import Channel, Incoming, Outgoing
from pytest_apifuzz.wire.crashes import CrashWatch, describe
from pytest_apifuzz.wire.loops import current_loop, wait_for
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.mounting import configured_root, mounted_at

Message = dict[str, Any]
AsgiApp = Callable[..., Awaitable[None]]
_LIFESPAN_SECONDS = 120


class AsgiChannel(Channel):
    """For an app whose lifespan is someone else's to run."""

    name, in_process = "asgi", True

    def __init__(
        self,
        app: AsgiApp,
        state: dict[str, Any],
        run: Callable[[Coroutine[Any, Any, list[Response]]], list[Response]] = wait_for,
        root_path: str = "",
        client: tuple[str, int] | None = ("127.0.0.1", 50000),
    ) -> None:
        self._app, self._state, self._run, self._client = app, state, run, client
        self._clients_root = root_path.rstrip("/")
        self.root = self._clients_root or configured_root(app)

    def exchange(self, outgoing: Outgoing) -> Response:
        return self.exchange_at_once([outgoing])[0]

    def obstacle(self) -> str | None:
        return None

    def exchange_at_once(self, copies: Sequence[Outgoing]) -> list[Response]:
        calls = [(outgoing, AppAnswer(outgoing)) for outgoing in copies]
        # The alarm is for an app that blocks the loop, which no cancellation can reach.
        with suppress(Overdue), alarm(copies[0].timeout * 1.1):
            return self._run(self._call_all(calls))
        return [incoming.cut() for _, incoming in calls]

    async def _call_all(self, calls: Sequence[tuple[Outgoing, Incoming]]) -> list[Response]:
        if len(calls) == 1:  # a task more would slow every request
            return [await self._call(*calls[0])]
        return await asyncio.gather(*(self._call(*call) for call in calls))

    async def _call(self, outgoing: Outgoing, incoming: Incoming) -> Response:
        loop, complete = asyncio.get_running_loop(), asyncio.Event()
        unread = [{"type": "http.request", "body": outgoing.body, "more_body": False}]
        limit = asyncio.timeout(incoming.seconds_left)

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await complete.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if limit.expired():
                await asyncio.sleep(0)  # an app that never yields to the loop could not be cancelled
                return
            if message["type"] == "http.response.start":
                pairs = message.get("headers", ())
                incoming.begin(message["status"], ((n.decode("latin-1"), v.decode("latin-1")) for n, v in pairs))
            elif not incoming.add(message.get("body", b"")):
                limit.reschedule(0)
                await asyncio.sleep(0)
                return
            elif not message.get("more_body"):
                complete.set()
            # Background tasks, which run after the answer, get the whole time-out again.
            limit.reschedule(loop.time() + (outgoing.timeout if complete.is_set() else incoming.seconds_left))

        with CrashWatch() as watch:
            async with limit:
                await self._app(self._scope(outgoing), receive, send)
            if not complete.is_set():
                raise RuntimeError("the app returned without completing its response")
        if limit.expired():
            watch.error = None
        return watch.outcome(incoming, complete.is_set())

    def _scope(self, outgoing: Outgoing) -> Message:
        address = urlsplit(outgoing.origin)
        path, _, query = outgoing.target.partition("?")
        root = mounted_at(self._clients_root, unquote(outgoing.root))
        if outgoing.root:  # The path holds the whole root, so that the app can take it off.
            path = quote(root) + path.removeprefix(outgoing.root)
        headers = {"host": address.netloc} | {key: value.strip(" \t") for key, (_, value) in outgoing.headers.items()}
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "method": outgoing.method,
            "scheme": address.scheme,
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "root_path": root,
            "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers.items()],
            "client": self._client,
            "server": (address.hostname, address.port or (443 if address.scheme == "https" else 80)),
            "state": dict(self._state),
        }


class HostedAsgiChannel(AsgiChannel):
    """For a bare app: starts its lifespan at the first request, and again if the suite's loop has changed."""

    def __init__(self, app: AsgiApp) -> None:
        super().__init__(app, {})
        self._lifespan: _Lifespan | None = None

    def exchange_at_once(self, copies: Sequence[Outgoing]) -> list[Response]:
        loop = current_loop()
        if self._lifespan is None or self._lifespan.loop is not loop:
            self.close()
            lifespan = _Lifespan(self._app, self._state, loop)
            lifespan.announce("startup")
            self._lifespan = lifespan
        return super().exchange_at_once(copies)

    def close(self) -> None:
        lifespan, self._lifespan = self._lifespan, None
        if lifespan and not lifespan.loop.is_closed():
            lifespan.announce("shutdown")


class _Lifespan:
    def __init__(self, app: AsgiApp, state: dict[str, Any], loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._reply: asyncio.Future[Message]
        self._task = loop.create_task(self._live(app, {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}))

    async def _live(self, app: AsgiApp, scope: Message) -> BaseException | None:
        async def send(message: Message) -> None:
            if not self._reply.done():
                self._reply.set_result(message)

        # By the specification, an app that raises without a reply just has no lifespan.
        (outcome,) = await asyncio.gather(app(scope, self._events.get, send), return_exceptions=True)
        return outcome

    def announce(self, event: str) -> None:
        self._reply = self.loop.create_future()
        self._events.put_nowait({"type": f"lifespan.{event}"})
        awaited: list[asyncio.Future[Any]] = [self._task] if event == "shutdown" else [self._task, self._reply]
        waiting = asyncio.wait(awaited, timeout=_LIFESPAN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        done, _ = self.loop.run_until_complete(waiting)
        if not done:
            self._task.cancel()
            raise UsageError(f"the app's {event} did not end within {_LIFESPAN_SECONDS} s")
        if self._reply.done() and self._reply.result()["type"].endswith(".failed"):
            self.loop.run_until_complete(asyncio.wait([self._task], timeout=1))
            error = self._task.result() if self._task.done() else None
            cause = describe(error).traceback if error else self._reply.result().get("message", "")
            raise UsageError(f"the app's {event} failed:\n{cause}")
