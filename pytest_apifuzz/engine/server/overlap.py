"""How many requests may be in flight: as many as make the run faster, and fewer when the server slows or refuses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median

from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire import lanes

_MOST_BY_DEFAULT = 8
_WORTHWHILE_SECONDS = 0.02
"""A server that answers faster keeps us busy anyway."""
_SLOWER, _AS_FAST = 1.8, 1.4
_SHORTEST_ROUND = 4
_MOST_PATIENCE = 16


class Overlap:
    def __init__(self, settings: Settings, processes: int) -> None:
        self._is_chosen, self._is_timed = settings.concurrency is not None, settings.time is not None
        self.most = max((settings.concurrency or (_MOST_BY_DEFAULT if self._is_timed else 1)) // processes, 1)
        self._limit = self.most
        self._alone: dict[object, float] = {}
        """The usual seconds of a request that has the server to itself: by operation, and under None for any."""
        self._slowdowns: list[float] = []
        self._patience, self._good_rounds = 1, 0

    @property
    def is_allowed(self) -> bool:
        return self.most > 1

    @property
    def lanes(self) -> int:
        """How many are worth starting now. Without a time budget, timing must not decide what is sent."""
        if not self._is_timed:
            return self.most
        # More than may send, so that a request is ready while we compute or when a lane ends.
        return 2 * self._limit - 1 if self._is_chosen or self.usual_seconds >= _WORTHWHILE_SECONDS else 1

    @property
    def usual_seconds(self) -> float:
        return self._alone.get(None, 0)

    def run(self, tasks: Sequence[Callable[[], None]]) -> None:
        lanes.run(tasks, lambda: self._limit, in_order=not self._is_timed)

    def keep_to(self, connections: int) -> None:
        """The server takes no more."""
        self.most, self._limit = connections, min(self._limit, connections)

    def back_off(self) -> None:
        """The next try at more comes twice as late as the last."""
        self._limit, self._patience = max(self._limit // 2, 1), min(self._patience * 2, _MOST_PATIENCE)
        self._slowdowns, self._good_rounds = [], 0

    def note(self, exchange: Exchange) -> None:
        response, kind = exchange.response, (exchange.operation, exchange.response.ok)
        if self.most == 1:
            return
        if is_postponed(response) or response.failure or response.status in (502, 503, 504):
            if 1 < response.in_flight <= self._limit:  # those sent before the last back-off tell nothing new
                self.back_off()
        elif response.in_flight == 1:
            for key in (kind, None) if not lanes.are_running() or self._limit == 1 else ():
                self._alone[key] = 0.8 * self._alone.get(key, response.seconds) + 0.2 * response.seconds
            self._note_slowdown(1 if self._limit == 1 else None)
        elif usual := self._alone.get(kind) or self._alone.get((exchange.operation, True)) or self.usual_seconds:
            is_telling = self._limit / 2 < response.in_flight <= self._limit
            self._note_slowdown(response.seconds / usual if is_telling else None)

    def _note_slowdown(self, slowdown: float | None) -> None:
        self._slowdowns += [slowdown] if slowdown else []
        if len(self._slowdowns) < max(3 * self._limit, _SHORTEST_ROUND):  # so that one hiccup does not decide
            return
        usual, self._slowdowns = median(self._slowdowns), []
        self._good_rounds += usual < _AS_FAST
        if usual > _SLOWER:
            self.back_off()
        elif self._good_rounds >= self._patience:
            self._patience = 1 if self._limit == self.most else self._patience
            self._limit, self._good_rounds = min(self._limit * 2, self.most), 0
