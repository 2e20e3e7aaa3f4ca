"""One test's way from answers to findings. While requests overlap, candidates wait to be looked into alone."""

from __future__ import annotations

import time

from pytest_apifuzz.engine.budget import TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.investigation import Investigator
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire import lanes

_MOST_POSTPONED_ALIKE = 24
_GRACE = 0.3
"""Of the test's time: what postponed candidates get, even if it is up by then."""


class Inquiry:
    def __init__(self, judge: Judge, investigator: Investigator, limit: TimeLimit, notes: list[str]) -> None:
        self._judge, self._investigator, self._limit, self._notes = judge, investigator, limit, notes
        self.candidates, self.note_write = judge.candidates, investigator.confirmer.history.append
        self.leaks = judge.leaks
        self.knows, self._grace = investigator.knows, limit.seconds * _GRACE
        self._postponed: dict[tuple[Operation, str, str], dict[object, Candidate]] = {}

    def wants(self, operation: Operation, fault: Fault) -> bool:
        return self._judge.settings(operation).checks(fault.oracle) and not self.knows(operation, fault)

    def has_finding(self, operation: Operation, oracle: str) -> bool:
        is_postponed = any(key[:2] == (operation, oracle) for key in self._postponed)
        return is_postponed or self._investigator.has_finding(operation, oracle)

    def pursue(self, candidate: Candidate) -> None:
        operation, fault = candidate.operation, candidate.fault
        if not lanes.are_running():
            self._investigator.pursue(candidate, self._limit)
        elif self._investigator.is_news(candidate):
            alike = self._postponed.setdefault((operation, fault.oracle, fault.signature), {})
            if len(alike) < _MOST_POSTPONED_ALIKE:
                change = candidate.change
                alike.setdefault((change.pointer, change.operator) if change else candidate, candidate)

    @property
    def has_postponed(self) -> bool:
        return bool(self._postponed)

    def pursue_postponed(self) -> None:
        limit = TimeLimit(max(self._limit.until, time.monotonic() + self._grace), self._limit.hurried)
        while self._postponed:
            first, *others = self._postponed.pop(next(iter(self._postponed))).values()
            self._investigator.pursue(first, limit)
            for candidate in others:
                if not limit.is_up:
                    self._investigator.pursue(candidate, limit)

    def abandoned(self) -> list[Candidate]:
        return [candidate for alike in self._postponed.values() for candidate in alike.values()]

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)
