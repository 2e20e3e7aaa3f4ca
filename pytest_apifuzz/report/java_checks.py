"""The assertions that end a Java test. They fail while the bug is there."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.formats.markers import has_masked_value
from pytest_apifuzz.oracles.relations import Computed, is_judged_by_relation, relation_of
from pytest_apifuzz.oracles.violations import ANY_KEY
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
    if is_judged_by_relation(claim) or claim.oracle == "invalid-accepted":
        yield holds(_Java().negated(relation_of(claim, len(scenario.steps)).ask(_Java())), claim.summary)
    elif claim.oracle in ("valid-refused", "undocumented-status"):
        yield holds(f"{answer}.status != {status}", claim.summary)
    elif claim.oracle not in CRASHES:
        yield f"if ({answer}.status / 100 == {(status or 200) // 100}) {{"
        condition = _condition(claim, answer)
        yield "    " + (holds(condition, claim.summary) if condition else _conformance(claim, answer))
        yield "}"


class _Java:
    """Reads a relation as a Java condition."""

    def status(self, step: int, low: int, high: int) -> str:
        if low == high:
            return f"(step{step}.status == {low})"
        return f"(step{step}.status >= {low} && step{step}.status <= {high})"

    def accepted_copies(self, step: int, at_least: int) -> str:
        raise Unsendable("the Java tests send one request at a time")

    def shown(self, step: int, path: str) -> str:
        return f"found(step{step}.body, {literal(path)})"

    def sent(self, step: int, path: str) -> str:
        return f"found(step{step}.sent, {literal(path)})"

    def constant(self, value: Any) -> str:
        return f'found({literal(json.dumps([value]))}, "$[0]")'

    def equal(self, one: str, other: str) -> str:
        return f"same({one}, {other})"

    def contains(self, step: int, value: str) -> str:
        return f"holds({self.shown(step, '$..*')}, {value})"

    def computed(self, relation: Computed) -> str:
        raise Unsendable("the Java tests neither compare the items of lists nor search answers for leaks")

    def all_of(self, parts: Iterable[str]) -> str:
        return "(" + "\n        && ".join(dict.fromkeys(parts)) + ")"

    def any_of(self, parts: Iterable[str]) -> str:
        return f"({' || '.join(parts)})"

    def negated(self, part: str) -> str:
        return f"!{part}"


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
