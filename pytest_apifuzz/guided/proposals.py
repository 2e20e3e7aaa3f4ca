"""From what a test compared to the changes that should make it come out the other way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from random import Random
from string import ascii_letters, digits
from typing import Any, NamedTuple

from pytest_apifuzz.generate.patterns import matching
from pytest_apifuzz.guided.learning import Learner, names_a_real_host
from pytest_apifuzz.guided.looks import Edit, Input, Look, Origin
from pytest_apifuzz.guided.markers import marker_for, word_for
from pytest_apifuzz.lexicon import is_date
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.watch.model import Holder, Reading

_MOST_PARTS, _MOST_HIDDEN, _MATCHES, _LONGEST_MATCH = 6, 8, 4, 200
_READABLE: dict[str, Callable[[str, int], str]] = {
    **dict.fromkeys(("int", "float", "Decimal", "isdigit", "isdecimal", "isnumeric"), lambda text, n: str(n)),
    "isupper": lambda text, n: text.upper(),
    "istitle": lambda text, n: text.title(),
    "UUID": lambda text, n: f"00000000-0000-4000-8000-{n:012}",
    "fromisoformat": lambda text, n: "2024-05-17",
    "loads": lambda text, n: f'{{"{text}": {n}}}',
}
"""For each function that reads a text: one that it accepts, given the present text and an unused number."""


class Proposal(NamedTuple):
    aim: object
    """With the test and the places, it tells this proposal from others. It has no random part."""
    edits: tuple[Edit, ...]


class Proposer:
    def __init__(self, look: Look, reading: Reading, learner: Learner) -> None:
        self._look, self._reading, self._test, self._learner = look, reading, reading.test, learner

    def proposals(self) -> Iterator[Proposal]:
        kind, (first, *rest) = self._test.kind, self._reading.values
        if kind in _READABLE and type(first) is str and not self._reading.outcome:
            yield from self._readable(first)
        elif kind == "truth" or (kind == "==" and rest == [None]):
            yield from self._truth(first)
        elif rest and kind in ("==", "<", "overlap"):
            for mine, (seen, other) in enumerate([(first, rest[0]), (rest[0], first)]):
                yield from {"==": self._equal, "<": self._ordered, "overlap": self._overlap}[kind](mine, seen, other)
        elif rest and kind in ("in", "key"):
            yield from self._member(*((0, first, rest[0]) if kind == "in" else (1, rest[0], first)))
        elif rest and kind == "regex" and self._reading.outcome is False:
            yield from self._regex(first, rest[0])
        elif rest and kind == "isinstance" and not self._reading.outcome:
            yield from self._typed(first, rest[0])
        elif rest and type(first) is str and kind in ("startswith", "endswith", "split"):
            yield from self._affix(first, rest[0])

    def _origins(self, operand: int, seen: Any) -> list[Origin]:
        return self._look.origins(seen, self._test.operands[operand])

    def _learned(self, origin: Origin, operand: int, wanted: Any, aim: object = "") -> Iterator[Proposal]:
        """`wanted` is a value of that operand."""
        place = origin.input
        if type(wanted) not in (str, int, float, bool):
            return
        is_fixed = not self._test.operands[operand].names or (
            self._test.kind == "==" and self._learner.is_constant(wanted)
        )
        if isinstance(place.symbol, Ref) and not is_fixed:
            return  # The keys of other records lead nowhere new.
        value = self._learner.value_for(self._look, origin, self._test, operand, wanted)
        if value is not ABSENT:
            last_action = [step.operation for step in self._look.case.after[-1:]]
            is_text = type(place.value) is str and type(value) in (int, float) and place.field
            named = (value.selector.pointer, *last_action) if isinstance(value, Ref) else wanted
            # What the app has made of the input would be new each time, without end.
            named = (
                "derived"
                if len(place.text) > 1 and place.text in str(wanted).lower() and not self._learner.is_constant(wanted)
                else named
            )
            yield Proposal((aim, named), ((place, str(value) if is_text else value),))

    def _made_up(self, origins: list[Origin], wanted: Any, aim: object) -> Iterator[Proposal]:
        for place, put in origins:
            value = put(wanted)
            if not (isinstance(place.symbol, Ref) or value is None or names_a_real_host(str(value), place.value)):
                self._learner.remember(place, *[value] * (type(value) is str))
                yield Proposal(aim, ((place, value),))

    def _equal(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        if isinstance(other, Holder) and isinstance(seen, Holder) and seen != other:
            yield from self._row(mine, seen, other.members)
        elif seen != other and not isinstance(other, Holder):
            for origin in self._origins(mine, seen):
                yield from self._learned(origin, 1 - mine, other)

    def _row(self, mine: int, seen: Holder, wanted: tuple[Any, ...]) -> Iterator[Proposal]:
        """For `(state, action) == ("open", "close")`: all the parts that are inputs, if the others fit."""
        edits: list[Edit] = []
        for now, value in zip(seen.members, wanted, strict=False):
            origins = self._origins(mine, now) if now != value else []
            found = next((one for origin in origins for one in self._learned(origin, 1 - mine, value)), None)
            if now != value and not found:
                return
            edits += found.edits if found else ()
        # Of the parts of one text, one is changed at a time.
        if edits and seen.size == len(wanted):
            yield Proposal((wanted, len(edits)), tuple(dict(edits).items()))

    def _ordered(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        """Numbers have a search of their own."""
        if type(seen) is type(other) is str and is_date(other):
            for days in -2, 0, 2:
                with suppress(ValueError, OverflowError):
                    day = str(date.fromisoformat(other[:10]) + timedelta(days))
                    origins = [one for one in self._origins(mine, seen[:10]) if is_date(one.input.value)]
                    yield from self._made_up(origins, day, days)
        elif type(seen) is type(other) is str and self._learner.is_constant(other):
            for ending in "", "a":
                yield from self._made_up(self._origins(mine, seen), other + ending, other + ending)
        elif isinstance(seen, Holder):
            yield from self._overlap(mine, seen, other)

    def _overlap(self, mine: int, seen: Any, other: Any) -> Iterator[Proposal]:
        if type(seen) is type(other) is int:
            yield from self._made_up(self._origins(mine, seen), seen ^ other, other)
        elif isinstance(seen, Holder) and isinstance(other, Holder):
            lacking = [member for member in other.members if member not in seen.members][:_MOST_HIDDEN]
            for members in [*([member] for member in lacking), *([lacking] if lacking[1:] else [])]:
                yield from self._added(mine, seen, members)

    def _member(self, mine: int, item: Any, table: Any) -> Iterator[Proposal]:
        """Operand `mine` is looked for in the other one."""
        if type(table) is str and type(item) is str:
            for origin in self._origins(1 - mine, table) if item not in table else ():
                is_lookup = self._test.kind == "key"
                wider = (
                    (lambda key: {key: word_for(key)})
                    if is_lookup
                    else (lambda part, o=origin: o.put(f"{table}{part}"))
                )
                yield from self._learned(Origin(origin.input, wider), mine, item)
        elif isinstance(table, Holder) and isinstance(item, Holder):
            for row in table.members:
                yield from self._row(mine, item, row) if type(row) is tuple else ()
        elif isinstance(table, Holder):
            if origins := self._origins(mine, item) if table.members else []:
                yield from self._from_table(mine, origins[0], item, table)
            if item not in table.members and self._learner.is_constant(item):
                yield from self._added(1 - mine, table, [item])

    def _from_table(self, mine: int, origin: Origin, item: Any, table: Holder) -> Iterator[Proposal]:
        self._learner.note(self._look, self._test, 1 - mine)
        holds_records = any(map(self._learner.is_stored, table.members))
        hidden = 0
        for member in reversed(table.members[-1:] if holds_records else table.members):
            is_computed = not self._learner.is_constant(member)
            if member != item and not (is_computed and hidden >= _MOST_HIDDEN):
                hidden += is_computed
                yield from self._learned(origin, 1 - mine, member)

    def _added(self, operand: int, seen: Holder, members: list[Any]) -> Iterator[Proposal]:
        """The list or the object that the app looks in, with these members too."""
        places = [origin.input for origin in self._origins(operand, seen)]
        places = [one for one in places if isinstance(one.value, dict | list) or isinstance(one.pointer[-1], str)]
        if seen.size == 0 and seen.is_mapping and not places:
            places = [one for one in self._look.inputs if one.value == {}][:2]
        for place in places:
            if all(self._learner.is_public(member, self._test, place) or seen.is_mapping for member in members):
                self._learner.remember(place, *members)
                if (
                    seen.is_mapping
                    and type(key := members[0]) is str
                    and place.value in (ABSENT, *[place.value] * isinstance(place.value, dict))
                ):
                    yield Proposal(key, (self._entry(place, key),))
                elif not seen.is_mapping and (place.value is ABSENT or isinstance(place.symbol, list)):
                    yield Proposal(
                        repr(members), ((place, [*(place.symbol if place.value is not ABSENT else ()), *members]),)
                    )

    def _entry(self, holder: Input, key: str) -> Edit:
        pointer = (*holder.pointer, key)
        declared = next((one for one in self._look.inputs if one.step is holder.step and one.pointer == pointer), None)
        if declared and declared.field:
            return declared, marker_for(declared.field)
        return Input(holder.step, pointer, ABSENT), word_for(pointer)

    def _affix(self, text: str, other: Any) -> Iterator[Proposal]:
        kind, options = self._test.kind, other.members if isinstance(other, Holder) else [other]
        for place, put in self._origins(0, text):
            for part in (one for one in options if type(one) is str and one):
                if kind == "split" and (count := text.count(part)) < _MOST_PARTS - 1:
                    word = word_for((place.pointer, count))
                    longer = Origin(place, lambda part, put=put, word=word: put(f"{text}{part}{word}"))  # type: ignore[misc]
                    yield from self._learned(longer, 1, part, count)
                elif kind != "split" and not getattr(text, kind)(part):
                    core = text.partition("@")[0] if part.startswith("@") else text
                    frames = ("{1}{0}", "{1}{2}") if kind == "startswith" else ("{0}{1}", "{3}{1}")
                    # A limit on its length may leave no room for more.
                    limit = place.field.schema.main.flat.get("maxLength") if place.field else None
                    frame = frames[limit is not None and len(str(place.value)) + len(part) > limit]
                    rests = core[len(part) :], core[: -len(part)]
                    framed = Origin(place, lambda new, p=put, f=frame, c=core, r=rests: p(f.format(c, new, *r)))  # type: ignore[misc]
                    yield from self._learned(framed, 1, part)

    def _regex(self, pattern: Any, text: Any) -> Iterator[Proposal]:
        if type(text) is str and isinstance(pattern, str | re.Pattern) and (origins := self._origins(1, text)):
            compiled = re.compile(pattern)
            is_usable = isinstance(compiled.pattern, str) and self._learner.may_match(compiled.pattern)
            for number, match in enumerate(_matches(compiled) if is_usable else ()):
                yield from self._made_up(origins, match, (pattern, number))

    def _readable(self, text: str) -> Iterator[Proposal]:
        for origin in self._origins(0, text):
            unused = next(number for number in range(37, 1000, 11) if str(number) not in str(origin.input.value))
            if self._reading.outcome is False or self._reading.result is None:
                yield from self._made_up([origin], _READABLE[self._test.kind](text, unused), "")

    def _truth(self, seen: Any) -> Iterator[Proposal]:
        is_empty = not (seen.size != 0 if isinstance(seen, Holder) else seen)
        for place, _ in self._origins(0, seen):
            if is_empty and place.field:
                value = True if place.field.schema.accepts(True) else marker_for(place.field)
                yield from self._made_up([Origin(place)], value, True) if value is not ABSENT else ()
            elif type(seen) is bool:
                yield from self._made_up([Origin(place)], not seen, not seen)

    def _typed(self, seen: Any, kinds: Any) -> Iterator[Proposal]:
        """Only where the document leaves the type open."""
        word = word_for(self._test.whole.span)
        samples = {dict: {word: word}, list: [word], int: 37, float: 37.5, bool: True, str: word}
        for place, _ in self._origins(0, seen):
            for kind in kinds.members if isinstance(kinds, Holder) else [kinds]:
                if (
                    kind in samples
                    and not isinstance(place.symbol, Unique)
                    and (not place.field or place.field.schema.accepts(samples[kind]))
                ):
                    yield from self._made_up([Origin(place)], samples[kind], kind)


def _matches(pattern: re.Pattern[Any]) -> list[str]:
    """A few, since each alternative may lead elsewhere."""
    text = re.sub(r"(?<!\\)(\s+|#.*)", "", pattern.pattern) if pattern.flags & re.VERBOSE else pattern.pattern
    made = (matching(text, 1, _LONGEST_MATCH, ascii_letters + digits, Random(seed)) for seed in range(6 * _MATCHES))
    return [*dict.fromkeys(filter(pattern.search, made))][:_MATCHES]
