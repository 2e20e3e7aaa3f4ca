"""Values that can be recognised inside the app, because no two inputs have the same."""

from __future__ import annotations

from random import Random
from string import ascii_lowercase
from typing import Any

from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.variants import alternative, usual
from pytest_apifuzz.model.case import ABSENT, Case, Pointer

_DEEPEST = 4


def word_for(place: object) -> str:
    """It has no letter twice, so even one of its letters says where it stands."""
    return "".join(Random(repr(place)).sample(ascii_lowercase, 6))


def marked(case: Case, fixed: list[Pointer], *, fill: bool) -> Case:
    """With a marker in each field that takes any text, number or object. With `fill`, also in those that it lacks."""
    for number, field in enumerate(fields_of(case)):
        now = case.get(field.pointer)
        is_wanted = fill and now is ABSENT and len(field.pointer) <= _DEEPEST
        may_change = field.pointer not in fixed and field.pointer[0] != "path" and field.pointer[1:]
        if may_change and (is_wanted or type(now) in (str, int, float) or now == {}):
            value = marker_for(field, now, number)
            case = case if value is ABSENT else field.put(case, value)
    return case


def marker_for(field: Field, now: Any = ABSENT, number: int = 0) -> Any:
    """Failing that, the present value or an ordinary one."""
    now, word = usual(field, field.schema) if now is ABSENT else now, word_for(field.pointer)
    options: list[Any] = []
    if "enum" in field.schema.main.flat:
        return now
    if type(now) in (int, float):
        options = [type(now)(base + 2 * number) for base in (23, 3, int(now) + 7)]
    elif type(now) is str and now.isalpha() and now.islower() and "format" not in field.schema.main.flat:
        options = [word]
    elif now == {} and (free := alternative(field.schema, "object")) and not free.properties:
        options = [{word: word}, {word: 23}]
    return next(filter(field.schema.accepts, options), now)
