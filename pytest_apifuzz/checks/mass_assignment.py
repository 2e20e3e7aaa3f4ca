from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import and_
from typing import Any

from pytest_apifuzz import Case, Plan, Played, Resource, Shows, Status, Unavailable
from pytest_apifuzz.checks.common.places import Pointer
from pytest_apifuzz.lexicon import words

_MOST_FIELDS = 12
_CONTROL = "apifuzzControl"


class MassAssignment:
    """A field that only responses have can be set by the client, on a create or an update.

    It must take two different values, since a protected field may happen to have one of them. Not reported for a body
    that invites other fields, or for a server that stores any field at all.
    """

    name = strategy = "mass-assignment"

    def plans(self, resource: Resource) -> Iterator[Plan]:
        content = resource.request().content
        if resource.role in ("read", "query") or resource.operation.method == "DELETE" or content is None:
            return
        if not isinstance(resource.request().get(("body",)), dict):
            return
        steps = _write_and_read(resource, {})
        stored = resource.send(*steps, counts=False)[steps[-1]]
        fields = list(_response_only(content.schema.main, stored))[:_MOST_FIELDS] if stored.succeeded else []
        if not fields:
            return
        # One write with every field finds the few that deserve two of their own.
        control = {_CONTROL: "kept"} if content.schema.main.additional else {}
        steps = _write_and_read(resource, control | {name: values[0] for name, _, values in fields})
        sent = resource.send(*steps)
        if all(sent[step].succeeded for step in steps):
            if any(pointer[-1:] == (_CONTROL,) for pointer in sent[steps[-1]].shown):
                return
            fields = [field for field in fields if sent[steps[-1]].at(field[1]) == field[2][0]]
        for name, place, values in fields:
            rounds = [(_write_and_read(resource, {name: value}), value) for value in values]
            each = (Status(steps[0], 200, 299) & Shows(steps[-1], place, value) for steps, value in rounds)
            yield Plan(
                [step for steps, _ in rounds for step in steps],
                bug_if=reduce(and_, each),
                summary=f'"{name}" is no input, yet the client can set it',
                field=f"body.{name}",
                blames=resource.operation,
            )


def _write_and_read(resource: Resource, injected: dict[str, Any]) -> list[Case]:
    """Where nothing reads what was stored, a create's own answer serves."""
    # A version that an update repeats is good for one write only.
    write = (resource.another() if resource.role == "update" else resource).request()
    for name, value in injected.items():
        write = write.set(("body", name), value)
    with suppress(Unavailable):
        return [write, resource.read(write)]
    if resource.role != "create":
        raise Unavailable
    return [write]


def _response_only(request: Any, stored: Played) -> Iterator[tuple[str, Pointer, list[Any]]]:
    """Each field that a read shows and a write does not declare: its name, its place, and two values for it."""
    if ("additionalProperties" in request.flat and request.additional) or not request.properties or request.branches:
        return  # the document invites other fields
    shown = stored.response.json
    inputs = {words(name) for name, schema in request.properties.items() if not schema.flat.get("readOnly")}
    objects = [((), shown), *(((key,), value) for key, value in shown.items())] if isinstance(shown, dict) else []
    objects = [(at, members) for at, members in objects if isinstance(members, dict)]
    if not objects:
        return
    at, members = max(objects, key=lambda found: len(inputs & set(map(words, found[1]))))
    for name, old in sorted(members.items(), key=lambda member: not isinstance(member[1], bool)):
        if words(name) not in inputs and (values := _two_values(old, stored.schema_at((*at, name)))):
            yield name, (*at, name), values


def _two_values(old: Any, schema: Any) -> list[Any]:
    """The first differs from the present value."""
    kinds = schema.main.types if schema and old is None else ()
    if schema and len(choices := [one for one in schema.main.flat.get("enum", ()) if one is not None]) > 1:
        return sorted(choices, key=lambda choice: choice == old)[:2]
    if isinstance(old, bool) or "boolean" in kinds:
        return [not old, bool(old)]
    if isinstance(old, int | float) or {"integer", "number"} & set(kinds):
        return [1_731_904_117, 1_731_904_118]  # too large to be anybody's id
    if isinstance(old, str) and old[:4].isdecimal() and old[4:5] == "-":
        return [f"{year}{old[4:]}" for year in (2001, 2002)] if old[5:10] != "02-29" else []
    return ["injected-one", "injected-two"] if isinstance(old, str) or "string" in kinds else []
