"""Whether a replay shows its bug, shows that the bug is mended, or proves nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import restler
from pytest_apifuzz.formats.markers import has_masked_value
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.oracles.model import Observation, Oracle
from pytest_apifuzz.oracles.outages import crashed, is_declined, is_failed_fetch
from pytest_apifuzz.oracles.relations import is_judged_by_relation
from pytest_apifuzz.oracles.verdict import bug_is_there
from pytest_apifuzz.scenario.guards import operation_for
from pytest_apifuzz.scenario.model import Claim, Exchange, Execution, Expr, Scenario, Step
from pytest_apifuzz.scenario.pacing import is_postponed, retry_after
from pytest_apifuzz.settings import ANSWER_ORACLES, ORACLES, OperationSettings, nearest
from pytest_apifuzz.spec.model import Api, base_path
from pytest_apifuzz.wire.credentials import Credentials
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import MASK

Verdict = Literal["fixed", "reproduces", "inconclusive"]
_CONTRACT = ("undocumented-status", "content-type", "response-schema", "response-headers", "response-format")


def judge(
    scenario: Scenario,
    execution: Execution,
    api: Api | None,
    credentials: Mapping[str, Credentials],
    oracles: Sequence[Oracle],
) -> tuple[Verdict, str]:
    """The verdict, and the reason in words."""
    if scenario.claim is None:
        verdict, reason = _judge_capture(scenario, execution, credentials)
    else:
        verdict, reason = _judge_finding(scenario.claim, scenario, execution, api, credentials, oracles)
    for exchange in execution.exchanges if verdict == "fixed" else ():
        if 500 in exchange.statuses and (scenario.claim is None or scenario.claim.oracle == "server-error"):
            return "reproduces", _answered(exchange)
        if any(status in (0, 429) or status >= 500 for status in exchange.statuses):
            return "inconclusive", f"{_answered(exchange)}, which is no mend"
    if verdict == "fixed" and (doubt := _wrong_base(scenario, execution.exchanges)):
        return "inconclusive", doubt
    return verdict, reason


def _wrong_base(scenario: Scenario, exchanges: Sequence[Exchange]) -> str | None:
    """A 404 can be a mend, but below another base path it is what any request gets."""
    if not scenario.base or {exchange.response.status for exchange in exchanges} != {404}:
        return None
    recorded, used = (base_path(base) or "/" for base in (scenario.base, exchanges[-1].request.base))
    if recorded == used or all(step.recorded and step.recorded.status == 404 for step in scenario.steps):
        return None
    return (
        f"{_answered(exchanges[-1])} below the base path {used}, and was recorded below {recorded}; "
        "correct the URL or, if the API has moved, the file"
    )


def _judge_finding(
    claim: Claim,
    scenario: Scenario,
    execution: Execution,
    api: Api | None,
    credentials: Mapping[str, Credentials],
    oracles: Sequence[Oracle],
) -> tuple[Verdict, str]:
    pairs = list(zip(scenario.steps, execution.exchanges, strict=False))
    for number, (step, exchange) in enumerate(pairs[: len(scenario.steps) - 1], 1):
        if number == claim.attempt and _is_turned_down(exchange, credentials):
            continue
        if problem := _silence(exchange) or _refusal(step, exchange, credentials) or _departure(step, exchange):
            return "inconclusive", f"set-up failed: {problem}"
    if claim.oracle == "broken-link" and len(pairs) == len(scenario.steps) - 1 and _lacks_link(scenario, execution):
        return "fixed", f"{_answered(pairs[-1][1])}, and gave no link"
    if execution.stopped or len(pairs) < len(scenario.steps):
        return "inconclusive", execution.stopped or "not every request was sent"

    step, last = pairs[-1]
    status = last.response.status
    if last.response.failure == "unreachable" or (last.response.failure and claim.oracle != "no-response"):
        return "inconclusive", _silence(last) or ""
    if not _refusal_is_the_mend(claim, execution, credentials) and (problem := _refusal(step, last, credentials)):
        return "inconclusive", problem
    if api and _route_is_gone(claim, last, api):
        return "inconclusive", f"the document no longer has {claim.operation}"
    is_there = _is_there(claim, step, execution, api, oracles)
    if is_there:
        return "reproduces", _answered(last)
    if is_there is None:
        return "inconclusive", f"{_answered(last)}; to judge {claim.oracle!r}, a replay needs {_needs(claim, oracles)}"
    mended_fetch = claim.oracle == "server-error" and is_failed_fetch(last.response, last.request)
    # A 403 that asks for no wait at all has been tried again, and stands.
    postponed = is_postponed(last.response) and (status != 403 or retry_after(last.response) != 0)
    if (status >= 500 and not mended_fetch) or postponed:
        return "inconclusive", f"{_answered(last)}, which is no mend"
    if claim.oracle == "cross-user" and last.identity == "other" and not credentials["other"]:
        return "inconclusive", f"{_answered(last)}, and no credentials are configured for 'other'"
    if failed := _unrecorded_failure(claim, pairs[:-1]):
        return "inconclusive", f"set-up failed: {_answered(failed)}; if that is meant, give the step a recorded status"
    return "fixed", _answered(last)


def _is_turned_down(attempt: Exchange, credentials: Mapping[str, Credentials]) -> bool:
    """For its own sake, and not for want of credentials or because the server is busy."""
    status, needs_credentials = attempt.response.status, attempt.identity in ("user", "other")
    is_unknown = (needs_credentials and status == 401) or (attempt.identity == "other" and not credentials["other"])
    return status // 100 == 4 and not is_unknown and not is_postponed(attempt.response)


def _lacks_link(scenario: Scenario, execution: Execution) -> bool:
    link = scenario.steps[-1].target
    return bool(execution.exchanges) and isinstance(link, Expr) and link.source not in execution.variables


def _is_there(
    claim: Claim, step: Step, execution: Execution, api: Api | None, oracles: Sequence[Oracle]
) -> bool | None:
    """None if nothing can tell."""
    last = execution.exchanges[-1]
    if is_judged_by_relation(claim):
        return bug_is_there(claim, execution, api)
    if claim.oracle == restler.ACCEPTED:
        return last.response.ok
    if claim.oracle not in ORACLES and "checker" in claim.check:
        return last.response.status == claim.check.get("status")  # RESTler's own test of a reproduction.
    if claim.oracle not in ANSWER_ORACLES:  # A user's own may have the name of a built-in check.
        return _ask_again(oracles, claim, step, last, api)
    documented = api is not None and claim.operation in api.by_label
    if claim.oracle in _CONTRACT and has_masked_value(claim.check) and not documented:
        return None
    if claim.oracle in _CONTRACT and "status" not in claim.check and not documented:
        # A typed finding that leaves the judging to a document, of which there is none.
        if claim.oracle == "undocumented-status" and step.recorded:
            return last.response.status == step.recorded.status
        return None
    try:
        return bug_is_there(claim, execution, api)
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"finding.check is not what {claim.oracle!r} needs; delete it, and give the document"
        ) from None


def _needs(claim: Claim, oracles: Sequence[Oracle]) -> str:
    known = {*ORACLES, *(oracle.name for oracle in oracles)}
    if claim.oracle not in known:
        return f"an oracle of that name; {nearest(claim.oracle, known)}"
    return "the document" + ", and an oracle that objects to the recorded answer" * (claim.oracle not in ORACLES)


def _unrecorded_failure(claim: Claim, set_up: Sequence[tuple[Step, Exchange]]) -> Exchange | None:
    """A step that has no recording is taken to have succeeded, unless the bug is what a refused one leaves behind."""
    if claim.oracle == "leaked-create" or claim.check.get("checker") == "LeakageRuleChecker":
        return None
    return next((exchange for step, exchange in set_up if not step.recorded and exchange.response.status >= 400), None)


def _ask_again(oracles: Sequence[Oracle], claim: Claim, step: Step, last: Exchange, api: Api | None) -> bool | None:
    """Whether a user's own fault is still there; None if nothing can tell."""
    operation = api.by_label.get(claim.operation) if api else None

    def objects(response: Response | None) -> bool:
        if operation is None or response is None:
            return False
        case = Case(operation, {}, identity=last.identity)
        seen = Observation(case, replace(last, response=response), OperationSettings(), accepted_before=True)
        faults = (fault for oracle in oracles if oracle.name == claim.oracle for fault in oracle(seen))
        return any(claim.field in (None, fault.field) for fault in faults)

    if last.response.status < 500 and objects(last.response):
        return True
    # An oracle's silence counts only if it can see the fault in a replay at all.
    now_refused = step.recorded and step.recorded.ok and last.response.status >= 400
    has_oracle = operation and any(oracle.name == claim.oracle for oracle in oracles)
    return False if objects(step.recorded) or now_refused or (has_oracle and _is_masked(claim, step)) else None


