"""Bugs are not behaviour to keep, so what shows a finding stays out of a recording."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from pytest_apifuzz.baseline.model import RecordedScenario, RecordedStep
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.model.case import leaves, spell
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.settings import ANSWER_ORACLES
from pytest_apifuzz.wire.messages import Request

_OF_ONE_FIELD = ("response-schema", "response-format", "response-headers", "data-leak")
_OF_A_STORED_FIELD = ("lost-write", "side-effect", "mass-assignment", "broken-link", "data-leak")


def without_faults(scenario: RecordedScenario, faults: Sequence[Sequence[Fault]]) -> RecordedScenario | None:
    """Given the faults of each answer. One of a single field costs only that field."""
    steps = []
    for step, found in zip(scenario.steps, faults, strict=True):
        for fault in found:
            if fault.oracle == "content-type":
                step = ignoring(step, "content-type")
            elif fault.oracle in _OF_ONE_FIELD and (name := _name_of(fault.field)):
                step = _mistyped(step, name) if _is_of_a_type(fault) else ignoring(step, name)
            elif fault.oracle != "undocumented-status":  # That is mostly the document's fault.
                return None
        steps.append(step)
    return replace(scenario, steps=tuple(steps))


def _is_of_a_type(fault: Fault) -> bool:
    return fault.oracle == "response-schema" and [*fault.check.get("schema", ())] == ["type"]


def _mistyped(step: RecordedStep, name: str) -> RecordedStep:
    """Often the document is what is wrong, so the value is compared for as long as it keeps its type."""
    return replace(step, answer={**step.answer, "mistyped": sorted({*step.answer.get("mistyped", ()), name})})


def without_findings(scenario: RecordedScenario, findings: Iterable[Finding]) -> RecordedScenario | None:
    """The same for the findings of checks, which take several requests to show."""
    for finding in findings:
        if finding.claim.oracle not in ANSWER_ORACLES and _repeats(scenario, finding):
            if not (finding.claim.oracle in _OF_A_STORED_FIELD and (name := _name_of(finding.claim.field))):
                return None
            scenario = replace(scenario, steps=tuple(ignoring(step, name) for step in scenario.steps))
    return scenario


def _repeats(scenario: RecordedScenario, finding: Finding) -> bool:
    """Whether it has the finding's last write and last request, in that order, with the same statuses."""
    *earlier, last = finding.exchanges
    writes = [seen for seen in earlier if seen.request.method != "GET" and seen.operation != last.operation]
    if finding.claim.oracle == "use-after-delete" and writes:  # What is not gone shows in any later answer.
        deletion = writes[-1].operation, writes[-1].response.status
        return any((one.operation, one.status) == deletion for one in scenario.all_steps[:-1])
    is_list = finding.claim.oracle in ("paging", "filtering", "sorting")
    remaining = iter(scenario.all_steps)
    return not finding.scenario.is_simultaneous and all(
        any(
            (one.operation, one.status) == (seen.operation, seen.response.status)
            and seen.identity in ("user", one.step.identity)
            and (not is_list or _names_in(seen.request) <= {*one.input_names})
            for one in remaining
        )
        for seen in (*writes[-1:], last)
    )


def _names_in(request: Request) -> set[str]:
    query = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
    return {*(name for name, _ in query), *(spell(at) for at, _ in leaves(request.json) if at)}


def _name_of(field: str | None) -> str | None:
    """`name` for `body.tags[*].name`."""
    location, *names = re.sub(r"\[\*\]", "", field or "").split(".")
    return (names[-1].lower() if location == "header" else names[-1]) if names else None


def ignoring(step: RecordedStep, *names: str) -> RecordedStep:
    if not names:
        return step
    answer = {key: _without(part, names) for key, part in step.answer.items()}
    return replace(step, answer=answer | {"ignore": sorted({*step.answer.get("ignore", ()), *names})})


def _without(tree: Any, names: Collection[str]) -> Any:
    if isinstance(tree, dict):
        return {key: _without(part, names) for key, part in tree.items() if key not in names}
    return [_without(item, names) for item in tree] if isinstance(tree, list) else tree
