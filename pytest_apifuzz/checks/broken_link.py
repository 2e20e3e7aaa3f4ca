from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from pytest_apifuzz import Accepted, Case, Differs, Plan, Relation, Resource, Status, Unavailable
from pytest_apifuzz.checks.common.effects import all_of
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, Pages, is_paged
from pytest_apifuzz.checks.common.places import record_place


class BrokenLink:
    """The `Location` of a create, or the link to a list's next page, leads nowhere.

    Not reported for a link to another host or outside the base path, or for a resource that has no read at all.
    """

    name = "broken-link"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        success = resource.success(resource.operation).response
        if resource.role == "query" and is_paged(resource):
            yield from _next_page(resource)
        elif success.status == 201 and success.header("Location"):
            yield from _location(resource)


def _leads_nowhere(follow: Case) -> Relation:
    return Status(follow, 404, 405) | Status(follow, 410, 410)


def _location(resource: Resource) -> Iterator[Plan]:
    create, found = resource.request(), None
    read = resource.read(create)
    with resource.trial() as trial:
        url = trial.send(create).response.header("Location") or ""
        path, own = urlsplit(url).path, trial.send(read).exchange.request.path
        # A proxy in front of the server may strip a prefix that its links have.
        if not trial[read].succeeded or path.endswith(own):
            return
        follow = resource.follow(resource.shown_by(create, "Location"), url)
        key = (*record_place(trial.send(follow).response.json), "id")
        if trial.holds(_leads_nowhere(follow)):
            found = _leads_nowhere(follow), "leads nowhere"
        elif follow.operation is read.operation and trial.holds(Differs(read, follow, key)):
            found = Differs(read, follow, key), "leads to another resource"
    if found:
        bug_if, summary = Accepted(create) & Accepted(read) & found[0], f"the Location of the new resource {found[1]}"
        yield Plan([create, read, follow], bug_if=bug_if, summary=summary, blames=resource.operation, settle=True)


def _next_page(resource: Resource) -> Iterator[Plan]:
    creates, found = list[Case](), list[Plan]()
    with suppress(Unavailable):
        creates = [resource.item().create() for _ in range(SMALL_PAGE + 1)]
    with resource.trial() as trial:
        pages = Pages(resource, trial, creates)
        way = next((way for way in pages.ways if way.kind == "link"), None)
        count = len(pages.items(*pages.whole.pages))
        # A page that ends just where the list does often has a link too.
        for size in (
            (SMALL_PAGE, count) if way and pages.size and pages.size.schema.accepts(count) else [SMALL_PAGE] * bool(way)
        ):
            assert way
            trial.send(first := pages.first(pages.request, size))
            if follow := pages.following(first, first, way, 1, size):
                trial.send(follow)
                bug_if = all_of(
                    [
                        *map(Accepted, [*creates, first]),
                        _leads_nowhere(follow) | Status(follow, 400, 400) | Status(follow, 422, 422),
                    ]
                )
                if trial.holds(bug_if):
                    summary = "the link to the next page leads nowhere"
                    found.append(
                        Plan([*creates, first, follow], bug_if=bug_if, summary=summary, blames=resource.operation)
                    )
                    break
    yield from found
