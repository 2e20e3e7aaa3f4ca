"""The trace database: RESTler's NDJSON records, one for each request and one for each response."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pytest_apifuzz.errors import UsageError, pasting_hint
from pytest_apifuzz.formats import raw
from pytest_apifuzz.formats.growing import GrowingFile
from pytest_apifuzz.scenario.model import Exchange, Identity
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor

FORMAT = 1
_TOKEN = ("restler_refreshable_authentication_token", "authentication_token_tag")
_STATIC = "restler_static_string"
_LONGEST_WAIT = 100
"""A request whose response has not come after this many later ones never got one."""


class TraceWriter:
    """An observer that appends each exchange to a file at once, so that a crash loses at most a line."""

    def __init__(self, path: Path, redactor: Redactor, on_failure: Callable[[str], None] = warnings.warn) -> None:
        self._file, self._redactor = GrowingFile(path, on_failure), redactor
        self._key = os.urandom(16)

    def __call__(self, exchange: Exchange) -> None:
        request = self._redactor.request(exchange.request, self._label)
        response = self._redactor.response(exchange.response, self._label)
        tags: dict[str, Any] = {"origin": exchange.origin, "apifuzz": FORMAT, "identity": exchange.identity}
        tags |= {"sequence_id": exchange.sequence} if exchange.sequence else {}
        tags |= {"scheme": request.base.partition(":")[0]} | ({"truncated": True} if response.truncated else {})
        blank = dict.fromkeys(("sent_timestamp", "received_timestamp", "request", "response"))
        blank |= {"request_json": None, "response_json": None, "tags": tags, "replay_blocks": None}
        text = raw.request_text(request)
        sent: dict[str, Any] = {"sent_timestamp": _timestamp(exchange.started), "request": text}
        sent |= {"replay_blocks": _blocks(text)} if exchange.identity in ("user", "other") else {}
        ended = _timestamp(exchange.started + response.seconds)
        received = {"received_timestamp": ended, "response": raw.response_text(response)}
        records = [sent] if response.failure else [sent, received]
        self._file.write("".join(json.dumps(blank | record) + "\n" for record in records).encode())

    def _label(self, secret: str) -> str:
        """A hash needs no memory, and does not collide with another worker's labels. Its key is never stored."""
        return hashlib.blake2b(secret.encode(errors="replace"), key=self._key, digest_size=4).hexdigest()

    def close(self) -> None:
        self._file.close()


def _blocks(request: str) -> list[list[Any]]:
    """RESTler sends a request's text as it is. Only from blocks does it add its token, or nothing if it has none."""
    method, _, rest = request.partition(" ")
    head, _, body = rest.partition("\r\n\r\n")
    target, version, headers = head.partition(" HTTP/1.1\r\n")
    texts = [f"{method} ", target, version, *(f"{line}\r\n" for line in headers.split("\r\n"))]
    blocks = [*((_STATIC, text) for text in texts), _TOKEN, (_STATIC, f"\r\n{body}")]
    return [[kind, value, False, None, None, None] for kind, value in blocks]


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


@dataclass
class TracedRequest:
    """A request record, with its response."""

    request: Request
    identity: Identity
    origin: str
    sequence: str
    started: float
    blocks: list[tuple[str, str]]
    """(kind, value) of each of RESTler's replay blocks."""
    ours: bool
    response: Response | None = None


def calls(path: Path) -> Iterator[TracedRequest]:
    """In the order sent, in constant memory. A bad line is an error once the calls before it have been given."""
    queue: deque[TracedRequest] = deque()
    # Clean-up runs in a thread of its own, so a response belongs to the latest request with the same tags.
    waiting: dict[tuple[str, str], TracedRequest] = {}
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    _take(json.loads(line), queue, waiting)
            except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
                if isinstance(error, json.JSONDecodeError) and not line.endswith("\n"):
                    break  # Cut off by a crash.
                yield from queue
                cause = str(error) if isinstance(error, ValueError) else "this is not a record of a trace"
                if isinstance(error, json.JSONDecodeError):
                    cause = f"not JSON: {error.msg}; a trace has one object a line, in UTF-8"
                raise UsageError(f"{path}, line {number}: {cause}{pasting_hint(line, number)}") from None
            while queue and (waiting.get(_key(queue[0])) is not queue[0] or len(queue) > _LONGEST_WAIT):
                if waiting.get(_key(queue[0])) is queue[0]:
                    del waiting[_key(queue[0])]
                yield queue.popleft()
    yield from queue


def _key(call: TracedRequest) -> tuple[str, str]:
    return call.origin, call.sequence


def _take(
    record: Mapping[str, Any], queue: deque[TracedRequest], waiting: dict[tuple[str, str], TracedRequest]
) -> None:
    tags = record.get("tags") or {}
    if tags.get("apifuzz", FORMAT) != FORMAT:
        raise ValueError(f"this version of pytest-apifuzz reads traces of format {FORMAT} only")
    key = str(tags.get("origin") or ""), str(tags.get("sequence_id") or "")
    if record.get("request") is not None:
        request, identity = raw.parse_request(record["request"], tags.get("scheme"))
        identity = tags["identity"] if tags.get("identity") in get_args(Identity) else identity
        blocks = [(str(block[0]), str(block[1])) for block in record.get("replay_blocks") or ()]
        waiting[key] = TracedRequest(
            request, identity, *key, _seconds(record.get("sent_timestamp")), blocks, "apifuzz" in tags
        )
        queue.append(waiting[key])
    elif record.get("sent_timestamp"):
        raise ValueError("the request's text is missing; record the trace without omit_request_text")
    elif (text := record["response"]) is not None and (call := waiting.pop(key, None)):
        seconds = max(0.0, _seconds(record.get("received_timestamp")) - call.started)
        call.response = raw.parse_response(text, seconds, truncated=bool(tags.get("truncated")))


def _seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def exchanges(path: Path) -> Iterator[Exchange]:
    for call in calls(path):
        response = call.response or Response(0, failure="closed", note="no response was recorded")
        request = raw.without_transport_headers(call.request)
        yield Exchange(request, response, call.identity, None, call.origin, call.sequence, call.started)
