from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz import (
    ABSENT,
    Accepted,
    Case,
    Differs,
    Field,
    Plan,
    Played,
    Refused,
    Relation,
    Resource,
    Same,
    Unavailable,
)
from pytest_apifuzz.checks.common.effects import Edit, edits, is_prose, with_more_fields
from pytest_apifuzz.checks.common.places import Pointer, changes_by_itself, is_as_sent, name_of, place_in, values_in
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import DERIVED, POSITIONS, WORKFLOW
from pytest_apifuzz.lexicon.sentences import SAYS_RECOMPUTED

_MOST_EDITS = 4


class SideEffect:
    """A PATCH changes a field that it did not name, or an update or a delete changes another resource.

    Only fields that our own create has set count. Not reported for what follows from the field that was named, such as
    a slug, or for what siblings share, such as their positions.
    """

    name = "side-effect"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role not in ("update", "delete") or resource.success(resource.operation).response.status == 202:
            return
        resource = with_more_fields(resource)
        for plan in _on_other_fields(resource) if _is_partial(resource) else ():
            # Whatever wipes one field mostly wipes them all.
            if not resource.has_finding(self.name):
                yield plan
        yield from _on_siblings(resource)


def _is_partial(resource: Resource) -> bool:
    """A PUT may be too, if it requires none of the fields, though the create requires some."""
    if resource.operation.method != "PUT":
        return resource.operation.method == "PATCH"
    put, create = (
        [field for field in resource.fields(step) if field.pointer[1:]]
        for step in (resource.request(), resource.create())
    )
    return any(field.required for field in create) and not any(field.required for field in put)


def _given(resource: Resource, made: Played, first: Played, second: Played) -> dict[Field, Pointer]:
    """The fields that have what the create gave them, in both reads, each with its place."""
    found = {}
    for field in resource.inputs(made.case, "body"):
        if (place := place_in(second, field)) and not changes_by_itself(place):
            is_steady = second.at(place) == first.at(place)
            if is_steady and is_as_sent(made.sent.get(field.pointer), second.at(place)):
                found[field] = place
    return found


def _has_changed(before: Played, after: Played, place: Pointer) -> bool:
    """A list may come in another order, or with new ids."""
    old, new = before.at(place), after.at(place)
    return len(old) != len(new) if isinstance(old, list) and isinstance(new, list) else bool(old != new)


def _is_named(field: Field, write: Case) -> bool:
    """An object that a PATCH names may be replaced whole, unless the patch is a merge patch."""
    is_merged = bool(write.content and "merge-patch" in write.content.media_type)

    def subject(pointer: Pointer) -> object:
        names = (name_of(pointer[:end]) for end in range(1, len(pointer) + 1) if name_of((*pointer[:end], "")))
        return name_of(pointer) if is_merged else next(names, ())

    return subject(field.pointer[1:]) in map(subject, values_in(write.get(("body",))))


def _on_other_fields(resource: Resource) -> Iterator[Plan]:
    suspects: list[tuple[Field, Pointer, Edit, bool]] = []
    is_kept = resource.operation.method == "PATCH"
    first, before, tried = resource.read(), resource.read(), list[Edit]()
    with resource.trial() as trial:
        given = _given(resource, trial.send(resource.create()), trial.send(first), trial.send(before))
        tried = edits(resource, resource.request(), trial[before])[:_MOST_EDITS] if trial[before].succeeded else []
        # A flag is switched back too, since either of its values may be the one that does harm.
        for edit in [*tried, *(_switched_back(edit) for edit in tried if isinstance(edit.value, bool))]:
            if not trial.send(edit.write).succeeded:
                continue
            after = trial.send(first.copy())
            changed = [one for one in given if after.succeeded and _has_changed(trial[before], after, given[one])]
            for field in (one for one in changed if not _is_named(one, edit.write)):
                suspects.append((field, given[field], edit, after.at(given[field]) in (ABSENT, None, "", 0, [])))
            inputs = {field.pointer for field in resource.fields(edit.write)}
            is_kept |= any(
                one.pointer in inputs and one not in changed and not _is_named(one, edit.write) and after.at(given[one])
                for one in given
            )
            before = after.case if after.succeeded else before
    # A PUT that keeps nothing which it does not name replaces the resource, as it may.
    for field, place, edit, is_blank in suspects if is_kept else ():
        said = f"{field.description} {resource.operation.summary} {resource.operation.description}"
        if not SAYS_RECOMPUTED.search(said) and (is_blank or not DERIVED.intersection(words(field.name))):
            for write in _telling_writes(resource, field, edit, tried):
                old, new = resource.read(), resource.read()
                summary = f"{field.label} changes, although the request does not name it"
                bug_if = Accepted(write) & Differs(old, new, place)
                yield Plan(
                    [old, write, new], bug_if=bug_if, summary=summary, blames=resource.operation, field=field.spelt
                )


