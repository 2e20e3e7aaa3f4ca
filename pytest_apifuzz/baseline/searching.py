"""Finding the scenarios that show how a list or a search behaves, over items that they make."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

from pytest_apifuzz.baseline.collecting import Collector, some
from pytest_apifuzz.baseline.model import Trait
from pytest_apifuzz.baseline.runs import longest_list
from pytest_apifuzz.baseline.variants import OPERATORS
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, Pages, bare_request, is_paged
from pytest_apifuzz.checks.common.sample import Column, Sample
from pytest_apifuzz.engine.resource import Resource
from pytest_apifuzz.generate.fields import Field, apply, label_of
from pytest_apifuzz.generate.mutations import textual
from pytest_apifuzz.lexicon import lists, words
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import refs, substitute
from pytest_apifuzz.scenario.model import Unique

_PAGED_ITEMS, _MOST_ITEMS, _LONGEST_DEFAULT_PAGE, _MOST_SEARCHES = 5, 26, 50, 40
_MOST_AFTER_A_DELETE = 6
_WORD = "Zyxqu"
"""Part of one item's name, and of no other text on the server."""


class ListExploration:
    def __init__(self, resource: Resource, collector: Collector, nearby: Callable[[Resource], list[Resource]]) -> None:
        """`nearby` gives items for a list whose own kind of item is not known."""
        self._resource, self._collector = resource, collector
        self._one_item: Case | None = None
        items, self._columns = self._sample()
        self._items = items or nearby(resource)
        self.base = self._over([item.create() for item in self._items])
        """The smallest request, after the items were made."""
        if not collector.accepts(self.base):
            self.base, self._items, self._columns = resource.request(), [], []

    def run(self, varied: int) -> None:
        """The first so many inputs have been `varied` already, with values that know nothing of the items."""
        fields = self._resource.inputs(self.base, "path", "query", "header", "body")
        filters = [
            field
            for field in fields
            if field.pointer[0] in ("query", "body") and field.pointer[1:] and words(field.name) not in lists.PAGING
        ]
        deep = [field for field in filters if field not in fields[:varied]]
        telling = [field for field in filters if field not in deep or self._has_items_beneath(field.pointer[:2])]
        searches = (search for field in telling for search in self._searches(field, is_varied=field not in deep))
        sent = [*islice(searches, _MOST_SEARCHES)]
        for name, case in sent:
            self._collector.send(name, [case], succeeds=True)
            if self._one_item is None and self._counts(case) == 1:
                self._one_item = case if any(refs(case)) else None
        self._together(deep)
        self._narrowed(outer := [field for field in filters if not field.pointer[2:]])
        self._after_a_delete([(name, case) for name, case in sent if any(refs(case))], outer)
        self._parts_of_a_name([field for field in telling if field not in deep])
        self._beside_another_parent()
        if some(lambda: is_paged(self._resource)) == [True]:
            self._pages()
            self._default_page()

    def _sample(self) -> tuple[list[Resource], list[Column]]:
        """A few that differ in each field, so that any filter or order tells them apart."""
        resource = self._resource
        with resource.trial() as trial:
            sample = Sample(resource, trial, lambda name: True)
            return list(map(resource.item().made_by, sample.creates)), sample.columns
        return some(resource.item) + some(resource.item), []

    def _over(self, creates: Sequence[Case]) -> Case:
        return replace(bare := bare_request(self._resource, creates), after=(*bare.after, *creates))

    def _has_items_beneath(self, at: Pointer) -> bool:
        """Where an empty filter already leaves nothing, no part of it can tell the items apart."""
        played = self._collector.tried(apply(self.base, Change(at, {}, "", "", breaks_schema=False)))
        answer = played.response.json if played and played.succeeded else None
        return bool(longest_list(answer) or (type(answer) is int and answer))

    def _searches(self, field: Field, *, is_varied: bool) -> Iterator[tuple[str, Case]]:
        """With an item's value of the field that the input is named after, or else with an item's name."""
        said = {word for key in field.pointer[1:] for word in words(str(key))}
        named = [one for one in self._columns if one.given and one.name and said.issuperset(one.name)]
        column = max(named, key=lambda one: len(one.name), default=None)
        if choices := [*islice(OPERATORS["choice"](field, ABSENT), 2)]:
            yield from ((one.description, apply(self.base, one)) for one in choices if not is_varied)
        elif {"array", "object"} & {*field.schema.main.types}:
            return
        elif column and column.given and field.schema.accepts(column.values[0]):
            yield f"{field.label} is that of an item", field.put(self.base, column.given[0])
        elif field.unique() and textual(field) and not self._collector.keys.holds_one(field.pointer, is_number=False):
            for place in some(self._items[0].name) if self._items else ():
                name = self._items[0].sent_by(self._items[0].create(), place)
                yield f"{field.label} is the name of an item", field.put(self.base, name)

    def _together(self, fields: Sequence[Field]) -> None:
        """Too many to try one by one, so those of one object share a request."""
        for top in dict.fromkeys(field.pointer[:2] for field in fields):
            case = self.base
            for field in (field for field in fields if field.pointer[:2] == top):
                case = reduce(apply, islice(OPERATORS["unsent"](field, case.get(field.pointer)), 1), case)
            self._collector.send(f"each field of {label_of(top)} is sent", [case], unless_like=self.base)

    def _counts(self, case: Case) -> Any:
        """The number that it answers with, if that is all."""
        played = self._collector.tried(case)
        values = [leaf for _, leaf in leaves(played.response.json)] if played and played.succeeded else []
        return values[0] if len(values) == 1 else None

    def _narrowed(self, fields: Sequence[Field]) -> None:
        """A count tells of all the server's data, unless another filter has left only an item of ours."""
        if case := self._one_item:
            for field in fields:
                for change in islice(OPERATORS["unsent"](field, case.get(field.pointer)), 1):
                    self._collector.send(f"{field.label} is sent beside the name of an item", [apply(case, change)])

    def _after_a_delete(self, searches: Sequence[tuple[str, Case]], fields: Sequence[Field]) -> None:
        """Where a delete only marks a record, the query of each filter must leave that record out."""
        cases = {f"an item was deleted, and {name}": case for name, case in searches[:_MOST_AFTER_A_DELETE]}
        if length := self._length_of(self.base):
            cases["an item was deleted"] = self.base
            for field in fields[:_MOST_AFTER_A_DELETE]:
                for change in islice(OPERATORS["unsent"](field, self.base.get(field.pointer)), 1):
                    cases[f"an item was deleted, and {change.description}"] = apply(self.base, change)
        for deletion in some(self._items[0].delete) if self._items else ():
            # A list that still shows the item may only lag, and would lack it in a slower check.
            if not length or self._length_of(replace(self.base, after=(*self.base.after, deletion))) < length:
                for name, case in cases.items():
                    if self._collector.accepts(case):
                        self._collector.send(name, [replace(case, after=(*case.after, deletion))])

    def _length_of(self, listing: Case) -> int:
        played = self._collector.tried(listing)
        return longest_list(played.response.json) if played and played.succeeded else 0

    def _parts_of_a_name(self, fields: Sequence[Field]) -> None:
        """They tell a search from a filter, and show whether it heeds case."""
        for item in self._items[:1]:
            for place in some(item.name):
                name = (create := item.create()).get(place)
                if isinstance(name, Unique) and name.kind == "text":
                    create = create.set(
                        place, replace(name, prefix=name.prefix + _WORD, length=max(name.length - 5, 6))
                    )
                    base = self._over([create, *(other.create() for other in self._items[1:2])])
                    for field in (one for one in fields if textual(one) and one.schema.accepts(_WORD)):
                        played = self._collector.tried(exact := field.put(base, _WORD))
                        if played and played.succeeded and longest_list(played.response.json) == 1:
                            self._collector.keep(f"{field.label} is part of an item's name", played.chain())
                            shouted = field.put(exact, _WORD.upper())
                            self._collector.send(f"{field.label} is part of an item's name, in capitals", [shouted])

    def _beside_another_parent(self) -> None:
        for item in self._items[:1]:
            homes = [ref.case for at, ref in refs(self.base) if at[0] == "path" and ref.ours and ref.home]
            if homes and (cousin := substitute(item.create(), {homes[-1]: homes[-1].copy()})) is not item.create():
                self._collector.send("another parent has an item too", [self._over([item.create(), cousin])])

    def _pages(self) -> None:
        """Small pages are compared with the whole list, which holds on a server with any other data."""
        resource = self._resource
        with resource.trial() as trial:
            creates = [resource.item().create() for _ in range(_PAGED_ITEMS)]
            pages = Pages(resource, trial, creates)
            for way in pages.ways if pages.size else ():
                whole, start = (pages.first(pages.request, size, way) for size in (pages.long_size, SMALL_PAGE))
                trial.send(whole, start)
                steps = [whole, start, *filter(None, [pages.following(start, start, way, 1, SMALL_PAGE)])]
                trial.send(*steps)
                traits: dict[Case, Trait] = {step: "whole-list" if step is whole else "inner-page" for step in steps}
                sent = {one for step in (*creates, *steps) for one in trial[step].chain()}
                self._collector.keep(f"two pages, by {way.kind}", sorted(sent, key=lambda one: one.number), traits)

    def _default_page(self) -> None:
        """A page that our items alone fill has the same length on any server."""
        resource = self._resource
        with resource.trial() as trial:
            creates = [resource.item().create() for _ in range(SMALL_PAGE + 1)]
            pages = Pages(resource, trial, creates)
            default = pages.size.schema.main.flat.get("default") if pages.size else None
            enough = default + 1 if type(default) is int else _MOST_ITEMS
            if not pages.size or len(pages.shown(pages.whole)) < len(creates) or enough > _LONGEST_DEFAULT_PAGE + 1:
                return
            creates += [resource.item().create() for _ in range(enough - len(creates))]
            trial.send(*creates, first := pages.request.copy())
            if 0 < (length := len(pages.items(first))) < len(creates):
                sent = {one for step in (*creates[: length + 1], first) for one in trial[step].chain()}
                chain = sorted(sent, key=lambda one: one.number)
                self._collector.keep("the list has more items than its first page", chain, {first: "full-page"})
