"""The parts of an answer that a baseline compares."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from pytest_apifuzz.lexicon import Words, lists, words
from pytest_apifuzz.replay.drift import steady_headers
from pytest_apifuzz.wire.messages import Response

_OF_THE_DEPLOYMENT = re.compile(
    "server|vary|content-(type|security-policy.*)|accept-ranges|x-powered-by|strict-transport-security|nel|report-to"
    "|(x-)?(cf|amz|amzn|envoy|kong|varnish|vercel|azure|forwarded|served|cache(?!-control)|debug|db)(-.*)?|.*-(version|duration)"
)
_ONLY_PRESENT = ("etag", "last-modified")


def meaningful_headers(response: Response, volatile: Collection[str]) -> dict[str, str]:
    """By their names in lower case."""
    steady = steady_headers(response, volatile)
    present = {name: "present" for name in _ONLY_PRESENT if response.header(name) and name not in volatile}
    kept = {name: value for name, value in steady.items() if not _OF_THE_DEPLOYMENT.fullmatch(name)}
    return dict(sorted((kept | present).items()))


def is_about_other_pages(name: Words) -> bool:
    """Whether such a field or header is there depends on how much data the server holds."""
    return not lists.OF_OTHER_PAGES.isdisjoint(name) or name in lists.PAGE_COUNTS


def header_name(name: str) -> Words:
    return words(name.removeprefix("x-"))


def body_of(response: Response) -> dict[str, Any]:
    """Nothing for a page, a file or a stream."""
    if response.truncated or response.media_type == "text/html":
        return {}
    if response.json is not None:
        return {"json": response.json}
    return {"text": response.text} if len(response.body) <= 2000 and response.text.encode() == response.body else {}
