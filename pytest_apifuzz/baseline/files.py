"""A recording as a file (`*.baseline.yaml`), and the folder that has one for each operation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from pytest_apifuzz.baseline.model import RecordedScenario, RecordedStep, Recording, Trait
from pytest_apifuzz.baseline.patches import patch, patched
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import layout, native
from pytest_apifuzz.formats.native import OneLine
from pytest_apifuzz.scenario.templates import map_json, parse_text, write_text

FORMAT = 1
OTHER_FORMAT = f"this version of pytest-apifuzz reads baseline format {FORMAT}"
_HEAD = "# Recorded by pytest-apifuzz. To update this file, run pytest with --apifuzz-record.\n"


def dump(recording: Recording) -> str:
    variables: dict[str, Any] = {}
    usual: dict[str, Any] = {}

    def written(one: RecordedStep, scenario: RecordedScenario) -> dict[str, Any]:
        needed = {name: scenario.variables[name] for name in one.needs if name in scenario.variables}
        own = {name: value for name, value in needed.items() if variables.setdefault(name, value) != value}
        answer = _in_order(one.answer)
        answer = answer and patch(usual.setdefault(_kind(one), answer), answer)
        undo = [native.written_step(step) for step in one.undo]
        entries = native.written_step(one.step) | native.given(
            operation=one.operation != _usual_operation(one, recording.operation) and one.operation,
            vars={name: native.written_variable(value) for name, value in own.items()},
            traits=" ".join(one.traits),
            undo=undo[0]["request"] if [[*step] for step in undo] == [["request"]] else undo,
            status=one.status,
            answer=answer,
        )
        return {key: OneLine(value) if isinstance(value, dict) else value for key, value in entries.items()}

    groups = []
    for _, alike in groupby(recording.scenarios, lambda one: one.setup_keys):
        scenarios = list(alike)
        setup = [written(one, scenarios[0]) for one in _shared_setup(scenarios)]
        steps = {scenario.name: [written(one, scenario) for one in scenario.steps] for scenario in scenarios}
        groups.append(native.given(setup=setup, scenarios=steps))
    document = {"baseline": FORMAT, "operation": recording.operation} | native.given(
        base=recording.base_path,
        inputs=recording.fields,
        vars={name: native.written_variable(value) for name, value in sorted(variables.items())},
        answers=dict(sorted(usual.items())),
        groups=groups,
    )
    return _HEAD + native.to_yaml(document)


def _request(one: RecordedStep) -> str:
    return f"{one.step.method} {write_text(one.step.target)}"


def _kind(one: RecordedStep) -> str:
    return f"{one.operation} {one.status}"


def _in_order(answer: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(answer, sort_keys=True)))


def _shared_setup(scenarios: Sequence[RecordedScenario]) -> Iterator[RecordedStep]:
    """It saves all that any of them needs."""
    for column in zip(*(scenario.setup for scenario in scenarios), strict=True):
        saves = dict(sorted({name: save for one in column for name, save in one.step.save.items()}.items()))
        traits = tuple(sorted({trait for one in column for trait in one.traits}))
        yield replace(column[0], step=replace(column[0].step, save=saves), traits=traits)


def _answer(answer: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` for a placeholder that is not closed, and for what only a typing error can put there."""
    map_json(answer, parse_text)
    kinds = {
        "type": str,
        "text": str,
        "borrowed": str,
        "headers": dict,
        "ignore": list,
        "mistyped": list,
        "ordered": bool,
        "json": object,
    }
    for key, value in answer.items():
        if "{{" not in key and value != "{{ absent }}" and not isinstance(value, kinds.get(key, ())):
            raise ValueError(f"an answer cannot have this {key!r}; it may have {', '.join(kinds)}")
    return answer


_Answer = Annotated[dict[str, JsonValue], AfterValidator(_answer)]


class _Step(layout.StepTable):
    operation: str | None = None
    vars: dict[str, layout.VariableTable] = Field(default_factory=dict)
    traits: Annotated[list[Trait], BeforeValidator(lambda text: str(text).split())] = Field(default_factory=list)
    undo: Annotated[
        list[layout.StepTable], BeforeValidator(lambda undo: [{"request": undo}] if type(undo) is str else undo)
    ] = Field(default_factory=list)
    status: Annotated[int, Field(ge=100, le=999)]
    answer: _Answer = Field(default_factory=dict)


class _Group(layout.Table):
    setup: list[_Step] = Field(default_factory=list)
    scenarios: dict[str, Annotated[list[_Step], Field(min_length=1)]]


class _File(layout.Table):
    baseline: int
    operation: str
    base: str = ""
    inputs: list[str] = Field(default_factory=list)
    vars: dict[str, layout.VariableTable] = Field(default_factory=dict)
    answers: dict[str, _Answer] = Field(default_factory=dict)
    groups: list[_Group]

    def recording(self) -> Recording:
        scenarios, common = [], {name: variable.variable() for name, variable in self.vars.items()}
        for group in self.groups:
            setup = tuple(self._step(one, is_setup=True) for one in group.setup)
            for name, written in group.scenarios.items():
                steps = tuple(self._step(one, is_setup=False) for one in written)
                own = {key: value.variable() for one in (*group.setup, *written) for key, value in one.vars.items()}
                saved = {key for one in (*setup, *steps) for key in one.step.save}
                needed = {key for one in (*setup, *steps) for key in one.needs} - saved
                variables = {key: value for key, value in (common | own).items() if key in needed}
                scenarios.append(RecordedScenario(name, variables, setup, steps))
        return Recording(self.operation, tuple(scenarios), tuple(self.inputs), self.base)

    def _step(self, written: _Step, *, is_setup: bool) -> RecordedStep:
        undo = tuple(step.step(generated=True) for step in written.undo)
        one = RecordedStep("", written.step(generated=True), written.status, {}, undo, tuple(written.traits))
        one = replace(one, operation=written.operation or _usual_operation(one, self.operation))
        return one if is_setup else replace(one, answer=patched(self.answers.get(_kind(one), {}), written.answer))


def _usual_operation(one: RecordedStep, of_the_file: str) -> str:
    """That of a step which names none."""
    method, _, path = of_the_file.partition(" ")
    pattern = re.sub(r"\\\{.*?\\\}", ".*", re.escape(path))
    request = _request(one)
    return of_the_file if re.fullmatch(rf"{re.escape(method)} {pattern}(\?.*)?", request) else request


def load(path: Path) -> Recording:
    """Raises `UsageError`."""

    def convert(data: Any) -> Recording:
        if not isinstance(data, dict) or "baseline" not in data:
            raise layout.Mistake((), f'a baseline file starts with "baseline: {FORMAT}"')
        if data["baseline"] != FORMAT:
            raise layout.Mistake(("baseline",), f"{OTHER_FORMAT}, not {data['baseline']!r}")
        return layout.validated(_File, data).recording()

    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if re.search(rb"(?m)^<{7} ", content):
        raise UsageError(f"{path} has a merge conflict; record it again with --apifuzz-record")
    return native.from_yaml(content, str(path), convert)
