"""The cookies of an answer, and the requests whose answers may carry another user's session."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from pytest_apifuzz.lexicon import plain_words
from pytest_apifuzz.lexicon.paths import LOGGING_IN, LOGGING_IN_BY_PASSWORD, LOGGING_OUT
from pytest_apifuzz.wire.auth_command import Entry
from pytest_apifuzz.wire.channel import Outgoing
from pytest_apifuzz.wire.messages import Response

_SWITCHING = LOGGING_IN | LOGGING_OUT | {"switch", "become", "callback"}
_SWITCHING_IF_WRITTEN = LOGGING_IN_BY_PASSWORD | {"user", "users", "account", "accounts", "guest"}
_PASSWORD = re.compile(rb"passw|passphrase|pwd", re.IGNORECASE)
_EXPIRED = re.compile(r";\s*(max-age=(0+|-\d+)\s*(;|$)|expires=[^;]*\b19[67]\d\b)", re.IGNORECASE)


def cookies_set_by(response: Response) -> Iterator[Entry]:
    """One that the server deletes has no value."""
    for line in response.header_lines("Set-Cookie"):
        name, _, value = map(str.strip, line.partition(";")[0].partition("="))
        yield Entry("cookie", name, value if value.strip('"') and not _EXPIRED.search(line) else "")


def is_login(outgoing: Outgoing) -> bool:
    """Many servers end the session that a login arrives with, or give that session to the new user."""
    said = _last_words(outgoing, 1) if outgoing.method == "POST" else set()
    return bool(said & LOGGING_IN or (said & LOGGING_IN_BY_PASSWORD and _PASSWORD.search(outgoing.body)))


def may_change_user(outgoing: Outgoing) -> bool:
    """By its path, as `/login/{provider}` does, or because it sends a password."""
    if _last_words(outgoing, 2) & _SWITCHING:
        return True
    writes = outgoing.method not in ("GET", "HEAD", "OPTIONS")
    return writes and bool(_last_words(outgoing, 1) & _SWITCHING_IF_WRITTEN or _PASSWORD.search(outgoing.body))


def _last_words(outgoing: Outgoing, segments: int) -> set[str]:
    """`sign-in` is also `signin`."""
    said = plain_words("/".join(outgoing.target.partition("?")[0].rstrip("/").split("/")[-segments:]))
    return {*said, *map("".join, pairwise(said))}
