"""Differences in words. Those with one cause get the same words, in whichever scenario they show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_apifuzz.baseline import SMALLEST
from pytest_apifuzz.baseline.comparing import ABOUT_DATA, Difference
from pytest_apifuzz.baseline.model import NEXT_YEAR, USERS, RecordedStep
from pytest_apifuzz.baseline.placeholders import filled, type_name
from pytest_apifuzz.baseline.runs import ScenarioRun
from pytest_apifuzz.lexicon.secret_names import MASK
from pytest_apifuzz.model.case import ABSENT, dig, put, spell
from pytest_apifuzz.scenario.model import Scenario
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.redaction import Redactor

_TYPES = {"number": "a number", "boolean": "a boolean", "list": "a list", "object": "an object"}
_PLACEHOLDERS = {"<number of items>": "the number of items", "<as in the whole list>": "what a long page says"}
_CLAUSE = re.compile('"|the (body|resource|numbers|list)|each |another ')
"""The names of the scenarios that can follow "when"."""
_LONGEST_VALUE = 50


@dataclass(frozen=True)
class Change:
    cause: str
    """Equal for the changes that are reported as one."""
    title: str
    is_breaking: bool
    run: ScenarioRun
    differences: Sequence[Difference]
    """All those of one step."""
    part_of: str = ""
    """The cause of a wider change, which explains this one too."""

    @property
    def number(self) -> int:
        return self.differences[0].number

    @property
    def step(self) -> RecordedStep:
        return self.run.scenario.all_steps[self.number]

    def repeats(self, other: Change) -> bool:
        """A scenario of a check has no name for its request, so a named one tells the same turn better."""
        turns = ((one.step.operation, one.differences[0].before, one.differences[0].after) for one in (self, other))
        is_unnamed = self.run.scenario.is_of_a_check and self.differences[0].kind == "status"
        return is_unnamed and next(turns) == next(turns)

    @property
    def before(self) -> Response:
        """The recorded answer. Where that allows any id or time, it has today's."""
        step, live = self.step, self.run.exchanges[self.number].response
        media_type = step.answer.get("type", live.media_type)
        headers = {name.lower(): text for name, text in live.headers if name.lower() != "content-length"}
        body: Any = live.json
        if step.status != live.status or live.json is None:
            body = filled(step.answer.get("json", step.answer.get("text", "")), self.run.variables)
        for one in sorted(self.differences, key=lambda one: str(one.at), reverse=True):
            if one.kind == "header":
                headers[str(one.at[0])] = str(one.before)
            elif step.status == live.status and live.json is not None and one.kind != "media type":
                body = put(body, one.at, one.before)
        is_text = isinstance(body, str) and "json" not in step.answer
        content = body if is_text else json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        headers |= {"content-type": media_type} if media_type != live.media_type else {}
        return Response(step.status, tuple(headers.items()), content.encode(errors="replace"))

    def scenario(self) -> Scenario:
        """For a replay file, in which the step that has changed has the recorded answer."""
        run = self.run
        answers = [*(seen.response for seen in run.exchanges[: self.number]), self.before]
        steps = (
            replace(one.step, recorded=answer) for one, answer in zip(run.scenario.all_steps, answers, strict=False)
        )
        variables = {**run.scenario.variables, NEXT_YEAR: run.variables[NEXT_YEAR]}
        return Scenario(tuple(steps), variables, run.exchanges[0].request.base, from_run=True)


def changes_of(run: ScenarioRun, found: Sequence[Difference], redactor: Redactor) -> Iterator[Change]:
    """What follows a request with another status is a mere consequence."""
    last = min((one.number for one in found if _turns(one)), default=len(run.exchanges))
    for number in sorted({one.number for one in found if one.number <= last}):
        step, own = run.scenario.all_steps[number], [one for one in found if one.number == number]
        for one in _renames(own):
            part_of = f"{step.operation} fails with {one.after}" if one.kind == "status" else ""
            cause, title = _of_status(run, one, part_of) if one.kind == "status" else _of_content(run, one, redactor)
            # A refusal that newly names an input has a new complaint about it.
            is_additive = one.kind == "new" and not (step.status >= 400 and one.at[-1] in step.input_names)
            yield Change(cause, title, not is_additive, run, own, part_of * (part_of != cause))


def _turns(one: Difference) -> bool:
    return one.kind == "status" and (one.before < 400) != (0 < one.after < 400)


def _renames(found: Sequence[Difference]) -> list[Difference]:
    """One field that is gone, beside a new one of the same type, is one change."""
    gone, new = ([one for one in found if one.kind == kind] for kind in ("gone", "new"))
    if len({spell(one.at) for one in gone}) == len({spell(one.at) for one in new}) == 1:
        is_alike = gone[0].before == new[0].after or str(gone[0].before).startswith("<any")
        if is_alike and gone[0].at[:-1] == new[0].at[:-1]:
            return [replace(gone[0], after=new[0].at[-1]), *(one for one in found if one.kind not in ("gone", "new"))]
    return list(found)


