"""Live HTTP with a browser's TLS ClientHello, for gateways that treat clients differently."""

from __future__ import annotations

from functools import partial
from typing import Any, get_args

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import Settings, nearest
from pytest_apifuzz.wire.channel import Incoming, Outgoing
from pytest_apifuzz.wire.messages import Failure, Response
from pytest_apifuzz.wire.tls import NetworkChannel, tls_options

try:
    from curl_cffi import CurlECode, CurlError, CurlHttpVersion, CurlOpt, requests
    from curl_cffi.curl import CURL_WRITEFUNC_ERROR
except ImportError:
    raise UsageError("tls-profile needs curl_cffi: pip install 'pytest-apifuzz[impersonate]'") from None

_FAILURES: dict[int, Failure] = {
    **dict.fromkeys(
        (CurlECode.GOT_NOTHING, CurlECode.PARTIAL_FILE, CurlECode.RECV_ERROR, CurlECode.SEND_ERROR), "closed"
    ),
    **dict.fromkeys(
        (CurlECode.UNSUPPORTED_PROTOCOL, CurlECode.WEIRD_SERVER_REPLY, CurlECode.BAD_CONTENT_ENCODING), "broken"
    ),
}
_HANDSHAKE_ENDS = (CurlECode.SSL_CONNECT_ERROR, CurlECode.SSL_CLIENTCERT, CurlECode.HTTP2)


class BrowserChannel(NetworkChannel):
    name = "curl_cffi"

    def __init__(self, settings: Settings) -> None:
        self._settings, self._profile = settings, (settings.tls_profile or "").lower()
        profiles = get_args(requests.BrowserTypeLiteral)
        if self._profile not in profiles:
            raise UsageError(f"unknown tls-profile {self._profile!r}; {nearest(self._profile, profiles)}")
        self._sessions: dict[str, Any] = {}

    def exchange(self, outgoing: Outgoing) -> Response:
        incoming, session = Incoming(outgoing), self._sessions.get(outgoing.origin) or self._open(outgoing.origin)
        session.curl_options[CurlOpt.REQUEST_TARGET] = self._request_line(outgoing)
        session.curl_options[CurlOpt.HEADERFUNCTION] = partial(_read_head, incoming, [])
        self.turned_away = False
        if outgoing.ready:  # curl cannot be made to wait between connecting and sending
            outgoing.ready()
        try:
            session.request(
                outgoing.method,
                outgoing.origin,
                data=outgoing.body or None,
                # None keeps curl from labelling a body that has no content type.
                headers={"Content-Type": None} | dict(outgoing.headers.values()),
                timeout=outgoing.timeout,
                content_callback=lambda chunk: len(chunk) if incoming.add(chunk) else CURL_WRITEFUNC_ERROR,
            )
        except CurlError as error:
            if error.code in (CurlECode.OPERATION_TIMEDOUT, CurlECode.WRITE_ERROR):
                return incoming.cut()
            hung_up = error.code in _HANDSHAKE_ENDS or _FAILURES.get(error.code) == "closed"
            self.turned_away = hung_up and not incoming.status
            return incoming.failed(_FAILURES.get(error.code, "unreachable"), str(error).partition(" See https")[0])
        return incoming.whole()

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _request_line(self, outgoing: Outgoing) -> bytes:
        forwarded = (self._settings.proxy or "").lower().startswith("http") and outgoing.origin.startswith("http:")
        return ((outgoing.origin if forwarded else "") + outgoing.target).encode()

    def _open(self, origin: str) -> Any:
        verify, cert = tls_options(self._settings, origin)
        options: dict[str, Any] = {
            "impersonate": self._profile,
            # Without TLS, HTTP/2 would add an Upgrade header to each request.
            "http_version": CurlHttpVersion.V1_1 if self._settings.http1 or origin.startswith("http:") else None,
            "verify": verify,
            "cert": cert,
            "default_headers": False,
            "allow_redirects": False,
            "discard_cookies": True,
            "trust_env": False,
            "curl_options": {
                CurlOpt.PROXY: self._settings.proxy or "",  # unless it is empty, libcurl asks the environment
                CurlOpt.NOPROXY: "",
                CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
                # curl has separate settings for trusting a proxy, and we have one set for both.
                CurlOpt.PROXY_SSL_VERIFYPEER: int(verify is not False),
                CurlOpt.PROXY_SSL_VERIFYHOST: 0 if verify is False else 2,
                **({CurlOpt.PROXY_CAINFO: verify} if isinstance(verify, str) else {}),
            },
        }
        return self._sessions.setdefault(origin, requests.Session(**options))


def _read_head(incoming: Incoming, lines: list[str], line: bytes) -> int:
    """curl hands over each line of interim answers, of the real one's head, and of its trailers."""
    text = line.decode("latin-1").strip()
    if text and incoming.status:
        incoming.headers += (_header(text),)
    elif text:
        lines.append(text)
    elif lines:
        if (status := int(lines[0].split()[1])) >= 200:
            incoming.begin(status, map(_header, lines[1:]))
        lines.clear()
    return len(line)


def _header(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    return name, value.strip()
