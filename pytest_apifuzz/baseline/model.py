"""A recording: the scenarios of one operation, with the answers that they are expected to get."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qsl

from pytest_apifuzz.baseline import OF_A_CHECK
from pytest_apifuzz.generate.fields import fields_of
from pytest_apifuzz.model.case import Case, Pointer, leaves, spell
from pytest_apifuzz.scenario.model import Identity, JsonBody, Step
from pytest_apifuzz.scenario.templates import expressions, write_text
from pytest_apifuzz.spec.model import SAFE_METHODS, Operation

NEXT_YEAR = "next_year"
"""A variable that every scenario has, so that a date in the future stays there."""
NO_SUCH_PAGE = (404, 416)
USERS: dict[Identity, str] = {
    "other": "the second user",
    "anonymous": "a stranger",
    "wrong": "a user with wrong credentials",
}
Trait = Literal[
    "asks", "open", "settable", "map", "page", "whole-list", "inner-page", "full-page", "common-name", "lends", "stays"
]
"""What only the document or the exploration could know about a step. `docs/baseline.md` explains each."""


@dataclass(frozen=True)
class RecordedStep:
    operation: str
    step: Step
    status: int
    answer: Mapping[str, Any] = field(default_factory=dict)
    """The rest of what is expected, with placeholders: `type`, `headers`, `json` or `text`, and so on."""
    undo: tuple[Step, ...] = ()
    """What deletes the resource that it makes."""
    traits: tuple[Trait, ...] = ()

    @cached_property
    def writes(self) -> bool:
        return self.step.method not in SAFE_METHODS and "asks" not in self.traits

    @property
    def inputs(self) -> list[tuple[Pointer, Any]]:
        """Those in its query, and in its body if that is JSON. Variables are not filled in."""
        query = parse_qsl(write_text(self.step.target).partition("?")[2], keep_blank_values=True)
        body = self.step.body.value if isinstance(self.step.body, JsonBody) else None
        return [*(((name,), value) for name, value in query), *(pair for pair in leaves(body) if pair[0])]

    @property
    def input_names(self) -> list[str]:
        return [spell(at) for at, _ in self.inputs]

    @cached_property
    def needs(self) -> list[str]:
        """The variables in its request, those of the path first."""
        return [expr.source for expr in expressions(self.step)]


@dataclass(frozen=True)
class RecordedScenario:
    name: str
    variables: Mapping[str, Any]
    setup: tuple[RecordedStep, ...]
    """Only their statuses are compared. Scenarios share them for as long as nothing has changed what they made."""
    steps: tuple[RecordedStep, ...]

    @property
    def all_steps(self) -> tuple[RecordedStep, ...]:
        return self.setup + self.steps

    @property
    def is_of_a_check(self) -> bool:
        return self.name.startswith(OF_A_CHECK)

    @cached_property
    def setup_keys(self) -> tuple[str, ...]:
        """Equal for set-up steps that make the same."""
        return tuple(
            repr((replace(one.step, save={}), [self.variables.get(name) for name in one.needs])) for one in self.setup
        )


@dataclass(frozen=True)
class Recording:
    operation: str
    scenarios: tuple[RecordedScenario, ...]
    fields: tuple[str, ...] = ()
    """The inputs that the document gave the operation."""
    base_path: str = ""


def inputs_in_document(operation: Operation) -> tuple[str, ...]:
    fields = fields_of(Case(operation, {}))
    return tuple(sorted({field.spelt for field in fields if len(field.pointer) == 2 and field.pointer[0] != "path"}))
