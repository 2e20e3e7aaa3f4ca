"""Showing the answer of a look to the oracles, in such a way that what was changed can be made small."""

from __future__ import annotations

from dataclasses import replace

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.shrinking import differences
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.negotiation import ACCEPT
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.knowledge.bodies import changed_media_type
from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.model.refs import Ref, ancestry, substitute


def judge(look: Look, probe: Probe) -> list[Candidate]:
    """Returns the candidates that should wait. A series of actions may show them together with what they rest on."""
    played, is_own = look.played, look.case.operation is probe.operation
    for earlier in look.earlier:
        if earlier.response.status >= 500:
            probe.watch_sequence(earlier)
            return []
    # The app takes a learned value on purpose, so that one is not judged as invalid input.
    found = probe.inquiry.candidates(
        played, accepted_before=False, crashes_only=not is_own or _is_undocumented(look.case)
    )
    candidates = [_with_what_varied(candidate, look, probe) for candidate in found]
    if any(step.watched for step in ancestry(look.case)):
        if not look.case.after:  # The hidden value may be a code that some earlier request has left.
            return candidates
    elif (
        played.succeeded
        and is_own
        and not _is_undocumented(look.case)
        and probe.operation not in probe.memory.successes
    ):
        probe.adopt(played)
    for candidate in candidates:
        probe.inquiry.pursue(candidate)
    return []


def _is_undocumented(case: Case) -> bool:
    """The document promises nothing of the answer to a media type or a parameter that it does not have."""
    media_types = {content.media_type for content in case.operation.inputs.bodies}
    if media_types and case.content and case.content.media_type not in media_types:
        return True
    declared = {(parameter.location, parameter.name) for parameter in case.operation.inputs.parameters}
    sent = {(location, name) for location in ("query", "header", "cookie") for name in case.values.get(location, ())}
    return not sent <= declared | {ACCEPT}


def _with_what_varied(candidate: Candidate, look: Look, probe: Probe) -> Candidate:
    case, base = look.case, probe.best(look.case.operation)
    circumstance = "others came first" if base and case.after != base.after and case.after else ""
    if base and (media_type := changed_media_type(case, base)):
        circumstance = f"the body is {media_type}"
    for step in (one.case for one in look.earlier if not one.case.watched) if base else ():
        has_learned = any(str(leaf) in probe.memory.leads.learned for _, leaf in leaves(step.values))
        if base and _differs(case, base):
            circumstance = circumstance or "its resource has a value that the code asks for" * has_learned
        elif (usual := probe.best(step.operation)) and _differs(step, usual):

            def then(version: Case, step: Case = step) -> Case:
                return substitute(case, {step: version}).copy()

            return replace(candidate, varied=step, base=usual, then=then, circumstance="it has been stored")
    return replace(candidate, varied=case, base=base, circumstance=circumstance)


def _differs(case: Case, usual: Case) -> bool:
    """In more than which resource it is about."""
    edits = differences(usual.values, case.values)
    return any(not (isinstance(edit.value, Ref) and isinstance(usual.get(edit.pointer), Ref)) for edit in edits)
