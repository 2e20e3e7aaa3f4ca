"""Records that were there before the run, watched around the writes whose reach no rule can foresee."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pytest_apifuzz.errors import Forbidden
from pytest_apifuzz.knowledge.routes import Shape, common_length, shape
from pytest_apifuzz.lexicon import KEYS, SAME_KEYS, is_time, words
from pytest_apifuzz.lexicon.fields import SELF_CHANGING
from pytest_apifuzz.model.case import Case, Pointer, leaves
from pytest_apifuzz.model.refs import list_position
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.messages import Response

Look = Callable[[Operation, str], Response | None]
Records = dict[str, dict[Pointer, Any]]
"""The values of each record, by its key."""

_MOST_LISTS, _LISTS_PER_WRITE, _MOST_RECORDS = 40, 4, 100
_MOST_WATCHES = 12
"""For one operation. After its first write, only a field or a choice that it has not sent yet is worth another."""


@dataclass
class _List:
    operation: Operation
    target: str
    older: Records
    restless: set[Pointer] = field(default_factory=set)
    """The fields that change by themselves, or with whatever else the run does."""
    latest: Records | None = None
    """None once a write may have outdated it."""


class OlderRecords:
    def __init__(self, lists: Callable[[], Mapping[Operation, str]], look: Look) -> None:
        """`lists` gives the target of each list that can be read without building anything."""
        self._find_lists, self._look = lists, look
        self._lists: list[_List] | None = None
        self._watched: defaultdict[Operation, set[object]] = defaultdict(set)
        self._watches: defaultdict[Operation, int] = defaultdict(int)
        self.culprits: dict[Operation, str] = {}
        """The operations that changed older records, with what was seen."""

    def holds(self, collection: Shape, variable: str, key: str) -> bool:
        """Whether the list at this path showed such a key before the run's first write."""
        wanted = words(variable)[-1:]
        names = next((group for group in SAME_KEYS if group.issuperset(wanted)), SAME_KEYS[0] | {*wanted})
        for listing in self._lists or ():
            if tuple(listing.target.partition("?")[0].strip("/").split("/")) == collection:
                shown = (entry for record in listing.older.values() for entry in record.items() if len(entry[0]) == 1)
                return any(str(value) == key and _is_named(at, names, variable) for at, value in shown)
        return False

    def has_key(self, key: str) -> bool:
        """Whether any list did."""
        return any(key in listing.older for listing in self._lists or ())

    def survey(self) -> None:
        """Must come before the run's first write."""
        if self._lists is None:
            self._lists = []
            for operation, target in list(self._find_lists().items())[:_MOST_LISTS]:
                if older := self._read(operation, target):
                    self._lists.append(_List(operation, target, older))

    def watches(self, case: Case, keyless: bool, adds: bool) -> bool:
        operation = case.operation
        has_room = keyless and bool(self._lists) and self._watches[operation] < _MOST_WATCHES
        return has_room and not _traits(case, adds) <= self._watched[operation]

    @contextmanager
    def watching(self, case: Case, *, keyless: bool, adds: bool) -> Iterator[list[Response]]:
        """Goes around a write, whose answer is to be put in the list. Raises `Forbidden` for a known culprit."""
        operation, answers = case.operation, list[Response]()
        if keyless and operation in self.culprits:
            raise Forbidden(self.culprits[operation])
        is_new = self.watches(case, keyless, adds)
        watched = self._nearest(operation) if is_new else []
        before = [self._settled(listing) for listing in watched]
        yield answers
        if answers[0].status // 100 == 4:
            return
        for listing in self._lists or ():
            listing.latest = None
        self._watched[operation] |= _traits(case, adds) if is_new else set()
        self._watches[operation] += is_new
        for listing, old in zip(watched, before, strict=True):
            listing.latest = new = self._read(listing.operation, listing.target)
            if old is not None and new is not None and (what := self._harm(listing, old, new, adds)):
                self.culprits[operation] = f"it changed older data, and was sent no more: {what}"

    def _nearest(self, operation: Operation) -> list[_List]:
        said = set(words(operation.route))

        def closeness(listing: _List) -> tuple[int, int]:
            other = listing.operation
            return len(said.intersection(words(other.route))), common_length(shape(operation), shape(other))

        return sorted(self._lists or (), key=closeness, reverse=True)[:_LISTS_PER_WRITE]

    def _settled(self, listing: _List) -> Records | None:
        if listing.latest is None:
            listing.latest = self._read(listing.operation, listing.target)
            for key, record in (listing.latest or {}).items():
                listing.restless |= _differing(listing.older.get(key, record), record)
        return listing.latest

    def _harm(self, listing: _List, old: Records, new: Records, adds: bool) -> str | None:
        older = [key for key in old if key in listing.older]
        # A new record may push an old one off the page.
        gone = sum(key not in new for key in older) - sum(key not in old for key in new)
        if gone > 0:
            return f"{gone} of the records in {listing.operation.label} are gone"
        for key in older:
            for at in _differing(old[key], new.get(key, old[key])) - listing.restless:
                was, now = old[key].get(at), new[key].get(at)
                # What is new is counted and listed elsewhere, and that is no harm.
                is_tally = adds and (type(now) in (int, float) or list_position(at) is not None or was is None)
                if not (is_tally or changes_by_itself(at, was, now) or self._goes_on_changing(listing, key, at)):
                    return f'"{".".join(map(str, at))}" of a record in {listing.operation.label} is no longer the same'
        return None

    def _goes_on_changing(self, listing: _List, key: str, at: Pointer) -> bool:
        previous, again = listing.latest or {}, self._read(listing.operation, listing.target) or {}
        if key in again and again[key].get(at) != previous[key].get(at):
            listing.restless.add(at)
        return at in listing.restless

    def _read(self, operation: Operation, target: str) -> Records | None:
        answer = self._look(operation, target)
        if not (answer and answer.ok) or answer.json is None:
            return None
        return {_key_of(item): dict(leaves(item)) for item in records_in(answer.json)[:_MOST_RECORDS]}


