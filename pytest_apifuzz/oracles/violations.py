"""Where and how a value breaks a schema, in terms that do not depend on the value."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from pytest_apifuzz.model.case import ABSENT, Pointer, dig, spell
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema, subschemas

ANY_KEY = "*"
_MOST_ERRORS = 200
_TYPE_WORDS = {dict: "an object", list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_PROBLEMS = {
    "enum": "is not one of {}",
    "pattern": "does not match {}",
    "format": "does not have the format {}",
    "minimum": "is below the minimum of {}",
    "maximum": "is above the maximum of {}",
    "exclusiveMinimum": "is not above {}",
    "exclusiveMaximum": "is not below {}",
    "multipleOf": "is not a multiple of {}",
    "minLength": "is shorter than minLength {}",
    "maxLength": "is longer than maxLength {}",
    "minItems": "has fewer items than minItems {}",
    "maxItems": "has more items than maxItems {}",
    "uniqueItems": "repeats an item",
    "anyOf": "matches none of its alternatives",
    "oneOf": "matches none of its alternatives",
}


@dataclass(frozen=True)
class Violation:
    pointer: Pointer
    """The value at fault, or the property that is missing."""
    keyword: str
    problem: str
    """Completes a sentence about that value: `is missing`."""
    rule: Json
    """A schema that stands alone, holds the broken keyword, and applies at `rule_at`."""
    rule_at: Pointer
    missing: bool = False


def violations(schema: Schema, value: Any) -> list[Violation]:
    """Only those that are beyond doubt: not, say, matching two alternatives of a loosely written `oneOf`."""
    try:
        if schema.validator.is_valid(value):
            return []
        errors = list(islice(schema.validator.iter_errors(value), _MOST_ERRORS))
    except ValueError:  # a lone surrogate, or nesting past the validator's limit
        return []
    return list(_explain(errors, schema, value))


def folded(schema: Schema, value: Any, pointer: Pointer) -> tuple[Pointer, str]:
    """The pointer with the keys of maps as `ANY_KEY`, and its name from the nearest named schema: `Pet.tags[*]`."""
    keys: list[str | int] = []
    owner, start = "", 0
    for depth, key in enumerate(pointer):
        schema = branch_for(schema, value)
        declared = isinstance(key, int) or key in schema.properties or key in schema.required
        if schema.name and isinstance(key, str) and declared:
            owner, start = schema.name, depth
        keys.append(key if declared else ANY_KEY)
        schema, value = child_of(schema, key), dig(value, (key,))
    return tuple(keys), spell((owner, *keys[start:])) if owner else spell(tuple(keys))


def values_at(tree: Any, places: Sequence[str | int]) -> Iterator[Any]:
    """Everything at a folded pointer: a number stands for each item, `ANY_KEY` for each member."""
    if not places:
        yield tree
        return
    if isinstance(places[0], int):
        children = tree if isinstance(tree, list) else []
    elif places[0] == ANY_KEY and isinstance(tree, dict):
        children = list(tree.values())
    else:
        children = [dig(tree, (places[0],))]
    for child in children:
        if child is not ABSENT:
            yield from values_at(child, places[1:])


def beneath(places: Sequence[str | int], rule: Json) -> Json:
    """A schema that applies the rule at a folded pointer."""
    for key in reversed(places):
        keyword = "items" if isinstance(key, int) else "additionalProperties" if key == ANY_KEY else None
        rule = {keyword: rule} if keyword else {"properties": {key: rule}}
    return rule


def _explain(errors: Iterable[ValidationError], schema: Schema, value: Any) -> Iterator[Violation]:
    for error in errors:
        if _doubtful(error):
            continue
        pointer = _keys(value, error.instance_path)
        path = _keys(schema.standalone, error.schema_path)
        keyword = next((key for key in reversed(path) if isinstance(key, str)), "not")
        limit = dig(schema.standalone, path)
        if limit is ABSENT or dig(value, pointer) is ABSENT:
            continue  # the validator leaves a key that is "" out of its paths
        if keyword in ("anyOf", "oneOf"):
            yield from _explain_union(error, pointer, {keyword: limit}, schema, value)
        elif keyword == "required":
            name = str(error.kind.as_dict()["property"])
            yield Violation((*pointer, name), keyword, "is missing", {keyword: [name]}, pointer, missing=True)
        elif unexpected := error.kind.as_dict().get("unexpected"):
            rule = {"properties": {str(unexpected[0]): False}}
            yield Violation(pointer, keyword, "has a property that is not allowed", rule, pointer)
        elif keyword == "type":
            yield _wrong_type(value, pointer, limit)
        else:
            problem = _PROBLEMS.get(keyword, f'breaks "{keyword}"').format(_brief(limit))
            holder = dig(schema.standalone, path[:-1]) if keyword not in _PROBLEMS else {keyword: limit}
            yield Violation(pointer, keyword, problem, _standalone(schema, holder), pointer)


def _explain_union(
    error: ValidationError, pointer: Pointer, union: Json, schema: Schema, value: Any
) -> Iterator[Violation]:
    """Blame the nearest alternative, which is all there is to a nullable field."""
    branches = [list(_explain(errors, schema, value)) for errors in _context(error)]
    other_types, near = [], []
    for found in branches:
        mistyped = [each for each in found if each.keyword == "type" and each.pointer == pointer]
        if mistyped:
            other_types += mistyped[0].rule["type"]
        else:
            near.append(found)
    other_types = list(dict.fromkeys(other_types))
    if not near:
        yield _wrong_type(value, pointer, other_types)
    elif len(near) > 1:
        # One alternative's rule does not hold for the others' values, so the whole union is the rule.
        nearest = min(near, key=lambda found: (sum(each.keyword == "enum" for each in found), len(found)))
        yield from (replace(each, rule=_standalone(schema, union), rule_at=pointer) for each in nearest[:1])
    else:
        for each in near[0]:
            beside_others = each.rule_at == pointer and other_types and "$defs" not in each.rule
            yield replace(each, rule={"anyOf": [each.rule, {"type": other_types}]}) if beside_others else each


def _wrong_type(tree: Any, pointer: Pointer, types: list[str]) -> Violation:
    value = dig(tree, pointer)
    found = _TYPE_WORDS.get(type(value), "a number")
    if isinstance(value, float):
        found = "a fraction" if math.isfinite(value) else json.dumps(value)
    problem = f"is {found}, not of type {' or '.join(types)}" if types else "is not allowed"
    return Violation(pointer, "type", problem, {"type": types}, pointer)


def _doubtful(error: ValidationError) -> bool:
    kind = type(error.kind).__name__
    if kind.endswith(("OneOfMultipleValid", "BacktrackLimitExceeded", "RegexEngineFailure")):
        return True
    if kind.endswith(("Minimum", "Maximum")):  # a server that counts in doubles cannot tell them apart
        limit: Any = error.kind.as_dict()["limit"]
        return isinstance(error.instance, int) and 0 < abs(error.instance - int(limit)) < abs(int(limit)) >> 52
    if kind.endswith("MultipleOf"):
        return isinstance(error.instance, int | float) and abs(error.instance) > 2**53
    return any(all(map(_doubtful, errors)) for errors in _context(error))


def _context(error: ValidationError) -> list[list[ValidationError]]:
    return getattr(error.kind, "context", [])


def _keys(tree: Any, path: Iterable[str | int]) -> Pointer:
    """The validator gives a key that looks like a number as one."""
    keys: list[str | int] = []
    for key in path:
        if isinstance(tree, dict) and isinstance(key, int) and str(key) not in tree:  # "007" or "+7"
            key = next((name for name in tree if re.fullmatch(rf"\+?0*{key}", name)), key)
        keys.append(str(key) if isinstance(tree, dict) else key)
        tree = dig(tree, (keys[-1],))
    return tuple(keys)


def _standalone(schema: Schema, rule: Any) -> Json:
    if not isinstance(rule, dict):
        return {"not": {}}
    rule = {key: entry for key, entry in rule.items() if key != "$defs"}
    return schema.family.wrap(rule).standalone if "$ref" in rule or any(subschemas(rule)) else rule


def _brief(limit: Any) -> str:
    text = json.dumps(limit, default=str)
    return text if len(text) <= 60 else text[:57] + "..."
