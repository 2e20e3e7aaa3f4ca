from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_apifuzz import (
    ABSENT,
    Accepted,
    Case,
    Field,
    Mentions,
    Plan,
    Played,
    Resource,
    Same,
    Shows,
    Unavailable,
    Unique,
)
from pytest_apifuzz.checks.common.effects import Edit, another_value, edits, is_prose, with_edits, with_more_fields
from pytest_apifuzz.checks.common.places import Pointer, place_in, record_place
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import DERIVED, NAMES, POSITIONS, SET_BY_SERVER
from pytest_apifuzz.lexicon.sentences import SAYS_FIXED, SAYS_NULL_CLEARS, SAYS_UNCHANGED

_MOST_FIELDS = 10


class LostWrite:
    """A write was accepted, but a read then does not show what it said.

    Servers may overrule a flag or a number. So for anything but prose it takes a sign that the value was meant to be
    stored: the write's own answer shows it, or another write stores it and nothing suggests that it is fixed.
    """

    name = "lost-write"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.success(resource.operation).response.status == 202 or resource.role not in ("create", "update"):
            return
        for plan in _all_plans(resource):
            yield plan
            # A write that is never stored loses every field, and is one fault.
            if resource.has_finding(self.name):
                return


def _all_plans(resource: Resource) -> Iterator[Plan]:
    is_create, resource = resource.role == "create", with_more_fields(resource)
    if not is_create or resource.operation.method == "PUT":  # A PUT updates when it is sent again.
        with suppress(Unavailable):
            yield from _of_update(resource)
    if is_create:
        yield from _of_create(resource)


def _of_update(resource: Resource) -> Iterator[Plan]:
    update, read = resource.update(), resource.read()
    stored = resource.send(read, counts=False)[read]
    if not stored.succeeded or update.operation is not resource.operation:
        return
    changes, working = edits(resource, update, stored)[:_MOST_FIELDS], list[Edit]()
    for edit in changes:
        with suppress(Unavailable):
            before, write, after = resource.read(), edit.write, resource.read()
            sent = {} if resource.exhausted else resource.send(before, write, after)
            if sent and sent[write].succeeded and sent[after].succeeded:
                if sent[after].at(edit.place) == sent[before].at(edit.place):
                    yield from _not_stored(resource, edit, sent[write])
                else:
                    working.append(edit)
    yield from _blanks_not_stored(resource, working, stored)


def _not_stored(resource: Resource, edit: Edit, written: Played) -> Iterator[Plan]:
    before, write, after = resource.read(), edit.write, resource.read()
    bug_if = Accepted(before) & Accepted(write) & Same(before, after, edit.place)
    if not isinstance(edit.value, Unique):  # a new resource may have this value from the start
        bug_if &= ~Shows(after, edit.place, edit.value)
    if not is_prose(edit.field) and written.at(edit.place) == edit.value:
        bug_if &= Shows(write, edit.place, edit.value)
    elif not (is_prose(edit.field) or _is_the_clients_to_set(resource, edit)):
        return
    summary = f"{edit.field.label} was accepted, but {after.operation.label} still shows the old value"
    field, blames = edit.field.spelt, resource.operation
    yield Plan([before, write, after], bug_if=bug_if, summary=summary, field=field, blames=blames, settle=True)


def _may_be_fixed(resource: Resource, field: Field) -> bool:
    said = f"{field.description} {resource.operation.summary}"
    return bool(SET_BY_SERVER.intersection(words(field.name)) or SAYS_FIXED.search(said))


def _stores(resource: Resource, write: Case, edit: Edit) -> bool:
    read = resource.read(write := edit.field.put(write, edit.value))
    sent = resource.send(write, read, counts=False)
    return bool(
        sent[write].succeeded
        and sent[read].succeeded
        and sent[read].at(edit.place) == sent[write].sent.get(edit.field.pointer)
    )


def _is_stored_by_create(resource: Resource, edit: Edit) -> bool:
    create = resource.create()
    return any(other.pointer == edit.field.pointer for other in resource.fields(create)) and _stores(
        resource, create, edit
    )


def _is_the_clients_to_set(resource: Resource, edit: Edit) -> bool:
    # Some fields count only together with another.
    has_more = resource.role == "update" and resource.request(full=True).values != resource.request().values
    if _may_be_fixed(resource, edit.field) or not _is_stored_by_create(resource, edit):
        return False
    return not (has_more and _stores(resource, resource.another().request(full=True), edit))


def _blanks_not_stored(resource: Resource, working: Sequence[Edit], read: Played) -> Iterator[Plan]:
    """Null, empty text, 0 and false, in fields that take other values. Code such as `if value:` loses those."""
    nulls = [(edit, None) for edit in working if edit.field.schema.accepts(None) and _null_clears(resource, edit, read)]
    zeros = [(edit, "" if isinstance(edit.value, Unique) else type(edit.value)()) for edit in working]
    zeros = [(edit, zero) for edit, zero in zeros if _may_be_blank(resource, edit.field, zero)]
    for edit, blank in [*_lost_together(resource, nulls, read), *_lost_together(resource, zeros, read)]:
        with suppress(Unavailable):
            # A value that a create does not store either may be one that the field can never have.
            is_in_create = any(other.pointer == edit.field.pointer for other in resource.fields(resource.create()))
            if blank is None or not is_in_create or _is_stored_by_create(resource, replace(edit, value=blank)):
                yield _blank_not_stored(resource, edit, blank, read)


