"""Making a failing case small: first the fewest differences from one that passes, then the simplest values."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st

from pytest_apifuzz.generate.addresses import keeps_hosts
from pytest_apifuzz.generate.drawing import QUIET
from pytest_apifuzz.generate.interruptions import interruptible, interrupting
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, dig, leaves, put

_T = TypeVar("_T")
Fails = Callable[[_T], bool]
"""Must remember its answers, so that Hypothesis sees a pure function even if the server wavers."""

_SEARCH = hypothesis.settings(QUIET, max_examples=10, phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink])
_MOST_LEAVES = 8


def differences(old: Any, new: Any, pointer: Pointer = ()) -> Iterator[Change]:
    """The edits that turn one case's values into another's, each as deep as it can be."""
    if isinstance(new, dict) and (isinstance(old, dict) or (new and old is ABSENT)):
        known = old if isinstance(old, dict) else {}
        for key in {**known, **new}:
            # A location with no parameter left in it is the same as none.
            empty: Any = {} if not pointer and key != "body" else ABSENT
            yield from differences(known.get(key, empty), new.get(key, empty), (*pointer, key))
    elif isinstance(new, list) and len(new) == 1 and (old is ABSENT or (isinstance(old, list) and len(old) == 1)):
        yield from differences(dig(old, (0,)), new[0], (*pointer, 0))
    elif old != new or type(old) is not type(new):
        yield Change(pointer, new, "", "", breaks_schema=False)


def fewest(items: Sequence[_T], fails: Fails[Sequence[_T]]) -> Sequence[_T]:
    """Drop halves, then quarters, and so on. One culprit among many takes few requests."""
    size = len(items)
    while size:
        start = 0
        while start < len(items):
            rest = [*items[:start], *items[start + size :]]
            items, start = (rest, start) if fails(rest) else (items, start + size)
        size = min((size + 1) // 2, len(items)) if size > 1 else 0
    return items


def shortest(steps: Sequence[Case], fails: Fails[Sequence[Case]]) -> Sequence[Case]:
    """The subsequence that Hypothesis shrinks a sequence to."""
    if len(steps) > _MOST_LEAVES:
        steps = fewest(steps, fails)
    # Most draws keep a step, so the search starts near the sequence that is known to fail.
    marks = st.tuples(*[st.integers(0, 7)] * len(steps))
    kept = marks.map(lambda marks: [step for step, mark in zip(steps, marks, strict=True) if mark])
    return _smallest(kept, fails, list(steps)) if steps else steps


def simplest(value: Any, fails: Fails[Any]) -> Any:
    """A value that fails too, as Hypothesis shrinks it part by part."""
    if isinstance(value, dict):
        value = dict(fewest(list(value.items()), lambda members: fails(dict(members))))
    elif isinstance(value, list):
        value = list(fewest(value, lambda items: fails(list(items))))
    else:
        return _simplest_scalar(value, fails)
    for key in list(value if isinstance(value, dict) else range(len(value)))[:_MOST_LEAVES]:
        value = put(value, (key,), simplest(value[key], _within(value, key, fails)))
    return value


def is_simple(value: Any) -> bool:
    return all(not isinstance(leaf, str | float | int) or leaf in ("", 0, 1, -1) for _, leaf in leaves(value))


def _within(container: Any, key: str | int, fails: Fails[Any]) -> Fails[Any]:
    return lambda part: fails(put(container, (key,), part))


def _simplest_scalar(value: Any, fails: Fails[Any]) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 and fails(int(value)) else value
    if type(value) is int and abs(value) > 1:
        return _nearest_zero(value, fails)
    if not isinstance(value, str) or not value:
        return value
    text = value
    if len(text) > 1 and fails("a" * len(text)):
        return "a" * _nearest_zero(len(text), lambda length: fails("a" * length))

    def cut_fails(shorter: str) -> bool:
        return keeps_hosts(value, shorter) and fails(shorter)  # a host name that is cut short may be somebody's

    text = text[: _nearest_zero(len(text), lambda end: cut_fails(value[:end]))]
    text = text[len(text) - _nearest_zero(len(text), lambda kept: cut_fails(text[len(text) - kept :])) :]
    if len(text) == 1 and not text.isascii():
        return chr(0x80 + _nearest_zero(ord(text) - 0x80, lambda offset: fails(chr(0x80 + offset))))
    return text


def _nearest_zero(number: int, fails: Fails[int]) -> int:
    sign = -1 if number < 0 else 1
    # An exact bound, such as the largest int32, is common, and one request settles it.
    if number == 0 or not fails(number - sign):
        return number
    for overflow in (2**bits if sign > 0 else -(2**bits) - 1 for bits in (63, 31)):
        if abs(overflow) < abs(number) and fails(overflow):
            return _nearest_zero(overflow, fails)
    # Hypothesis draws small numbers from a wide range. The second range is where the search is sure to get started.
    size = abs(number)
    sizes = st.integers(0, size) | st.integers(size - 1, size)
    return _smallest(sizes.map(lambda drawn: sign * drawn), fails, number)


class _StillFails(Exception):
    """Makes Hypothesis shrink the candidate."""


def _smallest(candidates: st.SearchStrategy[_T], fails: Fails[_T], known: _T) -> _T:
    # Hypothesis resets `random` for each example, so an app in this process would make the same ids each time.
    state = random.getstate()
    last = known

    @hypothesis.seed(0)
    @_SEARCH
    @hypothesis.given(candidates)
    def search(one: _T) -> None:
        nonlocal state, last
        random.setstate(state)
        try:
            if one == known or interrupting(fails)(one):
                last = one  # Hypothesis runs the smallest once more at the end
                raise _StillFails
        finally:
            state = random.getstate()

    try:
        with interruptible(), suppress(_StillFails):
            search()
        return last
    finally:
        random.setstate(state)
