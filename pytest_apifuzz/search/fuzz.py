"""The strategy that sends whole requests drawn by Hypothesis, and mixtures of them with other requests."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, islice
from random import Random

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.drawing import draws
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.requests import cases_for
from pytest_apifuzz.generate.second_generator import with_second_generator
from pytest_apifuzz.generate.sweep import MILDER, sweep
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer
from pytest_apifuzz.search.varying import in_context, send_variant
from pytest_apifuzz.settings import Phase

_OWN_PATH, _MOST_OWN_PATHS = 0.15, 30
"""The share of a read's cases that keep their drawn path instead of a real id."""
_HURRIED_DRAWS = 9
_MIXED_CHANGES = 400
_MOST_PAIRINGS, _MOST_CHOICES = 10, 30
_MOST_REPEATS = 16
"""Draws in a row that give nothing new, after which the operation has run out of cases."""


class Fuzz:
    name = "fuzz"
    phase: Phase = "fuzz"
    share, divides = 3, True

    def __call__(self, probe: Probe) -> None:
        shrinkable = [operator for operator in probe.test.operators if operator.name not in MILDER]
        changes = probe.shared("changes", lambda: list(islice(sweep(probe.base, shrinkable), _MIXED_CHANGES)))
        if not changes:
            return
        spoiling = {c.pointer[:2] for c in changes if probe.memory.rejected_fields.spoils(probe.operation, c.pointer)}
        spoiling = {pointer for pointer in spoiling if probe.base.get(pointer) is ABSENT}
        changes = [change for change in changes if change.pointer[:2] not in spoiling] or changes
        redactor, repeats, dice = probe.runner.redactor, 0, probe.shared("dice", lambda: Random(probe.seed))
        choices = [change for change in changes if change.operator == "choice"]
        pairings = probe.shared("pairings", lambda: islice(_pairings(choices, probe.base, dice), _MOST_PAIRINGS))
        for picked in () if probe.test.time.hurried else pairings:
            if not probe.exhausted:
                send_variant(probe, reduce(apply, picked, probe.base))
        # Each draw gives two cases. Against the clock, few are drawn at a time.
        expected = _HURRIED_DRAWS if probe.settings.time else math.ceil(probe.budget.cases / 2) + 1
        own_paths = min(_OWN_PATH * probe.budget.cases, _MOST_OWN_PATHS)
        ours = draws(cases_for(probe.operation, symbols=True), probe.seed, expected)
        for drawn in probe.shared("draws", lambda: with_second_generator(ours, probe.seed, expected)):
            repeats += 1
            # Hypothesis also draws the string literals of the user's modules, and one may be a token.
            if not redactor.holds_secret(repr(drawn.values)):
                drawn = reduce(lambda case, pointer: case.set(pointer, ABSENT), spoiling, drawn)
                # Where only the path can vary, waiting for the dice would waste most draws.
                own_path = own_paths > 0 and (dice.random() < _OWN_PATH or repeats > 1)
                drawn, own_paths = in_context(drawn, probe, own_path=own_path), own_paths - own_path
                for case in _mixtures(drawn, changes, dice, probe):
                    repeats = 0 if not probe.exhausted and send_variant(probe, case) else repeats
            if probe.exhausted or repeats >= _MOST_REPEATS:
                return


def _pairings(choices: Sequence[Change], base: Case, dice: Random) -> Iterator[list[Change]]:
    """A choice for every enum and flag at once, until each two have met: few requests cover all pairs."""
    fields: dict[Pointer, list[int]] = {}
    for number, change in enumerate(choices[:_MOST_CHOICES]):
        # The sweep has no change for the choice that the request has made already.
        kept = [] if base.get(change.pointer) is ABSENT else [-1 - number]
        fields.setdefault(change.pointer, kept).append(number)
    met: set[tuple[int, int]] = set()
    while True:
        rows = ([dice.choice(numbers) for numbers in fields.values()] for _ in range(12))
        row = max(rows, key=lambda row: len(set(combinations(row, 2)) - met))
        if met.issuperset(combinations(row, 2)):
            return
        met.update(combinations(row, 2))
        yield [choices[number] for number in row if number >= 0]


def _mixtures(drawn: Case, changes: Sequence[Change], dice: Random, probe: Probe) -> Iterator[Case]:
    yield drawn
    good = dice.choice((probe.test.fullest, probe.base))
    members = [
        Change((location, name), value, "", "", breaks_schema=False)
        for location, group in drawn.values.items()
        if isinstance(group, dict) and isinstance(good.values.get(location, {}), dict)
        for name, value in group.items()
    ]
    if members and drawn.content is good.content:
        good = reduce(apply, dice.choices(members, k=2), good)
    picked = dice.choices(changes, k=2)
    # Two invalid values tell no more than one, since a server stops at the first.
    yield reduce(apply, picked[:1] if picked[0].breaks_schema and picked[1].breaks_schema else picked, good)
