"""Which parameters of a list filter which field, and what each must keep and drop of a sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pytest_apifuzz import ABSENT, Field, Resource
from pytest_apifuzz.checks.common.pages import parameters
from pytest_apifuzz.checks.common.places import name_of
from pytest_apifuzz.checks.common.sample import Column, Sample
from pytest_apifuzz.lexicon import Words, is_date, lists, words

_LONG_AGO, _FAR_AHEAD = "2001-01-15T10:00:00Z", "2090-01-15T10:00:00Z"
Operator = Literal["equal", "unequal", "lower", "upper"]


@dataclass(frozen=True)
class Question:
    """A value for a filter. Items are named by their index in the sample; of some, nothing is certain."""

    value: Any
    keeps: frozenset[int]
    drops: frozenset[int]


@dataclass(frozen=True)
class Filter:
    field: Field
    questions: list[Question]
    needs_both: bool = False
    """It may mean "at least" or "as well", so it keeps too much only if it does so for each of two values."""


def is_filtered_by(resource: Resource, name: Words) -> bool:
    return any(_operator(field, name) for field in parameters(resource))


def may_filter(resource: Resource) -> bool:
    """Without a request: whether any parameter is more than paging or sorting."""
    names = (name_of(field.pointer[1:]) for field in parameters(resource))
    return any(
        name not in lists.PAGING and not (lists.SORT_FIELDS | lists.DIRECTIONS).issuperset(name) for name in names
    )


def filters_of(resource: Resource, sample: Sample) -> Iterator[Filter]:
    request = resource.request()
    for field in parameters(resource):
        name, said = name_of(field.pointer[1:]), field.description
        is_for_show = name in lists.PAGING or lists.NO_FILTERS.intersection(name)
        if request.get(field.pointer) is not ABSENT or lists.SAYS_CONDITIONAL.search(said):
            continue
        if is_for_show and not (lists.SAYS_FILTERS.search(said) and name not in lists.PAGING):
            continue
        columns = sorted(sample.columns, key=lambda column: column.name != name)
        found = next(((column, op) for column in columns if (op := _operator(field, column.name))), None)
        if found and found[1] in ("lower", "upper"):
            questions = _ranges(field, *found)
            yield Filter(field, [_fitted(field, question) for question in questions if _fits(field, question.value)])
        elif found and found[0].given and not (lists.LOWER | lists.UPPER) & {*name}:
            yield from _equality(field, *found, sample)
        elif _is_bare(name) and any(column.kind == "time" for column in sample.columns):
            # Whichever time it is about, none of ours lies that far off.
            bound = _FAR_AHEAD if lists.LOWER.intersection(name) else _LONG_AGO
            question = Question(bound, frozenset(), frozenset(range(len(sample.creates))))
            is_of_time = field.schema.main.flat.get("format") in ("date", "date-time")
            # A `start_date` may only be that of the figures which each item shows.
            if is_of_time and (name in lists.POINTS_IN_TIME or lists.SAYS_FILTERS.search(said)):
                yield Filter(field, [_fitted(field, question)])


def _is_bare(name: Words) -> bool:
    """`since` or `from_date`, which do not say what they compare."""
    rest = [word for word in name if word not in lists.OF_A_TIME]
    return len(rest) == 1 and rest[0] in lists.LOWER | lists.UPPER


def _operator(field: Field, column: Words) -> Operator | None:
    name = name_of(field.pointer[1:])
    if name == column or ("integer" in field.schema.main.types and (*name, "id") == column):
        return "equal"
    meant = [word for word in column if word not in lists.OF_A_TIME] or [*column]
    if not column or any(word not in name for word in meant):
        return None
    rest = {*name} - {*column} - lists.FILTERING - {*words("than or")}
    if not rest:
        return "equal" if {*column} <= {*name} else None
    if rest <= lists.NEGATING:
        return "unequal"
    rest -= lists.OF_A_TIME
    return None if not rest else "lower" if rest <= lists.LOWER else "upper" if rest <= lists.UPPER else None


def _equality(field: Field, column: Column, operator: Operator, sample: Sample) -> Iterator[Filter]:
    assert column.given
    said, flat, values = field.description, field.schema.main.flat, column.values
    if lists.SAYS_BOUND.search(said) or (column.kind == "time" and len(values[0]) > len("2024-01-15")):
        return
    pairs = list(
        {value: given for value, given in zip(values, column.given, strict=True) if _fits(field, value)}.items()
    )
    if column.kind in ("choice", "flag") and not column.is_ours:
        # The server chose the value, so the filter is also asked for one that no item has.
        members = flat.get("enum", (False, True) if column.kind == "flag" else ())
        unused = [one for one in members if one not in (*values, None) and words(str(one)) not in lists.EVERYTHING]
        pairs += [(one, one) for one in unused[:1] if values[0] in members]
        pairs = pairs if values[0] in members else []
    questions = []
    for value, given in pairs[:2]:
        equal = frozenset(index for index, own in enumerate(values) if own == value)
        others = frozenset(range(len(values))) - equal
        questions.append(Question(given, *((equal, others) if operator == "equal" else (others, equal))))
    is_hiding = len(sample.visible) < len(values)
    is_switch = column.kind == "flag" and (
        ("default" in flat and flat["default"] is not None)
        or bool(lists.SAYS_SWITCH.search(said))
        or not column.is_ours
    )
    is_ranked = column.kind in ("number", "time") or bool(lists.RANKED.intersection(column.name))
    yield Filter(field, questions, is_hiding or is_switch or is_ranked or "includ" in said.lower())


def _ranges(field: Field, column: Column, operator: Operator) -> list[Question]:
    everything, nothing = frozenset(range(len(column.values))), frozenset[int]()
    if column.kind == "time" and not column.is_ours:
        widest, narrowest = (_LONG_AGO, _FAR_AHEAD)[:: 1 if operator == "lower" else -1]
        return [Question(narrowest, nothing, everything), Question(widest, everything, nothing)]
    if column.kind not in ("number", "time") or not (column.is_ours and column.given):
        return []
    given = column.given
    ranked = sorted(
        everything, key=lambda at: given[at] if column.kind == "time" else float(given[at]), reverse=operator == "upper"
    )
    (outside, edge, *inside), name = ranked, {*name_of(field.pointer[1:])}
    # Whether the bound itself is kept, only the name or the description can say.
    is_exact = column.kind == "number" or (len(given[edge]) > 10) == (
        field.schema.main.flat.get("format") == "date-time"
    )
    is_exact = is_exact and (column.kind == "number" or column.values[edge][:19] == given[edge][:19])
    inclusive = is_exact and bool(name & lists.INCLUSIVE or lists.SAYS_INCLUSIVE.search(field.description))
    exclusive = is_exact and bool(name & lists.EXCLUSIVE) and not inclusive
    return [Question(given[edge], frozenset([*inside, *[edge] * inclusive]), frozenset([outside, *[edge] * exclusive]))]


def _spelt_for(field: Field, value: Any) -> Any:
    """A time as a date or a date as a time, and a decimal as a number, if the parameter takes that."""
    wanted, types = field.schema.main.flat.get("format"), field.schema.main.types
    if is_date(value):
        return value[:10] if wanted == "date" else value + "T00:00:00Z" * (wanted == "date-time" and len(value) == 10)
    return float(value) if isinstance(value, str) and "number" in types and value[:1].isdecimal() else value


def _fits(field: Field, value: Any) -> bool:
    is_plain_text = "string" in field.schema.main.types and "enum" not in field.schema.main.flat
    if is_date(value):
        return field.schema.main.flat.get("format") in ("date", "date-time")
    return field.schema.accepts(_spelt_for(field, value)) or (
        is_plain_text and field.pointer[0] == "query" and field.schema.accepts(str(value))
    )


def _fitted(field: Field, question: Question) -> Question:
    return Question(_spelt_for(field, question.value), question.keeps, question.drops)
