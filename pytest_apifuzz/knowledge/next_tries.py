"""What to try after a refusal, on the same path. Each try has a cost: the higher, the less likely it is to help."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from pytest_apifuzz.generate.requests import answer_to_refusal
from pytest_apifuzz.knowledge.bodies import other_media_types
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.records import from_records, sent_back
from pytest_apifuzz.knowledge.refusals import is_switched_off
from pytest_apifuzz.knowledge.variations import (
    extras,
    other_branches,
    preludes,
    with_common_parents,
    with_extras,
    with_flagged_parent,
    with_other_makers,
    with_path_values,
)
from pytest_apifuzz.lexicon.sentences import SAYS_MISSING
from pytest_apifuzz.model.case import ABSENT, Case
from pytest_apifuzz.model.refs import Played

Tries = Iterator[tuple[float, Case]]


def next_tries(case: Case, refused: Played, memory: Memory, prepared: Callable[[Case], Case], *, lost: bool) -> Tries:
    """If it is `lost`, the path may be wrong, and other paths come before most of these."""
    answer, doubt = refused.response, 1.5 if lost and case.operation.path_names else 0
    yield from _ranked(answer_to_refusal(case, answer), -0.1, 0.05)
    repaired = memory.repairs.candidates(replace(refused, case=case))
    yield from _ranked(repaired, doubt / 3, 0.15)
    if is_switched_off(answer):
        yield from _ranked(islice(with_flagged_parent(case, answer, memory), 2), 0, 0.3)
        doubt += 2
    if answer.status == 415:
        yield from _ranked(other_media_types(case, answer, memory), -0.5, 0.05)
        return
    yield 0.1, with_common_parents(case)
    yield from _ranked(islice(with_other_makers(case, memory), 2), 0.105, 0.3)
    yield from _ranked(filter(None, [sent_back(case, memory)]), 0.12 + doubt, 0)
    yield from _ranked(from_records(case, memory), 0.2 + doubt, 0.2)
    yield 0.7 + doubt, with_path_values(case)
    yield 0.8 + doubt, memory.binder.link(case, eagerly=True)
    yield from _ranked(islice(other_branches(case, memory), 6), 0.85 + doubt, 0.3)
    additions = extras(case, memory, prepared)
    if SAYS_MISSING.search(answer.text[:500].lower()):  # it may want one of several objects, and not say which
        base = repaired[0] if repaired and isinstance(repaired[0].get(("body",)), dict) else case
        objects = [one.pointer for one in additions if isinstance(one.value, dict) and base.get(one.pointer) is ABSENT]
        yield from _ranked((base.set(pointer, {}) for pointer in objects[:3]), 0.25 + doubt, 0.3)
    # The refusal names nothing that helps, so bisect the optional fields.
    plain = [extra for extra in additions if not isinstance(extra.value, bool | dict | list)]
    groups = [plain, additions, plain[: len(plain) // 2], plain[len(plain) // 2 :], *([one] for one in additions[:12])]
    yield from _ranked((with_extras(case, group) for group in groups), 0.9 + doubt, 0.25)
    is_conflict = answer.status == 409
    yield from _ranked(preludes(case, memory, anew=is_conflict), 0.4 if is_conflict else 1.3, 0.3)
    for pointer, slot in memory.binder.slots(case).items():
        if slot.collection is None and slot.name.key and case.get(pointer) is not ABSENT:
            others = (case.set(pointer, other) for other in memory.binder.alternatives(slot, case))
            yield from _ranked(others, 1.4 + doubt / 2, 0.2)
    yield from _ranked(islice(other_media_types(case, answer, memory), 3), 2.5, 0)


def _ranked(cases: Iterable[Case], first: float, step: float) -> Tries:
    return ((first + step * rank, case) for rank, case in enumerate(cases))