def records_in(answer: Any, depth: int = 3) -> list[Any]:
    """The longest list in an answer."""
    if isinstance(answer, dict) and depth:
        return max((records_in(member, depth - 1) for member in answer.values()), key=len, default=[])
    return answer if isinstance(answer, list) else []


def changes_by_itself(at: Pointer, old: Any, new: Any) -> bool:
    """A time or a version, which any write moves on."""
    return is_time(old, new) or not SELF_CHANGING.isdisjoint(words(" ".join(map(str, at))))


def _differing(old: Mapping[Pointer, Any], new: Mapping[Pointer, Any]) -> set[Pointer]:
    return {at for at in {*old, *new} if old.get(at) != new.get(at)}


def _key_of(item: Any) -> str:
    members = item if isinstance(item, dict) else {}
    for names in (SAME_KEYS[0], KEYS):
        for name, value in sorted(members.items(), key=lambda member: len(words(member[0]))):
            if isinstance(value, str | int) and names.intersection(words(name)[-1:]):
                return str(value)
    return json.dumps(item, sort_keys=True)


def _is_named(at: Pointer, names: frozenset[str], variable: str) -> bool:
    said = words(str(at[0]))
    return said == words(variable) or (len(said) == 1 and said[0] in names)


def _traits(case: Case, adds: bool) -> set[object]:
    """What may make one write reach further than another: a field, a flag, a short word."""
    if adds:
        return {"any", *(at for at, leaf in leaves(case.values) if leaf is True and len(at) == 2)}
    values = ((at, leaf) for at, leaf in leaves(case.values) if len(at) == 2)
    return {"any", *((at, leaf if isinstance(leaf, bool) else None) for at, leaf in values)}
