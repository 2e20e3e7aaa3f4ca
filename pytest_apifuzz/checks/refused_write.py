from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from pytest_apifuzz import ABSENT, Case, Field, Plan, Refused, Resource, Unavailable, Unique
from pytest_apifuzz.checks.common.effects import Edit, changed, edits, effect_of, with_edits, with_more_fields
from pytest_apifuzz.lexicon import ISSUED_KEYS, words

_MOST_BAD_VALUES, _MOST_GOOD_FIELDS, _MOST_FOR_AN_ACTION = 10, 5, 2


class _Provocation(NamedTuple):
    spoil: Callable[[Case], Case]
    reason: str
    field: Field | None = None


class RefusedWrite:
    """An update, a delete or an action was refused, yet a read then shows that it took effect, wholly or in part.

    The fault is usually a check that comes after the first assignment. So good fields are sent beside a bad one, beside
    a name that is taken, or as somebody else. A note of the refusal itself does not count.
    """

    name = "refused-write"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        if resource.role == "update":
            yield from _of_update(with_more_fields(resource))
        elif resource.role in ("delete", "action") and resource.operation.path_names:
            yield from _of_delete_or_action(resource)


def _of_delete_or_action(resource: Resource) -> Iterator[Plan]:
    is_delete = resource.role == "delete"
    provocations = _as_somebody_else(resource) if is_delete else islice(_seen_refused(resource), _MOST_FOR_AN_ACTION)
    for spoil, reason, _ in provocations:
        own = resource.another()
        # A list beneath it may well record the refused attempt.
        effect = effect_of(own, write := spoil(own.request()), [own.read()], refused=True)
        if effect and not resource.has_finding(RefusedWrite.name):
            summary, bug_if = f"the request is refused {reason}, yet takes effect", Refused(write) & effect.relation
            yield Plan(effect.steps, bug_if=bug_if, summary=summary, blames=resource.operation)


def _of_update(resource: Resource) -> Iterator[Plan]:
    found: list[Plan] = []
    first, before, request = resource.read(), resource.read(), resource.request()
    kinds = _as_somebody_else, _taken_names, _stale_tag, _bad_values
    provocations = [provocation for kind in kinds for provocation in kind(resource)]
    with resource.trial() as trial:
        trial.send(first, before)
        restless = {at for at, value in trial[first].shown.items() if trial[before].at(at) != value}
        for provocation in provocations:
            changes = [edit for edit in edits(resource, request, trial[before]) if edit.place not in restless]
            good = [edit for edit in changes if edit.field != provocation.field][:_MOST_GOOD_FIELDS]
            write = provocation.spoil(with_edits(request, good))
            with suppress(Unavailable):  # such as a value that the safety guard does not let through
                trial.send(write, after := first.copy())
                if not trial[after].succeeded:
                    break
                watched = [*good, *(edit for edit in changes if edit.field == provocation.field)]
                stored = (edit for edit in watched if trial[after].at(edit.place) != trial[before].at(edit.place))
                if trial.holds(Refused(write)) and (edit := next(stored, None)):
                    # What we took for a good field may be the one that was refused.
                    likely = [provocation, *(_with(other.field, other.value) for other in good if other is not edit)]
                    found = [_plan(resource, each.spoil(edit.write), edit, each.reason) for each in likely]
                    found.append(_plan(resource, write.copy(), edit, "as a whole"))
                    break
                before = after
    for plan in found:
        if not resource.has_finding(RefusedWrite.name):
            yield plan


def _plan(resource: Resource, write: Case, edit: Edit, reason: str) -> Plan:
    before, after = resource.read(), resource.read()
    summary = f"the update is refused {reason}, yet {edit.field.label} changes"
    bug_if = Refused(write) & changed(before, after, edit.place)
    return Plan([before, write, after], bug_if=bug_if, summary=summary, blames=resource.operation)


def _as_somebody_else(resource: Resource) -> Iterator[_Provocation]:
    if "other" in resource.users:
        yield _Provocation(lambda case: case.sent_as("other"), "to the second user")
    if resource.operation.secured and "user" in resource.users:
        yield _Provocation(lambda case: case.sent_as("anonymous"), "to a caller without credentials")


def _with(field: Field, value: Any) -> _Provocation:
    return _Provocation(partial(_put_last, field, value), f"for its {field.label}", field)


def _put_last(field: Field, value: Any, case: Case) -> Case:
    """A server that goes through the body in order comes to it after the good fields."""
    return field.put(case.set(field.pointer, ABSENT), value)


def _taken_names(resource: Resource) -> Iterator[_Provocation]:
    sibling = resource.another().create()
    for field in resource.fields(resource.request()):
        if isinstance(sibling.get(field.pointer), Unique) and not ISSUED_KEYS.issuperset(words(field.name)):
            yield _with(field, resource.sent_by(sibling, field.pointer))


def _stale_tag(resource: Resource) -> Iterator[_Provocation]:
    fields = resource.inputs(resource.request(), "header")
    yield from (_with(field, '"stale"') for field in fields if words(field.name) == words("If-Match"))


def _seen_refused(resource: Resource) -> Iterator[_Provocation]:
    """Valid values come first, since the server's own rules are checked latest."""
    fields = {field.pointer: field for field in resource.fields(resource.request()) if field.pointer[1:]}
    seen = [
        (fields[at], case.get(at)) for at, case in resource.refusals() if at in fields and case.get(at) is not ABSENT
    ]
    return (_with(field, value) for field, value in sorted(seen, key=lambda pair: not pair[0].schema.accepts(pair[1])))


def _bad_values(resource: Resource) -> Iterator[_Provocation]:
    fields = (field for field in resource.fields(resource.request()) if field.pointer[1:])
    made = (_with(field, value) for field in fields for value in _violations(field))
    return islice(filter(None, chain.from_iterable(zip_longest(_seen_refused(resource), made))), _MOST_BAD_VALUES)


def _violations(field: Field) -> list[Any]:
    schema, flat = field.schema, field.schema.main.flat
    too_long = "x" * (min(flat.get("maxLength", 0), 5000) + 1)
    values = (flat.get("minimum", 0) - 1, flat.get("maximum", 0) + 1) if "string" not in schema.main.types else ()
    refused = [value for value in (*values, too_long, "", {"wrong": "type"}) if not schema.accepts(value)]
    return refused[:1]
