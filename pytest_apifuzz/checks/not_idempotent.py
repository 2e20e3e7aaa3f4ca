from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pytest_apifuzz import Accepted, Case, Differs, Exceeds, Plan, Played, Relation, Resource, Rows, Unavailable
from pytest_apifuzz.checks.common.effects import views_of
from pytest_apifuzz.checks.common.places import Pointer, changes_by_itself, name_of, record_place
from pytest_apifuzz.lexicon import SAME_KEYS, words
from pytest_apifuzz.lexicon.fields import IDEMPOTENCY_KEYS, OF_EDITS


class NotIdempotent:
    """A PUT, or a request with the same idempotency key, acts again when it is sent again.

    It makes a second resource, or changes once more what it names. Not reported for versions, times, or counters and
    histories of edits.
    """

    name = "not-idempotent"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role in ("read", "query", "delete") or resource.success(resource.operation).response.status == 202:
            return
        request = resource.request()
        inputs = resource.inputs(request, "header", "query", "body")
        key = next((field for field in inputs if words(field.name)[-2:] in IDEMPOTENCY_KEYS and field.unique()), None)
        if key is None and resource.operation.method != "PUT":
            return
        own = resource.another() if resource.role != "create" and resource.named_in(request) else resource
        write = own.request(full=True)
        write = key.put(write, key.unique()) if key else write
        what = f"with the same {key.label}" if key else "twice"
        views = _views(own, write)
        first, second, last = ([view.copy() for view in views] for _ in range(3))
        sent = own.send(write, *first, *second, again := own.again(write), *last)
        if not (sent[write].succeeded and sent[again].succeeded):
            return
        both = Accepted(write) & Accepted(again)
        if (made := _second_resource(sent[write], sent[again], has_key=bool(key))) is not None:
            summary = f"the same request, sent {what}, makes two resources"
            yield Plan([write, again], bug_if=both & made, summary=summary)
            return
        for reads in zip(first, second, last, strict=True):
            for place, moved in _moved(sent[write], *(sent[read] for read in reads), has_key=bool(key)):
                name = f'"{".".join(map(str, place))}"' if place else "the list"
                summary = f"the same request, sent {what}, changes {name} twice"
                steps = [write, reads[1], again, reads[2]]
                yield Plan(steps, bug_if=both & moved, summary=summary, blames=resource.operation, attempt=again)
                return


def _views(resource: Resource, write: Case) -> list[Case]:
    with suppress(Unavailable):
        if resource.role == "create":
            return [resource.read(write)]
    return views_of(resource) if resource.role != "create" else []


def _second_resource(first: Played, again: Played, *, has_key: bool) -> Relation | None:
    """A PUT to a key may replace a record with one that has a new id."""
    record = record_place(first.response.json)
    ids = (at for at in first.shown if at[:-1] == record and name_of(at[-1:]) in map(words, SAME_KEYS[0]))
    place = next(ids, None)
    may_make = has_key or (again.response.status == 201 and not first.case.operation.route.rstrip("/").endswith("}"))
    return Differs(first.case, again.case, place) if place and may_make and first.at(place) != again.at(place) else None


def _moved(
    write: Played, one: Played, two: Played, after: Played, *, has_key: bool
) -> Iterator[tuple[Pointer, Relation]]:
    """What the second request changed, of that which its body or the end of its path names."""
    body, record = write.sent.get(("body",)), record_place(two.response.json)
    body = body.get(record[0], body) if isinstance(body, dict) and record else body
    given = {words(name): value for name, value in body.items()} if isinstance(body, dict) else {}
    last_segment = write.case.operation.route.rstrip("/").rpartition("/")[2]
    topic = set() if "{" in last_segment else {*words(last_segment)}
    whole = two.at(record)
    places = [(*record, name) for name in whole] if isinstance(whole, dict) else [record]
    for place in places if one.succeeded and two.succeeded and after.succeeded else ():
        old, new, name = two.at(place), after.at(place), name_of(place[-1:])
        if one.at(place) != old or changes_by_itself(place, old, new) or OF_EDITS.intersection(name):
            continue
        is_topic = bool(topic & {*name}) or (bool(topic) and not place) or (has_key and type(old) in (int, float))
        if isinstance(old, list) and isinstance(new, list):
            if len(new) > len(old) and (is_topic or name in given):
                yield place, Exceeds(Rows(place), [after.case], len(old)) & ~Exceeds(Rows(place), [two.case], len(old))
        elif old != new and _is_applied_again(old, new, given.get(name), is_topic=is_topic):
            yield place, Differs(two.case, after.case, place)


def _is_applied_again(old: Any, new: Any, given: Any, *, is_topic: bool) -> bool:
    """A flag was toggled, a number added, or a text appended."""
    if isinstance(old, bool) and isinstance(new, bool):
        return is_topic or given is not None
    if isinstance(old, int | float) and isinstance(new, int | float):
        return is_topic or abs(new - old) == given
    return isinstance(old, str) and isinstance(new, str) and bool(given) and old in new and str(given) in old
