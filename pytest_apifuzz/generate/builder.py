"""The one walk from a schema to a valid value. Subclasses make the choices: the likeliest, or drawn ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from random import Random
from typing import Any, TypeVar

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.places import Place, carries
from pytest_apifuzz.generate.scalars import LONGEST_TEXT, fitted_texts, nearest_number
from pytest_apifuzz.generate.solver import solutions
from pytest_apifuzz.model.case import map_leaves
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import is_json
from pytest_apifuzz.wire.styles import json_of

_T = TypeVar("_T")
Trail = tuple[str | None, ...]
"""The schema names of the containers around a value."""

_DEEPEST = 16
_FREE_DEPTH = 6
"""Below this, only the shallowest alternatives are taken, so that recursion ends."""
_MOST_ITEMS, _MOST_VALUES = 10_000, 50_000
_CHARACTERS_PER_VALUE = 200
"""A long string counts as several values, or many of them would fill the memory."""
_MOST_DEAD_ENDS = 10_000
_DEAD_ENDS_PER_PATTERN = 100
"""A pattern is given up only after dozens of strings, and checking one may backtrack for long."""
_ENCODINGS: dict[str, Callable[[bytes], bytes]] = {"base64": b64encode, "base64url": urlsafe_b64encode}
_ANY_KIND = ("string", "integer", "boolean", "number", "object", "array", "null")
_NEEDS_CHECKING = frozenset(
    {"not", "if", "contains", "dependentSchemas", "dependentRequired", "patternProperties", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties", "x-exclusive", "x-inexact"}
)


def conforms(schema: Schema, value: Any) -> bool:
    """`Schema.accepts` for a value that may hold symbols and bytes."""

    def stand_in(_: object, leaf: Any) -> Any:
        if isinstance(leaf, Unique):
            return leaf.new(Random(0))
        return leaf.decode("latin-1") if isinstance(leaf, bytes) else leaf

    return schema.accepts(map_leaves(value, stand_in))


def settle(value: Any, source: Callable[[], Random]) -> Any:
    """The value with each `Unique` replaced."""
    return map_leaves(value, lambda _, leaf: leaf.new(source()) if isinstance(leaf, Unique) else leaf)


@dataclass
class Effort:
    """Shared by all the builders that work on one value. Once it is spent, no failed choice gets a second try."""

    dead_ends: int = 0

    @property
    def spent(self) -> bool:
        return self.dead_ends > _MOST_DEAD_ENDS


class Builder(ABC):
    trusts_tags = False
    """Whether a discriminator's tag is enough to pick a branch of a `oneOf`, as it is for most servers."""

    def __init__(self, place: Place, effort: Effort | None = None) -> None:
        self.place = place
        self.effort = effort or Effort()
        self.size = 0
        """How many values were built so far."""

    @abstractmethod
    def offers(self, schema: Schema, name: str) -> Iterable[Any]:
        """Ready-made valid values. The first is used in place of building one."""

    @abstractmethod
    def arrange(self, options: Sequence[_T]) -> Sequence[_T]:
        """The order in which to try alternatives, which come the likeliest first."""

    @abstractmethod
    def scalars(self, schema: Schema, kind: str, name: str, trail: Trail) -> Iterable[Any]:
        """Strings, numbers or booleans to try before the plainest valid one."""

    @abstractmethod
    def optional(self, schema: Schema, trail: Trail) -> Iterable[str]:
        """The optional properties to send."""

    @abstractmethod
    def entry_count(self, schema: Schema, trail: Trail) -> int:
        """How many items, or undeclared properties, to aim for."""

    def build(self, schema: Schema, name: str, trail: Trail = ()) -> Any:
        """Raises `DocumentDefect` if the schema has no valid value."""
        try:
            return self._construct(schema, name, trail)
        except DocumentDefect:
            if not self.effort.spent and not _NEEDS_CHECKING.isdisjoint(schema.flat) and _height(schema) <= _DEEPEST:
                for value in self.last_resorts(schema, name, trail):
                    return value
            raise

    def last_resorts(self, schema: Schema, name: str, trail: Trail) -> Iterable[Any]:
        return self.arrange([value for value in solutions(schema) if carries(self.place, value)])

    def _construct(self, schema: Schema, name: str, trail: Trail) -> Any:
        self.size += 1
        if schema.defect:
            raise DocumentDefect(schema.defect)
        if self.size > _MOST_VALUES:
            raise DocumentDefect(f"the smallest value has more than {_MOST_VALUES:,} parts, or as much text")
        if len(trail) > 2 * _DEEPEST or (_height(schema) > _DEEPEST and schema.name and schema.name in trail):
            raise DocumentDefect(f"{schema.name or 'the schema'} requires itself without end")
        self.size += min(schema.flat.get("minLength", 0), LONGEST_TEXT) // _CHARACTERS_PER_VALUE
        for value in self.offers(schema, name):
            return value
        if "enum" in schema.flat:
            for value in self.arrange(_members(schema, self.place)):
                return value
            raise DocumentDefect("no value of the enum fits the rest of its schema")
        if schema.flat.get("type") == []:
            raise DocumentDefect("allOf asks for types that exclude each other")
        failure = None
        for option in self.arrange(_options(schema, self.place, max(_FREE_DEPTH - len(trail), 0))):
            try:
                if isinstance(option, Schema):
                    return self._construct(option, name, trail)
                value = self._of_kind(schema, option, name, trail)
                if _NEEDS_CHECKING.isdisjoint(schema.flat) or conforms(schema, value):
                    return value
            except DocumentDefect as defect:
                failure = failure or defect
            self.effort.dead_ends += _DEAD_ENDS_PER_PATTERN if option == "string" and "pattern" in schema.flat else 1
            if self.effort.spent:
                raise DocumentDefect(f"the search for a value was given up after {_MOST_DEAD_ENDS:,} dead ends")
        raise failure or DocumentDefect(f"no value was found that fits {schema.name or 'the schema'}")

    def _of_kind(self, schema: Schema, kind: str, name: str, trail: Trail) -> Any:
        if kind == "null":
            return None
        if kind == "object":
            members = self._object(schema, (*trail, schema.name))
            apart = self.place == "json" and ("x-exclusive" in schema.flat or not self.trusts_tags)
            return _set_apart(schema, members) if apart and schema.rivals else members
        if kind == "array":
            return self._array(schema, name, (*trail, schema.name))
        if kind == "string" and schema.content and is_json(schema.flat.get("contentMediaType", "/json")):
            with suppress(DocumentDefect):
                if schema.accepts(text := self._document(schema, schema.content, (*trail, schema.name))):
                    return text
        for value in chain(self.scalars(schema, kind, name, trail), plain_scalars(schema, kind, name, self.place)):
            return value
        limits = ", ".join(f"{key} {schema.flat[key]}" for key in _limits(schema))
        raise DocumentDefect(f"no {kind} was found that fits {limits or 'the schema'}")

    def _document(self, holder: Schema, content: Schema, trail: Trail) -> str:
        """JSON, as the text of a string."""
        place, self.place = self.place, "json"
        try:
            text = json_of(settle(self.build(content, "", trail), lambda: Random(self.size)))
        finally:
            self.place = place
        encode = _ENCODINGS.get(holder.flat.get("contentEncoding", ""))
        return encode(text.encode()).decode() if encode else text

    def _object(self, schema: Schema, trail: Trail) -> dict[str, Any]:
        flat, members = schema.flat, dict[str, Any]()

        def add(key: str, described: Schema | None = None) -> None:
            described = described or schema.properties.get(key) or schema.additional or schema.family.anything
            try:
                members[key] = self.build(described, key, trail)
            except DocumentDefect as defect:
                raise DocumentDefect(f"{key}: {defect}") from None
            for companion in flat.get("dependentRequired", {}).get(key, ()):
                if companion not in members:
                    add(companion)

        def add_up_to(count: int, entries: Iterable[tuple[str, Schema]]) -> None:
            for key, described in entries:
                if len(members) >= min(count, flat.get("maxProperties", count)):
                    return
                if key not in members:
                    with suppress(DocumentDefect):
                        add(key, described)

        for key in schema.required:
            if key not in schema.properties and not schema.maps:
                raise DocumentDefect(f"{key} is required, but additionalProperties forbids it")
            add(key)
        add_up_to(_MOST_ITEMS, ((key, schema.properties[key]) for key in self.optional(schema, trail)))
        if not schema.properties and len(trail) < _FREE_DEPTH:
            add_up_to(len(members) + self.entry_count(schema, trail), self._undeclared(schema))
        least = max(flat.get("minProperties", 0), self.place in ("path", "query", "header", "cookie"))
        if len(members) < least:
            declared = ((key, schema.properties[key]) for key in optional_names(schema))
            add_up_to(min(least, _MOST_ITEMS), chain(declared, self._undeclared(schema)))
        if not flat.get("minProperties", 0) <= len(members) <= flat.get("maxProperties", len(members)):
            raise DocumentDefect("minProperties and maxProperties cannot be met")
        return members

    def _undeclared(self, schema: Schema) -> Iterator[tuple[str, Schema]]:
        """Keys for a map, each with the schema of its value."""
        for number in range(min(schema.flat.get("minProperties", 0), _MOST_ITEMS) + 4):
            for keys, values in schema.maps:
                plain = [key] if keys.accepts(key := f"key{number or ''}") else []
                if found := plain or keys.flat.get("enum") or next(zip(fitted_texts(keys, "", "json", number)), ()):
                    yield str(found[number % len(found)]), values

    def _array(self, schema: Schema, name: str, trail: Trail) -> list[Any]:
        least, most = schema.flat.get("minItems", 0), min(schema.flat.get("maxItems", _MOST_ITEMS), _MOST_ITEMS)
        if least > most:
            raise DocumentDefect(f"minItems {least} cannot be met")
        wanted = self.entry_count(schema, trail) if len(trail) <= _FREE_DEPTH else 0
        wanted = min(max(wanted, least, len(schema.prefix), self.place != "json"), most)
        if len(trail) > _FREE_DEPTH and schema.items.name in trail:
            wanted = min(wanted, least)
        items: list[Any] = []
        for index in range(wanted):
            described = schema.prefix[index] if index < len(schema.prefix) else schema.items
            try:
                item = self.build(described, name, trail)
                if schema.flat.get("uniqueItems") and item in items:
                    item = self._another(described, name, trail, items)
            except DocumentDefect:
                if index < least:
                    raise
                break
            items.append(item)
        return items

    def _another(self, schema: Schema, name: str, trail: Trail, taken: list[Any]) -> Any:
        """A value for an array with `uniqueItems`."""
        for number in range(len(taken), 2 * len(taken) + 8):
            with suppress(DocumentDefect):
                if (value := Numbered(self.place, number, self.effort).build(schema, name, trail)) not in taken:
                    return value
        raise DocumentDefect("there are too few different items for uniqueItems and minItems")


