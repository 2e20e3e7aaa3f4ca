"""The positions of a request that can be changed, and making a change."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.places import Place, place_of
from pytest_apifuzz.generate.plausible import plausible, unique_for
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, spell
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.model import Content
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema

_MOST_FIELDS = 300
_DEEPEST_UNSENT = 3
"""How many levels below what the case holds are listed. It ends recursion."""


@dataclass(frozen=True)
class Field:
    pointer: Pointer
    schema: Schema
    required: bool
    """Whether its parent requires it."""
    place: Place
    name: str
    """The nearest property's or parameter's."""
    description: str

    @property
    def label(self) -> str:
        """What a sentence calls it."""
        return label_of(self.pointer)

    @property
    def spelt(self) -> str:
        """As ignore rules name it: `body.tags[*].name`."""
        return spell(self.pointer)

    def put(self, case: Case, value: Any) -> Case:
        """A copy of the case with this value here, and with the objects around it that are missing."""
        return apply(case, Change(self.pointer, value, "", "", breaks_schema=False))

    def unique(self) -> Unique | None:
        """A valid value that is new each time it is sent, if the schema leaves room for one."""
        return unique_for(self.schema, self.name)


def label_of(pointer: Pointer) -> str:
    return f'"{spell(pointer[1:])}"' if pointer[1:] else "the body"


@lru_cache(maxsize=32)
def fields_of(case: Case) -> list[Field]:
    """Every parameter and body position, present in the case or not, shallow first."""
    fields: list[Field] = []
    pending = deque((root, 0) for root in root_fields(case))
    while pending and len(fields) < _MOST_FIELDS:
        field, unsent = pending.popleft()
        fields.append(field)
        value = case.get(field.pointer)
        unsent += value is ABSENT or value is None
        if unsent <= _DEEPEST_UNSENT:
            pending += ((child, unsent) for child in _children(field, value))
    return fields


def root_fields(case: Case) -> Iterator[Field]:
    """The parameters and the whole body."""
    inputs = case.operation.inputs
    for parameter in inputs.parameters:
        pointer, place = (parameter.location, parameter.name), place_of(parameter)
        yield Field(pointer, parameter.schema, parameter.required, place, parameter.name, parameter.description)
    if content := content_of(case):
        yield Field(("body",), content.schema, inputs.body_required, place_of(content), "", "")


def content_of(case: Case) -> Content | None:
    return case.content or next(iter(case.operation.inputs.bodies), None)


def apply(case: Case, change: Change) -> Case:
    """Missing ancestors are made from their minimal plausible value."""
    pointer = change.pointer
    if pointer[0] == "body" and case.content is None:
        case = replace(case, content=content_of(case))
    if not isinstance(case.get(pointer[:-1]), dict | list):
        case = _with_ancestors(case, pointer)
    return case.set(pointer, change.value)


def _with_ancestors(case: Case, pointer: Pointer) -> Case:
    field = next((root for root in root_fields(case) if root.pointer == pointer[: len(root.pointer)]), None)
    while field and field.pointer != pointer:
        if not isinstance(case.get(field.pointer), dict | list):
            with suppress(DocumentDefect):
                case = case.set(field.pointer, plausible(field.schema.main, field.name, field.place))
        field = child_field(field, branch_for(field.schema, case.get(field.pointer)), pointer[len(field.pointer)])
    return case


def _children(field: Field, value: Any) -> Iterator[Field]:
    schema = branch_for(field.schema, value)
    unsent = value is ABSENT or value is None
    if isinstance(value, list) or (unsent and "array" in schema.types):
        yield child_field(field, schema, 0)
    elif isinstance(value, dict) or unsent:
        one_undeclared = [] if unsent else [name for name in value if name not in schema.properties][:1]
        children = (child_field(field, schema, name) for name in [*schema.properties, *one_undeclared])
        yield from (child for child in children if not child.schema.flat.get("readOnly") and not child.schema.defect)


def child_field(parent: Field, schema: Schema, key: str | int) -> Field:
    child = child_of(schema, key)
    name = key if isinstance(key, str) else parent.name
    required = key in schema.flat.get("required", ())
    return Field((*parent.pointer, key), child, required, parent.place, name, child.flat.get("description", ""))
