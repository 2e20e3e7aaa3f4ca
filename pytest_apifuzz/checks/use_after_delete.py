from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any

from pytest_apifuzz import Accepted, Case, Mentions, Plan, Played, Refused, Resource, Unavailable
from pytest_apifuzz.checks.common.effects import same_record


class UseAfterDelete:
    """A resource can still be read, or is still listed, after it or its parent was deleted.

    Not reported for a soft delete that the answer shows, for a 202, or for a read that answers for any key.
    """

    name = "use-after-delete"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        # A read that never looks at the parent has one fault, not two.
        if resource.role == "read" and not resource.has_finding("wrong-parent"):
            yield from _outlives_parent(resource)
        if resource.role != "delete":
            return
        is_keyless = not resource.operation.path_names
        with suppress(Unavailable):
            before, delete, after = resource.read(), resource.delete(), resource.read()
            if (is_keyless or _route(before) == _route(delete)) and not resource.answers_any_key(before):
                bug_if = Accepted(before) & Accepted(delete) & same_record(resource, before, after)
                summary = "the resource reads the same after it was deleted"
                yield Plan([before, delete, after], bug_if=bug_if, summary=summary, settle=True)
                if resource.has_finding(self.name, after.operation):
                    return
        if is_keyless or _route(resource.create()) == _route(resource.delete())[:-1]:
            yield from _still_listed(resource)


def _still_listed(resource: Resource) -> Iterator[Plan]:
    create, name, delete = resource.create(), resource.name(), resource.delete()
    before, after = resource.pages(), resource.pages()
    sent = resource.send(create, *before, delete, *after)
    was, now = (_item_with(sent[create].sent.get(name), [sent[page] for page in pages]) for pages in (before, after))
    if sent[delete].succeeded and now is not None and now == was:
        delete, after = resource.delete(), resource.pages()
        bug_if = Accepted(delete) & reduce(or_, (Mentions(page, create, name[1:]) for page in after))
        summary = "the resource is still listed, unchanged, after it was deleted"
        yield Plan([create, delete, *after], bug_if=bug_if, summary=summary, settle=True)


def _outlives_parent(resource: Resource) -> Iterator[Plan]:
    parent = resource.parent().another()
    child = resource.another(parent=parent)
    before, delete, gone, after = child.request(), parent.delete(), parent.read(), child.request()
    if not resource.answers_any_key(before):
        bug_if = Accepted(before) & Accepted(delete) & Refused(gone) & same_record(resource, before, after)
        summary = "the resource reads the same after its parent was deleted"
        yield Plan([before, delete, gone, after], bug_if=bug_if, summary=summary, settle=True)


def _route(step: Case) -> list[str]:
    return re.sub(r"{.*?}", "{}", step.operation.route).strip("/").split("/")


def _item_with(value: Any, pages: list[Played]) -> Any:
    return next(filter(None, (page.item_with(value) for page in pages)), None)