class Numbered(Builder):
    """Gives a different value for each number, as far as the schema allows."""

    def __init__(self, place: Place, number: int, effort: Effort) -> None:
        super().__init__(place, effort)
        self.number = number

    def offers(self, schema: Schema, name: str) -> Iterable[Any]:
        return ()

    def arrange(self, options: Sequence[_T]) -> Sequence[_T]:
        return rotated(options, self.number)

    def scalars(self, schema: Schema, kind: str, name: str, trail: Trail) -> Iterable[Any]:
        return plain_scalars(schema, kind, name, self.place, self.number)

    def optional(self, schema: Schema, trail: Trail) -> Iterable[str]:
        return rotated(optional_names(schema), self.number)[: self.number] if len(trail) < 3 else ()

    def entry_count(self, schema: Schema, trail: Trail) -> int:
        return int(len(trail) < 3)

    def last_resorts(self, schema: Schema, name: str, trail: Trail) -> Iterable[Any]:
        return ()


def _set_apart(branch: Schema, members: dict[str, Any]) -> dict[str, Any]:
    """Rule out each rival that also fits, by a wrong value for a property that this branch does not mind."""
    for rival in branch.rivals if branch.additional and not branch.additional.data else ():
        tags = [key for key in members if key in rival.properties and "enum" in rival.properties[key].flat]
        differs = any(members[key] not in rival.properties[key].flat["enum"] for key in tags)
        if not differs and members.keys() >= set(rival.required) and conforms(rival, members):
            free = [key for key in rival.properties if key not in branch.properties and key not in members]
            wrong = ({key: bad} for key in free for bad in (False, 0) if not rival.properties[key].accepts(bad))
            members = members | next(wrong, {})
    return members


