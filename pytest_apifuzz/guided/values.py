"""Proposals for a test of a whole value: its equality, its truth, its type, or its place in a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice
from typing import Any

from pytest_apifuzz.generate.variants import fixed
from pytest_apifuzz.guided.looks import Edit, Input, Origin
from pytest_apifuzz.guided.markers import marker_for, word_for
from pytest_apifuzz.guided.proposals import Proposal, Proposer
from pytest_apifuzz.lexicon import is_date
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.watch.model import Holder

_MOST_COMPUTED = 8


class ValueProposer(Proposer):
    """In each method, `mine` is the number of the operand that may have come from the request."""

    def proposals(self) -> Iterator[Proposal]:
        kind, (first, *rest) = self.test.kind, self.reading.values
        symmetric = {"==": self._equal, "<": self._ordered, "overlap": self._overlap}
        if kind == "truth" or (kind == "==" and rest == [None]):
            yield from self._truth(first)
        elif kind == "each":
            yield from self._with_an_item(first)
        elif rest and kind in symmetric:
            yield from symmetric[kind](0, first, rest[0])
            yield from symmetric[kind](1, rest[0], first)
        elif rest and kind in ("in", "key"):
            yield from self._member(*((0, first, rest[0]) if kind == "in" else (1, rest[0], first)))
        elif rest and kind == "isinstance" and not self.reading.outcome:
            yield from self._typed(first, rest[0])

    def _equal(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        if isinstance(other, Holder) and isinstance(seen, Holder):
            yield from self._row(mine, seen, other.members)
        elif seen != other:
            for origin in self.origins(mine, seen):
                yield from self.learned(origin, 1 - mine, other)

    def _row(self, mine: int, seen: Holder, wanted: tuple[Any, ...]) -> Iterator[Proposal]:
        """For `(state, action) == ("open", "close")`: all the parts that are inputs, if the others fit."""
        edits: list[Edit] = []
        for now, value in zip(seen.members, wanted, strict=False) if seen.size == len(wanted) else ():
            if now != value:
                found = (one for origin in self.origins(mine, now) for one in self.learned(origin, 1 - mine, value))
                if not (proposal := next(found, None)):
                    return
                edits += proposal.edits
        if edits:  # Of the parts of one text, one is changed at a time.
            yield Proposal((wanted, len(edits)), tuple(dict(edits).items()))

    def _ordered(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        """Numbers have a search of their own."""
        if type(seen) is type(other) is str and is_date(other):
            origins = [one for one in self.origins(mine, seen[:10]) if is_date(one.input.value)]
            for days in -2, 0, 2:
                with suppress(ValueError, OverflowError):
                    yield from self.made_up(origins, str(date.fromisoformat(other[:10]) + timedelta(days)), days)
        elif type(seen) is type(other) is str and self.learner.is_constant(other):
            for wanted in other, f"{other}a":
                yield from self.made_up(self.origins(mine, seen), wanted, wanted)
        elif isinstance(seen, Holder):
            yield from self._overlap(mine, seen, other)

    def _overlap(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        if type(seen) is type(other) is int:
            yield from self.made_up(self.origins(mine, seen), seen ^ other, other)
        elif isinstance(seen, Holder) and isinstance(other, Holder):
            lacking = [member for member in other.members if member not in seen.members][:_MOST_COMPUTED]
            for members in [*([member] for member in lacking), *([lacking] if lacking[1:] else [])]:
                yield from self._added(mine, seen, members)

    def _member(self, mine: int, item: Any, table: Any) -> Iterator[Proposal]:
        """Either the item or the table may be the request's."""
        if isinstance(table, Holder) and isinstance(item, Holder):
            for row in table.members:
                yield from self._row(mine, item, row) if type(row) is tuple else ()
        elif isinstance(table, Holder):
            if origins := self.origins(mine, item) if table.members else []:
                yield from self._from_table(mine, origins[0], item, table)
            if item not in table.members and self.learner.is_constant(item):
                yield from self._added(1 - mine, table, [item])

    def _from_table(self, mine: int, origin: Origin, item: Any, table: Holder) -> Iterator[Proposal]:
        self.learner.note(self.look, self.test, 1 - mine)
        holds_records, computed = any(map(self.learner.is_stored, table.members)), 0
        for member in reversed(table.members[-1:] if holds_records else table.members):
            is_constant = self.learner.is_constant(member)
            if member != item and (is_constant or computed < _MOST_COMPUTED):
                computed += not is_constant
                yield from self.learned(origin, 1 - mine, member)

    def _added(self, mine: int, seen: Holder, members: Sequence[Any]) -> Iterator[Proposal]:
        """The list or the object that the app looks in, with these members too."""
        for place in self._places(mine, seen, may_guess=seen.size == 0 and seen.is_mapping):
            is_unsent = place.value is ABSENT and isinstance(place.pointer[-1], str)
            is_object = seen.is_mapping and (is_unsent or isinstance(place.symbol, dict))
            if is_object and type(key := members[0]) is str and self.learner.is_constant(key):
                self.learner.remember(place, key)
                yield Proposal(key, (self._entry(place, key),))
            is_list = not seen.is_mapping and (is_unsent or isinstance(place.symbol, list))
            if is_list and all(self.learner.is_fit_as_item(member, self.test, place) for member in members):
                self.learner.remember(place, *members)
                yield Proposal(repr(members), ((place, [*(() if is_unsent else place.symbol), *members]),))

    def _places(self, mine: int, seen: Any, *, may_guess: bool) -> list[Input]:
        """An empty list or object has nothing to be recognised by, so any empty input may be the one."""
        places = [origin.input for origin in self.origins(mine, seen)]
        if may_guess and not places:
            return [one for one in self.look.inputs if one.value == ({} if seen.is_mapping else [])][:2]
        return places

    def _entry(self, holder: Input, key: str) -> Edit:
        pointer = (*holder.pointer, key)
        declared = next((one for one in self.look.inputs if one.step is holder.step and one.pointer == pointer), None)
        if declared and declared.field:
            return declared, marker_for(declared.field)
        return Input(holder.step, pointer, ABSENT), word_for(pointer)

    def _truth(self, seen: Any) -> Iterator[Proposal]:
        is_empty = seen.size == 0 if isinstance(seen, Holder) else not seen
        for place, _ in self.origins(0, seen):
            if is_empty and place.field:
                value = True if place.field.schema.accepts(True) else marker_for(place.field)
                yield from self.made_up([Origin(place)], value, True) if value is not ABSENT else ()
            elif type(seen) is bool:
                yield from self.made_up([Origin(place)], not seen, not seen)

    def _with_an_item(self, seen: Any) -> Iterator[Proposal]:
        """A loop has met nothing to go through, or a text in place of a list."""
        is_empty = isinstance(seen, Holder) and seen.size == 0
        for place in self._places(0, seen, may_guess=is_empty) if is_empty or type(seen) is str else ():
            word, field = word_for(place.pointer), place.field
            options = [{word: word}] if is_empty and seen.is_mapping else [[word], [{word: word}]]
            options[:0] = [marker_for(field, place.value)] if field and is_empty else []
            fitting = (one for one in options if type(one) in (dict, list) and one)
            fitting = (one for one in fitting if not field or field.schema.accepts(fixed(one)))
            for value in islice(fitting, int(place.pointer[0] == "body" and not isinstance(place.symbol, Unique))):
                yield from self.made_up([Origin(place)], value, "")

    def _typed(self, seen: Any, kinds: Any) -> Iterator[Proposal]:
        """Only where the document leaves the type open."""
        word = word_for(self.test.whole.span)
        samples = {dict: {word: word}, list: [word], int: 37, float: 37.5, bool: True, str: word}
        wanted = [kind for kind in (kinds.members if isinstance(kinds, Holder) else [kinds]) if kind in samples]
        for place, _ in self.origins(0, seen):
            for kind in () if isinstance(place.symbol, Unique) else wanted:
                if not place.field or place.field.schema.accepts(samples[kind]):
                    yield from self.made_up([Origin(place)], samples[kind], kind)
