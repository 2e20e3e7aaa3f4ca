"""Text from an API, made fit to show."""

from __future__ import annotations

import os
import re
from http.client import responses
from pathlib import Path

from pytest_apifuzz.wire.messages import Request, Response

# Controls move a terminal's cursor, direction marks reorder what is read, and surrogates cannot be written at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
SENDERS = {"other": "as the other user", "anonymous": "without credentials", "wrong": "with wrong credentials"}
SENDERS["throwaway"] = "as a throwaway user"


def printable(line: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown_path(path: Path) -> str:
    """Relative to the working folder, if it is in there."""
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def request_line(request: Request, limit: int) -> str:
    return printable(shorten(f"{request.method} {request.url}", limit))


def status_line(response: Response) -> str:
    if not response.status:
        return printable(f"no answer: {response.note or response.failure}")
    return f"{response.status} {responses.get(response.status, '')}".rstrip()


def message_lines(message: Request | Response, limit: int) -> list[str]:
    """The message much as HTTP has it, with the body cut off after `limit` bytes."""
    first = request_line(message, limit) if isinstance(message, Request) else status_line(message)
    lines = [first, *(shorten(f"{name}: {value}", 200) for name, value in message.headers)]
    if message.body:
        lines += ["", *re.split("\r?\n", message.body[:limit].decode(errors="backslashreplace").rstrip("\r\n"))]
    if len(message.body) > limit:
        lines.append(f"... {counted(len(message.body) - limit, 'more byte')}")
    return [printable(line) for line in lines]
