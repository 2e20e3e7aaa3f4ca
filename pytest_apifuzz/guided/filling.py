"""Requests with as many of the optional fields as the app takes, since each field has code of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

from pytest_apifuzz.generate.fields import Field, child_field, root_fields
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.guided.markers import marker_for
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.spec.positions import branch_for

_MOST_FIELDS, _DEEPEST, _MOST_LOOKS = 600, 6, 20
Addition = tuple[Field, Any]


def fill_in(case: Case, fixed: Sequence[Pointer], send: Callable[[Case], Look | None]) -> None:
    """All of them first. What is refused is halved, and what opens new code is sent in parts too."""
    lacking = (field for root in root_fields(case) if root.pointer not in fixed for field in _lacking(root, case))
    values = [(field, marker_for(field, number=n % 30)) for n, field in enumerate(islice(lacking, _MOST_FIELDS))]
    groups = [[(field, value) for field, value in values if value is not ABSENT and field.pointer not in fixed]]
    holders = {field.pointer[:-1] for field, _ in groups[0] if case.get(field.pointer[:-1]) is ABSENT}
    if inner := sorted((at for at in holders if at[0] == "body" and at[1:]), key=lambda at: (len(at), repr(at))):
        send(reduce(lambda new, at: new.set(at, {}), inner, case))  # An object that is there, but has nothing in it.
    for _ in range(_MOST_LOOKS):
        if not (groups and (group := groups.pop(0))):
            return
        look, middle = send(reduce(_add, group, case)), len(group) // 2
        if middle and not (look and look.played.succeeded):
            groups += [group[:middle], group[middle:]]
        elif look and look.inside.new:
            flipped = [(field, not value if type(value) is bool else value) for field, value in group]
            groups += [flipped[::2], flipped[1::2], group[::3]] if middle else [flipped]


def _add(case: Case, addition: Addition) -> Case:
    return addition[0].put(case, addition[1])


def _lacking(field: Field, case: Case) -> Iterator[Field]:
    """The innermost fields only. The objects around them are made along with them."""
    now = case.get(field.pointer)
    schema = branch_for(field.schema, now)
    if field.schema.flat.get("readOnly") or field.schema.defect or len(field.pointer) > _DEEPEST:
        return
    if schema.properties and (now is ABSENT or isinstance(now, dict)):
        yield from (inner for name in schema.properties for inner in _lacking(child_field(field, schema, name), case))
    elif now is ABSENT and field.pointer[1:]:
        yield field
