"""Trying requests of one operation, and keeping those that are fit for a recording."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TypeVar

from pytest_apifuzz.baseline import SMALLEST
from pytest_apifuzz.baseline.captures import Chain
from pytest_apifuzz.baseline.keys import Keys
from pytest_apifuzz.baseline.model import RecordedScenario, Trait
from pytest_apifuzz.baseline.scripting import Unfit, scenario_of
from pytest_apifuzz.baseline.sparing import without_faults
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.resource import sequence_of
from pytest_apifuzz.engine.trial import Unavailable
from pytest_apifuzz.generate.waiting import asked_wait
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, fingerprint
from pytest_apifuzz.oracles.model import Fault

_T = TypeVar("_T")


def some(make: Callable[[], _T]) -> list[_T]:
    """Nothing, if the API has no way to do that."""
    with suppress(Unavailable):
        return [make()]
    return []


class Collector:
    def __init__(self, probe: Probe, is_harmless: Callable[[Played], bool]) -> None:
        self._probe, self._is_harmless, self._writes = probe, is_harmless, not only_asks(probe.operation)
        self._tried: dict[object, Played | None] = {}
        self.keys = Keys(probe.memory)
        self.scenarios: dict[str, RecordedScenario] = {}
        self.chains: list[Chain] = []

    def accepts(self, case: Case) -> bool:
        return bool((played := self.tried(case)) and played.succeeded)

    def tried(self, case: Case) -> Played | None:
        if (key := fingerprint(case)) not in self._tried:
            self._tried[key] = None if asked_wait(case) > asked_wait(self._probe.base) else self.play([case])
        return self._tried[key]

    def play(self, steps: Sequence[Case]) -> Played | None:
        if self._writes or steps[1:]:
            self._probe.tidy()
        played = None if self._probe.exhausted else self._probe.play(sequence_of(steps), watching=False)
        for one in played.chain() if played else ():
            if one.case.operation is self._probe.operation and one.case.identity == "user":
                self._probe.watch(one)
        return played

    def send(
        self, name: str, steps: Sequence[Case], *, unless_like: Case | None = None, succeeds: bool | None = None
    ) -> None:
        if unless_like and fingerprint(steps[0]) == fingerprint(unless_like):
            return
        played = self.play(steps)
        if played and succeeds in (None, played.succeeded):
            self.keep(name, played.chain())
        if name == SMALLEST and name not in self.scenarios and steps[1:]:  # The bug of a read must not cost us this.
            self.send(name, steps[:-1])

    def keep(self, name: str, chain: Chain, traits: Mapping[Case, Trait] = {}) -> None:
        names = (f"{name} ({number})" if number > 1 else name for number in count(1))
        name, label = next(name for name in names if name not in self.scenarios), self._probe.operation.label
        if any(map(self.keys.is_guess, chain)):
            return
        with suppress(Unfit):
            scenario = scenario_of(name, chain, label, self._probe.memory, self._is_harmless, traits)
            faults = [list(self._faults(one)) for one in chain[len(scenario.setup) :]]
            spared = without_faults(scenario, faults)
            if spared and replace(spared, name="") not in (replace(one, name="") for one in self.scenarios.values()):
                self.scenarios[name] = spared
                self.chains.append(chain)

    def _faults(self, played: Played) -> Iterator[Fault]:
        probe = self._probe
        for candidate in probe.inquiry.candidates(played, accepted_before=False):
            if played.case.operation is probe.operation and played.case.identity == "user":
                probe.inquiry.pursue(candidate)
            yield candidate.fault
