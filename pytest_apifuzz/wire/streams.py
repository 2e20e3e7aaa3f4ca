"""The items of a body that is a sequence: server-sent events, JSON Lines or a JSON text sequence."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pytest_apifuzz.wire.messages import Response, essence

EVENTS = "text/event-stream"
_JSON_SEQUENCES = ("ndjson", "jsonl", "jsonlines", "json-lines", "json-seq", "/stream+json")


def is_stream(media_type: str) -> bool:
    return essence(media_type).endswith((EVENTS, *_JSON_SEQUENCES)) or "stream=watch" in media_type


def json_texts(response: Response) -> list[str]:
    """Without the last one of a body that we cut short."""
    pieces = response.text.removeprefix("\ufeff").split("\x1e" if response.media_type.endswith("json-seq") else "\n")
    return [piece for piece in pieces[: -1 if response.truncated else None] if piece.strip()]


def events(response: Response) -> Iterator[dict[str, Any]]:
    """Those that a browser would deliver: each has data, and is ended by a blank line."""
    event: dict[str, Any] = {}
    for line in re.split("\r\n|\r|\n", response.text.removeprefix("\ufeff"))[:-1]:
        name, _, text = line.partition(":")
        text = text.removeprefix(" ")
        if not line:
            if "data" in event:
                yield event
            event = {}
        elif name == "data":
            event[name] = f"{event[name]}\n{text}" if name in event else text
        elif name in ("event", "id"):
            event[name] = text
        elif name == "retry" and re.fullmatch("[0-9]{1,20}", text):
            event[name] = int(text)
