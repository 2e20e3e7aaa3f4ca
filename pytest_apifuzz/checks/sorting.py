from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

from pytest_apifuzz import (
    Accepted,
    Case,
    Differs,
    Field,
    Plan,
    Relation,
    Resource,
    Same,
    SameItems,
    Trial,
    Unavailable,
    Unsorted,
)
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, parameters
from pytest_apifuzz.checks.common.places import name_of
from pytest_apifuzz.checks.common.sample import Column, Sample
from pytest_apifuzz.lexicon import Words, lists, words
from pytest_apifuzz.lexicon.fields import OF_WRITES

_MOST_ORDERS = 24
_CREATED = words("created")
_DIRECTION_WORDS = lists.ASCENDING | lists.DESCENDING


class _Order(NamedTuple):
    values: dict[Field, Any]
    by: Words
    descending: bool | None
    """None if the document does not say, so that either direction is right."""
    is_documented: bool = True
    is_by_age: bool = False
    """It says only "newest" or "oldest"."""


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
        fields = resource.fields(resource.item().create())
        wanted = {order.by for order in _orders(resource, [field.name for field in fields])}
        with resource.trial() as trial:
            sample = Sample(resource, trial, lambda name: _plain(name) in wanted)
            columns = {_plain(column.name): column for column in sample.columns if _is_sortable(column)}
            names = [str(column.place[-1]) for column in columns.values()]
            # "Newest" may go by a date of the item's own.
            has_own_time = any(
                column.kind == "time" and not OF_WRITES.intersection(column.name) for column in sample.columns
            )
            orders = [order for order in _orders(resource, names) if order.by in columns]
            for order in [order for order in orders if not (has_own_time and order.is_by_age)][:_MOST_ORDERS]:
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

    def unsorted(creates: Sequence[Case], descending: bool) -> Relation:
        return Unsorted(pages.rows, walk.pages, creates, column.place, descending)

    if not order.is_documented:
        # A server may pass over what the document does not name, and keep to an order of its own.
        places = [
            pages.items(*walk.pages).index(item) for create in sample.creates if (item := pages.item_of(create, walk))
        ]
        is_unmoved = trial.holds(SameItems(pages.rows, walk.pages, pages.whole.pages))
        is_by_age = places in (sorted(places), sorted(places, reverse=True))
        if is_unmoved or is_by_age or (order.descending and trial.holds(unsorted(sample.creates, False))):
            return []
    directions = (False, True) if order.descending is None else (order.descending,)
    direction = {None: "", False: "ascending ", True: "descending "}[order.descending]
    name = f'"{".".join(map(str, column.place))}"'
    for creates in combinations(sample.creates, 1 + len(directions)):
        if trial.holds(bug_if := all_of(unsorted(creates, each) for each in directions)):
            return [_plan(order, [*creates, *walk.pages], bug_if, f"the items are not in {direction}order of {name}")]
    if not (pages.size and column.is_ours):
        return []
    long, again = walk.pages[0], walk.pages[0].copy()
    trial.send(small := pages.first(request, SMALL_PAGE, next(iter(pages.ways), None)))
    # Values are compared, since items with equal ones may come in any order.
    first, second = ((*pages.rows.at, index, *column.place) for index in range(SMALL_PAGE))
    if len(pages.items(small)) < SMALL_PAGE or not trial.holds(
        differs := Differs(long, small, first) | Differs(long, small, second)
    ):
        return []
    bug_if = all_of([*map(Accepted, sample.creates), differs, Same(long, again, first), Same(long, again, second)])
    return [_plan(order, [*sample.creates, long, small, again], bug_if, f"a page is cut before it is sorted by {name}")]


def _plan(order: _Order, steps: list[Case], bug_if: Relation, summary: str) -> Plan:
    asked = " and ".join(f"{field.label} is {value}" for field, value in order.values.items())
    field = next((field.spelt for field in order.values), None)
    return Plan(steps, bug_if=bug_if, summary=f"{summary} when {asked}" if asked else summary, field=field)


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
    """Beside a parameter for the order, the description may be about that."""
    said = lists.SAYS_DEFAULT_ORDER.search(f"{resource.operation.summary}. {resource.operation.description}")
    names = {word for field in parameters(resource) for word in words(field.name)}
    can_be_changed = names & (lists.DIRECTIONS | _DIRECTION_WORDS | {*words("reverse")})
    return [_Order({}, _CREATED, said[1].lower() == "newest", is_by_age=True)] if said and not can_be_changed else []


def _orders(resource: Resource, names: list[str]) -> Iterator[_Order]:
    """`names` are those of the items' fields, which are tried where the parameter has no enum."""
    yield from _default_order(resource)
    if not (field := _sort_field(resource)):
        return
    direction = next((other for other in parameters(resource) if _directions(other)), None)
    values = dict.fromkeys(_members(field), True) or _guessed_values(field, names, has_direction=bool(direction))
    for value, is_sure in values.items():
        name = words(value)
        by = _plain(tuple(word for word in name if word not in _DIRECTION_WORDS))
        if value.startswith("-") or _DIRECTION_WORDS.intersection(name):
            descending = value.startswith("-") or not lists.DESCENDING.isdisjoint(name)
            yield _Order({field: value}, by or _CREATED, descending, is_sure, is_by_age=not by)
        elif direction:
            for descending, word in _directions(direction).items():
                yield _Order({field: value, direction: word}, by, descending, is_sure)
        else:
            yield _Order({field: value}, by, False if values.get(f"-{value}") else None, is_sure)


def _guessed_values(field: Field, names: list[str], *, has_direction: bool) -> dict[str, bool]:
    """Each with whether the description promises it: it quotes or lists the field, and says how to turn it round."""
    said, values = field.description, {}
    suffix = lists.SAYS_SUFFIX.search(said)
    for name in names:
        is_named = bool(re.search(rf"""(["'`]-?|[,:] ){re.escape(name)}\b""", said))
        values[name] = is_named
        if suffix:
            values[f"{name}{suffix[1] or suffix[2]}desc"] = is_named
        elif not has_direction:
            values[f"-{name}"] = is_named and bool(lists.SAYS_MINUS.search(said))
    return values
