"""Making a failing case small: first the fewest differences from one that passes, then the simplest values."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, get_args

import hypothesis
from hypothesis import strategies as st

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.generate.drawing import QUIET
from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.generate.interruptions import interruptible, interrupting
from pytest_apifuzz.generate.smaller import Detail, Smaller
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, dig

_T = TypeVar("_T")
Fails = Callable[[_T], bool]
"""Must remember its answers, so that Hypothesis sees a pure function even if the server wavers."""

_SEARCH = hypothesis.settings(QUIET, max_examples=10, phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink])
_MOST_STEPS = 8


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
    """Drop halves, then quarters, and so on. One culprit among many takes far fewer requests than with Hypothesis."""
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
    if len(steps) > _MOST_STEPS:
        steps = fewest(steps, fails)
    return _shrunk(lambda pinned: Smaller(pinned).some(steps), fails, list(steps)) if steps else steps


def simplest(
    values: Sequence[Any], fields: Sequence[Field | None], fails: Fails[Sequence[Any]], budget: Budget
) -> Sequence[Any]:
    """The values of these fields, as Hypothesis shrinks them together. Coarse steps come first, to save requests."""

    def versions(detail: Detail, pinned: bool) -> st.SearchStrategy[Sequence[Any]]:
        return st.tuples(*map(Smaller(pinned, detail).value, values, fields))

    has_members = any(isinstance(value, dict | list) for value in values)
    for detail in get_args(Detail)[0 if has_members else 1 :]:
        values = _shrunk(partial(versions, detail), fails, values, lambda: budget.spent)
    return values


class _StillFails(Exception):
    """Makes Hypothesis shrink the candidate."""


class _Spent(Exception):
    """Ends the search."""


def _shrunk(
    versions: Callable[[bool], st.SearchStrategy[_T]], fails: Fails[_T], known: _T, spent: Callable[[], bool] = bool
) -> _T:
    """Hypothesis shrinks only what it has drawn itself. So most draws are pinned to the value that is known to fail.

    Its first step in shrinking lowers the choice that pins the others, which frees them and keeps their values.
    """
    # Hypothesis resets `random` for each example, so an app in this process would make the same ids each time.
    state, last = random.getstate(), known
    free, pinned = versions(False), versions(True)

    @interrupting
    def still_fails(one: _T) -> bool:
        if spent():
            raise _Spent
        return fails(one)

    @hypothesis.seed(0)
    @_SEARCH
    @hypothesis.given(st.integers(0, 10).flatmap(lambda pin: pinned if pin else free))
    def search(one: _T) -> None:
        nonlocal state, last
        random.setstate(state)
        try:
            if still_fails(one):
                last = one  # Hypothesis runs the smallest once more at the end
                raise _StillFails
        finally:
            state = random.getstate()

    try:
        with suppress(_StillFails, _Spent), interruptible():
            search()
        return last
    finally:
        random.setstate(state)
