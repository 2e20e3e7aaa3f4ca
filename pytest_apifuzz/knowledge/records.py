"""Filling the objects of a body from records that answers have shown: to name one, to send it back, or to copy it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.generate.formats import ADDRESS_FORMATS, ends_in, format_of
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import destroys, is_item, noun, shape, subjects
from pytest_apifuzz.lexicon import CHOSEN_KEYS, KEYS, PEOPLE, Words, likeness, unwrapped, words
from pytest_apifuzz.lexicon.fields import NAME_LIKE, NAMES, SECRETS
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, spell
from pytest_apifuzz.model.refs import Played, Ref, Selector, ancestry, beneath_parents_of, target
from pytest_apifuzz.scenario.model import Configured, Unique

_DEEPEST, _MOST_PER_ANSWER, _MOST_OBJECTS, _PER_OBJECT = 4, 20, 3, 3
_CHOICE = re.compile(r"[A-Za-z][A-Za-z_:-]{0,40}\d{0,3}")
"""What looks like one of a few words that a server knows, and not like an id, an address or somebody's text."""


@dataclass(frozen=True, eq=False)
class _Record:
    source: Played
    at: Pointer
    values: dict[str, Any]
    kinds: tuple[Words, ...]


def sent_back(update: Case, memory: Memory) -> Case | None:
    """An update with the texts and numbers that a read of its resource shows."""
    made = target(update) if update.operation.method in ("PUT", "PATCH") else None
    for read in memory.routes.at(shape(update.operation), "GET") if made else ():
        if read in memory.successes and (records := _records_in(memory.successes[read])) and not records[0].at[1:]:
            same = replace(memory.successes[read].case.set(("path",), _path_for(read.path_names, update)), after=())
            for field in _members(update, ("body",), records[0]):
                ref = Ref(
                    same, Selector("response", (*records[0].at, field.name)), ours=is_item(read) and _is_id(field)
                )
                update = update.set(field.pointer, replace(ref, ours=ref.ours and _is_made(made, memory)))
            return update
    return None


def from_records(case: Case, memory: Memory) -> Iterator[Case]:
    """A create gets the choices that a record of its kind has. Any other object gets the keys of one."""
    objects = [field for field in fields_of(case) if field.pointer[0] == "body" and field.schema.main.properties]
    is_create = memory.routes.may_create(case.operation)
    for field in [field for field in objects if isinstance(case.get(field.pointer), dict)][:_MOST_OBJECTS]:
        for record in _alike(field, case, memory)[:_PER_OBJECT]:
            if field.pointer != ("body",):
                yield _naming(record, field, case, memory)
            if field.pointer[1:] in ((), (0,)) and (is_create or case.operation.method == "POST"):
                yield _copying(record, field, case)


def _naming(record: _Record, holder: Field, case: Case, memory: Memory) -> Case:
    source, ours = beneath_parents_of(case, record.source.case), _is_ours(record, memory)
    members = list(_members(case, holder.pointer, record))
    # The guard knows an id for a key, but may not know a name for one.
    for field in members if ours or any(map(_is_id, members)) else ():
        if _is_id(field) or ends_in(field.name, NAME_LIKE):
            case = case.set(field.pointer, Ref(source, Selector("response", (*record.at, field.name)), ours=ours))
    return case


def _copying(record: _Record, holder: Field, case: Case) -> Case:
    for field in _members(case, holder.pointer, record):
        value, given = record.values[field.name], case.get(field.pointer)
        if (isinstance(given, Ref) and given.ours) or _is_id(field) or PEOPLE & set(words(field.name)):
            continue
        if words(field.name) in NAMES | CHOSEN_KEYS | {words("alias")}:
            value = given if isinstance(given, Unique) else field.unique() or ABSENT
        elif ends_in(field.name, NAME_LIKE) or not (isinstance(value, str) and _CHOICE.fullmatch(value)):
            continue
        case = apply(case, Change(field.pointer, value, "", "", breaks_schema=False))
    return case


def _members(case: Case, holder: Pointer, record: _Record) -> Iterator[Field]:
    """The fields of the object that the record has a value for. No address is passed on: a server may call it."""
    for field in fields_of(case):
        if field.pointer[:-1] == holder and field.pointer[-1] in record.values:
            is_private = format_of(field.schema, field.name) in ADDRESS_FORMATS or SECRETS & set(words(field.name))
            if not (is_private or isinstance(case.get(field.pointer), Configured)):
                yield field


def _alike(field: Field, case: Case, memory: Memory) -> list[_Record]:
    """The records that have this object's kind and fields, the likeliest first."""
    names, operation = field.schema.main.properties.keys(), case.operation
    kinds = [unwrapped(words(field.schema.main.name or "")), words(field.name) or noun(shape(operation))]
    parents = {made.operation for made in ancestry(case)}

    def merit(record: _Record) -> float:
        fit = max(likeness(kind, other) for kind in kinds for other in record.kinds)
        shared = len(names & record.values.keys())
        if not shared or fit + shared / len(record.values) < 1.2:
            return 0
        theirs = {made.operation for made in ancestry(record.source.case) if not made.operation.safe}
        ours = _is_ours(record, memory) * (field.pointer != ("body",))
        return 10 + 4 * fit + 3 * ours + len(theirs & parents) - 0.6 * len(theirs - parents) - 0.1 * len(record.at)

    usable = (played for op, played in memory.successes.items() if op in memory.recipes and not destroys(op))
    ranked = [
        (merit(record), record) for played in (*usable, *memory.first_lists.values()) for record in _records_in(played)
    ]
    distinct: dict[str, _Record] = {}
    for score, record in sorted(ranked, key=lambda found: -found[0]):
        if score and record.source.case.operation is not operation:
            distinct.setdefault(repr(record.values), record)
    return list(distinct.values())


@lru_cache(maxsize=1024)
def _records_in(played: Played) -> list[_Record]:
    """Each object of the answer that has a text or a number. Of each list, only the first item that has it."""
    found: dict[Pointer, dict[str, Any]] = {}
    firsts: dict[str, Pointer] = {}
    for at, value in played.shown.items():
        is_member = at and isinstance(at[-1], str) and len(at) <= _DEEPEST + 1 and type(value) in (str, int)
        if is_member and firsts.setdefault(spell(at[:-1]), at[:-1]) == at[:-1]:
            found.setdefault(at[:-1], {})[str(at[-1])] = value

    def kinds(at: Pointer) -> tuple[Words, ...]:
        holders = [holder for key in at if isinstance(key, str) and (holder := unwrapped(words(key)))]
        return tuple(holders[-1:]) or subjects(played.case.operation) or ((),)

    return [_Record(played, at, found[at], kinds(at)) for at in sorted(found, key=len)[:_MOST_PER_ANSWER]]


def _is_ours(record: _Record, memory: Memory) -> bool:
    """Whether it is what a create of ours has answered, or what a read of that shows."""
    case = record.source.case
    made = target(case) if case.operation.safe and is_item(case.operation) else case
    return all(isinstance(key, str) and not unwrapped(words(key)) for key in record.at) and _is_made(made, memory)


def _is_made(made: Case | None, memory: Memory) -> bool:
    return bool(made and not made.operation.safe and memory.has_own_life(made))


def _is_id(field: Field) -> bool:
    return len(words(field.name)) == 1 and words(field.name)[0] in KEYS - {"name", "titl", "code", "key", "slug"}


def _path_for(names: tuple[str, ...], other: Case) -> dict[str, Any]:
    return {name: other.get(("path", theirs)) for name, theirs in zip(names, other.operation.path_names, strict=True)}
