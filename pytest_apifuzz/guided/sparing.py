"""Choosing the functions that need not be watched closely, since that makes them several times slower."""

from __future__ import annotations

from collections import Counter, defaultdict

from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.watch.model import Inside

_BUSY, _SHARED = 16, 4
"""So many readings in one request, and so many operations."""


class Sparing:
    """A function that is busy, or that many operations share, mostly repeats what it has shown before."""

    def __init__(self) -> None:
        self._users = defaultdict[str, set[Operation]](set)
        self.functions: frozenset[str] = frozenset()

    def note(self, operation: Operation, inside: Inside) -> None:
        for function, count in Counter(reading.test.at.function for reading in inside.readings).items():
            self._users[function].add(operation)
            if function not in self.functions and (count >= _BUSY or self.is_shared(function)):
                self.functions |= {function}

    def is_shared(self, function: str) -> bool:
        return len(self._users[function]) >= _SHARED
