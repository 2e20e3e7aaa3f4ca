"""Values for schemas whose logic defeats plain construction: `not`, `if`, `contains`, overlapping `oneOf`, ...

hypothesis-jsonschema solves these, but takes milliseconds a value, so each schema gets one small pool.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from pytest_apifuzz.generate.formats import FORMATS, with_reserved_hosts
from pytest_apifuzz.spec.dialect import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Json
from pytest_apifuzz.spec.schema import Schema

_POOL, _ATTEMPTS_PER_VALUE = 16, 3
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_SUBSCHEMAS = 60
"""The solver's time grows steeply with size, and it cannot follow recursion at all."""


class _TooHard(BaseException):
    """Not an `Exception`, which Hypothesis would take for a failing test."""


def _spend(budget: Iterator[int]) -> None:
    if next(budget, None) is None:
        raise _TooHard


@cache
def solutions(schema: Schema) -> list[Any]:
    """Valid values, the smallest first. Empty if none was found."""
    try:
        problem = _draft7(schema)
    except _TooHard:
        return []

    harmless = (with_reserved_hosts(value, schema, "") for (value,) in _pool(json.dumps(problem)))
    return sorted(filter(schema.accepts, harmless), key=lambda value: len(json.dumps(value)))


@cache
def _pool(problem: str) -> list[tuple[Any, ...]]:
    """A document may spell out one schema many times, and one that nothing fits takes a second."""
    return drawn_for([json.loads(problem)], FORMATS, _POOL, seed=0)


def drawn_for(problems: Sequence[Json], our_formats: Iterable[str], count: int, seed: int) -> list[tuple[Any, ...]]:
    """Rows of a value for each schema, the simplest first. Fewer, or none, if most attempts fail."""
    from hypothesis import strategies as st
    from hypothesis.errors import HypothesisException
    from hypothesis_jsonschema import from_schema

    from pytest_apifuzz.generate.drawing import draw_many

    formats = {name: st.integers(0, 999).map(FORMATS[name].numbered) for name in our_formats}
    attempts = iter(range(_ATTEMPTS_PER_VALUE * count))
    found: list[tuple[Any, ...]] = []
    begin = st.none().map(lambda _: _spend(attempts if len(found) < count else iter(())))

    # The built-in errors are how it says "unsupported".
    gave_up = suppress(_TooHard, HypothesisException, ArithmeticError, ValueError, TypeError, AssertionError, re.error)
    with warnings.catch_warnings(action="ignore"), gave_up:
        # With a codec, Hypothesis would first spend a second on a table of all Unicode.
        rows = st.tuples(*(from_schema(problem, custom_formats=formats, codec=None) for problem in problems))
        draw_many(st.tuples(begin, rows.map(found.append)), count, seed)
    return [row for row in found if not _SURROGATE.search(json.dumps(row, ensure_ascii=False))]


def _draft7(root: Schema) -> Json:
    """The schema in the solver's dialect, with references written out."""
    budget = iter(range(_MOST_SUBSCHEMAS))

    def convert(schema: Any) -> Any:
        _spend(budget)
        if schema is False:
            return schema
        result = {key: value for key, value in schema.items() if key != "$ref"}
        for key, value in schema.items():
            if key in ONE_SCHEMA:
                result[key] = convert(value)
            elif key in SCHEMA_LISTS:
                result[key] = [convert(entry) for entry in value]
            elif key in SCHEMA_MAPS:
                result[key] = {name: convert(entry) for name, entry in value.items()}
        if "$ref" in schema:
            result["allOf"] = [*result.get("allOf", ()), convert(root.family.dialect.definition(schema["$ref"]))]
        if "prefixItems" in result:
            result["additionalItems"], result["items"] = result.get("items", {}), result.pop("prefixItems")
        if dependencies := result.pop("dependentRequired", {}) | result.pop("dependentSchemas", {}):
            result["dependencies"] = dependencies
        return result

    return dict(convert(root.data))
