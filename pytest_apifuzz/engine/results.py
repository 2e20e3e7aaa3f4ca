"""What the engine is given for an item, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from pytest_apifuzz.engine.blockers import Root
from pytest_apifuzz.model.trigger import Trigger
from pytest_apifuzz.scenario.model import Claim, Exchange, Scenario
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.wire.messages import Site


@dataclass(frozen=True)
class Environment:
    """What the user's fixtures give. It may differ from item to item."""

    runner: Runner
    values: Mapping[str, Any] = field(default_factory=dict)
    isolate: Callable[[], AbstractContextManager[Any]] | None = None
    lasting: bool = True
    """Whether the server and its data outlive the item. If not, the item cleans up before it ends."""
    in_process: bool = False


@dataclass(frozen=True)
class Finding:
    name: str
    """Stable, and safe as a file name."""
    claim: Claim
    scenario: Scenario
    """Stands alone, with its claim and recorded responses. Not yet redacted."""
    exchanges: tuple[Exchange, ...]
    """The last one shows the fault."""
    changes: tuple[str, ...]
    """How the request differs from one that passed, in words."""
    reproduced: bool
    signature: str = ""
    """That of its fault."""
    trigger: Trigger | None = None
    """For a crash."""
    shared: str = ""
    """That of its fault."""
    site: Site | None = None
    """That of its fault."""


@dataclass(frozen=True)
class Outcome:
    """The result of one item."""

    reached: bool
    findings: tuple[Finding, ...] = ()
    """Those that this item answers for. They may name another operation."""
    blocker: str | None = None
    """Why the operation never succeeded."""
    tested: bool = False
    """Whether it succeeded and was then attacked undisturbed, so that a bug which was not seen may be gone."""
    root: Root | None = None
    root_blocker: str = ""
