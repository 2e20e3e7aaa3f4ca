"""Values that can be recognised inside the app, because no two inputs have the same."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from string import ascii_lowercase
from typing import Any

from pytest_apifuzz.generate.fields import Field, child_field, fields_of
from pytest_apifuzz.generate.variants import alternative, usual, validity
from pytest_apifuzz.model.case import ABSENT, Case, Pointer


def word_for(place: object) -> str:
    """It has no letter twice, so even one of its letters says where it stands."""
    return "".join(Random(repr(place)).sample(ascii_lowercase, 6))


def marked(case: Case, fixed: Sequence[Pointer], *, fill: bool = False) -> Case:
    """With a marker in each field that takes any text, number or object. `fill` adds the body's outermost fields."""
    for number, field in enumerate(fields_of(case)):
        now = case.get(field.pointer)
        is_wanted = fill and now is ABSENT and field.pointer[0] == "body" and len(field.pointer) <= 3
        may_change = field.pointer not in fixed and field.pointer[0] != "path" and field.pointer[1:]
        if may_change and (is_wanted or type(now) in (str, int, float) or now == {}):
            value = marker_for(field, now, number % 30)
            case = case if value is ABSENT else field.put(case, value)
    return case


def with_made_up_names(case: Case) -> Case:
    """With a query parameter that the document lacks, for an app that goes through all that it gets."""
    return case.set(("query", word_for("name")), word_for("value"))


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
        options = [{word: word_for(word)}, {word: 23}]
    elif now == [] and (several := alternative(field.schema, "array")):
        item = marker_for(child_field(field, several, 0), number=number)
        options = [] if item is ABSENT else [[item]]
    return next((option for option in options if validity(field, option) is not False), now)
