"""A request that succeeded with a key from a list, sent for one of the run's own resources instead.

Reaching takes whatever works first. A check needs to know whose the resource is, and what it holds.
"""

from __future__ import annotations

from dataclasses import replace

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.knowledge.binding import Binder
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Ref, refs


def on_own_resources(case: Case, probe: Probe) -> Case:
    """The case itself, if nothing of the run's own will do."""
    memory = probe.memory
    if ("on own resources", case) not in memory.facts and any(_is_borrowed(ref) for _, ref in refs(case)):
        for need in memory.graph.needs(case.operation):
            any(map(probe.reach, filter(memory.routes.may_create, need.producers[:2])))
        own = _with_own_keys(case, memory.binder)
        played = None if own is case else probe.prepare(own.copy())
        memory.facts["on own resources", case] = own if played and played.succeeded else case
    found: Case = memory.facts.get(("on own resources", case), case)
    return found


def _is_borrowed(leaf: object) -> bool:
    """From a list. What the read of one resource gave, such as its version, stays."""
    return isinstance(leaf, Ref) and not leaf.ours and leaf.case.operation.safe and 0 in leaf.selector.pointer


def _with_own_keys(case: Case, binder: Binder) -> Case:
    for name in case.operation.path_names[-1:]:
        if _is_borrowed(case.get(("path", name))) and not case.after:
            paths = (path for path in binder.paths(case) if isinstance(path[name], Ref) and path[name].ours)
            case = next((case.set(("path",), path) for path in paths), case)
    for pointer, slot in binder.slots(case).items():
        if pointer[0] != "path" and _is_borrowed(case.get(pointer)):
            for own in [leaf for leaf in binder.alternatives(slot, case) if isinstance(leaf, Ref) and leaf.ours][:1]:
                # A transfer needs two accounts.
                is_used = any(ref == own for _, ref in refs(case))
                case = case.set(pointer, replace(own, case=own.case.copy()) if is_used else own)
    return case
