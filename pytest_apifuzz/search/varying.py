"""What the strategies that vary one request have in common."""

from __future__ import annotations

from dataclasses import replace

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.throwaway import as_user_of
from pytest_apifuzz.generate.negotiation import ACCEPT
from pytest_apifuzz.generate.waiting import asked_wait, longest_wait
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import ABSENT, Case, Change, leaves
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.scenario.model import Configured, Unique

_SLOW_SECONDS = 0.9


def send_variant(probe: Probe, case: Case, change: Change | None = None) -> Played | None:
    """`probe.send`, except that a server which has once waited as it was asked to is not asked to wait again."""
    facts, key = probe.memory.facts, ("waited", probe.operation)
    if facts.get(key) and _waits_longer(case, probe):
        return None
    played = probe.send(case, change)
    if played and (played.response.seconds > _SLOW_SECONDS or played.response.failure == "timeout"):
        facts[key] = facts.get(key) or _waits_longer(case, probe)
    return played


def _waits_longer(case: Case, probe: Probe) -> bool:
    return asked_wait(case) > asked_wait(probe.base) if probe.reached else longest_wait(case) > 0


def in_context(case: Case, probe: Probe, *, own_path: bool = False) -> Case:
    """The case with the references, known values and prerequisites of a request that succeeded."""
    case = replace(probe.prepared(case), after=probe.base.after)
    if (content := probe.base.content) and case.content and content not in case.operation.inputs.bodies:
        case = replace(case, content=replace(case.content, media_type=content.media_type))
    if probe.base.identity == "throwaway":
        case = as_user_of(probe.base, case)
    for model in dict.fromkeys((probe.test.fullest, probe.base)):
        for pointer, leaf in leaves(model.values):
            if pointer[0] == "path":
                keep = isinstance(leaf, Ref | Configured | Unique) and not (own_path and only_asks(case.operation))
            else:
                keep = isinstance(leaf, Ref) and case.get(pointer) is not ABSENT
            case = case.set(pointer, leaf) if keep or pointer in probe.fixed else case
    return case if (accept := probe.base.get(ACCEPT)) is ABSENT else case.set(ACCEPT, accept)
