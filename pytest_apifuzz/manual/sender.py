"""Sending a draft: consent, credentials, variables, comparison and history, in one place for every front."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_apifuzz.errors import Forbidden, Unsendable, UsageError
from pytest_apifuzz.formats import masking, raw
from pytest_apifuzz.manual.catalog import Call
from pytest_apifuzz.manual.draft import DEFAULT_TIMEOUT, Draft, Refusal, open_draft, to_scenario, within_limits
from pytest_apifuzz.manual.history import History
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.manual.permissions import (
    Consent,
    check_confirmation,
    check_destination,
    configured_base,
    credentials_apply,
    credentials_origin,
    has_captured_secrets,
)
from pytest_apifuzz.manual.placeholders import is_secret
from pytest_apifuzz.manual.recording import Recording
from pytest_apifuzz.manual.senders import as_sent, is_allowed_now
from pytest_apifuzz.manual.variables import Variables, checked_name
from pytest_apifuzz.manual.verdict import judged, set_up_failure
from pytest_apifuzz.replay.cleanup import Creations
from pytest_apifuzz.replay.drift import Rebound, rebound_values
from pytest_apifuzz.replay.settling import after_settling
from pytest_apifuzz.replay.supplies import fitted_to, rehearse
from pytest_apifuzz.scenario.computed import names_needed
from pytest_apifuzz.scenario.fill import extract
from pytest_apifuzz.scenario.guards import selection_guard
from pytest_apifuzz.scenario.model import Configured, Exchange, Execution, Save, Scenario, Step
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import Settings, load_settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.credentials import Credentials, load_credentials
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.oauth import OAuth
from pytest_apifuzz.wire.redaction import MARKER, MASK, Redactor
from pytest_apifuzz.wire.targets import base_url, open_transport
from pytest_apifuzz.wire.transport import Transport


class Unfinished(Refusal):
    """Some set-up steps were sent, and the request itself was not."""

    def __init__(self, outcome: SendResult) -> None:
        super().__init__("url", f"the request was not sent: {outcome.reason}")
        self.outcome = outcome


@dataclass(frozen=True)
class SendPlan:
    """What sending a draft would do. It is not redacted."""

    scenario: Scenario
    requests: Sequence[Request]
    """With recorded ids for those that earlier steps will give."""
    values: Mapping[str, Any]
    credentials: Mapping[str, Credentials]
    withheld_for: str | None
    """The origin that the configured credentials are for, if they are withheld from this one."""
    notes: Sequence[str]
    """Where the scenario is not what the draft seems to say."""


class ManualSender:
    """`settings` may be replaced between sends, to change the transport. A broken rule is a `Refusal`."""

    def __init__(self, settings: Settings, api: Api | None = None, folder: Path | None = None) -> None:
        self.settings, self.api = settings, api
        self.history, self.variables = History(folder), Variables(folder)
        self.redactor = Redactor()
        login = OAuth(settings, self.redactor).login(api, self._own_target)
        self.credentials = load_credentials(settings, self.redactor, api=api, login=login)
        self._first_settings = settings
        self._last_response: Response | None = None

    def _own_target(self) -> closing[Transport]:
        url = None if self.settings.app else base_url(self.settings, self.api, option="--url")
        return closing(open_transport(url, self.settings, self.api))

    def open(self, call: Call, *, credentials: bool = False, bodies: bool = False) -> Draft:
        """Aimed at the configured target if there is one, else at the captured one."""
        recorded = call.scenario.base
        base = configured_base(self.settings, self.api, recorded) or recorded or ""
        # A finding gets as long as pytest gives it, or the two would disagree about a slow answer.
        timeout = self.settings.for_operation(call.finding.operation).timeout if call.finding else DEFAULT_TIMEOUT
        return open_draft(call, base, credentials=credentials, bodies=bodies, timeout=timeout)

    def preview(self, draft: Draft, values: Mapping[str, Any] = {}) -> Request:
        """With variables and computed fields filled in. Secrets are masked, unless the draft includes captured ones."""
        request = self.plan(draft, Consent(), values).requests[-1]
        return self.redactor.request(
            request if has_captured_secrets(draft, request) else masking.Masker().request(request)
        )

    def plan(self, draft: Draft, consent: Consent, values: Mapping[str, Any] = {}) -> SendPlan:
        """Sends nothing."""
        known, configured = self.values(values), configured_base(self.settings, self.api)
        if (claim := draft.source and draft.source.scenario.claim) and claim.operation in self.settings.operations:
            known = self.values({**self.settings.operations[claim.operation].values, **self.settings.pinned, **values})
        for each in self.credentials.values():  # The transport may have been given another certificate.
            each.certificates = replace(each.certificates, settings=self.settings)
        typed = to_scenario(draft, known, configured)
        credentials, withheld_for = self.credentials, None
        if not consent.lend_credentials and not credentials_apply(draft, Request("", typed.base or "", ""), configured):
            if any(credentials[step.identity].places() for step in typed.steps):
                withheld_for = credentials_origin(draft, configured)
            credentials = load_credentials(load_settings(), self.redactor)
        scenario = replace(typed, steps=tuple(as_sent(step, credentials) for step in typed.steps))
        notes = [
            f"step {number} is sent with the credentials that it holds, in place of the configured ones"
            for number, (before, step) in enumerate(zip(typed.steps, scenario.steps, strict=True), 1)
            if step.identity != before.identity and credentials[before.identity]
        ]
        if draft.source and is_allowed_now(scenario, draft.source.scenario, credentials):
            scenario = replace(scenario, claim=None)
            notes.append("this sender may make the request, so the finding does not apply and is left out")
        if not withheld_for and not credentials["other"] and any(step.identity == "other" for step in scenario.steps):
            notes.append("no credentials are configured for the other user; the other-header setting gives them")
        return SendPlan(
            scenario, self._rehearsed(scenario, known, credentials), known, credentials, withheld_for, notes
        )

    def send(
        self,
        draft: Draft,
        consent: Consent,
        values: Mapping[str, Any] = {},
        deadline: float | None = None,
        *,
        cancelled: threading.Event | None = None,
        in_bulk: bool = False,
    ) -> SendResult:
        """The steps before the draft's are sent first. `values` are variables for this send only."""
        plan, configured = self.plan(draft, consent, values), configured_base(self.settings, self.api)
        scenario, request = plan.scenario, plan.requests[-1]
        check_destination(draft, request, consent, configured)
        check_confirmation(draft, consent)
        # The app in the settings would answer for any host.
        elsewhere = configured is not None and not credentials_apply(draft, request, configured)
        timeout = self.settings.timeout if scenario.steps[-1].timeout else draft.timeout
        changes = {"timeout": timeout, "operations": {}, "url": request.base} | ({"app": None} if elsewhere else {})
        settings = self.settings.model_copy(update=changes)
        execution, transport = self._run(plan, settings, deadline, cancelled)

        warnings = list(plan.notes)
        if plan.withheld_for:
            origins = f"they are for {plan.withheld_for}, and the request went to {raw.split_url(request.url)[0]}"
            warnings.insert(0, f"the configured credentials were not sent: {origins}")
        self._last_response = execution.exchanges[-1].response
        finished = len(execution.exchanges) == len(scenario.steps)
        for name, save in draft.saves.items() if finished else ():
            try:
                self.extract(name, save)
            except UsageError as error:
                warnings.append(str(error))
        if failure := set_up_failure(scenario, execution):
            warnings.append(self.redactor.text(failure))

        source = draft.source
        scenario = replace(scenario, base=source.scenario.base if source else None)
        recording = Recording(
            scenario,
            execution,
            rebound_values(scenario, execution),
            transport,
            settings,
            self.api,
            plan.credentials,
            plan.values,
            configured=self.configured_values().keys() - values.keys(),
            made_up=source.scenario.steps if source and source.scenario.generated else (),
            edited=draft.edited | ({"earlier"} if scenario.edited else set()),
            withheld=bool(plan.withheld_for),
        )
        outcome = recording.outcome(self.redactor, unmasked=has_captured_secrets(draft, request))
        caveats = (*outcome.caveats, *self._differences(plan, configured if elsewhere else None))
        outcome = self._stored(replace(outcome, warnings=tuple(warnings), caveats=caveats, in_bulk=in_bulk))
        if not finished and not outcome.response.failure:
            raise Unfinished(outcome)
        return outcome

    def _run(
        self, plan: SendPlan, settings: Settings, deadline: float | None, cancelled: threading.Event | None
    ) -> tuple[Execution, str]:
        """At least one step was sent. Also gives the transport's name."""

        def not_cancelled(request: Request) -> None:
            if cancelled and cancelled.is_set():
                raise Forbidden("you cancelled it")

        selection = selection_guard(settings, self.api)
        try:
            for request in plan.requests:  # Set-up would be in vain if a later step is excluded.
                selection(request)
        except Forbidden as error:
            raise Refusal("url", self.redactor.text(f"the request was not sent: {error}")) from None
        with closing(open_transport(None, settings, self.api)) as transport:
            guards = [not_cancelled, within_limits, selection]
            runner = Runner(transport, plan.credentials, settings, self.redactor, guards=guards, retries=False)
            runner.deadline = deadline
            fitted = fitted_to(plan.scenario, plan.credentials)
            runner.observers.append(created := Creations(runner, self.api))
            execution = runner.run(fitted, values=plan.values)
            for _ in range(1, plan.scenario.claim.tries if plan.scenario.claim else 1):
                if judged(plan.scenario, execution, self.api, plan.credentials)[0] == "fixed":
                    created.delete_all()
                    execution = runner.run(fitted, values=plan.values)
            if plan.scenario.claim and judged(plan.scenario, execution, self.api, plan.credentials)[0] == "reproduces":
                with suppress(Forbidden):  # It was cancelled.
                    execution = after_settling(runner, fitted, execution, self.settings) or execution
        if not execution.exchanges:
            raise Refusal("url", self.redactor.text(f"the request was not sent: {execution.stopped}"))
        return execution, transport.name

    def _differences(self, plan: SendPlan, other_target: str | None) -> Iterator[str]:
        """Between this send and what the settings will make pytest do."""
        if other_target:
            target = self.settings.app or other_target
            yield f"Your settings send the file to {target}. Give pytest --apifuzz-url={plan.scenario.base} instead."
        if changed := [name for name, value in self.settings if value != getattr(self._first_settings, name)]:
            names = ", ".join(name.replace("_", "-") for name in changed)
            yield f"The file holds no settings. Give pytest those that you changed here: {names}."

    def extract(self, name: str, save: Save) -> None:
        """Keep a value of the last response, as it was before redaction, for later requests."""
        try:
            if self._last_response is None:
                raise LookupError("nothing has been sent yet")
            value = extract(save, self._last_response, self.variables.read())
        except LookupError as error:
            raise Refusal("variables", f"{name} was not saved: {error}") from None
        self.variables.update({checked_name(name): value})
        self._learn({name: value})

    def shown_variables(self) -> dict[str, Any]:
        return {name: MASK if is_secret(name, value) else value for name, value in self.variables.read().items()}

    def values(self, given: Mapping[str, Any] = {}) -> dict[str, Any]:
        """All that `{{ name }}` can stand for."""
        values = {**self.variables.read(), **self.configured_values(), **given}
        self._learn(values)
        return values

    def configured_values(self) -> dict[str, Any]:
        """As under pytest, any operation's value will do for a set-up step."""
        tables = (*self.settings.operations.values(), self.settings)
        return {name: value for table in tables for name, value in table.values.items()} | dict(self.settings.pinned)

    def keep(
        self,
        scenario: Scenario,
        exchanges: Sequence[Exchange],
        transport: str,
        rebound: Rebound = (),
        *,
        unmasked: bool = False,
    ) -> SendResult:
        """Judge steps that were sent some other way, and put them in the history."""
        recording = Recording(
            replace(scenario, came_from=scenario.came_from or "apifuzz replay"),
            Execution(tuple(exchanges), {}),
            rebound,
            transport,
            self.settings,
            self.api,
            self.credentials,
            self.values(),
            configured=self.configured_values().keys() - self.settings.pinned.keys(),
            made_up=scenario.steps if scenario.generated else (),
        )
        outcome = recording.outcome(self.redactor, unmasked=unmasked)
        return self._stored(replace(outcome, in_bulk=True))

    def _stored(self, outcome: SendResult) -> SendResult:
        stored, live = outcome, outcome.response
        if self.settings.proxy and live.failure:  # The cause may name the proxy.
            reason, *warnings = (text.replace(live.note, live.failure) for text in (outcome.reason, *outcome.warnings))
            drift = replace(outcome.drift, note=live.failure)
            stored = replace(outcome, response=replace(live, note=""), drift=drift, reason=reason)
            stored = replace(stored, warnings=tuple(warnings))
        try:
            return replace(outcome, history_id=self.history.add(stored))
        except UsageError as error:
            return replace(outcome, warnings=(*outcome.warnings, f"history not retained: {error}"))

    def _learn(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, str) and is_secret(name, value):
                self.redactor.learn(value)

    def _rehearsed(
        self, scenario: Scenario, known: Mapping[str, Any], credentials: Mapping[str, Credentials]
    ) -> list[Request]:
        if not scenario.generated:
            masking.learn_secret_values(self.redactor, scenario.variables)
        saved: set[str] = set()
        for step in scenario.steps:
            for name in sorted(names_needed(step) - saved):
                if isinstance(variable := scenario.variables[name], Configured) and variable.name not in known:
                    raise Refusal("variables", f"the variable {variable.name!r} has no value yet; set it first")
            saved |= step.save.keys()
        steps = tuple(map(_without_recorded_markers, scenario.steps))
        try:
            requests = [
                sent.request for sent in rehearse(fitted_to(replace(scenario, steps=steps), credentials), known)
            ]
        except Unsendable as error:
            raise Refusal("variables", self.redactor.text(str(error))) from None
        for request in requests:
            within_limits(request)
            if MASK in request.target or MASK.encode() in request.body:
                raise Refusal("body" if MASK.encode() in request.body else "url", "a redaction marker is never sent")
        return requests


def _without_recorded_markers(step: Step) -> Step:
    """A token that a step saves is masked in its recording, but the live one will not be."""
    if step.recorded is None or not step.save:
        return step
    headers = tuple((name, MARKER.sub("REDACTED", value)) for name, value in step.recorded.headers)
    body = re.sub(MARKER.pattern.encode(), b"REDACTED", step.recorded.body)
    return replace(step, recorded=replace(step.recorded, headers=headers, body=body))
