"""What became of a scenario that was sent: its verdict, and the replay file that holds all of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_apifuzz.replay import masking, native
from pytest_apifuzz.replay.byhand import verdict
from pytest_apifuzz.replay.byhand.outcome import Outcome, StepResult
from pytest_apifuzz.replay.byhand.placeholders import Placeholders
from pytest_apifuzz.replay.drift import Rebound, compare
from pytest_apifuzz.scenario.model import Execution, Scenario, Step
from pytest_apifuzz.scenario.templates import write_text
from pytest_apifuzz.settings import ORACLES, Settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.credentials import Credentials
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import Redactor

_SLOW_SECONDS = 5
"""Half of pytest's default time-out."""
_CREDENTIAL_SETTINGS = {
    "user": "the user from its own settings, such as header",
    "other": "the other user from its own settings, such as other-header",
}


@dataclass(frozen=True)
class Recording:
    """A scenario with its answers and all that they were obtained with. Nothing in it is redacted."""

    scenario: Scenario
    """With its original answers, and the base at which they were recorded."""
    execution: Execution
    rebound: Rebound
    transport: str
    settings: Settings
    api: Api | None
    credentials: Mapping[str, Credentials]
    values: Mapping[str, Any]
    configured: Collection[str]
    """The names of the values that come from the settings."""
    made_up: Sequence[Step]
    """Steps, as they were before any edit, that hold no secret."""
    edited: Collection[str] = ()

    def outcome(self, redactor: Redactor, *, unmasked: bool) -> Outcome:
        scenario, exchanges = self.scenario, self.execution.exchanges
        masker = masking.Masker(bodies=True)
        # First, so that the masker knows the keys and typed secrets when it meets them in the answers.
        placeholders = Placeholders(self.values, self.configured, self.made_up, masker, redactor)
        cleared = placeholders.put_into(scenario)
        judged, why = verdict.judged(scenario, self.execution, self.api, self.credentials)
        failure = verdict.set_up_failure(scenario, self.execution)

        step, last = scenario.steps[len(exchanges) - 1], exchanges[-1]
        request, live = redactor.request(last.request), redactor.response(last.response)
        recorded = step.recorded and redactor.response(step.recorded)
        if not unmasked:
            request, live = masker.request(request), masker.response(live)
            recorded = recorded and masker.response(recorded)
        drift = compare(f"{request.method} {request.target}", recorded, live, self.settings, self.rebound)
        label, reason = verdict.of_comparison(drift, recorded, live)
        if claim := scenario.claim:
            same = " The answer is the same as when the bug was found." * (
                judged == "reproduces" and drift.verdict == "match" and _whole(step) and not live.truncated
            )
            why = failure if failure and judged == "inconclusive" and not why.startswith("set-up") else why
            label, reason = verdict.of_finding(claim.oracle, judged, why, edited=bool(self.edited))
            reason += same
        elif failure:
            label, reason = verdict.INCONCLUSIVE, f"{failure}."

        # New answers become the recording only if the file is then judged as this replay was.
        answered = not failure and (claim is not None or not last.response.failure)
        saved = self._saved(cleared, masker, answers=answered)
        if answered and claim and self._judged(saved) != judged:
            saved, answered = self._saved(cleared, masker, answers=False), False
        matches = answered and not claim and live.status < 500
        added = self.credentials[last.identity].grant.secrets.values()
        names = ("Cookie" if entry.location == "cookie" else entry.name for entry in added if entry.location != "query")
        return Outcome(
            request,
            live,
            recorded,
            drift,
            last.started,
            self.transport,
            self.settings.tls_profile,
            native.dump(saved, redactor, None),
            tuple(dict.fromkeys(names)),
            verdict=label,
            reason=masker.text(redactor.text(reason)),
            finding=redactor.text(f"{claim.oracle}: {claim.summary}") if claim else "",
            steps=tuple(self._steps(cleared, masker, redactor)),
            came_from=scenario.came_from,
            edited=tuple(sorted(self.edited)),
            expect="match" if matches else None,
            needs=tuple(placeholders.needs.items()),
            test_notes=tuple(self._test_notes(saved, label, placeholders.left_out, matches=matches)),
            tls_options=tuple(self.credentials[last.identity].certificates.curl_options(last.request)),
        )

    def _judged(self, scenario: Scenario) -> str:
        return verdict.judged(scenario, self.execution, self.api, self.credentials)[0]

    def _saved(self, cleared: Scenario, masker: masking.Masker, *, answers: bool) -> Scenario:
        """Every step, whether or not it was sent."""
        steps = list(cleared.steps)
        if not cleared.generated:
            steps = [replace(step, recorded=step.recorded and masker.response(step.recorded)) for step in steps]
        for index, exchange in enumerate(self.execution.exchanges):
            if answers:
                steps[index] = replace(steps[index], recorded=masker.response(self._without_proxy(exchange.response)))
            if exchange.response.seconds > min(_SLOW_SECONDS, self.settings.timeout / 2) and not steps[index].timeout:
                steps[index] = replace(steps[index], timeout=self.settings.timeout)
        return replace(cleared, steps=tuple(steps), base=self.execution.exchanges[-1].request.base)

    def _without_proxy(self, response: Response) -> Response:
        """The cause of a failure may name the proxy."""
        return replace(response, note="") if self.settings.proxy and response.failure else response

    def _steps(self, cleared: Scenario, masker: masking.Masker, redactor: Redactor) -> Iterator[StepResult]:
        for index, step in enumerate(cleared.steps):
            target, sender, status = write_text(step.target), step.identity, None
            for sent in self.execution.exchanges[index : index + 1]:
                target = masker.request(redactor.request(replace(sent.request, body=b""))).target
                sender, status = sent.identity, sent.response.status
            yield StepResult(step.method, target, sender, status, step.recorded.status if step.recorded else None)

    def _test_notes(self, saved: Scenario, label: str, left_out: Sequence[str], *, matches: bool) -> Iterator[str]:
        judged, claim = self._judged(saved), saved.claim
        if matches:
            yield "The file records the answers that you just received. The test passes as long as they stay the same."
            if label == "drift":
                yield (
                    "So pytest will not report this drift. "
                    "If a field changes on every send, name it in the ignore-drift setting."
                )
        elif judged == "reproduces":
            yield f"The test fails as long as {'the bug is there' if claim else 'a request crashes the server'}."
        elif judged == "inconclusive":
            yield "The test fails as inconclusive as long as the server answers as it just did."
        elif label == verdict.AVOIDED:
            yield "The test passes, even if the bug is still there. To guard the bug, save the unedited request."
        elif label == verdict.FIXED:
            yield "The test passes, and fails if the bug comes back."
        elif label == "server error":
            yield "The test passes, because pytest takes this 5xx for a deliberate answer and not for a crash."
        else:
            yield "pytest will pass this file, because it no longer holds what made this replay inconclusive."
        if claim and claim.oracle not in ORACLES and "checker" not in claim.check:
            yield f"Only pytest knows your own oracles, so it may be able to judge {claim.oracle!r}."
        if any(sent.response.status in (429, *self.settings.transient) for sent in self.execution.exchanges):
            yield "pytest may retry an answer such as 429 or 503, and so get further than this replay did."
        for name in left_out:
            yield f"The header {name} holds a configured credential, so the file leaves it out."
        for sender, setting in _CREDENTIAL_SETTINGS.items():
            if self.credentials[sender] and any(step.identity == sender for step in saved.steps):
                yield f"The file holds no credentials. pytest takes those of {setting}."


def _whole(step: Step) -> bool:
    return step.recorded is not None and not step.recorded.truncated and bool(step.recorded.headers)
