from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice
from typing import Any, NamedTuple

from pytest_apifuzz import Case, Field, Plan, Resource, SameItems, Trial, Unavailable, Unsorted
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.pages import Walk, parameters
from pytest_apifuzz.checks.common.places import name_of
from pytest_apifuzz.checks.common.sample import Column, Sample
from pytest_apifuzz.lexicon import Words, lists, words

_MOST_ORDERS = 24
_CREATED = words("created")
_DIRECTION_WORDS = lists.ASCENDING | lists.DESCENDING


class _Order(NamedTuple):
    values: dict[Field, Any]
    by: Words
    descending: bool | None
    """None if the document does not say, so that either direction is right."""
    is_documented: bool = True


class Sorting:
    """A list is not in the order that was asked for.

    Only our own items count. Their texts differ in the first letter, which every collation orders alike. Not reported
    for ties, or for the direction where none was asked for.
    """

    name, strategy = "sorting", "lists"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role != "query" or not (_sort_field(resource) or _default_order(resource)):
            return
        found: list[Plan] = []
        fields = [name_of(field.pointer[1:]) for field in resource.fields(resource.item().create())]
        wanted = {order.by for order in _orders(resource, fields)}
        with resource.trial() as trial:
            sample = Sample(resource, trial, lambda name: _plain(name) in wanted)
            columns = {_plain(column.name): column for column in sample.columns if _is_sortable(column)}
            orders = (order for order in _orders(resource, list(columns)) if order.by in columns)
            for order in islice(orders, _MOST_ORDERS):
                with suppress(Unavailable):
                    found += _wrong_order(trial, sample, order, columns[order.by])
                # A parameter that is ignored spoils every order, and is one fault.
                if found:
                    break
        yield from found


def _wrong_order(trial: Trial, sample: Sample, order: _Order, column: Column) -> list[Plan]:
    pages, request = sample.pages, sample.pages.request
    for field, value in order.values.items():
        request = field.put(request, value)
    walk = pages.walk(request, pages.long_size)
    # A server may pass over a field that the document does not name.
    if not order.is_documented and trial.holds(SameItems(pages.rows, walk.pages, pages.whole.pages)):
        return []
    directions = (False, True) if order.descending is None else (order.descending,)
    for creates in combinations(sample.creates, 1 + len(directions)):
        bug_if = all_of(Unsorted(pages.rows, walk.pages, creates, column.place, each) for each in directions)
        if trial.holds(bug_if):
            return [_plan(order, column, creates, walk, bug_if)]
    return []


def _plan(order: _Order, column: Column, creates: tuple[Case, ...], walk: Walk, bug_if: Any) -> Plan:
    asked = " and ".join(f"{field.label} is {value}" for field, value in order.values.items())
    direction = {None: "", False: "ascending ", True: "descending "}[order.descending]
    summary = f'the items are not in {direction}order of "{".".join(map(str, column.place))}"'
    field = next((field.spelt for field in order.values), None)
    return Plan([*creates, *walk.pages], bug_if=bug_if, summary=summary + f" when {asked}" * bool(asked), field=field)


def _is_sortable(column: Column) -> bool:
    """The members of an enum may have an order of their own, and an id that is text may sort as a number."""
    is_number = type(column.values[0]) in (int, float)
    is_list = 0 in column.place
    return not is_list and (
        column.kind in ("number", "time")
        or (column.is_ours if column.kind == "text" else column.kind == "key" and is_number)
    )


def _plain(name: Words) -> Words:
    """`created` for `created_at`."""
    return tuple(word for word in name if word not in lists.OF_A_TIME | {"by"}) or name


def _members(field: Field) -> list[str]:
    return [member for member in field.schema.main.flat.get("enum", ()) if isinstance(member, str)]


def _directions(field: Field) -> dict[bool, Any]:
    """The values of a parameter that says only the direction, by whether they ask for a descending order."""
    name = {*name_of(field.pointer[1:])}
    if "boolean" in field.schema.main.types and name & _DIRECTION_WORDS and name <= _DIRECTION_WORDS | lists.SORTING:
        return {bool(name & lists.DESCENDING) == flag: flag for flag in (False, True)}
    members = _members(field)
    if not members and not name & (lists.SORT_FIELDS - lists.SORTING) and name != {"sort"}:
        members = re.findall(r"""["'`](asc|desc)["'`]""", field.description, re.IGNORECASE)
    if not (name and name <= lists.DIRECTIONS and all(_DIRECTION_WORDS.issuperset(words(one)) for one in members)):
        return {}
    return {words(one)[0] in lists.DESCENDING: one for one in members if one.lower().startswith(("asc", "desc"))}


def _sort_field(resource: Resource) -> Field | None:
    for field in parameters(resource):
        name = {*name_of(field.pointer[1:])}
        is_text = "string" in field.schema.main.types
        if name & lists.SORTING and name <= lists.SORT_FIELDS and is_text and not _directions(field):
            return field
    return None


def _default_order(resource: Resource) -> list[_Order]:
    said = lists.SAYS_DEFAULT_ORDER.search(f"{resource.operation.summary}. {resource.operation.description}")
    return [_Order({}, _CREATED, said[1].lower() == "newest")] if said else []


def _orders(resource: Resource, columns: list[Words]) -> Iterator[_Order]:
    """`columns` are tried where the parameter has no enum."""
    yield from _default_order(resource)
    if not (field := _sort_field(resource)):
        return
    direction = next((other for other in parameters(resource) if _directions(other)), None)
    members, said = _members(field), field.description
    named = members or [
        token for token in dict.fromkeys(re.findall(r"\w+", said)) if _plain(words(token)) in map(_plain, columns)
    ]
    if not members and lists.SAYS_MINUS.search(said):
        named += [f"-{token}" for token in named]
    for value in named:
        name = words(value)
        by = _plain(tuple(word for word in name if word not in _DIRECTION_WORDS)) or _CREATED
        # A word of a description may be no value of the parameter.
        is_sure = bool(members) or bool(
            re.search(rf"""["'`]-?{re.escape(value.lstrip("-"))}["'`]|[,:] {re.escape(value.lstrip("-"))}\b""", said)
        )
        if value.startswith("-") or _DIRECTION_WORDS.intersection(name):
            yield _Order({field: value}, by, value.startswith("-") or not lists.DESCENDING.isdisjoint(name), is_sure)
        elif direction:
            for descending, word in _directions(direction).items():
                yield _Order({field: value, direction: word}, by, descending, is_sure)
        else:
            yield _Order({field: value}, by, False if f"-{value}" in named else None, is_sure)
    for name in () if named else columns:
        yield _Order({field: "_".join(name)}, _plain(name), None, is_documented=False)
