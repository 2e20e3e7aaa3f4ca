"""The values in an answer that break their `format`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from pytest_apifuzz.generate.formats import FORMATS, INTEGER_RANGES, declared_format
from pytest_apifuzz.model.case import Pointer
from pytest_apifuzz.spec.positions import child_of
from pytest_apifuzz.spec.schema import Schema

_STANDARD = (
    *("date", "date-time", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6"),
    *("uri", "uri-reference", "iri", "iri-reference", "uri-template", "uuid", "json-pointer", "relative-json-pointer"),
)
"""Without `regex`, which has many dialects."""
_SAME_AS = {"url": "iri", "guid": "uuid", "datetime": "date-time", "google-datetime": "date-time"}
_DEEPEST = 40


def misformatted(schema: Schema, value: Any, pointer: Pointer = ()) -> Iterator[tuple[Pointer, str]]:
    """Each place, with the format's name. Where the schema is a union, every alternative that fits must object."""
    if not schema.data or value is None or len(pointer) > _DEEPEST:
        return
    if schema.branches:
        fitting = (branch for branch in schema.branches if branch.accepts(value))
        yield from min((list(misformatted(branch, value, pointer)) for branch in fitting), key=len, default=())
    elif isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from misformatted(child_of(schema, key), member, (*pointer, key))
    elif "format" in schema.flat and not _fits(schema, value):
        yield pointer, schema.flat["format"]


def _fits(schema: Schema, value: Any) -> bool:
    """True where the format is unknown, or its spelling is open to dispute."""
    name, known = schema.flat["format"], declared_format(schema)
    # Only a format that names its width is held to it.
    is_whole = type(value) is int or (isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,99}", value))
    if known in INTEGER_RANGES and is_whole and name[-1].isdigit():
        low, high = INTEGER_RANGES[known]
        return bool(low <= int(value) <= high)
    if not isinstance(value, str):
        return True
    if (standard := _SAME_AS.get(name, name)) in _STANDARD:
        return _standard_check(standard)(value.encode(errors="replace").decode())
    shape = FORMATS[known].shape if known and name != "int-or-string" else ""
    return not shape or bool(re.fullmatch(shape, value))


@cache
def _standard_check(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
