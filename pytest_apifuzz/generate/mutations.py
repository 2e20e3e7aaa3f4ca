"""Mutation operators: each breaks one rule of the schema in one field."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.generate.formats import format_of
from pytest_apifuzz.generate.places import carries, is_binary
from pytest_apifuzz.generate.scalars import nearest_number, number_range
from pytest_apifuzz.generate.variants import (
    alternative,
    fixed,
    longest_text,
    usual,
    usual_text,
    validity,
    with_count,
    with_length,
    with_text,
)
from pytest_apifuzz.model.case import ABSENT, Change
from pytest_apifuzz.spec.positions import admits_type, branch_for
from pytest_apifuzz.spec.schema import Schema

Proposals = Iterator[tuple[Any, str]]
"""Values, each with the end of a sentence about the field."""

_EXTRA = "unexpected_property"
_NEAR_MISSES = {"date": "2023-02-30", "date-time": "2023-13-45T25:61:00Z", "ipv4": "192.0.2.256"}


class MutationOperator(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, field: Field, current: Any) -> Iterable[Change]:
        """Changes to a field, the most telling first. `current` may be `ABSENT` or a symbol."""


@dataclass(frozen=True)
class Proposer:
    """An operator made from a function that proposes values. Those that miss the intent are dropped."""

    name: str
    propose: Callable[[Field, Any], Proposals]
    breaks_schema: bool | None
    """None: the values are worth sending either way."""
    documented: bool = False
    """The values stand in the document."""

    def __call__(self, field: Field, current: Any) -> Iterator[Change]:
        for value, ending in self.propose(field, current):
            if value is ABSENT:
                valid: bool | None = not field.required
            elif isinstance(value, str) and not carries(field.place, value, documented=self.documented):
                continue
            else:
                valid = validity(field, value)
            breaks = bool(self.breaks_schema) if valid is None else not valid
            if self.breaks_schema in (None, breaks):
                yield Change(field.pointer, value, self.name, f"{field.label} {ending}", breaks, ending)


def numeric(field: Field) -> Schema | None:
    return alternative(field.schema, "integer") or alternative(field.schema, "number")


def textual(field: Field) -> Schema | None:
    schema = alternative(field.schema, "string")
    return None if schema is None or is_binary(schema, field.place) else schema


def is_integer(schema: Schema) -> bool:
    return "number" not in schema.types


def usual_object(field: Field, current: Any) -> tuple[Schema, dict[str, Any]] | None:
    if isinstance(current, dict):
        return branch_for(field.schema, current), current
    schema = alternative(field.schema, "object")
    members = usual(field, schema) if schema else None
    return (schema, members) if schema and isinstance(members, dict) else None


def _missing_required(field: Field, current: Any) -> Proposals:
    if field.required and (field.pointer[0] != "path" or len(field.pointer) > 2):
        yield ABSENT, "is left out"


def _wrong_type(field: Field, current: Any) -> Proposals:
    options: list[tuple[Any, str]] = [("abc", "is a word"), (1.5, "is a fraction")]
    if field.place == "json":
        options[1:1] = [({"a": 1}, "is an object"), (12345, "is a number"), (["a"], "is an array")]
        options.append((True, "is a boolean"))
    elif not numeric(field):  # as text, everything is a string
        options = options[:1] if alternative(field.schema, "boolean") else []
    else:
        options.append(("NaN", "is NaN"))
    yield from (option for option in options if not admits_type(field.schema, option[0]))
    if field.place in ("query", "form") and field.schema.main.types in (("string",), ("integer",)):
        value = usual(field, field.schema) if current is ABSENT else current
        if value is not ABSENT and isinstance(field.pointer[-1], str) and len(field.pointer) == 2:
            yield [value, value], "is sent twice"


def _out_of_bounds(field: Field, current: Any) -> Proposals:
    if (schema := numeric(field)) is None:
        return
    flat, whole = schema.flat, is_integer(schema)
    low, high, step = number_range(schema, whole)
    for bound, end, sign in (("Maximum", high, 1), ("Minimum", low, -1)):
        if f"exclusive{bound}" in flat and not step:
            value = flat[f"exclusive{bound}"]
        elif flat.keys() & {bound.lower(), f"exclusive{bound}"}:
            value = end + sign * (step.numerator if step else 1)
        else:
            continue
        yield value, f"is {value}, past its {bound.lower()}"


def _not_a_multiple(field: Field, current: Any) -> Proposals:
    if (schema := numeric(field)) and (step := schema.flat.get("multipleOf")):
        near = nearest_number(schema, is_integer(schema), 0)
        offset = 1 if is_integer(schema) else step / 2
        value = near + offset if near < number_range(schema, is_integer(schema))[1] else near - offset
        if math.isfinite(value):
            yield value, f"is not a multiple of {step}"


def _wrong_length(field: Field, current: Any) -> Proposals:
    if (schema := textual(field)) is None:
        return
    if (longest := schema.flat.get("maxLength", math.inf)) < longest_text(field):
        yield with_length(usual_text(field, schema, current), longest + 1), f"has over {longest} characters"
    if 0 < (shortest := schema.flat.get("minLength", 0)) < longest_text(field):
        yield with_length(usual_text(field, schema, current), shortest - 1), f"has under {shortest} characters"


def _outside_enum(field: Field, current: Any) -> Proposals:
    members = field.schema.main.flat.get("enum", ())
    numbers = [member for member in members if type(member) in (int, float)]
    if any(isinstance(member, str) for member in members):
        yield "unlisted", "is not in its enum"
    elif numbers:
        yield max(numbers) + 1, "is not in its enum"
    elif members in ([True], [False]):
        yield not members[0], "is not in its enum"


def _pattern_mismatch(field: Field, current: Any) -> Proposals:
    if (schema := textual(field)) is None or "pattern" not in schema.flat:
        return
    text = usual_text(field, schema, current)
    length = max(len(fixed(text)), 1)
    # Of the usual length where possible, so that only the pattern can refuse it. Many servers anchor patterns.
    candidates = (with_text(with_length(text, length - 1), "!"), *(sign * length for sign in "!a0"), "a" * (length + 9))
    for candidate in [each for each in candidates if not validity(field, each)][:1]:
        yield candidate, "does not match its pattern"


def _wrong_format(field: Field, current: Any) -> Proposals:
    if (schema := textual(field)) and "format" in schema.flat:
        name = schema.flat["format"]
        yield "not so [valid", f"is no {name}"
        if near_miss := _NEAR_MISSES.get(format_of(schema, "") or ""):
            yield near_miss, f"is {near_miss}"


def _wrong_item_count(field: Field, current: Any) -> Proposals:
    if (schema := alternative(field.schema, "array")) is None:
        return
    for keyword, offset, word in (("maxItems", 1, "more"), ("minItems", -1, "fewer")):
        limit = schema.flat.get(keyword)
        items = (
            with_count(field, schema, current, limit + offset) if limit is not None and limit + offset >= 0 else None
        )
        if items is not None:
            yield items, f"has {word} items than {limit}"


def _duplicate_items(field: Field, current: Any) -> Proposals:
    if (schema := alternative(field.schema, "array")) and schema.flat.get("uniqueItems"):
        items = with_count(field, schema, current, max(schema.flat.get("minItems", 0) - 1, 1))
        if items:
            yield fixed([*items, items[0]]), "repeats an item"


def _extra_property(field: Field, current: Any) -> Proposals:
    flat = branch_for(field.schema, current).flat
    closed = False in (flat.get("additionalProperties"), flat.get("unevaluatedProperties"))
    if closed and (found := usual_object(field, current)):
        yield {**found[1], _EXTRA: "a"}, "has an extra property"


def _wrong_property_count(field: Field, current: Any) -> Proposals:
    flat = branch_for(field.schema, current).flat
    if not flat.keys() & {"minProperties", "maxProperties"} or not (found := usual_object(field, current)):
        return
    members = found[1]
    if (most := flat.get("maxProperties", math.inf)) < 1000:
        filler = next(iter(members.values()), "a")
        extras = {f"{_EXTRA}_{number}": filler for number in range(most + 1 - len(members))}
        yield members | extras, f"has more properties than {most}"
    if fewest := flat.get("minProperties"):
        yield dict(list(members.items())[: fewest - 1]), f"has fewer properties than {fewest}"


MUTATIONS = tuple(
    Proposer(name, propose, breaks_schema=True)
    for name, propose in {
        "missing-required": _missing_required,
        "wrong-type": _wrong_type,
        "bounds": _out_of_bounds,
        "length": _wrong_length,
        "enum": _outside_enum,
        "pattern": _pattern_mismatch,
        "format": _wrong_format,
        "item-count": _wrong_item_count,
        "unique-items": _duplicate_items,
        "multiple-of": _not_a_multiple,
        "extra-property": _extra_property,
        "property-count": _wrong_property_count,
    }.items()
)
