"""Hypothesis strategies for valid values: ordinary ones, arbitrary ones, and those that break real code."""

from __future__ import annotations

import string
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any, TypeVar

from hypothesis import strategies as st

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.addresses import disarmed
from pytest_apifuzz.generate.builder import Builder, Trail, conforms, optional_names, rotated, settle
from pytest_apifuzz.generate.formats import FORMATS, format_of
from pytest_apifuzz.generate.places import DELIMITERS, SPLIT_PLACES, Place, carries, is_binary
from pytest_apifuzz.generate.plausible import BUILT_IN_PROVIDERS, plausible, provided
from pytest_apifuzz.generate.scalars import fitted_texts, length_range, nearest_number, number_range, stretched
from pytest_apifuzz.spec.schema import Schema

_T = TypeVar("_T")
_OPTIONAL_DEPTH, _OPTIONAL_SIZE = 5, 40
_DRAWN_SIZE = 150
_SUBSET_SIZES = (0, 1, 1, 1, 2, 2, 3, 5)
_ENTRY_COUNTS = (1, 1, 1, 0, 0, 2, 2, 4)
_LONG = 5000
_EDGE_NUMBERS = (0, -1, 2**31 - 1, 2**31, -(2**31), 2**53 + 1, 2**63 - 1, 2**63, -(2**63), -1e308, 1e308)
_EDGE_FRACTIONS = (0.1, -0.5, 1e-7, 5e-324)
_EDGE_TEXTS = (
    *("", " ", "\x00", "a\x00b", "a\nb", " a ", "😀", "e\u0301\u0301", "\u202eabc", "İß", "0", "-1", "null"),
    *("'", '"', "\\", "%", "%s{0}", "<a>&", "a/b", "..", "*", "[(", "a,b"),
)
_EDGE_FILES = (b"", b"\x00", b"\xff\xfe\x00", b"\r\n--", bytes(range(256)) * 20)
# Spelt out, because Hypothesis would otherwise first build its tables of all Unicode.
_ALPHABET = string.printable + "\x00\x1b\x7f\xa0éßİЖא中\u0301\u200d\u2028\ufeff\ufffd😀𝒜"  # noqa: RUF001
_INTEGERS, _BYTES = st.integers(), st.binary(max_size=64)
_DICE_BYTES = 8
_DICE = st.binary(min_size=_DICE_BYTES, max_size=_DICE_BYTES)
_FLOATS = st.floats(allow_nan=False, allow_infinity=False)