def rotated(options: Sequence[_T], start: int) -> Sequence[_T]:
    start %= len(options) or 1
    return [*options[start:], *options[:start]] if start else options


def plain_scalars(schema: Schema, kind: str, name: str, place: Place, number: int = 0) -> Iterator[Any]:
    """Unremarkable valid values, which differ with the number."""
    if kind == "string":
        yield from fitted_texts(schema, name, place, number)
    elif kind == "boolean":
        yield bool(number % 2)
    else:
        first, step = nearest_number(schema, kind == "integer", 1), schema.flat.get("multipleOf", 1)
        # The last two are for a fractional `multipleOf`, which a float may miss.
        targets = (
            first + number * step,
            first - number * step,
            first + 1 / (number + 2),
            first + step,
            first + 2 * step,
        )
        numbers = [nearest_number(schema, kind == "integer", target) for target in targets]
        yield from filter(schema.accepts, sorted(numbers, key=lambda found: bool(number) and found == first))


@cache
def optional_names(schema: Schema) -> list[str]:
    # In `oneOf: [{required: [a]}, {required: [b]}]`, sending both would match both.
    barred = {*schema.required, *(key for rival in schema.rivals if not rival.properties for key in rival.required)}
    return [key for key, entry in schema.properties.items() if key not in barred and not entry.flat.get("readOnly")]


