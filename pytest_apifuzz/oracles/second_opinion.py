"""openapi-core's opinion on a fault that we found in an answer. It clears the fault only by finding that part right."""

from __future__ import annotations

import json
from copy import deepcopy

from pytest_apifuzz.oracles.contract import contents_for
from pytest_apifuzz.oracles.second_reader import read_answer
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Answer, Operation
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import Response, essence, is_json
from pytest_apifuzz.wire.styles import text_of

_LONGEST_BODY = 100_000
"""openapi-core needs seconds for a megabyte."""
_READ_DIFFERENTLY = frozenset({"x-selects", "patternProperties"})
"""It is not told of discriminators, and it matches names by Python's regular expressions."""


def finds_right(operation: Operation, response: Response, oracle: str, field: str | None) -> bool:
    """False where it cannot judge, as for XML and streams, and where it reads another value than was sent."""
    answer, formats = operation.answer_for(response.status) or Answer(), oracle == "response-format"
    try:
        if oracle == "undocumented-status":
            read_answer({status: {} for status in operation.answers}, [], response)
        elif oracle == "content-type":
            content: Json = {essence(content.media_type): {} for content in answer.contents}
            read_answer({"default": {"content": content}}, [], response)
        elif field and field.startswith("header."):
            return _header_is_right(answer, response, field.removeprefix("header."), formats)
        else:
            return _body_is_right(answer, response, formats)
    except LookupError:
        return False
    return True


def _header_is_right(answer: Answer, response: Response, name: str, formats: bool) -> bool:
    schema = _copy([header.schema for header in answer.headers if header.name == name])
    described = {"headers": {name: {"required": True, "schema": schema}}}
    read = read_answer({"default": described}, [schema], response, formats=formats).headers[name]
    return [text_of(read)] == list(response.header_lines(name))  # it takes `yes` for true, and `1_0` for 10


def _body_is_right(answer: Answer, response: Response, formats: bool) -> bool:
    if not is_json(response.media_type) or len(response.body) > _LONGEST_BODY:
        return False
    schema = _copy([content.schema for content in contents_for(answer.contents, response)])
    described = {"content": {response.media_type: {"schema": schema}}}
    read = read_answer({"default": described}, [schema], response, formats=formats).data
    try:
        return json.dumps(read, sort_keys=True, allow_nan=False) == json.dumps(response.json, sort_keys=True)
    except (TypeError, ValueError):
        return False


def _copy(schemas: list[Schema]) -> Json:
    """The one schema that applies. Raises `LookupError`."""
    if len(schemas) != 1 or any(part.keys() & _READ_DIFFERENTLY for part in schemas[0].parts()):
        raise LookupError("openapi-core cannot judge by this schema")
    schema = deepcopy(schemas[0].standalone)
    if "$ref" in schema and schema.keys() - {"$ref", "$defs"}:  # it would pass over the keywords beside it
        schema["allOf"] = [*schema.get("allOf", ()), {"$ref": schema.pop("$ref")}]
    return schema
