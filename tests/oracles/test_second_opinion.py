"""openapi-core's opinion on faults in answers."""

import pytest

from pytest_apifuzz.oracles import responses
from pytest_apifuzz.oracles.responses import examine, still_shows
from pytest_apifuzz.oracles.second_opinion import finds_right
from pytest_apifuzz.scenario.model import Claim
from tests.one_operation import BOOLEAN, INTEGER, JSON, STRING, answer, array, case_of, observed, operation, record, ref

PETS = {
    "Pet": record(["kind"], kind=STRING) | {"discriminator": {"propertyName": "kind"}},
    "Cat": {"allOf": [ref("Pet"), record(["lives"], lives=INTEGER)]},
    "Named": record(["name"], name=STRING),
}


def answering(schema, header=None):
    headers = {"X-It": {"required": True, "schema": header}} if header else {}
    return operation(responses={"200": {"content": {JSON: {"schema": schema}}, "headers": headers}}, schemas=PETS)


def faults(found, response):
    return examine(observed(case_of(found), response, enable=["response-format"]))


def is_right(found, response):
    asked = {"undocumented-status": None, "content-type": None, "response-schema": "body", "response-format": "body"}
    asked["response-headers"] = "header.X-It"
    return [oracle for oracle, field in asked.items() if finds_right(found, response, oracle, field)]


def test_it_judges_status_type_body_formats_and_headers():
    day = STRING | {"format": "date", "pattern": "^2"}
    found = answering(array(record(["day"], day=day, owner=ref("Named"))), header=INTEGER)
    right = answer(200, [{"day": "2024-01-15", "owner": {"name": "Ann", "age": 3}, "x": None}], headers={"X-It": "5"})
    assert len(is_right(found, right)) == 5
    assert is_right(found, answer(200, [{"day": "2024-13-15"}])) == is_right(found, right)[:3]
    assert is_right(found, answer(200, b"<p>", "text/html")) == ["undocumented-status"]
    assert "undocumented-status" not in is_right(found, answer(404))


def test_it_clears_a_fault_for_that_value_only():
    """Divided as floats, the first is a multiple and the second is none."""
    found = answering(record(price={"type": "number", "multipleOf": 0.01}))
    rounded, wrong = answer(200, {"price": 1.1 + 0.3}), answer(200, {"price": 0.805})
    assert not found.answers["200"].contents[0].schema.accepts(rounded.json)
    assert [len(faults(found, one)) for one in (rounded, wrong)] == [0, 1]
    claim = Claim("response-schema", found.label, "", {}, field="body.price")
    assert still_shows(claim, wrong, found)


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (record(n=INTEGER), {"n": "5"}),
        (record(n=BOOLEAN), {"n": 1}),
        (record(n={"type": "number"}), b'{"n": NaN}'),
        (record(n=STRING | {"pattern": "^[a-z]+$"}), {"n": "abc\n"}),
        (record(n=STRING | {"format": "date-time"}), {"n": "2024-01-15T10:00:00Z\n"}),
        (record(n=STRING | {"format": "email"}), {"n": "@"}),
        (record(n=INTEGER | {"format": "int8"}), {"n": 300}),
        (record(["n"], n=INTEGER | {"default": 1}), {}),
        (ref("Named") | {"required": ["age"]}, {"name": "Ann"}),
        (ref("Pet"), {"kind": "Cat"}),
        (record(n=INTEGER), b"{,}"),
    ],
)
def test_it_clears_no_body_that_it_reads_in_another_way(schema, body):
    assert len(faults(answering(schema), answer(200, body))) == 1


@pytest.mark.parametrize(("schema", "text"), [(INTEGER, "1_0"), (BOOLEAN, "yes")])
def test_it_clears_no_header_that_it_reads_in_another_way(schema, text):
    assert "response-headers" not in is_right(answering({}, header=schema), answer(200, {}, headers={"X-It": text}))


def test_it_is_asked_once_for_a_fault_and_never_about_a_right_answer(monkeypatch):
    asked = []
    monkeypatch.setattr(responses, "finds_right", lambda *given: asked.append(given) or finds_right(*given))
    found = answering(record(n=INTEGER))
    assert [len(faults(found, answer(200, {"n": n}))) for n in (1, "a", "b", 2, None)] == [0, 1, 1, 0, 1]
    assert len(asked) == 1
