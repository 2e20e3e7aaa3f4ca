"""Repairing a refused request from what the refusal says, and remembering the repairs that worked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, apply, content_of, fields_of
from pytest_apifuzz.generate.plausible import ValueProvider, plausible, provided, unique_for
from pytest_apifuzz.knowledge.binding import Binder
from pytest_apifuzz.knowledge.refusals import Complaint, complaints
from pytest_apifuzz.knowledge.routes import is_item
from pytest_apifuzz.knowledge.rules import broken_rule, choices_in, limits_in, quoted_values
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.lexicon.sentences import (
    NAMES_FORMAT,
    NAMES_TYPE,
    SAYS_MISSING,
    SAYS_TAKEN,
    SAYS_UNWANTED,
)
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref, beneath_parents_of
from pytest_apifuzz.scenario.model import Configured, Unique
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.schema import Schema

_LATE, _EARLY = "2098-06-15T12:00:00Z", "2001-06-15T12:00:00Z"
_OF_TYPE = {"dict": {}, "object": {}, "list": [], "array": [], "int": 1, "num": 1, "bool": True}
_PER_COMPLAINT = 10


class Repairs:
    def __init__(self, binder: Binder, providers: Sequence[ValueProvider]) -> None:
        self._binder = binder
        self._providers = providers
        self._lessons: dict[Words, Any] = {}
        self.rules: dict[Operation, dict[Pointer, Json]] = {}
        """What refusals have said and the document has not."""
        self._bodies: dict[tuple[str, Schema], Case] = {}

    def candidates(self, refused: Played) -> list[Case]:
        """Requests that may get further, likeliest first. The first mends all that was complained about at once."""
        case = refused.case
        remedies: dict[Pointer, list[Any]] = {}
        for complaint in complaints(refused):
            for pointer, value in self._remedies(complaint, case, refused.response.status):
                current = case.get(pointer)
                known = remedies.setdefault(pointer, [])
                if value != current and value not in known and not isinstance(current, Configured):
                    known.append(value)
        remedies = {pointer: values[:_PER_COMPLAINT] for pointer, values in remedies.items() if values}
        together = case
        for pointer, values in sorted(remedies.items(), key=lambda remedy: len(remedy[0])):
            together = self.put(together, pointer, values[0])
        singly = sorted(
            ((rank, pointer, value) for pointer, values in remedies.items() for rank, value in enumerate(values)),
            key=lambda remedy: remedy[0],
        )
        return [together, *(self.put(case, pointer, value) for _, pointer, value in singly[:10])] if remedies else []

    def put(self, case: Case, pointer: Pointer, value: Any) -> Case:
        """Set a value, with the objects around it and the references that a new field wants."""
        if pointer[0] == "body" and not content_of(case):
            case = replace(case, content=case.operation.inputs.any_json)
        try:
            changed = apply(case, Change(pointer, value, "repair", "", breaks_schema=False))
        except DocumentDefect:
            return case
        is_new = case.get(pointer) is ABSENT or isinstance(value, dict | list)
        return self._binder.link(changed, only=pointer) if is_new and not isinstance(value, Ref) else changed

    def note_rules(self, refused: Played) -> bool:
        """Returns whether the refusal has stated a new rule."""
        is_news = False
        for complaint in complaints(refused) if refused.response.status in (400, 422) else ():
            if complaint.field and (rule := broken_rule(complaint.text, complaint.field, refused.sent)):
                known = self.rules.setdefault(refused.case.operation, {}).setdefault(complaint.field.pointer, {})
                is_news |= not rule.keys() <= known.keys()
                known |= rule
        return is_news

    def as_learnt(self, case: Case) -> Case | None:
        """The case with the body that another operation took for the same schema, if that needed repairs."""
        model = case.content and self._bodies.get((case.operation.method, case.content.schema))
        if not model or any(isinstance(leaf, Configured) for _, leaf in leaves(case.get(("body",)))):
            return None
        body = beneath_parents_of(case, Case(model.operation, {"body": model.get(("body",))}))
        return case.set(("body",), body.get(("body",)))

    def learn(self, refused: Case, accepted: Case) -> None:
        content, body = accepted.content, accepted.get(("body",))
        if content and body != refused.get(("body",)) and body and content.schema.main.name:
            self._bodies[accepted.operation.method, content.schema] = accepted
        for pointer, value in leaves(accepted.values):
            if pointer[0] != "path" and not isinstance(value, Ref | Configured) and refused.get(pointer) != value:
                self._lessons[_name(pointer)] = value

    def value(self, field: Field, *, full: bool = False, schema: Schema | None = None, name: str = "") -> Any:
        try:
            return plausible(
                schema or field.schema, name or field.name, field.place, full=full, providers=self._providers
            )
        except DocumentDefect:
            return ABSENT

    def _remedies(self, complaint: Complaint, case: Case, status: int) -> Iterator[tuple[Pointer, Any]]:
        text = complaint.text.lower()
        if complaint.field:
            is_key = complaint.field.pointer[0] == "path" and isinstance(case.get(complaint.field.pointer), Ref)
            if is_key and status == 409 and is_item(case.operation) and (fresh := complaint.field.unique()):
                yield complaint.field.pointer, fresh
            elif not is_key:
                for value in self._values(complaint.field, complaint, case):
                    if value is not ABSENT or not complaint.field.required or SAYS_UNWANTED.search(text):
                        yield complaint.field.pointer, value
        elif status == 409 or SAYS_TAKEN.search(text):
            for field in fields_of(case):
                given = case.get(field.pointer)
                is_name = isinstance(given, str) or (isinstance(given, Ref) and field.pointer[0] != "path")
                if is_name and (fresh := unique_for(field.schema, field.name)):
                    yield field.pointer, fresh
        else:  # it may quote what it wants, and not say where
            for field in [field for field in fields_of(case) if field.pointer[:-1] == ("body",) and field.required][:2]:
                yield from ((field.pointer, value) for value in quoted_values(complaint.text, field, case, ""))

    def _values(self, field: Field, complaint: Complaint, case: Case) -> Iterator[Any]:
        text, current, schema = complaint.text.lower(), case.get(field.pointer), field.schema.main
        if current is not ABSENT and SAYS_UNWANTED.search(text):
            yield ABSENT
        # A read-only id that the server wants all the same must not be that of an existing record.
        if (SAYS_TAKEN.search(text) or schema.flat.get("readOnly")) and (fresh := unique_for(field.schema, field.name)):
            yield fresh
        if words(field.name)[-1:] == ("mask",):  # it names the fields that are meant
            yield from islice((other.name for other in fields_of(case) if _is_masked(other, field, case)), 3)
        lesson = self._lessons.get(_name(field.pointer), ABSENT)
        if lesson is not ABSENT and (isinstance(lesson, Unique) or field.schema.accepts(lesson)):
            yield lesson
        yield from self._as_told(field, complaint.text, case)
        if current is ABSENT or current in ("", [], {}, None) or SAYS_MISSING.search(text):
            yield from self._filled(field, is_stored=case.operation.method in ("POST", "PUT"))
        # Another spelling of the same, such as `3600s` for `PT1H`, or a word that is quoted as an example.
        yield from islice(provided(field.schema, field.name, field.place, self._providers), 3)
        yield from quoted_values(f"{complaint.text} {field.description}", field, case, complaint.echo)
        if slot := self._binder.slots(case).get(field.pointer):
            if complaint.called:
                yield from self._binder.alternatives(slot.for_kind(complaint.called), case)[:2]
            yield from self._binder.alternatives(slot, case)[: 3 if complaint.called is None else 5]
            yield from self._binder.long_shots(slot)[:3] if current is not ABSENT else ()
        if current is not ABSENT and not (field.pointer == ("body", 0) and case.operation.method == "PATCH"):
            yield ABSENT
        yield from schema.flat.get("enum", ())[:4]
        yield from (self.value(field, schema=branch) for branch in field.schema.branches[:4])
        if isinstance(current, bool):
            yield not current
        elif ("string" in schema.types or not schema.types) and (fresh := unique_for(field.schema, field.name)):
            yield fresh

    def _filled(self, field: Field, *, is_stored: bool) -> Iterator[Any]:
        schema = field.schema.main
        has_meaning = any(provided(field.schema, field.name, field.place, self._providers))
        if is_stored and "string" in schema.types and not has_meaning and (fresh := field.unique()):
            yield fresh  # it may well be the key
        if "array" in schema.types:
            yield [self.value(field, schema=schema.items)]
        if "name" in schema.properties and not schema.required:
            yield {"name": Unique()}  # to many servers, an empty object is none
        value = self.value(field)
        if value not in ("", [], None):
            yield value
        if "object" in schema.types:
            yield self.value(field, full=True) or {"name": Unique()}

    def _as_told(self, field: Field, said: str, case: Case) -> Iterator[Any]:
        """Values that obey the rule which the refusal spells out."""
        text, schema = said.lower(), field.schema.main
        if rule := limits_in(said, field):
            family = schema.family
            with suppress(ValueError):  # the refusal's pattern may not be one that we can read
                yield self.value(field, schema=family.wrap({"allOf": [schema.data, rule]}))
        if later := re.search(r"\b(?:(after|later|future|greater)|before|earlier|past)\b", text):
            sample = self.value(field)
            if isinstance(sample, str) and re.match(r"\d{4}-\d\d-\d\d", sample):
                dates = [_LATE, _EARLY] if later[1] else [_EARLY, _LATE]
                yield from (date[:10] + sample[10:] for date in dates)
        yield from choices_in(said, field, case)[:3]
        if match := NAMES_TYPE.search(text):
            yield _OF_TYPE[match[1]]
        if isinstance(current := case.get(field.pointer), str | Unique) and re.search(r"\bjson\b", text):
            yield from ("{}", '{"key":"value"}')
        if isinstance(current, str):
            if re.search("time ?zone|naive", text) and re.match(r"\d{4}-\d\d-\d\dT", current):
                yield current[:19]
            if field.place == "form" and "file" in (*words(field.name), *words(text)):
                yield current.encode()
        if (match := NAMES_FORMAT.search(text)) and "string" in schema.types:
            yield self.value(replace(field, name=match[1].replace("-", "").replace(" ", "")))


def _is_masked(field: Field, mask: Field, case: Case) -> bool:
    is_member = field.pointer[0] == "body" and len(field.pointer) == (3 if mask.pointer[0] == "body" else 2)
    return is_member and field.pointer[-1] == field.name and case.get(field.pointer[:-1]) is not ABSENT


def _name(pointer: Pointer) -> Words:
    return words(next(key for key in reversed(pointer) if isinstance(key, str)))
