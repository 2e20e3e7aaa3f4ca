"""The strategy that sends what the document spells out: its examples, its media types, and the fullest request."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.errors import DocumentDefect, UsageError
from pytest_apifuzz.generate.addresses import disarmed
from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.generate.formats import ADDRESS_FORMATS, format_of, with_reserved_hosts
from pytest_apifuzz.generate.negotiation import asking_for, offered_types
from pytest_apifuzz.generate.places import carries, place_of
from pytest_apifuzz.generate.plausible import without_read_only
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.generate.waiting import with_brief_wait
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.knowledge.variations import extras, with_extras
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.lists import FILTERING
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, spell
from pytest_apifuzz.model.refs import Ref, Selector
from pytest_apifuzz.oracles.readings import as_text
from pytest_apifuzz.oracles.violations import violations
from pytest_apifuzz.oracles.xml_reading import Malformed, read_xml
from pytest_apifuzz.search.varying import in_context, send_variant
from pytest_apifuzz.settings import Phase
from pytest_apifuzz.spec.documents import parse
from pytest_apifuzz.spec.model import Content, Parameter
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import FORM, body_kind
from pytest_apifuzz.wire.messages import essence
from pytest_apifuzz.wire.styles import json_of

_MOST_OF_BUDGET = 0.7
"""The part of an operation's requests that examples may take, if the document has that many."""


class _Example(NamedTuple):
    holder: Parameter | Content
    value: Any
    """As it can be sent, or `ABSENT`."""
    problem: str
    """How it breaks its schema, if it does."""


class Examples:
    name = "examples"
    phase: Phase = "reach"
    share, divides = 0.6, False

    def __call__(self, probe: Probe) -> None:
        base, inputs = probe.base, probe.operation.inputs
        holders: list[Parameter | Content] = [*inputs.parameters, *inputs.bodies]
        examples = [example for holder in holders for example in _examples_of(holder)]
        _point_out([*(example.problem for example in examples), *_problems_of_properties(base)], probe)
        if probe.reached and not probe.test.time.hurried:
            probe.send(base)  # a write is read back, so that a plain value gets the blame before an odd one can
        full = with_extras(base, extras(base, probe.memory, probe.prepared))
        played = send_variant(probe, full)
        if played and played.succeeded:
            probe.test.fullest = full

        examples = [example for example in examples if example.value is not ABSENT]
        variants: list[tuple[Case, Change | None]] = [
            (case, None) for case in _cases([example for example in examples if not example.problem], probe)
        ]
        variants += [(apply(base, change), change) for change in map(asking_for, offered_types(probe.operation))]
        variants += [(case, None) for case in _other_bodies(probe)]
        variants += [(apply(base, change), change) for change in _own_values(probe)]
        broken = [case for example in examples if example.problem for case in _cases([example], probe)]
        if whole := probe.budget.parent:
            probe.budget.cases = max(
                probe.budget.cases, min(len(variants) + len(broken), _MOST_OF_BUDGET * whole.cases)
            )
        for case, change in variants:
            if not probe.exhausted:
                send_variant(probe, case, change)
        for case in broken:
            # Either the example or the schema is wrong, so only a crash says anything.
            if not probe.exhausted and (played := probe.play(case)):
                probe.watch(played, "an example from the document is sent")


def _cases(examples: list[_Example], probe: Probe) -> Iterator[Case]:
    """One for each example of a body; then one with the first example of each parameter, one with the second, ..."""
    by_parameter: dict[Pointer, list[Any]] = {}
    for holder, value, _ in examples:
        if isinstance(holder, Content):
            yield with_brief_wait(in_context(replace(probe.base, content=holder).set(("body",), value), probe))
        else:
            by_parameter.setdefault((holder.location, holder.name), []).append(value)
    for row in zip_longest(*by_parameter.values(), fillvalue=ABSENT):
        case = probe.base
        for pointer, value in zip(by_parameter, row, strict=True):
            case = case if value is ABSENT else case.set(pointer, value)
        yield (known := with_brief_wait(in_context(case, probe)))
        if only_asks(probe.operation) and case.get(("path",)) != known.get(("path",)):
            yield in_context(known.set(("path",), case.get(("path",))), probe, own_path=True)


