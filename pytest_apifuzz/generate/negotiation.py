"""Which media type a request asks for."""

from __future__ import annotations

import re
from functools import cache

from pytest_apifuzz.model.case import Case, Change, Exact, Pointer
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.messages import essence, is_json

ACCEPT: Pointer = ("header", "Accept")
"""OpenAPI has no parameter for it, but a case may hold one."""
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)
_CHARSET = re.compile(r" *; *charset=[^;]*", re.IGNORECASE)


@cache
def offered_types(operation: Operation) -> list[str]:
    """The media types of its successes, without ranges such as `*/*`. JSON comes first."""
    answers = operation.answers
    statuses = [status for status in answers if status.startswith("2")] or answers.keys() & {"default"}
    types = (content.media_type.strip() for status in statuses for content in answers[status].contents)
    return sorted(filter(_MEDIA_TYPE.fullmatch, dict.fromkeys(types)), key=lambda name: not is_json(name))


def asking_for(media_type: str) -> Change:
    return Change(ACCEPT, Exact(media_type), "accept", f"{media_type} is asked for", breaks_schema=False)


def accept_header(case: Case) -> str | None:
    """None leaves it to the transport, which accepts anything."""
    given = case.get(ACCEPT)
    if isinstance(given, Exact):
        return given.text
    return given if isinstance(given, str) else _usual_accept(case.operation)


@cache
def _usual_accept(operation: Operation) -> str | None:
    """A vendor's type, or one with a version, may be served only to those who name it."""
    types = [_CHARSET.sub("", name) for name in offered_types(operation)]
    special = [name for name in types if ";" in name or "/vnd." in essence(name) or "+" in name]
    if not special or "application/json" in types:
        return None
    return f"{special[0]}, */*;q=0.1"  # errors come in other types
