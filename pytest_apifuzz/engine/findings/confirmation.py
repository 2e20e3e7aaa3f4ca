"""Showing a fault once more, with a scenario that needs nothing that merely happened to be there."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.shrinking import shortest
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.refusals import is_taken
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.knowledge.variations import contexts, topic
from pytest_apifuzz.model.case import ABSENT, Case, Change, dig, leaves, put
from pytest_apifuzz.model.refs import Played, ancestry, fingerprint, list_position, substitute, target
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.settings import CRASHES

_HISTORY = 60
_STEP_TRIALS = 30
_MOST_MENTIONED, _ITEMS_SEARCHED = 3, 30
_QUICK_SETUP = 0.3
_SLOW_SHARE = 0.08
"""Of a time budget, for all the confirmations that need slow prerequisites anew."""
_MOST_SURROUNDINGS = 24
_MOST_TRIES = 6
"""Far fewer than a replay makes, so that what is confirmed also replays."""


class Confirmer:
    def __init__(self, resources: Resources, memory: Memory, run_time: TimeLimit) -> None:
        self._resources, self._memory, self._run_time = resources, memory, run_time
        self.history: deque[Case] = deque(maxlen=_HISTORY)
        """Recent writes, in case one of them is behind a later crash."""
        self._latest: tuple[object, Candidate, Played | None] | None = None
        self._slow_seconds = _SLOW_SHARE * run_time.seconds

    def confirm(self, candidate: Candidate, case: Case, time: TimeLimit) -> tuple[Candidate, Played | None]:
        """On new prerequisites, and with the leavings of other cases deleted."""
        key = fingerprint(case)
        # One answer often has several faults.
        if self._latest and self._latest[0] == key and candidate.varied and self._latest[1].played is candidate.played:
            again = self._latest[2]
            if again is None or candidate.shows(again):
                return candidate, again
        if self._run_time.is_up:
            return candidate, None
        if time.hurried and self.is_better_now(candidate):
            confirmed, played = candidate, self._in_place(candidate, case)
        else:
            confirmed, played = self._afresh(candidate, case, hurried=time.hurried)
            played = played and self._with_fewer_steps(confirmed, played, time)
        self._latest = key, candidate, played
        return confirmed, played

    def is_better_now(self, candidate: Candidate) -> bool:
        """Whether, against the clock, it is confirmed on the prerequisites that exist instead of new ones."""
        case, fault = candidate.played.case, candidate.fault
        # A wrong field of the very thing that we made owes nothing to its surroundings.
        own_field = fault.oracle == "response-schema" and "[*]" not in (fault.field or "")
        looked_up = any(needed.operation.safe for needed in ancestry(case))
        return (own_field and not looked_up) or self._resources.setup_seconds(case, anew=True) > _QUICK_SETUP

    def _in_place(self, candidate: Candidate, case: Case) -> Played | None:
        if candidate.relation:  # All its steps are sent again, not only the last.
            self._resources.tidy()
        self._resources.renew(case)
        if self._resources.setup_seconds(case) <= _QUICK_SETUP:
            with suppress(Blocked, Forbidden, Unsendable):
                played = self._resources.play(case, "confirm")
                if candidate.shows(played):
                    return self.with_surroundings(candidate, played)
        # It may be a write that works only once.
        cost = self._resources.setup_seconds(case, anew=True)
        if cost > self._slow_seconds:
            return None
        self._slow_seconds -= cost
        return self._attempt(candidate, case)

    def _afresh(self, candidate: Candidate, case: Case, *, hurried: bool) -> tuple[Candidate, Played | None]:
        crash = candidate.fault.oracle in CRASHES
        if not crash and candidate.varied and only_asks(case.operation):
            # The fault may lie in something that another item made. A replay on a fresh server needs that too.
            shown = [write.case for write in self._mentioned(candidate, candidate.played)]
            case = replace(case, after=tuple(dict.fromkeys((*case.after, *shown))))
        history = [*_built_on(candidate.played, self._resources), *self.history] if crash else []
        self._resources.tidy()
        plain = {recipes[-1]: recipes[0] for recipes in self._memory.recipes.values() if len(recipes) > 1}
        if not hurried and (played := self._without_items(candidate, case)):
            return candidate, played
        can_slim = not hurried and candidate.varied and plain.keys() & set(ancestry(case))
        played = self._attempt(candidate, substitute(case, plain)) if can_slim else None
        if played := played or self._attempt(candidate, case):
            return candidate, played
        # Otherwise it rests on what earlier requests left behind.
        for earlier in [] if self._resources.isolated else [*contexts(case, self._memory), history]:
            fuller = replace(case, after=tuple(dict.fromkeys((*earlier, *case.after))))
            affordable = not hurried or self._resources.setup_seconds(fuller, anew=True) <= 3 * _QUICK_SETUP
            if earlier and affordable and (played := self._attempt(candidate, fuller)):
                return (candidate if candidate.circumstance else _left_behind(candidate)), played
        return candidate, None

    def _without_items(self, candidate: Candidate, case: Case) -> Played | None:
        """A list is read after a create. To tell whether its fault needs one, all that we made there must be gone."""
        oracle = candidate.fault.oracle
        is_plain = (candidate.varied is candidate.played.case and oracle != "response-schema") or (
            oracle == "auth-ignored" and all(step.identity == "user" for step in case.after)
        )
        if not (is_plain and case.after and only_asks(case.operation)):
            return None
        if self._resources.setup_seconds(case, anew=True) > _QUICK_SETUP:
            return None
        creates = all(self._memory.deletion(earlier) for earlier in case.after)
        if not (creates and all(self._resources.remove_all(earlier.operation) for earlier in case.after)):
            return None
        # The user's own items may serve a crash as well, and a replay may find none of them.
        if oracle in CRASHES and not (candidate.base and self._is_empty(replace(candidate.base, after=()))):
            return None
        return self._attempt(candidate, replace(case, after=()))

    def _is_empty(self, listing: Case) -> bool:
        with suppress(Blocked, Forbidden, Unsendable):
            played = self._resources.play(listing, "confirm")
            return played.succeeded and all(list_position(at) is None for at, _ in leaves(played.response.json))
        return False

    def unchanged(self, candidate: Candidate, played: Played, edits: Sequence[Change]) -> Played | None:
        """A read that was found to need earlier writes may not need its own changes after all."""
        case, base = played.case, candidate.base
        is_read = only_asks(case.operation) and candidate.varied is candidate.played.case
        if not (base and edits and is_read and len(case.after) > len(base.after)):
            return None
        for edit in edits:
            case = case.set(edit.pointer, base.get(edit.pointer))
        return self._attempt(candidate, case)

    def with_surroundings(self, candidate: Candidate, played: Played) -> Played:
        """For a fault that was not seen on new prerequisites: with the earlier writes that it may rest on."""
        if candidate.relation:  # a plan brings all that it needs
            return played
        chain = played.chain()
        if candidate.fault.oracle == "response-schema" and "[*]" not in (candidate.fault.field or ""):
            views = [step for step in chain[:-1] if step.case.operation.safe]
        else:
            views = [step for step in chain if step.case.operation.safe or step is played]
        made = {step for step in chain if not step.case.operation.safe}
        topics = {word for step in views for word in topic(step.case.operation)}
        addressed = {step.needs[found] for step in views if (found := target(step.case))}
        writes = [write for write in self._resources.writes() if write.number < played.number and write not in made]
        related = [write for write in writes if not made.isdisjoint(write.chain())]
        by_topic = [write for write in related if topics & topic(write.case.operation)]
        on_resource = [write for write in related if not addressed.isdisjoint(write.needs.values())]
        # What was done to a resource says little if much has been built on it.
        likely = by_topic or (on_resource if len(on_resource) <= _MOST_SURROUNDINGS else [])
        earlier = [*self._mentioned(candidate, played), *likely[-_MOST_SURROUNDINGS:]]
        return replace(played, needs={**played.needs, **{write.case.copy(): write for write in earlier}})

    def _mentioned(self, candidate: Candidate, played: Played) -> list[Played]:
        """The latest writes whose unique values are in the list item that has the fault."""
        item = _faulty_item(candidate, played)
        writes = reversed(self._resources.writes() if item else [])
        shown = (write for write in writes if any(value in item for value in _unique_values(write)))
        return list(islice(shown, _MOST_MENTIONED))

    def _with_fewer_steps(self, candidate: Candidate, played: Played, time: TimeLimit) -> Played:
        case, budget = played.case, Budget(_STEP_TRIALS, time)
        is_read_back = candidate.varied not in (None, candidate.played.case)
        spare = case.after if candidate.circumstance and not (is_read_back or candidate.relation) else candidate.spare
        results: dict[tuple[Case, ...], Played | None] = {spare: played}

        def fails(kept: Sequence[Case]) -> bool:
            if tuple(kept) not in results:
                budget.spend()
                fewer = replace(case, after=tuple(step for step in case.after if step in kept or step not in spare))
                results[tuple(kept)] = None if budget.spent else self._attempt(candidate, fewer)
            return results[tuple(kept)] is not None

        return results[tuple(shortest(spare, fails))] or played

    def _attempt(self, candidate: Candidate, case: Case) -> Played | None:
        attempts = (self._attempt_once(candidate, case) for _ in range(min(candidate.tries, _MOST_TRIES)))
        return next(filter(None, attempts), None)

    def _attempt_once(self, candidate: Candidate, case: Case) -> Played | None:
        played, taken = None, False
        with self._resources.anew(), suppress(Forbidden, Unsendable):
            try:
                played = self._resources.play(case, "confirm")
            except Blocked as blocked:
                taken = is_taken(blocked.played.response)
        if taken:  # there can be only one of this prerequisite, so the one that exists has to serve
            with suppress(Blocked, Forbidden, Unsendable):
                played = self._resources.play(case, "confirm")
        return played if played and candidate.shows(played) else None


def _left_behind(candidate: Candidate) -> Candidate:
    return replace(candidate, circumstance="earlier requests left their data", rests_on_leavings=True)


def _unique_values(played: Played) -> list[str]:
    return [str(played.sent.get(at)) for at, leaf in leaves(played.case.values) if isinstance(leaf, Unique)]


def _built_on(played: Played, resources: Resources) -> list[Case]:
    """What else was made with the resource that the request addresses."""
    made = target(played.case)
    return [other.case for other in resources.ledger if made in other.needs and other is not played] if made else []


def _faulty_item(candidate: Candidate, played: Played) -> str:
    """The text of the list item that has the fault; none if the fault is in no list."""
    place = tuple(candidate.fault.check.get("at", ()))
    index = next((at for at, key in enumerate(place) if isinstance(key, int)), None)
    items = ABSENT if index is None else dig(played.response.json, place[:index])
    for item in items[:_ITEMS_SEARCHED] if isinstance(items, list) else ():
        alone = replace(played.response, body=json.dumps(put(played.response.json, place[:index], [item])).encode())
        if candidate.shows(replace(played, exchange=replace(played.exchange, response=alone))):
            return json.dumps(item)
    return ""
