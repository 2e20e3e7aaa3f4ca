"""A case, in the document's terms, to a step that can be sent."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.generate.negotiation import accept_header
from pytest_apifuzz.model.case import ABSENT, ADDRESS, Case, Exact, Pointer, Verbatim, map_leaves
from pytest_apifuzz.scenario.model import (
    Body,
    Expr,
    FormBody,
    JsonBody,
    MultipartBody,
    Part,
    RawBody,
    Step,
    Template,
    Text,
)
from pytest_apifuzz.spec.model import PATH_VARIABLE, Content, Operation
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import body_kind, form_fields, multipart_parts, sent_type, xml_document
from pytest_apifuzz.wire.messages import essence
from pytest_apifuzz.wire.styles import (
    cookie_escape,
    cookie_pairs,
    header_text,
    json_of,
    path_text,
    percent_encode,
    query_pairs,
    text_of,
)

_MARK = str(10**20 + secrets.randbelow(10**20))
_MARKED = re.compile(rf"{_MARK}(\d{{6}})")
_URL_SAFE = "/:@!$&'()*+,;=%"


class _Markers:
    """Stands digits, which no encoding alters, in for each symbol, and puts them back into the encoded text."""

    def __init__(self) -> None:
        self._hidden: list[Expr | str] = []

    def hide(self, tree: Any, schema: Schema) -> Any:
        def marker(hidden: Expr | str) -> str:
            self._hidden.append(hidden)
            return f"{_MARK}{len(self._hidden) - 1:06}"

        def stand_in(pointer: Pointer, leaf: Any) -> Any:
            if isinstance(leaf, Exact):
                return int(marker(leaf.text))
            if isinstance(leaf, Template):
                return "".join(part if isinstance(part, str) else marker(part) for part in leaf.parts)
            if isinstance(leaf, Expr):  # in a part or parameter that is JSON, a number must stand without quotes
                return int(marker(leaf)) if _is_number(schema, tree, pointer) else marker(leaf)
            return leaf

        return map_leaves(tree, stand_in)

    def restore(self, text: str) -> Text:
        text.encode()  # refuses a lone surrogate
        if _MARK not in text:
            return text
        parts: list[str | Expr] = []
        for index, piece in enumerate(_MARKED.split(text)):
            part = self._hidden[int(piece)] if index % 2 else piece
            if parts and isinstance(part, str) and isinstance(parts[-1], str):
                parts[-1] += part
            elif part:
                parts.append(part)
        return parts[0] if len(parts) == 1 else Template(tuple(parts))


def _is_number(schema: Schema, value: Any, pointer: Pointer) -> bool:
    for key in pointer:
        schema, value = child_of(branch_for(schema, value), key), value[key]
    return not {"integer", "number"}.isdisjoint(schema.main.types)


def to_step(case: Case) -> Step:
    """Leaves must be concrete or `Expr`. Raises `Unsendable`."""
    markers = _Markers()
    try:
        target, headers = _parameters(case, markers)
        body, content_type = _body(case, markers)
    except ValueError as error:  # a lone surrogate, or a number that JSON lacks
        raise Unsendable(f"a value has no form on the wire: {error}") from None
    if content_type:
        headers.append(("Content-Type", content_type))
    if accept := accept_header(case):
        headers.append(("Accept", accept))
    return Step(
        case.operation.method, target, tuple(headers), body, case.identity, copies=case.copies, watched=case.watched
    )


def _parameters(case: Case, markers: _Markers) -> tuple[Text, list[tuple[str, Text]]]:
    variables: dict[str, str] = {}
    query: list[tuple[str, ...]] = []
    cookies: list[tuple[str, str]] = []
    headers: list[tuple[str, Text]] = []
    for parameter in case.operation.inputs.parameters:
        given = case.values.get(parameter.location, ())
        if parameter.name not in given:
            continue
        value = markers.hide(given[parameter.name], parameter.schema)
        if parameter.location == "path":
            variables[parameter.name] = path_text(parameter, value)
        elif parameter.form and isinstance(value, dict):
            query += [
                (percent_encode(name), quote(text, safe=",")) for name, text in form_fields(parameter.form, value)
            ]
        elif parameter.location == "query":
            query += [pair[parameter.nameless :] for pair in query_pairs(parameter, value)]
        elif parameter.location == "cookie":
            cookies += cookie_pairs(parameter, value)
        elif (text := header_text(parameter, value)) is not None:
            headers.append((parameter.name, markers.restore(text)))
    query += [(percent_encode(name), percent_encode(text)) for name, text in _undeclared(case, "query", markers)]
    cookies += [(name, cookie_escape(text)) for name, text in _undeclared(case, "cookie", markers)]
    headers += [
        (name, markers.restore(text)) for name, text in _undeclared(case, "header", markers) if name != "Accept"
    ]
    if cookies:
        headers.append(("Cookie", markers.restore("; ".join(map("=".join, cookies)))))
    if (address := case.get(ADDRESS)) is not ABSENT:
        return address, headers
    sent = {name for name, *_ in query}
    fixed = [entry for entry in _fixed_query(case.operation) if entry.partition("=")[0] not in sent]
    query_text = "&".join([*fixed, *map("=".join, query)])
    return markers.restore(_path(case.operation, variables) + (f"?{query_text}" if query_text else "")), headers


def _undeclared(case: Case, location: str, markers: _Markers) -> Iterator[tuple[str, str]]:
    """The headers of HTTP itself, such as `If-Match`, and what the app reads although the document lacks it."""
    inputs = case.operation.inputs
    for name, value in case.values.get(location, {}).items():
        is_declared = any(one.name == name and one.location == location for one in inputs.parameters)
        if not is_declared and isinstance(value, str | int | float | Expr | Template):
            yield name, text_of(markers.hide(value, inputs.any_json.schema))


def _path(operation: Operation, variables: dict[str, str]) -> str:
    if missing := [name for name in operation.path_names if name not in variables]:
        raise Unsendable(f'the path value "{missing[0]}" is missing')
    path = "".join(variables[piece] if index % 2 else piece for index, piece in enumerate(_route_pieces(operation)))
    if variables and not {".", ".."}.isdisjoint(path.split("/")):
        raise Unsendable('a path value of "." or ".." would reach another route')
    return path


@cache
def _route_pieces(operation: Operation) -> list[str]:
    """Literal text and variables' names, in turn."""
    pieces = enumerate(PATH_VARIABLE.split(operation.route))
    return [piece if index % 2 else quote(piece, safe=_URL_SAFE) for index, piece in pieces]


