"""Which tests are still to come, and how much of the run's time each may take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_apifuzz.engine.budget import TimeLimit
from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.spec.model import Operation

_HURRIED_SECONDS = 1.0
_LAST_WEIGHT = 4
"""In shares of the time: an operation that runs last has had no part of the reach pass."""


class Schedule:
    def __init__(self, selected: Sequence[Operation], time: TimeLimit, processes: int) -> None:
        self.selected, self.time, self._processes = dict.fromkeys(selected), time, processes
        self.is_shared = processes > 1
        """Whether other workers use the server too."""
        self.waiting = {operation.label: operation for operation in selected}
        self.weigh({})

    def weigh(self, weights: Mapping[Operation, float]) -> None:
        """How many shares of the time some operations get, in place of one."""
        self._weights = {op: max(weights.get(op, 1), _LAST_WEIGHT * runs_last(op)) for op in self.selected}
        self._waiting_weight = sum(self._weights[operation] for operation in self.waiting.values())

    def strike(self, operation: Operation) -> None:
        if self.waiting.pop(operation.label, None):
            self._waiting_weight -= self._weights[operation]

    def time_for(self, operation: Operation) -> TimeLimit:
        if self.is_shared:  # A worker can only guess how many of the tests will come its way.
            done = len(self.selected) - len(self.waiting)
            return self._share(1 / max(len(self.selected) / self._processes - done, 2))
        weight = self._weights.get(operation, 1)
        return self._share(weight / max(self._waiting_weight, weight))

    def even_share(self) -> TimeLimit:
        return self._share(1 / len(self.selected))

    def _share(self, fraction: float) -> TimeLimit:
        share = self.time.share(fraction)
        return replace(share, hurried=share.seconds < _HURRIED_SECONDS)
