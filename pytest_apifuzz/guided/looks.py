"""A look is a request that was watched closely. This says which of its inputs a value inside the app came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NamedTuple

from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import Played, Ref, substitute
from pytest_apifuzz.scenario.model import Configured, Unique
from pytest_apifuzz.spec.positions import admits_type, declares
from pytest_apifuzz.watch.model import Holder, Inside
from pytest_apifuzz.watch.source import Snippet

LONGEST = 5000
_MOST_STEPS, _MOST_LEAVES, _MOST_ORIGINS = 4, 200, 2
_SHORTEST_TELLING, _SHORTEST_RANDOM = 3, 5


@dataclass(frozen=True, eq=False)
class Input:
    """A place in the request or in a write before it, whether or not something was sent there."""

    step: Case
    pointer: Pointer
    value: Any
    field: Field | None = None
    is_key: bool = False
    """It is the name of a member that the document does not list, and not that member's value."""

    @cached_property
    def name(self) -> str:
        return "" if self.is_key else next((key for key in reversed(self.pointer[1:]) if isinstance(key, str)), "")

    @cached_property
    def symbol(self) -> Any:
        return self.value if self.is_key else self.step.get(self.pointer)

    @cached_property
    def text(self) -> str:
        """In lower case. Empty unless it is a text or a number."""
        return str(self.value).lower() if type(self.value) in (str, int, float) else ""

    @property
    def key(self) -> object:
        """The same in every look."""
        return self.step.operation, self.pointer[:-1] if self.is_key else self.pointer, self.is_key

    def is_called(self, snippet: Snippet) -> bool:
        return bool(self.name) and words(self.name) in map(words, snippet.names[:2])


class Origin(NamedTuple):
    input: Input
    put: Callable[[Any], Any] = lambda wanted: wanted
    """From the value that is wanted inside the app to what the input must be, or None if nothing gives it."""


Edit = tuple[Input, Any]


class Look:
    def __init__(self, played: Played, fixed_places: Callable[[Case], Sequence[Pointer]], state: int) -> None:
        self.played, self.case, self._fixed_places = played, played.case, fixed_places
        self.inside: Inside = played.exchange.inside
        self.state = state
        """The number of the series of actions that it follows, or 0."""
        self.is_new = False
        """Whether it made a condition come out in a way that no earlier look did."""

    @cached_property
    def earlier(self) -> list[Played]:
        """The writes before it, the latest first."""
        writes = (one for one in reversed(self.played.chain()[:-1]) if not only_asks(one.case.operation))
        return [one for one in writes if not one.case.watched or one.succeeded][:_MOST_STEPS]

    @cached_property
    def passed(self) -> int:
        """How far it got. Of two that got as far, the one with more documented inputs leaves more to vary."""
        tests = sum(1 + any(one.outcome for one in readings) for readings in self.inside.by_test.values())
        return 100 * tests + min(sum(bool(one.field) for one in self._given[0]), 99)

    @cached_property
    def inputs(self) -> list[Input]:
        return [found for played in (self.played, *self.earlier) for found in self._inputs_of(played)]

    def _inputs_of(self, played: Played) -> Iterator[Input]:
        step, fixed = played.case, self._fixed_places(played.case)
        fields = {field.pointer: field for field in fields_of(step)}
        sent = [at for at, _ in leaves(played.sent.values)][:_MOST_LEAVES]
        for pointer in dict.fromkeys([*(at[:end] for at in sent for end in range(len(at), 1, -1)), *fields]):
            is_set_up_key = played is not self.played and pointer[0] == "path"
            is_huge = isinstance(value := played.sent.get(pointer), str | list) and len(value) > LONGEST
            if pointer in fixed or is_set_up_key or is_huge or isinstance(step.get(pointer), Configured):
                continue
            yield Input(step, pointer, value, fields.get(pointer))
            if type(pointer[-1]) is str and value is not ABSENT and _is_made_up(pointer, fields):
                yield Input(step, pointer, pointer[-1], is_key=True)

    @cached_property
    def _by_name(self) -> dict[Words, list[Input]]:
        """Those beneath something that was sent come first."""
        found: dict[Words, list[Input]] = {}
        for one in sorted(
            self.inputs, key=lambda one: one.step.get(one.pointer[:-1]) is ABSENT and len(one.pointer) > 2
        ):
            found.setdefault(words(one.name), []).append(one)
        return found

    @cached_property
    def _given(self) -> tuple[list[Input], list[Input]]:
        """The texts and numbers, and the lists and objects."""
        return [one for one in self.inputs if one.text], [one for one in self.inputs if type(one.value) in (dict, list)]

    def spells_out(self, value: Any) -> bool:
        return any(one.value == value and type(one.symbol) is type(value) for one in self._given[0])

    def origins(self, seen: Any, snippet: Snippet) -> list[Origin]:
        """By the value if that is telling, else by the name that the code has for it."""
        named = [one for name in snippet.names[:2] if (said := words(name)) for one in self._by_name.get(said, ())]
        if isinstance(seen, Holder):
            others = self._given[1] if seen.members else []
        elif type(seen) in (str, int, float) and seen not in (0, 1, ""):
            text = str(seen).lower()
            others = [
                one
                for one in self._given[0]
                if text in one.text or one.text in text or one.text == text[::-1] or one.value == seen
            ]
        else:
            others = []
        by_value = [origin for one in dict.fromkeys((*named, *others)) if (origin := _origin(one, seen, one in named))]
        # Of an input that was sent, the code would have seen the value, unless it has been worked on.
        may_be = (one for one in named if seen is None or type(one.value) is type(seen) or _may_take(one, seen))
        return (by_value or [Origin(one) for one in may_be if not isinstance(one.symbol, Ref)])[:_MOST_ORIGINS]

    def changed(self, *edits: Edit) -> Case:
        swaps: dict[Case, Case] = {}
        for step in [*(one.case for one in reversed(self.earlier)), self.case]:
            new = substitute(step, swaps)
            for place, value in (edit for edit in edits if edit[0].step is step):
                if place.is_key:
                    new = new.set(place.pointer, ABSENT).set((*place.pointer[:-1], str(value)), new.get(place.pointer))
                else:
                    new = apply(new, Change(place.pointer, _still_unique(place, value), "", "", breaks_schema=False))
            swaps[step] = new
        return swaps[self.case]


