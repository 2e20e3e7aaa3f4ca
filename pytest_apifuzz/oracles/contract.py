"""A response against its documentation. These checks need no request, so replays use them too."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from email.message import Message
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pytest_apifuzz.generate.formats import FORMATS
from pytest_apifuzz.model.case import ABSENT, Pointer, dig, spell
from pytest_apifuzz.oracles.bodies import Malformed, read_body
from pytest_apifuzz.oracles.discriminators import Selected, selections
from pytest_apifuzz.oracles.formats import misformatted
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.oracles.readings import as_text
from pytest_apifuzz.oracles.violations import Violation, beneath, folded, violations
from pytest_apifuzz.spec.model import Content, Operation, Parameter
from pytest_apifuzz.spec.portable import exported, imported
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import Response, essence, is_json, is_xml
from pytest_apifuzz.wire.streams import is_stream

_NO_BODY = (204, 205, 304)
_FRAMING_HEADERS = ("content-length", "content-encoding", "transfer-encoding", "connection")
_SAME_TYPES = {"text/xml": "application/xml", "text/json": "application/json"}
_MOST_SELECTED = 500
_ANY_BYTES = "application/octet-stream"


def status_faults(operation: Operation, response: Response) -> Iterator[Fault]:
    if operation.answers and operation.answer_for(response.status) is None:
        status = response.status
        summary = f"{status} is not documented"
        yield Fault("undocumented-status", summary, str(status), check={"status": status}, shared=str(status))


def content_type_faults(operation: Operation, response: Response) -> Iterator[Fault]:
    contents = _documented_contents(operation, response)
    documented = [essence(content.media_type) for content in contents]
    if (
        contents
        and not is_bodiless(response)
        and not any(type_matches(name, response.media_type) for name in documented)
    ):
        sent = response.media_type or "missing"
        summary = f"Content-Type is {sent}, not {' or '.join(documented)}"
        yield Fault("content-type", summary, sent, check={"status": response.status, "documented": documented})


def is_bodiless(response: Response) -> bool:
    return not response.body and not response.truncated


def type_matches(documented: str, sent: str) -> bool:
    documented, sent = (_SAME_TYPES.get(name, name) for name in (documented, sent))
    suffixed = [
        (one, f"application/{other.rpartition('+')[2]}") for one, other in ((documented, sent), (sent, documented))
    ]
    return (
        documented == _ANY_BYTES or fnmatchcase(sent or "/", documented) or any(one == base for one, base in suffixed)
    )


def schema_faults(operation: Operation, response: Response) -> Iterator[Fault]:
    """One fault for each place that is wrong: in a list it is the same fault many times."""
    return _by_any_content(operation, response, _content_faults)


def format_faults(operation: Operation, response: Response) -> Iterator[Fault]:
    yield from _by_any_content(operation, response, _content_format_faults)
    answer = operation.answer_for(response.status)
    for header in answer.headers if answer else ():
        yield from _header_format_faults(header.name, header.schema, response)


def described_faults(oracle: str, check: Mapping[str, Any], response: Response) -> Iterator[Fault]:
    """The faults by the schema that a finding has stored."""
    schema = imported(check["described"])
    if "header" in check:
        return _header_format_faults(check["header"], schema, response)
    if not type_matches(check["media_type"], response.media_type):
        return iter(())
    content = Content(check["media_type"], schema, item_schema=schema if is_stream(response.media_type) else None)
    return (_content_format_faults if oracle == "response-format" else _content_faults)(content, response)


def _by_any_content(
    operation: Operation, response: Response, faults_by: Callable[[Content, Response], Iterator[Fault]]
) -> Iterator[Fault]:
    """Where the answer's type does not tell which of several contents it is, it may be any of them."""
    contents = _documented_contents(operation, response)
    candidates = contents_for(contents, response) or ([] if response.body else contents[:1])
    found = [list(faults_by(content, response)) for content in candidates]
    return iter(found[0] if found and all(found) else ())


