"""A few items for a list, with values chosen so that the right answer to a filter or an order is known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_apifuzz import Case, Field, Resource, Trial, Unavailable, Unique
from pytest_apifuzz.checks.common.pages import Pages
from pytest_apifuzz.checks.common.places import Pointer, is_as_sent, name_of, record_place, values_in
from pytest_apifuzz.lexicon import ISSUED_KEYS, Words, is_date, is_time

_RANKS = ((1, 3, 0, 2), (2, 1, 0, 3), (1, 0, 2, 3))
"""For one field each. None follows the order of creation, and no two split the items into the same halves."""
_NUMBERS = (2, 9, 10, 100)
"""As text, they have another order."""
_MOST_FIELDS, _MOST_TRIED_ALONE = 8, 4
Kind = Literal["number", "time", "text", "choice", "flag", "key"]


@dataclass(frozen=True)
class Column:
    """One field of the items."""

    name: Words
    place: Pointer
    kind: Kind
    values: list[Any]
    """As the server shows them, one for each create."""
    given: list[Any] | None
    """The same, for use in a request. None if a replay could not know them."""
    is_ours: bool
    """We chose them, so they are in the same order in a replay."""


class Sample:
    """`wanted` picks the fields in which the items differ. Raises `Unavailable` if the list does not show them."""

    def __init__(self, resource: Resource, trial: Trial, wanted: Callable[[Words], bool]) -> None:
        self._resource, self._trial, self._template = resource, trial, resource.item().create()
        fields = [field for field in resource.inputs(self._template, "body") if wanted(name_of(field.pointer[1:]))]
        series = [(field, values) for field in fields if (values := self._series(field))][:_MOST_FIELDS]
        self._varied, self.creates = self._accepted(series)
        self.pages = Pages(resource, trial, self.creates)
        if not self.pages.knows_ours:
            raise Unavailable
        self.visible = self.pages.shown(self.pages.whole)
        self.columns = list(self._columns())

    def _accepted(self, series: list[tuple[Field, list[Any]]]) -> tuple[list[Field], list[Case]]:
        """A rule of the server's may refuse some values. Then the first field that it lets us vary has to do."""
        for group in (series, *([one] for one in series[:_MOST_TRIED_ALONE] if series[1:]), []):
            creates = [self._template.copy() for _ in _RANKS[0]]
            for number, (field, values) in enumerate(group):
                ranks = _RANKS[number % len(_RANKS)]
                creates = [field.put(one, values[rank % len(values)]) for one, rank in zip(creates, ranks, strict=True)]
            if all(self._trial.send(create).succeeded for create in creates):
                return [field for field, _ in group], creates
        raise Unavailable

    def _series(self, field: Field) -> list[Any]:
        """Valid values, from the lowest up."""
        schema, now = field.schema.main, self._template.get(field.pointer)
        if field.pointer in self._resource.named_in(self._template):
            return [now, replace(now, case=now.case.copy())]
        is_key = ISSUED_KEYS.intersection(name_of(field.pointer[1:])[-1:])
        if is_key or field not in self._resource.fields(self._template):
            return []
        if "enum" in schema.flat or "boolean" in schema.types:
            members = [member for member in schema.flat.get("enum", (False, True)) if member is not None][:4]
            return members if members[1:] else []
        options: list[list[Any]] = []
        if {"integer", "number"} & {*schema.types}:
            least = int(schema.flat.get("minimum") or schema.flat.get("exclusiveMinimum") or 0)
            options = [
                [*_NUMBERS],
                [least + step for step in (1, 2, 3, 4)],
                [least + step / 5 for step in (1, 2, 3, 4)],
            ]
        elif is_date(now) or schema.flat.get("format") in ("date", "date-time"):
            clock = now[10:] if is_date(now) else "T10:00:00Z" * (schema.flat["format"] == "date-time")
            year = int(now[:4]) if is_date(now) else 2024
            options = [[f"{year}-{month:02}-15{clock}" for month in (1, 4, 7, 10)]]
        elif schema.flat.get("format") == "decimal":
            options = [[f"{number}.00" for number in _NUMBERS]]
        elif "string" in schema.types and (unique := field.unique()):
            lettered = [replace(unique, prefix=letter, length=unique.length - 1) for letter in "bgmt"]
            return lettered if unique.alphabet == "a-z" and not unique.prefix and unique.kind == "text" else [unique]
        return next((values for values in options if all(map(field.schema.accepts, values))), [])

    def _columns(self) -> Iterator[Column]:
        answers = [self._trial[create] for create in self.creates]
        # The list may hide some of them, such as the archived ones.
        records = [
            values_in(self.pages.item_of(made.case) or made.at(record_place(made.response.json))) for made in answers
        ]
        for place in records[min(self.visible, default=0)]:
            name, values = name_of(place), [record.get(place) for record in records]
            if None in values or len(place) > 3 or any(key for key in place if isinstance(key, int)):
                continue
            field = next((field for field in self._varied if name_of(field.pointer[1:]) == name), None)
            sent = [made.sent.get(field.pointer) for made in answers] if field else []
            if field and all(map(is_as_sent, sent, values)):
                given = [self._resource.sent_by(create, field.pointer) for create in self.creates]
                symbol = self.creates[0].get(field.pointer)
                is_ours = not isinstance(symbol, Unique) or len(symbol.prefix) == 1
                yield Column(name, place, _kind(name, values[0], field), values, given, is_ours)
            elif (kind := _kind(name, values[0], None)) == "key":
                place_in_answer = (*record_place(answers[0].response.json), *place)
                if [made.at(place_in_answer) for made in answers] == values:
                    given = [self._resource.shown_by(create, place_in_answer) for create in self.creates]
                    yield Column(name, place, kind, values, given, is_ours=False)
            elif kind in ("flag", "text") and len({*values}) == 1:
                yield Column(name, place, "flag" if kind == "flag" else "choice", values, values, is_ours=False)
            elif kind in ("time", "number"):
                yield Column(name, place, kind, values, None, is_ours=False)


def _kind(name: Words, value: Any, field: Field | None) -> Kind:
    if isinstance(value, bool):
        return "flag"
    if field and "enum" in field.schema.main.flat:
        return "choice"
    if ISSUED_KEYS.intersection(name[-1:]):
        return "key"
    if is_date(value) or is_time(value):
        return "time"
    is_decimal = field and (
        {"integer", "number"} & {*field.schema.main.types} or field.schema.main.flat.get("format") == "decimal"
    )
    return "number" if is_decimal or not isinstance(value, str) else "text"
