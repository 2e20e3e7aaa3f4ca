"""What became of a scenario that was sent: its verdict, and the replay file that holds all of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_apifuzz.formats import masking, native
from pytest_apifuzz.manual import verdict
from pytest_apifuzz.manual.outcome import SendResult, StepResult
from pytest_apifuzz.manual.placeholders import Placeholders
from pytest_apifuzz.manual.senders import how_sent
from pytest_apifuzz.replay.drift import Drift, Rebound, compare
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
    "user": "the user's credentials from its own settings, such as --apifuzz-header",
    "other": "the other user's credentials from its own settings, such as --apifuzz-other-header",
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
    withheld: bool = False
    """Whether the configured credentials were for another origin."""

    def outcome(self, redactor: Redactor, *, unmasked: bool) -> SendResult:
        scenario, exchanges, claim = self.scenario, self.execution.exchanges, self.scenario.claim
        masker = masking.Masker(bodies=True)
        # First, so that the masker knows the keys and typed secrets when it meets them in the answers.
        placeholders = Placeholders(self.values, self.configured, self.made_up, masker, redactor)
        cleared = placeholders.put_into(scenario)
        steps = tuple(self._steps(cleared, masker, redactor))

        step, last = scenario.steps[len(exchanges) - 1], exchanges[-1]
        request, live = redactor.request(last.request), redactor.response(last.response)
        recorded = step.recorded and redactor.response(step.recorded)
        if not unmasked:
            request, live = masker.request(request), masker.response(live)
            recorded = recorded and masker.response(recorded)
        drift = compare(f"{request.method} {request.target}", recorded, live, self.settings, self.rebound)
        label, reason = self._verdict(steps, drift, recorded, live)

        # New answers become the recording only if the file is then judged as this replay was.
        answered = not verdict.set_up_failure(scenario, self.execution) and bool(claim or not live.failure)
        saved = self._saved(cleared, masker, answers=answered)
        if claim and self._judged(saved) != self._judged(scenario):
            saved = self._saved(cleared, masker, answers=False)
        matches = answered and not claim and live.status < 500
        credentials = self.credentials[last.identity]
        added = (entry for entry in credentials.grant.secrets.values() if entry.location != "query")
        return SendResult(
            request,
            live,
            recorded,
            drift,
            last.started,
            self.transport,
            self.settings.tls_profile,
            native.dump(saved, redactor, None),
            tuple(dict.fromkeys("Cookie" if entry.location == "cookie" else entry.name for entry in added)),
            verdict=label,
            reason=masker.text(redactor.text(reason)),
            finding=redactor.text(f"{claim.oracle}: {claim.summary}") if claim else "",
            steps=steps,
            came_from=scenario.came_from,
            edited=tuple(sorted(self.edited)),
            expect="match" if matches else None,
            needs=tuple(placeholders.needs.items()),
            test_notes=(self._prediction(saved, label, matches=matches), *self._credential_notes()),
            caveats=tuple(self._caveats(placeholders.left_out)),
            tls_options=tuple(credentials.certificates.curl_options(last.request)),
        )

    def _verdict(
        self, steps: Sequence[StepResult], drift: Drift, recorded: Response | None, live: Response
    ) -> tuple[str, str]:
        claim, failure = self.scenario.claim, verdict.set_up_failure(self.scenario, self.execution)
        compared = verdict.of_comparison(drift, recorded, live)
        if not (claim or failure):
            return compared
        judged, why = verdict.judged(self.scenario, self.execution, self.api, self.credentials)
        refused = [(n, s) for n, s in enumerate(steps, 1) if s.status in (401, 403) and s.status != s.recorded_status]
        if failure and (judged == "inconclusive" or not claim):
            why = failure + "".join(f". Step {number} was sent {step.how}" for number, step in refused[:1])
        elif judged == "inconclusive" and refused:  # The judge knows nothing of typed or withheld credentials.
            why = f"the request got {refused[0][1].status}. It was sent {refused[0][1].how}"
        if not claim:
            return verdict.INCONCLUSIVE, f"{why}."
        label, reason = verdict.of_finding(claim.oracle, judged, why, edited=bool(self.edited))
        same = judged == "reproduces" and drift.verdict == "match" and not verdict.uncompared(recorded, live)
        return label, reason + " The answer is the same as when the bug was found." * same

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
            how = how_sent(replace(step, identity=sender), self.credentials[sender], withheld=self.withheld)
            yield StepResult(step.method, target, sender, status, step.recorded.status if step.recorded else None, how)

    def _prediction(self, saved: Scenario, label: str, *, matches: bool) -> str:
        if matches and label == "drift":
            return "The file records the new answers, so the test will not report this drift, only a further one."
        if matches:
            return "The file records these answers, and the test passes as long as they stay the same."
        judged = self._judged(saved)
        if judged == "reproduces":
            return f"The test fails as long as {'the bug is there' if saved.claim else 'a request crashes the server'}."
        if judged == "inconclusive":
            return "The test fails as inconclusive as long as the server answers as it just did."
        if label == verdict.AVOIDED:
            return "The test passes, even if the bug is still there. To guard the bug, save the unedited request."
        if label == verdict.FIXED:
            return "The test passes, and fails if the bug comes back."
        if saved.claim:
            return "The test passes, because the file is recorded below the base path that you sent it to."
        return "The test passes, because it names no finding and pytest takes none of these answers for a crash."

    def _credential_notes(self) -> Iterator[str]:
        for sender, setting in _CREDENTIAL_SETTINGS.items():
            if self.credentials[sender] and any(step.identity == sender for step in self.scenario.steps):
                yield f"pytest takes {setting}."

    def _caveats(self, left_out: Sequence[str]) -> Iterator[str]:
        claim = self.scenario.claim
        if self.withheld:
            yield "pytest will add the configured credentials that were withheld here."
        if claim and claim.oracle not in ORACLES and "checker" not in claim.check:
            yield f"Only pytest knows your own oracles, so it may be able to judge {claim.oracle!r}."
        if any(sent.response.status in (429, *self.settings.transient) for sent in self.execution.exchanges):
            yield "pytest may retry an answer such as 429 or 503, and so get further than this replay did."
        for name in left_out:
            yield f"The header {name} holds a configured credential, so the file leaves it out."