def _may_take(place: Input, seen: Any) -> bool:
    sample = seen if not isinstance(seen, Holder) else {} if seen.is_mapping else []
    return place.value is ABSENT and bool(
        place.field and (place.pointer[0] != "body" or admits_type(place.field.schema, sample))
    )


def _is_made_up(pointer: Pointer, fields: dict[Pointer, Field]) -> bool:
    if pointer[0] == "query" and len(pointer) == 2:
        return pointer not in fields
    parent = fields.get(pointer[:-1])
    return bool(parent and parent.place == "json" and not declares(parent.schema, pointer[-1]))


def _origin(place: Input, seen: Any, is_named: bool) -> Origin | None:
    sent = place.value
    if isinstance(seen, Holder):
        is_same = isinstance(sent, dict | list) and seen.size == len(sent) and all(one in sent for one in seen.members)
        # A validator may have dropped some keys of an object, or added defaults.
        keys, members = {*sent} if isinstance(sent, dict) and seen.is_mapping else set(), {*seen.members}
        return Origin(place) if is_same or (keys and members and (keys <= members or members <= keys)) else None
    if sent is ABSENT or seen is None or isinstance(sent, dict | list | bytes):
        return None
    if type(seen) is bool or seen in (0, 1, ""):
        return Origin(place) if is_named and str(seen).lower() == str(sent).lower() else None
    mine, theirs = str(sent).lower(), str(seen).lower()
    if mine.strip() == theirs or (type(seen) is not str and sent == seen):
        return Origin(place)
    # A random name holds a short word now and then, and then a seed would not repeat its requests.
    shortest = (
        _SHORTEST_RANDOM if isinstance(place.symbol, Unique | Ref) else _SHORTEST_TELLING * (not theirs.isalnum())
    )
    is_chance = len(theirs) < min(shortest, len(mine)) and not is_named
    if type(sent) is not str or type(seen) is not str or is_chance or len(mine) != len(sent):
        return None
    if theirs in mine:
        start = len(mine) - len(theirs) if mine.endswith(theirs) and not mine.startswith(theirs) else mine.find(theirs)
        return Origin(place, lambda wanted: f"{sent[:start]}{wanted}{sent[start + len(theirs) :]}")
    if len(mine) >= _SHORTEST_TELLING and mine in theirs:
        before, _, after = theirs.partition(mine)
        return Origin(place, lambda wanted: _between(str(wanted), before, after))
    return Origin(place, lambda wanted: str(wanted)[::-1]) if theirs == mine[::-1] else None


def _between(text: str, before: str, after: str) -> str | None:
    fits = text.lower().startswith(before) and text.lower().endswith(after)
    return text[len(before) : len(text) - len(after)] if fits else None


def _still_unique(place: Input, value: Any) -> Any:
    """A text that keeps enough of a random name stays random there, or the second create would be refused."""
    unique = place.symbol
    if not (isinstance(unique, Unique) and unique.kind == "text" and type(value) is str):
        return value
    random = place.value[len(unique.prefix) :][: unique.length]
    _, start, size = SequenceMatcher(None, random, value, autojunk=False).find_longest_match()
    if size < _SHORTEST_RANDOM:
        return value
    return replace(unique, prefix=value[:start], length=size, suffix=value[start + size :])
