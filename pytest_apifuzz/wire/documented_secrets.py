"""The secrets that only the document shows to be secrets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any
from urllib.parse import unquote

from pytest_apifuzz.lexicon.secret_names import Secrecy, looks_random, secrecy
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import Request, Response

_DEEPEST = 40


class DocumentedSecrets:
    """A value that is `writeOnly` or has `format: password`, and the token in a link such as `/shares/{token}`."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def in_answer(self, request: Request, response: Response) -> Iterator[str]:
        if self._in_link:
            for text in response.text, *(value for _, value in response.headers):
                segments = map(unquote, self._in_link.findall(text))
                yield from (segment for segment in segments if looks_random(segment, uuid=True))
        operation = self._api.match(request.method, request.path) if response.ok and response.body else None
        answer = operation and operation.answer_for(response.status)
        for content in answer.contents if answer else ():
            if _has_password(content.schema):
                yield from _passwords(content.schema, response.json)

    @cached_property
    def _in_link(self) -> re.Pattern[str] | None:
        before = {
            re.escape(segment)
            for operation in self._api.operations
            for segment, name in re.findall(r"/([^/{}]+)/\{([^{}]+)\}", operation.route)
            if secrecy(name) is Secrecy.CERTAIN
        }
        return re.compile(rf"/(?:{'|'.join(sorted(before))})\\?/([\w.~%=-]*[\w=])") if before else None


@cache
def _has_password(schema: Schema) -> bool:
    return any(map(_is_password, schema.parts()))


def _is_password(keywords: Mapping[str, Any]) -> bool:
    return keywords.get("format") == "password" or bool(keywords.get("writeOnly"))


def _passwords(schema: Schema, value: Any, depth: int = 0) -> Iterator[str]:
    schema = branch_for(schema, value)
    if isinstance(value, str) and _is_password(schema.flat):
        yield value
    elif isinstance(value, dict | list) and schema.data and depth < _DEEPEST:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _passwords(child_of(schema, key), member, depth + 1)
