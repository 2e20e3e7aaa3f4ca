"""An answer that an oracle or a check objects to. It is a finding once it has been made small and seen again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_apifuzz.model.case import Case, Change
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.spec.model import Operation


@dataclass(frozen=True, eq=False)
class Candidate:
    fault: Fault
    played: Played
    shows: Callable[[Played], bool]
    """Whether another play has the same fault."""
    varied: Case | None = None
    """The case whose values may be shrunk: the played one, or a write before it."""
    base: Case | None = None
    """What `varied` was made from."""
    change: Change | None = None
    then: Callable[[Case], Case] = lambda case: case
    """From a version of `varied` to the case that shows the fault."""
    blamed: Operation | None = None
    circumstance: str = ""
    """Completes "500 when ..." for a sequence."""
    rests_on_leavings: bool = False
    """It recurs only after earlier requests that had nothing to do with it."""
    relation: Callable[[Played], dict[str, Any]] | None = None
    """For a check's plan: what makes it a bug, as a replay file has it, with the step numbers of this play."""
    spare: tuple[Case, ...] = ()
    """The plan's steps that the relation does not need."""
    tries: int = 1
    """More than one if it does not show each time."""

    @property
    def operation(self) -> Operation:
        return self.blamed or self.played.case.operation