def _content_faults(content: Content, response: Response) -> Iterator[Fault]:
    try:
        schema, value = read_body(content, response)
    except Malformed as problem:
        check = {"status": response.status} if is_json(response.media_type or content.media_type) else None
        yield Fault("response-schema", str(problem), "body", "body", check or _described(content, response))
        return
    if value is ABSENT:
        return
    is_stored_whole = is_xml(response.media_type) or is_stream(response.media_type)
    for fault in _body_faults(schema, value, response.status):
        yield replace(fault, check=_described(content, response)) if is_stored_whole else fault


def _content_format_faults(content: Content, response: Response) -> Iterator[Fault]:
    try:
        schema, value = read_body(content, response)
    except Malformed:
        return
    places = [Selected((), (), schema, {}), *selections(schema, value)[:_MOST_SELECTED]] if value is not ABSENT else []
    reported = set()
    for place in places:
        for pointer, format_name in misformatted(place.schema, held := dig(value, place.pointer)):
            inner, name = folded(place.schema, held, pointer)
            if (field := spell(("body", *place.place, *inner))) not in reported:
                reported.add(field)
                summary = f"{_subject(name)} does not have the format {format_name}"
                yield Fault("response-format", summary, name, field, _described(content, response))


def _header_format_faults(name: str, schema: Schema, response: Response) -> Iterator[Fault]:
    for text in response.header_lines(name):
        for _, format_name in misformatted(schema, as_text(text, schema)):
            # Documents call an HTTP date `date-time`, for want of a better word.
            if not (format_name.startswith("date") and re.fullmatch(FORMATS["http-date"].shape, text)):
                check = {"status": response.status, "header": name, "described": exported(schema)}
                summary = f'the header "{name}" does not have the format {format_name}'
                yield Fault("response-format", summary, f"header.{name}", f"header.{name}", check)


def _described(content: Content, response: Response) -> dict[str, Any]:
    """The check for a fault that no single rule on the body's JSON can show."""
    schema = content.item_schema if is_stream(response.media_type) else None
    return {
        "status": response.status,
        "media_type": response.media_type,
        "described": exported(schema or content.schema),
    }


def header_faults(operation: Operation, response: Response) -> Iterator[Fault]:
    answer = operation.answer_for(response.status)
    for header in answer.headers if answer else ():
        name, lines = header.name, response.header_lines(header.name)
        if name.lower() in _FRAMING_HEADERS:
            continue
        check: dict[str, Any] = {"status": response.status, "header": name}
        if not lines:
            if header.required:
                yield Fault("response-headers", f'the header "{name}" is missing', name, f"header.{name}", check)
        elif "object" not in header.schema.main.types:
            for violation in _header_violations(header, lines)[:1]:
                summary = f'the header "{name}" {violation.problem}'
                is_list = "array" in header.schema.main.types
                check |= {"value": response.header(name)} if is_list else {"schema": violation.rule}
                yield Fault("response-headers", summary, name, f"header.{name}", check)


def _header_violations(header: Parameter, lines: Sequence[str]) -> list[Violation]:
    """Several lines are one list. If the header is no list, each line must be right, or else all of them joined."""
    schema = header.schema
    joined = violations(schema, as_text(", ".join(lines), schema))
    if "array" in schema.main.types:
        items = [item.strip() for line in lines for item in line.split(",")]
        return (
            joined and violations(schema, as_text(list(lines), schema)) and violations(schema, as_text(items, schema))
        )
    each = [violations(schema, as_text(line, schema)) for line in lines]
    if not joined or (header.name.lower() == "set-cookie" and not all(each)):  # a document describes one cookie
        return []
    return next(filter(None, each), [])


