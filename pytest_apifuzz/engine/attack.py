"""Running the strategies on one operation, each with its share of the budget, in as many lanes as there are probes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.probe import Probe, Strategy
from pytest_apifuzz.engine.server.overlap import Overlap


@dataclass(eq=False)
class _Turn:
    strategy: Strategy
    share: float
    divides: bool | None
    """Whether all lanes can work on it at once. A user's own strategy does not say, and may expect to be alone."""
    budget: Budget | None = None
    """Set when it starts."""


class Attack:
    def __init__(
        self, probe: Probe, strategies: Sequence[Strategy], budget: Budget, progress: Callable[[str], None]
    ) -> None:
        self._probe, self._budget, self._progress = probe, budget, progress
        names, phases = probe.settings.strategy, set(probe.settings.phases)
        chosen = [s for s in strategies if phases & {s.phase, getattr(s, "also_in", None)}]
        if probe.base.identity == "throwaway":  # The others would read as the run's user what this one has written.
            chosen = [strategy for strategy in chosen if strategy.phase in ("reach", "sweep", "fuzz")]
        if not probe.runner.watcher.is_on:
            chosen = [strategy for strategy in chosen if strategy.phase != "guided"]
        self._turns = [
            _Turn(strategy, self._share(strategy), getattr(strategy, "divides", None))
            for strategy in chosen
            if not names or strategy.name in names
        ]

    def _share(self, strategy: Strategy) -> float:
        is_apart = getattr(strategy, "has_own_cases", False) and not self._probe.settings.time
        return 0 if is_apart else getattr(strategy, "share", 1)

    def run(self, overlap: Overlap, more_probes: Callable[[], Sequence[Probe]]) -> None:
        """`more_probes` gives those for the other lanes."""
        probe = self._probe
        for is_alone, group in groupby(self._turns, lambda turn: turn.divides is None):
            turns = list(group)
            while (turns := [turn for turn in turns if not turn.budget]) and not self._is_over(turns[0]):
                if others := () if is_alone else more_probes():
                    turns.sort(key=self._waits_for_the_sweep)
                tasks = [partial(self._work_and_leave, other, turns) for other in others]
                overlap.run([partial(self._work, probe, turns, overlaps=bool(others)), *tasks])
                probe.inquiry.pursue_postponed()
        probe.finish()

    def _is_over(self, turn: _Turn) -> bool:
        """The guided search comes after fuzzing has used up the cases, and has its own."""
        return self._budget.time.is_up if turn.strategy.phase == "guided" else self._budget.spent

    def _waits_for_the_sweep(self, turn: _Turn) -> bool:
        """A strategy that keeps one lane for long should start first. But a write's checks need its refusals."""
        writes = self._probe.operation.method in ("POST", "PUT", "PATCH")
        return bool(turn.divides) or (writes and turn.strategy.name == "lifecycle")

    def _work_and_leave(self, probe: Probe, turns: Sequence[_Turn]) -> None:
        if probe.can_start():
            self._work(probe, turns, overlaps=True)
            probe.finish()
        probe.leave()

    def _work(self, probe: Probe, turns: Sequence[_Turn], *, overlaps: bool) -> None:
        """A strategy that does not divide goes to the lane that comes to it first."""
        for turn in turns:
            if turn.budget is None:
                if self._is_over(turn) or probe.inquiry.has_postponed:
                    break
                turn.budget = self._start(turn, overlaps=overlaps)
            elif not turn.divides:
                continue
            probe.run(turn.strategy, turn.budget)
        if overlaps:
            # Fuzzing may run out of cases early. The others go on from where their share ended.
            for turn in turns if probe.settings.time else ():
                if turn.divides and turn.budget and not (self._budget.spent or probe.inquiry.has_postponed):
                    probe.run(turn.strategy, self._budget)
            probe.tidy()

    def _start(self, turn: _Turn, *, overlaps: bool) -> Budget:
        self._progress(f"{self._probe.operation.label}: {turn.strategy.name}")
        shares = sum(other.share for other in self._turns if not other.budget)
        budget = self._budget.share(turn.share / shares if turn.share else 1)
        if overlaps and not turn.divides:  # it keeps no other strategy waiting
            budget.time = self._budget.time
        return budget
