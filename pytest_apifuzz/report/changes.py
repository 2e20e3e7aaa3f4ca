"""Changes against a baseline as plain records, and their causes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_apifuzz.baseline import SMALLEST
from pytest_apifuzz.formats import native
from pytest_apifuzz.formats.markers import redacted_exchanges
from pytest_apifuzz.report.text import counted
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.wire.messages import Response

if TYPE_CHECKING:
    from pathlib import Path

    from pytest_apifuzz.baseline.changes import Change
    from pytest_apifuzz.wire.redaction import Redactor


@dataclass(frozen=True)
class BaselineRecord:
    """What was done with one operation's recording."""

    scenarios: int
    recorded: bool = False
    """If not, it was compared."""
    rewritten: bool = False
    unstable: tuple[str, ...] = ()


@dataclass(frozen=True)
class ChangeRecord:
    cause: str
    title: str
    operation: str
    """The one that answers differently."""
    tested: str
    """The one whose recording shows that."""
    scenario: str
    recording: str
    """Its file."""
    is_breaking: bool
    fails: bool
    exchanges: tuple[Exchange, ...]
    """Today's. The last one differs."""
    before: Response
    replay: str
    """The text of its replay file."""

    @classmethod
    def of(cls, change: Change, tested: str, file: Path, redactor: Redactor, *, allow_additive: bool) -> ChangeRecord:
        return cls(
            cause="change-" + hashlib.sha256(change.cause.encode(errors="replace")).hexdigest()[:8],
            title=redactor.text(change.title),
            operation=change.step.operation,
            tested=tested,
            scenario=change.run.scenario.name,
            recording=str(file),
            is_breaking=change.is_breaking,
            fails=change.is_breaking or not allow_additive,
            exchanges=redacted_exchanges(change.run.exchanges[: change.number + 1], redactor),
            before=redactor.response(change.before),
            replay=native.dump(change.scenario(), redactor),
        )

    @property
    def kind(self) -> str:
        return "breaking" if self.is_breaking else "additive"

    @property
    def file(self) -> str:
        """Its replay file, below the output folder."""
        return f"changes/{self.cause}.replay.yaml"


@dataclass(frozen=True)
class ChangeCause:
    example: ChangeRecord
    operations: tuple[str, ...]

    @property
    def title(self) -> str:
        return self.example.title + f" ({counted(len(self.operations), 'operation')})" * bool(self.operations[1:])


def by_cause(changes: Iterable[ChangeRecord]) -> list[ChangeCause]:
    """The breaking ones first. An example is from the changed operation's own test, and as short as can be."""
    causes: dict[str, ChangeCause] = {}
    for one in sorted(
        changes,
        key=lambda one: (one.operation != one.tested, one.scenario != SMALLEST, len(one.exchanges), one.operation),
    ):
        cause = causes.setdefault(one.cause, ChangeCause(one, ()))
        causes[one.cause] = replace(cause, operations=tuple(sorted({*cause.operations, one.operation})))
    return sorted(causes.values(), key=lambda it: (not it.example.is_breaking, -len(it.operations), it.title))
