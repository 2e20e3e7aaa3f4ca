"""What brings a crash about, in terms that are the same for every operation: the kind of value, and of place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.generate.variants import fixed, usual, validity
from pytest_apifuzz.model.case import ABSENT, Change, Exact, Verbatim, leaves
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.model.trigger import Kind
from pytest_apifuzz.scenario.model import Configured, Unique
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.positions import admits_type
from pytest_apifuzz.wire.messages import essence

PLAIN = "plain"
"""The operator of an edit whose odd value was replaced by an ordinary one."""
_LARGE = 100
_PLAIN_TEXT = "abc"
_RUN = re.compile(r"(.)\1{15,}")
_TEXTS = {
    "nul": re.compile("\0"),
    "surrogate": re.compile("[\ud800-\udfff]"),
    "long": re.compile(r".{100}|(.)\1{15}", re.DOTALL),
    "empty": re.compile(r"\A\Z"),
    "extreme-date": re.compile(r"\A(0001|9999)-\d\d-"),
    "line-break": re.compile("[\r\n]"),
    "blank": re.compile(r"\A\s+\Z"),
    "non-ascii": re.compile("[^ -~]"),
    "quotes": re.compile(r"""['"\\{}<>%]"""),
}
"""The first that fits counts."""


def kind_of(edit: Change, field: Field | None, operation: Operation, before: Any) -> Kind:
    """`before` is the value that succeeded. Code that reads a header is shared, so a header is a place of its own."""
    value, (location, *keys) = edit.value, edit.pointer
    name = next((key for key in reversed(keys) if isinstance(key, str)), "")
    header = str(keys[0]).lower() if location in ("header", "cookie") and keys else ""
    if isinstance(value, Verbatim):
        documented = {essence(content.media_type) for content in operation.inputs.bodies}
        return Kind("malformed" if essence(value.content_type or "") in documented else "mislabelled")
    if field and location == "body" and field.place == "json" and _has_wrong_type(value, field):
        return Kind("wrong-type")
    if odd := next(_oddities(value), None):
        return Kind(odd, header)
    if _is_key(edit, before):
        return Kind("unknown", header)
    if field and validity(field, value) is False:
        return Kind("invalid", header)
    is_choice = field and (isinstance(value, bool) or "enum" in field.schema.main.flat) and edit.operator != PLAIN
    return Kind("plain", f"{name}={value}" if is_choice else header or name)


def plain_versions(edit: Change, field: Field | None, before: Any) -> Iterator[Change]:
    """The edit with more ordinary values. If one of them crashes too, what is odd about this one is not to blame."""
    if field and isinstance(edit.value, Exact) and "surrogate" in _oddities(edit.value):
        yield from plain_versions(milder := replace(edit, value="\xe9", description=""), field, before)
        yield milder
    if field is None or not isinstance(edit.value, str | int | float | Unique | Ref) or isinstance(edit.value, bool):
        return
    if isinstance(before, Ref | Configured):
        key = field.unique() or (
            Unique("integer", length=9) if not admits_type(field.schema, _PLAIN_TEXT) else Unique()
        )
        yield replace(edit, value=key, operator=PLAIN, description=f"{field.label} names nothing that exists")
        return
    if isinstance(edit.value, Ref):
        return
    sent = usual(field, field.schema) if before is ABSENT else ABSENT
    if sent is not ABSENT and sent != edit.value and not next(_oddities(sent), None):
        yield replace(edit, value=sent, operator=PLAIN, description=f"{field.label} is sent")
    is_text = isinstance(fixed(edit.value), str) and admits_type(field.schema, _PLAIN_TEXT)
    if is_text and next(_oddities(edit.value), None) and not isinstance(before, Unique):
        yield replace(edit, value=_PLAIN_TEXT, operator=PLAIN, description="")
    if isinstance(edit.value, str) and (short := _RUN.sub(r"\1\1\1", edit.value)) not in (edit.value, "aaa"):
        yield replace(edit, value=short, operator=PLAIN, description="")  # its frame, such as quotes, may be enough
    if type(edit.value) is int and (next(_oddities(edit.value), None) or validity(field, edit.value) is False):
        if type(before) is int and 0 < before < _LARGE and validity(field, before + 1):
            yield replace(edit, value=before + 1, operator=PLAIN, description="")
        if edit.value < -_LARGE and validity(field, -1) == validity(field, edit.value):
            yield replace(edit, value=-1, operator=PLAIN, description="")


def _is_key(edit: Change, before: Any) -> bool:
    return isinstance(before, Ref | Configured) and not isinstance(edit.value, Ref)


def _has_wrong_type(value: Any, field: Field) -> bool:
    return isinstance(value, str | int | float | list | dict) and not admits_type(field.schema, value)


def _oddities(value: Any) -> Iterator[str]:
    if value is ABSENT or value is None:
        yield "missing" if value is ABSENT else "null"
    elif isinstance(value, dict | list):
        names = [key for pointer, _ in leaves(value) for key in pointer if isinstance(key, str)]
        for part in *(leaf for _, leaf in leaves(value)), *names:
            yield from _oddities(part)
        yield from ["empty"] if not value else ["several"] if isinstance(value, list) and value[1:] else ()
    elif isinstance(value, Exact):
        yield from ["surrogate"] if "\\u" in value.text else () if "/" in value.text else ["non-finite"]
    elif isinstance(value, str | Unique | bytes):
        text = value.decode("latin-1") if isinstance(value, bytes) else str(fixed(value))
        yield from (name for name, pattern in _TEXTS.items() if pattern.search(text))
    elif type(value) in (int, float):
        yield from ["large"] if abs(value) > _LARGE else ["negative"] if value < 0 else () if value else ["zero"]
