"""A translated schema as the rest of the product sees it: resolved on demand, compiled once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jsonschema_rs

from pytest_apifuzz.spec.dialect import DEFS, ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Dialect, Json

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_ANNOTATIONS = ("title", "description", "default", "examples", "xml", "deprecated", "x-tag", "x-name")
_MOST_COMBINATIONS = 1000
"""Past this, a further union has only its first alternative, which bounds every walk over `branches`."""
_MOST_CHECKS = 100_000
_IMPLIED_TYPES = {
    "object": ("properties", "required", "additionalProperties", "patternProperties", "minProperties"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "string": ("pattern", "minLength", "maxLength", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


class Schemas:
    """The schemas of one document in one direction. Each exists once, so caches can key on identity."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._wrapped: dict[str | int, Schema] = {}
        self._checks: dict[str, int] = {}
        self.anything = Schema({}, self)

    def wrap(self, data: Json) -> Schema:
        if not data:
            return self.anything
        key = data["$ref"] if data.keys() == {"$ref"} else id(data)
        if key not in self._wrapped:
            self._wrapped[key] = Schema(data, self)
        return self._wrapped[key]

    def is_tangled(self, data: Json) -> bool:
        """Whether checking one value could visit too many subschemas. Shared references multiply them."""
        try:
            return self._count_checks(data) > _MOST_CHECKS
        except RecursionError:
            return True

    def _count_checks(self, data: Json) -> int:
        count = 1
        for key in data.keys() & ("allOf", "anyOf", "oneOf", "not", "if", "then", "else"):
            count += sum(map(self._count_checks, data[key] if key in SCHEMA_LISTS else [data[key]]))
        if reference := data.get("$ref"):
            if reference not in self._checks:
                self._checks[reference] = 0  # for a cycle
                self._checks[reference] = self._count_checks(self.dialect.definition(reference))
            count += self._checks[reference]
        return count


class Schema:
    def __init__(self, data: Json, family: Schemas) -> None:
        self.data = data
        self.family = family
        self._combinations = 1
        """For a branch, the product of the sizes of the unions that led to it."""

    def __repr__(self) -> str:
        return f"Schema({self.name or self.data})"

    @cached_property
    def flat(self) -> Json:
        """The keywords, with `$ref` and `allOf` merged in.

        Unions wait in `x-choices` (see `branches`). `x-inexact` says that the merge lost a constraint.
        """
        flat: Json = {"x-merged": frozenset()}
        try:
            self._merge_into(flat, self.data)
        except RecursionError:
            flat["x-defect"] = f"{flat.get('x-name', 'a schema')} is a chain of too many references"
        if "x-choices" in flat and self.family.is_tangled(self.data):
            why = f"takes more than {_MOST_CHECKS:,} subschemas to check one value"
            flat.setdefault("x-defect", f"{flat.get('x-name', 'a schema')} {why}")
        return flat

    @property
    def name(self) -> str | None:
        name: str | None = self.flat.get("x-name")
        return name

    @property
    def defect(self) -> str | None:
        why: str | None = self.flat.get("x-defect")
        return why

    @cached_property
    def types(self) -> tuple[str, ...]:
        """The declared types, else those that the keywords suggest. Empty: anything."""
        if "type" in self.flat:
            return tuple(self.flat["type"])
        return tuple(name for name, keywords in _IMPLIED_TYPES.items() if self.flat.keys() & keywords)

    @property
    def required(self) -> list[str]:
        return list(self.flat.get("required", ()))

    @cached_property
    def properties(self) -> dict[str, Schema]:
        return {name: self.family.wrap(data) for name, data in self.flat.get("properties", {}).items()}

    @cached_property
    def additional(self) -> Schema | None:
        """The schema of undeclared properties; None if they are forbidden."""
        data = self.flat.get("additionalProperties", {})
        return None if data is False else self.family.wrap(data)

    @cached_property
    def items(self) -> Schema:
        return self.family.wrap(self.flat.get("items", {}))

    @cached_property
    def content(self) -> Schema | None:
        """The schema of the document that a string holds."""
        return self.family.wrap(self.flat["contentSchema"]) if "contentSchema" in self.flat else None

    @cached_property
    def prefix(self) -> list[Schema]:
        """The schemas of a tuple's first items."""
        return [self.family.wrap(data) for data in self.flat.get("prefixItems", ())]

    @cached_property
    def maps(self) -> list[tuple[Schema, Schema]]:
        """The schemas of the keys and of the values of each kind of undeclared property."""
        wrap, names = self.family.wrap, self.flat.get("propertyNames", {})
        patterns = self.flat.get("patternProperties", {}).items()
        maps = [(wrap({"allOf": [names], "pattern": pattern}), wrap(data)) for pattern, data in patterns]
        return [*maps, (wrap(names), self.additional)] if self.additional else maps

    @cached_property
    def branches(self) -> list[Schema]:
        """One schema per alternative of the first `anyOf` or `oneOf`, each with the shared keywords merged in."""
        choices = self.flat.get("x-choices")
        if not choices:
            return []
        # A schema that extends a discriminated one is already one of its alternatives.
        taken = [choice for choice in choices[0] if "x-tag" in choice and choice["$ref"] in self.flat["x-merged"]]
        own = [choice for choice in taken if self.family.dialect.name(choice["$ref"]) == self.name]
        most = 1 if self._combinations > _MOST_COMBINATIONS else None
        branches = [self._branch(choice) for choice in (own or taken or choices[0])[:most]]
        for branch in branches:
            branch._combinations = self._combinations * len(branches)
        return branches

    @cached_property
    def rivals(self) -> list[Schema]:
        """For a branch of a `oneOf`, the other alternatives."""
        return [self.family.wrap(data) for data in self.flat.get("x-rivals", ())]

    @cached_property
    def main(self) -> Schema:
        """The first alternative that is not merely null: what an optional or union field is mostly about."""
        others = [branch for branch in self.branches if branch.flat.get("type") not in (["null"], [])]
        return others[0].main if others else self

    def parts(self) -> Iterator[Json]:
        """The keywords of this schema, and of each one that it holds or refers to."""
        pending = [self.data, *self.standalone.get("$defs", {}).values()]
        for data in pending:
            yield data
            pending += subschemas(data)

    @cached_property
    def standalone(self) -> Json:
        """Plain JSON Schema, with every definition that it needs under `$defs`."""
        definitions: Json = {}
        pending = [self.data]
        while pending:
            schema = pending.pop()
            pending += subschemas(schema)
            if "$ref" in schema and (key := schema["$ref"].removeprefix(DEFS)) not in definitions:
                definitions[key] = self.family.dialect.definition(schema["$ref"])
                pending.append(definitions[key])
        return {**self.data, "$defs": definitions} if definitions else self.data

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        """Formats are asserted for requests only: servers' dates and addresses vary too much to call a fault."""
        formats = self.family.dialect.direction == "request"
        if any(self.family.is_tangled({"$ref": DEFS + key}) for key in self.standalone.get("$defs", ())):
            return jsonschema_rs.Draft202012Validator({})
        try:
            return jsonschema_rs.Draft202012Validator(self.standalone, validate_formats=formats, offline=True)
        except ValueError:  # half a surrogate pair in it, say: a schema that cannot judge finds no fault
            return jsonschema_rs.Draft202012Validator({})

    def accepts(self, value: Any) -> bool:
        try:
            return self.validator.is_valid(value)
        except ValueError:  # not JSON: bytes, or a lone surrogate
            return False

    def _branch(self, choice: Json) -> Schema:
        branch = Schema({"allOf": [self.data, choice]}, self.family)
        flat = {key: value for key, value in self.flat.items() if key != "x-name"}
        choices, *flat["x-choices"] = self.flat["x-choices"]
        if flat.keys() & {"x-exclusive", "x-was-one-of"}:
            flat["x-rivals"] = [*flat.get("x-rivals", ()), *(other for other in choices if other is not choice)]
        self._merge_into(flat, choice)
        if choice.get("$ref") in self.flat["x-merged"] and self.name:
            flat["x-name"] = self.name
        if "x-tag" in choice:
            name, tag = choice["x-tag"]
            declared = self.family.wrap(flat.get("properties", {}).get(name, {}))
            tagged = {name: {"enum": [tag]} if declared.accepts(tag) else {}}
            self._merge_into(flat, {"required": [name], "properties": tagged})
        branch.flat = flat
        return branch

    def _merge_into(self, flat: Json, schema: Json) -> None:
        if _closes_out(flat, schema) or _closes_out(schema, flat):
            flat["x-inexact"] = True
        for key, value in schema.items():
            if key in ("anyOf", "oneOf", "x-heirs"):
                flat["x-choices"] = [*flat.get("x-choices", ()), value]
                if key == "oneOf":
                    flat["x-exclusive"] = True
            elif key not in ("$ref", "allOf"):
                flat[key] = _both(flat, key, value) if key in flat else value
        if "$ref" in schema and schema["$ref"] not in flat["x-merged"]:
            flat["x-merged"] |= {schema["$ref"]}
            flat.setdefault("x-name", self.family.dialect.name(schema["$ref"]))
            self._merge_into(flat, self.family.dialect.definition(schema["$ref"]))
        for part in schema.get("allOf", ()):
            self._merge_into(flat, part)


