"""Live HTTP on the connection pools of a `requests` adapter, without what a session does behind one's back.

No redirects, retries, cookies, `.netrc` or proxies from the environment, and no re-quoting of the target.
"""

from __future__ import annotations

import http.client
import io
import re
import socket
import ssl
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3 import exceptions

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire.channel import Incoming, Outgoing
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.tls import NetworkChannel
from pytest_apifuzz.wire.tls import tls_options as tls_options

_INTERIM = re.compile(rb"HTTP/\S+ +1(?!01)\d\d")
_HEADER = re.compile(r"^([!-9;-~]+):[ \t]*(.*(?:\n[ \t].*)*)", re.MULTILINE)
"""With its continuation lines. The `email` package would take a twentieth of a run's CPU, and stop at a broken line."""
_FRAMING = ("Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive", "Proxy-Connection")
_LONGEST_LINE = 2**16
_LARGEST_HEAD = 2**20


def prepared(outgoing: Outgoing) -> requests.PreparedRequest:
    """For an auth object. Not by `Request.prepare`, which refuses some header values and adds a Content-Length."""
    request = requests.PreparedRequest()
    request.method, request.url = outgoing.method, outgoing.origin + outgoing.target
    request.body = outgoing.body or None
    request.prepare_headers({})
    request.prepare_cookies(None)
    request.headers.update(outgoing.headers.values())
    return request


class _TimedReader(io.RawIOBase):
    """A socket's time-out starts anew with each byte, so a server that trickles would never meet it."""

    def __init__(self, raw: io.RawIOBase, sock: socket.socket, incoming: Incoming) -> None:
        self._raw, self._sock, self._incoming = raw, sock, incoming

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._incoming.seconds_left) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


def _read_headers(stream: io.BufferedReader) -> http.client.HTTPMessage:
    block = bytearray()
    while (line := stream.readline(_LONGEST_LINE)) not in (b"\r\n", b"\n", b""):
        block += line
        if len(line) == _LONGEST_LINE or len(block) > _LARGEST_HEAD:
            raise http.client.HTTPException("the headers are too long")
    if not line and block.count(b"\n") > 100:  # A few may end with the connection, as http.client allows.
        raise http.client.HTTPException("the headers do not end")
    headers = http.client.HTTPMessage()
    for name, value in _HEADER.findall(block.decode("latin-1")):
        headers.set_raw(name, value.rstrip("\r"))
    return headers


class _ExactAdapter(HTTPAdapter):
    def __init__(self, settings: Settings) -> None:
        super().__init__(pool_maxsize=1)
        self._settings = settings
        self._pools: dict[str, Any] = {}
        self._line = "/"
        self.incoming: Incoming
        self.ready: Callable[[], None] | None = None
        self.connected = self.connecting = False

    def open(self, outgoing: Outgoing, headers: dict[str, Any]) -> urllib3.BaseHTTPResponse:
        pool = self._pools.get(outgoing.origin) or self._new_pool(outgoing.origin)
        # An HTTP proxy that is no tunnel wants the whole URL in the request line.
        prefix = outgoing.origin if pool.proxy and outgoing.origin.startswith("http:") else ""
        if prefix:
            headers = headers | self.proxy_headers(self._settings.proxy or "")
        self._line, self.connected, self.connecting = prefix + outgoing.target, False, False
        self.ready = outgoing.ready
        response: urllib3.BaseHTTPResponse = pool.urlopen(
            outgoing.method,
            f"{prefix}/",
            outgoing.body or None,
            headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=outgoing.timeout,
            preload_content=False,
        )
        return response

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()
        super().close()

    def _new_pool(self, origin: str) -> Any:
        verify, cert = tls_options(self._settings, origin)
        if verify is True and cert:  # Before 2.32.5, requests would load it into a context that all pools share.
            verify = requests.utils.DEFAULT_CA_BUNDLE_PATH
        proxies = {"all": self._settings.proxy} if self._settings.proxy else None
        try:
            probe = requests.Request("GET", origin).prepare()
            pool: Any = self.get_connection_with_tls_context(probe, verify, proxies, cert)
        except requests.RequestException as error:
            raise UsageError(f"cannot send to {origin}: {re.sub('//[^ ]*@', '//', str(error))}") from None
        self.cert_verify(pool, origin, verify, cert)  # type: ignore[no-untyped-call]
        pool.ConnectionCls = self._exact(pool.ConnectionCls)
        self._pools[origin] = pool
        return pool

    def _exact(self, connection_class: Any) -> type:
        adapter = self

        class TimedResponse(http.client.HTTPResponse):
            def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
                super().__init__(sock, *args, **kwargs)
                self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), sock, adapter.incoming))

            def begin(self) -> None:
                """http.client would take "103 Early Hints" for the answer, and refuse more than 100 headers."""
                stream = self.fp
                while _INTERIM.match(status := stream.readline(_LONGEST_LINE)):
                    _read_headers(stream)
                headers = _read_headers(stream) if status.startswith(b"HTTP/") else http.client.HTTPMessage()
                framing = "".join(f"{name}: {headers[name]}\r\n" for name in _FRAMING if name in headers)
                self.fp = io.BytesIO(status + framing.encode("latin-1"))  # type: ignore[assignment]
                try:
                    super().begin()
                finally:
                    self.fp = stream
                self.headers = self.msg = headers

            def _read_and_discard_trailer(self) -> None:  # gRPC puts its status there, and no public name reaches it
                adapter.incoming.headers += tuple(_read_headers(self.fp).items())

        class ExactConnection(connection_class):  # type: ignore[misc]
            response_class = TimedResponse
            _unsent: list[bytes] | None = None

            def request(self, *args: Any, **kwargs: Any) -> None:
                """Head and body go in one write. Each write wakes the server, and that costs much CPU."""
                pieces = self._unsent = []
                try:
                    super().request(*args, **kwargs)
                finally:
                    self._unsent = None
                self.send(b"".join(pieces))

            def send(self, data: bytes) -> None:
                (super().send if self._unsent is None else self._unsent.append)(data)

            def connect(self) -> None:
                adapter.connected = adapter.connecting = True
                super().connect()
                adapter.connecting = False
                self.is_verified = True  # else urllib3 warns at each request of `insecure`, which the user chose
                if adapter.ready:
                    adapter.ready()

            def putrequest(self, method: str, url: str, **options: Any) -> None:
                # urllib3 is given "/", because it would re-quote the real target and cut it at "#".
                super().putrequest(method, adapter._line, **options)

        return ExactConnection