def _limits(schema: Schema) -> list[str]:
    return [key for key in schema.flat if key.lower().startswith(("min", "max", "excl", "mult", "pattern", "format"))]


@cache
def _members(schema: Schema, place: Place) -> list[Any]:
    valid = sorted(filter(schema.accepts, schema.flat["enum"]), key=lambda value: value in (None, ""))
    return [value for value in valid if carries(place, value)] or valid


@cache
def _options(schema: Schema, place: Place, room: int) -> Sequence[Schema | str]:
    """A union's branches or else the types, without those that need more depth than there is room for."""
    options: Sequence[Schema | str] = schema.branches or _kinds(schema)
    if not schema.types and not schema.branches and place != "json":
        options = _ANY_KIND[:1] if place in ("text", "form") else _ANY_KIND[:3]
    nulls = [one for one in options if one == "null" or (isinstance(one, Schema) and one.types == ("null",))]
    heights = {one: _height(one) if isinstance(one, Schema) else _height(schema, one) for one in options}
    others = sorted((one for one in options if one not in nulls), key=heights.__getitem__)
    if others and (place != "json" or "x-doubtful-null" in schema.flat) and heights[others[0]] <= _DEEPEST:
        nulls = []
    limit = max(room, min((heights[one] for one in others + nulls), default=0))
    fitting = [one for one in others if heights[one] <= limit]
    return (fitting + nulls)[: 1 if limit > _DEEPEST else None]


def _kinds(schema: Schema) -> tuple[str, ...]:
    return schema.types if schema.types or "type" in schema.flat else _ANY_KIND


@cache
def _height(schema: Schema, kind: str | None = None) -> int:
    """How deep the shallowest value is; more than `_DEEPEST` if there is none."""
    return next((depth for depth in range(_DEEPEST + 1) if _fits_within(schema, kind, depth)), _DEEPEST + 1)


@cache
def _fits_within(schema: Schema, kind: str | None, depth: int) -> bool:
    if schema.defect or depth < 0:
        return False
    if "enum" in schema.flat:
        return True
    if kind is None:
        # The shared keywords come first, which spares trying every combination of several unions.
        shared = any(_fits_within(schema, one, depth) for one in _kinds(schema))
        return shared and (not schema.branches or any(_fits_within(one, None, depth) for one in schema.branches))
    if kind == "object":
        parts = [schema.properties[key] for key in schema.required if key in schema.properties]
    else:
        parts = (schema.prefix or [schema.items]) if kind == "array" and schema.flat.get("minItems") else []
    return all(_fits_within(part, None, depth - 1) for part in parts)
