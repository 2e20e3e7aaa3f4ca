"""The replaceable parts of the engine."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_apifuzz.engine.plans import Check, is_built_in
from pytest_apifuzz.engine.probe import Strategy
from pytest_apifuzz.generate.mutations import MutationOperator
from pytest_apifuzz.generate.plausible import ValueProvider
from pytest_apifuzz.knowledge.processors import ResponseProcessor
from pytest_apifuzz.knowledge.sorters import Sorter
from pytest_apifuzz.oracles.model import Oracle


@dataclass
class Parts:
    strategies: list[Strategy] = field(default_factory=list)
    value_providers: list[ValueProvider] = field(default_factory=list)
    mutation_operators: list[MutationOperator] = field(default_factory=list)
    response_processors: list[ResponseProcessor] = field(default_factory=list)
    sorters: list[Sorter] = field(default_factory=list)
    oracles: list[Oracle] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def are_extended(self) -> bool:
        """Whether a user has added a part that is called for each request."""
        return not all(
            map(
                is_built_in, (*self.oracles, *self.value_providers, *self.mutation_operators, *self.response_processors)
            )
        )