def subschemas(schema: Json) -> Iterator[Json]:
    for key, value in schema.items():
        if key in ONE_SCHEMA and value is not False:
            yield value
        elif key in SCHEMA_LISTS:
            yield from value
        elif key in SCHEMA_MAPS:
            yield from value.values()


def _closes_out(one: Json, other: Json) -> bool:
    """Whether `additionalProperties` or `items` in one schema governs members that only the other declares."""
    if "items" in one and "prefixItems" in other:
        return True
    restricts = one.get("additionalProperties", {}) != {}
    return restricts and bool(other.get("properties", {}).keys() - one.get("properties", {}).keys())


def _both(flat: Json, key: str, new: Any) -> Any:
    """The value of a keyword that two merged schemas have."""
    old = flat[key]
    if key in _ANNOTATIONS or old == new:
        return old
    if key == "properties":
        return old | {name: {"allOf": [old[name], data]} if name in old else data for name, data in new.items()}
    if key == "x-selects":  # a child's own discriminator comes first, and tells its own children apart
        return [old[0], new[1] | old[1]] if old[0] == new[0] else old
    if key == "required":
        return list(dict.fromkeys([*old, *new]))
    if key == "type":
        both = [name for name in old if name in new]
        numeric = all({"integer", "number"} & set(side) for side in (old, new))
        return [*both, "integer"] if numeric and not {"integer", "number"} & set(both) else both
    if key == "enum":
        return [value for value in old if value in new]
    if key == "multipleOf" and type(old) is type(new) is int:
        return math.lcm(old, new)
    if key in _LOWER_BOUNDS or key in _UPPER_BOUNDS:
        return max(old, new) if key in _LOWER_BOUNDS else min(old, new)
    if key in ("items", "additionalProperties"):
        return False if old is False or new is False else {"allOf": [old, new]}
    if isinstance(old, bool):
        return old or new
    flat["x-inexact"] = True
    return old
