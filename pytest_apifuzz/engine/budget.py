"""How much more may be sent, and for how long."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class TimeLimit:
    until: float = math.inf
    """By `time.monotonic`."""
    hurried: bool = False
    """An operation has under a second, so whatever needs slow set-up is left out."""

    @property
    def seconds(self) -> float:
        return self.until - time.monotonic()

    @property
    def is_up(self) -> bool:
        return self.seconds <= 0

    def share(self, fraction: float) -> TimeLimit:
        """A part of what is left."""
        return TimeLimit(time.monotonic() + self.seconds * fraction, self.hurried)


@dataclass
class Budget:
    cases: float = math.inf
    time: TimeLimit = TimeLimit()
    parent: Budget | None = None

    @property
    def spent(self) -> bool:
        return self.cases <= 0 or self.time.is_up

    def spend(self, cases: int = 1) -> None:
        self.cases -= cases
        if self.parent:
            self.parent.spend(cases)

    def share(self, fraction: float) -> Budget:
        """A part of what is left. What is spent of the part is spent of the whole."""
        return Budget(self.cases * fraction, self.time.share(fraction), self)
