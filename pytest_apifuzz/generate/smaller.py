"""Strategies for the smaller versions of a value. They have its structure, so Hypothesis can shrink every part."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, TypeVar

from hypothesis import strategies as st

from pytest_apifuzz.generate.addresses import keeps_hosts
from pytest_apifuzz.generate.fields import Field, child_field
from pytest_apifuzz.generate.places import carries
from pytest_apifuzz.generate.variants import usual
from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.positions import branch_for

_T = TypeVar("_T")
Detail = Literal["shape", "rough", "fine"]
"""Only which members there are; or also a text's ends, a number's usual limits and a union's branch; or all."""
_MOST_PARTS = 32
"""Of a longer text, list or object, only the ends are cut: Hypothesis's work grows steeply with its choices."""
_MOST_ITEMS = 8
_OVERFLOWS = (2**31, 2**63)
_ASCII = 128
_PADDING = re.compile(r"(\w)\1{15,}")
"""What makes a unique text long."""


@dataclass(frozen=True)
class Smaller:
    """Each choice is a number from 0, the simplest, to the one that gives the value itself."""

    pinned: bool
    """Each choice can only be its highest, so the same choices are made, but the value itself comes out."""
    detail: Detail = "fine"

    def value(self, value: Any, field: Field | None = None) -> st.SearchStrategy[Any]:
        """With a field, a union's earlier alternatives count as smaller."""
        own = self._container(value, field) if isinstance(value, dict | list) else self._scalar(value)
        if not field or self.detail != "rough" or not (earlier := _earlier_alternatives(value, field)):
            return own
        return st.tuples(self._upto(len(earlier)), own).map(lambda drawn: [*earlier, drawn[1]][drawn[0]])

    def some(self, items: Sequence[_T]) -> st.SearchStrategy[Sequence[_T]]:
        return self._kept(len(items)).map(lambda kept: [items[index] for index in kept])

    def _container(self, value: Any, field: Field | None) -> st.SearchStrategy[Any]:
        def part(key: Any) -> st.SearchStrategy[Any]:
            return self.value(value[key], field and child_field(field, branch_for(field.schema, value), key))

        if isinstance(value, dict):
            members = st.tuples(
                self.some([*value]), st.fixed_dictionaries({key: part(key) for key in [*value][:_MOST_PARTS]})
            )
            return members.map(lambda drawn: {key: drawn[1].get(key, value[key]) for key in drawn[0]})
        items: st.SearchStrategy[Sequence[Any]] = st.tuples(*map(part, range(len(value[:_MOST_ITEMS]))))
        if len(value) > _MOST_ITEMS:  # mostly it is the length that counts, and then all items can be alike
            items = st.tuples(self._upto(1), part(0)).map(lambda drawn: value if drawn[0] else [drawn[1]] * len(value))
        return st.tuples(self._kept(len(value)), items).map(lambda drawn: [drawn[1][index] for index in drawn[0]])

    def _kept(self, count: int) -> st.SearchStrategy[Sequence[int]]:
        if count > _MOST_PARTS:
            return self._cut(count).map(lambda cut: range(count)[cut])
        return st.tuples(*[self._upto(1)] * count).map(lambda marks: list(compress(range(count), marks)))

    def _scalar(self, value: Any) -> st.SearchStrategy[Any]:
        if self.detail == "shape":
            return st.just(value)
        if isinstance(value, str):
            # A host name that is changed may be somebody's.
            return self._text(value).map(lambda text: text if keeps_hosts(value, text) else value)
        if isinstance(value, Unique) and (padding := _PADDING.match(value.suffix)):
            return self._upto(padding.end()).map(
                lambda kept: replace(value, suffix=value.suffix[padding.end() - kept :])
            )
        if isinstance(value, float) and abs(value) < 2**53:
            return self._one_of([int(value), value])
        if type(value) is int and abs(value) > 1:
            return self._integer(value)
        return self._one_of([False, True]) if value is True else st.just(value)

    def _integer(self, number: int) -> st.SearchStrategy[int]:
        if self.detail == "fine":
            return self._upto(abs(number)).map(lambda size: size if number > 0 else -size)
        limits = (limit if number > 0 else -limit - 1 for limit in _OVERFLOWS)
        return self._one_of([*(limit for limit in limits if abs(limit) < abs(number)), number])

    def _text(self, text: str) -> st.SearchStrategy[str]:
        if self.detail == "rough" or len(text) > _MOST_PARTS:
            return st.tuples(self._one_of(["a" * len(text), text]), self._cut(len(text))).map(lambda to: to[0][to[1]])
        if len(text) > 1 and not text.strip("a"):
            return self._upto(len(text)).map(lambda length: text[:length])
        letters = st.tuples(self._kept(len(text)), st.tuples(*map(self._letter, text)))
        return letters.map(lambda drawn: "".join(drawn[1][index] for index in drawn[0]))

    def _letter(self, letter: str) -> st.SearchStrategy[str]:
        """Within ASCII, another sign would be another bug. So would half of a surrogate pair."""
        if letter.isascii():
            return self._one_of(["a", letter])
        lower = self._upto(ord(letter) - _ASCII + 1).map(lambda number: chr(number + _ASCII - 1) if number else "a")
        return lower.map(lambda other: "\ud7ff" if "\ud800" <= other <= "\udfff" and other != letter else other)

    def _cut(self, length: int) -> st.SearchStrategy[slice]:
        ends = st.tuples(self._upto(length), self._upto(length))
        return ends.map(lambda drawn: slice(max(drawn[0] - drawn[1], 0), drawn[0]))

    def _one_of(self, options: Sequence[_T]) -> st.SearchStrategy[_T]:
        return self._upto(len(options) - 1).map(options.__getitem__)

    def _upto(self, highest: int) -> st.SearchStrategy[int]:
        return st.integers(highest if self.pinned else 0, highest) if highest else st.just(0)


def _earlier_alternatives(value: Any, field: Field) -> list[Any]:
    branches, taken = field.schema.branches, branch_for(field.schema, value)
    values = (usual(field, branch) for branch in branches[: branches.index(taken) if taken in branches else 0])
    return [other for other in values if other is not ABSENT and carries(field.place, other)]
