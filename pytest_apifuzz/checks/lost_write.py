from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from pytest_apifuzz import Accepted, Case, Plan, Resource, Same, Shows, Unavailable, Unique
from pytest_apifuzz.checks.effects import Edit, edits, is_prose
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import SET_BY_SERVER
from pytest_apifuzz.lexicon.sentences import SAYS_FIXED

_MOST_FIELDS = 10


class LostWrite:
    """An update was accepted, but a read then shows the old value.

    Servers may overrule a flag or a number. So for anything but prose it takes a sign that the value was meant to be
    stored: the update's own answer shows it, or a create stores it and nothing suggests that it is fixed from then on.
    """

    name = "lost-write"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.success(resource.operation).response.status == 202:
            return
        if resource.role == "create" and resource.operation.method == "PUT":  # it updates when it is sent again
            resource = resource.another(full=True)
        elif resource.role == "update":
            resource = _with_more_fields(resource)
        else:
            return
        update, read = resource.update(), resource.read()
        stored = resource.send(read, counts=False)[read]
        if not stored.succeeded or update.operation is not resource.operation:
            return
        for edit in edits(resource, update, stored)[:_MOST_FIELDS]:
            # An update that is never stored loses every field, and is one fault.
            if resource.exhausted or resource.has_finding(self.name):
                return
            with suppress(Unavailable):
                yield from _plans(resource, edit)


def _with_more_fields(resource: Resource) -> Resource:
    """A read shows more fields of a resource that was given more."""
    fuller = resource.another(full=True)
    with suppress(Unavailable):
        return fuller if fuller.send(fuller.create(), counts=False)[fuller.create()].succeeded else resource
    return resource


def _plans(resource: Resource, edit: Edit) -> Iterator[Plan]:
    before, write, after = resource.read(), edit.write, resource.read()
    sent = resource.send(before, write, after)
    if not (sent[write].succeeded and sent[after].succeeded):
        return
    if sent[after].at(edit.place) != sent[before].at(edit.place):
        return
    bug_if = Accepted(before) & Accepted(write) & Same(before, after, edit.place)
    if not isinstance(edit.value, Unique):  # a new resource may have this value from the start
        bug_if &= ~Shows(after, edit.place, edit.value)
    if not is_prose(edit.field) and sent[write].at(edit.place) == edit.value:
        bug_if &= Shows(write, edit.place, edit.value)
    elif not (is_prose(edit.field) or _is_the_clients_to_set(resource, edit)):
        return
    summary = f"{edit.field.label} was accepted, but {after.operation.label} still shows the old value"
    field, blames = edit.field.spelt, resource.operation
    yield Plan([before, write, after], bug_if=bug_if, summary=summary, field=field, blames=blames, settle=True)


def _is_the_clients_to_set(resource: Resource, edit: Edit) -> bool:
    field, create = edit.field, resource.create()
    said = f"{field.description} {resource.operation.summary}"
    if SET_BY_SERVER.intersection(words(field.name)) or SAYS_FIXED.search(said):
        return False
    if not any(other.pointer == field.pointer for other in resource.fields(create)):
        return False

    def is_stored_by(write: Case) -> bool:
        read = resource.read(write := field.put(write, edit.value))
        answer = resource.send(write, read, counts=False)[read]
        return bool(answer.succeeded and answer.at(edit.place) == edit.value)

    # Some fields count only together with another.
    fullest = resource.another().request(full=True)
    has_more = resource.role == "update" and resource.request(full=True).values != resource.request().values
    return not (has_more and is_stored_by(fullest)) and is_stored_by(create)
