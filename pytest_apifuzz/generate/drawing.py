"""Running Hypothesis for its values alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis.strategies import DrawFn, SearchStrategy, composite, integers

from pytest_apifuzz.generate.interruptions import interruptible

_T = TypeVar("_T")
QUIET = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    backend="hypothesis",
    database=None,
    deadline=None,
    derandomize=False,
    phases=[hypothesis.Phase.generate],
    print_blob=False,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)
"""The parent of all our settings, so that the user's profile has no say."""


_LONGEST_RUN = 9
"""From its tenth example on, Hypothesis spends most of a run on near-copies. Short runs vary more."""
_LARGEST_GROUP = 8
"""Values per example. An example costs Hypothesis more than drawing a request does."""
_MOSTLY_NONZERO = integers(0, 100)


def draw_many(strategy: SearchStrategy[_T], count: int, seed: int) -> list[_T]:
    return list(islice(draws(strategy, seed, count), count))


def draws(strategy: SearchStrategy[_T], seed: int, expected: int = 100) -> Iterator[_T]:
    """Values without end, the simplest first; some may be equal. Hypothesis sees a pure function, since each is
    handed out after its run. `expected` only saves drawing more than will be taken.
    """
    groups = max(1, min(math.ceil((expected - 1) / _LARGEST_GROUP), _LONGEST_RUN - 1))
    size = max(1, min(math.ceil((expected - 1) / groups), _LARGEST_GROUP))
    collect: Callable[..., None] = hypothesis.given(group=_groups(strategy, size))(_collect)
    hypothesis.settings(QUIET, max_examples=1 + groups)(collect)
    seeds, repeated = Random(seed), 0
    while True:
        drawn: list[_T] = []
        with interruptible():
            hypothesis.seed(seeds.getrandbits(64))(collect)(drawn)
        yield from drawn[repeated:] or drawn  # the others may all have been too large for Hypothesis
        repeated = 1  # each run starts with the simplest value


@composite
def _groups(draw: DrawFn, strategy: SearchStrategy[_T], size: int) -> list[_T]:
    # The simplest example is all zeros, so there one value is enough.
    return [draw(strategy) for _ in range(size if draw(_MOSTLY_NONZERO) else 1)]


def _collect(drawn: list[_T], group: list[_T]) -> None:
    drawn += group