class _Challenged(HTTPAdapter):
    """Lets an auth object's response hooks send the request again, as Digest does."""

    def __init__(self, adapter: _ExactAdapter, outgoing: Outgoing) -> None:
        super().__init__()
        self._adapter, self._outgoing = adapter, outgoing

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        return self.build_response(request, self._adapter.open(self._outgoing, dict(request.headers)))

    def open(self) -> urllib3.BaseHTTPResponse:
        response = self.send(prepared(self._outgoing))
        for hook in self._outgoing.hooks:
            answered = hook(response)
            response = response if answered is None else answered
        raw: urllib3.BaseHTTPResponse = response.raw
        return raw


class LiveChannel(NetworkChannel):
    name = "requests"

    def __init__(self, settings: Settings) -> None:
        self._adapter = _ExactAdapter(settings)
        self._has_answered = False

    def exchange(self, outgoing: Outgoing) -> Response:
        response = self._attempt(outgoing)
        self._has_answered |= bool(self._adapter.incoming.status)
        if response.failure == "closed" and not self._has_answered:
            wish = "a client certificate" if outgoing.origin.startswith("https:") else "https"
            return replace(response, note=f"{response.note}; it has answered nothing yet, so it may want {wish}")
        if response.failure in ("closed", "broken") and not (self._adapter.connected or self._adapter.incoming.status):
            # The server may have closed the idle connection just as we wrote to it. If it is gone
            # altogether, this request is the likely cause, and the first answer says so.
            again = self._attempt(outgoing)
            return response if again.failure == "unreachable" else again
        return response

    def close(self) -> None:
        self._adapter.close()

    def _attempt(self, outgoing: Outgoing) -> Response:
        incoming = self._adapter.incoming = Incoming(outgoing)
        self.turned_away = False
        try:
            with self._open(outgoing) as raw:
                incoming.begin(raw.status, raw.headers.items())
                try:
                    return incoming.read(iter(lambda: raw.read1(2**16, decode_content=True), b""))
                finally:
                    raw.close()
                    raw.release_conn()
        except (exceptions.HTTPError, requests.RequestException) as error:
            self.turned_away = not incoming.status and _is_hang_up(error)
            return _failure(error, incoming, self._adapter.connecting)

    def _open(self, outgoing: Outgoing) -> urllib3.BaseHTTPResponse:
        if outgoing.hooks:
            return _Challenged(self._adapter, outgoing).open()
        return self._adapter.open(outgoing, dict(outgoing.headers.values()))


def _root(error: BaseException) -> BaseException:
    cause = next((arg for arg in error.args if isinstance(arg, BaseException)), error.__cause__)
    return _root(cause) if cause else error


def _is_hang_up(error: BaseException) -> bool:
    """A TLS alert, or a connection that was closed. Not a server that we distrust or cannot reach."""
    if isinstance(error, exceptions.ProxyError | exceptions.TimeoutError):
        return False
    root = _root(error)
    return isinstance(root, ssl.SSLError | ConnectionError) and not isinstance(root, ssl.SSLCertVerificationError)


def _failure(error: BaseException, incoming: Incoming, connecting: bool) -> Response:
    root = _root(error)
    reason = getattr(root, "strerror", None) or str(root)
    if isinstance(error, exceptions.ProxyError):
        return incoming.failed("unreachable", f"cannot connect through the proxy: {reason}")
    if isinstance(error, exceptions.ConnectTimeoutError):  # also a refused connection and an unknown host
        return incoming.failed("unreachable", f"cannot connect: {reason}")
    if connecting:  # the request was never sent, so it is not to blame
        return incoming.failed("unreachable", f"TLS failed: {reason}")
    if isinstance(error, exceptions.TimeoutError) or isinstance(root, TimeoutError):
        return incoming.cut()
    if isinstance(error, exceptions.SSLError) and not incoming.status and not isinstance(root, ssl.SSLEOFError):
        return incoming.failed("unreachable", f"TLS failed: {reason}")
    # http.client reports a bad chunk size as an incomplete read, caused by the ValueError for that size.
    garbled = isinstance(root.__context__, ValueError) and not str(root.__context__).endswith("b''")
    if isinstance(root, OSError | http.client.IncompleteRead) and not garbled:
        when = "in the middle of its answer" if incoming.status else "without an answer"
        return incoming.failed("closed", f"the server closed the connection {when}")
    return incoming.failed("broken", f"the answer is not valid HTTP: {type(root).__name__} {reason[:100]!r}")
