"""Findings and results to report on."""

from dataclasses import replace

from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.model.trigger import Kind, Trigger
from pytest_apifuzz.report.recorder import Recorder
from pytest_apifuzz.report.records import OperationRecord, Results
from pytest_apifuzz.report.triage import Triage
from pytest_apifuzz.scenario.model import Claim, Exchange, JsonBody, Scenario, Step
from pytest_apifuzz.settings import CRASHES, Settings, load_settings
from pytest_apifuzz.wire.credentials import load_credentials
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor

BASE = "http://127.0.0.1:8000"
JSON = (("Content-Type", "application/json"),)


def finding(operation="PUT /posts/{id}", oracle="server-error", summary='500 when "id" is left out', **changes):
    """A record as the plugin makes it. It also takes `group`, `field`, `check`, `kind`, `response` and `redactor`."""
    group, field = changes.pop("group", summary), changes.pop("field", None)
    response = changes.pop("response", Response(500, (("Content-Type", "text/plain"),), b"Internal Server Error"))
    redactor = changes.pop("redactor", Redactor())
    method = operation.split()[0]
    claim = Claim(oracle, operation, summary, changes.pop("check", {}), group, field)
    scenario = Scenario((Step(method, "/posts/7", body=JsonBody({"title": "a"}), recorded=response),), {}, BASE, claim)
    exchange = Exchange(Request(method, BASE, "/posts/7", JSON, b'{"title":"a"}'), response, operation=operation)
    name = f"{oracle}-{''.join(filter(str.isalnum, operation + group))}"[:100]
    kind = Kind.read(changes.pop("kind", "missing"))
    trigger = Trigger((kind,), (field or group,), changes.pop("is_swept", True)) if oracle in CRASHES else None
    found = Finding(
        name,
        claim,
        scenario,
        (exchange,),
        ('"id" is left out',),
        changes.pop("reproduced", True),
        changes.get("signature", summary),
        trigger,
    )
    return replace(
        Recorder(redactor, Triage(Settings())).add(
            found, load_credentials(load_settings({"header": "Authorization: t"}), Redactor()), {}
        ),
        **changes,
    )


def results(*findings, fuzzed=(), **fields):
    labels = [*fuzzed, *(each.operation for each in findings)]
    operations = {label: OperationRecord({"200": 3}, reached=True, fuzzed=True) for label in labels}
    return Results("Blog", 7, 3 * len(operations), operations=operations, findings=list(findings), **fields)
