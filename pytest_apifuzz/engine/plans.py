"""A check gives plans. A plan is a few steps, and the relation between their answers that would be a bug."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.resource import Resource, sequence_of
from pytest_apifuzz.engine.server.settling import Cached
from pytest_apifuzz.engine.trial import Unavailable
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, ancestry
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.oracles.relations import Relation, holds
from pytest_apifuzz.settings import Phase
from pytest_apifuzz.spec.model import Operation

_MOST_FIRST_TRIES = 3


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Case]
    _: KW_ONLY
    bug_if: Relation
    summary: str = ""
    """What is wrong if it holds. By default, the first line of the check's docstring."""
    field: str | None = None
    """The field at fault, as ignore rules name it. Each field of an operation is a finding of its own."""
    blames: Operation | None = None
    """By default, the operation of the last step."""
    settle: bool = False
    """Whether the relation must still hold when the writes have had time to become visible."""
    attempt: Case | None = None
    """A step before the last that a mended server may refuse. Otherwise a replay takes that for failed set-up."""
    tries: int = 1
    """For a bug that does not show each time: how often a replay tries."""


class Check(Protocol):
    """A `strategy` attribute, "lifecycle" by default, names the strategy that runs it."""

    name: str

    def plans(self, resource: Resource) -> Iterable[Plan] | Plan | None: ...


@dataclass
class RunChecks:
    """The strategy that runs the checks which name it."""

    name: str
    share: float
    phase: Phase = "checks"
    also_in: Phase | None = None
    """The phase that ran it in release 0.1, and still does."""
    divides, has_own_cases = False, True

    def __call__(self, probe: Probe) -> None:
        mine = [check for check in probe.test.checks if getattr(check, "strategy", "lifecycle") == self.name]
        for check in mine if probe.reached else ():
            if not probe.settings.time:  # No check takes cases from another, or from the sweep.
                probe.budget = Budget(probe.settings.cases, probe.budget.time)
            if probe.settings.checks(check.name) and not probe.exhausted:
                with suppress(Unavailable):
                    _run(check, probe)


def is_built_in(part: object) -> bool:
    return str(getattr(part, "__module__", "")).startswith("pytest_apifuzz.")


def idle_checks(checks: Sequence[Check], memory: Memory) -> Iterator[str]:
    """A note for each of the user's checks that was asked and never had anything to send."""
    for check in checks:
        if memory.facts.get(("planned", check.name)) is False and not is_built_in(check):
            yield f"the check {check.name!r} gave no plan; it may have asked a resource for what the API does not have"


def _run(check: Check, probe: Probe) -> None:
    probe.memory.facts.setdefault(("planned", check.name), False)
    plans = check.plans(Resource.of(probe))
    for plan in [plans] if isinstance(plans, Plan) else plans or ():
        probe.memory.facts["planned", check.name] = True
        summary = plan.summary or (inspect.getdoc(check) or check.name).partition("\n")[0]
        try_plan(plan, Fault(check.name, summary, plan.field or "", plan.field), probe)
        if probe.exhausted:
            return


def try_plan(plan: Plan, fault: Fault, probe: Probe, *, judges_answer: bool = True) -> None:
    case = sequence_of(plan.steps)
    operation, named = plan.blames or case.operation, {*plan.bug_if.steps(), *filter(None, [plan.attempt])}
    if not named <= {plan.steps[-1], *ancestry(case)}:
        raise UsageError(f"the check {fault.oracle!r} has a plan whose `bug_if` names a step that it does not send")
    if not probe.inquiry.wants(operation, fault):
        return
    for step in (*ancestry(case), case):
        if why := probe.runner.obstacle(step.copies, step.identity):
            probe.note(f"{fault.oracle} is not checked: requests cannot be sent at once, because {why}")
            return

    def numbers(played: Played) -> dict[Case, int]:
        found = {step.case: number for number, step in enumerate(played.chain(), 1)}
        return {**found, plan.steps[-1]: len(found)}

    def shows(played: Played) -> bool:
        return holds(plan.bug_if.renamed(numbers(played).__getitem__), [step.exchange for step in played.chain()])

    def stored(played: Played) -> dict[str, Any]:
        more = {"settle": plan.settle, "attempt": plan.attempt and numbers(played)[plan.attempt]}
        more["tries"] = plan.tries if plan.tries > 1 else None
        relation = plan.bug_if.renamed(numbers(played).__getitem__)
        return {"bug_if": relation.stored()} | {key: value for key, value in more.items() if value}

    for _ in range(min(plan.tries, _MOST_FIRST_TRIES)):
        probe.tidy()
        try:
            played = probe.play(case, doubted=shows if plan.settle else None)
        except Cached:
            cause = f"{case.operation.label}, whose answers are cached for long"
            probe.note(f"{fault.oracle} is not checked with {cause}; to wait for that, set `settle`")
            return
        if played and judges_answer:
            probe.watch_sequence(played)
        if played and shows(played):
            needed = {earlier for step in named if isinstance(step, Case) for earlier in (step, *ancestry(step))}
            spare = tuple(step for step in plan.steps[:-1] if step not in needed)
            candidate = Candidate(fault, played, shows, blamed=operation, relation=stored, spare=spare)
            probe.inquiry.pursue(replace(candidate, tries=plan.tries))
            return
        if not played or probe.exhausted:
            return
