"""What one run leaves for the next: for each operation, its recipes and the cases that reached new code.

A file that is missing, damaged or about another version of an operation is passed over. That costs only time.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import fields_of
from pytest_apifuzz.knowledge.leads import Earlier, Leads
from pytest_apifuzz.model.case import Case, Exact, Verbatim, leaves
from pytest_apifuzz.model.refs import Ref, Selector, ancestry
from pytest_apifuzz.scenario.model import Configured, Made, Unique
from pytest_apifuzz.spec.model import Api, Operation

CACHE_FOLDER, _FORMAT = "cache", 1
_MOST_CASES = 60
_KINDS = {kind.__name__: kind for kind in (Ref, Selector, Unique, Configured, Made, Exact, Verbatim)}


class Cache:
    def __init__(self, api: Api, folder: Path) -> None:
        self._api, self._folder = api, folder
        self._version = cache(_version_of)

    def leads(self, operations: Iterable[Operation]) -> Leads:
        leads = Leads()
        for operation in operations if self._folder.is_dir() else ():
            with suppress(OSError, ValueError, LookupError, TypeError, DocumentDefect):
                # The steps say which keys are the run's own, so a file is trusted only as it was written.
                digest, _, text = self._path(operation).read_text(encoding="ascii").partition("\n")
                if digest == _digest(text) and (stored := json.loads(text))["format"] == _FORMAT:
                    steps: list[Case] = []
                    for step in stored["steps"]:
                        steps.append(self._case(step, steps))
                    leads.earlier[operation] = Earlier([steps[at] for at in stored["cases"]], {*stored["functions"]})
                    leads.learned.update(stored["learned"])
        return leads

    def files(self, leads: Leads, holds_secret: Callable[[str], bool]) -> Iterator[tuple[Path, str]]:
        for operation, functions in leads.functions.items():
            cases = [*dict.fromkeys([*leads.branches[operation], *leads.limits[operation], *leads.steps[operation]])][
                :_MOST_CASES
            ]
            cases = [
                case for case in cases if not any(holds_secret(_literals(step)) for step in (case, *ancestry(case)))
            ]
            # Whether a hidden value is the run's own is known only from the look that found it.
            cases = [case for case in cases if not any(step.watched for step in (case, *ancestry(case)))]
            steps = [*dict.fromkeys(step for case in cases for step in (*ancestry(case), case))]
            numbers = {step: number for number, step in enumerate(steps)}
            parts = (part for step in steps for at, leaf in leaves(step.values) for part in (*at[1:], leaf))
            with suppress(TypeError, DocumentDefect):
                stored = {
                    "format": _FORMAT,
                    "steps": [self._written(step, numbers) for step in steps],
                    "cases": [numbers[case] for case in cases],
                    "functions": sorted(functions),
                    "learned": sorted({str(part) for part in parts if type(part) in (str, int)} & leads.learned),
                }
                text = json.dumps(stored)
                yield self._path(operation), f"{_digest(text)}\n{text}"

    def _path(self, operation: Operation) -> Path:
        return self._folder / _digest(operation.label)

    def _written(self, step: Case, numbers: dict[Case, int]) -> dict[str, Any]:
        def written(value: Any) -> Any:
            if isinstance(value, Case | bytes):
                return (
                    {"step": numbers[value]} if isinstance(value, Case) else {"bytes": base64.b64encode(value).decode()}
                )
            if is_dataclass(value):
                return {type(value).__name__: [written(getattr(value, field.name)) for field in fields(value)]}
            if isinstance(value, dict):
                return {"dict": [[key, written(entry)] for key, entry in value.items()]}
            return {type(value).__name__: [*map(written, value)]} if isinstance(value, list | tuple) else value

        operation, bodies = step.operation, step.operation.inputs.bodies
        body = next((at for at, one in enumerate(bodies) if step.content and one.schema is step.content.schema), None)
        rest = written((dict(step.values), step.after, step.identity))
        return {"operation": operation.label, "version": self._version(operation), "body": body, "rest": rest}

    def _case(self, stored: dict[str, Any], steps: list[Case]) -> Case:
        def read(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            ((kind, content),) = value.items()
            if kind in ("step", "bytes"):
                return steps[content] if kind == "step" else base64.b64decode(content)
            if kind == "dict":
                return {key: read(entry) for key, entry in content}
            parts = [*map(read, content)]
            return parts if kind == "list" else tuple(parts) if kind == "tuple" else _KINDS[kind](*parts)

        operation = self._api.by_label[stored["operation"]]
        if stored["version"] != self._version(operation):
            raise LookupError("the operation has changed")
        values, after, identity = read(stored["rest"])
        unnamed = operation.inputs.any_json if "body" in values else None
        content = unnamed if stored["body"] is None else operation.inputs.bodies[stored["body"]]
        return Case(operation, values, content, after, identity)


def _literals(step: Case) -> str:
    return repr([(at, leaf) for at, leaf in leaves(step.values) if not isinstance(leaf, Ref)])


def _version_of(operation: Operation) -> str:
    inputs = [(field.pointer, field.required, field.schema.main.flat) for field in fields_of(Case(operation, {}))]
    return _digest(json.dumps([inputs, sorted(operation.answers)], default=lambda _: None, skipkeys=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
