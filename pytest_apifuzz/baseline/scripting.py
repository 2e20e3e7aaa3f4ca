"""From requests that a run has sent to a scenario that is safe on any server, and cleans up after itself."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from pytest_apifuzz.baseline.model import NEXT_YEAR, NO_SUCH_PAGE, RecordedScenario, RecordedStep, Trait
from pytest_apifuzz.engine.findings.script import Variables
from pytest_apifuzz.engine.server.provenance import is_fresh, is_ours
from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.knowledge.addressing import subject, whole_subject
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import destroys, only_asks, shape
from pytest_apifuzz.lexicon import lists, words
from pytest_apifuzz.model.case import ABSENT, ADDRESS, Case, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref, prerequisites, refs, unique_places
from pytest_apifuzz.scenario.model import Configured, Expr, Step, Text
from pytest_apifuzz.scenario.templates import joined, map_texts, parts_of


class Unfit(Exception):
    """The requests must not be sent again and again."""


def scenario_of(
    name: str,
    chain: Sequence[Played],
    operation: str,
    memory: Memory,
    is_harmless: Callable[[Played], bool],
    traits: Mapping[Case, Trait],
) -> RecordedScenario:
    """The set-up ends at the first request of the operation, or at the first refusal. Raises `Unfit`."""
    if not all(is_harmless(one) and one.case.copies == 1 and 0 < one.response.status < 500 for one in chain):
        raise Unfit
    undos = {one: _undo(one, chain, memory) for one in chain}
    everything, names = [*chain, *(step for undo in undos.values() for step in undo)], _NamesBySource(chain)
    try:
        steps = dict(zip(everything, map(_with_next_year, names.steps(everything)), strict=True))
    except Unsendable:
        raise Unfit from None
    recorded = tuple(
        RecordedStep(
            one.case.operation.label,
            steps[one],
            one.response.status,
            undo=tuple(replace(steps[step], wait=0) for step in undos[one]),
            traits=(*_traits(one, chain, memory, traits.get(one.case)), *_if_it_stays(one, undos[one], memory)),
        )
        for one in chain
    )
    count = next(n for n, one in enumerate(recorded) if one.operation == operation or one.status >= 400)
    return RecordedScenario(name, names.declared, recorded[:count], recorded[count:])


class _NamesBySource(Variables):
    """`product_id`, and `product2_id` for a second product. So one set-up has the same names in each scenario."""

    def __init__(self, chain: Sequence[Played]) -> None:
        super().__init__()
        self._prefixes, seen = {}, Counter[str]()
        for one in chain:
            operation = one.case.operation
            nouns = [part for part in operation.path.split("/") if part and "{" not in part]
            noun = re.sub(r"ies$", "y", nouns[-1]).removesuffix("s") if nouns else "item"
            kind = "shown" if only_asks(operation) else "new" if whole_subject(one.case) else noun
            seen[kind] += 1
            self._prefixes[one] = kind + str(seen[kind]) * (seen[kind] > 1)

    def stem(self, source: Played | Configured, at: Pointer, used_at: Pointer) -> str:
        if isinstance(source, Configured):
            return source.name
        word = next((key for key in reversed(at) if isinstance(key, str)), "id" if at else "body")
        return f"{self._prefixes.get(source, 'current')}_{'id' if word.lower() == 'location' else word}"


def _undo(write: Played, chain: Sequence[Played], memory: Memory) -> list[Played]:
    """The steps that would delete what it makes or renames. They are only written down, and were never sent."""
    case, operation = write.case, write.case.operation
    if only_asks(operation) or destroys(operation):
        return []
    made, may_create = whole_subject(case), memory.has_own_life(case)
    # A create that is refused today may be accepted tomorrow.
    if memory.created(write) or (may_create and not made and not write.succeeded):
        deletion = memory.deletion(case)
        if deletion and not all(_is_safe_key(ref) for _, ref in refs(deletion) if ref.case is case):
            deletion = None
            if write.succeeded:
                raise Unfit
    else:
        deletion = _renamed(write, made, memory) if made and write.succeeded else None
    if deletion is None:
        return []
    known, unsent = {one.case: one for one in chain if one.number <= write.number}, list[Played]()

    def as_played(step: Case) -> Played:
        if step not in known:
            needs = {needed: as_played(needed) for needed in prerequisites(step)}
            known[step] = replace(write, case=step, needs=needs)
            unsent.append(known[step])
        return known[step]

    as_played(replace(deletion, after=(), identity="other" if case.identity == "other" else "user"))
    return unsent if all(only_asks(step.case.operation) for step in unsent[:-1]) else []


def _if_it_stays(write: Played, undo: Sequence[Played], memory: Memory) -> Iterator[Trait]:
    """What is made beneath a parent goes with that."""
    if not undo and memory.created(write) and not any(ref.ours for at, ref in refs(write.case) if at[0] == "path"):
        yield "stays"


def _is_safe_key(key: Ref) -> bool:
    return key.selector.source != "request" or is_ours(key.case.get(key.selector.pointer))


def _renamed(update: Played, made: Case, memory: Memory) -> Case | None:
    """The deletion under the new key, if the update has given the resource one."""
    usual = deletion = memory.deletion(made)
    for at, key in refs(usual) if usual else ():
        old = update.needs[made].select(key.selector) if key.case is made else ABSENT
        for place, given in update.needs[made].given.items():
            if deletion and given == old and place[0] == "body" and update.sent.get(place) not in (old, ABSENT):
                if not is_fresh(update.case.get(place)):
                    raise Unfit
                selector = replace(key.selector, source="request", pointer=place)
                deletion = deletion.set(at, replace(key, case=update.case, selector=selector))
    return None if deletion is usual else deletion


def _traits(played: Played, chain: Sequence[Played], memory: Memory, given: Trait | None) -> Iterator[Trait]:
    case, operation = played.case, played.case.operation
    if not only_asks(operation):
        model = next(iter(memory.recipes.get(operation, ())), case)
        named = [at for at in unique_places(made) if at[0] == "body"] if (made := whole_subject(case)) else []
        places = [at for at in (*unique_places(model), *named) if case.get(at) is not ABSENT]
        is_nameless = memory.has_own_life(case) and not whole_subject(case) and not unique_places(model)
        if played.succeeded and (is_nameless or not all(is_ours(case.get(at)) for at in places)):
            yield "common-name"
        return
    if not operation.safe:
        yield "asks"
    taken = (ref.selector for one in chain for _, ref in refs(one.case) if ref.case is case and not ref.ours)
    if any(0 in selector.pointer and not selector.where for selector in taken):
        yield "lends"
    if played.response.status in NO_SUCH_PAGE and is_page(case):
        raise Unfit  # With more data, there is such a page.
    if not played.succeeded:
        return
    if not _is_about_ours(played, memory):
        yield "open"
        if any(memory.routes.at(shape(operation), method) for method in ("PUT", "PATCH")):
            yield "settable"
        if (schema := played.schema_at(())) and "object" in schema.main.types and not schema.main.properties:
            yield "map"
    if given:
        yield given
    elif is_page(case):
        yield "page"


def _is_about_ours(read: Played, memory: Memory) -> bool:
    link = read.case.get(ADDRESS)
    if isinstance(link, Ref):
        return not only_asks(link.case.operation) or _is_about_ours(read.needs[link.case], memory)
    # An optional input that names one of ours is a filter, which the server may ignore.
    made = subject(read.case) if subject(memory.successes.get(read.case.operation, read).case) else None
    return bool(made and not only_asks(made.operation)) or any(
        ref.ours for at, ref in refs(read.case) if at[0] == "path"
    )


def is_page(read: Case) -> bool:
    """Whether it may leave out some of the few items that a scenario makes."""

    def cuts(name: Any, value: Any) -> bool:
        is_number = type(value) is int
        return words(str(name)) in lists.PAGING and not (
            is_number and (value >= 10 if words(str(name)) in lists.PAGE_SIZES else value == 0)
        )

    is_first = any(words(str(at[-1])) in lists.PAGE_NUMBERS and leaf == 1 for at, leaf in leaves(read.values))
    cutting = [at for at, leaf in leaves(read.values) if at[0] in ("query", "body") and cuts(at[-1], leaf)]
    return len(cutting) > is_first or read.get(ADDRESS) is not ABSENT


def _with_next_year(step: Step) -> Step:
    year = re.compile(rf"(?<!\d){date.today().year + 1}(?=-\d\d-\d\d)")

    def dated(text: Text) -> Text:
        pieces: list[str | Expr] = []
        for part in parts_of(text):
            first, *rest = year.split(part) if isinstance(part, str) else [part]
            pieces += [first, *(piece for after in rest for piece in (Expr(NEXT_YEAR), after))]
        return joined(pieces) if len(pieces) > len(parts_of(text)) else text

    return map_texts(step, dated)
