"""What was sent and what succeeded, counted from the wire."""

from __future__ import annotations

import json
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.model.case import Pointer, spell
from pytest_apifuzz.report.records import Level, OperationRecord, Results
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.spec.model import PATH_VARIABLE, Api, Operation
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.messages import Request, essence, is_json

MAX_BODY_POSITIONS = 300
_MULTIPART = "multipart/form-data"
_PART = re.compile(rb'; name="([^"]*)"[^\r]*(?:\r\n[^\r]+)*\r\n\r\n([^\r]{0,200})')
_DELIMITER = re.compile(r"[,|\s;=]")


class Coverage:
    """An observer for the runner."""

    def __init__(self, api: Api, selected: Sequence[Operation], supplied: Collection[tuple[str, str]] = ()) -> None:
        """`supplied`: the (location, lower-case name) of what the credentials set, which is never fuzzed."""
        self._api = api
        self._selected = {operation.label: operation for operation in selected}
        self._supplied = supplied
        self._tallies: dict[str, _Tally] = {}
        self._untaken = dict.fromkeys(self._selected)
        self._unselected = [label for label in api.by_label if label not in self._selected]
        self._requests = 0

    def __call__(self, exchange: Exchange) -> None:
        self._requests += 1
        if exchange.operation in self._selected:
            self._untaken[exchange.operation] = None
            self._tally(exchange.operation).count(exchange)

    def take(self) -> Results:
        """What has happened since the last call. The first call lists every selected operation."""
        operations = {label: self._tally(label).take() for label in self._untaken}
        taken = Results(self._api.title, requests=self._requests, operations=operations, unselected=self._unselected)
        self._requests, self._untaken, self._unselected = 0, {}, []
        return taken

    def _tally(self, label: str) -> _Tally:
        if label not in self._tallies:
            self._tallies[label] = _Tally(self._selected[label], self._supplied)
        return self._tallies[label]


@dataclass
class _Position:
    """A parameter or a place in a body."""

    name: str
    members: dict[str, Any] = field(default_factory=dict)
    """Its booleans or enum members, by their text."""
    children: dict[str | int, _Position] = field(default_factory=dict)
    """By property name; an array's items are at 0."""


