"""What an oracle is given, and what it gives back."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from pytest_apifuzz.model.case import Case, Pointer
from pytest_apifuzz.oracles.validity import Judgement, judge
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import OperationSettings
from pytest_apifuzz.wire.messages import Site


@dataclass(frozen=True)
class Fault:
    oracle: str
    summary: str
    signature: str = ""
    """With the operation and the oracle, it names the fault on any seed."""
    field: str | None = None
    """As ignore rules name it: `body.tags[*].name`."""
    check: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What a replay needs to see the fault again without the document."""
    missing: bool = False
    """A property of the body is not there."""
    shared: str = ""
    """Names what it has in common with faults of other operations, where that is not the signature."""
    site: Site | None = None
    """The line of the app's code that is at fault."""


@dataclass
class Observation:
    case: Case
    """With concrete leaves."""
    exchange: Exchange
    settings: OperationSettings
    accepted_before: bool
    """Whether the request succeeded before it was changed."""
    trusted: Set[Pointer] = frozenset()
    """The places whose values came from the server, the user or the credentials."""

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.case, self.exchange.request, self.trusted)


class Oracle(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, seen: Observation) -> Iterable[Fault]: ...
