from __future__ import annotations

from collections.abc import Iterator

from pytest_apifuzz import Accepted, AcceptedCopies, Case, Plan, Refused, Resource, Unique
from pytest_apifuzz.checks.common.places import values_in

_COPIES, _TRIES = 6, 30
_ONLY_ONCE = (400, 402, 403, 404, 409, 410, 412, 422, 423)
"""A 429 is about the caller's pace, which the server may count as roughly as it likes."""


class Race:
    """What the server accepts only once when asked in turn, it accepts several times when asked at the same moment.

    Not reported for a delete or a rename, since doing that twice does no more than doing it once.
    """

    name = "race"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role in ("read", "query", "delete") or resource.operation.method == "DELETE":
            return
        first = _new_request(resource)
        second = resource.again(first)
        sent = resource.send(first, second)
        is_edit = resource.role == "update" or resource.operation.method in ("PUT", "PATCH")
        was_renamed = is_edit and sent[second].response.status in (404, 410)
        is_once = sent[first].response.status != 202 and sent[second].response.status in _ONLY_ONCE
        if sent[first].succeeded and is_once and not was_renamed:
            together = _new_request(resource).at_once(_COPIES)
            bug_if = Accepted(first) & Refused(second) & AcceptedCopies(together, 2)
            summary = "a request that is refused the second time is accepted several times at the same moment"
            yield Plan([first, second, together], bug_if=bug_if, summary=summary, tries=_TRIES)


def _new_request(resource: Resource) -> Case:
    """A create with a new name can do with the parents that exist."""
    request = resource.request(full=resource.role == "create")
    has_name = any(isinstance(leaf, Unique) for leaf in values_in(dict(request.values)).values())
    return request if resource.role == "create" and has_name else resource.afresh(request)
