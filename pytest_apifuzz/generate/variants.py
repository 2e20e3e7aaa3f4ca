"""Values made from a field's current one. A `Unique` stays one, so that a finding can be sent twice."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.builder import conforms, settle
from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.scalars import fitted_texts, nearest_number
from pytest_apifuzz.model.case import ABSENT, leaves
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.schema import Schema

MOST_ITEMS = 1000
LONGEST_IN_BODY, LONGEST_ELSEWHERE = 100_000, 4000
_KNOWN_LEAVES = (str, int, float, bytes, Unique, type(None))


def alternative(schema: Schema, kind: str) -> Schema | None:
    """The schema, or its first branch, that is about values of this type."""
    if schema.branches:
        return next(filter(None, (alternative(branch, kind) for branch in schema.branches)), None)
    return schema if kind in schema.types else None


def validity(field: Field, value: Any) -> bool | None:
    """None if it depends on values that only the server or the user knows."""
    known = all(isinstance(leaf, _KNOWN_LEAVES) for _, leaf in leaves(value))
    return conforms(field.schema, value) if known else None


def usual(field: Field, schema: Schema) -> Any:
    """A plausible value of a schema in this field, or `ABSENT`."""
    with suppress(DocumentDefect):
        return plausible(schema, field.name, field.place)
    return ABSENT


def fixed(value: Any) -> Any:
    return settle(value, lambda: Random(0))


def longest_text(field: Field) -> int:
    return LONGEST_IN_BODY if field.pointer[0] == "body" else LONGEST_ELSEWHERE


def usual_text(field: Field, schema: Schema, current: Any) -> str | Unique:
    text = current if _is_text(current) else usual(field, schema)
    return fixed(text) if isinstance(text, Unique) and text.kind == "uuid" else text if _is_text(text) else "a"


def _is_text(value: Any) -> bool:
    return bool(value) if isinstance(value, str) else isinstance(value, Unique) and value.kind != "integer"


def with_text(text: str | Unique, extra: str) -> str | Unique:
    """Adds characters where they cannot make an address name another host."""
    if isinstance(text, Unique):
        return replace(text, suffix=extra + text.suffix)
    if "://" in text:
        return f"{text.removesuffix('/')}/{extra}"
    if "@" in text:
        return extra + text
    return f"{extra}.{text}" if "." in text else text + extra


def with_length(text: str | Unique, length: int) -> str | Unique:
    sample = fixed(with_text(text, ""))
    filler = next((letter for letter in sample if letter.isalnum()), "a")
    if length >= len(sample):
        return with_text(text, filler * (length - len(sample)))
    if "." in sample:  # cut short, an address would be someone else's
        return "-" * length
    return Unique(alphabet=text.alphabet, length=length) if isinstance(text, Unique) and length else sample[:length]


def with_count(field: Field, schema: Schema, current: Any, count: int) -> list[Any] | None:
    """An array of this many items, different ones if they must be."""
    held = current if isinstance(current, list) and current else [usual(field, schema.items)]
    if count > MOST_ITEMS or held[0] is ABSENT:
        return None
    if count <= len(held) or not schema.flat.get("uniqueItems"):
        return (held + held[-1:] * count)[:count]
    item = schema.items.main
    if "enum" in item.flat:
        items = item.flat["enum"]
    elif {"integer", "number"} & set(item.types):
        first = nearest_number(item, True, 1)
        items = list(dict.fromkeys(nearest_number(item, True, first + offset) for offset in range(count)))
    elif item.types in ((), ("string",)):
        items = list(dict.fromkeys(next(fitted_texts(item, field.name, field.place, n), "") for n in range(count)))
    else:
        return None
    return items[:count] if len(items) >= count else None