class _Tally:
    def __init__(self, operation: Operation, supplied: Collection[tuple[str, str]]) -> None:
        self._operation = operation
        self._statuses: Counter[int] = Counter()
        self._parameters: dict[str, Level] = {}
        self._values: dict[str, Level] = {}
        self._places: dict[str, dict[str | int, _Position]] = {}
        self._body = _Position("body")
        self._path: re.Pattern[str] | None = None
        try:
            self._documented = tuple(status for status in operation.answers if status != "default")
        except DocumentDefect:
            self._documented = ()
        try:
            self._chart_parameters(supplied)
            self._chart_body()
        except DocumentDefect:
            pass  # The operation's item reports it.

    def count(self, exchange: Exchange) -> None:
        status = exchange.response.status
        self._statuses[status] += 1
        level = Level.SUCCEEDED if self._operation.succeeded(status) else Level.SENT
        # Once everything has come this far, the request need not be read.
        if any(levels and min(levels.values()) < level for levels in (self._parameters, self._values)):
            self._read(exchange.request, level)

    def take(self) -> OperationRecord:
        statuses, self._statuses = self._statuses, Counter()
        return OperationRecord(
            statuses={str(status): count for status, count in statuses.items()},
            documented=self._documented,
            parameters=dict(self._parameters),
            values=dict(self._values),
            reached=any(map(self._operation.succeeded, statuses)),
        )

    def _chart_parameters(self, supplied: Collection[tuple[str, str]]) -> None:
        for parameter in self._operation.inputs.parameters:
            location, schema = parameter.location, parameter.schema.main
            if (location, parameter.name.lower()) in supplied:
                continue
            position = _Position(spell((location, parameter.name)))
            self._parameters[position.name] = Level.MISSING
            self._chart_members(position, schema.items if "array" in schema.types else parameter.schema)
            # An exploded object arrives under the names of its properties.
            names = [parameter.name, *(schema.properties if parameter.explode and location == "query" else ())]
            for name in names:
                self._places.setdefault(location, {}).setdefault(
                    name.lower() if location == "header" else name, position
                )
            if location == "path" and position.members:
                self._path = self._operation.route_pattern

    def _chart_body(self) -> None:
        """Shallow positions first, and no named schema within itself. Of a form, only the top level."""
        bodies = self._operation.inputs.bodies
        content = next(
            (body for body in bodies if is_json(body.media_type) or essence(body.media_type) in (FORM, _MULTIPART)),
            None,
        )
        if content is None:
            return
        pending: deque[tuple[_Position, Pointer, Schema, frozenset[str]]]
        pending = deque([(self._body, ("body",), content.schema, frozenset())])
        room = MAX_BODY_POSITIONS
        while pending:
            position, pointer, schema, within = pending.popleft()
            self._chart_members(position, schema)
            for branch in _alternatives(schema):
                if branch.name in within:
                    continue
                children: dict[str | int, Schema] = {0: branch.items} if "array" in branch.types else {}
                if len(pointer) == 1 or is_json(content.media_type):
                    children.update(branch.properties.items())
                for key, child in children.items():
                    if room and not child.flat.get("readOnly"):
                        room -= 1
                        below = position.children.setdefault(key, _Position(spell((*pointer, key))))
                        if isinstance(key, str):
                            self._parameters[below.name] = Level.MISSING
                        pending.append(
                            (below, (*pointer, key), child, within | {branch.name} if branch.name else within)
                        )

    def _chart_members(self, position: _Position, schema: Schema) -> None:
        for branch in _alternatives(schema):
            for member in branch.flat.get("enum", (True, False) if "boolean" in branch.types else ()):
                if isinstance(member, str | int | float):
                    position.members[_text(member)] = member
                    self._values[f"{position.name}={_text(member)}"] = Level.MISSING

    def _read(self, request: Request, level: Level) -> None:
        for location, positions in self._places.items():
            self._read_pairs(positions, self._pairs(location, request), level)
        if not request.body or not (self._body.children or self._body.members):
            return
        if request.media_type == FORM:
            self._read_pairs(self._body.children, parse_qsl(request.text, keep_blank_values=True), level)
        elif request.media_type == _MULTIPART:
            parts = [(name.decode("latin-1"), text.decode("latin-1")) for name, text in _PART.findall(request.body)]
            self._read_pairs(self._body.children, parts, level)
        elif is_json(request.media_type):
            self._read_json(self._body, request.json, level)

    def _pairs(self, location: str, request: Request) -> Sequence[tuple[str, str]]:
        if location == "query":
            return parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
        if location == "header":
            return [(name.lower(), value) for name, value in request.headers]
        if location == "cookie":
            return parse_qsl(request.header("Cookie") or "", keep_blank_values=True, separator="; ")
        match = self._path and self._path.fullmatch(request.path)
        if not match:
            return [(name, "") for name in self._operation.path_names]
        return list(zip(PATH_VARIABLE.findall(self._operation.route), map(unquote, match.groups()), strict=True))

    def _read_pairs(self, known: Mapping[str | int, _Position], pairs: Sequence[tuple[str, str]], level: Level) -> None:
        for name, text in pairs:
            position = known.get(name) or known.get(name.partition("[")[0])
            if position is None:
                continue
            _lift(self._parameters, position.name, level)
            position = position.children.get(0, position)
            if position.members:
                for word in [text] if text in position.members else _DELIMITER.split(text[:2000]):
                    _lift(self._values, f"{position.name}={word}", level)

    def _read_json(self, position: _Position, value: Any, level: Level) -> None:
        _lift(self._parameters, position.name, level)
        if isinstance(value, dict):
            for key in position.children.keys() & value.keys():
                self._read_json(position.children[key], value[key], level)
        elif isinstance(value, list):
            for entry in value[:100] if 0 in position.children else ():
                self._read_json(position.children[0], entry, level)
        elif position.members and position.members.get(_text(value)) == value:
            _lift(self._values, f"{position.name}={_text(value)}", level)


def _alternatives(schema: Schema, depth: int = 2) -> Iterator[Schema]:
    for branch in schema.branches if depth else ():
        yield from _alternatives(branch, depth - 1)
    if not depth or not schema.branches:
        yield schema


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _lift(levels: dict[str, Level], name: str, level: Level) -> None:
    if levels.get(name, level) < level:
        levels[name] = level


def measures(results: Results) -> dict[str, dict[str, Level]]:
    """Each of the five measures, as the level of everything that it counts."""
    found: dict[str, dict[str, Level]] = {
        name: {} for name in ("paths", "operations", "statuses", "parameters", "values")
    }
    for label, operation in results.operations.items():
        level = Level.SUCCEEDED if operation.reached else Level.SENT if operation.requests else Level.MISSING
        path = label.partition(" ")[2]
        found["operations"][label] = level
        found["paths"][path] = max(level, found["paths"].get(path, level))
        found["statuses"] |= {f"{label} {status}": level for status, level in status_levels(operation).items()}
        found["parameters"] |= {f"{label} {name}": level for name, level in operation.parameters.items()}
        found["values"] |= {f"{label} {name}": level for name, level in operation.values.items()}
    return found


def status_levels(operation: OperationRecord) -> dict[str, Level]:
    """A status covers its own entry in the document, else its range."""
    seen = {status if status in operation.documented else f"{status[0]}XX" for status in operation.statuses}
    return {
        status: Level.MISSING if status not in seen else Level.SUCCEEDED if status[0] in "23" else Level.SENT
        for status in operation.documented
    }


def totals(levels: Mapping[str, Level]) -> dict[str, int]:
    counts = Counter(levels.values())
    return {"covered": len(levels) - counts[Level.MISSING], "succeeded": counts[Level.SUCCEEDED], "total": len(levels)}
