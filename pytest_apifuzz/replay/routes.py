"""Recorded paths, which start at the host, and a document's routes, which start at its base path."""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_apifuzz.scenario.guards import operation_for
from pytest_apifuzz.scenario.model import Scenario, Step
from pytest_apifuzz.scenario.templates import joined, parts_of
from pytest_apifuzz.spec.model import Api, base_path

_ID_LIKE = re.compile(r"[0-9]+|(?=.*[0-9])[\w.~-]{8,}|.*(?:@|%40).*|\{id\}|\[redacted\].*")


def path_of(step: Step) -> str:
    """With `{id}` for each variable."""
    return "".join(part if isinstance(part, str) else "{id}" for part in parts_of(step.target)).partition("?")[0]


def route_of(method: str, path: str, api: Api | None) -> str:
    """`METHOD /path` as the document has it; else with id-like segments folded."""
    if operation := api and operation_for(api, method, path):
        return operation.label
    return f"{method} {'/'.join('{id}' if _ID_LIKE.fullmatch(segment) else segment for segment in path.split('/'))}"


def below(base: str, scenario: Scenario) -> Scenario:
    """A capture's paths are whole. If `base` has a path that they start with, it must not be sent twice."""
    prefix = base_path(base)
    if not prefix or base_path(scenario.base or ""):
        return scenario

    def relative(step: Step) -> Step:
        first, *others = parts_of(step.target)
        if isinstance(first, str) and first.startswith(prefix + "/"):
            return replace(step, target=joined([first.removeprefix(prefix), *others]))
        return step

    steps = tuple(map(relative, scenario.steps))
    if steps == scenario.steps:
        return scenario
    return replace(scenario, steps=steps, base=scenario.base and scenario.base.rstrip("/") + prefix)
