from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import or_

from pytest_apifuzz import Case, Mentions, Plan, Refused, Resource, Status, Unavailable
from pytest_apifuzz.checks.common.effects import is_prose

_MOST_REFUSALS = 10


class LeakedCreate:
    """A create was refused, yet a read or a list then shows what it sent.

    The fault is usually one validation that comes after the insert, so each kind of refusal is tried.
    """

    name = "leaked-create"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role == "create":
            for create in [*_duplicate(resource), *resource.refused_creates()][:_MOST_REFUSALS]:
                with suppress(Unavailable):
                    yield _plan(resource, create)


def _plan(resource: Resource, create: Case) -> Plan:
    if resource.is_found_by_name(create):
        reads = [resource.read(create)]
        if resource.answers_any_key(reads[0]):
            raise Unavailable
        bug_if = Refused(create) & Status(reads[0], 200, 299)
    else:
        name, reads = resource.name(create), resource.pages(create)
        bug_if = Refused(create) & reduce(or_, (Mentions(page, create, name[1:]) for page in reads))
    summary = f"a refused create left something that {reads[-1].operation.label} shows"
    return Plan([create, *reads], bug_if=bug_if, summary=summary, blames=resource.operation, settle=True)


def _duplicate(resource: Resource) -> list[Case]:
    """A create that has the name of another, and a text of its own by which a list would give it away."""
    again = resource.duplicate()
    if again.values == resource.create().values:
        return []  # it has no name that could be taken
    texts = (field for field in resource.fields(again) if is_prose(field) and field.unique())
    return [field.put(again, field.unique()) for field in texts][:1]
