"""Sequences, drawn by Hypothesis, of the operations that act on one resource."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from hypothesis import strategies as st

from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.drawing import draw_many
from pytest_apifuzz.knowledge.addressing import kind_of, subject, whole_subject
from pytest_apifuzz.knowledge.routes import common_length, deletes, is_item, only_asks, shape
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import ancestry, prerequisites, refs, substitute, target
from pytest_apifuzz.settings import Phase

_MOST_NEIGHBOURS = 8
_MOST_RESOURCES = 2
_LONGEST = 4
_MOST_SEQUENCES = 40


class Sequences:
    name = "sequences"
    phase: Phase = "sequences"
    share, divides = 1.5, True

    def __call__(self, probe: Probe) -> None:
        resources = resources_of(probe)[:_MOST_RESOURCES]
        writes = [write for resource in resources for write in _neighbours(probe, resource)]
        for order in probe.shared("orders", lambda: _orders(writes, probe)) if writes else ():
            if probe.exhausted:
                return
            _play(probe, resources, [writes[index] for index in order if index < len(writes)])


def _orders(writes: list[Case], probe: Probe) -> Iterator[tuple[int, ...]]:
    # Single steps come first and need no drawing; they find most of what sequences find.
    singles = [(index,) for index in range(len(writes))]
    yield from singles
    if not probe.exhausted:
        more = (tuple(step % len(writes) for step in steps) for steps in _drawn_steps(probe.settings.seed or 0))
        orders = dict.fromkeys([*singles, *(_until_gone(order, writes) for order in more)])
        yield from list(orders)[len(singles) : _MOST_SEQUENCES]


@cache
def _drawn_steps(seed: int) -> list[bytes]:
    """One list serves all operations, since each run of Hypothesis is costly."""
    return draw_many(st.binary(min_size=2, max_size=_LONGEST), _MOST_SEQUENCES, seed)


def resources_of(probe: Probe) -> list[Case]:
    """The creates whose resources the operation meets: the one that it is about, or lists, then those that it names."""
    base, routes = probe.base, probe.memory.routes
    named = [ref.case for pointer, ref in refs(base) if pointer[0] != "path" and ref.ours]
    listed = [made for made in base.after if only_asks(base.operation) and routes.may_create(made.operation)]
    found = dict.fromkeys(filter(None, (*listed, subject(base), *named)))
    return [made for made in found if probe.reached and not made.operation.safe]


def _until_gone(order: tuple[int, ...], writes: list[Case]) -> tuple[int, ...]:
    """After a delete, one more step tells as much as several."""
    for position, index in enumerate(order):
        if _victim(writes[index]):
            return order[: position + 1] + tuple(later for later in order[position:] if later != index)[:1]
    return order


def _victim(step: Case) -> Case | None:
    return whole_subject(step) if deletes(step.operation) else None


def _neighbours(probe: Probe, resource: Case) -> list[Case]:
    """Writes to the resource and beneath it, those nearest by path first, and the deletes of what it refers to."""
    memory, mine, maker = probe.memory, shape(probe.operation), resource.operation
    if target(probe.base) is resource:
        item = mine[: max(index for index, segment in enumerate(mine) if "{}" in segment) + 1]
    else:
        item = shape(maker) if is_item(maker) else (*shape(maker), "{}")

    below = (op for op in memory.routes.beneath(item) if op.path_names and shape(op)[: len(item)] == item)
    near = [op for op in below if "{}" not in "".join(shape(op)[len(item) :])]
    near += [op for op in memory.routes.keyless_about(kind_of(maker)) if op is not maker]
    near = [op for op in near if not (only_asks(op) or runs_last(op))]
    near.sort(key=lambda op: (not op.path_names, -common_length(mine, shape(op))))
    writes = []
    for operation in near[:_MOST_NEIGHBOURS]:
        for recipe in memory.recipes[operation][-1:] if probe.reach(operation) else ():
            if (own := subject(recipe)) and own.operation is maker:
                writes.append(substitute(recipe, {own: resource}))
    keyless = None if memory.about(resource, "DELETE") else resource
    referred = [keyless, target(resource), *(ref.case for at, ref in refs(resource) if at[0] != "path" and ref.ours)]
    deletions = (memory.deletion(other) for other in dict.fromkeys(referred) if other)
    return [*writes, *filter(None, deletions)]


def _play(probe: Probe, resources: list[Case], steps: list[Case]) -> None:
    probe.tidy()
    # The sequence gets resources of its own, and its own of whatever else it deletes.
    private, copies = {*resources, *map(_victim, steps)}, dict[Case, Case]()
    for needed in ancestry(probe.base):
        if needed in private:
            copies[needed] = substitute(needed, copies).copy()
    steps = [substitute(step, copies).copy() for step in (*steps, probe.base)]
    # All prerequisites go first: a step may delete what the next one's would be built on.
    setting = tuple(dict.fromkeys(needed for step in steps for needed in prerequisites(step)))
    played = probe.play(replace(steps[-1], after=(*setting, *steps[:-1])))
    for index, step in enumerate(steps) if played else ():
        assert played
        result = played.needs.get(step, played)
        if result.response.status >= 500:
            before = (*setting, *steps[:index])
            whole = replace(result, case=replace(step, after=before), needs={c: played.needs[c] for c in before})
            probe.watch(whole, "others came first")
            return
    for candidate in probe.inquiry.candidates(played, accepted_before=False) if played and played.succeeded else ():
        if candidate.fault.oracle == "response-schema":
            probe.inquiry.pursue(replace(candidate, circumstance="others came first"))
