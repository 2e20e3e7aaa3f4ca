"""Sends requests to one target, and is the only place where credentials join them."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from string import punctuation
from urllib.parse import quote, urlsplit

from pytest_apifuzz.errors import Unsendable, UsageError
from pytest_apifuzz.spec.model import Api, base_path
from pytest_apifuzz.wire import lanes, loops
from pytest_apifuzz.wire.channel import RESPONSE_LIMIT, Channel, Outgoing
from pytest_apifuzz.wire.credentials import Credentials, Session
from pytest_apifuzz.wire.messages import TOKEN, Request, Response
from pytest_apifuzz.wire.mounting import Mounting

_DOWNLOAD_LIMIT = 128 * 2**20
_DOWNLOAD_SECONDS = 60
_NOT_READY = (429, 502, 503, 504)
_LINE_BREAK = re.compile("[\r\n\0]")
_DEFAULT_HEADERS = {"user-agent": ("User-Agent", "pytest-apifuzz"), "accept": ("Accept", "*/*")}


@lru_cache(maxsize=64)
def split_origin(url: str) -> tuple[str, str]:
    """The origin, spelled so that equal ones compare equal, and the rest of the URL."""
    match = re.fullmatch(r"(https?)://(?:[^/?#]*@)?([^/?#\s]+)(.*)", url, re.IGNORECASE | re.DOTALL)
    try:
        if match is None or not urlsplit(url).hostname or urlsplit(url).port == 0:
            raise ValueError("it needs http:// or https:// and a host")
    except ValueError as error:
        raise UsageError(f"cannot send to {re.sub('//.*@', '//', url)!r}: {error}") from None
    scheme = match[1].lower()
    return f"{scheme}://{match[2].lower().removesuffix(':443' if scheme == 'https' else ':80')}", match[3]


@dataclass(eq=False)
class Transport:
    """For one thread at a time, or for lanes if it has `new_channel`."""

    base: str
    channel: Channel
    timeout: float = 10
    session: Session | None = None
    """The headers and cookies that the suite's own client would add."""
    adopts_path: bool = False
    """Whether the user named no base path, so that the document's applies."""
    new_channel: Callable[[], Channel] | None = None
    """Gives one more for each request that is in flight at the same time."""

    def __post_init__(self) -> None:
        self._mounting, self._idle = Mounting(self.channel), [self.channel]

    @property
    def name(self) -> str:
        return self.channel.name

    @property
    def in_process(self) -> bool:
        return self.channel.in_process

    def send(self, request: Request, credentials: Credentials | None = None, timeout: float | None = None) -> Response:
        """Network trouble gives a response with status 0. Raises `Unsendable` for what HTTP cannot carry."""
        return self._send(request, credentials, timeout or self.timeout, RESPONSE_LIMIT, self._mounting)

    def send_all(self, requests: Sequence[Request], credentials: Credentials, timeout: float) -> list[Response]:
        """At the same moment. Several need a channel that has no `obstacle`."""
        if len(requests) == 1:
            return [self.send(requests[0], credentials, timeout)]
        copies = [self._signed(request, credentials, timeout, RESPONSE_LIMIT) for request in requests]
        origin, path = split_origin(self.base)
        with ExitStack() as taken:  # A server with one thread would stay with an idle connection.
            for _ in range(0 if self.in_process else len(self._idle)):
                taken.enter_context(self.channel_taken()).close()
        with lanes.uninterrupted(), lanes.sending():
            mounted = self._mounting.applied_to(copies, _escaped(path)) if self.in_process else copies
            responses = self.channel.exchange_at_once(mounted)
        for response in responses if copies[0].origin == origin else ():
            credentials.keep_cookies(copies[0], response)
        return [replace(response, in_flight=len(copies)) for response in responses]

    def fetch(self, url: str, credentials: Credentials | None = None) -> bytes:
        """A document. A server that is still starting is asked again, for a few seconds."""
        request, started, pause = Request("GET", *split_origin(url)), time.monotonic(), 0.0
        timeout = max(self.timeout, _DOWNLOAD_SECONDS)
        while True:
            response = self._send(request, credentials, timeout, _DOWNLOAD_LIMIT, None)
            waited, asked = time.monotonic() - started, response.header("Retry-After") or ""
            pause = max(min(pause + 0.1, 0.5), float(asked) if asked.isdecimal() else 0)
            if waited + pause > self._patience(response):
                break
            (loops.pause if self.in_process else time.sleep)(pause)
        if response.ok and not response.truncated:
            return response.body
        cause = response.note or f"the answer was {response.status}"
        if waited >= 1 and self._patience(response):
            cause += f" (tried for {waited:.0f} s; the timeout setting gives a server longer to start)"
        if response.crash:
            cause += f"\n{response.crash.traceback}"
        elif response.status // 100 == 3:
            cause += f", and redirects are not followed; it points to {response.header('Location')!a}"
        raise UsageError(f"cannot fetch {request.base}{request.path}: {cause}")

    def locate(self, path: str) -> str:
        """The URL of a document that the target serves."""
        return split_origin(self.base)[0] + path if path.startswith("/") else f"{self.base}/{path}"

    def rebase(self, api: Api) -> None:
        if self.adopts_path:
            self.base = split_origin(self.base)[0] + base_path(api.server)

    def close(self) -> None:
        for channel in self._idle:
            channel.close()

    @contextmanager
    def channel_taken(self) -> Iterator[Channel]:
        """The one that was used last. Other requests get another meanwhile. Any lane may ask at any time."""
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self.new_channel() if self.new_channel else self.channel
        try:
            yield channel
        finally:
            self._idle.append(channel)

    def _patience(self, response: Response) -> float:
        """Seconds for which it is worth asking again. Silence gets less, since the address may simply be wrong."""
        if response.failure in ("unreachable", "closed") and not self.in_process:
            return self.timeout / 2
        return self.timeout if response.status in _NOT_READY else 0

    def _signed(self, request: Request, credentials: Credentials | None, timeout: float, limit: int) -> Outgoing:
        outgoing = _outgoing(request, timeout, limit)
        if credentials is not None and outgoing.origin == split_origin(self.base)[0]:
            credentials.add_to(outgoing)
            outgoing.certificate = credentials.certificates.holder(request)
        return outgoing

    def _send(
        self, request: Request, credentials: Credentials | None, timeout: float, limit: int, mounting: Mounting | None
    ) -> Response:
        outgoing, (origin, path) = self._signed(request, credentials, timeout, limit), split_origin(self.base)
        if not self.in_process:
            with lanes.sending() as in_flight, self.channel_taken() as channel:
                response = channel.exchange(outgoing)
            response = replace(response, in_flight=in_flight) if in_flight > 1 else response
        elif mounting:
            response = mounting.exchange(outgoing, _escaped(path))
        else:  # A document may be below a base path that only it will tell, and apart from the operations.
            response = Mounting(self.channel).exchange(outgoing, _escaped(request.path.rstrip("/").rpartition("/")[0]))
        if credentials is not None and outgoing.origin == origin:
            credentials.keep_cookies(outgoing, response)
        return response


