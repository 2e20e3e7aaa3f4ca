"""Looking for the series of actions that gets a resource into the state which a condition asks for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.guided.actions import actions_for, resource_of, shared_fields
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.guided.search import Progress, Search
from pytest_apifuzz.knowledge.routes import deletes, only_asks, shape
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import beneath_parents_of, fingerprint, sent_by
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.watch.model import Holder, Reading, Test

_MOST_STATES, _LONGEST_SERIES, _MOST_VALUES, _NEAR = 60, 12, 12, 10
_WORD = re.compile(r"[A-Za-z_ -]{1,30}")


@dataclass
class _Machine:
    """What is known of one kind of resource. The searches of all its operations share it."""

    resource: Case | None
    states: list[tuple[Case, ...]] = field(default_factory=lambda: [()])
    """Each as the series of actions that leads there."""
    tried: set[tuple[int, object]] = field(default_factory=set)
    """A state's number, with an action."""
    worked: set[object] = field(default_factory=set)
    """The actions that have succeeded in some state."""


class StateSearch:
    def __init__(self, probe: Probe, search: Search, progress: Progress) -> None:
        self._probe, self._search, self._progress = probe, search, progress
        self._values: defaultdict[Test, set[object]] = defaultdict(set)
        made = resource_of(probe.base)
        fullest = made and beneath_parents_of(made, probe.memory.recipes.get(made.operation, [made])[-1]).copy()
        key = "machine", made.operation if made else shape(probe.operation)[:1]
        self._machine: _Machine = probe.memory.facts.setdefault(key, _Machine(fullest))

    def run(self) -> None:
        """The states that a state leads to go before the others."""
        actions = [self._plain(action) for action in actions_for(self._probe, self._search.kept)]
        states = self._machine.states
        waiting = list(range(len(states))) if actions else []
        while waiting and not self._probe.exhausted:
            known = len(states)
            self._explore(waiting.pop(0), actions)
            waiting[:0] = range(known, len(states))

    def _explore(self, number: int, actions: list[Case]) -> None:
        """Where the operation sees nothing new, only the actions that have never worked are tried."""
        machine, start = self._machine, len(self._search.looks)
        own, is_new = self._try(self._plain(self._probe.base), number)
        is_new = is_new or not number
        # Even a refusal may lead on, as a wrong password does.
        onward = [own] if own and is_new and (number, None) not in machine.tried else []
        machine.tried.add((number, None))
        for action in actions:
            key = fingerprint(action)
            if (number, key) not in machine.tried and (is_new or key not in machine.worked):
                machine.tried.add((number, key))
                look, _ = self._try(action, number)
                if look and look.played.succeeded:
                    onward.append(look)
                    machine.worked.add(key)
        for look in self._search.looks[start:]:
            if look.played.succeeded and (key := fingerprint(self._plain(look.case))) not in machine.worked:
                machine.worked.add(key)
                onward += [look] if look.is_new or (look.state and look.case.operation is self._probe.operation) else []
        for look in dict.fromkeys(onward):
            series, operation = (*look.case.after, look.case), look.case.operation
            has_room = len(machine.states) < _MOST_STATES and len(series) <= _LONGEST_SERIES
            if has_room and not (only_asks(operation) or deletes(operation) or look.played.response.status >= 500):
                machine.states.append(series)

    def _try(self, action: Case, number: int) -> tuple[Look | None, bool]:
        """Also says whether the action met something that it had not met."""
        series = self._machine.states[number]
        if series and self._machine.resource:  # A step of the series may have been given another resource.
            action = beneath_parents_of(series[-1], action)
        case = replace(action, after=series)
        for earlier in series[-1:]:  # Who signs up and who confirms must be the same.
            for at in shared_fields(case, earlier):
                case = case.set(at, replace(sent_by(earlier, at), ours=isinstance(earlier.get(at), Unique)))
        look = self._search.look(case)
        is_new = bool(look and (self._meets_new_value(look) or look.is_new))
        if look and is_new and number:
            self._search.start_again_from(look, number)
        self._search.run()
        return look, is_new

    def _plain(self, case: Case) -> Case:
        """About the machine's resource, and without the steps before it."""
        case, made = replace(case, after=()), self._machine.resource
        return beneath_parents_of(Case(case.operation, {}, after=(made,)), case) if made else case

    def _meets_new_value(self, look: Look) -> bool:
        sent, is_new = look.played.exchange.request.text + look.played.exchange.request.target, False
        for test, (reading, *_) in look.inside.by_test.items():
            seen = self._values[test]
            if (test.kind in ("in", "key") or self._progress.is_open(test)) and len(seen) < _MOST_VALUES:
                found = {value for value in _states_in(reading) if isinstance(value, int) or value not in sent} - seen
                found = {value for value in found if not self._progress.learner.is_stored(value)}
                is_new, self._values[test] = is_new or bool(found), seen | found
        return is_new


def _states_in(reading: Reading) -> Iterator[str | int]:
    """Words such as "paid", and a count that is near its limit."""
    values = reading.values
    if len(values) == 2 and type(values[0]) is type(values[1]) is int and abs(values[0] - values[1]) <= _NEAR:
        yield values[0] - values[1]
    for value in values if reading.test.kind != "made" else ():
        parts = value.members if isinstance(value, Holder) and value.type == "tuple" else [value]
        yield from (part for part in parts if type(part) is str and _WORD.fullmatch(part))
