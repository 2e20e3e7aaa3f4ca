"""The search of the catalog and of the history."""

from __future__ import annotations

import re
from collections.abc import Callable
from http import HTTPMethod, HTTPStatus

_METHODS = {method.lower() for method in HTTPMethod}
_STATUSES = {str(status.value) for status in HTTPStatus}


class Query:
    """Every word must match. `GET`, `404` and `5xx` match only the method or the status, unless they are quoted."""

    def __init__(self, written: str) -> None:
        self._words: list[tuple[str, str]] = re.findall(r'"([^"]+)"|(\S+)', written.lower())

    def matches(self, method: str, status: int | None, text: Callable[[], str]) -> bool:
        """`text` gives the rest in lower case. It is called only if a word needs it."""
        own = (method.lower(), str(status), f"{(status or 0) // 100}xx")

        def found(phrase: str, word: str) -> bool:
            if word in _METHODS or word in _STATUSES or re.fullmatch("[1-5]xx", word):
                return word in own
            return word in own[:2] or (phrase or word) in text()

        return all(found(*pair) for pair in self._words)
