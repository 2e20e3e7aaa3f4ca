"""The reads that show what a write stored: singly, or in a list that may be longer than one page."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from pytest_apifuzz.engine.reach import Reacher
from pytest_apifuzz.engine.server.older import records_in
from pytest_apifuzz.knowledge.addressing import kind_of, name_place, subject, whole_subject
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.paging import next_query
from pytest_apifuzz.knowledge.variations import same_as, with_long_page
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import SEARCHES
from pytest_apifuzz.model.case import Case, Pointer
from pytest_apifuzz.model.refs import Played, substitute
from pytest_apifuzz.scenario.model import Unique

_MOST_PAGES = 15


class Reads:
    def __init__(
        self, memory: Memory, reacher: Reacher, send: Callable[[Case], Played | None], *, hurried: bool
    ) -> None:
        self._memory, self._send, self._hurried = memory, send, hurried
        self.reach, self._prepared = reacher.reach, reacher.prepared

    def reader(self, write: Case, *, listing: bool = False) -> Case | None:
        """A read of what a create or an update stored, to be sent after it."""
        updated = whole_subject(write)
        creator = updated if updated and (write.operation.method != "POST" or not write.operation.path_names) else write
        read = self._memory.listing(creator) if listing else self._memory.about(creator, "GET")
        read = read or self._keyless_read(creator, listing=listing)
        return read and replace(self._prepared(read), after=tuple(dict.fromkeys((creator, write))))

    def long_list(self, create: Case) -> Case | None:
        """A read of a long page of the list that a create adds to."""
        listing = self.reader(create, listing=True)
        return listing and with_long_page(listing)

    def showing(self, create: Case, *, exactly: bool = False) -> Callable[[Case], list[Case]]:
        """For any create like this one, reads of its list of which one shows it. If `exactly`, the last does."""
        first, name = self.long_list(create), name_place(create)
        reads = [first] if first else []
        played = first and name and not self._hurried and self._send(first)
        if first and name and played and not _shows(played, create, name):
            searches = () if exactly else self._searches(first, create, name)
            reads = list(islice(searches, 1)) or self._pages(played, create, name, spare=not exactly) or reads
        return lambda other: [substitute(read, {create: other}).copy() for read in reads]

    def _keyless_read(self, creator: Case, *, listing: bool) -> Case | None:
        """One such as `GET /notes.get?id=1` or `POST /listNotes`."""
        maker, memory = creator.operation, self._memory
        if maker.path_names or not kind_of(maker) or not memory.routes.may_create(maker):
            return None
        for operation in memory.keyless_questions(kind_of(maker)):
            if self.reach(operation):
                recipe = memory.recipes[operation][0]
                made = subject(recipe)
                if listing and not made and _is_list(memory.successes[operation].response.json):
                    return recipe
                if not listing and made and made.operation is maker and whole_subject(recipe):
                    return substitute(recipe, {made: creator})
        return None

    def _searches(self, listing: Case, create: Case, name: Pointer) -> Iterator[Case]:
        for parameter in listing.operation.inputs.parameters:
            place, said = (parameter.location, parameter.name), words(parameter.name)
            if place[0] == "query" and (said == words(str(name[-1])) or (said and SEARCHES.issuperset(said))):
                search = listing.set(place, same_as(create, name))
                found, idle = self._send(search), self._send(listing.set(place, Unique()))
                # An answer that repeats the question would seem to show anything.
                if found and idle and _shows(found, create, name) and idle.sent.get(place) not in idle.response.text:
                    yield search

    def _pages(self, first: Played, create: Case, name: Pointer, *, spare: bool) -> list[Case]:
        """All up to the one that shows it, and maybe one more: when we look again, the list may have moved."""
        cases, later = [first.case], self._later_pages(first)
        for page in islice(later, _MOST_PAGES):
            cases.append(page.case)
            if _shows(page, create, name):
                return cases + [following.case for following in islice(later, int(spare))]
        return []

    def _later_pages(self, page: Played) -> Iterator[Played]:
        seen = 0
        while items := records_in(page.response.json, depth=10):
            seen += len(items)
            query = page.case.values.get("query", {})
            following = {**query, **next_query(page, seen)}
            played = following != query and self._send(page.case.set(("query",), following))
            if not played or not played.succeeded:
                return
            yield (page := played)


def _shows(listing: Played, create: Case, name: Pointer) -> bool:
    return listing.item_with(listing.needs[create].sent.get(name)) is not None


def _is_list(answer: Any) -> bool:
    return isinstance(answer, list) or (isinstance(answer, dict) and any(map(_is_list, answer.values())))