@cache
def _fixed_query(operation: Operation) -> list[str]:
    """What a path such as `/responses?beta=true` always sends."""
    entries = operation.path.partition("#")[0].partition("?")[2].split("&")
    return [quote(entry, safe=_URL_SAFE) for entry in entries if entry and not re.search("[{}]", entry)]


def _body(case: Case, markers: _Markers) -> tuple[Body | None, str | None]:
    """The body, and its content type unless the kind of body implies it."""
    if "body" not in case.values:
        return None, None
    value = case.values["body"]
    if isinstance(value, Verbatim):
        return RawBody(value.content), value.content_type
    content = case.content or (*case.operation.inputs.bodies, case.operation.inputs.any_json)[0]
    kind, media_type = body_kind(content), sent_type(content.media_type, content.schema)
    if isinstance(value, bytes):
        return RawBody(value), media_type
    if kind == "json":
        if _needs_own_text(value):
            return RawBody(markers.restore(json_of(markers.hide(value, content.schema)))), media_type
        return JsonBody(value), None if media_type == "application/json" else media_type
    value = markers.hide(value, content.schema)
    if kind in ("form", "multipart"):
        implied = kind == "form" or essence(media_type) == "multipart/form-data"
        return _fields_body(content, value, markers), None if implied else media_type
    if kind == "xml" and not isinstance(value, str):
        text = xml_document(value, content.schema)
    elif isinstance(value, list) and essence(media_type).endswith(("ndjson", "jsonl")):
        text = "".join(json_of(line) + "\n" for line in value)
    else:
        text = text_of(value)
    return RawBody(markers.restore(text)), media_type


def _fields_body(content: Content, members: Any, markers: _Markers) -> Body:
    if not isinstance(members, dict):
        raise Unsendable(f"only an object can be sent as {content.media_type}")
    "".join(members).encode()  # refuses a lone surrogate
    if body_kind(content) == "form":
        return FormBody(tuple((name, markers.restore(text)) for name, text in form_fields(content, members)))
    parts = [
        Part(name, data if isinstance(data, bytes) else markers.restore(data), content_type, filename)
        for name, data, content_type, filename in multipart_parts(content, members)
    ]
    return MultipartBody(tuple(parts))


def _needs_own_text(value: Any) -> bool:
    """Whether a JSON body has a part that no JSON writer would produce. Raises for what JSON cannot carry."""
    symbols: list[Any] = []
    json.dumps(value, ensure_ascii=False, allow_nan=False, default=symbols.append).encode()
    for symbol in symbols:
        if not isinstance(symbol, Expr | Template | Exact):
            raise Unsendable(f"JSON cannot carry {type(symbol).__name__}")
    return any(isinstance(symbol, Exact) for symbol in symbols)
