"""A scenario as a JUnit 5 class that stands alone, for REST Assured or OkHttp."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.report.java_checks import final_checks
from pytest_apifuzz.report.java_syntax import identifier, literal
from pytest_apifuzz.report.templating import templates
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Configured, Expr, Save, Scenario, Step, Unique
from pytest_apifuzz.scenario.templates import expressions, parts_of
from pytest_apifuzz.wire.messages import Request, is_json

Flavor = Literal["restassured", "okhttp"]

# The runner's own `fill` encodes each request, with a number like this one for each variable. The numbers are
# then cut out again, so the Java sends the same bytes without a second encoder.
_STAND_IN = 7391820465 * 10**8
_STAND_INS = re.compile(r"(7391820465\d{8})")


def class_name(name: str) -> str:
    words = "".join(word.capitalize() for word in re.findall("[A-Za-z0-9]+", name.removesuffix(".replay.yaml")))
    return f"{words if words[:1].isalpha() else 'Scenario' + words}Test"


def render(scenario: Scenario, flavor: Flavor, name: str) -> str:
    """Raises `Unsendable` for a scenario that this client cannot send."""
    scenario.require_plain_steps("a Java test")
    saved = [variable for step in scenario.steps for variable in step.save]
    source = _Source(flavor, list(dict.fromkeys([*scenario.variables, *saved])))
    lines = [f"Object {source.names[key]} = {_initial(value)};" for key, value in scenario.variables.items()]
    lines += [f"Object {source.names[key]};" for key in dict.fromkeys(saved) if key not in scenario.variables]
    for number, step in enumerate(scenario.steps, 1):
        # Its status says whether the bug is there, so it is no set-up.
        step = replace(step, recorded=None) if scenario.claim and number == scenario.claim.attempt else step
        lines += ["", *source.statements(step, f"step{number}", last=number == len(scenario.steps))]
    claim = scenario.claim
    lines += final_checks(scenario)
    title = f"{claim.operation}: {claim.summary}" if claim else name
    body = "\n".join(lines).strip("\n")
    return (
        templates()
        .get_template("Test.java")
        .render(
            flavor=flavor,
            name=class_name(name),
            title=literal(title[:300]),
            body=body,
            uses=set(re.findall(r"(\w+)\(", re.sub(r'"(?:[^"\\]|\\.)*+"', "", body))),
        )
    )


def _initial(value: Any) -> str:
    match value:
        case Configured(name):
            return f"configured({literal('APIFUZZ_VALUE_' + re.sub('[^A-Z0-9]', '_', name.upper()))})"
        case Unique(kind="uuid"):
            return "UUID.randomUUID().toString()"
        case Unique(kind="integer"):
            return f'new java.math.BigInteger(unique("1-9", 1) + unique("0-9", {value.length - 1}))'
        case Unique():
            drawn = f"unique({literal(value.alphabet)}, {value.length})"
            return " + ".join(part for part in (literal(value.prefix), drawn, literal(value.suffix)) if part != '""')
    return f"parse({literal(json.dumps(value))})"


class _Source:
    def __init__(self, flavor: Flavor, variables: list[str]) -> None:
        self._flavor = flavor
        self._stand_ins = {name: _STAND_IN + index for index, name in enumerate(variables)}
        self.names: dict[str, str] = {}
        for variable in variables:
            self.names[variable] = identifier(variable, taken=self.names.values())
        self._by_stand_in = {str(number): self.names[name] for name, number in self._stand_ins.items()}

    def statements(self, step: Step, answer: str, *, last: bool) -> Iterator[str]:
        request = self._request(step)
        target = self._spliced(request.target, lambda before: "url" if before else "belowBase")
        headers = [f"{literal(name)}, {self._spliced(value, lambda before: 'text')}" for name, value in request.headers]
        arguments = [f"{literal(step.identity)}, {literal(request.method)}, {target}", self._body(request), *headers]
        call = f"Answer {answer} = send({', '.join(arguments)});"
        yield call if len(call) <= 112 else f"Answer {answer} = send(" + ",\n        ".join(arguments) + ");"
        if last:
            return
        if step.recorded:
            yield f"prepared({answer}, {step.recorded.status});"
        if step.wait:
            yield f"{answer} = settled({literal(step.identity)}, {answer}, {round(step.wait * 1000)});"
        for variable, save in step.save.items():
            yield f"{self.names[variable]} = {self._saved(save, answer)};"
        if step.delay:
            yield f"Thread.sleep({round(step.delay * 1000)});"

    def _request(self, step: Step) -> Request:
        for expression in expressions(step):
            if expression.source not in self._stand_ins:
                raise Unsendable(f"Java tests take plain variables, and {{{{ {expression.source} }}}} is none")
        request = fill(step, self._stand_ins, "")
        if self._flavor == "okhttp" and request.body and request.method in ("GET", "HEAD"):
            raise Unsendable(f"OkHttp cannot send a body with {request.method}")
        if self._flavor == "restassured" and request.body and not request.media_type:
            raise Unsendable("REST Assured cannot send a body without a Content-Type")
        if not all(value.isascii() for _, value in request.headers):
            raise Unsendable("Java's HTTP clients do not send a header outside ASCII byte for byte")
        return request

    def _body(self, request: Request) -> str:
        def escape(before: str) -> str:
            if is_json(request.media_type):
                return "inJson" if re.sub(r"\\.", "", before).count('"') % 2 else "json"
            return "url" if "urlencoded" in request.media_type else "xml" if "xml" in request.media_type else "text"

        if not request.body:
            return "null"
        if request.text.encode() == request.body:
            return f"utf8({self._spliced(request.text, escape)})"
        return f"bytes({self._spliced(request.body.decode('latin-1'), lambda before: 'asBytes')})"

    def _spliced(self, text: str, escape: Callable[[str], str]) -> str:
        """A Java expression for the text, with its variables. `escape` names the helper for what precedes one."""
        pieces, before = [], ""
        for piece in filter(None, _STAND_INS.split(text)):
            variable = self._by_stand_in.get(piece)
            pieces.append(f"{escape(before)}({variable})" if variable else literal(piece))
            before += piece
        return " + ".join(pieces) or '""'

    def _saved(self, save: Save, answer: str) -> str:
        if save.json is not None:
            path = "".join(
                str(self._stand_ins[part.source]) if isinstance(part, Expr) else part for part in parts_of(save.json)
            )
            # Jayway's JsonPath is older than RFC 9535, and wants a filter in parentheses.
            path = re.sub(r"\[\?(?!\()((?:\[[^\]]*\]|[^\]])*)\]", r"[?(\1)]", path)
            return f"at({answer}, {self._spliced(path, lambda before: 'json')})"
        source = f"{answer}.header({literal(save.header)})" if save.header else f"{answer}.body"
        return f"group({source}, {literal(save.regex or '(?s)(.*)')})"
