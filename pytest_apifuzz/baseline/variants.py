"""The changes to a request that each show one behaviour of a field, and the search for a field's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from pytest_apifuzz.baseline.keys import NOBODYS_NUMBER, Keys
from pytest_apifuzz.baseline.loosening import is_about_now
from pytest_apifuzz.generate.builder import conforms
from pytest_apifuzz.generate.fields import Field, apply
from pytest_apifuzz.generate.mutations import is_integer, numeric, textual
from pytest_apifuzz.generate.scalars import nearest_number
from pytest_apifuzz.generate.sweep import BUILT_IN_OPERATORS
from pytest_apifuzz.generate.variants import alternative
from pytest_apifuzz.model.case import ABSENT, Case, Change
from pytest_apifuzz.model.refs import Ref, substitute
from pytest_apifuzz.scenario.model import Unique

_TAKEN = {
    **{"missing-required": 1, "choice": 6, "unsent": 1, "null": 1, "empty": 1, "wrong-type": 1, "enum": 1},
    **{"pattern": 1, "format": 1, "item-count": 2, "several-items": 1, "unique-items": 1, "multiple-of": 1},
    **{"extra-property": 1, "left-out": 1},
}
"""How many changes each operator makes to a field, the most telling operators first."""
OPERATORS = {operator.name: operator for operator in BUILT_IN_OPERATORS}
_PRIMES = (7, 3, 11, 5, 13, 17)
_FAR, _LONGEST_TEXT = 1_000_001, 1_100


def changes(fields: Sequence[Field], case: Case, keys: Keys, accepts: Callable[[Change], bool]) -> Iterator[Change]:
    for field, prime in zip(fields, cycle(_PRIMES)):
        yield from _telling(field, case.get(field.pointer), prime, keys)
    for name, count in _TAKEN.items():
        if name == "null":
            yield from _limits([one for one in fields if not _is_key(one, case.get(one.pointer), keys)], case, accepts)
        for field in fields:
            if field.pointer[0] != "path" or name == "wrong-type":
                yield from islice(OPERATORS[name](field, case.get(field.pointer)), count)


def with_telling_numbers(
    steps: Sequence[Case], fields_of: Callable[[Case], Sequence[Field]], keys: Keys
) -> dict[Case, Case]:
    """What replaces each step, so that no two numbers in them are the same. Nothing if they have no numbers."""
    swaps: dict[Case, Case] = {}
    primes, has_numbers = cycle(_PRIMES), False
    for step in steps:
        new = substitute(step, swaps)
        for field in fields_of(step):
            if type(now := step.get(field.pointer)) in (int, float, dict) and not _is_key(field, now, keys):
                for change in _telling(field, now, next(primes), keys):
                    new, has_numbers = apply(new, change), True
        swaps[step] = new
    return swaps if has_numbers else {}


def _change(field: Field, value: Any, ending: str, operator: str) -> Change:
    return Change(field.pointer, value, operator, f"{field.label} {ending}", breaks_schema=False, kind=ending)


def no_such_key(field: Field) -> Iterator[Change]:
    if key := NOBODYS_NUMBER if numeric(field) else field.unique():
        yield _change(field, key, "names nothing that exists", "no-such-key")


def _is_key(field: Field, current: Any, keys: Keys) -> bool:
    return isinstance(current, Ref) or keys.holds_one(field.pointer, is_number=bool(numeric(field)))


def _telling(field: Field, current: Any, prime: int, keys: Keys) -> Iterator[Change]:
    """Values that show what the server does with them: 1 hides a multiplication, and "abc" a change of case."""
    number, unique = numeric(field), field.unique()
    if _is_key(field, current, keys):
        yield from no_such_key(field) if number or current is not ABSENT else ()
    elif number:
        value = nearest_number(number, is_integer(number), prime if is_integer(number) else prime + 0.255)
        yield replace(_change(field, value, f"is {value}", "telling"), kind="has another number")
    elif members := _members_for(field, prime):
        yield _change(field, (current if isinstance(current, dict) else {}) | members, "has members of ours", "telling")
    elif _is_plain_text(field, unique) and unique:
        yield _change(field, replace(unique, prefix=" Ab ", suffix=" "), "has capitals and spaces", "telling")
    elif field.pointer[0] == "header" and textual(field):
        yield _change(field, "abc", 'is "abc"', "word")


def _members_for(field: Field, prime: int) -> dict[str, Any]:
    """For an object that takes any. Whether an update merges or replaces them shows only if it has some."""
    schema = alternative(field.schema, "object") if field.place == "json" and field.pointer[1:] else None
    if not (schema and schema.additional) or (schema.properties and "additionalProperties" not in schema.flat):
        return {}
    members = {f"key{prime}": prime, f"text{prime}": "Ab", "nested": {f"key{prime}": prime}}
    return {name: value for name, value in members.items() if conforms(schema.additional, value)}


def _is_plain_text(field: Field, unique: Unique | None) -> bool:
    is_plain = unique and unique.kind == "text" and not (unique.prefix or unique.suffix)
    return bool(is_plain and textual(field) and field.pointer[0] in ("body", "query"))


def _limits(fields: Sequence[Field], case: Case, accepts: Callable[[Change], bool]) -> Iterator[Change]:
    """The last accepted and the first refused value on each side. The document may not know of a limit."""
    for field in fields:
        number, unique = numeric(field), field.unique()
        if number:
            usual = case.get(field.pointer)
            usual = usual if type(usual) is int else int(nearest_number(number, True, 1))
            low, high = (
                number.flat.get(bound, number.flat.get(f"exclusive{bound.title()}")) for bound in ("minimum", "maximum")
            )
            ends = (
                (-1 if low is None or low < -NOBODYS_NUMBER else int(low) - 1),
                (_FAR if high is None or high > NOBODYS_NUMBER else int(high) + 1),
            )
            yield from _between(usual, ends, _numbers(field), accepts)
        elif unique and _is_plain_text(field, unique):
            longest = min(field.schema.main.flat.get("maxLength", _LONGEST_TEXT) + 1, _LONGEST_TEXT)
            yield from _between(unique.length, (1, longest), _lengths(field, unique), accepts)


def _numbers(field: Field) -> Callable[[int], Change]:
    return lambda n: _change(field, n, f"is {n}", "limit")


def _lengths(field: Field, unique: Unique) -> Callable[[int], Change]:
    return lambda n: _change(field, replace(unique, length=n), f"has {n} character{'s' * (n != 1)}", "limit")


def _between(
    usual: int, ends: Sequence[int], change_to: Callable[[int], Change], accepts: Callable[[Change], bool]
) -> Iterator[Change]:
    for end in ends if accepts(change_to(usual)) else ():
        good, bad, step = usual, end, 1 if end > usual else -1
        if accepts(change_to(end)):
            yield change_to(end)
            continue
        middle = end - step  # A documented limit is mostly right.
        while abs(bad - good) > 1:
            good, bad = (middle, bad) if accepts(change_to(middle)) else (good, middle)
            middle = (good + bad) // 2
        if not is_about_now(good):  # Such a limit moves with the clock.
            yield from (change_to(good), change_to(bad))