def _body_faults(schema: Schema, value: Any, status: int) -> Iterator[Fault]:
    """By the schema of each place, and then, where that finds nothing, by the one that a discriminator selects."""
    selected = selections(schema, value)
    exact = {one.pointer: one.schema for one in selected}
    faulty: list[Pointer] = []
    for place in [Selected((), (), schema, {}), *selected[:_MOST_SELECTED]]:
        if any(pointer[: len(place.pointer)] == place.pointer for pointer in faulty):
            continue
        held, incomplete = dig(value, place.pointer), set[Pointer]()
        for violation in violations(place.schema, held):
            pointer = (*place.pointer, *violation.pointer)
            if _may_match_in_unicode(violation, held) or _is_inherited(
                violation, exact.get(pointer), dig(value, pointer)
            ):
                continue
            if violation.missing:
                if violation.pointer[:-1] in incomplete:  # an object of another shape is one fault
                    continue
                incomplete.add(violation.pointer[:-1])
            faulty.append(pointer)
            yield _body_fault(violation, place, held, status)


def _body_fault(violation: Violation, place: Selected, held: Any, status: int) -> Fault:
    pointer, name = folded(place.schema, held, violation.pointer)
    at, rule = [0 if isinstance(key, int) else key for key in pointer[: len(violation.rule_at)]], violation.rule
    if place.condition:  # other objects in the same place may have other tags
        definitions = {"$defs": rule["$defs"]} if "$defs" in rule else {}
        inner = beneath(at, {key: rule[key] for key in rule if key != "$defs"})
        at, rule = list(place.place), {"if": place.condition, "then": inner, **definitions}
    check = {"status": status, "at": at, "schema": rule}
    field = spell(("body", *place.place, *pointer))
    return Fault("response-schema", f"{_subject(name)} {violation.problem}", name, field, check, violation.missing)


def _subject(name: str) -> str:
    return f'"{name}"' if name else "the body"


def _is_inherited(violation: Violation, selected: Schema | None, value: Any) -> bool:
    """Generators close a parent and its children with `additionalProperties`, each against the other's properties."""
    is_closed = violation.keyword in ("additionalProperties", "unevaluatedProperties")
    return is_closed and selected is not None and value.keys() <= selected.properties.keys()


def _may_match_in_unicode(violation: Violation, value: Any) -> bool:
    """In ECMA-262 a word or a digit is ASCII, but Python and .NET servers publish their own patterns unchanged."""
    beyond_ascii = violation.keyword == "pattern" and not str(dig(value, violation.pointer)).isascii()
    return beyond_ascii and bool(re.search(r"\\[wd]", str(violation.rule)))


def _documented_contents(operation: Operation, response: Response) -> Sequence[Content]:
    answer = operation.answer_for(response.status)
    bodiless = operation.method == "HEAD" or response.status in _NO_BODY
    # A redirect's body is a courtesy to browsers, whatever `default` says.
    unnamed_redirect = response.status // 100 == 3 and str(response.status) not in operation.answers
    return () if answer is None or bodiless or unnamed_redirect else answer.contents


def contents_for(contents: Sequence[Content], response: Response) -> list[Content]:
    """The most specific matches. One whose parameters disagree with the answer's, as `version=2` may, is none."""
    sent = _parameters(response.header("Content-Type") or "")
    ranks = {}
    for index, content in enumerate(contents):
        name, documented = essence(content.media_type), _parameters(content.media_type)
        shared = documented.keys() & sent.keys()
        if type_matches(name, response.media_type) and all(documented[key] == sent[key] for key in shared):
            ranks[index] = name != response.media_type, name.count("*"), name == _ANY_BYTES, -len(shared)
    return [contents[index] for index, rank in ranks.items() if rank == min(ranks.values())]


@lru_cache(maxsize=256)
def _parameters(media_type: str) -> dict[str, str]:
    """Those that may tell two schemas apart. `2` and `2.0` are one version."""
    header = Message()
    header["Content-Type"] = media_type
    given = {name.lower(): str(value).lower() for name, value in (header.get_params() or [])[1:]}
    return {name: value.removesuffix(".0") for name, value in given.items() if name not in ("charset", "boundary", "q")}
