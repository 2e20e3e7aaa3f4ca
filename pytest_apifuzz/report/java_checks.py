"""The assertions that end a Java test. They fail while the bug is there."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.oracles.state import STATE_ORACLES
from pytest_apifuzz.oracles.violations import ANY_KEY
from pytest_apifuzz.replay.markers import has_masked_value
from pytest_apifuzz.report.java_syntax import literal
from pytest_apifuzz.scenario.model import Claim, Scenario
from pytest_apifuzz.settings import CRASHES


def final_checks(scenario: Scenario) -> Iterator[str]:
    last, claim = scenario.steps[-1], scenario.claim
    answer = f"step{len(scenario.steps)}"
    status = last.recorded.status if last.recorded else None

    def holds(condition: str, complaint: str) -> str:
        return f"assertTrue({condition}, {literal(complaint + ': ')} + {answer});"

    if claim is None:
        expected = f"{answer}.status / 100 == {status // 100}" if status else f"{answer}.status < 500"
        yield holds(expected, f"it once gave {status}" if status else "the server failed")
        return
    if last.identity in ("user", "other") and status != 401:
        yield holds(f"{answer}.status != 401", "inconclusive, because the credentials are refused")
    yield holds(f"{answer}.status < 500", "the server failed")
    if claim.oracle in (*STATE_ORACLES, "invalid-accepted"):
        yield holds("!(" + "\n        && ".join(_signs(claim.check, len(scenario.steps))) + ")", claim.summary)
    elif claim.oracle in ("valid-refused", "undocumented-status"):
        yield holds(f"{answer}.status != {status}", claim.summary)
    elif claim.oracle not in CRASHES:
        yield f"if ({answer}.status / 100 == {(status or 200) // 100}) {{"
        condition = _condition(claim, answer)
        yield "    " + (holds(condition, claim.summary) if condition else _conformance(claim, answer))
        yield "}"


def _signs(check: Mapping[str, Any], steps: int) -> Iterator[str]:
    """What `oracles.state.holds` tests."""
    last = f"step{steps}"
    yield f"{last}.status / 100 == 2"
    yield from (f"step{number}.status != 202" for number in check.get("accepted", ()))
    for shown in check.get("shows", ()):
        yield f"same(found(step{shown['step']}.body, {literal(shown['at'])}), {_value(shown['value'])})"
    if same := check.get("same"):
        path = literal(same.get("at") or "$")
        yield f"same(found(step{same['step']}.body, {path}), found({last}.body, {path}))"
        if "unlike" in same:
            yield f"!same(found({last}.body, {path}), {_value(same['unlike'])})"
    if leak := check.get("leaks"):
        sent = f"found(step{leak['step']}.sent, {literal(leak['at'])})"
        pages = range(steps - leak.get("pages", 1) + 1, steps + 1)
        held = (f'found(step{n}.body, "$..*") instanceof List<?> all{n} && all{n}.contains({sent})' for n in pages)
        yield f"({' || '.join(held)})"


def _value(value: Any) -> str:
    return f'found({literal(json.dumps([value]))}, "$[0]")'


def _condition(claim: Claim, answer: str) -> str | None:
    check = claim.check
    if claim.oracle == "content-type" and "documented" in check:
        types = "|".join(".*".join(map(re.escape, name.split("*"))) for name in check["documented"])
        return f'String.valueOf({answer}.header("Content-Type")).matches({literal(f"(?i)({types}) *(;.*)?")})'
    if claim.oracle == "response-headers" and "header" in check:
        if has_masked_value(check):
            raise Unsendable("the header's value is a secret, so the test cannot hold it")
        wrong = literal(check["value"]) if "value" in check else "null"
        return f"!Objects.equals({answer}.header({literal(check['header'])}), {wrong})"
    return None


def _conformance(claim: Claim, answer: str) -> str:
    if claim.oracle != "response-schema":
        raise Unsendable(f"there is no Java assertion for the oracle {claim.oracle}")
    if "described" in claim.check:
        raise Unsendable("the Java tests check only JSON bodies, and no formats")
    schema = dict(claim.check.get("schema", {"type": ["object", "array", "string", "number", "boolean", "null"]}))
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return f"conforms({answer}, {literal(json.dumps(_beneath(claim.check.get('at', ()), schema) | definitions))});"


def _beneath(places: Sequence[str | int], schema: dict[str, Any]) -> dict[str, Any]:
    """A schema for the whole body that applies this one at a folded pointer."""
    for key in reversed(places):
        keyword = "items" if isinstance(key, int) else "additionalProperties" if key == ANY_KEY else None
        schema = {keyword: schema} if keyword else {"properties": {key: schema}}
    return schema
