"""Comparing today's answers of one operation with its recording."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from pytest_apifuzz.baseline.changes import Change, changes_of
from pytest_apifuzz.baseline.comparing import Difference, differences
from pytest_apifuzz.baseline.model import Recording
from pytest_apifuzz.baseline.player import Server
from pytest_apifuzz.baseline.runs import PageSizes, ScenarioRun
from pytest_apifuzz.settings import Settings

_MOST_CHANGES, _TRIES_PER_CAUSE = 40, 3


@dataclass
class Comparison:
    compared: int = 0
    changes: dict[str, Change] = field(default_factory=dict)
    """By their causes."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many scenarios said nothing, by the reason."""


def check(recording: Recording, server: Server, settings: Settings) -> Comparison:
    with server.player() as player:
        runs = [player.play(scenario) for scenario in recording.scenarios]
    result, sizes, tries = Comparison(), PageSizes(runs), Counter[str]()

    def found_in(run: ScenarioRun) -> list[Difference]:
        return [] if run.skipped else differences(run, sizes, settings, is_shared=server.is_shared)

    def is_new(change: Change) -> bool:
        known = result.changes
        return (
            change.cause not in known and change.part_of not in known and not any(map(change.repeats, known.values()))
        )

    def is_open(change: Change) -> bool:
        return is_new(change) and tries[change.cause] < _TRIES_PER_CAUSE and len(result.changes) < _MOST_CHANGES

    for run in sorted(runs, key=lambda run: run.scenario.is_of_a_check):
        result.compared += not run.skipped
        result.skipped.update([run.skipped] if run.skipped else [])
        found = found_in(run)
        if doubted := [change.cause for change in changes_of(run, found, server.runner.redactor) if is_open(change)]:
            tries.update(doubted)
            # A change shows again on new resources, and when the writes have had time to become visible.
            with server.player(_pause(run, found, server, settings)) as player:
                again = player.play(run.scenario)
            keys = {difference.key for difference in found}
            for change in changes_of(
                again, [one for one in found_in(again) if one.key in keys], server.runner.redactor
            ):
                if is_new(change):
                    result.changes[change.cause] = change
    return result


def _pause(run: ScenarioRun, found: list[Difference], server: Server, settings: Settings) -> float:
    steps = run.scenario.all_steps
    may_lag = any(one.kind not in ("gone", "new", "type") and not steps[one.number].writes for one in found)
    return may_lag * server.settle(settings)
