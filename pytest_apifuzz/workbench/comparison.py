"""Two responses as rows of lines that belong together. What counts as a change is decided by the `Drift`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.replay.drift import Difference
from pytest_apifuzz.replay.fields import fields_of
from pytest_apifuzz.report.text import counted, shorten
from pytest_apifuzz.scenario.templates import json_path
from pytest_apifuzz.wire.messages import Request, Response, is_json, is_xml

_MOST_LINES, _LONGEST_LINE = 1500, 4000
_MORE = f"(only the first {_MOST_LINES:,} lines are shown; “Show all” has the rest)"
_BINARY_TYPE = re.compile("(image|audio|video|font)/|application/(pdf|zip|gzip|.*protobuf)")


class Line(NamedTuple):
    key: str
    """Equal for the lines that go side by side. For a field, its path."""
    text: str
    source: str = ""
    """How to extract its value into a variable."""
    number: str = ""
    """As the server spelled it, if the value is one."""


class _Number(str):
    """Python would make 1.1 of 1.10, and Infinity of 1e400."""


class _Object(list[tuple[str, Any]]):
    """A dict would lose a repeated key."""


class Pair(NamedTuple):
    original: Line | None
    replay: Line | None
    changed: bool


def header_pairs(outcome: SendResult) -> list[Pair]:
    def lines(response: Response | None) -> list[Line]:
        headers = sorted(response.headers if response else (), key=lambda header: header[0].lower())
        return [Line(name.lower(), f"{name}: {value}", f"header:{name}") for name, value in headers]

    changed = {change.path for change in outcome.drift.headers}
    return _paired(lines(outcome.recorded), lines(outcome.response), changed)


def body_pairs(outcome: SendResult) -> list[Pair]:
    drift = outcome.drift
    original, replay = (
        _body_lines(response, by_field=bool(drift.fields)) if response else []
        for response in (outcome.recorded, outcome.response)
    )
    changed = {change.path for change in drift.fields}
    if drift.verdict == "drift" and drift.note:  # The bodies have no fields to compare.
        changed = {line.key for line in original} ^ {line.key for line in replay}
    return _paired(original, replay, changed)


def field_changes(outcome: SendResult) -> list[Difference]:
    """With each number as the server spelled it."""
    original, replay = (
        {line.key: line.number for line in _json_body(response) or ()} if response and outcome.drift.fields else {}
        for response in (outcome.recorded, outcome.response)
    )
    return [
        Difference(change.path, original.get(change.path) or change.recorded, replay.get(change.path) or change.live)
        for change in outcome.drift.fields
    ]


def is_binary(message: Request | Response) -> bool:
    kind, start = message.media_type, message.body[:4096]
    if kind.startswith("text/") or is_json(kind) or is_xml(kind):
        return b"\0" in start
    # The last character may have been cut in two.
    return bool(_BINARY_TYPE.match(kind)) or b"\0" in start or "\ufffd" in start.decode(errors="replace")[:-1]


def text_lines(message: Request | Response) -> list[str]:
    if message.body and is_binary(message):
        size = "more than " * (isinstance(message, Response) and message.truncated) + counted(len(message.body), "byte")
        return [f"(binary: {message.media_type or 'no type'}, {size})"]
    lines = message.body.decode(errors="backslashreplace").replace("\r\n", "\n").split("\n", _MOST_LINES)
    lines[_MOST_LINES:] = [_MORE] * (len(lines) > _MOST_LINES)
    return [shorten(line, _LONGEST_LINE).expandtabs(4) for line in lines] if message.body else []


def _paired(original: list[Line], replay: list[Line], changed: set[str]) -> list[Pair]:
    matcher = SequenceMatcher(None, [line.key for line in original], [line.key for line in replay])
    return [
        Pair(left, right, any(line and line.key in changed for line in (left, right)))
        for _, start, end, other_start, other_end in matcher.get_opcodes()
        for left, right in zip_longest(original[start:end], replay[other_start:other_end])
    ]


def _body_lines(response: Response, *, by_field: bool) -> list[Line]:
    if (lines := _json_body(response)) is not None:
        return lines
    if by_field and (fields := fields_of(response)):
        return _first(Line(path, f"{path}  {value}") for path, value in fields.items())
    return [Line(text, text) for text in text_lines(response)]


def _json_body(response: Response) -> list[Line] | None:
    with suppress(ValueError, RecursionError):
        spelled = json.loads(
            response.body, parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_Object
        )
        return _first(_json_lines("$", spelled))
    return None


def _first(lines: Iterator[Line]) -> list[Line]:
    first = [line._replace(text=shorten(line.text, _LONGEST_LINE)) for line in islice(lines, _MOST_LINES)]
    return first + [Line(_MORE, _MORE)] * (next(lines, None) is not None)


def _json_lines(path: str, value: Any, indent: str = "", label: str = "", comma: str = "") -> Iterator[Line]:
    if isinstance(value, _Number):
        yield Line(path, f"{indent}{label}{value}{comma}", path, value)
        return
    opening, closing = "{}" if isinstance(value, _Object) else "[]"
    if not (value and isinstance(value, list)):
        text = opening + closing if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
        yield Line(path, f"{indent}{label}{text}{comma}", path)
        return
    yield Line(f"{path} {opening}", f"{indent}{label}{opening}")
    for index, entry in enumerate(value):
        after = "," * (index < len(value) - 1)
        if isinstance(value, _Object):
            name = f"{json.dumps(entry[0], ensure_ascii=False)}: "
            yield from _json_lines(json_path([entry[0]], path), entry[1], indent + "  ", name, after)
        else:
            yield from _json_lines(f"{path}[{index}]", entry, indent + "  ", "", after)
    yield Line(f"{path} {closing}", f"{indent}{closing}{comma}")
