"""From a suspicious answer to a finding: narrowed down, grouped, shrunk, confirmed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.conclusion import finding_of
from pytest_apifuzz.engine.findings.confirmation import Confirmer
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.findings.minimiser import STATE, Minimiser
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.errors import RunStopped
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import Change
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.model.trigger import Kind, Trigger
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.settings import CRASHES
from pytest_apifuzz.spec.model import Operation

_SHRINK_REQUESTS, _SHRINK_SECONDS = 150, 10
_MOST_SIGHTINGS = 3
_CRASH_SHARE = 0.015
"""Of the run's time that is left: what narrowing a crash down may take, even when its item's time is up."""
_FaultKey = tuple[Operation, str, str]
"""With the oracle and the signature."""


class _Smallest(NamedTuple):
    edits: Sequence[Change]
    trigger: Trigger | None
    reopened: frozenset[str] | None
    """The fields of a known crash, for which it is a new trigger."""
    is_familiar: bool
    """Another operation has shown the same crash, so it is worth only a few requests."""


class Investigator:
    def __init__(
        self,
        resources: Resources,
        memory: Memory,
        judge: Judge,
        report: Callable[[Finding], None],
        run_time: TimeLimit,
        back_off: Callable[[], None],
        has_succeeded: Callable[[Operation], bool],
    ) -> None:
        self.confirmer = Confirmer(resources, memory, run_time)
        self._resources, self._memory, self._report, self._run_time = resources, memory, report, run_time
        self._judge, self._back_off, self._has_succeeded = judge, back_off, has_succeeded
        self._groups: dict[_FaultKey, list[frozenset[str]]] = {}
        """For each fault, the sets of fields that are known to bring it about."""
        self._triggers: dict[tuple[_FaultKey, frozenset[str]], set[Trigger]] = {}
        """For each crash that a change brings about, the changes that are known to."""
        self._shrunk: set[tuple[object, tuple[Kind, ...]]] = set()
        """The symptoms and triggers of which the run has a smallest example."""
        self._unconfirmed: dict[object, list[Callable[[], None]]] = {}
        """Sightings that did not recur, each as the way to report it. A later one of its group may do better."""
        self._under_load: dict[tuple[Operation, str], bool] = {}
        """What was seen only in lanes, and whether there was time to try it alone."""
        self._reported: set[tuple[Operation, str]] = set()

    @contextmanager
    def item(self) -> Iterator[None]:
        """At the end, what is still unconfirmed is reported as that."""
        try:
            yield
        finally:
            for sightings in list(self._unconfirmed.values()):
                sightings[0]()

    def knows(self, operation: Operation, fault: Fault) -> bool:
        return frozenset() in self._groups.get((operation, fault.oracle, fault.signature), ())

    def has_finding(self, operation: Operation, oracle: str) -> bool:
        return (operation, oracle) in self._reported

    def is_news(self, candidate: Candidate) -> bool:
        """An exception that is known may have another trigger, and known bugs are told apart by that."""
        may_differ = bool(candidate.change) and (_key(candidate), frozenset()) in self._triggers
        is_noise = candidate.fault.oracle == "undocumented-status" and not self._has_succeeded(candidate.operation)
        return not is_noise and (may_differ or not self.knows(candidate.operation, candidate.fault))

    def report_as_seen(self, candidate: Candidate) -> None:
        """For when nothing more can be sent."""
        known = self._groups.setdefault(_key(candidate), [])
        if not known and self.is_news(candidate):
            known.append(frozenset())
            trigger = self._minimiser(candidate, Budget()).trigger([])
            self._conclude(
                finding_of(candidate, candidate.played, [], (), trigger, reproduced=False), candidate.operation
            )

    def _minimiser(self, candidate: Candidate, budget: Budget) -> Minimiser:
        return Minimiser(
            self._resources, candidate, budget, passed_before=candidate.operation in self._memory.successes
        )

    def pursue(self, candidate: Candidate, time: TimeLimit) -> None:
        if not self.is_news(candidate):
            return
        budget = Budget(_SHRINK_REQUESTS, _shrinking(time))
        minimiser = self._minimiser(candidate, budget)
        try:
            if smallest := self._smallest(candidate, minimiser, budget, time):
                self._confirm(candidate, minimiser, smallest, time)
        except RunStopped:
            edits = minimiser.edits
            fields, trigger = minimiser.fields(edits), minimiser.trigger(edits)
            self._conclude(
                finding_of(candidate, candidate.played, edits, fields, trigger, reproduced=False), candidate.operation
            )
            raise

    def _smallest(
        self, candidate: Candidate, minimiser: Minimiser, budget: Budget, time: TimeLimit
    ) -> _Smallest | None:
        """None if it turns out to be a fault that has been reported."""
        key, edits = _key(candidate), minimiser.edits
        known = self._groups.setdefault(key, [])
        reopened = self._field_with_new_trigger(candidate, minimiser)
        others = [fields for fields in known if fields != reopened]
        if any(minimiser.is_explained_by(fields) for fields in others):
            return None
        if candidate.played.overlapped and not self._recurs_alone(candidate, time):
            return None
        if candidate.fault.oracle in CRASHES and len(edits) > 1:
            budget.time = TimeLimit(max(budget.time.until, self._run_time.share(_CRASH_SHARE).until))
        edits = minimiser.narrow()
        if minimiser.fields(edits) in others:
            return None
        if any(minimiser.is_other_end_of(fields, edits) for fields in others):
            known.append(minimiser.fields(edits))
            return None
        edits = minimiser.with_plain_values(edits)
        # The sweep's values are of one kind each. A random one shows its kind only once it is small.
        trigger = minimiser.trigger(edits) if candidate.change else None
        if trigger and trigger in self._triggers.get((key, minimiser.fields(edits)), ()):
            return None
        is_familiar = bool(trigger and (_symptom(candidate), trigger.kinds) in self._shrunk)
        small = edits if is_familiar else minimiser.simplify(edits)
        if minimiser.fields(small) in others:
            return None
        return _Smallest(small, trigger or minimiser.trigger_after_shrinking(edits, small), reopened, is_familiar)

    def _field_with_new_trigger(self, candidate: Candidate, minimiser: Minimiser) -> frozenset[str] | None:
        """The fields of a known crash, if the sweep has brought it about with a kind of value that is new there."""
        fields, trigger = minimiser.fields(minimiser.edits), minimiser.trigger(minimiser.edits)
        tried = self._triggers.get((_key(candidate), fields))
        return fields if candidate.change and trigger and tried and trigger not in tried else None

    def _confirm(self, candidate: Candidate, minimiser: Minimiser, smallest: _Smallest, time: TimeLimit) -> None:
        key, (edits, trigger, reopened, is_familiar) = _key(candidate), smallest
        known, limit = self._groups[key], replace(_shrinking(time), hurried=time.hurried or is_familiar)
        candidate, played = self.confirmer.confirm(candidate, minimiser.case(edits), limit)
        if played and not time.hurried and (plain := self.confirmer.unchanged(candidate, played, edits)):
            played, edits, trigger = plain, [], minimiser.trigger([])
        fields = minimiser.fields(edits)
        if (played and self._echoes_invalid_input(candidate.fault, played)) or (fields in known and fields != reopened):
            return
        if candidate.rests_on_leavings:  # the value merely collided with stored data
            trigger = minimiser.trigger([])
            if fields:
                is_new, fields = STATE not in known, STATE
                known.append(minimiser.fields(edits))
                if not is_new:
                    return
        group = (key, fields, trigger and replace(trigger, is_swept=True))
        evidence = played or self.confirmer.with_surroundings(candidate, candidate.played)

        def close_group() -> None:
            self._unconfirmed.pop(group, None)
            known.extend({fields} - {*known})
            if minimiser.sticky:  # every later request of this kind crashes too, for the same reason
                known.append(frozenset())
            # A stack trace tells a crash that the stored data caused from all others, so it may still have a trigger.
            is_traced = bool(evidence.response.crash) and trigger and Kind("state") in trigger.kinds
            if trigger and (trigger.fields or is_traced) and not minimiser.sticky:
                self._triggers.setdefault((key, fields), set()).add(replace(trigger, is_swept=True))
                if played and all(kind.is_odd for kind in trigger.kinds):
                    self._shrunk.add((_symptom(candidate), trigger.kinds))
            else:
                self._triggers.pop((key, frozenset() if minimiser.sticky else fields), None)
            shown = edits if played else minimiser.edits
            finding = finding_of(candidate, evidence, shown, fields, trigger, reproduced=played is not None)
            self._conclude(finding, candidate.operation)

        sightings = self._unconfirmed.setdefault(group, [])
        sightings.append(close_group)
        # Looking for what lies behind a crash is slow, so against the clock it is done once.
        costly = minimiser.sticky or (time.hurried and candidate.fault.oracle in CRASHES)
        if played or costly or len(sightings) >= _MOST_SIGHTINGS:
            close_group()

    def _recurs_alone(self, candidate: Candidate, time: TimeLimit) -> bool:
        if self.confirmer.confirm(candidate, candidate.played.case, _shrinking(time))[1]:
            return True
        self._under_load.setdefault((candidate.operation, candidate.fault.oracle), not self._run_time.is_up)
        if candidate.fault.oracle in CRASHES and not self.has_finding(candidate.operation, candidate.fault.oracle):
            self._back_off()
        return False

    def notes(self) -> Iterator[str]:
        reasons = {True: "it was seen only while our requests overlapped", False: "no time was left to try it alone"}
        for tried, reason in reasons.items():
            unreported = (key for key, was in self._under_load.items() if was == tried and not self.has_finding(*key))
            if seen := [f"{oracle} in {operation.label}" for operation, oracle in unreported]:
                named = ", ".join(seen[:3]) + (f" and {len(seen) - 3} more" if seen[3:] else "")
                yield f"not reported, because {reason}: {named}"

    def _echoes_invalid_input(self, fault: Fault, played: Played) -> bool:
        """That an invalid value was accepted is the fault. That it comes back as it was stored is no second one."""
        if fault.oracle != "response-schema" or not fault.field:
            return False
        writes = (step for step in played.chain() if not only_asks(step.case.operation))
        faults = (other.fault for step in writes for other in self._judge.candidates(step, accepted_before=True))
        accepted = (other.field for other in faults if other.oracle == "invalid-accepted" and other.field)
        return any(fault.field.endswith(field.removeprefix("body")) for field in accepted if field != "body")

    def _conclude(self, finding: Finding, operation: Operation) -> None:
        self._reported.add((operation, finding.claim.oracle))
        self._report(finding)


def _key(candidate: Candidate) -> _FaultKey:
    return candidate.operation, candidate.fault.oracle, candidate.fault.signature


def _symptom(candidate: Candidate) -> object:
    response = candidate.played.response
    return response.crash.site if response.crash else (response.status, response.failure)


def _shrinking(time: TimeLimit) -> TimeLimit:
    return TimeLimit(min(monotonic() + _SHRINK_SECONDS, time.share(0.5).until), time.hurried)
