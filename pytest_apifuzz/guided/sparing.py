"""Choosing the functions that need not be watched closely, since that makes them several times slower."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from pytest_apifuzz.watch.model import Inside

_BUSY, _SHARED, _PATIENCE = 16, 4, 6
"""So many readings in one request, so many operations, and so many looks without a proposal."""


class Sparing:
    """A function that is busy, or that many operations share, is spared once it has proposed nothing for this one."""

    def __init__(self, spare: Callable[[set[str]], None]) -> None:
        self._spare, self._users = spare, defaultdict[str, set[object]](set)
        self._idle, self._useful = Counter[str](), set[str]()
        self.spared: set[str] = set()

    def start(self) -> None:
        """For each operation. It may send a shared function something that no other did."""
        self._idle, self._useful = Counter(), set()
        self.wake()

    def wake(self) -> None:
        self.spared = set()
        self._spare(self.spared)

    def note(self, operation: object, inside: Inside, proposing: Iterable[str]) -> None:
        self._useful.update(proposing)
        for function, count in Counter(reading.test.at.function for reading in inside.readings).items():
            self._users[function].add(operation)
            self._idle[function] += count >= _BUSY or len(self._users[function]) >= _SHARED
        self.spared = {function for function, looks in self._idle.items() if looks >= _PATIENCE} - self._useful
        self._spare(self.spared)
