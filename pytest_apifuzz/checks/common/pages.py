"""Going from page to page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from pytest_apifuzz import (
    Accepted,
    Case,
    Exceeds,
    Field,
    Lists,
    Matches,
    Plan,
    Played,
    Relation,
    Resource,
    SameItems,
    Shows,
    Trial,
    Unavailable,
)
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.list_answers import (
    NEXT_IN_HEADER,
    beside_items,
    forward_places,
    has_two_lists,
    no_more_place,
    own_key,
    rows_of,
    value_in,
    ways_to_recognise,
)
from pytest_apifuzz.checks.common.places import Pointer, name_of
from pytest_apifuzz.lexicon import lists, words

SMALL_PAGE = 2
_LONG_PAGE, _MOST_PAGES = 100, 10


@dataclass(frozen=True)
class Way:
    """One way to ask for the next page."""

    kind: Literal["link", "cursor", "last item", "number", "offset"]
    field: Field | None = None
    at: Pointer | str = ()
    """Where an answer has the link or the cursor: in its JSON, or in the header of that name."""
    origin: int = 0


@dataclass(frozen=True)
class Walk:
    pages: list[Case]
    end: Relation | None = None
    """What shows that these are all the pages. None if there may be more."""
    beyond: tuple[Case, ...] = ()
    """The page after the last, if it had to be asked for."""

    @property
    def steps(self) -> list[Case]:
        return [*self.pages, *self.beyond]


class Pages:
    """The list under test, after `creates` have added to it. Raises `Unavailable` if it shows no items."""

    def __init__(self, resource: Resource, trial: Trial, creates: Sequence[Case]) -> None:
        self._resource, self._trial, self._creates = resource, trial, creates
        self.request = bare_request(resource, creates)
        self.size = _size_field(resource, creates)
        self._longest = 0
        self.ways: list[Way] = []
        self.small = trial.send(*creates, self.first(self.request, SMALL_PAGE))
        longer = (
            trial.send(self.first(self.request, 2 * SMALL_PAGE)) if self.size and has_two_lists(self.small) else None
        )
        self.rows = rows_of(self.small, longer)
        self.ways = list(self._ways())
        self.long_size = _long_size(self.size) if self.size else None
        self.whole = self.walk(self.request, self.long_size)
        shown = [self.small, *(trial[page] for page in self.whole.pages)]
        keyed = next((rows for create in creates for rows in ways_to_recognise(self.rows, trial[create], shown)), None)
        keys = {str(own_key(keyed, trial[create])) for create in creates} if keyed else set()
        self.knows_ours = bool(keys) and len(keys) == len(creates)
        self.rows = keyed if keyed and self.knows_ours else self.rows

    def items(self, *pages: Case) -> list[Any]:
        found = (self._trial[page].at(tuple(self.rows.at)) for page in pages)
        return [item for items in found if isinstance(items, list) for item in items]

    def shown(self, walk: Walk) -> set[int]:
        """Which of the creates the pages show, by their index."""
        listed = (self._trial.holds(Lists(self.rows, walk.pages, create)) for create in self._creates)
        return {index for index, is_listed in enumerate(listed) if is_listed}

    def item_of(self, create: Case, walk: Walk | None = None) -> Any:
        """What the pages show of it, by default those of the whole list. None if they lack it."""
        key, place = str(own_key(self.rows, self._trial[create])), tuple(self.rows.key)
        for page in map(self._trial.__getitem__, (walk or self.whole).pages):
            for number, item in enumerate(self.items(page.case)):
                if str(page.at((*self.rows.at, number, *place))) == key:
                    return item
        return None

    def first(self, request: Case, size: int | None, way: Way | None = None) -> Case:
        request = self.size.put(request, size) if self.size and size else request.copy()
        # Some servers heed the size only if they are told the page too.
        counted = [way] if way and way.kind != "link" else self.ways
        way = next((way for way in counted if way.kind in ("number", "offset")), None)
        return way.field.put(request, way.origin) if way and way.field else request

    def walk(self, request: Case, size: int | None, way: Way | None = None, most: int = _MOST_PAGES) -> Walk:
        """Raises `Unavailable` if the first page is refused."""
        way, is_long = way or next(iter(self.ways), None), size == self.long_size
        pages = [start := self.first(request, size, way)]
        if not self._trial.send(start).succeeded:
            raise Unavailable
        while True:
            last, count = pages[-1], len(self.items(pages[-1]))
            if is_long and count < self._longest and not (way and way.kind in ("link", "cursor")):
                return Walk(pages, ~Exceeds(self.rows, [last], self._longest - 1))
            self._longest = max(self._longest, count) if is_long else self._longest
            if way is None:
                # A server that cuts a list short does so at a round number.
                return Walk(pages, ~Exceeds(self.rows, [last], count) if count % 5 and count % 8 else None)
            # A long page may have been cut to the server's own size.
            seen = len(self.items(*pages)) if is_long or not size else size * len(pages)
            following = self.following(start, last, way, len(pages), seen)
            if following is None:
                return Walk(pages, self._says_last(last, way))
            if len(pages) == most:
                return Walk(pages)
            answer = self._trial.send(following, watch=way.kind not in ("number", "offset"))
            is_past_the_end = answer.response.status in (400, 404, 416) and way.kind in ("number", "offset")
            if is_past_the_end or (answer.succeeded and not self.items(following) and way.kind != "cursor"):
                return Walk(pages, ~Exceeds(self.rows, [following], 0), (following,))
            # Some servers give the last page for any later one.
            same = SameItems(self.rows, [last], [following])
            if way.kind == "number" and (is_long or pages[1:]) and self._trial.holds(same):
                return Walk(pages, same, (following,))
            if not answer.succeeded or (way.kind == "cursor" and not (count or self.items(following))):
                return Walk(pages)
            pages.append(following)

    def following(self, start: Case, last: Case, way: Way, pages: int, items: int) -> Case | None:
        """The page after so many pages and items. None if the last one says that there is none."""
        answer, count = self._trial[last], len(self.items(last))
        if no_more_place(answer):
            return None
        if way.field and way.kind in ("number", "offset"):
            return way.field.put(start, way.origin + (pages if way.kind == "number" else items))
        at = (*self.rows.at, count - 1, "id") if way.kind == "last item" else way.at
        value = value_in(answer, at) if count or way.kind != "last item" else None
        if not value:
            return None
        given = self._resource.shown_by(last, at, NEXT_IN_HEADER if at == "Link" else None)
        if way.field:
            return way.field.put(start, given)
        return self._resource.follow(given, str(value)).sent_as(start.identity)

    def _says_last(self, page: Case, way: Way) -> Relation:
        if place := no_more_place(self._trial[page]):
            return Shows(page, place, False)
        if isinstance(way.at, str):
            return ~Matches(page, (), NEXT_IN_HEADER if way.at == "Link" else ".", way.at)
        return ~Matches(page, way.at, ".") if way.at else ~Exceeds(self.rows, [page], 0)

    def _ways(self) -> Iterator[Way]:
        places: list[Pointer | str] = ["Link", *forward_places(self.small)]
        given = [(at, value) for at in places if (value := value_in(self.small, at))]
        links = [(at, value) for at, value in given if re.match(r"https?://|/.*\?", str(value))]
        cursors = [at for at, value in given if (at, value) not in links and at != "Link" and value is not True]
        # A place for a cursor that is empty on a full page may be the fault.
        blank: list[Pointer | str] = [
            at for at in places[1:] if isinstance(at, tuple) and lists.OF_NEXT_PAGES.issuperset(name_of(at))
        ]
        cursors = cursors if given else blank[:1]
        own = self.small.exchange.request
        for at, link in links[:1]:
            # A proxy in front of the server may strip a prefix that its links have.
            path = urlsplit(str(link)).path
            with suppress(Unavailable):
                if path.endswith(own.path) and path != urlsplit(own.url).path:
                    break
                self._resource.follow(self._resource.shown_by(self.small.case, at), str(link))
                yield Way("link", at=at)
        for field in parameters(self._resource):
            name, is_number = name_of(field.pointer[1:]), "integer" in field.schema.main.types
            if name in lists.PAGE_NUMBERS and (is_number or not cursors):
                yield from self._counted(Way("number", field))
            elif name in lists.OFFSETS | (lists.MAYBE_OFFSETS if self.size else frozenset()) and is_number:
                yield from self._counted(
                    Way("number" if lists.SAYS_PAGE_NUMBER.search(field.description) else "offset", field)
                )
            elif cursors and (lists.CURSORS.intersection(name) or name in lists.PAGE_NUMBERS | lists.OFFSETS):
                if field.schema.accepts(value_in(self.small, cursors[0]) or "a") and (
                    given or lists.CURSORS.intersection(name)
                ):
                    yield Way("cursor", field, cursors[0])
            elif name in lists.AFTER_AN_ITEM and self.rows.key == ("id",):
                yield Way("last item", field)

    def _counted(self, way: Way) -> Iterator[Way]:
        """With the number of its first page or item, which is 1 if that gives what no number gives."""
        assert way.field
        flat, name = way.field.schema.main.flat, name_of(way.field.pointer[1:])
        if 1 in (flat.get("default"), flat.get("minimum")) and flat.get("default") != 0:
            yield replace(way, origin=1)
        elif (way.kind == "offset" and name in lists.SURE_OFFSETS) or lists.SAYS_FROM_ZERO.search(
            way.field.description
        ):
            yield way
        elif (one := self._trial.send(way.field.put(self.small.case, 1))).succeeded:
            is_first = self._first_key(one) == self._first_key(self.small) or "1-based" in way.field.description
            # A name such as `start` may stand for something else, and then moves nothing.
            two = self._trial.send(way.field.put(self.small.case, 2)) if is_first and way.kind == "offset" else None
            if not two or (two.succeeded and self._first_key(two) != self._first_key(one)):
                yield replace(way, origin=int(is_first))

    def _first_key(self, page: Played) -> Any:
        """Without an id, its single values have to do, since a list within an item may come in any order."""
        first = page.at((*self.rows.at, 0, *self.rows.key))
        return [it for it in first.values() if not isinstance(it, dict | list)] if isinstance(first, dict) else first


def list_plan(creates: Sequence[Case], reads: Sequence[Case], bug_if: Relation, summary: str, field: str = "") -> Plan:
    """The relation names the creates, since a replay on an empty server needs them."""
    relation = all_of([*map(Accepted, creates), bug_if])
    return Plan([*creates, *reads], bug_if=relation, summary=summary, field=field or None, settle=True)


def parameters(resource: Resource) -> list[Field]:
    """The single values that a list takes, in its query or, for a search by POST, in its body."""
    fields = resource.inputs(resource.request(), "query", "body")
    return [field for field in fields if not {"object", "array"} & {*field.schema.main.types} and field.pointer[1:]]


def is_paged(resource: Resource) -> bool:
    """By its parameters, or by a place for the next page in its answer."""
    names = [name_of(field.pointer[1:]) for field in parameters(resource)]
    answer = resource.success(resource.operation)
    has_next = any("next" in name_of(at) for at, _ in beside_items(answer)) or bool(value_in(answer, "Link"))
    return has_next or any(name in lists.PAGING for name in names)


def bare_request(resource: Resource, creates: Sequence[Case]) -> Case:
    """Without the create that goes before it to give it an item."""
    request, makers = resource.request(), {create.operation for create in creates}
    return replace(request, after=tuple(step for step in request.after if step.operation not in makers))


def _size_field(resource: Resource, creates: Sequence[Case]) -> Field | None:
    """`size` and `count` may also be filters, if the items have such a field."""
    own = {words(field.name) for create in creates[:1] for field in resource.fields(create)} - lists.SURE_PAGE_SIZES
    sizes = (field for field in parameters(resource) if name_of(field.pointer[1:]) in lists.PAGE_SIZES - own)
    return next((field for field in sizes if all(map(field.schema.accepts, (SMALL_PAGE, 2 * SMALL_PAGE)))), None)


def _long_size(size: Field) -> int:
    most = size.schema.main.flat.get("maximum", _LONG_PAGE)
    sizes = (int(min(most, 5 * _LONG_PAGE)), _LONG_PAGE, 50, 20, 10)
    return next((number for number in sizes if size.schema.accepts(number)), 2 * SMALL_PAGE)