def _escaped(target: str) -> str:
    """Only what a request line cannot hold is escaped: spaces, control characters and all beyond ASCII."""
    return quote(target, safe=punctuation, errors="surrogatepass")


def _outgoing(request: Request, timeout: float, limit: int) -> Outgoing:
    if not TOKEN.fullmatch(request.method):
        raise Unsendable(f"{request.method!r} is not an HTTP method")
    origin, prefix = split_origin(request.base)
    target = _escaped(prefix + request.target)
    target = target if target.startswith("/") else f"/{target}"
    outgoing = Outgoing(request.method, origin, target, {}, request.body, timeout, limit)
    for name, value in request.headers:
        if not TOKEN.fullmatch(name) or _LINE_BREAK.search(value):
            raise Unsendable(f"the header {name!r} holds characters that HTTP cannot carry")
        if earlier := outgoing.headers.get(name.lower()):
            value = earlier[1] + ("; " if name.lower() == "cookie" else ", ") + value
        outgoing.set_header(name, value)
    outgoing.headers = {**_DEFAULT_HEADERS, **outgoing.headers}
    outgoing.headers.pop("transfer-encoding", None)
    if request.body or request.method in ("POST", "PUT", "PATCH") or "content-length" in outgoing.headers:
        outgoing.set_header("Content-Length", str(len(request.body)))
    return outgoing
