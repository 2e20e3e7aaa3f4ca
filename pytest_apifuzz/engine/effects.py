"""Telling whether a write had an effect. Many servers answer 2xx to one that matches no row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pytest_apifuzz.engine.addressing import whole_subject
from pytest_apifuzz.engine.older import is_time
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.case import ABSENT, Case, Change, Pointer, dig, leaves
from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.generate.plausible import unique_for
from pytest_apifuzz.knowledge.names import KEYS, VERSIONS, WRAPPERS, vocabulary, words
from pytest_apifuzz.knowledge.refs import Ref, prerequisites, substitute
from pytest_apifuzz.knowledge.routes import deletes, is_item, shape, shared_variables

_PROSE = vocabulary(
    "name title description note text body comment summary content label headline heading subject caption message "
    "bio biography remark address street city company phone"
)
_NOT_EDITED = (KEYS | VERSIONS | vocabulary("password secret")) - _PROSE


@dataclass(frozen=True)
class Edit:
    """An update that gives one field a new value, and the place where a read shows that field."""

    field: Field
    value: Any
    write: Case
    place: Pointer


def edits(probe: Probe, update: Case, shown: Any) -> Iterator[Edit]:
    """For each field of the update that a read has just shown."""
    old = dict(leaves(shown))
    for field in fields_of(update):
        if field.pointer[0] != "body" or field.pointer in probe.fixed or isinstance(update.get(field.pointer), Ref):
            continue
        places = [(*wrapper, *field.pointer[1:]) for wrapper in ((), record_place(shown))]
        place = next((place for place in places if place in old and 0 not in place), None)
        if place and (new := _another(field, old[place])) is not ABSENT:
            yield Edit(field, new, apply(update, Change(field.pointer, new, "", "", breaks_schema=False)), place)


def record_place(answer: Any) -> Pointer:
    """Where the resource is in the answer: inside an envelope such as `{"data": ..., "requestId": ...}`, if any."""
    if not isinstance(answer, dict) or "id" in answer:
        return ()
    objects = [key for key, value in answer.items() if isinstance(value, dict)]
    wrappers = [key for key in objects if words(key) and WRAPPERS.issuperset(words(key))]
    return tuple((wrappers or (objects if len(answer) <= 2 else []))[:1])


def takes_effect(probe: Probe, disguised: Callable[[Case], Case]) -> bool | None:
    """Whether the probe's update or delete, in disguise, changes what its owner reads. None if we cannot tell."""
    made = None if is_item(probe.operation) and probe.operation.method == "POST" else whole_subject(probe.base)
    read = probe.reader(made) if made else None
    if not read:
        return None
    probe.crew.stage.tidy()
    before = probe.play(read)
    if not before or not before.succeeded:
        return None
    removes = deletes(probe.operation)
    candidates = sorted(edits(probe, probe.base, before.response.json), key=lambda edit: not is_prose(edit.field))
    if not removes and not candidates:
        return None
    write = disguised(replace(probe.base) if removes else candidates[0].write)
    after = probe.play(replace(read, after=(*read.after, write)))
    probe.crew.stage.tidy()
    if not after:
        return None
    if not after.succeeded:
        return removes
    place = record_place(before.response.json) if removes else candidates[0].place
    return bool(dig(after.response.json, place) != dig(before.response.json, place))


def leaves_a_mark(probe: Probe, made: Case, disguised: Callable[[Case], Case]) -> bool:
    """Whether any other write, in disguise, changes the resource or what the write's own path shows."""
    memory, operation = probe.crew.memory, probe.operation
    views = [probe.reader(made)]
    for read in memory.routes.at(shape(operation), "GET") if not is_item(operation) else ():
        if probe.crew.reacher.reach(read):
            path = {mine: probe.base.get(("path", theirs)) for mine, theirs in shared_variables(read, operation)}
            views.append(memory.recipes[read][0].set(("path",), path))
    for write in dict.fromkeys((probe.base, probe.fullest)):
        # On a new resource, since an action that has been taken once may change nothing the second time.
        copies = {made: replace(made)}
        write = disguised(replace(substitute(write, copies)))
        reads = [replace(substitute(view, copies), after=write.after) for view in views if view]
        first, second, last = ([replace(read) for read in reads] for _ in range(3))
        steps = [*prerequisites(write), *first, *second, write, *last]
        played = probe.play(replace(steps[-1], after=(*steps[-1].after, *steps[:-1])))
        probe.crew.stage.tidy()
        if not played or not played.needs.get(write, played).succeeded:
            continue
        if played.needs.get(write, played).response.status == 201:
            return True
        for three in zip(first, second, last, strict=True):
            one, two, after = (dict(leaves(played.needs.get(read, played).response.json)) for read in three)
            # What differs between the first two reads changes by itself.
            steady = [at for at in {*two, *after} if one.get(at) == two.get(at)]
            if any(two.get(at) != after.get(at) and not is_time(two.get(at), after.get(at)) for at in steady):
                return True
    return False


def is_prose(field: Field) -> bool:
    """Free text, which a server has no reason to overrule."""
    return _is_free_text(field) and not _PROSE.isdisjoint(words(field.name)[-1:])


def _is_free_text(field: Field) -> bool:
    schema = field.schema.main
    return "string" in schema.types and not schema.flat.keys() & {"enum", "format", "pattern"}


def _another(field: Field, old: Any) -> Any:
    """A valid value that no trimming, rounding or change of case turns into the old one."""
    name = words(field.name)
    if not name or name[-1] in _NOT_EDITED:
        return ABSENT
    if is_prose(field) and (fresh := unique_for(field.schema, field.name)):
        return fresh  # it may have to be unique, in a replay too
    candidates: list[Any] = ["changed text", "changed", "z"] if _is_free_text(field) else []
    if isinstance(old, bool):
        candidates.append(not old)
    elif isinstance(old, int | float):
        candidates += [old + 1, old - 1]
    candidates += field.schema.main.flat.get("enum", [])
    return next((value for value in candidates if value not in (old, None) and field.schema.accepts(value)), ABSENT)
