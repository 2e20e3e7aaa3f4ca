"""The objects in an answer whose discriminator names a more exact schema than their place has."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from pytest_apifuzz.model.case import Pointer
from pytest_apifuzz.oracles.violations import ANY_KEY
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema

_DEEPEST = 40


class Selected(NamedTuple):
    pointer: Pointer
    place: Pointer
    """The pointer with its list positions and the keys of its maps folded."""
    schema: Schema
    condition: Json
    """A schema that holds for the objects with this tag."""


def selections(schema: Schema, value: Any) -> list[Selected]:
    """The outermost first."""
    return list(_walk(schema, value, (), ())) if _has_discriminator(schema) else []


def _walk(schema: Schema, value: Any, pointer: Pointer, place: Pointer) -> Iterator[Selected]:
    if not isinstance(value, dict | list) or len(pointer) > _DEEPEST or not schema.data:
        return
    seen = {schema}
    while isinstance(value, dict) and (found := _select(schema, value)) and found[0] not in seen:
        seen.add(schema := found[0])
        yield Selected(pointer, place, *found)
    schema = branch_for(schema, value)
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, dict | list):
            folded = 0 if isinstance(key, int) else key if key in schema.properties else ANY_KEY
            yield from _walk(child_of(schema, key), member, (*pointer, key), (*place, folded))


def _select(schema: Schema, value: dict[str, Any]) -> tuple[Schema, Json] | None:
    alternatives = _alternatives(schema)
    tagged = [one for one in alternatives if "x-selects" in one.flat]
    for alternative in tagged:
        name, by_tag = alternative.flat["x-selects"]
        if not isinstance(tag := value.get(name), str) or tag not in by_tag:
            continue
        child = schema.family.wrap({"$ref": by_tag[tag]})
        own = alternative.flat["x-merged"]
        # A sibling of the schema that this place has is not what the document promises here.
        if by_tag[tag] in own or own <= child.flat["x-merged"]:
            if child.defect or any(one.accepts(value) for one in alternatives if one not in tagged):
                return None
            return child, {"type": "object", "required": [name], "properties": {name: {"const": tag}}}
    return None


@cache
def _alternatives(schema: Schema) -> list[Schema]:
    return [leaf for branch in schema.branches for leaf in _alternatives(branch)] or [schema]


@cache
def _has_discriminator(schema: Schema) -> bool:
    return any("x-selects" in data for data in schema.parts())
