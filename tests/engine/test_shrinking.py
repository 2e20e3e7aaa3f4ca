"""Planted bugs shrink to one exact request, whatever the seed and the phase that met them."""

import random
import re
from urllib.parse import urlsplit

import pytest

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.findings.shrinking import simplest
from pytest_apifuzz.generate.fields import root_fields
from tests.harness import fuzz
from tests.one_operation import array, case_of, with_body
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


def shrunk(value, fails, schema=None, requests=150):
    """Each version is tried once, as the minimiser does it."""
    fields = list(root_fields(case_of(with_body(schema)))) if schema else [None]
    budget, results = Budget(requests), {repr(value): True}

    def remembered(values):
        if repr(values[0]) not in results:
            budget.spend()
            results[repr(values[0])] = (not schema or fields[0].schema.accepts(values[0])) and fails(values[0])
        return results[repr(values[0])]

    return simplest([value], fields, remembered, budget)[0]


def crashing(*conditions):
    service = Service()
    service.on("POST /quote", lambda c: (500, None) if any(bug(c.body) for bug in conditions) else {}, body=BODY)
    return service


@pytest.mark.parametrize("phases", ["reach,sweep,fuzz", "reach,fuzz"])
@pytest.mark.parametrize("bug", BUGS)
def test_a_crash_shrinks_to_one_request(bug, phases):
    service = crashing(BUGS[bug][0])
    cases = 800 if bug == "a character" else 200  # Older versions of Hypothesis draw a NUL less often.
    findings = fuzz(service.document, service, phases=phases, cases=cases, seed=len(phases)).findings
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

    assert shrunk(5000, fails) == 71
    drawn.append(random.random())
    assert len(set(drawn)) == len(drawn) > 5


@pytest.mark.parametrize("bound", [7, 1000, 86_401, 2**30, 2**31, 10**12, 2**63, 10**25])
@pytest.mark.parametrize("factor", [2, 1000, -3])
def test_a_number_shrinks_to_the_first_that_fails(bound, factor):
    assert shrunk(bound * factor, lambda number: abs(number) >= bound, requests=200) == bound * factor // abs(factor)


CARD = members("card", "fee", card=TEXT, fee=NUMBER) | {"additionalProperties": False}
BANK = members("bank", "fee", bank=TEXT, fee=NUMBER) | {"additionalProperties": False}
ORDER = members("to", to=members("city", city=TEXT, floor=NUMBER, rush=FLAG), lines=array(members(sku=TEXT, n=NUMBER)))
LARGE_ORDER = {"to": {"city": "Zürich", "floor": 77, "rush": True}, "lines": [{"n": 2}, {"sku": "x", "n": 900}, {}]}


@pytest.mark.parametrize(
    ("schema", "value", "fails", "smallest"),
    [
        (TEXT, "say <b>hello</b> to them", lambda text: "<" in text and ">" in text.partition("<")[2], "<>"),
        (TEXT, "xy" * 3000 + "%" + "z" * 3000, lambda text: "%" in text, "%"),
        (TEXT | {"minLength": 3}, "it's fine", lambda text: text[:1] != "'" and "'" in text[:-1], "a'a"),
        (array(NUMBER), [8, 31, 5, 0, 77, 31, 4], lambda items: len(set(items)) < len(items), [0, 0]),
        (array(NUMBER), [3, 500, 7, -40, 9], lambda items: items and min(items) < -5 < 9 < max(items), [10, -6]),
        (array(TEXT), ["some"] * 1000, lambda items: len(items) > 3, [""] * 4),
        (
            ORDER,
            LARGE_ORDER,
            lambda order: order["to"].get("rush") and any(line.get("n", 0) > 9 for line in order.get("lines", [])),
            {"to": {"city": "", "rush": True}, "lines": [{"n": 10}]},
        ),
        ({"oneOf": [CARD, BANK]}, {"bank": "Nord", "fee": 50}, lambda pay: pay["fee"] > 0, {"card": "", "fee": 1}),
        ({"oneOf": [CARD, BANK]}, {"bank": "Nord", "fee": 50}, lambda pay: pay.get("bank"), {"bank": "a", "fee": 0}),
    ],
)
def test_text_lists_objects_and_unions_shrink_to_the_smallest_valid_example(schema, value, fails, smallest):
    assert shrunk(value, fails, schema) == smallest


def test_the_fields_of_a_request_shrink_together():
    """Neither number can be lowered alone."""
    assert simplest([731, 731], [None, None], lambda pair: pair[0] == pair[1] > 4, Budget()) == (5, 5)


@pytest.mark.parametrize("text", ["https://user:word@example.invalid/a?b", "ann@example.com", "a.community", "b.c-om"])
def test_shrinking_makes_no_other_host(text):
    tried = []
    shrunk(text, lambda version: tried.append(version) or len(version) > 4)
    assert tried
    assert {urlsplit(version).hostname for version in tried} <= {"example.invalid", None}
    assert not [version for version in tried if re.fullmatch(r"\w+\.(com?|in)", version) and version != "example.com"]


def test_shrinking_stops_with_its_budget_and_keeps_what_it_has_gained():
    tried = []
    smallest = shrunk(10**9, lambda number: tried.append(number) or number > 123_456, requests=8)
    assert len(tried) == 8
    assert smallest == min(number for number in tried if number > 123_456)