class Dice:
    """Cuts many small choices from one draw, since a draw costs Hypothesis more than building a value costs us."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw
        self._number, self._limit = 0, 1

    def below(self, count: int) -> int:
        if self._limit < count * 256:  # with less to spare, some results would be favoured
            self._number, self._limit = int.from_bytes(self.draw(_DICE)), 256**_DICE_BYTES
        self._limit //= count
        self._number, result = divmod(self._number, count)
        return result


class Drawn(Builder):
    """Builds from Hypothesis's draws. Its simplest example, all zeros, gives the plainest value."""

    def __init__(self, dice: Dice, place: Place, symbols: bool = False) -> None:
        super().__init__(place)
        self.dice, self.draw, self.symbols = dice, dice.draw, symbols

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self._index(len(options))]

    def _index(self, count: int) -> int:
        # Hypothesis gives up on an example with thousands of draws, so the rest of a large value is plain.
        return self.dice.below(count) if count > 1 and self.size < _DRAWN_SIZE else 0

    def subset(self, options: Sequence[_T]) -> list[_T]:
        """A few, since a coin for each of many options is slow, and makes requests that servers refuse."""
        count = min(self.pick(_SUBSET_SIZES), len(options)) if options else 0
        return list(options if count == len(options) else dict.fromkeys(self.pick(options) for _ in range(count)))

    def offers(self, schema: Schema, name: str) -> Iterable[Any]:
        # Scalars mix in their examples later, in the draw that they need anyway.
        if not schema.flat.keys() & {"examples", "default"} or not {"object", "array"} & set(schema.types):
            return ()
        known = _ordinary(schema, name, self.place)
        return [self.pick(known)] if known and self._index(4) == 3 else ()

    def arrange(self, options: Sequence[_T]) -> Sequence[_T]:
        if len(options) < 2:
            return options
        last = options[-1]
        # Null is one value, and the other options are many.
        weight = 3 if last == "null" or (isinstance(last, Schema) and last.types == ("null",)) else 1
        index = self._index((len(options) - 1) * weight + 1)
        return rotated(options, index // weight)

    def optional(self, schema: Schema, trail: Trail) -> Iterable[str]:
        return self.subset(optional_names(schema)) if self._has_room(trail) else ()

    def entry_count(self, schema: Schema, trail: Trail) -> int:
        return self.pick(_ENTRY_COUNTS) if self._has_room(trail) else 0

    def _has_room(self, trail: Trail) -> bool:
        return len(trail) <= _OPTIONAL_DEPTH and self.size < _OPTIONAL_SIZE

    def last_resorts(self, schema: Schema, name: str, trail: Trail) -> Iterable[Any]:
        if schema.branches:  # another draw will do better, and the solver is slow to start
            return self._settled(_fallback(schema, name, self.place))
        return super().last_resorts(schema, name, trail) or self._settled(_fallback(schema, name, self.place))

    def scalars(self, schema: Schema, kind: str, name: str, trail: Trail) -> Iterable[Any]:
        if kind == "boolean":
            return [self.pick((False, True))]
        source = self.pick(("ordinary", "arbitrary", "ordinary", "edge", "arbitrary"))
        if source == "ordinary":
            known = _ordinary(schema, name, self.place)
            return self._settled([self.pick(known)]) if known else ()
        edges = _edges(schema, kind, name, self.place) if source == "edge" else ()
        values = [self.pick(edges)] if edges else self._arbitrary(schema, kind, name)
        if trail and self.place in SPLIT_PLACES:
            return (one for one in values if not isinstance(one, str) or (one and DELIMITERS.isdisjoint(one)))
        return values

    def _settled(self, values: list[Any]) -> list[Any]:
        return values if self.symbols else settle(values, lambda: Random(self._index(2**32) + self.size))

    def _arbitrary(self, schema: Schema, kind: str, name: str) -> Iterable[Any]:
        if kind != "string":
            low, high, step = number_range(schema, kind == "integer")
            target = self.draw(_INTEGERS if step else _FLOATS)
            if low < high and not low <= target <= high:
                target = low + abs(target) % (high - low) if low >= 0 else high - abs(target) % (high - low)
            return filter(schema.accepts, [nearest_number(schema, kind == "integer", target)])
        if is_binary(schema, self.place):
            return [
                content for content in (self.draw(_BYTES), b"a" * length_range(schema)[0]) if conforms(schema, content)
            ]
        if "pattern" in schema.flat or format_of(schema, name):
            return fitted_texts(schema, name, self.place, self._index(2**32), _alphabet(self.place))
        # Hypothesis also draws the string literals of the user's modules, and some of those are addresses.
        text = stretched(self.draw(_texts(self.place)), schema)
        text = disarmed(text) if "." in text or "//" in text else text
        return [text] if carries(self.place, text) and schema.accepts(text) else ()


@cache
def _alphabet(place: Place) -> str:
    return "".join(letter for letter in _ALPHABET if carries(place, f"a{letter}a"))


@cache
def _texts(place: Place) -> st.SearchStrategy[str]:
    return st.text(_alphabet(place), min_size=1)


@cache
def _ordinary(schema: Schema, name: str, place: Place) -> list[Any]:
    return list(provided(schema, name, place, BUILT_IN_PROVIDERS))


@cache
def _fallback(schema: Schema, name: str, place: Place) -> list[Any]:
    with suppress(DocumentDefect):
        return [plausible(schema, name, place)]
    return []


@cache
def _edges(schema: Schema, kind: str, name: str, place: Place) -> list[Any]:
    candidates = dict.fromkeys(_edge_candidates(schema, kind, name, place))
    return [value for value in candidates if carries(place, value) and conforms(schema, value)]


def _edge_candidates(schema: Schema, kind: str, name: str, place: Place) -> Iterator[Any]:
    if kind != "string":
        targets = _EDGE_NUMBERS + (() if kind == "integer" else _EDGE_FRACTIONS)
        yield from (nearest_number(schema, kind == "integer", target) for target in targets)
    elif is_binary(schema, place):
        yield from _EDGE_FILES
    elif known := format_of(schema, name):
        yield from FORMATS[known].edges
    else:
        yield from (stretched(text, schema) for text in _EDGE_TEXTS)
        # Servers refuse a long request line or header before the app sees it.
        longest = min(length_range(schema)[1], _LONG if place in ("json", "form", "xml", "text") else 300)
        yield from (_long(letter, longest) for letter in "a1😀")


@cache
def _long(letter: str, length: int) -> str:
    return letter * length
