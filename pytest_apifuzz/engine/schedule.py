"""Which tests are still to come, and how much of the run's time each may take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_apifuzz.engine.budget import TimeLimit
from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.spec.model import Operation

_HURRIED_SECONDS = 1.0
_CHANGED_WEIGHT = 4
_LAST_WEIGHT = 4
"""In shares of the time: an operation that runs last has had no part of the reach pass."""


class Schedule:
    def __init__(self, selected: Sequence[Operation], time: TimeLimit, processes: int) -> None:
        self.selected, self.time, self._processes = dict.fromkeys(selected), time, processes
        self.is_shared = processes > 1
        """Whether other workers use the server too."""
        self.waiting = {operation.label: operation for operation in selected}
        self._waiting_last = sum(map(runs_last, selected))
        self._favoured: set[Operation] = set()

    def favour(self, changed: Iterable[Operation]) -> None:
        """Those that have changed since the last run get more of the time."""
        self._favoured = {operation for operation in changed if operation.label in self.waiting}

    def strike(self, operation: Operation) -> None:
        if self.waiting.pop(operation.label, None):
            self._waiting_last -= runs_last(operation)

    def time_for(self, operation: Operation) -> TimeLimit:
        # A worker can only guess how many of the tests will come its way.
        done = len(self.selected) - len(self.waiting)
        to_come = max(len(self.selected) / self._processes - done, 1 + self.is_shared)
        if not (self.is_shared or runs_last(operation)):
            to_come += (_LAST_WEIGHT - 1) * self._waiting_last
        more = 0 if self.is_shared else _CHANGED_WEIGHT - 1
        return self._share((1 + more * (operation in self._favoured)) / (to_come + more * len(self._favoured)))

    def even_share(self) -> TimeLimit:
        return self._share(1 / len(self.selected))

    def _share(self, fraction: float) -> TimeLimit:
        share = self.time.share(fraction)
        return replace(share, hurried=share.seconds < _HURRIED_SECONDS)
