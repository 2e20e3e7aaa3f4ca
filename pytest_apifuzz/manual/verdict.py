"""The one word that a replay leads with, and the reason for it. A finding is judged as pytest judges it."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.replay.drift import Drift
from pytest_apifuzz.replay.verdicts import Verdict, judge
from pytest_apifuzz.scenario.model import Execution, Scenario
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.credentials import Credentials
from pytest_apifuzz.wire.messages import Response

STILL_THERE, FIXED, AVOIDED, INCONCLUSIVE = "still there", "fixed", "fixed or avoided", "inconclusive"
_PREMISES = {
    "invalid-accepted": "the request is still invalid",
    "valid-refused": "the request is still valid",
    "auth-ignored": "the request still has no valid credentials",
    "cross-user": "the sender still has no right to the resource",
    **dict.fromkeys(
        ("use-after-delete", "leaked-create", "wrong-parent"), "the request still asks for the same resource"
    ),
}
"""What an oracle takes for granted when it sees only the answers, and what an edit may therefore have changed."""


def judged(
    scenario: Scenario, execution: Execution, api: Api | None, credentials: Mapping[str, Credentials]
) -> tuple[Verdict, str]:
    """What pytest makes of these answers."""
    try:
        return judge(scenario, execution, api, credentials, ())
    except UsageError as error:
        return "inconclusive", str(error)


def of_finding(oracle: str, verdict: Verdict, reason: str, *, edited: bool) -> tuple[str, str]:
    if verdict == "inconclusive":
        return INCONCLUSIVE, f"{reason}. So this does not show whether the bug is there."
    if verdict == "fixed" and edited:
        doubt = "The edited request does not show the bug. Send it unedited to learn whether the bug is fixed."
        return AVOIDED, f"{reason}. {doubt}"
    if verdict == "fixed":
        return FIXED, f"{reason}."
    if edited and oracle in _PREMISES:
        return STILL_THERE, f"{reason}. After your edit, this is the bug only if {_PREMISES[oracle]}."
    return STILL_THERE, f"{reason}."


def of_comparison(drift: Drift, recorded: Response | None, live: Response) -> tuple[str, str]:
    """For a request that names no bug. Only an answer that was compared whole can match."""
    if live.failure:
        return "transport-error", "No answer came."
    if drift.verdict == "drift":
        return "drift", "The answer differs from the original."
    if live.status >= 500:
        return "server error", f"The server answered {live.status}{', as in the original' if recorded else ''}."
    if recorded is None:
        return "not compared", "There is no original answer to compare this one with."
    if gap := uncompared(recorded, live):
        return "partly compared", f"The status is the same. {gap}"
    return "match", "The answer is the same as the original, apart from what may differ."


def uncompared(recorded: Response | None, live: Response) -> str | None:
    """Why finding no difference does not show that the two are the same."""
    if recorded is None or (live.body and not (recorded.headers or recorded.body)):
        return "The original holds nothing else to compare."
    if recorded.truncated or live.truncated:
        which = "the original" if recorded.truncated else "this one"
        return f"The bodies were not compared, because {which} is not whole."
    return None


def set_up_failure(scenario: Scenario, execution: Execution) -> str | None:
    """Why the last step was not sent, or was sent into another state than the one that it needs."""
    for number, (step, exchange) in enumerate(zip(scenario.steps[:-1], execution.exchanges, strict=False), 1):
        live, expected = exchange.response, step.recorded.status if step.recorded else 0
        if live.failure:
            return f"set-up failed: earlier step {number} got no answer ({live.note or live.failure})"
        if scenario.claim and scenario.claim.attempt == number and live.status // 100 == 4:
            continue
        if expected and expected // 100 != live.status // 100:
            return f"set-up failed: earlier step {number} got {live.status}, not {expected}"
        # Without a recording, a finding's oracle decides: some bugs are what a refused step leaves behind.
        if not expected and not scenario.claim and live.status >= 400:
            return f"set-up failed: earlier step {number} got {live.status}"
    return execution.stopped and f"set-up did not finish: {execution.stopped}"
