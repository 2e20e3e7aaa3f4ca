"""Telling whether a write had an effect. Many servers answer 2xx to one that has none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_
from typing import Any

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
    Status,
    Unavailable,
)
from pytest_apifuzz.checks.common.places import Pointer, changes_by_itself, name_of, place_in, record_place
from pytest_apifuzz.lexicon import is_time, words
from pytest_apifuzz.lexicon.fields import NOT_EDITED, OF_REFUSALS, PROSE, RESTRICTING, SET_BY_SERVER, WORKFLOW


@dataclass(frozen=True)
class Edit:
    """An update that gives one field a new value, and the place where a read shows that field."""

    field: Field
    value: Any
    write: Case
    place: Pointer


@dataclass(frozen=True)
class Effect:
    """A write between two reads, and the relation between the reads that shows what it did."""

    steps: list[Case]
    write: Case
    relation: Relation

    def plan(self, summary: str) -> Plan:
        """It stops holding when the write is refused, and also when it is accepted and does nothing."""
        bug_if, attempt = (
            Status(self.write, 200, 299) & self.relation,
            None if self.write is self.steps[-1] else self.write,
        )
        return Plan(self.steps, bug_if=bug_if, summary=summary, blames=self.write.operation, attempt=attempt)


def edits(resource: Resource, update: Case, read: Played) -> list[Edit]:
    """For each field of the update that the read shows. Prose comes first, since no server overrules it."""
    found = []
    for field in resource.fields(update):
        place = place_in(read, field)
        if place and place in read.shown and (new := another_value(field, read.shown[place])) is not ABSENT:
            found.append(Edit(field, new, field.put(update, new), place))
    return sorted(found, key=lambda edit: not is_prose(edit.field))


def with_edits(write: Case, changes: Iterable[Edit]) -> Case:
    return reduce(lambda case, edit: edit.field.put(case, edit.value), changes, write.copy())


def changed(before: Case, after: Case, place: Pointer) -> Relation:
    """The value there may also have come or gone."""
    return Differs(before, after, place) | Differs(after, before, place)


def all_of(relations: Iterable[Relation]) -> Relation:
    return reduce(and_, relations)


def with_more_fields(resource: Resource) -> Resource:
    """A new one whose fields are filled, and differ from their defaults, as far as the server allows."""
    full = resource.another(full=True)
    create = full.create()
    for field in resource.fields(create):
        if (value := _telling_value(field, create)) is not ABSENT:
            create = field.put(create, value)

    def works(candidate: Resource) -> bool:
        with suppress(Unavailable):
            return candidate.send(step := candidate.create().copy(), counts=False)[step].succeeded
        return False

    candidates = [full.made_by(create), full] if create is not full.create() else [full]
    for candidate in candidates:
        if resource.remembered(("can be created", create.operation, candidate is full), partial(works, candidate)):
            return candidate
    return resource.another()


def _telling_value(field: Field, create: Case) -> Any:
    """In place of a default, which a wipe would not change, or of nothing, in an envelope that is there."""
    now, schema = create.get(field.pointer), field.schema.main
    if (RESTRICTING | SET_BY_SERVER - WORKFLOW).intersection(words(field.name)):
        return ABSENT
    is_in_envelope = field.pointer[2:] and name_of(field.pointer[1:]) == words(field.name)
    if now is ABSENT and is_in_envelope and isinstance(create.get(field.pointer[:-1]), dict):
        return another_value(field, False if "boolean" in schema.types else 0 if "integer" in schema.types else None)
    default = field.schema.flat.get("default", schema.flat.get("default"))
    return (
        another_value(field, now) if isinstance(now, bool | int | str) and now == (default or type(now)()) else ABSENT
    )


def same_record(resource: Resource, read: Case, later: Case) -> Same:
    """An envelope may differ each time."""
    return Same(read, later, record_place(resource.success(read.operation).response.json))


def views_of(resource: Resource) -> list[Case]:
    """The reads that may show what the operation under test does: of the resource, and of its own path."""
    views = []
    for view in (resource.read, resource.view)[: 1 if resource.operation.route.rstrip("/").endswith("}") else 2]:
        with suppress(Unavailable):
            views.append(view())
    return views


def effect_of(resource: Resource, write: Case, views: Sequence[Case], *, refused: bool = False) -> Effect | None:
    """What the owner's reads show of a write that is accepted or, if `refused`, of one that is not."""
    first, second, last = ([view.copy() for view in views] for _ in range(3))
    sent = resource.send(*first, *second, write, *last)
    is_as_wanted = sent[write].response.status // 100 == 4 if refused else sent[write].succeeded
    for one, two, after in zip(first, second, last, strict=True) if is_as_wanted else ():
        steps, old, new = [two, write, after], sent[two].shown, sent[after].shown
        is_missing = any(sent[read].response.status in (404, 410) for read in (two, after))
        if is_missing and sent[two].succeeded != sent[after].succeeded:
            there, gone = (two, after) if sent[two].succeeded else (after, two)
            return Effect(steps, write, Accepted(there) & Refused(gone))
        # What differs between the first two reads changes by itself.
        steady = [at for at in {**old, **new} if sent[one].shown.get(at) == old.get(at)]
        moved = [at for at in steady if old.get(at) != new.get(at) and not is_time(old.get(at), new.get(at))]
        moved = [
            at for at in moved if not (refused and (OF_REFUSALS.intersection(name_of(at)) or changes_by_itself(at)))
        ]
        if moved and sent[two].succeeded and sent[after].succeeded:
            at = min(moved, key=changes_by_itself)
            return Effect(steps, write, changed(two, after, at))
    return None


def telling_write(resource: Resource) -> Case | None:
    """The delete under test, or the update with a new value that a read shows. None for any other operation."""
    operation, is_item = resource.operation, resource.operation.route.rstrip("/").endswith("}")
    if (
        resource.role == "create"
        or (resource.role == "action" and not is_item)
        or (operation.method == "POST" and is_item)
    ):
        return None
    with suppress(Unavailable):
        first = resource.send(read := resource.read())[read]
        if resource.role == "delete" or operation.method == "DELETE":
            return resource.request() if first.succeeded else None
        return next((edit.write for edit in edits(resource, resource.request(), first) if first.succeeded), None)
    return None


def is_prose(field: Field) -> bool:
    """Free text, which a server has no reason to overrule."""
    return _is_free_text(field) and not PROSE.isdisjoint(words(field.name)[-1:])


def _is_free_text(field: Field) -> bool:
    schema = field.schema.main
    return "string" in schema.types and not schema.flat.keys() & {"enum", "format", "pattern"}


def another_value(field: Field, old: Any) -> Any:
    """A valid value that no trimming, rounding or change of case turns into the old one."""
    name = words(field.name)
    if not name or name[-1] in NOT_EDITED:
        return ABSENT
    if is_prose(field) and (fresh := field.unique()):
        return fresh  # it may have to be unique, in a replay too
    candidates: list[Any] = ["changed text", "changed", "z"] if _is_free_text(field) else []
    if isinstance(old, bool):
        candidates.append(not old)
    elif isinstance(old, int | float):
        candidates += [old + 1, old - 1]
    candidates += field.schema.main.flat.get("enum", [])
    return next((value for value in candidates if value not in (old, None) and field.schema.accepts(value)), ABSENT)
