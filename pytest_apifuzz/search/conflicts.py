"""The strategy that makes resources collide: a name that is taken, one thing in two roles, deleting what is in use."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.fields import apply, fields_of, label_of
from pytest_apifuzz.knowledge.addressing import key_place, on_its_own, whole_subject
from pytest_apifuzz.knowledge.routes import deletes, destroys, only_asks, shape
from pytest_apifuzz.knowledge.variations import referring_to, repeated, same_as
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.model.case import Case, Change
from pytest_apifuzz.model.refs import refs, unique_places
from pytest_apifuzz.settings import Phase

_MOST_DEPENDANTS = 3
_PARENT = (words("parent"), words("parent_id"))


class _Conflict(NamedTuple):
    case: Case
    circumstance: str
    apart: bool = False


class Conflicts:
    name = "lifecycle"
    phase: Phase = "sequences"
    share, divides = 0.6, False

    def __call__(self, probe: Probe) -> None:
        for case, circumstance, apart in _conflicts(probe) if probe.reached else ():
            if probe.exhausted:
                return
            probe.tidy()
            if played := probe.play(case):
                probe.watch(played, circumstance, apart=apart)


def _conflicts(probe: Probe) -> Iterator[_Conflict]:
    operation, made = probe.operation, whole_subject(probe.base)
    yield from _one_thing_twice(probe)
    if not (made and probe.memory.has_own_life(made)):
        yield from _name_used_again(probe) if probe.memory.routes.may_create(operation) else ()
    elif deletes(operation):
        yield from _delete_while_in_use(probe, made)
    elif not (only_asks(operation) or destroys(operation)):
        yield from _siblings_name(probe, made)


def _name_used_again(probe: Probe) -> Iterator[_Conflict]:
    yield _Conflict(repeated(probe.base.copy()), "the same request is sent twice")
    # A row that is only marked as deleted still holds its name.
    first = probe.base.copy()
    if unique_places(first) and (delete := probe.memory.deletion(first)):
        again = repeated(first)
        yield _Conflict(replace(again, after=(*again.after, delete)), "it is given the name of a deleted one")


def _one_thing_twice(probe: Probe) -> Iterator[_Conflict]:
    """A transfer to the account that it comes from; a folder that is its own parent."""
    case = on_its_own(probe.test.fullest)
    ours = [(pointer, ref) for pointer, ref in refs(case) if ref.ours]
    twins = [
        (pointer, first)
        for (_, first), (pointer, second) in combinations(sorted(ours, key=lambda named: named[0][0] != "path"), 2)
        if (first.case.operation, first.selector) == (second.case.operation, second.selector) and first != second
    ]
    if whole_subject(case) and (key := key_place(case)):
        parents = (field for field in fields_of(case) if field.pointer[0] == "body" and words(field.name) in _PARENT)
        twins += [(field.pointer, case.get(key)) for field in parents]
    for pointer, ref in [twin for twin in twins if twin[0] not in probe.fixed][:1]:
        circumstance = f"{label_of(pointer)} names the same resource as another field"
        yield _Conflict(apply(case, Change(pointer, ref, "", "", breaks_schema=False)), circumstance, apart=True)


def _siblings_name(probe: Probe, made: Case) -> Iterator[_Conflict]:
    """The check for duplicates that a create has is often missing from the update."""
    sibling, write = made.copy(), probe.base
    editable = {field.pointer: field for field in fields_of(write) if field.pointer not in probe.fixed}
    for pointer in unique_places(made):
        if pointer[0] == "body" and pointer in editable:
            write = editable[pointer].put(write, same_as(sibling, pointer))
    if write is not probe.base:
        yield _Conflict(write, "it is given the name of another")


def _delete_while_in_use(probe: Probe, made: Case) -> Iterator[_Conflict]:
    memory, mine = probe.memory, shape(probe.operation)
    users = [user for user in memory.creates_that_need(made.operation) if user is not made.operation]
    # Those that name it in their body come first: a forgotten foreign key is likelier than a forgotten child.
    users.sort(key=lambda operation: shape(operation)[: len(mine)] == mine)
    for operation in users[:_MOST_DEPENDANTS]:
        for recipe in memory.recipes[operation][-1:] if probe.reach(operation) else ():
            if dependant := referring_to(made, recipe):
                after = (*probe.base.after, dependant)
                yield _Conflict(replace(probe.base, after=after), "another resource refers to it")
