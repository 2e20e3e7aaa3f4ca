"""What the guided searches of all operations share."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from pytest_apifuzz.guided.learning import Learner
from pytest_apifuzz.guided.sparing import Sparing
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.watch.model import Inside, Test
from pytest_apifuzz.watch.watcher import Watcher

_PATIENCE = 4
"""Code that many operations share proposes the same to each. After so many tries that showed nothing, it is dropped."""


class TaskKey(NamedTuple):
    """Tells one thing to try from another."""

    test: Test | None
    aim: object
    places: object = ()
    setting: object = None


class Progress:
    def __init__(self, watcher: Watcher, memory: Memory) -> None:
        self.learner, self.sparing = Learner(watcher, memory), Sparing()
        self._outcomes: set[tuple[Test, bool | None]] = set()
        self._in_vain: Counter[object] = Counter()
        self.known = 0
        """Grows with each new outcome and branch."""

    def note(self, inside: Inside) -> bool:
        """Returns whether the run had not seen all of that."""
        new = inside.outcomes - self._outcomes
        self._outcomes |= new
        self.known += len(new) + len(inside.new)
        return bool(new or inside.new)

    def is_news(self, inside: Inside) -> bool:
        return bool(inside.new) or not inside.outcomes <= self._outcomes

    def note_failure(self, key: TaskKey) -> None:
        self._in_vain[key.test, key.aim] += bool(key.test)

    def is_worth_trying(self, key: TaskKey) -> bool:
        is_moot = key.test and key.test.kind == "truth" and not self.is_open(key.test)
        return not is_moot and self._in_vain[key.test, key.aim] < _PATIENCE

    def is_open(self, test: Test) -> bool:
        """Whether it has come out only one way so far."""
        return test.kind not in ("made", "%") and not {(test, True), (test, False)} <= self._outcomes
