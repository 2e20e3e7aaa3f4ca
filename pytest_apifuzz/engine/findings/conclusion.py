"""A candidate that has been looked into, written down as a finding: its words, its names and its scenario."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Sequence

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.script import script
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.engine.server.settling import past_the_cache
from pytest_apifuzz.model.case import ABSENT, Change, Exact, Verbatim, spell
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.model.trigger import Trigger
from pytest_apifuzz.oracles.crashes import without_details
from pytest_apifuzz.scenario.model import Claim, Configured, Unique


def finding_of(
    candidate: Candidate,
    played: Played,
    edits: Sequence[Change],
    fields: Iterable[str],
    trigger: Trigger | None,
    *,
    reproduced: bool,
) -> Finding:
    """Only a crash has a trigger."""
    fault, label = candidate.fault, candidate.operation.label
    changes = tuple(_describe(edit, candidate.change) for edit in edits)
    summary, check = fault.summary, dict(fault.check)
    # Stored bugs are matched by this, so it must never change.
    group = _digest(label, fault.oracle, without_details(fault.signature), *sorted(fields))
    if trigger:
        earlier = ", ".join(dict.fromkeys(step.operation.label for step in played.case.after))
        reasons = [*changes[:3], *filter(None, [candidate.circumstance])]
        summary += f" when {' and '.join(reasons)}" if reasons else ""
        summary += f" (after {earlier})" if candidate.circumstance and earlier else ""
    if candidate.relation:
        check = candidate.relation(played)
    field = fault.field or (spell(edits[0].pointer) if len(edits) == 1 and trigger else None)
    claim = Claim(fault.oracle, label, summary, check, group, field)
    ending = _digest(group, fault.signature, *map(str, trigger.kinds), *trigger.fields) if trigger else group
    name = "-".join([*re.findall("[a-z0-9]+", f"{label[:70]} {fault.oracle}".lower()), ending[:6]])
    exchanges = tuple(step.exchange for step in played.chain())
    scenario = past_the_cache(script(played, claim)) if check.get("settle") else script(played, claim)
    return Finding(
        name, claim, scenario, exchanges, changes, reproduced, fault.signature, trigger, fault.shared, fault.site
    )


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def _describe(edit: Change, original: Change | None) -> str:
    if original and (original.pointer, original.value) == (edit.pointer, edit.value):
        return original.description
    if edit.description:
        return edit.description
    subject, value = f'"{spell(edit.pointer[1:])}"' if edit.pointer[1:] else "the body", edit.value
    if value is ABSENT:
        return f"{subject} is left out"
    if isinstance(value, Ref) and (inside := value.selector.parts_inside()):
        return f"{subject} has the app's own `{str(inside[0].pointer[0]).partition(' in: ')[0]}`"
    if isinstance(value, Ref):
        return f"{subject} comes from {value.case.operation.label}"
    if isinstance(value, Unique) and 0 < len(value.prefix + value.suffix) < 40 and not value.suffix.isalpha():
        ends = {"starts": value.prefix, "ends": value.suffix}
        said = " and ".join(f"{end} with {json.dumps(text)}" for end, text in ends.items() if text)
        return f"{subject} is a new value that {said}"
    if isinstance(value, Unique):
        return (
            f"{subject} has {len(str(value.new())):,} characters"
            if value.suffix.isalpha()
            else f"{subject} is a new value"
        )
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
