"""Rules about a resource's life: what a create, an update and a delete must and must not leave behind."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

from pytest_apifuzz.engine.addressing import key_place, on_its_own, whole_subject
from pytest_apifuzz.engine.effects import is_prose, record_place, takes_effect
from pytest_apifuzz.engine.lost_writes import lost_overwrite, lost_update
from pytest_apifuzz.engine.paging import holder_of, name_place, reads_showing
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.provenance import is_fresh
from pytest_apifuzz.generate.case import Case, Change, Pointer
from pytest_apifuzz.generate.fields import apply, fields_of, label_of
from pytest_apifuzz.generate.plausible import unique_for
from pytest_apifuzz.knowledge.names import words
from pytest_apifuzz.knowledge.refs import Ref, prerequisites, refs, substitute, unique_places
from pytest_apifuzz.knowledge.routes import deletes, destroys, only_asks, shape
from pytest_apifuzz.knowledge.variations import repeated, same_as
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.templates import json_path
from pytest_apifuzz.settings import Phase

_MOST_REFUSALS = 10
_MOST_DEPENDANTS = 3
_PARENT = (words("parent"), words("parent_id"))
_IGNORED = re.compile(r"\b(ignored|unused|not used)\b", re.IGNORECASE)


class Lifecycle:
    name = "lifecycle"
    phase: Phase = "sequences"
    share = 2

    def __call__(self, probe: Probe) -> None:
        operation, memory = probe.operation, probe.crew.memory
        made = whole_subject(probe.base)
        # A PUT that merely relates two existing things makes nothing that has a life of its own.
        creation = memory.successes.get(made.operation) if made else None
        made = made if creation and (creation.response.status == 201 or memory.created(creation)) else None
        rules = [_one_thing_twice(probe)]
        if not made and memory.routes.may_create(operation):
            rules += [_create_twice(probe), _create_after_delete(probe), lost_overwrite(probe), _leaked_create(probe)]
        elif made and deletes(operation):
            rules += [_use_after_delete(probe, made), _wrong_parent(probe, made), _delete_while_in_use(probe, made)]
        elif made and only_asks(operation):
            rules += [_wrong_parent(probe, made), _outlives_parent(probe, made)]
        elif made and not destroys(operation):
            rules += [_take_a_siblings_name(probe, made), _wrong_parent(probe, made), lost_update(probe, made)]
        # Each rule yields before it sends a sequence, so that the budget can end it.
        for rule in rules if probe.reached else ():
            for _ in rule:
                if probe.exhausted:
                    return
                probe.crew.stage.tidy()


def _create_twice(probe: Probe) -> Iterator[None]:
    yield
    if played := probe.play(repeated(replace(probe.base))):
        probe.watch(played, "the same request is sent twice")


def _create_after_delete(probe: Probe) -> Iterator[None]:
    """A row that is only marked as deleted still holds its name."""
    first = replace(probe.base)
    if unique_places(first) and (delete := probe.crew.memory.deletion(first)):
        yield
        again = repeated(first)
        if played := probe.play(replace(again, after=(*again.after, delete))):
            probe.watch(played, "it is given the name of a deleted one")


def _one_thing_twice(probe: Probe) -> Iterator[None]:
    """A transfer to the account that it comes from; a folder that is its own parent."""
    case = on_its_own(probe.fullest)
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
        yield
        if played := probe.play(apply(case, Change(pointer, ref, "", "", breaks_schema=False))):
            probe.watch(played, f"{label_of(pointer)} names the same resource as another field", apart=True)


def _take_a_siblings_name(probe: Probe, made: Case) -> Iterator[None]:
    """The check for duplicates that a create has is often missing from the update."""
    sibling, write = replace(made), probe.base
    editable = {field.pointer for field in fields_of(write) if field.pointer[0] == "body"} - set(probe.fixed)
    for pointer in filter(editable.__contains__, unique_places(made)):
        write = apply(write, Change(pointer, same_as(sibling, pointer), "", "", breaks_schema=False))
    if write is not probe.base:
        yield
        if played := probe.play(write):
            probe.watch(played, "it is given the name of another")


def _leaked_create(probe: Probe) -> Iterator[None]:
    # The fault is usually one check that comes after the insert, so try each kind of refusal before any twice.
    refusals = [(rank, case) for kind in probe.refused.values() for rank, case in enumerate(kind.values())]
    ranked = [case for _, case in sorted(refusals, key=lambda refusal: refusal[0])]
    named = [case for case in ranked if (names := unique_places(case)) and all(is_fresh(case.get(at)) for at in names)]
    listings = cache(lambda: reads_showing(probe.crew, replace(probe.base)))
    for create in map(replace, [*_duplicate(probe), *named][:_MOST_REFUSALS]):
        names, read = unique_places(create), probe.reader(create)
        keys = [ref.selector for _, ref in refs(read) if ref.case is create] if read else []
        check: dict[str, Any] = {"refused": [create]}
        if not read or not keys or any(key.source != "request" or key.pointer not in names for key in keys):
            name = name_place(create)
            pages = listings()(create) if name else []
            read = _last_of(pages, create) if pages else None
            check["leaks"] = name and _leak(create, name, pages)
        if read and (check.get("leaks") or _absent_when_never_made(probe, read)):
            yield
            summary = f"a refused create left something that {read.operation.label} shows"
            probe.verify(read, Fault("leaked-create", summary, check=check), blamed=probe.operation, patient=True)


def _duplicate(probe: Probe) -> Iterator[Case]:
    """A create that has the name of another, and a text of its own by which a list would give it away."""
    again = repeated(replace(probe.base))
    for field in fields_of(again) if unique_places(probe.base) else ():
        is_free = field.pointer[0] == "body" and field.pointer not in probe.fixed and is_prose(field)
        if is_free and field.pointer != name_place(probe.base) and (fresh := unique_for(field.schema, field.name)):
            yield apply(again, Change(field.pointer, fresh, "", "", breaks_schema=False))
            return


def _last_of(pages: list[Case], *earlier: Case) -> Case:
    return replace(pages[-1], after=(*earlier, *pages[:-1]))


def _leak(create: Case, name: Pointer, pages: list[Case]) -> dict[str, Any]:
    return {"step": create, "at": json_path(name[1:]), **({"pages": len(pages)} if len(pages) > 1 else {})}


def _absent_when_never_made(probe: Probe, read: Case) -> bool:
    """Some reads answer for any key, with a default. Those prove nothing about existence."""
    operation, facts = read.operation, probe.crew.facts
    if ("absent", operation) not in facts:
        key = next((field for field in fields_of(read) if field.pointer == key_place(read)), None)
        fresh = key and unique_for(key.schema, key.name)
        played = key and fresh and probe.aside(replace(read.set(key.pointer, fresh), after=()))
        facts["absent", operation] = bool(key) and not (played and played.succeeded)
    return facts["absent", operation]


def _same_record(probe: Probe, read: Case) -> dict[str, Any]:
    """The check that the last answer shows what this read did. An envelope may differ each time."""
    success = probe.crew.memory.successes.get(read.operation)
    place = record_place(success.response.json) if success else ()
    return {"step": read, "at": json_path(place)} if place else {"step": read}


def _use_after_delete(probe: Probe, made: Case) -> Iterator[None]:
    read = probe.reader(made)
    is_its_own = read and (shape(read.operation) == shape(probe.operation) or not probe.operation.path_names)
    if read and is_its_own and probe.crew.reacher.reach(read.operation):
        yield
        before, delete = replace(read, after=()), replace(probe.base)
        # A soft delete says so in its answer, so only an unchanged answer counts.
        check = {"accepted": [before, delete], "same": _same_record(probe, before)}
        fault = Fault("use-after-delete", "the resource reads the same after it was deleted", check=check)
        if _absent_when_never_made(probe, before):
            probe.verify(replace(before, after=(before, delete)), fault, patient=True)
        if probe.crew.investigator.knows(read.operation, fault):
            return
    yield from _still_listed(probe, made)


def _still_listed(probe: Probe, made: Case) -> Iterator[None]:
    name = name_place(made)
    if not name or (probe.operation.path_names and shape(made.operation) != shape(probe.operation)[:-1]):
        return
    yield
    listings, delete = reads_showing(probe.crew, made), replace(probe.base)
    before, after = listings(made), listings(made)
    last = probe.play(_last_of(after, made, *before, delete)) if before else None
    if not last or not last.needs[delete].succeeded:
        return
    value = last.needs[made].sent.get(name)
    answers = [last.needs.get(page, last).response.json for page in (*before, *after)]
    was, now = (
        next(filter(None, (holder_of(value, answer) for answer in pages)), None)
        for pages in (answers[: len(before)], answers[len(before) :])
    )
    if now is not None and now == was:
        delete = replace(probe.base)
        check = {"accepted": [delete], "leaks": _leak(made, name, after)}
        fault = Fault("use-after-delete", "the resource is still listed, unchanged, after it was deleted", check=check)
        probe.verify(_last_of(listings(made), made, delete), fault, patient=True)


def _delete_while_in_use(probe: Probe, made: Case) -> Iterator[None]:
    crew = probe.crew
    users = [
        operation
        for operation in crew.memory.routes.operations
        if crew.memory.routes.may_create(operation)
        and operation is not made.operation
        and any(made.operation in need.producers[:2] for need in crew.memory.graph.needs(operation))
    ]
    # Those that name it in their body come first: a forgotten foreign key is likelier than a forgotten child.
    users.sort(key=lambda operation: shape(operation)[: len(shape(probe.operation))] == shape(probe.operation))
    for operation in users[:_MOST_DEPENDANTS]:
        for recipe in crew.memory.recipes[operation][-1:] if crew.reacher.reach(operation) else ():
            kin = {needed: made for needed in prerequisites(recipe) if needed.operation is made.operation}
            if kin:
                yield
                dependant = replace(substitute(recipe, kin))
                if played := probe.play(replace(probe.base, after=(*probe.base.after, dependant))):
                    probe.watch(played, "another resource refers to it")


def _parent(probe: Probe, made: Case) -> Case | None:
    """The one in the path, if the resource was made beneath it."""
    mine, path = shape(probe.operation), probe.base.values.get("path", {})
    parents = [leaf.case for leaf in path.values() if isinstance(leaf, Ref) and leaf.home]
    parent = next((case for case in reversed(parents) if case is not made), None)
    if not parent or parent.operation.safe or shape(made.operation) not in (mine, mine[:-1]):
        return None
    naming = {pointer[1] for pointer, ref in refs(probe.base) if pointer[0] == "path" and ref.case is parent}
    is_ignored = any(p.name in naming and _IGNORED.search(p.description) for p in probe.operation.inputs.parameters)
    return None if is_ignored else parent


def _outlives_parent(probe: Probe, made: Case) -> Iterator[None]:
    parent = _parent(probe, made)
    # A read that never looks at the parent has one fault, not two.
    if not parent or probe.crew.investigator.knows(probe.operation, Fault("wrong-parent", "")):
        return
    before = replace(substitute(probe.base, {parent: (own := replace(parent))}))
    delete, read = probe.crew.memory.about(own, "DELETE"), probe.reader(own)
    if delete and read:
        yield
        check = {"accepted": [before, delete], "refused": [read], "same": _same_record(probe, before)}
        fault = Fault("use-after-delete", "the resource reads the same after its parent was deleted", check=check)
        if _absent_when_never_made(probe, before):
            probe.verify(replace(before, after=(before, delete, read)), fault, patient=True)


def _wrong_parent(probe: Probe, made: Case) -> Iterator[None]:
    if not (parent := _parent(probe, made)):
        return
    stranger = replace(parent)

    def beneath_stranger(case: Case) -> Case:
        for pointer, ref in refs(case):
            if pointer[0] == "path" and ref.case is parent:
                case = case.set(pointer, replace(ref, case=stranger))
        return case

    keys = [ref.selector for _, ref in refs(beneath_stranger(probe.base)) if ref.case is stranger]
    if not unique_places(parent) and all(key.source == "request" for key in keys):
        return  # a second parent would have the same key
    yield
    if probe.operation.method == "GET":
        rightful = replace(probe.base)
        check = {"accepted": [rightful], "same": _same_record(probe, rightful)}
        summary = "the resource is also found under a parent that it does not belong to"
        if _absent_when_never_made(probe, rightful):
            probe.verify(
                replace(beneath_stranger(rightful), after=(rightful,)), Fault("wrong-parent", summary, check=check)
            )
    elif probe.settings.checks("wrong-parent") and takes_effect(probe, beneath_stranger):
        summary = "the resource can be changed under a parent that it does not belong to"
        probe.verify(beneath_stranger(probe.base), Fault("wrong-parent", summary))
