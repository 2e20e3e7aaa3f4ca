"""Secrets in captured traffic. A person sent these requests, so unlike ours they hold secrets too."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal
from urllib.parse import unquote_plus

from pytest_apifuzz.lexicon.secret_names import is_complaint, is_secret, is_secret_header, leads_to_secret
from pytest_apifuzz.scenario.model import (
    Body,
    Configured,
    Expr,
    FormBody,
    JsonBody,
    MultipartBody,
    RawBody,
    Scenario,
    Step,
    Text,
)
from pytest_apifuzz.scenario.templates import joined, map_texts, parts_of, texts_of
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.messages import Headers, Request, Response, is_json
from pytest_apifuzz.wire.redaction import MARKER, MASK, Redactor, masked
from pytest_apifuzz.wire.secret_search import Found, secrets_in

PLACEHOLDER = f"{MASK} a binary or unstructured body"
WITHHELD_BODY = RawBody(PLACEHOLDER)

_RANDOM_SEGMENT = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])[\w-]{32,}")
_VARIABLE = "\ud800"
"""Stands for a template's variable while its text is searched. A value that holds one is no captured secret."""


def secret_values(values: Mapping[str, Any]) -> dict[str, str]:
    """Most named values are ids, which must stay readable; `password` or `api_key` is not."""
    return {name: value for name, value in values.items() if isinstance(value, str) and is_secret(name, value)}


def learn_secret_values(redactor: Redactor, values: Mapping[str, Any]) -> None:
    for secret in secret_values(values).values():
        redactor.learn(secret)


