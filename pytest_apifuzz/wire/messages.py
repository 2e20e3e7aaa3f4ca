"""A request and a response, as they cross the wire."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Headers = tuple[tuple[str, str], ...]
Failure = Literal["unreachable", "timeout", "closed", "broken"]
"""No connection could be made; no whole answer in time; hung up on; not HTTP."""
TOKEN = re.compile(r"[A-Za-z0-9_!#$%&'*+.^`|~-]+")
"""What a method or a header's name may be."""
_NO_LISTS = ("content-type", "content-length", "location", "etag", "last-modified", "retry-after", "set-cookie")


def essence(media_type: str) -> str:
    """A media type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_xml(media_type: str) -> bool:
    return essence(media_type).endswith(("/xml", "+xml"))


class _Message:
    headers: Headers
    body: bytes

    def header_lines(self, name: str) -> list[str]:
        """The value of each line of that header, in the order in which they were sent."""
        name = name.lower()
        return [value for key, value in self.headers if key.lower() == name]

    def header(self, name: str) -> str | None:
        """The lines of a repeated header are one list, unless the header cannot be a list or they all agree."""
        lines = self.header_lines(name)
        if len(lines) < 2 or name.lower() in _NO_LISTS or len(set(lines)) == 1:
            return lines[0] if lines else None
        return ("; " if name.lower() == "cookie" else ", ").join(lines)

    @cached_property
    def media_type(self) -> str:
        return essence(self.header("Content-Type") or "")

    @cached_property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @cached_property
    def json(self) -> Any:
        """The body as JSON, whatever its label; None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


@dataclass(frozen=True)
class Request(_Message):
    """Holds no configured credentials: the transport adds them last, so that a request is safe to show."""

    method: str
    base: str
    target: str
    """Path and query below the base URL, percent-encoded."""
    headers: Headers = ()
    body: bytes = b""

    @property
    def url(self) -> str:
        return self.base + self.target

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Crash:
    """An exception that escaped from an in-process app, or that a live server wrote to its log."""

    site: str
    """The exception's type and the innermost of the app's own functions: no line number, so edits keep it."""
    traceback: str
    error: str = ""
    """The exception's type."""
    message: str = ""
    """The first line of what it says."""
    where: Site | None = None
    """The innermost frame of the app's own code."""
    line_id: str = ""
    """Tells that frame's line from others, and stays when it moves. Empty if the line's text is not known."""
    in_library: bool = False
    """Whether a library raised it."""


@dataclass(frozen=True)
class Response(_Message):
    status: int
    """0 if no answer came; `failure` and `note` then say why."""
    headers: Headers = ()
    body: bytes = b""
    seconds: float = 0
    failure: Failure | None = None
    note: str = ""
    truncated: bool = False
    """The body was cut off by us, at the size limit or because it is a stream."""
    crash: Crash | None = None
    in_flight: int = field(default=1, compare=False)
    """How many of our requests the server had when this one was sent, with this one."""

    @property
    def ok(self) -> bool:
        return self.status // 100 == 2
