"""One change at a time to a request, in an order that makes the most of a small budget."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pytest_apifuzz.generate.boundaries import LIKELIEST_CRASHERS, OTHER_BOUNDARIES
from pytest_apifuzz.generate.fields import content_of, fields_of
from pytest_apifuzz.generate.mutations import MUTATIONS, MutationOperator
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, Verbatim
from pytest_apifuzz.wire.bodies import FORM, body_kind, sent_type
from pytest_apifuzz.wire.messages import essence

BUILT_IN_OPERATORS: tuple[MutationOperator, ...] = (
    *LIKELIEST_CRASHERS,
    *MUTATIONS[:2],
    *OTHER_BOUNDARIES,
    *MUTATIONS[2:],
)
MILDER = {"non-finite": "largest", "lone-surrogate": "odd-text"}
"""The values of these operators cannot be shrunk. So a field first gets an ordinary one, which may do the same harm."""
_MALFORMED = {
    "json": {"is cut short": b'{"a":', "is not UTF-8": b'{"a":"\xff"}', "is empty": b""},
    "xml": {"is cut short": b"<a><b>", "is not UTF-8": b"<a>\xff</a>"},
    "form": {"is not UTF-8": b"a=%ff%&\xff=&&="},
    "multipart": {"is cut short": b"--a\r\nContent-Disposition: form-data; name="},
    "text": {"is not UTF-8": b"\xff\xfe\x00"},
}
_OTHER_TYPES = {"text/plain": b"a", "application/json": b"{}", FORM: b"a=1", "multipart/form-data": b"a"}


def sweep(case: Case, operators: Sequence[MutationOperator] = BUILT_IN_OPERATORS) -> Iterator[Change]:
    """Operators take turns, the likeliest crashers twice as often. Each starts at the least visited field."""
    fields = {field.pointer: field for field in fields_of(case)}
    visits: Counter[Pointer] = Counter()
    made: defaultdict[Pointer, list[Any]] = defaultdict(list)

    def is_new(change: Change) -> bool:
        earlier = [case.get(change.pointer), *made[change.pointer]]
        # Leaving a property out of an unsent object is a change: the rest of that object is sent.
        adds_parent = change.value is ABSENT and change.breaks_schema
        return adds_parent or not any(_same(change.value, value) for value in earlier)

    def milder(name: str, pointer: Pointer) -> list[Change]:
        """What must be sent to the field before a change by this operator, and has not been."""
        firsts = (
            islice(one(fields[pointer], case.get(pointer)), 1) for one in operators if one.name == MILDER.get(name)
        )
        return [change for first in firsts for change in first if is_new(change)] if name in MILDER else []

    def changes(operator: MutationOperator) -> Iterator[Change]:
        """One to each field before a second to any."""
        pending = {pointer: filter(is_new, operator(field, case.get(pointer))) for pointer, field in fields.items()}
        while pending:
            for pointer in sorted(pending, key=lambda at: (len(milder(operator.name, at)), visits[at])):
                if change := next(pending[pointer], None):
                    visits[pointer] += 1
                    made[pointer].append(change.value)
                    yield change
                else:
                    del pending[pointer]

    streams = [changes(operator) for operator in operators]
    favoured = [stream for stream, operator in zip(streams, operators, strict=True) if operator in LIKELIEST_CRASHERS]
    turns = [*streams, _malformed(case), _mislabelled(case), *favoured]
    while turns:
        for stream in list(turns):
            if change := next(stream, None):
                for first in milder(change.operator, change.pointer):
                    made[first.pointer].append(first.value)
                    yield first
                yield change
            else:
                turns.remove(stream)


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and bool(one == other)


def _malformed(case: Case) -> Iterator[Change]:
    if content := content_of(case):
        kind, media_type = body_kind(content), sent_type(content.media_type, content.schema)
        media_type += "; boundary=a" if kind == "multipart" else ""
        for ending, data in _MALFORMED[kind].items():
            yield Change(("body",), Verbatim(data, media_type), "malformed-body", f"the body {ending}", True, ending)


def _mislabelled(case: Case) -> Iterator[Change]:
    documented = {essence(content.media_type) for content in case.operation.inputs.bodies}
    if documented:
        others = {name: data for name, data in _OTHER_TYPES.items() if name not in documented}
        for media_type, data in [*list(others.items())[:2], (None, b"{}")]:
            description = f"the body is sent as {media_type}" if media_type else "the body has no Content-Type"
            yield Change(("body",), Verbatim(data, media_type), "wrong-content-type", description, True)
