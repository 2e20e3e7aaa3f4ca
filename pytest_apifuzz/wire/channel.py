"""What every way of reaching a target has in common, including the bounds on an answer's time and size."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_apifuzz.wire.messages import Crash, Failure, Headers, Response, essence

Holder = Literal["user", "other", "nobody"]

RESPONSE_LIMIT = 8 * 2**20
"""Bytes of a body that are read, after decompression."""
EXCERPT = 2**16
"""Bytes that are kept of a body that was cut short, which is only ever shown."""
_STREAM_SECONDS = 0.25
_STREAM_TYPES = ("/event-stream", "/x-ndjson", "/ndjson", "/jsonl", "json-seq", "/stream+json", "/x-mixed-replace")


@dataclass(repr=False)
class Outgoing:
    """A request on its way out. Unlike a `Request` it holds credentials, so it is never shown."""

    method: str
    origin: str
    target: str
    headers: dict[str, tuple[str, str]]
    """(name, value) by lower-case name. Values hold one character per byte."""
    body: bytes
    timeout: float
    limit: int = RESPONSE_LIMIT
    as_user: bool = False
    hooks: Sequence[Callable[..., Any]] = ()
    """The response hooks of a `requests` auth object, by which it answers a challenge."""
    certificate: Holder = "user"
    """Whose client certificate is presented."""
    root: str = ""
    """The start of the target that an in-process app is told it is mounted at."""
    ready: Callable[[], None] | None = None
    """For one of several copies: waits until all of them are about to be sent."""

    def set_header(self, name: str, value: str) -> None:
        fits = value.isascii() or max(value) <= "\xff"
        self.headers[name.lower()] = name, value if fits else value.encode(errors="replace").decode("latin-1")


class Incoming:
    """An answer as it arrives."""

    def __init__(self, outgoing: Outgoing) -> None:
        self._outgoing, self._started = outgoing, time.monotonic()
        self._deadline = self._started + outgoing.timeout
        self._body, self._open_ended = bytearray(), False
        self.status = 0
        self.headers: Headers = ()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.status, self.headers = status, tuple(headers)
        named = {name.lower(): value for name, value in self.headers}
        self._open_ended = "content-length" not in named
        if self._open_ended:
            # A body of unstated length may be a stream, and waiting for the end of each would eat the run.
            stream = essence(named.get("content-type", "")).endswith(_STREAM_TYPES)
            patience = _STREAM_SECONDS if stream else self._outgoing.timeout / 5
            self._deadline = min(self._deadline, time.monotonic() + patience)

    def add(self, chunk: bytes) -> bool:
        """Whether to go on reading."""
        self._body += chunk
        return len(self._body) <= self._outgoing.limit and self.seconds_left > 0

    def read(self, chunks: Iterable[bytes]) -> Response:
        return self.whole() if all(map(self.add, chunks)) else self.cut()

    def whole(self, crash: Crash | None = None) -> Response:
        body = b"" if self._outgoing.method == "HEAD" else bytes(self._body)
        return Response(self.status, self.headers, body, time.monotonic() - self._started, crash=crash)

    def cut(self) -> Response:
        """We stopped reading, for lack of time or room."""
        limit = self._outgoing.limit
        if len(self._body) > limit:
            note = f"the body is larger than {limit // 2**20} MiB"
        elif self._open_ended:
            note = "the body is a stream, of which only the start was read"
        else:
            return self.failed("timeout", f"no whole answer within {self._outgoing.timeout:.3g} s")
        seconds = time.monotonic() - self._started
        return Response(self.status, self.headers, bytes(self._body[:EXCERPT]), seconds, note=note, truncated=True)

    def failed(self, failure: Failure, note: str) -> Response:
        return Response(0, seconds=time.monotonic() - self._started, failure=failure, note=note)


class Channel(ABC):
    name: str
    in_process = False
    root = ""
    """The path that an in-process app, or its client, is configured to be mounted at."""

    @abstractmethod
    def exchange(self, outgoing: Outgoing) -> Response:
        """Never raises for what the network or the app does."""

    def obstacle(self) -> str | None:
        """Why it cannot `exchange_at_once` just now."""
        return "the suite's client sends one request at a time"

    def exchange_at_once(self, copies: Sequence[Outgoing]) -> list[Response]:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 - not every channel holds something
        pass
