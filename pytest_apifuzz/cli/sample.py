"""`apifuzz sample`: what would be sent."""

from __future__ import annotations

import json
from base64 import b64encode
from random import Random
from typing import Any

import click
from hypothesis.strategies import DrawFn, SearchStrategy, composite

from pytest_apifuzz.cli.options import CONNECTION, SELECTION, load_document, with_settings
from pytest_apifuzz.errors import DocumentDefect, Unsendable
from pytest_apifuzz.generate.drawing import draw_many
from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.generate.requests import cases_for, concrete, example_cases, plausible_case
from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.wire.messages import Request

_BATCH = 30
"""Operations that share a run of Hypothesis, which costs more to start than a few requests cost to draw."""
_MOST_VALUES = 100


@click.command()
@click.argument("document", metavar="SPEC", required=False)
@click.option("-n", "count", type=click.IntRange(1), default=3, show_default=True, help="Requests per operation.")
@with_settings("overlay", *SELECTION, "seed", *CONNECTION)
def command(settings: Settings, document: str | None, count: int) -> None:
    """Print valid requests for each operation, a JSON object a line. Sends none of them."""
    api = load_document(settings, document)
    for defect in api.defects:
        click.echo(printable(f"Not read: {defect}"), err=True)
    source = Random(settings.seed or 0)
    operations = [operation for operation in api.operations if settings.selects(operation.method, operation.path)]
    for start in range(0, len(operations), _BATCH):
        samples = [_Sample(api, operation, count, source) for operation in operations[start : start + _BATCH]]
        while wanting := [sample for sample in samples if sample.wants_more]:
            rows = _one_case_each([sample.strategy for sample in wanting])
            for row in draw_many(rows, max(count, 5), source.getrandbits(64)):
                for sample, case in zip(wanting, row, strict=False):
                    sample.add(case)
        click.echo("\n".join(json.dumps(line) for sample in samples for line in sample.lines()))


@composite
def _one_case_each(draw: DrawFn, strategies: list[SearchStrategy[Case]]) -> list[Case]:
    """For as many of the operations as fit in one of Hypothesis's examples."""
    cases, size = list[Case](), 0
    for strategy in strategies:
        cases.append(draw(strategy))
        size += sum(1 for _ in leaves(cases[-1].values))
        if size > _MOST_VALUES:
            break
    return cases


class _Sample:
    """One operation's different requests: the fullest plausible one, the document's examples, then drawn ones."""

    def __init__(self, api: Api, operation: Operation, count: int, source: Random) -> None:
        self.api, self.operation, self.count, self.source = api, operation, count, source
        self.requests: dict[Request, None] = {}
        self.error = "every path value tried belongs to another operation's route"
        self.tries = 0
        try:
            self.strategy = cases_for(operation)
            cases = [plausible_case(operation, full=True), *example_cases(operation)]
        except DocumentDefect as defect:
            self.error = str(defect)
            return
        for why in operation.inputs.defects:
            click.echo(printable(f"Left out of {operation.label}: {why}"), err=True)
        self.tries = len(cases) + (3 * count + 5 if operation.inputs.parameters or operation.inputs.bodies else 0)
        for case in cases:
            self.add(case)

    @property
    def wants_more(self) -> bool:
        return self.tries > 0 and len(self.requests) < self.count

    def add(self, case: Case) -> None:
        if not self.wants_more:
            return
        self.tries -= 1
        try:
            request = fill(to_step(concrete(case, self.source)), {}, "")
        except Unsendable as error:
            self.error = str(error)
        else:
            if not _goes_elsewhere(self.api, self.operation, request):
                self.requests[request] = None

    def lines(self) -> list[dict[str, Any]]:
        lines = [_line(request) for request in self.requests] or [{"error": self.error}]
        return [{"operation": self.operation.label, **line} for line in lines]


def _goes_elsewhere(api: Api, operation: Operation, request: Request) -> bool:
    """Whether a path value spells a sibling's fixed segment, as `me` does in `/users/me`."""
    found = api.match(request.method, request.path) if operation.path_names else None
    return found is not None and len(found.path_names) < len(operation.path_names)


def _line(request: Request) -> dict[str, Any]:
    line: dict[str, Any] = {"method": request.method, "target": request.target, "headers": dict(request.headers)}
    try:
        return line | {"body": request.body.decode() if request.body or request.media_type else None}
    except UnicodeDecodeError:
        return line | {"body": None, "body_base64": b64encode(request.body).decode()}
