"""Showing each exchange to the oracles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.server.sender import Sender
from pytest_apifuzz.model.case import Case, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.oracles.crashes import crash_signature
from pytest_apifuzz.oracles.model import Fault, Observation, Oracle
from pytest_apifuzz.oracles.responses import examine
from pytest_apifuzz.scenario.model import Configured
from pytest_apifuzz.settings import CRASHES, Settings
from pytest_apifuzz.spec.model import Operation

_MOST_WORDINGS = 10


class Judge:
    def __init__(self, settings: Settings, sender: Sender, oracles: Sequence[Oracle]) -> None:
        self._settings, self._sender, self._oracles = settings, sender, oracles
        self._overrides = {label: settings.for_operation(label) for label in settings.operations}
        self._crashes: defaultdict[Operation, dict[str, Observation]] = defaultdict(dict)
        self.coerced = 0

    def settings(self, operation: Operation) -> Settings:
        return self._overrides.get(operation.label, self._settings)

    def supplied(self, operation: Operation) -> list[Pointer]:
        """The parameters that the credentials fill in. They are never fuzzed."""
        places = self._sender.runner.credentials["user"].places()
        parameters = operation.inputs.parameters if places else ()
        return [(p.location, p.name) for p in parameters if (p.location, p.name.lower()) in places]

    def candidates(self, played: Played, *, accepted_before: bool, crashes_only: bool = False) -> list[Candidate]:
        seen = self._observe(played, accepted_before)
        faults = [fault for fault in self._examine(seen) if not crashes_only or fault.oracle in CRASHES]
        if "judgement" in vars(seen) and played.succeeded:
            self.coerced += seen.judgement.validity.name == "COERCIBLE"
        return [self._candidate(fault, played, accepted_before) for fault in faults]

    def leaks(self, played: Played) -> list[Candidate]:
        """For an answer that the other oracles do not judge."""
        oracles = [oracle for oracle in self._oracles if oracle.name == "data-leak"]
        return [self._candidate(fault, played, False) for fault in examine(self._observe(played, False), oracles)]

    def _examine(self, seen: Observation) -> list[Fault]:
        faults = examine(seen, self._oracles)
        return [self._as_first_seen(fault, seen) if fault.oracle == "server-error" else fault for fault in faults]

    def _as_first_seen(self, fault: Fault, seen: Observation) -> Fault:
        """A crash keeps its signature when a word of its message happens to be sent, and is taken for an echo."""
        earlier = self._crashes[seen.case.operation]
        if fault.signature in earlier or len(earlier) >= _MOST_WORDINGS:
            return fault
        for signature, first in earlier.items():
            theirs = crash_signature(first.case, first.exchange.response, seen.case)
            if theirs == crash_signature(seen.case, seen.exchange.response, first.case):
                return replace(fault, signature=signature)
        earlier[fault.signature] = seen
        return fault

    def _candidate(self, fault: Fault, played: Played, accepted_before: bool) -> Candidate:
        def shows(other: Played) -> bool:
            faults = self._examine(self._observe(other, accepted_before))
            return any((found.oracle, found.signature) == (fault.oracle, fault.signature) for found in faults)

        return Candidate(fault, played, shows)

    def _observe(self, played: Played, accepted_before: bool) -> Observation:
        operation = played.case.operation
        trusted = {*_given(played.case), *self.supplied(operation)}
        return Observation(played.sent, played.exchange, self.settings(operation), accepted_before, trusted)


def _given(case: Case) -> list[Pointer]:
    return [pointer for pointer, leaf in leaves(case.values) if isinstance(leaf, Ref | Configured)]