class Masker:
    """Remembers what it has masked, and masks that wherever it comes back. So mask a request before its response."""

    def __init__(self, *, bodies: bool = False) -> None:
        self.secrets: set[str] = set()
        self._keeps_bodies = bodies

    def step(self, step: Step) -> Step:
        return replace(
            step,
            target=within(step.target, self.url),
            headers=tuple((name, self._header_text(name, text)) for name, text in step.headers),
            body=self._body(step.body, step.media_type),
            recorded=step.recorded and self.response(step.recorded),
        )

    def request(self, request: Request) -> Request:
        target, headers = self.url(request.target), self._headers(request.headers)
        body = self.text(request.body.decode(errors="surrogateescape"), request.media_type)
        return replace(request, target=target, headers=headers, body=body.encode(errors="surrogateescape"))

    def response(self, response: Response) -> Response:
        headers, body = self._headers(response.headers), response.body.decode(errors="surrogateescape")
        found = (each for each in secrets_in(body) if not is_complaint(each.value, response.status))
        body = self._without(found, body)
        return replace(response, headers=headers, body=body.encode(errors="surrogateescape"))

    def url(self, url: str) -> str:
        path, mark, query = url.partition("?")
        segments = path.split("/")
        for index, (before, segment) in enumerate(pairwise(list(segments)), 1):
            announced = leads_to_secret(before) and re.fullmatch(r"(?=.*[0-9])\w{16,}", segment)
            if announced or _RANDOM_SEGMENT.fullmatch(segment):
                segments[index] = self._hide(segment)
        return self._found("/".join(segments) + mark + (query and self._pairs(query)))

    def text(self, text: str, media_type: str = "") -> str:
        """The body of a request."""
        return self._found(self._pairs(text) if media_type == FORM and not text.startswith(("{", "[")) else text)

    def _hide(self, value: str) -> str:
        if not value or _VARIABLE in value:
            return value
        self.secrets.update(re.findall(r"[^\s;=]{8,}(?![^\s;=]|=[^\s;=])", value))
        return MASK

    def _found(self, text: str) -> str:
        return self._without(secrets_in(text, captured=True), text)

    def _without(self, secrets: Iterable[Found], text: str) -> str:
        found = [each for each in secrets if _VARIABLE not in text[each.start : each.end]]
        for each in found:
            self._hide(text[each.start : each.end])
        text = masked(text, found)
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return text

    def _value(self, name: str, value: str) -> str:
        return self._hide(value) if is_secret(name, value, captured=True) else self._found(value)

    def _pairs(self, query: str) -> str:
        def pair(name: str, equals: str, value: str) -> str:
            # In a URL or a form, a long `key` or `code` is how API keys and OAuth's codes travel.
            is_long = name in ("key", "code") and re.fullmatch(r"(?=.*[0-9]).{12,}|.{16,}", value)
            secret = is_long or is_secret(unquote_plus(name), unquote_plus(value), captured=True)
            return name + equals + (self._hide(value) if secret else value)

        return "&".join(pair(*written.partition("=")) for written in query.split("&"))

    def _header(self, name: str, value: str) -> str:
        if name.lower() in ("location", "referer"):
            return self.url(value)
        if name.lower() == "set-cookie" and value:
            return self._hide(value.partition(";")[0])
        return self._hide(value) if is_secret_header(name) else self._found(value)

    def _header_text(self, name: str, text: Text) -> Text:
        return within(text, lambda value: self._header(name, value))

    def _headers(self, headers: Headers) -> Headers:
        return tuple((name, self._header(name, value)) for name, value in headers)

    def _body(self, body: Body | None, media_type: str) -> Body | None:
        match body:
            case JsonBody(value):
                return JsonBody(self._json("", value))
            case FormBody(fields):
                return FormBody(tuple((name, self._json(name, text)) for name, text in fields))
            case MultipartBody(parts) if self._keeps_bodies or all(part.filename is None for part in parts):
                return MultipartBody(
                    tuple(replace(part, content=self._json(part.name, part.content)) for part in parts)
                )
            case RawBody(text) if not isinstance(text, bytes) and (
                media_type == FORM or _is_json(str(parts_of(text)[0]), media_type)
            ):
                return RawBody(within(text, lambda written: self.text(written, media_type)))
        return body if body is None or self._keeps_bodies else WITHHELD_BODY

    def _json(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._json(key, entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [self._json(name, entry) for entry in value]
        return self._value(name, value) if isinstance(value, str) else value


def _is_json(text: str, media_type: str) -> bool:
    return is_json(media_type) or bool(re.match(r'\s*(\{\s*"|\[\s*\{)', text))


def within(text: Text, mask: Callable[[str], str]) -> Text:
    """Mask a template's literal text and leave its variables."""
    if isinstance(text, str):
        return mask(text)
    variables = [part for part in parts_of(text) if isinstance(part, Expr)]
    literals = mask("".join(part if isinstance(part, str) else _VARIABLE for part in parts_of(text))).split(_VARIABLE)
    parts: list[str | Expr] = [literals[0]]
    for variable, literal in zip(variables, literals[1:], strict=False):
        parts += [variable, literal]
    return joined(parts)


def opened(step: Step, *, credentials: bool, bodies: bool) -> Step:
    """A captured step, with only what the user has opted in to."""
    hidden = Masker(bodies=bodies).step(step)
    return replace(step, body=hidden.body if hidden.body == WITHHELD_BODY else step.body) if credentials else hidden


def is_masked(text: Any) -> bool:
    return any(isinstance(part, str) and MASK in part for part in parts_of(text))


def without_masked_headers(step: Step) -> Step:
    return replace(step, headers=tuple(header for header in step.headers if not is_masked(header[1])))


def masked_place(step: Step) -> Literal["url", "body"] | None:
    """Where a marker is left. Such a request is never sent."""
    if is_masked(step.target):
        return "url"
    return "body" if any(map(is_masked, texts_of(replace(step, headers=())))) else None


def markers_as_variables(scenario: Scenario) -> Scenario:
    """A replay file is sent as written, so what was masked becomes a value that the user configures by name."""
    variables = dict(scenario.variables)

    def named(text: Text, field: str = "") -> Text:
        if not is_masked(text):
            return text
        parts: list[str | Expr] = []
        for part in parts_of(text):
            if isinstance(part, Expr):
                parts.append(part)
                continue
            *befores, rest = MARKER.split(part.replace(PLACEHOLDER, MASK))
            for before in befores:
                key = re.search(r"(\w+)\W{1,5}$", before[-80:] or f"{field}=", re.ASCII)
                name = key[1] if key and key[1] != "body" else f"secret_{len(variables) + 1}"
                variables[name] = Configured(name)
                parts += [before, Expr(name)]
            parts.append(rest)
        return joined(parts)

    def with_variables(step: Step) -> Step:
        if isinstance(step.body, MultipartBody):
            parts = (
                part if isinstance(part.content, bytes) else replace(part, content=named(part.content, part.name))
                for part in step.body.parts
            )
            step = replace(step, body=MultipartBody(tuple(parts)))
        return map_texts(without_masked_headers(step), named)

    steps = tuple(map(with_variables, scenario.steps))
    return replace(scenario, steps=steps, variables=variables)
