"""HAR 1.2: captures from browsers and proxies, and our own exchanges."""

from __future__ import annotations

import base64
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from email.message import Message
from http.client import responses as reasons
from importlib.metadata import version
from typing import Any, TextIO, get_args
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode

from pytest_apifuzz.errors import UsageError, pasting_hint
from pytest_apifuzz.formats import raw
from pytest_apifuzz.scenario.model import Exchange, Identity, MultipartBody, Part, Scenario, Step
from pytest_apifuzz.wire.messages import TOKEN, Failure, Headers, Request, Response, is_json
from pytest_apifuzz.wire.styles import cookie_escape, text_of

HEADERS_UNKNOWN = "the capture does not have the headers that the server sent"
"""The note of a recorded response whose headers are not compared."""


def parse(text: str, name: str) -> list[Scenario]:
    """One scenario for each origin. The one that looks most like the API comes first."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {error.lineno}: a HAR file is JSON: {error.msg}{pasting_hint(text)}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}, line 1: a HAR file is JSON: {error}") from None
    match document:
        case {"log": {"entries": list(entries)}}:
            pass
        case _:
            raise UsageError(f'{name}, line 1: this is no HAR file: it has no "log" with "entries"')
    origins: dict[str, list[Step]] = {}
    for index, entry in enumerate(entries):
        try:
            # Browsers also list data:, blob: and WebSocket addresses.
            if not re.match("(?!https?:)[a-z-]+:", entry["request"]["url"], re.IGNORECASE):
                request = _request(entry["request"])
                identity = entry.get("_identity") if entry.get("_identity") in get_args(Identity) else "user"
                step = raw.step_from(request, identity=identity, recorded=_response(entry))
                if request.media_type.startswith("multipart/") and not request.body:
                    step = replace(step, body=_multipart(entry["request"].get("postData") or {}))
                origins.setdefault(request.base, []).append(step)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UsageError(f"{name}, line {_line_of(index, text)}: entry {index + 1}: {cause}") from None
    if not origins:
        raise UsageError(f"{name}, line 1: the capture holds no HTTP request")
    ranked = sorted(origins.items(), key=lambda pair: (-sum(map(_is_api_call, pair[1])), -len(pair[1])))
    from_run = all(entry.get("_origin") for entry in entries)
    return [Scenario(tuple(steps), base=origin, from_run=from_run) for origin, steps in ranked]


def _is_api_call(step: Step) -> bool:
    return step.recorded is not None and is_json(step.recorded.media_type)


def _line_of(index: int, text: str) -> int:
    starts = [found.start() for found in re.finditer(r'"request"\s*:', text)]
    return text.count("\n", 0, starts[index]) + 1 if index < len(starts) else 1


def _headers(message: Mapping[str, Any]) -> Headers:
    # A header is Latin-1 on the wire; what does not fit was captured as UTF-8.
    pairs = ((str(entry["name"]), str(entry["value"])) for entry in message.get("headers") or ())
    return tuple(
        (name, value if max(value, default="") <= "\xff" else value.encode().decode("latin-1"))
        for name, value in pairs
        if not name.startswith(":")
    )


def _content(content: Mapping[str, Any], charset: str = "utf-8") -> bytes:
    text: str = content.get("text") or ""
    if "base64" in (content.get("encoding"), content.get("_encoding")):
        return base64.b64decode(text)
    with suppress(LookupError, UnicodeError):  # a label that is wrong must not cost the whole capture
        return text.encode(charset)
    return text.encode()


def _charset(response: Response) -> str:
    """A HAR holds a response's text decoded from this, and not the bytes that the server sent."""
    label = Message()
    label["Content-Type"] = response.header("Content-Type") or ""
    return label.get_content_charset("utf-8")


def _labelled(headers: Headers, content: Mapping[str, Any]) -> Headers:
    if content.get("mimeType") and "content-type" not in (name.lower() for name, _ in headers):
        return (*headers, ("Content-Type", str(content["mimeType"])))
    return headers


def _request(message: Mapping[str, Any]) -> Request:
    if not TOKEN.fullmatch(message["method"]):
        raise ValueError(f"{message['method']!r} is not a method")
    origin, target = raw.split_url(message["url"].partition("#")[0])
    data, headers = message.get("postData") or {}, _headers(message)
    headers, body = _labelled(headers, data), _content(data)
    if not body and not Response(0, headers).media_type.startswith("multipart/"):
        body = urlencode(_listed(data, "params")).encode()
    # HTTP/2 sends each cookie as a header of its own.
    lines = [value for name, value in headers if name.lower() == "cookie"]
    cookies = lines or [f"{name}={cookie_escape(value)}" for name, value in _listed(message, "cookies")]
    if cookies and len(lines) != 1:
        headers = (*(pair for pair in headers if pair[0].lower() != "cookie"), ("Cookie", "; ".join(cookies)))
    target = _with_query(raw.quote_target(target), _listed(message, "queryString"))
    return Request(message["method"], origin, target, headers, body)


