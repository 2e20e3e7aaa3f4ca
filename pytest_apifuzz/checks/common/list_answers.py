"""Finding the items in a list's answer, our own among them, and the way to the next page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_apifuzz import Played, Rows, Unavailable, Unique
from pytest_apifuzz.checks.common.places import Pointer, name_of
from pytest_apifuzz.lexicon import ISSUED_KEYS, lists, words

NEXT_IN_HEADER = r'<([^>]*)>\s*;[^,<]*\brel="?next'


def _lists_in(page: Played) -> dict[Pointer, int]:
    """The outermost lists, each with the number of single values in it."""
    sizes: dict[Pointer, int] = {}
    for at in page.shown if page.succeeded else ():
        depth = next((depth for depth, key in enumerate(at) if isinstance(key, int)), None)
        if depth is not None and name_of(at[:depth][-1:]) != words("links"):
            sizes[at[:depth]] = sizes.get(at[:depth], 0) + 1
    return sizes


def has_two_lists(page: Played) -> bool:
    return len(_lists_in(page)) > 1


def rows_of(page: Played, longer: Played | None) -> Rows:
    """The list that grows with the page, or else the fullest. Until we know our own items, an item is its id."""
    sizes = _lists_in(page)
    growing = [at for at in sizes if longer and _lists_in(longer).get(at, 0) > sizes[at]]
    if not sizes or (longer and not growing):
        raise Unavailable
    place = max(growing or sizes, key=sizes.__getitem__)
    return Rows(place, ("id",) if (*place, 0, "id") in page.shown else ())


def no_more_place(page: Played) -> Pointer | None:
    """Where it says that it is the last."""
    return next((at for at, leaf in beside_items(page) if leaf is False and name_of(at[-1:]) in lists.HAS_MORE), None)


def ways_to_recognise(rows: Rows, create: Played, pages: Sequence[Played]) -> Iterator[Rows]:
    """Each way to recognise the create's item: by the id in its answer, or by a unique value that it sent."""
    depth = len(rows.at)
    listed = [(at[depth + 1 :], leaf) for page in pages for at, leaf in page.shown.items() if at[:depth] == rows.at]
    issued = [at for at in create.shown if at and len(at) < 3 and ISSUED_KEYS.intersection(name_of(at[-1:])[-1:])]
    for made in sorted(issued, key=lambda at: (len(name_of(at[-1:])), len(at))):
        places = (at for at, leaf in listed if at[-1:] == made[-1:] and len(at) < 3 and leaf == create.at(made))
        if create.at(made) not in create.given.values() or made[-1] == "id":
            yield from (Rows(rows.at, place, made) for place in sorted(places, key=len)[:1])
    for made, value in create.given.items():
        if made[0] == "body" and isinstance(create.case.get(made), Unique):
            yield from (Rows(rows.at, at, made[1:], sent=True) for at, leaf in listed if leaf == value)


def own_key(rows: Rows, create: Played) -> Any:
    return create.sent.get(("body", *rows.made)) if rows.sent else create.at(tuple(rows.made))


def beside_items(page: Played) -> list[tuple[Pointer, Any]]:
    return [(at, leaf) for at, leaf in page.shown.items() if not any(isinstance(key, int) for key in at)]


def forward_places(page: Played) -> list[Pointer | str]:
    places: list[Pointer | str] = [at for at, _ in beside_items(page)]
    places += [name for name, _ in page.response.headers]
    names = {place: set(name_of(place if isinstance(place, tuple) else (place,))) for place in places}
    found = [at for at, name in names.items() if name & (lists.FORWARDS | {"cursor"}) and not name & lists.BACKWARDS]
    return sorted(found, key=lambda at: "next" not in names[at])


def value_in(page: Played, at: Pointer | str) -> Any:
    if at == "Link":
        return (found := re.search(NEXT_IN_HEADER, page.response.header(at) or "")) and found[1]
    return page.response.header(at) if isinstance(at, str) else page.shown.get(at)
