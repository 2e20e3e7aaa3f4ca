"""Repairing a refused request from what the refusal says, and remembering the repairs that worked."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, apply, content_of, fields_of
from pytest_apifuzz.generate.plausible import ValueProvider, plausible, unique_for
from pytest_apifuzz.knowledge.binding import Binder
from pytest_apifuzz.knowledge.refusals import Complaint, complaints
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.lexicon.sentences import (
    LOWER_BOUND,
    NAMES_CHOICES,
    NAMES_FORMAT,
    NAMES_PATTERN,
    NAMES_TYPE,
    SAYS_MISSING,
    SAYS_TAKEN,
    SAYS_UNWANTED,
    UPPER_BOUND,
)
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.scenario.model import Configured, Unique
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.schema import Schema

_LATE, _EARLY = "2098-06-15T12:00:00Z", "2001-06-15T12:00:00Z"
_OF_TYPE = {"dict": {}, "object": {}, "list": [], "array": [], "int": 1, "num": 1, "bool": True}
_PER_COMPLAINT = 8


class Repairs:
    def __init__(self, binder: Binder, providers: Sequence[ValueProvider]) -> None:
        self._binder = binder
        self._providers = providers
        self._lessons: dict[Words, Any] = {}
        self.rules: dict[Operation, dict[Pointer, Json]] = {}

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

    def learn(self, refused: Case, accepted: Case) -> None:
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
            if complaint.field.pointer[0] != "path" or not isinstance(case.get(complaint.field.pointer), Ref):
                for value in self._values(complaint.field, complaint, case):
                    if value is not ABSENT or not complaint.field.required or SAYS_UNWANTED.search(text):
                        yield complaint.field.pointer, value
        elif status == 409 or SAYS_TAKEN.search(text):
            for field in fields_of(case):
                given = case.get(field.pointer)
                is_name = isinstance(given, str) or (isinstance(given, Ref) and field.pointer[0] != "path")
                if is_name and (fresh := unique_for(field.schema, field.name)):
                    yield field.pointer, fresh

    def _values(self, field: Field, complaint: Complaint, case: Case) -> Iterator[Any]:
        text, current, schema = complaint.text.lower(), case.get(field.pointer), field.schema.main
        if current is not ABSENT and SAYS_UNWANTED.search(text):
            yield ABSENT
        # A read-only id that the server wants all the same must not be that of an existing record.
        if (SAYS_TAKEN.search(text) or schema.flat.get("readOnly")) and (fresh := unique_for(field.schema, field.name)):
            yield fresh
        lesson = self._lessons.get(_name(field.pointer), ABSENT)
        if lesson is not ABSENT and (isinstance(lesson, Unique) or field.schema.accepts(lesson)):
            yield lesson
        yield from self._as_told(field, complaint.text, case)
        if current is ABSENT or current in ("", [], {}, None) or SAYS_MISSING.search(text):
            yield from self._filled(field)
        if slot := self._binder.slots(case).get(field.pointer):
            if complaint.called:
                yield from self._binder.alternatives(slot.for_kind(complaint.called), case)[:2]
            yield from self._binder.alternatives(slot, case)[: 3 if complaint.called is None else 5]
        if current is not ABSENT:
            yield ABSENT
        yield from schema.flat.get("enum", ())[:4]
        yield from (self.value(field, schema=branch) for branch in field.schema.branches[:4])
        if isinstance(current, bool):
            yield not current
        elif ("string" in schema.types or not schema.types) and (fresh := unique_for(field.schema, field.name)):
            yield fresh

    def _filled(self, field: Field) -> Iterator[Any]:
        schema = field.schema.main
        if "array" in schema.types:
            yield [self.value(field, schema=schema.items)]
        value = self.value(field)
        if value not in ("", [], None):
            yield value
        if "object" in schema.types:
            yield self.value(field, full=True) or {"name": Unique()}

    def _as_told(self, field: Field, said: str, case: Case) -> Iterator[Any]:
        """Values that obey the rule which the refusal spells out."""
        text, schema = said.lower(), field.schema.main
        rule: dict[str, Any] = {}
        sized = "Items" if "array" in schema.types else "Length" if "string" in schema.types else None
        for side, pattern, step in (("min", LOWER_BOUND, 1), ("max", UPPER_BOUND, -1)):
            match = pattern.search(text.replace("no more than", "at most").replace("less than or equal to", "<="))
            if match and abs(limit := float(match[2])) < 1e9:
                strict = match[1].endswith("than") or match[1] in ("above", "below", "<", ">")
                bound = (math.ceil(limit) if step > 0 else math.floor(limit)) + step * strict
                rule[side + (sized or "imum")] = min(max(bound, 0), 5000) if sized else bound
        if (match := NAMES_PATTERN.search(said)) and "string" in schema.types:
            rule["pattern"] = match[1]
        if rule:
            family = schema.family
            with suppress(ValueError):  # the refusal's pattern may not be one that we can read
                yield self.value(field, schema=family.wrap({"allOf": [schema.data, rule]}))
        if later := re.search(r"\b(?:(after|later|future|greater)|before|earlier|past)\b", text):
            sample = self.value(field)
            if isinstance(sample, str) and re.match(r"\d{4}-\d\d-\d\d", sample):
                dates = [_LATE, _EARLY] if later[1] else [_EARLY, _LATE]
                yield from (date[:10] + sample[10:] for date in dates)
        if (match := NAMES_CHOICES.search(said)) and "object" not in schema.types:
            listed = re.findall(r"""["'`]([^"'`\s]+)["'`]""", match[1])
            if not listed and re.search("one of|allowed|supported|choices|valid values", text):
                listed = [word for word in re.findall(r"[\w./+-]*\w", match[1]) if word not in ("are", "is", "values")]
            # "One of start or cursor must be given" lists fields, not values.
            names = {words(other.name) for other in fields_of(case)} if SAYS_MISSING.search(text) else set()
            listed = [word for word in listed if words(word) not in names]
            choices = [int(word) if "integer" in schema.types and word.isdecimal() else word for word in listed]
            values = [[choice] if "array" in schema.types else choice for choice in choices]
            # The server's own list may be newer than the document's.
            yield from (list(filter(field.schema.accepts, values)) or (values if "one of" in text else []))[:3]
        if match := NAMES_TYPE.search(text):
            yield _OF_TYPE[match[1]]
        if isinstance(current := case.get(field.pointer), str):
            if re.search(r"\bjson\b", text):
                yield "{}"
            if re.search("time ?zone|naive", text) and re.match(r"\d{4}-\d\d-\d\dT", current):
                yield current[:19]
            if field.place == "form" and "file" in (*words(field.name), *words(text)):
                yield current.encode()
        if (match := NAMES_FORMAT.search(text)) and "string" in schema.types:
            yield self.value(replace(field, name=match[1].replace("-", "").replace(" ", "")))


def _name(pointer: Pointer) -> Words:
    return words(next(key for key in reversed(pointer) if isinstance(key, str)))
