"""From a suspicious answer to a finding: narrowed down, grouped, shrunk, confirmed."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.confirmation import Confirmer
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.findings.minimiser import STATE, Minimiser
from pytest_apifuzz.engine.findings.script import script
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.settling import past_the_cache
from pytest_apifuzz.errors import RunStopped
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import ABSENT, Change, Exact, Verbatim, spell
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.model import Claim, Configured, Unique
from pytest_apifuzz.settings import CRASHES
from pytest_apifuzz.spec.model import Operation

_SHRINK_REQUESTS, _SHRINK_SECONDS = 150, 10
_MOST_SIGHTINGS = 3
_CRASH_SHARE = 0.015
"""Of the run's time that is left: what narrowing a crash down may take, even when its item's time is up."""


class Investigator:
    def __init__(
        self,
        resources: Resources,
        memory: Memory,
        judge: Judge,
        report: Callable[[Finding], None],
        run_time: TimeLimit,
        back_off: Callable[[], None],
    ) -> None:
        self.confirmer = Confirmer(resources, memory, run_time)
        self._resources, self._memory, self._report, self._run_time = resources, memory, report, run_time
        self._judge, self._back_off = judge, back_off
        self._groups: dict[tuple[Operation, str, str], list[frozenset[str]]] = {}
        """For each fault, the sets of fields that are known to bring it about."""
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

    def report_as_seen(self, candidate: Candidate) -> None:
        """For when nothing more can be sent."""
        known = self._groups.setdefault((candidate.operation, candidate.fault.oracle, candidate.fault.signature), [])
        if not known:
            known.append(frozenset())
            self._conclude(candidate, candidate.played, [], (), reproduced=False)

    def pursue(self, candidate: Candidate, time: TimeLimit) -> None:
        if self.knows(candidate.operation, candidate.fault):
            return
        known = self._groups.setdefault((candidate.operation, candidate.fault.oracle, candidate.fault.signature), [])
        budget = Budget(_SHRINK_REQUESTS, _shrinking(time))
        minimiser = Minimiser(
            self._resources, candidate, budget, passed_before=candidate.operation in self._memory.successes
        )
        edits = minimiser.edits
        try:
            if any(minimiser.is_explained_by(fields) for fields in known):
                return
            if candidate.played.overlapped and not self._recurs_alone(candidate, time):
                return
            if candidate.fault.oracle in CRASHES and len(edits) > 1:
                budget.time = TimeLimit(max(budget.time.until, self._run_time.share(_CRASH_SHARE).until))
            edits = minimiser.narrow()
            if minimiser.fields(edits) in known:
                return
            if any(minimiser.is_other_end_of(fields, edits) for fields in known):
                known.append(minimiser.fields(edits))
                return
            edits = minimiser.simplify(edits)
            if minimiser.fields(edits) in known:
                return
            candidate, played = self.confirmer.confirm(candidate, minimiser.case(edits), _shrinking(time))
            if played and not time.hurried and (plain := self.confirmer.unchanged(candidate, played, edits)):
                played, edits = plain, []
        except RunStopped:
            self._conclude(
                candidate, candidate.played, minimiser.edits, minimiser.fields(minimiser.edits), reproduced=False
            )
            raise
        if played and self._echoes_invalid_input(candidate.fault, played):
            return
        fields = minimiser.fields(edits)
        if fields in known:
            return
        if fields and candidate.rests_on_leavings:  # the value merely collided with stored data
            is_new, fields = STATE not in known, STATE
            known.append(minimiser.fields(edits))
            if not is_new:
                return
        group = (candidate.operation, candidate.fault.oracle, candidate.fault.signature, fields)
        evidence = played or self.confirmer.with_surroundings(candidate, candidate.played)

        def close_group() -> None:
            self._unconfirmed.pop(group, None)
            known.append(fields)
            if minimiser.sticky:  # every later request of this kind crashes too, for the same reason
                known.append(frozenset())
            shown = edits if played else minimiser.edits
            self._conclude(candidate, evidence, shown, fields, reproduced=played is not None)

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

    def _conclude(
        self, candidate: Candidate, played: Played, edits: Sequence[Change], fields: Iterable[str], *, reproduced: bool
    ) -> None:
        fault, label = candidate.fault, candidate.operation.label
        changes = tuple(_describe(edit, candidate.change) for edit in edits)
        summary, check = fault.summary, dict(fault.check)
        if fault.oracle in CRASHES:
            earlier = ", ".join(dict.fromkeys(step.operation.label for step in played.case.after))
            causes = [*changes[:3], *filter(None, [candidate.circumstance])]
            summary += f" when {' and '.join(causes)}" if causes else ""
            summary += f" (after {earlier})" if candidate.circumstance and earlier else ""
            # The exception is known only in process, so a known bug is also recognised by what brings it about.
            places = sorted({spell(edit.pointer) for edit in edits})
            if trigger := [*places, *([f"after {earlier}".strip()] if candidate.circumstance else [])]:
                check |= {"trigger": trigger} | ({"site": crash.site} if (crash := played.response.crash) else {})
        identity = [label, fault.oracle, fault.signature, *sorted(fields)]
        group = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
        if candidate.relation:
            check = {"bug_if": candidate.relation(played).stored()} | ({"settle": True} if candidate.settled else {})
        field = fault.field or (spell(edits[0].pointer) if len(edits) == 1 and fault.oracle in CRASHES else None)
        claim = Claim(fault.oracle, label, summary, check, group, field)
        name = "-".join([*re.findall("[a-z0-9]+", f"{label[:70]} {fault.oracle}".lower()), group[:6]])
        exchanges = tuple(step.exchange for step in played.chain())
        scenario = past_the_cache(script(played, claim)) if candidate.settled else script(played, claim)
        self._reported.add((candidate.operation, fault.oracle))
        self._report(Finding(name, claim, scenario, exchanges, changes, reproduced, fault.signature))


def _shrinking(time: TimeLimit) -> TimeLimit:
    return TimeLimit(min(monotonic() + _SHRINK_SECONDS, time.share(0.5).until), time.hurried)


def _describe(edit: Change, original: Change | None) -> str:
    if original and (original.pointer, original.value) == (edit.pointer, edit.value):
        return original.description
    subject, value = f'"{spell(edit.pointer[1:])}"' if edit.pointer[1:] else "the body", edit.value
    if value is ABSENT:
        return f"{subject} is left out"
    if isinstance(value, Ref):
        return f"{subject} comes from {value.case.operation.label}"
    if isinstance(value, Unique):
        return f"{subject} is a new value"
    if isinstance(value, Exact):
        return f"{subject} is {value.text}"
    if isinstance(value, Verbatim):
        return f"{subject} is {str(value.content[:40])[1:]}, sent as {value.content_type or 'no type'}"
    if isinstance(value, Configured | bytes):
        return f"{subject} is given"
    if isinstance(value, str) and len(value) > 40:
        return f"{subject} has {len(value):,} characters"
    text = json.dumps(value, default=lambda _: "...")
    return f"{subject} is {text if len(text) <= 60 else text[:57] + '...'}"
