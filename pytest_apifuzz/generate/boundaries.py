"""Values that break real code although most schemas allow them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.generate.formats import FORMATS, format_of, with_reserved_hosts
from pytest_apifuzz.generate.mutations import Proposals, Proposer, is_integer, numeric, textual, usual_object
from pytest_apifuzz.generate.places import is_binary
from pytest_apifuzz.generate.plausible import without_read_only
from pytest_apifuzz.generate.scalars import fitted_texts, length_range, nearest_number, number_range
from pytest_apifuzz.generate.variants import (
    alternative,
    fixed,
    longest_text,
    usual,
    usual_text,
    with_count,
    with_length,
    with_text,
)
from pytest_apifuzz.model.case import ABSENT, Exact
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.styles import json_of

_LONG_IN_BODY, _LONG_ELSEWHERE = 20_000, 3000
_LONG_FOR_PATTERN = 300
"""Past the usual column of 255, and too short to stall a server's regular expression."""
_ODD_TEXTS = {
    "\U0001f600e\u0301\u0130\u00df": "holds astral and combining characters",
    "'\"%\\{": "holds quotes and escape characters",
    "\r\n": "holds a line break",
}
_ODD_MEMBERS: dict[str, Any] = {
    "holds a NUL character": {"a\x00": "a\x00"},
    'has an object for "id"': {"id": {"a": 1}},
    "has a null member": {"a": None},
    "has nested members": {"a": {"b": [{"c": [1.5, None]}]}},
    'has a number for "id"': {"id": -1},
    "has a member with an empty name": {"": ""},
    "has a huge number in it": {"a": 2**64},
}


def _free_text(field: Field) -> Schema | None:
    """A string's schema, unless its values are listed. An untyped value may be a string too."""
    schema = textual(field) or (field.schema.main if _is_untyped(field) else None)
    return None if schema is None or "enum" in schema.flat else schema


def _is_untyped(field: Field) -> bool:
    return not field.schema.main.types and "enum" not in field.schema.main.flat


def _nul(field: Field, current: Any) -> Proposals:
    if field.place in ("header", "cookie", "xml") or (schema := _free_text(field)) is None:
        return
    yield with_text(usual_text(field, schema, current), "\x00"), "holds a NUL character"


def _largest(field: Field, current: Any) -> Proposals:
    if schema := numeric(field):
        whole = is_integer(schema)
        # The first is past every integer column. The others are within one, until the server adds to them.
        for target in (2**63, 2**63 - 1, 2**31) if whole else (1e308, 2**63):
            value = nearest_number(schema, whole, target)
            yield value, f"is {value}"


def _smallest(field: Field, current: Any) -> Proposals:
    if schema := numeric(field):
        whole = is_integer(schema)
        for target in (-1, 0, -(2**63) - 1, -(2**63)) if whole else (-1, 0, -1e308, 1e-300):
            value = nearest_number(schema, whole, target)
            yield value, f"is {value}"


def _overflow(field: Field, current: Any) -> Proposals:
    """Past a format such as int32. No validator checks that, so accepting it is no fault."""
    if (schema := numeric(field)) and is_integer(schema) and not schema.flat.keys() & {"maximum", "exclusiveMaximum"}:
        value = number_range(schema, True)[1] + 1
        yield value, f"is {value}"


def _empty(field: Field, current: Any) -> Proposals:
    string = alternative(field.schema, "string")
    if string and is_binary(string, field.place):
        yield b"", "is an empty file"
    elif _free_text(field) or (field.place in ("query", "form") and len(field.pointer) == 2):
        yield "", "is empty"
    if field.place == "json":
        for kind, value in (("array", []), ("object", {})):
            if alternative(field.schema, kind):
                yield value, "is empty"


def _null(field: Field, current: Any) -> Proposals:
    if field.place == "json":
        yield None, "is null"


def _long_text(field: Field, current: Any) -> Proposals:
    if (schema := _free_text(field)) is None:
        return
    shortest, longest = length_range(schema)
    if longest > longest_text(field):
        longest = _LONG_IN_BODY if field.pointer[0] == "body" else _LONG_ELSEWHERE
        longest = _LONG_FOR_PATTERN if "pattern" in schema.flat else longest
    text = usual_text(field, schema, current)
    for length in (longest, shortest) if 0 < shortest < longest else (longest,):
        yield with_length(text, length), f"has {length} characters"


def _extreme_dates(field: Field, current: Any) -> Proposals:
    if (schema := _free_text(field)) is None:
        return
    known = format_of(schema, field.name)
    if known is None and isinstance(current, str) and re.match(r"\d{4}-\d\d-\d\d(T|$)", current):
        known = "date-time" if "T" in current else "date"
    if known and known.startswith("date"):
        # First those that a change of time zone or a day's addition takes out of the calendar.
        edges = sorted(FORMATS[known].edges, key=lambda edge: (edge[:4] not in ("0001", "9999"), edge.endswith("Z")))
        yield from ((edge, f"is {edge}") for edge in edges)


def _format_edges(field: Field, current: Any) -> Proposals:
    if (schema := _free_text(field)) and (known := format_of(schema, field.name)):
        yield from ((edge, f"is {_shown(edge)}") for edge in FORMATS[known].edges)


