"""Planted bugs shrink to one exact request, whatever the seed and the phase that met them."""

import random

import pytest

from pytest_apifuzz.engine.findings.shrinking import simplest
from tests.harness import fuzz
from tests.services import FLAG, NUMBER, TEXT, Service, Table, members, resource

BODY = members(size=NUMBER, note=TEXT, rush=FLAG, parts={"type": "array", "items": NUMBER})
BUGS = {
    "a threshold": (lambda body: body.get("size", 0) > 1000, {"size": 1001}),
    "a length": (lambda body: len(body.get("note", "")) > 20, {"note": "a" * 21}),
    "a character": (lambda body: "\0" in body.get("note", ""), {"note": "\0"}),
    "beyond ASCII": (lambda body: not body.get("note", "").isascii(), {"note": "\x80"}),
    "an item": (lambda body: any(part < -5 for part in body.get("parts", [])), {"parts": [-6]}),
    "two fields": (lambda body: body.get("rush") and body.get("size", 0) < 0, {"size": -1, "rush": True}),
}


def crashing(*conditions):
    service = Service()
    service.on("POST /quote", lambda c: (500, None) if any(bug(c.body) for bug in conditions) else {}, body=BODY)
    return service


@pytest.mark.parametrize("phases", ["reach,sweep,fuzz", "reach,fuzz"])
@pytest.mark.parametrize("bug", BUGS)
def test_a_crash_shrinks_to_one_request(bug, phases):
    service = crashing(BUGS[bug][0])
    findings = fuzz(service.document, service, phases=phases, cases=200, seed=len(phases)).findings
    assert [finding.exchanges[-1].request.json for finding in findings] == [BUGS[bug][1]]


def test_two_crashes_with_one_message_are_two_findings_with_names_that_no_seed_changes():
    service = crashing(BUGS["a threshold"][0], BUGS["a character"][0])
    runs = [fuzz(service.document, service, phases="reach,fuzz", cases=200, seed=seed) for seed in (1, 2)]
    runs.append(fuzz(service.document, service, phases="reach,sweep"))
    names = [sorted(finding.name for finding in run.findings) for run in runs]
    assert len(set(names[0])) == 2
    assert names[0] == names[1] == names[2]


def test_a_server_that_wavers_cannot_upset_the_search():
    dice = random.Random(3)
    service = crashing(lambda body: body.get("size", 0) > 1000 and dice.random() < 0.7)
    assert set(fuzz(service.document, service).found) == {("POST /quote", "server-error")}


def test_a_crash_that_never_returns_is_reported_as_unconfirmed():
    once = [True]
    service = crashing(lambda body: body.get("rush") and once and once.pop())
    assert [finding.reproduced for finding in fuzz(service.document, service).findings] == [False]


def test_one_seed_sends_the_same_requests():
    def sent(seed):
        service = crashing()
        return [exchange.request.body for exchange in fuzz(service.document, service, seed=seed).exchanges]

    assert sent(5) == sent(5) != sent(6)


@pytest.mark.parametrize("seed", range(5))
def test_a_correct_service_gets_no_finding(seed):
    service = resource(Service(), "/quotes", Table(), {**BODY, "required": ["note"]})
    result = fuzz(service.document, service, seed=seed, cases=60)
    assert (result.found, len(result.run.reached)) == ([], 5)


def test_an_app_in_process_keeps_getting_new_random_numbers():
    drawn = []

    def fails(number):
        drawn.append(random.random())
        return number > 70

    assert simplest(5000, fails) == 71
    drawn.append(random.random())
    assert len(set(drawn)) == len(drawn) > 5


@pytest.mark.parametrize("bound", [7, 1000, 86_401, 2**30, 2**31, 10**12, 2**63, 10**25])
@pytest.mark.parametrize("factor", [2, 1000, -3])
def test_a_number_shrinks_to_the_first_that_fails(bound, factor):
    assert simplest(bound * factor, lambda number: abs(number) >= bound) == bound * factor // abs(factor)
