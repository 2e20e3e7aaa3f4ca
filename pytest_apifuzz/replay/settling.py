"""Giving a write time to become visible, before a replay says that its bug is still there."""

from __future__ import annotations

from dataclasses import replace

from pytest_apifuzz.scenario.model import Execution, Scenario
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import DEFAULT_SETTLE, Settings
from pytest_apifuzz.spec.model import SAFE_METHODS

_MAY_SETTLE = ("use-after-delete", "leaked-create", "lost-write")


def after_settling(runner: Runner, scenario: Scenario, execution: Execution, settings: Settings) -> Execution | None:
    """With the last read sent again, if the fault may only be a write that is not visible yet."""
    claim, last = scenario.claim, scenario.steps[-1]
    may_settle = claim and claim.check.get("settle", claim.oracle in _MAY_SETTLE)
    if not (claim and may_settle and last.method in SAFE_METHODS):
        return None
    given = settings.for_operation(claim.operation).settle
    if given == 0 or not runner.pause(given or DEFAULT_SETTLE):
        return None
    again = runner.send(last, execution.variables, origin="replay")
    return replace(execution, exchanges=(*execution.exchanges[:-1], again))
