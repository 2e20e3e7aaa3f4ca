"""Running the strategies on one operation, each with its share of the budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.probe import Probe, Strategy


def attack(probe: Probe, strategies: Sequence[Strategy], budget: Budget, progress: Callable[[str], None]) -> None:
    wanted = probe.settings.strategy
    chosen = [s for s in strategies if s.phase in probe.settings.phases and (not wanted or s.name in wanted)]
    shares = [getattr(strategy, "share", 1) for strategy in chosen]
    for index, strategy in enumerate(chosen):
        if budget.spent:
            return
        progress(f"{probe.operation.label}: {strategy.name}")
        probe.run(strategy, budget.share(shares[index] / sum(shares[index:])))