def _blank_not_stored(resource: Resource, edit: Edit, blank: Any, read: Played) -> Plan:
    fill, before, write, after = _blanking(resource, [(edit, blank)], read)
    bug_if = Accepted(write) & Same(before, after, edit.place) & ~Shows(after, edit.place, blank)
    said = "empty text" if blank == "" else json.dumps(blank)
    summary = f"{said} was accepted for {edit.field.label}, but {after.operation.label} still shows the old value"
    plan = Plan([*fill, before, write, after], bug_if=bug_if, summary=summary, field=edit.field.spelt, settle=True)
    return replace(plan, blames=resource.operation, attempt=write)


def _may_be_blank(resource: Resource, field: Field, blank: Any) -> bool:
    """A server does well to keep a name, or any other text that a resource must have."""
    is_needed = any(other.pointer == field.pointer and other.required for other in resource.fields(resource.create()))
    if blank == "" and (is_needed or words(field.name) in NAMES):
        return False
    is_the_servers = (SET_BY_SERVER | POSITIONS | DERIVED).intersection(words(field.name))
    return field.schema.accepts(blank) and not (is_the_servers or SAYS_UNCHANGED.search(field.description))


def _null_clears(resource: Resource, edit: Edit, read: Played) -> bool:
    """To many servers null means "not given". Their documents allow it in every field of an update."""
    content, shown = edit.write.content, read.schema_at(edit.place)
    if SAYS_NULL_CLEARS.search(edit.field.description) or (content and "merge-patch" in content.media_type):
        return True
    beside = [field for field in resource.fields(edit.write) if field.pointer[:-1] == edit.field.pointer[:-1]]
    if SAYS_UNCHANGED.search(edit.field.description):
        return False
    is_deliberate = any(not (field.required or field.schema.accepts(None)) for field in beside)
    return is_deliberate and bool(edit.field.schema.main.types and shown and shown.main.types and shown.accepts(None))


def _blanking(
    resource: Resource, blanks: Sequence[tuple[Edit, Any]], read: Played
) -> tuple[list[Case], Case, Case, Case]:
    """A write that fills those that the create leaves blank, if there are any; a read; the blanks; and a read."""
    empty = [edit for edit, _ in blanks if not read.at(edit.place)]
    fill = with_edits(resource.update(), empty)
    write = with_edits(resource.update(), (replace(edit, value=blank) for edit, blank in blanks))
    return [fill] if empty else [], resource.read(), write, resource.read()


def _lost_together(resource: Resource, blanks: Sequence[tuple[Edit, Any]], read: Played) -> list[tuple[Edit, Any]]:
    """One write finds the few that deserve their own. If it is refused, any may."""
    if not blanks[1:]:
        return [*blanks]
    fill, before, write, after = _blanking(resource, blanks, read)
    sent = resource.send(*fill, before, write, after)
    return [(edit, blank) for edit, blank in blanks if sent[after].at(edit.place) == sent[before].at(edit.place)]


def _of_create(resource: Resource) -> Iterator[Plan]:
    create = resource.create()
    for field in resource.fields(create):
        if is_prose(field) and isinstance(create.get(field.pointer), str) and (unique := field.unique()):
            create = field.put(create, unique)
    read = resource.read(create)
    sent = resource.send(create, read)
    for field in resource.fields(create) if sent[create].succeeded and sent[read].succeeded else ():
        value, place = sent[create].sent.get(field.pointer), _documented_place(sent[read], field)
        if not (place and isinstance(value, str | int | float) and value) or _may_be_fixed(resource, field):
            continue
        shown = sent[read].at(place)
        # Any other value may be the same one, reformatted, or the server's own choice.
        is_dropped = shown in (ABSENT, None, "", 0) or (
            shown != value and shown == field.schema.main.flat.get("default")
        )
        is_elsewhere = isinstance(create.get(field.pointer), Unique) and str(value) in sent[read].response.text
        edit = Edit(field, create.get(field.pointer), create, place)
        with suppress(Unavailable):
            if (
                is_dropped
                and not is_elsewhere
                and (sent[create].at(place) == value or _is_stored_by_update(resource, edit))
            ):
                yield from _dropped(resource, edit)


def _documented_place(read: Played, field: Field) -> Pointer | None:
    """Where the read shows the field, or would if it had a value."""
    place = place_in(read, field) or (*record_place(read.response.json), *field.pointer[1:])
    schema = read.schema_at(place) if field.pointer[1:] and 0 not in place else None
    is_secret = field.schema.flat.get("writeOnly") or (
        another_value(field, None) is ABSENT and "string" in field.schema.main.types
    )
    return place if not is_secret and (place_in(read, field) or (schema and schema.main.types)) else None


def _is_stored_by_update(resource: Resource, edit: Edit) -> bool:
    """Where no update takes the field, prose needs no further sign."""
    with suppress(Unavailable):
        update = (own := resource.another()).update()
        if any(other.pointer == edit.field.pointer for other in own.fields(update)):
            return _stores(own, update, edit)
    return is_prose(edit.field) and edit.field.pointer[2:] == ()


def _dropped(resource: Resource, edit: Edit) -> Iterator[Plan]:
    """With as few other fields as will do."""
    for create in edit.field.put(resource.request(), edit.value), edit.write.copy():
        read = resource.read(create)
        is_unique = isinstance(edit.value, Unique)
        is_shown = Mentions(read, create, edit.field.pointer[1:]) if is_unique else Shows(read, edit.place, edit.value)
        summary = f"{edit.field.label} was accepted, but {read.operation.label} does not show it"
        bug_if, field = Accepted(create) & Accepted(read) & ~is_shown, edit.field.spelt
        yield Plan([create, read], bug_if=bug_if, summary=summary, field=field, blames=resource.operation, settle=True)