def _is_masked(claim: Claim, step: Step) -> bool:
    """Whether the recording has a marker in place of what the oracle objected to."""
    if step.recorded is None:
        return False
    name = re.findall(r"[\w-]+", claim.field or "body")[-1:]
    if name == ["body"]:
        return MASK in step.recorded.text
    fields = [*leaves(step.recorded.json), *(((header,), value) for header, value in step.recorded.headers)]
    return any(MASK in str(value) and "".join(name).lower() in (str(key).lower() for key in at) for at, value in fields)


def _judge_capture(
    scenario: Scenario, execution: Execution, credentials: Mapping[str, Credentials]
) -> tuple[Verdict, str]:
    """With no finding to go by, the bug is any crash."""
    pairs = list(zip(scenario.steps, execution.exchanges, strict=False))
    for _, exchange in pairs:
        if crashed(exchange.response, None, exchange.request):
            return "reproduces", _answered(exchange)
    for number, (step, exchange) in enumerate(pairs, 1):
        recorded_bug = step.recorded and (step.recorded.status >= 500 or step.recorded.failure)
        is_set_up = number < len(scenario.steps) and not recorded_bug
        problem = _silence(exchange) or _declined(step, exchange) or _refusal(step, exchange, credentials)
        if problem := problem or (_departure(step, exchange) if is_set_up else None):
            return "inconclusive", problem
    if execution.stopped:
        return "inconclusive", execution.stopped
    deliberate = any(exchange.response.status >= 500 for _, exchange in pairs)
    return "fixed", "no request got a 5xx" + " that is a crash" * deliberate


