"""Whether the order of a list's items is part of its behaviour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_apifuzz.baseline.runs import ScenarioRun, id_of, inputs_of, name_at, steady_leaves
from pytest_apifuzz.lexicon import is_date, lists, words
from pytest_apifuzz.model.case import Pointer, dig, leaves
from pytest_apifuzz.scenario.model import Exchange

_FEWEST_ITEMS = 3


def in_steady_order(items: Sequence[Any], run: ScenarioRun) -> list[Any]:
    """The same order in each run, whichever the server chose."""
    names = {str(value): name for name, value in run.variables.items() if str(value)[:40] in run.marks}

    def key(item: Any) -> tuple[object, ...]:
        text, own_id = repr(item), id_of(item)
        named = sorted(name for value, name in names.items() if value in text)
        texts = sorted(
            repr(pair) for pair in steady_leaves(item) if not any(mark in str(pair[1]) for mark in run.marks)
        )
        return named, str(own_id[1]).zfill(20) if own_id and isinstance(own_id[1], int) else "", texts

    return sorted(items, key=key)


def is_order_promised(exchange: Exchange, description: str, runs: Sequence[Sequence[Any]]) -> bool:
    """The request or the document must ask for an order, and no two items may tie in it."""
    if len(runs[0]) < _FEWEST_ITEMS:
        return False
    asked = [(name, words(str(value))) for name, value in inputs_of(exchange)]
    said = {word for name, value in asked if not lists.DIRECTIONS.isdisjoint(name) for word in value}
    places = [at for at, _ in leaves(runs[0][0]) if at and 0 not in at]
    if field := said - lists.ASCENDING - lists.DESCENDING:
        named = [at for at in places if field <= set(name_at(at)) or set(name_at(at) or "?") == field]
        return bool(named) and _is_sorted_by(min(named, key=lambda at: (len(at), len(name_at(at)))), runs)
    if not said and not lists.SAYS_DEFAULT_ORDER.search(description):
        return False
    times = [at for at in places if is_date(dig(runs[0][0], at)) and words("created")[0] in name_at(at)]
    ids = [(id_of(item) or ("", ""))[1] for item in runs[0]]
    # Items that were made in one second may tie, unless their ids show that the newest still comes first.
    is_newest_first = all(type(key) is int for key in ids) and ids == sorted(ids, reverse=True)
    return is_newest_first or all(_decides(at, runs) for at in times)


def _is_sorted_by(place: Pointer, runs: Sequence[Sequence[Any]]) -> bool:
    """A server may ignore an order that it does not know."""

    def rank(value: Any) -> tuple[float, str]:
        try:
            return float(value), ""
        except (TypeError, ValueError):
            return 0, str(value).lower()

    columns = [[rank(dig(item, place)) for item in items] for items in runs]
    return _decides(place, runs) and all(sorted(column) in (column, column[::-1]) for column in columns)


def _decides(place: Pointer, runs: Sequence[Sequence[Any]]) -> bool:
    columns = [[dig(item, place) for item in items] for items in runs]
    if any(len({*map(repr, column)}) < len(column) for column in columns):
        return False
    if isinstance(columns[0][0], str) and not is_date(columns[0][0]):  # Random texts may agree by chance.
        return len({tuple(str(value)[:1] for value in column) for column in columns}) == 1
    return True
