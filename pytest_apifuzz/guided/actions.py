"""The writes that may change what an operation meets."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.server.provenance import declared
from pytest_apifuzz.generate.fields import root_fields
from pytest_apifuzz.generate.variants import validity
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.guided.markers import marked
from pytest_apifuzz.knowledge.addressing import subject
from pytest_apifuzz.knowledge.routes import common_length, deletes, only_asks, shape
from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.model.case import ABSENT, Case, Exact, Pointer, Verbatim, leaves
from pytest_apifuzz.model.refs import Ref, ancestry, fingerprint, refs
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.model import Operation

_MOST_ASKED, _MOST_OPERATIONS, _MOST_VARIANTS = 24, 10, 8


def actions_for(probe: Probe, kept: Sequence[Look]) -> list[Case]:
    """Each write's usual request, and those of its variants that have shown something new."""
    leads, actions = probe.memory.leads, list[Case]()
    usual = [case for operation in _writes_near(probe) if (case := _usual(operation, probe)) and _belongs(case, probe)]
    usual.sort(key=lambda case: not shared_fields(probe.base, case))
    for case in usual[:_MOST_OPERATIONS]:
        operation = case.operation
        own = [look.case for look in kept if look.case.operation is operation]
        found = [one for one in (*own, *leads.steps[operation], *leads.branches[operation]) if _is_ordinary(one, case)]
        full = [marked(case, probe.fixed_places(case), fill=True)] if operation.method in ("PUT", "PATCH") else []
        actions += islice({fingerprint(one): one for one in (case, *full, *found)}.values(), _MOST_VARIANTS)
    return actions


def resource_of(case: Case) -> Case | None:
    """The create of what the case is about, or else of the first thing that it names."""
    named = (ref.case for _, ref in refs(case) if not ref.case.watched)
    return next((made for made in (subject(case), *named) if made and not made.operation.safe), None)


def shared_fields(case: Case, other: Case) -> list[Pointer]:
    """Where two operations name somebody or something, and the first does so with a value of its own."""
    places = (at for at, leaf in leaves(case.values) if at[0] == "body" and isinstance(leaf, str | Unique))
    is_other = case.operation is not other.operation
    return [at for at in places if is_other and isinstance(other.get(at), Unique | Ref) and not secrecy(str(at[-1]))]


def _takes_a_code(case: Case) -> bool:
    return any(secrecy(str(at[-1])) for at, _ in leaves(case.values) if at)


def _writes_near(probe: Probe) -> list[Operation]:
    memory, mine, made = probe.memory, shape(probe.operation), resource_of(probe.base)
    near = list(memory.routes.beneath(mine[:1]))
    near += [*memory.routes.beneath(shape(made.operation)), *memory.creates_that_need(made.operation)] if made else []
    near += [op for op in memory.routes.operations if not op.path_names] if _takes_a_code(probe.base) else []
    writes = [op for op in dict.fromkeys(near) if not (only_asks(op) or deletes(op) or runs_last(op))]
    names = declared(probe.operation).keys()
    writes.sort(key=lambda op: (-common_length(mine, shape(op)), -len(names & declared(op).keys())))
    return writes[:_MOST_ASKED]


def _usual(operation: Operation, probe: Probe) -> Case | None:
    """An action that is allowed only in a later state has not succeeded yet."""
    probe.reach(operation)
    return probe.best(operation)


def _belongs(case: Case, probe: Probe) -> bool:
    made, theirs = resource_of(probe.base), resource_of(case)
    if theirs:
        return bool(made and made.operation is theirs.operation)
    is_loose = made and (case.operation is made.operation or not shared_fields(case, made))
    return not (is_loose or case.operation.path_names or case.identity == "throwaway")


def _is_ordinary(variant: Case, usual: Case) -> bool:
    """It is about a resource of ours, and the document allows it."""
    has_same_keys = all(isinstance(variant.get(at), Ref) for at, _ in refs(usual))
    given = [(field, variant.get(field.pointer)) for field in root_fields(variant)]
    is_valid = all(not field.required if one is ABSENT else validity(field, one) is not False for field, one in given)
    is_valid = is_valid and not any(isinstance(leaf, Exact | Verbatim) for _, leaf in leaves(variant.values))
    is_hidden = any(step.watched for step in ancestry(variant))
    return has_same_keys and is_valid and variant.identity == usual.identity and not is_hidden
