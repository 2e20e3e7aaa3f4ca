"""One test's way from answers to findings."""

from __future__ import annotations

from pytest_apifuzz.engine.budget import TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.investigation import Investigator
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.spec.model import Operation


class Inquiry:
    def __init__(self, judge: Judge, investigator: Investigator, time: TimeLimit, notes: list[str]) -> None:
        self._judge, self._investigator, self._time, self._notes = judge, investigator, time, notes
        self.candidates, self.note_write = judge.candidates, investigator.confirmer.history.append
        self.knows, self.has_finding = investigator.knows, investigator.has_finding

    def wants(self, operation: Operation, fault: Fault) -> bool:
        return self._judge.settings(operation).checks(fault.oracle) and not self.knows(operation, fault)

    def pursue(self, candidate: Candidate) -> None:
        self._investigator.pursue(candidate, self._time)

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)
