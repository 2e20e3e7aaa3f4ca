"""Looking for the series of actions that gets a resource into the state which a condition asks for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.guided.actions import actions_for, resource_of, shared_fields
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.guided.progress import Progress
from pytest_apifuzz.guided.search import Search
from pytest_apifuzz.knowledge.routes import deletes, only_asks, shape
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import beneath_parents_of, fingerprint, refs, sent_by
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.watch.model import Holder, Reading, Test

_MOST_STATES, _LONGEST_SERIES, _MOST_VALUES, _NEAR, _PATIENCE = 60, 12, 12, 10, 3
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
    dull: set[int] = field(default_factory=set)
    """The states in which nothing new was seen. Other operations are not tried there."""
    values: defaultdict[Test, set[object]] = field(default_factory=lambda: defaultdict(set))
    """What each test has met that may be a state."""
    in_vain: int = 0
    """How many operations in a row have searched its states, and seen nothing new."""


class StateSearch:
    def __init__(self, probe: Probe, search: Search, progress: Progress) -> None:
        self._probe, self._search, self._progress = probe, search, progress
        self._start = self._since = len(search.looks)
        """The numbers of its first look, and of the last that led on."""
        made = resource_of(probe.base)
        fullest = made and beneath_parents_of(made, probe.memory.recipes.get(made.operation, [made])[-1]).copy()
        key = "machine", made.operation if made else shape(probe.operation)[:1]
        self._machine: _Machine = probe.memory.facts.setdefault(key, _Machine(fullest))

    def run(self) -> None:
        """The states that a state leads to go before the others."""
        search, machine = self._search, self._machine
        for look in search.looks:
            self._meets_new_value(look)
        actions = [self._plain(action) for action in actions_for(self._probe, search.kept)]
        waiting = [number for number in range(len(machine.states)) if number not in machine.dull] if actions else []
        before = self._progress.known
        while waiting and not (self._gives_up() or search.is_stuck(self._since)):
            known = len(machine.states)
            self._explore(waiting.pop(0), actions)
            waiting[:0] = range(known, len(machine.states))
        machine.in_vain = 0 if self._progress.known > before else machine.in_vain + 1

    def _gives_up(self) -> bool:
        """A resource with many writes has states without end, even if no condition tells them apart."""
        return self._probe.exhausted or self._search.is_stuck(self._start, max(_PATIENCE - self._machine.in_vain, 1))

    def _explore(self, number: int, actions: list[Case]) -> None:
        """Where the operation sees nothing new, it tries only what has never worked or names the same somebody."""
        machine, start = self._machine, len(self._search.looks)
        own = self._try(self._plain(self._probe.base), number)
        is_new = not number or bool(own and own.state)
        # Even a refusal may lead on, as a wrong password does.
        onward = [own] if own and is_new and (number, None) not in machine.tried else []
        machine.tried.add((number, None))
        for action in actions:
            key = fingerprint(action)
            follows = any(shared_fields(action, earlier) for earlier in machine.states[number][-1:])
            may_lead_on = follows or (self._is_near(action) and (is_new or key not in machine.worked))
            if (number, key) not in machine.tried and (may_lead_on or not number) and not self._gives_up():
                machine.tried.add((number, key))
                look = self._try(action, number)
                onward += [look] if look and look.played.succeeded else []
        looks = [look for look in self._search.looks[start:] if look.played.succeeded and (look.is_new or look.state)]
        for look in sorted(dict.fromkeys([*onward, *looks]), key=lambda look: not look.played.succeeded):
            key = fingerprint(self._plain(look.case))
            makes_a_code = any(test.kind == "made" for test in look.inside.by_test)
            if (look in onward or key not in machine.worked) and (makes_a_code or self._is_near(look.case)):
                self._add_state(look, is_telling=not number or (look.played.succeeded and key not in machine.worked))
            machine.worked |= {key} if look.played.succeeded else set()

    def _is_near(self, action: Case) -> bool:
        """The other actions are tried only for a code that they may make."""
        base = self._probe.base
        is_beside = shape(action.operation)[:1] == shape(base.operation)[:1]
        return is_beside or any(refs(action)) or bool(shared_fields(base, action))

    def _add_state(self, look: Look, *, is_telling: bool) -> None:
        states, series, operation = self._machine.states, (*look.case.after, look.case), look.case.operation
        has_room = len(states) < _MOST_STATES and len(series) <= _LONGEST_SERIES
        if has_room and not (only_asks(operation) or deletes(operation) or look.played.response.status >= 500):
            self._machine.dull |= set() if is_telling else {len(states)}
            self._since = len(self._search.looks) if is_telling else self._since
            states.append(series)

    def _try(self, action: Case, number: int) -> Look | None:
        """The look gets the state's number if it has met something there that it had not met."""
        series, known = self._machine.states[number], self._progress.known
        if series and self._machine.resource:  # A step of the series may have been given another resource.
            action = beneath_parents_of(series[-1], action)
        case = replace(action, after=series)
        for earlier in series[-1:]:  # Who signs up and who confirms must be the same.
            for at in shared_fields(case, earlier):
                case = case.set(at, replace(sent_by(earlier, at), ours=isinstance(earlier.get(at), Unique)))
        look = self._search.look(case)
        if look and (self._meets_new_value(look) or self._progress.known > known) and number:
            self._search.start_again_from(look, number)
            self._machine.dull.discard(number)
            self._since = len(self._search.looks)
        self._search.run()
        return look

    def _plain(self, case: Case) -> Case:
        """About the machine's resource, and without the steps before it."""
        case, made = replace(case, after=()), self._machine.resource
        return beneath_parents_of(Case(case.operation, {}, after=(made,)), case) if made else case

    def _meets_new_value(self, look: Look) -> bool:
        sent, is_new = look.played.exchange.request.text + look.played.exchange.request.target, False
        for test, (reading, *_) in look.inside.by_test.items():
            seen = self._machine.values[test]
            if (test.kind in ("in", "key") or self._progress.is_open(test)) and len(seen) < _MOST_VALUES:
                found = {value for value in _states_in(reading) if isinstance(value, int) or value not in sent} - seen
                found = {value for value in found if not self._progress.learner.is_stored(value)}
                is_new, self._machine.values[test] = is_new or bool(found), seen | found
        return is_new


def _states_in(reading: Reading) -> Iterator[str | int]:
    """Words such as "paid", and a count that is near its limit."""
    values = reading.values
    if len(values) == 2 and type(values[0]) is type(values[1]) is int and abs(values[0] - values[1]) <= _NEAR:
        yield values[0] - values[1]
    for value in values if reading.test.kind != "made" else ():
        parts = value.members if isinstance(value, Holder) and value.type == "tuple" else [value]
        yield from (part for part in parts if type(part) is str and _WORD.fullmatch(part))
