"""HTTP messages as the raw text that RESTler's logs and traces hold, and recorded requests as steps.

Text stands for bytes in UTF-8; a byte that is not UTF-8 is a surrogate escape.
"""

from __future__ import annotations

import re
from dataclasses import replace
from http.client import responses as reasons
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import Identity, RawBody, Step
from pytest_apifuzz.wire.messages import TOKEN, Headers, Request, Response
from pytest_apifuzz.wire.transport import split_origin

TRANSPORT_HEADERS = frozenset(
    ("host", "content-length", "connection", "transfer-encoding", "te", "trailer", "upgrade", "keep-alive")
) | {"accept-encoding", "proxy-authenticate", "proxy-authorization"}
LOG_PLACEHOLDER, TRACE_PLACEHOLDER = "AUTHORIZATION TOKEN", "_OMITTED_AUTH_TOKEN_"


def owned_by_transport(header: str) -> bool:
    return header.startswith(":") or header.lower() in TRANSPORT_HEADERS


def quote_target(target: str) -> str:
    """Escape only what cannot stand in a request line."""
    return re.sub("[^!-~]+", lambda found: quote(found[0], errors="surrogateescape"), target)


def split_url(url: str) -> tuple[str, str]:
    """Origin and target. Raises `ValueError`."""
    # Apart from the target, so that the cache of origins works.
    head = re.match("[^/]*//[^/?#]*|", url)
    end = head.end() if head else 0
    try:
        origin, rest = split_origin(url[:end])[0], url[end:]
    except UsageError:
        raise ValueError("a URL must be absolute, and start with http:// or https:// and a host") from None
    return origin, "/" + rest.removeprefix("/")


def without_transport_headers(request: Request) -> Request:
    return replace(request, headers=tuple(pair for pair in request.headers if not owned_by_transport(pair[0])))


def step_from(request: Request, **details: Any) -> Step:
    """The step that sends a recorded request again."""
    is_text = request.text.encode() == request.body and "\0" not in request.text
    body = RawBody(request.text if is_text else request.body) if request.body else None
    return Step(request.method, request.target, without_transport_headers(request).headers, body, **details)


def parse_request(text: str, scheme: str | None = None) -> tuple[Request, Identity]:
    """The base is empty without a Host header. Raises `ValueError`."""
    start, lines, body = _split(text)
    found = re.fullmatch(rf"({TOKEN.pattern}) +(/.*?)(?: HTTP/[0-9.]+)?", start, re.DOTALL)
    if found is None:
        raise ValueError(f'a request starts with "METHOD /path HTTP/1.1", not {start[:60]!r}')
    headers = []
    identity: Identity = "anonymous"
    for line in lines:
        name, colon, value = line.partition(":")
        if line.strip() in (LOG_PLACEHOLDER, TRACE_PLACEHOLDER):
            identity = "user"
        elif colon and TOKEN.fullmatch(name):
            headers.append((name, value.strip(" \t")))
        else:
            # The line may hold a secret, so the message does not quote it.
            raise ValueError(f'header line {lines.index(line) + 1} of the request is not "Name: value"')
    host = next((value for name, value in headers if name.lower() == "host"), "")
    # RESTler records no scheme. It takes TLS for granted, but a development server rarely has it.
    plain = re.search(r"^localhost$|^127\.[0-9.]+$|:(?!8?443$)[0-9]+$", host)
    base = split_url(f"{scheme or ('http' if plain else 'https')}://{host}")[0] if host else ""
    target = quote_target(found[2].encode("latin-1").decode(errors="surrogateescape"))
    return Request(found[1], base, target, tuple(headers), body), identity


def parse_response(text: str, seconds: float = 0, *, truncated: bool = False) -> Response:
    """Lenient. Text that is not HTTP is RESTler's message about a time-out or reset."""
    start, lines, body = _split(text)
    found = re.match(r"HTTP/[0-9.]+ +([0-9]{3})\b", start)
    if found is None:
        return Response(0, failure="timeout" if re.search("(?i)timed? ?out", text) else "closed", note=text)
    headers = tuple((name, value.strip(" \t")) for name, colon, value in (x.partition(":") for x in lines) if colon)
    chunked = ("transfer-encoding", "chunked") in [(name.lower(), value.lower()) for name, value in headers]
    return Response(int(found[1]), headers, _unchunked(body) if chunked else body, seconds, truncated=truncated)


def _split(text: str) -> tuple[str, list[str], bytes]:
    data = text.encode(errors="surrogateescape")
    # RESTler's fuzzed paths may hold a bare LF, so it ends a line only where one ends the first.
    newline = b"\r?\n" if b"\r\n" not in data or re.match(rb"[^\r\n]*HTTP/[0-9.]+\n", data) else b"\r\n"
    head, *body = re.split(newline * 2, data, maxsplit=1)
    start, *lines = re.split(newline.decode(), head.decode("latin-1"))
    return start, [line for line in lines if line], b"".join(body)


def _unchunked(body: bytes) -> bytes:
    chunks, position = [], 0
    while size := re.compile(rb"([0-9a-fA-F]{1,8})(?:;[^\r\n]*)?\r\n").match(body, position):
        position = size.end() + int(size[1], 16) + 2
        chunks.append(body[size.end() : position - 2])
    return b"".join(chunks) if chunks else body


def request_text(request: Request, placeholder: str = "") -> str:
    origin, target = split_url(request.url)
    headers = (("Host", origin.partition("://")[2]), *(pair for pair in request.headers if pair[0].lower() != "host"))
    return _joined(f"{request.method} {target} HTTP/1.1", headers, request.body, placeholder)


def response_text(response: Response) -> str:
    if response.failure:
        return f"{response.failure}: {response.note}"
    # The body that we hold is no longer chunked.
    headers = tuple(pair for pair in response.headers if pair[0].lower() != "transfer-encoding")
    return _joined(f"HTTP/1.1 {response.status} {reasons.get(response.status, '')}", headers, response.body)


def _joined(start: str, headers: Headers, body: bytes, placeholder: str = "") -> str:
    lines = [start, *(f"{name}: {value}" for name, value in headers), *filter(None, [placeholder]), "", ""]
    return ("\r\n".join(lines).encode("latin-1", errors="replace") + body).decode(errors="surrogateescape")