def _own_values(probe: Probe) -> Iterator[Change]:
    """For each filter of a list, a value that one of its items has. Only then does the filter match anything."""
    answer = probe.memory.successes.get(probe.operation) if only_asks(probe.operation) else None
    shown = [(at, value) for at, value in answer.shown.items() if 0 in at and value is not None] if answer else []
    shown = [(at, value) for at, value in shown if disarmed(str(value)) == str(value)]  # a server may call a host
    for field in fields_of(probe.base) if answer and shown else ():
        if field.pointer[0] in ("query", "body") and field.pointer[1:] and probe.base.get(field.pointer) is ABSENT:
            name = tuple(word for word in words(field.name) if word not in FILTERING)
            places = (at for at, value in shown if words(str(at[-1])) == name and field.schema.accepts(value))
            if answer and (at := next(places, None)) and _takes_any(field):
                value = Ref(answer.case, Selector("response", at))
                yield Change(field.pointer, value, "own-value", f"{field.label} is a value that the list shows", False)


def _takes_any(field: Field) -> bool:
    return "enum" not in field.schema.main.flat and format_of(field.schema, field.name) not in ADDRESS_FORMATS


def _other_bodies(probe: Probe) -> Iterator[Case]:
    others = [content for content in probe.operation.inputs.bodies if content is not probe.base.content]
    for content in others[:2]:
        with suppress(DocumentDefect):
            yield in_context(plausible_case(probe.operation, content=content, providers=probe.memory.providers), probe)


def _examples_of(holder: Parameter | Content) -> Iterator[_Example]:
    schema, place = holder.schema, place_of(holder)
    name = holder.name if isinstance(holder, Parameter) else ""
    owner = f'the parameter "{name}"' if name else f"the {holder.media_type} body"
    given = [*holder.examples, *schema.flat.get("examples", ())]
    if place == "path" and "/" in str(schema.flat.get("default")):
        given.append(schema.flat["default"])
    for example in {json_of(one): one for one in given if one is not None and not schema.defect}.values():
        if (value := _as_data(holder, example)) is ABSENT:
            continue
        problem = _problem(schema, value, owner, example)
        value = without_read_only(schema, with_reserved_hosts(value, schema, name))
        yield _Example(holder, value if carries(place, value, documented=True) else ABSENT, problem)


def _as_data(holder: Parameter | Content, example: Any) -> Any:
    """An example may be given as it stands on the wire. `ABSENT` if it is written in a way that we cannot read."""
    schema, place = holder.schema, place_of(holder)
    if schema.accepts(example):
        return example
    if isinstance(example, str) and isinstance(holder, Parameter):
        example = example.removeprefix(f"{holder.name}=")
    if isinstance(example, str) and {"object", "array"} & set(schema.main.types):
        with suppress(ValueError, RecursionError, UsageError):
            is_yaml = "yaml" in (holder.media_type or "")
            if isinstance(parsed := parse(example.encode(), "") if is_yaml else json.loads(example), dict | list):
                return parsed
        if isinstance(holder, Content) and body_kind(holder) == "xml":
            with suppress(Malformed):
                return read_xml(example.encode(errors="replace"), schema, "charset=utf-8")
        if essence(holder.media_type or "") == FORM or (isinstance(holder, Parameter) and holder.form):
            fields = parse_qs(example, keep_blank_values=True)
            return as_text({name: texts if texts[1:] else texts[0] for name, texts in fields.items()}, schema)
        if isinstance(holder, Content) and body_kind(holder) != "json":
            return ABSENT
        if place != "json" and "object" in schema.main.types:
            return ABSENT
    return example if place == "json" else as_text(example, schema)


def _problems_of_properties(case: Case) -> Iterator[str]:
    for field in fields_of(case):
        if field.pointer[0] == "body" and field.pointer[1:]:
            for example in field.schema.flat.get("examples", ()):
                value = example if field.place == "json" else as_text(example, field.schema)
                yield "" if example is None else _problem(field.schema, value, field.label, example)


def _problem(schema: Schema, value: Any, owner: str, example: Any) -> str:
    for violation in violations(schema, value)[:1]:
        shown = text if len(text := json_of(example)) <= 60 else text[:57] + "..."
        subject = f'"{spell(violation.pointer)}"' if violation.pointer else "it"
        return f"the example {shown} of {owner} breaks its schema: {subject} {violation.problem}"
    return ""


def _point_out(problems: list[str], probe: Probe) -> None:
    if problems := list(dict.fromkeys(filter(None, problems))):
        more = f" ({len(problems)} of its examples break their schemas)" if problems[1:] else ""
        probe.note(f"{probe.operation.label}: {problems[0]}{more}")
