"""Requests that the server is meant to keep waiting: long polls, watches and streams."""

from __future__ import annotations

import math
import re
from functools import cache
from typing import Any, NamedTuple

from pytest_apifuzz.generate.formats import ends_in, snake
from pytest_apifuzz.generate.negotiation import accept_header, offered_types
from pytest_apifuzz.generate.scalars import nearest_number
from pytest_apifuzz.lexicon.fields import TIME_UNITS, WAIT_LENGTHS, WAIT_SWITCHES
from pytest_apifuzz.lexicon.sentences import SAYS_IT_WAITS, SAYS_ZERO_IS_ENDLESS
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.streams import is_stream

_SECONDS = {"": 1, "s": 1, "ms": 0.001, "m": 60, "h": 3600}


class _Control(NamedTuple):
    """A parameter, or a property of the body, that bears on how long the server waits."""

    pointer: Pointer
    schema: Schema
    is_length: bool
    described: bool
    """Its description says so, and not just its name."""
    zero_is_endless: bool


def longest_wait(case: Case) -> float:
    """The seconds for which the document lets the server hold this request back."""
    operation = case.operation
    # Servers differ on whether no length, or 0, means "at once" or "without end".
    bounded = any(control.is_length and _seconds(control, case) for control in _controls(operation))
    return math.inf if _says_it_waits(operation) and not bounded else asked_wait(case)


def asked_wait(case: Case) -> float:
    """The seconds that the request's own values ask for. Where the operation waits by itself, so does a missing one."""
    controls, says_so = _controls(case.operation), _says_it_waits(case.operation)
    if is_stream(accept_header(case) or ""):
        return math.inf
    if says_so and any(control.is_length and _given(control, case) is ABSENT for control in controls):
        return math.inf
    return max((_seconds(control, case) for control in controls), default=0)


def with_brief_wait(case: Case) -> Case:
    """The case, asking the server to wait as little as it allows."""
    says_so = _says_it_waits(case.operation)
    for control in _controls(case.operation):
        is_sure, in_body = says_so or control.described, control.pointer[0] == "body"
        if in_body and not (is_sure and isinstance(case.get(("body",)), dict)):
            continue  # a `timeout` in a body is mostly a setting to be stored
        waits_unasked = _seconds(control, case) or (says_so and control.is_length)
        if case.get(control.pointer) is not ABSENT or (is_sure and waits_unasked):
            briefest = _briefest(control, case, may_be_zero=is_sure and not control.zero_is_endless)
            case = case if briefest is ABSENT else case.set(control.pointer, briefest)
    return case


def _briefest(control: _Control, case: Case, *, may_be_zero: bool) -> Any:
    schema, options = control.schema.main, list[Any]([False, "false"] if "enum" in control.schema.main.flat else [])
    if "boolean" in schema.types:
        options = [False]
    elif control.is_length and {"integer", "number"} & set(schema.types):
        numbers = schema.flat.get("enum") or [nearest_number(schema, "integer" in schema.types, int(not may_be_zero))]
        options = sorted(number for number in numbers if isinstance(number, int | float))
    elif control.is_length:
        usual = str(next(iter(schema.flat.get("examples", ())), _given(control, case)))
        options = ["1"] if usual.isdecimal() else ["PT1S"] if usual.startswith("P") else []
        options += ["1s", "PT1S", "1"]
    return next(filter(schema.accepts, options), ABSENT)


def _given(control: _Control, case: Case) -> Any:
    value = case.get(control.pointer)
    return control.schema.main.flat.get("default", ABSENT) if value in (ABSENT, None, "") else value


def _seconds(control: _Control, case: Case) -> float:
    value = _given(control, case)
    text = str(value).lower()
    choices = control.schema.main.flat.get("enum", ())
    if value in (ABSENT, None) or text == "false" or (any(map(_names_waiting, choices)) and not _names_waiting(value)):
        return 0
    if not (length := re.fullmatch(r"(?:pt)?(\d{1,20}(?:\.\d+)?)(ms|s|m|h|)", text)):
        return math.inf
    if not float(length[1]):
        return math.inf if control.zero_is_endless else 0
    name = snake(str(control.pointer[-1]))
    unit = length[2] or ("m" if "minute" in name else "ms" if re.search("_ms|milli", name) else "")
    return float(length[1]) * _SECONDS[unit] if control.is_length else math.inf


@cache
def _says_it_waits(operation: Operation) -> bool:
    last = operation.route.rstrip("/").rpartition("/")[2]
    types = offered_types(operation)
    return (
        any(map(_speaks_of_waiting, (operation.summary, operation.description, operation.operation_id or "", last)))
        or ends_in(last, "wait|await")
        or (operation.safe and snake(last) in ("watch", "poll", "stream", "tail", "listen"))
        or (bool(types) and all(map(is_stream, types)))
        or "101" in operation.answers
    )


@cache
def _speaks_of_waiting(text: str) -> bool:
    return bool(SAYS_IT_WAITS.search(" ".join(text.split())))


def _names_waiting(choice: Any) -> bool:
    return isinstance(choice, str) and bool(re.fullmatch(r"long.?poll(ing)?|continuous|eventsource", choice.lower()))


@cache
def _controls(operation: Operation) -> list[_Control]:
    inputs = operation.inputs
    places: list[tuple[tuple[str, str], Schema, str]] = [
        ((p.location, p.name), p.schema, p.description) for p in inputs.parameters
    ]
    for body in inputs.bodies[:1]:
        members = body.schema.main.properties.items()
        places += [(("body", name), schema, "") for name, schema in members]
    controls = []
    for pointer, schema, description in places:
        description = description or schema.data.get("description", "")
        described, (is_length, is_switch, is_unit) = _speaks_of_waiting(description), _kind_of_name(pointer[1])
        is_length = is_length or (is_unit and (described or _says_it_waits(operation)))
        is_length = is_length or (described and bool(re.search("seconds|how long", description, re.IGNORECASE)))
        is_switch = is_switch and (pointer[0] == "query" or "boolean" in schema.main.types)
        is_switch = is_switch or any(map(_names_waiting, schema.main.flat.get("enum", ())))
        if (is_length or (pointer[0] != "path" and (described or is_switch))) and not schema.flat.get("readOnly"):
            is_length = is_length and "boolean" not in schema.main.types
            controls.append(
                _Control(pointer, schema, is_length, described, bool(SAYS_ZERO_IS_ENDLESS.search(description)))
            )
    return controls


@cache
def _kind_of_name(name: str) -> tuple[bool, bool, bool]:
    """Whether it names a length of waiting, a switch for waiting, and a bare unit of time."""
    return (
        ends_in(name, WAIT_LENGTHS),
        ends_in(name, WAIT_SWITCHES),
        bool(re.fullmatch(f"({TIME_UNITS})s?", snake(name))),
    )