def _switched_back(edit: Edit) -> Edit:
    return replace(edit, value=not edit.value, write=edit.field.put(edit.write, not edit.value))


def _telling_writes(resource: Resource, field: Field, edit: Edit, tried: Sequence[Edit]) -> Iterator[Case]:
    """Those that would show that the field's change does not follow from the edit."""
    is_workflow = bool(WORKFLOW.intersection(words(field.name)))
    is_input = any(other.pointer == field.pointer for other in resource.inputs(edit.write, "body"))
    others = [other.write.copy() for other in tried if other.field != edit.field and not _is_named(field, other.write)]
    same = resource.sent_by(resource.create(), edit.field.pointer)
    if is_prose(field):
        yield edit.write.copy()
    elif others and not is_workflow:
        yield others[0]
    elif same is not ABSENT and is_input:
        yield edit.field.put(edit.write, same)


def _on_siblings(resource: Resource) -> Iterator[Plan]:
    found: list[Plan] = []
    # One is older and one is newer, since a wrong index may hit either neighbour.
    older, own, newer = resource.another(), resource.another(), resource.another()
    reads = {sibling: (sibling.read(), sibling.read()) for sibling in (older, newer)}
    mine, write = own.read(), own.request()
    with resource.trial() as trial:
        if not all(trial.send(each.create()).succeeded for each in (older, own, newer)):
            return
        trial.send(mine, *(read for pair in reads.values() for read in pair))
        changes = edits(own, write, trial[mine]) if resource.role == "update" else []
        if not trial.send(write := changes[0].write if changes else write).succeeded:
            return
        for sibling, (first, before) in reads.items():
            request, other = (trial[read].exchange.request for read in (mine, before))
            if (request.target, request.body) == (other.target, other.body) or trial.holds(Same(mine, before)):
                continue  # Both creates gave the same resource.
            after = trial.send(first.copy())
            given = _given(sibling, trial[sibling.create()], trial[first], trial[before])
            with suppress(Unavailable):
                bug_if, what = _harm(given, trial[first], trial[before], after, changes[:1])
                steps = [
                    *(each.create() for each in (older, own, newer) if each in (own, sibling)),
                    before,
                    write,
                    after.case,
                ]
                summary = f"another resource {what}"
                found.append(Plan(steps, bug_if=Accepted(write) & bug_if, summary=summary, blames=resource.operation))
    yield from found[:1]


def _harm(
    given: dict[Field, Pointer], first: Played, before: Played, after: Played, changes: Sequence[Edit]
) -> tuple[Relation, str]:
    if before.succeeded and after.response.status in (404, 410):
        return Accepted(before.case) & Refused(after.case), "is gone afterwards"
    places = {**given, **{edit.field: edit.place for edit in changes}}
    for field, place in places.items() if before.succeeded and after.succeeded else ():
        is_shared = POSITIONS.intersection(words(field.name)) or isinstance(before.at(place), bool)
        # What siblings share moves the other way, so it never takes the value that was written.
        is_copied = any(edit.place == place and edit.value == after.at(place) for edit in changes)
        is_steady = first.at(place) == before.at(place)
        if is_steady and _has_changed(before, after, place) and (is_copied or not is_shared):
            return Differs(before.case, after.case, place), f"has its {field.label} changed"
    raise Unavailable