def _of_status(run: ScenarioRun, one: Difference, failure: str) -> tuple[str, str]:
    scenario, step = run.scenario, run.scenario.all_steps[one.number]
    label, now = step.operation, f"{one.after or 'nothing'}, not {one.before}"
    first, user = len(scenario.setup), USERS.get(step.step.identity)
    if not _turns(one) and 0 < one.after < 500:
        return f"{one.before} became {one.after}", f"{label} now answers {now}"
    if user and 0 < one.after < 500:
        can = "can now" if one.after < 400 else "can no longer"
        title = f"{user} {can} {'send' if step.writes else 'read'} {label}"
    elif one.before < 400 and one.number < first:
        return failure, f"{label} now refuses a request that other scenarios need: it answers {now}"
    elif one.before < 400 and one.number == first and scenario.name == SMALLEST:
        return failure, f"{label} no longer succeeds: it answers {now}"
    elif one.number > first:
        write = next((s for s in reversed(scenario.all_steps[: one.number]) if s.writes), scenario.steps[0])
        title = f"after {write.operation}, {label} now answers {now}"
    else:
        verb = "accepts" if 0 < one.after < 400 else "refuses" if 0 < one.after < 500 else "crashes on"
        if scenario.is_of_a_check:
            title = f"{label} now {verb} a request: it answers {now}"
        elif _CLAUSE.match(scenario.name):
            title = f"{label} now {verb} a request in which {scenario.name}"
        elif scenario.name.startswith("after "):
            title = f"{scenario.name}, {label} now answers {now}"
        else:
            title = f"{label} now {verb} this: {scenario.name}"
    return title, title


def _circumstance(run: ScenarioRun, one: Difference) -> str:
    """What a read's other values or items may follow from: the write before it, or its own inputs."""
    scenario, step = run.scenario, run.scenario.all_steps[one.number]
    writes = [earlier for earlier in scenario.all_steps[len(scenario.setup) : one.number] if earlier.writes]
    if step.writes or one.kind not in ABOUT_DATA:
        return ""
    if writes:
        return f"after {writes[-1].operation}, "
    if _CLAUSE.match(scenario.name):
        return f"when {scenario.name}, "
    if "inner-page" in step.traits:
        return "on a small page, "
    return f"with {', '.join(f'`{name}`' for name in dict.fromkeys(step.input_names))}, " if step.input_names else ""


def _of_content(run: ScenarioRun, one: Difference, redactor: Redactor) -> tuple[str, str]:
    step = run.scenario.all_steps[one.number]
    names = [key for key in one.at if isinstance(key, str)]
    name = f"`{names[-1]}`" if names else "the answer"
    before, after = (_shown(value, "".join(names[-1:]), redactor) for value in (one.before, one.after))
    if one.kind == "gone":
        cause = text = f"{name} is gone" if one.after is ABSENT else f"{name} is now called `{one.after}`"
    elif one.kind == "new":
        cause = text = f"{name} is new"
    elif one.kind == "type":
        kind = type_name(one.after)
        cause = text = f"{name} is now {_TYPES.get(kind, kind)}"
    elif one.kind == "media type":
        cause = text = f"the answer is now {one.after or 'without a media type'}, not {one.before or 'without one'}"
    elif one.kind == "header":
        cause, text = f"header {name}", f"the header {name} is " + (f"now {after}, not {before}" if after else "gone")
    elif one.kind == "value":
        cause, text = f"{name} differs in {step.status // 100}xx", f"{name} is now {after}, not {before}"
    else:
        text = {
            "lacks item": "lacks an item that it had",
            "more items": "has an item that it did not have",
            "order": "has other items, or another order",
        }[one.kind]
        text = f"{name if names else 'the list'} {text}"
        cause = f"{step.operation} {text}" if step.status < 400 else text
    user = USERS.get(step.step.identity)
    refusal = f"in its {step.status} answer, " * (step.status >= 400)
    return cause, f"{step.operation}: {f'for {user}, ' if user else ''}{refusal or _circumstance(run, one)}{text}"


def _shown(value: Any, name: str, redactor: Redactor) -> str:
    """Masked under its name, and before it is cut: half a secret would not be recognised."""
    if value is ABSENT:
        return ""
    member = Response(200, (("Content-Type", "application/json"),), json.dumps({name: value}).encode())
    value = dig(redactor.response(member).json, (name,))
    text = _PLACEHOLDERS.get(value, value if value.startswith("<any ") else "") if isinstance(value, str) else ""
    text = text or json.dumps(value, ensure_ascii=False, default=lambda _: MASK)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
