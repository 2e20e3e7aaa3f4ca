"""What checks have in common: telling whether a write had an effect. Many servers answer 2xx to one that has none."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_apifuzz import ABSENT, Case, Field, Played, Resource, Same, Unavailable
from pytest_apifuzz.lexicon import WRAPPERS, words
from pytest_apifuzz.lexicon.fields import NOT_EDITED, PROSE

Pointer = tuple[str | int, ...]


@dataclass(frozen=True)
class Edit:
    """An update that gives one field a new value, and the place where a read shows that field."""

    field: Field
    value: Any
    write: Case
    place: Pointer


def edits(resource: Resource, update: Case, read: Played) -> list[Edit]:
    """For each field of the update that the read shows. Prose comes first, since no server overrules it."""
    found, envelope = [], record_place(read.response.json)
    for field in resource.fields(update):
        places = [(*wrapper, *field.pointer[1:]) for wrapper in ((), envelope)]
        place = next((place for place in places if place in read.shown and 0 not in place), None)
        if place and (new := _another(field, read.shown[place])) is not ABSENT:
            found.append(Edit(field, new, field.put(update, new), place))
    return sorted(found, key=lambda edit: not is_prose(edit.field))


def record_place(answer: Any) -> Pointer:
    """Where the resource is in the answer: inside an envelope such as `{"data": ..., "requestId": ...}`, if any."""
    if not isinstance(answer, dict) or "id" in answer:
        return ()
    objects = [key for key, value in answer.items() if isinstance(value, dict)]
    wrappers = [key for key in objects if words(key) and WRAPPERS.issuperset(words(key))]
    return tuple((wrappers or (objects if len(answer) <= 2 else []))[:1])


def same_record(resource: Resource, read: Case, later: Case) -> Same:
    """An envelope may differ each time."""
    return Same(read, later, record_place(resource.success(read.operation).response.json))


def takes_effect(resource: Resource, disguised: Callable[[Case], Case]) -> bool | None:
    """Whether the update or delete under test, in disguise, changes what its owner reads. None if we cannot tell."""
    operation, is_item = resource.operation, resource.operation.route.rstrip("/").endswith("}")
    is_part = resource.role == "action" and not is_item
    if resource.role == "create" or is_part or (operation.method == "POST" and is_item):
        return None
    with suppress(Unavailable):
        before, after = resource.read(), resource.read()
        first = resource.send(before)[before]
        removes = resource.role == "delete" or operation.method == "DELETE"
        changes = [] if removes else edits(resource, resource.request(), first)
        if not first.succeeded or not (removes or changes):
            return None
        sent = resource.send(before, disguised(resource.request() if removes else changes[0].write), after)
        place = record_place(first.response.json) if removes else changes[0].place
        return bool(sent[after].at(place) != sent[before].at(place)) if sent[after].succeeded else removes
    return None


def is_prose(field: Field) -> bool:
    """Free text, which a server has no reason to overrule."""
    return _is_free_text(field) and not PROSE.isdisjoint(words(field.name)[-1:])


def _is_free_text(field: Field) -> bool:
    schema = field.schema.main
    return "string" in schema.types and not schema.flat.keys() & {"enum", "format", "pattern"}


def _another(field: Field, old: Any) -> Any:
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