def _enabled(holder: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    return [entry for entry in holder.get(key) or () if not entry.get("disabled")]


def _listed(holder: Mapping[str, Any], key: str) -> list[tuple[str, str]]:
    return [(str(entry["name"]), _value(entry)) for entry in _enabled(holder, key)]


def _value(entry: Mapping[str, Any]) -> str:
    return "" if entry.get("value") is None else text_of(entry["value"])


def _with_query(target: str, listed: list[tuple[str, str]]) -> str:
    """Browsers repeat the URL's parameters in `queryString`, decoded or not. API clients may have them only there."""
    path, _, query = target.partition("?")

    def plain(text: str) -> str:
        return unquote_plus(unquote_plus(text))

    in_url = [(plain(name), plain(value)) for name, _, value in (pair.partition("=") for pair in query.split("&"))]
    unmatched, missing = Counter(in_url), []
    for name, value in listed:
        unmatched[pair := (plain(name), plain(value))] -= 1
        missing += [(name, value)] if name and unmatched[pair] < 0 else []
    # Where the two disagree on a parameter's value, the URL is what was sent.
    disputed = {name for name, _ in +unmatched}
    added = urlencode([pair for pair in missing if plain(pair[0]) not in disputed], quote_via=quote)
    return f"{path}?{query}{'&' * bool(query)}{added}" if added else target


def _multipart(data: Mapping[str, Any]) -> MultipartBody | None:
    """A file whose content the capture lacks is sent empty: its name is never opened."""
    parts = (
        Part(str(entry["name"]), _value(entry), entry.get("contentType") or None, entry.get("fileName"))
        for entry in _enabled(data, "params")
    )
    return MultipartBody(tuple(parts)) if data.get("params") else None


def _response(entry: Mapping[str, Any]) -> Response | None:
    message = entry.get("response") or {}
    status, content = int(message.get("status") or 0), message.get("content") or {}
    seconds = min(max(0.0, float(entry.get("time") or 0) / 1000), 86_400)
    if status <= 0:
        known = message.get("_failure") in get_args(Failure)
        return Response(0, (), b"", seconds, message["_failure"], str(message.get("comment", ""))) if known else None
    left_out = bool(content.get("_truncated") or (not content.get("text") and int(content.get("size") or 0) > 0))
    headers = _headers(message)
    # Of an answer from its cache, a browser may list the stored body, and the stored headers or none.
    cached = not headers or bool(entry.get("_fromCache")) or (status == 304 and bool(left_out or content.get("text")))
    cached &= "_identity" not in entry  # which only we write
    left_out |= cached and not content.get("text")
    note = HEADERS_UNKNOWN if cached else ""
    head = Response(
        status, _labelled(headers, content) if cached or not headers else headers, b"", seconds, None, note, left_out
    )
    return replace(head, body=_content(content, _charset(head)))


def write(file: TextIO, exchanges: Iterable[Exchange]) -> None:
    """Entry by entry, so that a whole run never has to fit in memory. The exchanges are already redacted."""
    creator = json.dumps({"name": "pytest-apifuzz", "version": version("pytest-apifuzz")})
    file.write(f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": [')
    for index, exchange in enumerate(exchanges):
        file.write(("," if index else "") + "\n" + json.dumps(_entry(exchange)))
    file.write("\n]}}\n")


def _entry(exchange: Exchange) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    milliseconds = round(response.seconds * 1000, 3)
    query = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
    sent = {"method": request.method, "url": request.url, "queryString": _named(query), **_common(request)}
    if request.body:
        sent["postData"] = _written(request, "_encoding")
    content = {"size": len(response.body), **_written(response, "encoding", _charset(response))}
    received = {
        "status": response.status,
        "statusText": reasons.get(response.status, ""),
        "redirectURL": response.header("Location") or "",
        "content": content | ({"_truncated": True} if response.truncated else {}),
        **_common(response),
        **({"_failure": response.failure, "comment": response.note} if response.failure else {}),
    }
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="milliseconds"),
        "time": milliseconds,
        "request": sent,
        "response": received,
        "cache": {},
        "timings": {"send": 0, "wait": milliseconds, "receive": 0},
        "_identity": exchange.identity,
        **({"_origin": exchange.origin} if exchange.origin else {}),
    }


def _named(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def _common(message: Request | Response) -> dict[str, Any]:
    sizes = {"headersSize": -1, "bodySize": len(message.body)}
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": _named(message.headers), **sizes}


def _written(message: Request | Response, encoding_key: str, charset: str = "utf-8") -> dict[str, Any]:
    label = {"mimeType": message.header("Content-Type") or ""}
    if _content({"text": message.text}, charset) == message.body:
        return label | {"text": message.text}
    return label | {"text": base64.b64encode(message.body).decode(), encoding_key: "base64"}
