"""hypothesis-jsonschema draws a share of the fuzz cases, since a second generator meets values that ours never does.

It is given a small and plain copy of each schema, on which it cannot be slow. No clock decides what it draws.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice
from random import Random
from typing import Any

from pytest_apifuzz.generate.addresses import stand_ins
from pytest_apifuzz.generate.builder import optional_names
from pytest_apifuzz.generate.fields import Field, child_field, content_of, root_fields
from pytest_apifuzz.generate.formats import FORMATS, format_of
from pytest_apifuzz.generate.places import DELIMITERS, SPLIT_PLACES, is_binary
from pytest_apifuzz.generate.plausible import sendable
from pytest_apifuzz.generate.scalars import number_range
from pytest_apifuzz.generate.solver import drawn_for
from pytest_apifuzz.generate.variants import fixed, usual
from pytest_apifuzz.model.case import ABSENT, Case, leaves, map_leaves
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.schema import Schema, subschemas

_ONE_IN = 16
_MOST_AT_ONCE, _MOST_OPTIONAL_PARAMETERS = 8, 3
_MOST_PARTS, _DEEPEST, _MOST_OPTIONAL, _MOST_BRANCHES, _MOST_ITEMS, _LONGEST_TEXT = 25, 5, 6, 3, 3, 200
_KEYWORDS = (
    *("minLength", "maxLength", "pattern", "multipleOf", "uniqueItems", "minItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)
_ITS_OWN_FORMATS = {"date", "date-time", "time", "json-pointer", "relative-json-pointer"}
"""Of the others it knows nothing, or it would make up real hosts."""
_SLOW_PATTERN = re.compile(r"\)([*+]|\{\d*,\}|\{[\d,]*\d\d)|\{[\d,]*\d{3}|(\.[*+].*){3}")
"""Python's `re` can take for ever on a repeated group, and long repeats are drawn letter by letter."""


def with_second_generator(cases: Iterator[Case], seed: int, expected: int) -> Iterator[Case]:
    """The cases, some with its values in place of ours. A part for which it has no harmless value keeps ours."""
    dice, wanted = Random(seed), min(math.ceil(expected / _ONE_IN), _MOST_AT_ONCE)
    yield from islice(cases, dice.randrange(1, max(min(expected, _ONE_IN), 2)))
    for first in cases:
        for number, values in enumerate(_draw(list(root_fields(first)), wanted, dice) or [[]] * wanted):
            case = next(cases) if number else first
            for field, value in values:
                if _may_be_sent(field, value := map_leaves(value, _harmless)):
                    case = case.set(field.pointer, value)
                    case = replace(case, content=content_of(first)) if field.pointer == ("body",) else case
            yield case
            yield from islice(cases, _ONE_IN - 1)
        wanted = min(2 * wanted, _MOST_AT_ONCE)  # each run of Hypothesis costs as much as several values


def _draw(fields: list[Field], wanted: int, dice: Random) -> list[list[tuple[Field, Any]]]:
    """Values for the body, the required parameters and a few others."""
    parts, needed = count(), [field for field in fields if field.required or field.pointer == ("body",)]
    optional = [field for field in fields if field not in needed]
    fields = needed + dice.sample(optional, min(len(optional), _MOST_OPTIONAL_PARAMETERS))
    problems = {field: plain for field in fields if (plain := _plain(field, field.schema, parts, dice))}
    pending, formats = [*problems.values()], set[str]()
    for schema in pending:
        pending += subschemas(schema)
        formats |= {schema.get("format", "")} & (FORMATS.keys() - _ITS_OWN_FORMATS)
    rows = drawn_for([*problems.values()], sorted(formats), wanted + 1, dice.getrandbits(32)) if problems else []
    return [list(zip(problems, row, strict=True)) for row in rows[1:]]  # our generator has sent the simplest


def _plain(field: Field, schema: Schema, parts: Iterator[int], dice: Random) -> Json | None:
    """With some of the optional properties and alternatives. What is too large or too hard has our usual value."""
    flat, pattern = schema.flat, schema.flat.get("pattern", "")
    kinds = [kind for kind in schema.types or ("string", "integer", "boolean") if kind != "null"]
    is_large = flat.get("minItems", 0) > _MOST_ITEMS or flat.get("minLength", 0) > _LONGEST_TEXT
    is_hard = _SLOW_PATTERN.search(pattern) or schema.content or schema.prefix or schema.defect or not kinds
    if is_binary(schema, field.place):
        return {"type": "string"}
    if next(parts) > _MOST_PARTS or len(field.pointer) > _DEEPEST or is_large or is_hard:
        value = fixed(usual(field, schema))
        is_json = value is not ABSENT and not any(isinstance(leaf, bytes) for _, leaf in leaves(value))
        return {"const": value} if is_json and len(str(value)) < 5 * _LONGEST_TEXT else None
    if "enum" in flat:
        return {"enum": dice.sample(flat["enum"], min(len(flat["enum"]), _MOST_PARTS))} if flat["enum"] else None
    if schema.branches:
        others = [branch for branch in schema.branches if branch.types != ("null",)]
        chosen = [_plain(field, one, parts, dice) for one in dice.sample(others, min(len(others), _MOST_BRANCHES))]
        return {"anyOf": list(filter(None, chosen))} if any(chosen) else None
    kind = dice.choice(kinds)
    plain = {"type": kind, **{key: flat[key] for key in _KEYWORDS if key in flat}}
    if kind == "object":
        names = optional_names(schema)
        names = [*schema.required, *dice.sample(names, min(len(names), _MOST_OPTIONAL))]
        children = {name: child_field(field, schema, name) for name in names}
        members = {name: _plain(child, child.schema, parts, dice) for name, child in children.items()}
        members = {name: one for name, one in members.items() if one}
        required = [name for name in schema.required if name in members]
        return plain | {"properties": members, "required": required, "additionalProperties": False}
    if kind == "array":
        items = _plain(child_field(field, schema, 0), schema.items, parts, dice)
        return items and plain | {"items": items, "maxItems": min(flat.get("maxItems", _MOST_ITEMS), _MOST_ITEMS)}
    if kind == "string" and (known := format_of(schema, field.name)):
        return plain | {"format": known}
    if kind in ("integer", "number") and "format" in flat:
        plain["minimum"], plain["maximum"], _ = number_range(schema, kind == "integer")
    return plain


def _harmless(_: object, leaf: Any) -> Any:
    return next(stand_ins(leaf)) if isinstance(leaf, str) else leaf


def _may_be_sent(field: Field, value: Any) -> bool:
    texts = [leaf for pointer, leaf in leaves(value) if pointer and isinstance(leaf, str)]
    is_split = field.place in SPLIT_PLACES and not (all(texts) and DELIMITERS.isdisjoint(chain(*texts)))
    is_form = field.place != "form" or isinstance(value, dict)
    return is_form and not is_split and sendable(field.schema, field.place, value)