def _answered(exchange: Exchange) -> str:
    answer = exchange.response.status or f"no answer ({exchange.response.note or exchange.response.failure})"
    if exchange.statuses and not exchange.response.failure:
        answer = ", ".join(str(status or "no answer") for status in exchange.statuses) + " at once"
    return f"{exchange.request.method} {Masker().url(exchange.request.path)[:100]} got {answer}"


def _silence(exchange: Exchange) -> str | None:
    return _answered(exchange) if exchange.response.failure else None


def _declined(step: Step, exchange: Exchange) -> str | None:
    status = exchange.response.status
    declined = is_declined(exchange.response) or is_postponed(exchange.response)
    is_new = not (step.recorded and step.recorded.status == status)
    return f"{_answered(exchange)}: the server declined to try" if declined and is_new else None


def _departure(step: Step, exchange: Exchange) -> str | None:
    if step.recorded and step.recorded.status == 304 and exchange.response.ok:
        return None  # A fresh server does not know the browser's copy.
    if step.recorded and step.recorded.status and step.recorded.status // 100 != exchange.response.status // 100:
        return f"{_answered(exchange)}, where {step.recorded.status} was recorded"
    return None


def _refusal(step: Step, exchange: Exchange, credentials: Mapping[str, Credentials]) -> str | None:
    status = exchange.response.status
    if status not in (401, 403) or (step.recorded and step.recorded.status == status):
        return None
    if step.identity == "anonymous":
        return f"{_answered(exchange)}, and it was recorded without credentials"
    if not credentials[step.identity]:
        return f"{_answered(exchange)}, and no credentials are configured for {step.identity!r}"
    return f"{_answered(exchange)}: the credentials were refused"


def _refusal_is_the_mend(claim: Claim, execution: Execution, credentials: Mapping[str, Credentials]) -> bool:
    *earlier, last = execution.exchanges
    if claim.oracle == "auth-ignored" or last.identity == "wrong":
        return True
    # A 403 is about the resource, not the credentials, if they are the second user's or have just worked.
    proven = any(e.identity == last.identity and e.response.ok and e.request.method != "GET" for e in earlier)
    return last.response.status == 403 and (proven or (last.identity == "other" and bool(credentials["other"])))


def _route_is_gone(claim: Claim, last: Exchange, api: Api) -> bool:
    if claim.operation in api.by_label or operation_for(api, last.request.method, last.request.path):
        return False
    if "checker" not in claim.check:
        return True
    # RESTler's logs name no route, and some of its checkers send paths that never were one.
    return last.response.status in (404, 405) and claim.check["checker"] != "InvalidDynamicObjectChecker"
