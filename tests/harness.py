"""Running the engine on an app in process, without pytest in between, and small documents to do it with."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.order import turn
from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.formats import native
from pytest_apifuzz.oracles.verdict import bug_is_there
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.guards import selection_guard
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire.redaction import Redactor
from tests.runners import runner_on


@dataclass
class Result:
    run: Run
    exchanges: list
    outcomes: dict

    @property
    def findings(self):
        return self.run.findings

    @property
    def found(self):
        return sorted((finding.claim.operation, finding.claim.oracle) for finding in self.findings)

    def sent(self, operation):
        return [exchange for exchange in self.exchanges if exchange.operation == operation]


def api_of(document):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "openapi.json")
        path.write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "test", "version": "1"}, **document}))
        return load_api(str(path))


def fuzz(
    document,
    target,
    *,
    only=None,
    isolate=None,
    seed=1,
    settle=0.1,
    processes=1,
    oracles=(),
    checks=(),
    factories=(),
    **options,
):
    """`only` names the operations that get an item, as `-k` would."""
    api, exchanges = api_of(document), []
    if "source" not in options:  # Looking for the app's functions takes time, and those in tests/ would not count.
        options.setdefault("phases", "reach,sweep,fuzz,sequences")
    with runner_on(target, api=api, isolated=bool(isolate), seed=seed, settle=settle, **options) as runner:
        settings = runner.settings
        runner.observers.append(exchanges.append)
        runner.guards.append(selection_guard(settings, api))
        selected = [
            op for op in api.operations if settings.selects(op.method, op.path) and op.label in (only or [op.label])
        ]
        selected.sort(key=lambda operation: turn(operation, disposable=settings.disposable))
        parts = built_in_parts()
        parts.oracles += oracles
        parts.checks += checks
        deadline = settings.time and time.monotonic() + settings.time
        run = Run(api, settings, selected, parts, processes=processes, deadline=deadline)
        values = {name: Factory(name, make, lambda made: None) for name, make in dict(factories).items()}
        env = Environment(runner, values, isolate=isolate, in_process=runner.transport.in_process)
        try:
            outcomes = {operation.label: run.test(operation, env) for operation in selected}
        finally:
            run.clean_up()
    return Result(run, exchanges, outcomes)


def reach(service, label, **options):
    return fuzz(service.document, service, only=[label], phases="reach", **options)


def reaches(service, label, **options):
    return label in reach(service, label, **options).run.reached


def replays(finding, target, **options):
    """Whether the finding's replay file, written and read again, shows the bug on this target."""
    scenario = native.parse(native.dump(finding.scenario, Redactor()).encode(), "finding.replay.yaml")
    with runner_on(target, **options) as runner:
        execution = runner.run(scenario)
    assert execution.stopped is None, execution.stopped
    return bug_is_there(scenario.claim, execution, None)
