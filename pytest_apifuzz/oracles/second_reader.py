"""openapi-core as an independent reader of the wire.

It is given a small OpenAPI 3.1 document built from our model, so it reads for Swagger 2.0 too.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote

import jsonschema_rs
from referencing.exceptions import Unresolvable

from pytest_apifuzz.model.case import Pointer
from pytest_apifuzz.oracles.formats import misformatted
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import PATH_VARIABLE, Content, Operation, Parameter
from pytest_apifuzz.spec.portable import imported
from pytest_apifuzz.spec.positions import child_of
from pytest_apifuzz.spec.schema import Schema, subschemas
from pytest_apifuzz.wire.bodies import body_kind
from pytest_apifuzz.wire.messages import Request, Response, essence, is_json

if TYPE_CHECKING:
    from openapi_core import V31RequestUnmarshaller

_HOST = "http://localhost"
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_ITS_OWN_FORMATS = ("date", "date-time", "uuid", "ipv4", "ipv6")
_UNSUPPORTED = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    RecursionError,
    TypeError,
    ValueError,
    re.error,
    Unresolvable,
)
"""How openapi-core fails on schemas and values that it does not support."""


def read_back(operation: Operation, request: Request, pointer: Pointer) -> Any:
    """The parameter or body that `pointer` lies in, as openapi-core reads it; None if it is left out.

    Raises `LookupError` if openapi-core finds it invalid or cannot read it.
    """
    if pointer[0] == "body":
        return _read(_body_reader(operation, request.header("Content-Type")), request)
    for index, parameter in enumerate(operation.inputs.parameters):
        if (parameter.location, parameter.name) == pointer[:2]:
            return _read(_parameter_reader(operation, index), request, operation, parameter)
    raise LookupError(pointer)


def finds_valid(operation: Operation, request: Request, pointer: Pointer) -> bool:
    """False where it cannot judge, as for XML."""
    try:
        read_back(operation, request, pointer)
    except LookupError:
        return False
    return True


def decode_fields(response: Response, schema: Schema) -> Any:
    """The declared fields of a form or multipart response, as text. Raises `LookupError` if it is neither."""
    text = {"type": "string"}
    properties = {
        name: {"type": "array", "items": text} if "array" in child_of(schema, name).main.types else text
        for name in [*schema.properties, *schema.required]
    }
    content = {response.media_type: {"schema": {"type": "object", "properties": properties}}}
    as_request = Request("POST", _HOST, "/", response.headers, response.body)
    return _read(_reader({"requestBody": {"content": content}}, []), as_request)


def read_answer(responses: Json, schemas: list[Json], response: Response, *, formats: bool = False) -> Any:
    """The `data` and `headers` of an answer, by these `responses`. Raises `LookupError` as `read_back` does."""
    from openapi_core import V31ResponseUnmarshaller
    from openapi_core.testing import MockRequest, MockResponse

    def read() -> Any:
        adapt = partial(_adapt_for_answer, checks_formats=formats)
        reader = V31ResponseUnmarshaller(**_arguments({"responses": responses}, schemas, adapt))
        mock = MockResponse(response.body, response.status, dict(response.headers), response.media_type)
        return reader.unmarshal(MockRequest(_HOST, "post", "/"), mock)

    return _checked(read)


def _checked(read: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            result = read()
    except _UNSUPPORTED as error:
        raise LookupError(error) from error
    if result.errors:
        raise LookupError(*result.errors)
    return result


def _read(
    reader: V31RequestUnmarshaller,
    request: Request,
    operation: Operation | None = None,
    wanted: Parameter | None = None,
) -> Any:
    from openapi_core.testing import MockRequest

    cookies = [entry.partition("=") for entry in (request.header("Cookie") or "").split("; ")]
    mock = MockRequest(
        _HOST,
        "post",
        "/",
        view_args=_path_values(operation, request) if operation else None,
        args=parse_qsl(request.target.partition("?")[2], keep_blank_values=True),  # type: ignore[arg-type]
        headers=dict(request.headers),
        cookies={name: unquote(text) for name, _, text in cookies},
        data=request.body,
        content_type=request.header("Content-Type") or "",
    )
    result = _checked(lambda: reader.unmarshal(mock))
    if wanted is None:
        return result.body
    value = getattr(result.parameters, wanted.location).get(wanted.name)
    if value is None and "object" in wanted.schema.main.types:
        raise LookupError("openapi-core does not find an object whose members have names of their own")
    return value


def _path_values(operation: Operation, request: Request) -> dict[str, str]:
    match = operation.route_pattern.fullmatch(request.path)
    values = (
        dict(zip(PATH_VARIABLE.findall(operation.route), map(unquote, match.groups()), strict=True)) if match else {}
    )
    # openapi-core looks a styled value up under the name that it has in a URI template.
    spellings = ("{}", ".{}", ".{}*", ";{}", ";{}*")
    return {spelling.format(name): text for name, text in values.items() for spelling in spellings}


@cache
def _parameter_reader(operation: Operation, index: int) -> V31RequestUnmarshaller:
    parameter = operation.inputs.parameters[index]
    schema = deepcopy(parameter.schema.standalone)
    entry: Json = {"name": parameter.name, "in": parameter.location, "required": parameter.required}
    if parameter.media_type:
        entry["content"] = {parameter.media_type: {"schema": schema}}
    else:
        entry |= {"schema": schema, "style": parameter.style, "explode": parameter.explode}
    return _reader({"parameters": [entry]}, [schema])


@lru_cache(maxsize=256)
def _body_reader(operation: Operation, sent_type: str | None) -> V31RequestUnmarshaller:
    # Of types that differ only in their parameters, the last one counts.
    bodies = sorted(operation.inputs.bodies, key=lambda body: body.media_type == sent_type)
    content = {
        essence(each.media_type): {"schema": deepcopy(each.schema.standalone), "encoding": _encoding(each)}
        for each in bodies
        if body_kind(each) != "xml"
    }
    body = {"required": operation.inputs.body_required, "content": content}
    return _reader({"requestBody": body}, [entry["schema"] for entry in content.values()])


def _encoding(content: Content) -> Json:
    return {
        name: {"style": each.style, "explode": each.explode} if each.style else {"contentType": each.content_type}
        for name, each in content.encoding.items()
        if each.style or is_json(each.content_type or "")
    }


def _reader(operation: Json, schemas: list[Json]) -> V31RequestUnmarshaller:
    from openapi_core import V31RequestUnmarshaller

    return V31RequestUnmarshaller(**_arguments(operation, schemas, _adapt_for_request))


def _arguments(operation: Json, schemas: list[Json], adapt: Callable[[Json, Json], None]) -> Json:
    """`schemas` are those inside the operation. They are adapted in place."""
    from jsonschema_path import SchemaPath

    definitions = {key: definition for schema in schemas for key, definition in schema.pop("$defs", {}).items()}
    formats: Json = {}
    pending = [*schemas, *definitions.values()]
    while pending:
        schema = pending.pop()
        pending += subschemas(schema)
        schema.pop("default", None)  # it would be filled in
        if isinstance(schema.get("type"), list) and len(schema["type"]) == 1:
            schema["type"] = schema["type"][0]  # text is cast by this form only
        adapt(schema, formats)
    document: Any = {"openapi": "3.1.0", "paths": {"/": {"post": operation}}, "$defs": definitions}
    return {
        "spec": SchemaPath.from_dict(document, handlers={}),
        "extra_format_validators": formats,
        "extra_format_unmarshallers": dict.fromkeys([*formats, *_ITS_OWN_FORMATS], lambda value: value),
    }


def _adapt_for_request(schema: Json, formats: Json) -> None:
    # Our validator checks two things for it: formats, many of which it would pass over, and a pattern with a
    # repeated group, on which Python's `re` can take for ever.
    delegated = ["format", "pattern"] if _REPEATED_GROUP.search(schema.get("pattern", "")) else ["format"]
    if rule := {key: schema.pop(key) for key in delegated if key in schema}:
        schema["format"] = name = "binary" if rule == {"format": "binary"} else str(rule)
        if name not in formats:
            formats[name] = jsonschema_rs.Draft202012Validator(rule, validate_formats=True).is_valid


def _adapt_for_answer(schema: Json, formats: Json, *, checks_formats: bool) -> None:
    """Our code checks for it what it reads in another way: every pattern, and the formats that it hardly knows."""
    name, checks = schema.pop("format", None), Json()
    if pattern := schema.pop("pattern", None):
        checks[f"pattern {pattern}"] = jsonschema_rs.Draft202012Validator({"pattern": pattern}).is_valid
    if checks_formats and name in _ITS_OWN_FORMATS:
        schema["format"] = name  # Python allows a line break at the end, and digits of any script
        checks["plain"] = lambda value: not isinstance(value, str) or (value.isascii() and value.isprintable())
    elif checks_formats and name:
        checks[f"format {name}"] = lambda value: not any(misformatted(imported({"format": name}), value))
    if checks:
        schema["allOf"] = [*schema.get("allOf", ()), *({"format": key} for key in checks)]
        formats |= checks
