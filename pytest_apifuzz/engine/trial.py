"""Steps that a check sends one by one, each chosen by the answers so far."""

from __future__ import annotations

from collections.abc import Callable

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.oracles.relations import Relation, holds_for


class Unavailable(Exception):
    """The API has no way to do that. It ends the check, for this operation, without a finding."""


class Trial:
    """Nothing is deleted or rolled back until it ends."""

    def __init__(self, probe: Probe, play: Callable[[Case], Played]) -> None:
        self._probe, self._play = probe, play
        self._played: dict[Case, Played] = {}
        self.watched: list[Played] = []

    def __getitem__(self, step: Case) -> Played:
        return self._played[step]

    def send(self, *steps: Case, watch: bool = False) -> Played:
        """Send those that were not sent yet, and give the last one's answer. With `watch`, its crash is a finding."""
        for step in steps:
            if step not in self._played:
                played = None if self._probe.exhausted else self._probe.play(step, watching=False, by=self._play)
                if played is None:
                    raise Unavailable
                self._played |= {earlier.case: earlier for earlier in played.chain()} | {step: played}
        if watch:
            self.watched.append(self[steps[-1]])
        return self[steps[-1]]

    def holds(self, relation: Relation) -> bool:
        """For a relation between steps that were sent."""
        return holds_for(relation, {step: self[step].exchange for step in relation.steps() if isinstance(step, Case)})