def _odd_text(field: Field, current: Any) -> Proposals:
    string = alternative(field.schema, "string")
    if string and is_binary(string, field.place):
        yield bytes(range(256)), "is not text"
    elif schema := _free_text(field):
        text = usual_text(field, schema, current)
        if field.place not in ("header", "cookie"):
            yield from ((with_text(text, odd), ending) for odd, ending in _ODD_TEXTS.items())
            yield " ", "is blank"
        if "pattern" in schema.flat:
            for other in [next(fitted_texts(schema, field.name, field.place, number), "") for number in (1, 2)]:
                yield other, f"is {_shown(other)}"


def _left_out(field: Field, current: Any) -> Proposals:
    if current is not ABSENT and not field.required and isinstance(field.pointer[-1], str):
        yield ABSENT, "is left out"


def _choices(field: Field, current: Any) -> Proposals:
    for schema in field.schema.branches or [field.schema]:
        members = schema.flat.get("enum", (True, False) if "boolean" in schema.types else ())
        yield from ((member, f"is {_shown(member)}") for member in members if member is not None)


def _unsent(field: Field, current: Any) -> Proposals:
    """An optional field that the request lacks, and the other alternatives of a union."""
    if current is ABSENT and (value := usual(field, field.schema)) is not ABSENT:
        yield value, "is sent"
    others = [branch for branch in field.schema.branches if branch.types != ("null",)]
    for branch in others if len(others) > 1 else ():
        if (value := usual(field, branch)) is not ABSENT:
            yield value, f"is of type {branch.name or ' or '.join(branch.types) or 'any'}"


def _item_counts(field: Field, current: Any) -> Proposals:
    if schema := alternative(field.schema, "array"):
        for count in (2, schema.flat.get("maxItems"), schema.flat.get("minItems")):
            if count and (items := with_count(field, schema, current, count)):
                yield items, f"has {count} items"
                if count == 2 and fixed(items) != items:
                    yield fixed(items), "repeats an item"


def _odd_members(field: Field, current: Any) -> Proposals:
    if field.place != "json":
        return
    schema = alternative(field.schema, "object")
    if _is_untyped(field):
        yield from ((odd, ending) for ending, odd in _ODD_MEMBERS.items())
        yield from (([[]], "is a nested array"), (-1, "is -1"), (True, "is true"))
    elif schema and (not schema.properties or "additionalProperties" in schema.flat) and schema.additional:
        members = (usual_object(field, current) or (schema, {}))[1]
        yield from ((members | odd, ending) for ending, odd in _ODD_MEMBERS.items())


def _non_finite(field: Field, current: Any) -> Proposals:
    """`1e999` is plain JSON, and many parsers take `NaN` too. Few programs can store either, or write it back."""
    if field.place == "json":
        yield from _in_json(field, current, numeric(field), ("1e999", "NaN", "-1e999"))
    elif numeric(field) and field.pointer != ("body",):
        yield Exact("1e999"), "is 1e999"


def _lone_surrogate(field: Field, current: Any) -> Proposals:
    """JSON can spell half a character, which UTF-8 cannot."""
    if field.place == "json" and field.pointer[0] == "body":
        yield from _in_json(field, current, textual(field), ('"a\\ud800"',))


def _in_json(field: Field, current: Any, typed: Schema | None, texts: Sequence[str]) -> Proposals:
    """For a field of the right type, and for what takes any JSON: that is often stored as it comes."""
    holder = alternative(field.schema, "object")
    is_root = field.pointer == ("body",)
    if (typed and ("type" in field.schema.flat or not is_root)) or (_is_untyped(field) and not is_root):
        yield from ((Exact(text), f"is {text}") for text in texts)
    elif holder and not holder.properties and holder.additional and not is_root:
        members = (usual_object(field, current) or (holder, {}))[1]
        yield from ((members | {"a": Exact(text)}, f"has {text} in it") for text in texts)


def _further_examples(field: Field, current: Any) -> Proposals:
    """A property's first example is its usual value, and whole bodies and parameters have a strategy of their own."""
    if field.pointer[0] == "body" and field.pointer[1:]:
        for example in field.schema.main.flat.get("examples", ())[1:]:
            value = without_read_only(field.schema, with_reserved_hosts(example, field.schema, field.name))
            yield value, f"is {_shown(value)}"


def _shown(value: Any) -> str:
    text = json_of(value)
    return text if len(text) <= 40 else text[:37] + "..."


LIKELIEST_CRASHERS = (
    Proposer("nul", _nul, breaks_schema=None),
    Proposer("largest", _largest, breaks_schema=False),
    Proposer("smallest", _smallest, breaks_schema=False),
    Proposer("null", _null, breaks_schema=None),
    Proposer("left-out", _left_out, breaks_schema=False),
    Proposer("empty", _empty, breaks_schema=None),
    Proposer("extreme-date", _extreme_dates, breaks_schema=False),
    Proposer("choice", _choices, breaks_schema=False, documented=True),
)
OTHER_BOUNDARIES = (
    Proposer("non-finite", _non_finite, breaks_schema=True),
    Proposer("long-text", _long_text, breaks_schema=False),
    Proposer("unsent", _unsent, breaks_schema=False),
    Proposer("example", _further_examples, breaks_schema=False, documented=True),
    Proposer("format-edge", _format_edges, breaks_schema=False),
    Proposer("odd-text", _odd_text, breaks_schema=False),
    Proposer("lone-surrogate", _lone_surrogate, breaks_schema=True),
    Proposer("odd-members", _odd_members, breaks_schema=False),
    Proposer("several-items", _item_counts, breaks_schema=False),
    Proposer("overflow", _overflow, breaks_schema=None),
)
