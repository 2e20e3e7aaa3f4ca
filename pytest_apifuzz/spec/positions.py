"""Which schema governs a position inside a value."""

from __future__ import annotations

from typing import Any

from pytest_apifuzz.spec.schema import Schema

_TYPE_NAMES: dict[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    str: ("string",),
    bytes: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}


def admits_type(schema: Schema, value: Any) -> bool:
    """Whether the value's type is one that the schema, or a branch of it, is about."""
    if schema.branches:
        return any(admits_type(branch, value) for branch in schema.branches)
    return not schema.types or any(name in schema.types for name in _TYPE_NAMES.get(type(value), ()))


def branch_for(schema: Schema, value: Any) -> Schema:
    """The alternative that the value most resembles. It need not be valid, and may hold symbols."""
    if not schema.branches:
        return schema
    fitting = [branch for branch in schema.branches if admits_type(branch, value)]
    if value is None or not fitting:
        return schema.main
    return max((branch_for(branch, value) for branch in fitting), key=lambda branch: _resemblance(branch, value))


def child_of(schema: Schema, key: str | int) -> Schema:
    """The schema of an item or a property; one that accepts anything if there is none."""
    if isinstance(key, int):
        return schema.prefix[key] if key < len(schema.prefix) else schema.items
    if key in schema.properties:
        return schema.properties[key]
    return next((values for names, values in schema.maps if names.accepts(key)), schema.family.anything)


def _resemblance(schema: Schema, value: Any) -> tuple[int, ...]:
    if not isinstance(value, dict):
        return (int(_in_enum(schema, value)),)
    declared = value.keys() & schema.properties.keys()
    wrong_tags = sum(not _in_enum(schema.properties[name], value[name]) for name in declared)
    return -wrong_tags, -len(set(schema.required) - value.keys()), len(declared)


def _in_enum(schema: Schema, value: Any) -> bool:
    return "enum" not in schema.flat or value in schema.flat["enum"]


def declares(schema: Schema, name: object) -> bool:
    return name in schema.properties or any(declares(branch, name) for branch in schema.branches)
