"""The values that a stored scenario needs from outside, and a dry run that makes do with recorded ones."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_apifuzz.scenario.computed import added_header, names_needed
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.fill import extract, fill
from pytest_apifuzz.scenario.model import Configured, Exchange, Scenario, Unique
from pytest_apifuzz.scenario.templates import expressions
from pytest_apifuzz.settings import nearest
from pytest_apifuzz.wire.channel import Outgoing
from pytest_apifuzz.wire.credentials import Credentials, Grant
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import Redactor


class UnknownVariable(ValueError):
    def __init__(self, step: int, message: str) -> None:
        super().__init__(message)
        self.step = step


def declared(scenario: Scenario, values: Mapping[str, Any]) -> Scenario:
    """With every variable that it uses. Raises `UnknownVariable` before anything is sent."""
    variables = {
        name: Configured(name) if name in values and not isinstance(value, Unique | Configured) else value
        for name, value in scenario.variables.items()
    }
    saved: set[str] = set()
    for number, step in enumerate(scenario.steps, 1):
        for name in sorted(names_needed(step) - saved - variables.keys()):
            if name not in values:
                known = {*variables, *saved, *values}
                hint = nearest(name, known) if known else "define it, or save it from an earlier response"
                raise UnknownVariable(number, f"request {number} uses the unknown variable {name!r}; {hint}")
            variables[name] = Configured(name)
        saved |= step.save.keys()
    return replace(scenario, variables=variables)


def fitted_to(scenario: Scenario, credentials: Mapping[str, Credentials]) -> Scenario:
    """A step's own credential wins over the configured one, and look-ups see what the transport is going to add."""
    steps, added = [], dict[str, str]()
    about_access = scenario.generated or (scenario.claim and scenario.claim.oracle == "auth-ignored")
    for step in scenario.steps:
        # A log shows no certificate, so a request that seems to be anonymous may have been sent with one.
        admitted = step.recorded and step.recorded.status not in (401, 403) and not about_access
        if step.identity == "anonymous" and admitted and credentials["user"].certificates.are_all_the_user_has:
            step = replace(step, identity="user")
        own = {("header", name.lower()) for name, _ in step.headers}
        if step.identity == "user" and own & credentials["user"].grant.secrets.keys():
            step = replace(step, identity="anonymous")
        if any(re.search("(header|cookie):", expr.source) for expr in expressions(step)):
            trial = Outgoing(step.method, "http://localhost", "/", {}, b"", 0)
            credentials[step.identity].add_to(trial)
            added |= {added_header(step.identity, name): value for name, value in trial.headers.values()}
        steps.append(step)
    return replace(scenario, steps=tuple(steps), variables={**scenario.variables, **added})


def with_cookie_jar(user: Credentials, redactor: Redactor) -> Credentials:
    """A browser sends back the cookies that it is given, so the replay of its capture must too."""
    grant: Grant | None = None

    def obtain() -> Grant:
        nonlocal grant
        if grant is None or user.refresh():
            grant = replace(user.grant, secrets=dict(user.grant.secrets))
        return grant

    return Credentials(obtain, redactor, is_user=True, has_jar=True)


def rehearse(scenario: Scenario, values: Mapping[str, Any]) -> list[Exchange]:
    """The exchanges as they were recorded. A value that cannot be known is its name in capitals."""
    variables: dict[str, Any] = {}
    values = {name: value for name, value in values.items() if not isinstance(value, Factory)}
    for name, value in scenario.variables.items():
        if isinstance(value, Configured):
            value = values.get(value.name, name.upper())
        variables[name] = value.new() if isinstance(value, Unique) else value
    exchanges = []
    for step in scenario.steps:
        response = step.recorded or Response(0)
        unknown = {name: values.get(name, name.upper()) for name in names_needed(step)}
        exchanges.append(Exchange(fill(step, unknown | variables, scenario.base or ""), response, step.identity))
        for name, save in step.save.items():
            try:
                variables[name] = extract(save, response, variables)
            except LookupError:
                variables.pop(name, None)
    return exchanges
