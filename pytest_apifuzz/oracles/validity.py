"""Whether a request, as it was sent, obeys the document. It is invalid only if every ordinary reading of it is."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any
from urllib.parse import parse_qs

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.generate.fields import Field, root_fields
from pytest_apifuzz.generate.scalars import number_range
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, Verbatim, dig, holds_exact, map_leaves, spell
from pytest_apifuzz.oracles.readings import as_coerced, as_text
from pytest_apifuzz.oracles.violations import Violation, folded, violations
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.spec.positions import branch_for, child_of
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import Request, is_json
from pytest_apifuzz.wire.styles import sends_nothing, text_of

_BODY_MAY_BE_IGNORED = ("GET", "HEAD", "DELETE", "OPTIONS", "TRACE")


class Validity(IntEnum):
    """A request is as bad as its worst part."""

    VALID = 0
    UNCLEAR = 1
    COERCIBLE = 2
    """Invalid in strict mode only: a lossless conversion, or null for an optional property, makes it valid."""
    INVALID = 3


@dataclass(frozen=True)
class Judgement:
    validity: Validity
    pointer: Pointer = ()
    """The place at fault, with the keys of maps folded."""
    reason: str = ""
    """Completes a sentence about that place: `is missing`."""
    keyword: str = ""

    @property
    def field(self) -> str | None:
        return spell(self.pointer) or None


_VALID, _UNCLEAR = Judgement(Validity.VALID), Judgement(Validity.UNCLEAR)


def judge(case: Case, request: Request, trusted: Set[Pointer] = frozenset()) -> Judgement:
    """`trusted` names the places whose values came from the server or the user: they are never to blame."""
    worst = _VALID
    for field in root_fields(case):
        if field.pointer in trusted or (field.pointer[0], field.name.lower()) in trusted:
            continue
        check = _judge_body if field.pointer == ("body",) else _judge_parameter
        # Parsers differ on what a number beyond the floats, or half a character, turns into.
        judgement = _UNCLEAR if holds_exact(case.get(field.pointer)) else check(field, case, request, trusted)
        if judgement.validity > worst.validity:
            worst = judgement
    return worst


def _judge_parameter(field: Field, case: Case, request: Request, trusted: Set[Pointer]) -> Judgement:
    value, parameters = case.get(field.pointer), case.operation.inputs.parameters
    if value == "" and any(p.allow_empty and (p.location, p.name) == field.pointer for p in parameters):
        return _UNCLEAR
    if value is ABSENT or (field.place != "json" and sends_nothing(value)):
        judgement = _judge_absence(field)
    elif field.place == "json":
        judgement = _judge_json(field, value, trusted)
    else:
        judgement = _judge_text(field, value, trusted)
    return _UNCLEAR if judgement.validity > Validity.UNCLEAR and _overwritten(field, case, request) else judgement


def _judge_body(field: Field, case: Case, request: Request, trusted: Set[Pointer]) -> Judgement:
    value, documented = case.get(field.pointer), case.operation.inputs.bodies
    if documented and case.content and case.content not in documented:
        return _UNCLEAR  # its schema or its media type is a guess of ours
    if field.place == "json" and is_json(request.media_type) and request.body:
        judgement = _judge_json_body(field, request, trusted)
    elif isinstance(value, Verbatim):
        return _UNCLEAR
    elif value is ABSENT:
        judgement = _UNCLEAR if request.body else _judge_absence(field)
    else:
        judgement = _judge_text(field, value, trusted)
        if judgement.validity > Validity.UNCLEAR and (
            (not request.body and not field.required) or _overwritten(field, case, request)
        ):
            return _UNCLEAR
    return _UNCLEAR if judgement is not _VALID and request.method in _BODY_MAY_BE_IGNORED else judgement


def _judge_json_body(field: Field, request: Request, trusted: Set[Pointer]) -> Judgement:
    if request.json is not None:
        return _judge_json(field, request.json, trusted)
    is_null = request.body.strip() == b"null"
    if is_null and field.schema.accepts(None):
        return _VALID
    # Servers often take a body that they cannot use for none at all.
    if _judge_absence(field).validity is not Validity.INVALID:
        return _UNCLEAR
    return Judgement(Validity.INVALID, field.pointer, "is null" if is_null else "is not JSON")


def _judge_absence(field: Field) -> Judgement:
    if not field.required:
        return _VALID
    stand_ins: list[Any] = [{}, [], ""] if field.pointer == ("body",) else [{}, []]
    if "default" in field.schema.flat or any(map(field.schema.accepts, stand_ins)):
        return _UNCLEAR
    return Judgement(Validity.INVALID, field.pointer, "is missing")


def _judge_json(field: Field, value: Any, trusted: Set[Pointer]) -> Judgement:
    if field.schema.accepts(value):
        return _UNCLEAR if _overflows(field.schema, value) else _VALID
    as_sent = next(_blamed(field, value, trusted), None)
    if as_sent is None:
        return _UNCLEAR
    remaining = next(_blamed(field, as_coerced(value, field.schema), trusted), None)
    return remaining or replace(as_sent, validity=Validity.COERCIBLE)


def _judge_text(field: Field, value: Any, trusted: Set[Pointer]) -> Judgement:
    value = map_leaves(value, lambda _, leaf: text_of(leaf) if isinstance(leaf, bytes) else leaf)
    if field.schema.accepts(value):
        return _VALID if _survives(value, field) and not _overflows(field.schema, value) else _UNCLEAR
    may_pass_unseen = value == "" or isinstance(value, dict) != ("object" in field.schema.main.types)
    if may_pass_unseen and field.pointer != ("body",) and _judge_absence(field).validity is not Validity.INVALID:
        return _UNCLEAR
    if field.place in ("xml", "text") and not isinstance(value, dict) and field.schema.main.types != ("string",):
        return _UNCLEAR  # the text may be a whole document in a syntax of its own
    if field.place in ("header", "cookie") and isinstance(value, list) and _fits_unsplit(value, field.schema):
        return _UNCLEAR
    reading = as_text(value, field.schema)
    return _UNCLEAR if reading == {} and not field.required else next(_blamed(field, reading, trusted), _UNCLEAR)


def _fits_unsplit(items: list[Any], schema: Schema) -> bool:
    """Many servers take each header line as one item, commas and all."""
    return schema.accepts([",".join(map(text_of, items))])


def _blamed(field: Field, value: Any, trusted: Set[Pointer]) -> Iterator[Judgement]:
    for violation in violations(field.schema, value):
        if (*field.pointer, *violation.pointer) not in trusted and not _excused(violation, field.schema, value):
            pointer = folded(field.schema, value, violation.pointer)[0]
            yield Judgement(Validity.INVALID, (*field.pointer, *pointer), violation.problem, violation.keyword)


def _excused(violation: Violation, schema: Schema, value: Any) -> bool:
    """A server may ignore a read-only property, and supply a default for a missing one."""
    for key in violation.pointer:
        schema, value = child_of(branch_for(schema, value), key), dig(value, (key,))
        if schema.flat.get("readOnly"):
            return True
    return violation.missing and "default" in schema.flat


def _survives(value: Any, field: Field, depth: int = 0) -> bool:
    """Whether the server is sure to read this value back from its text."""
    if sends_nothing(value):
        return False
    if isinstance(value, dict | list):
        members = [*value, *value.values()] if isinstance(value, dict) else value
        deepest = 2 if field.pointer == ("body",) else 1
        return depth < deepest and all(_survives(member, field, depth + 1) for member in members)
    text = text_of(value)
    delimiters = {"path": "/", "cookie": ' ",;\\'}.get(field.place, "") + (",;|= \t" if depth else "")
    escaped_cookie = field.place == "cookie" and not (text.isascii() and text.isprintable())
    return bool(text) and text == text.strip() and not escaped_cookie and set(delimiters).isdisjoint(text)


def _overflows(schema: Schema, value: Any) -> bool:
    """Whether an integer lies outside int32 or int64: formats that validators do not check, though servers do."""
    if isinstance(value, dict | list):
        schema = branch_for(schema, value)
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return any(_overflows(child_of(schema, key), member) for key, member in members)
    if not isinstance(value, int) or abs(value) < 2**31:
        return False
    low, high, _ = number_range(branch_for(schema, value), True)
    return not max(low, -(2**63)) <= value <= min(high, 2**63 - 1)


def _overwritten(field: Field, case: Case, request: Request) -> bool:
    """Whether something after encoding, such as a hook, changed this part of the request."""
    try:
        intended = fill(to_step(case), {}, request.base)
    except Unsendable:
        return True
    location = field.pointer[0]
    if location == "query":
        meant, sent = (parse_qs(each.target.partition("?")[2], keep_blank_values=True) for each in (intended, request))
        return any(meant.get(name) != sent.get(name) for name in {*meant, field.name})
    if location in ("header", "cookie"):
        name = field.name if location == "header" else "Cookie"
        return intended.header(name) != request.header(name)
    return intended.path != request.path if location == "path" else intended.body != request.body
