from dataclasses import replace

import pytest

from pytest_apifuzz.model.case import Verbatim
from pytest_apifuzz.oracles.validity import Validity, judge
from tests.one_operation import (
    BOOLEAN,
    FORM,
    INTEGER,
    JSON,
    MULTIPART,
    STRING,
    array,
    case_of,
    record,
    request_of,
    with_body,
    with_parameter,
)

VALID, UNCLEAR, COERCIBLE, INVALID = Validity
SMALL = {"type": "integer", "maximum": 9}
COLOUR = {"type": "string", "enum": ["red", "blue"]}
CLOSED = {**record(a=INTEGER), "additionalProperties": False}


def judged(found, **values):
    case = case_of(found, **values)
    return judge(case, request_of(case))


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (INTEGER, 5, VALID),
        (INTEGER, "5", UNCLEAR),
        (INTEGER, "five", INVALID),
        (INTEGER, 1.5, INVALID),
        (SMALL, "10", INVALID),
        (STRING, False, UNCLEAR),
        (STRING, 12, UNCLEAR),
        (BOOLEAN, 0, UNCLEAR),
        (BOOLEAN, "yes", UNCLEAR),
        (BOOLEAN, "perhaps", INVALID),
        (INTEGER, [67], UNCLEAR),
        (INTEGER, ["x", 67], UNCLEAR),
        (INTEGER, ["x", "y"], INVALID),
        (array(INTEGER), 5, UNCLEAR),
        (array(INTEGER, minItems=2), "1,2", UNCLEAR),
        (array(INTEGER, minItems=2), [1], INVALID),
        (array(INTEGER), ["1", "x"], INVALID),
        (array(INTEGER), [], UNCLEAR),
        (array(INTEGER, minItems=1), [], INVALID),
        (array(STRING), ["a,b"], UNCLEAR),
        (array(INTEGER, uniqueItems=True), [1, 1], UNCLEAR),
        (INTEGER, None, INVALID),
        ({**INTEGER, "default": 1}, None, UNCLEAR),
        (COLOUR, "RED", UNCLEAR),
        (COLOUR, " red", UNCLEAR),
        (COLOUR, "green", INVALID),
        ({"anyOf": [SMALL, COLOUR]}, "5", UNCLEAR),
        ({"anyOf": [SMALL, COLOUR]}, 10, INVALID),
        (CLOSED, {"a": 1, "unknown": 1}, UNCLEAR),
        (CLOSED, {"a": "x"}, INVALID),
        (CLOSED, "", UNCLEAR),
        ({**STRING, "format": "date-time"}, "2024-01-15 10:00", UNCLEAR),
        ({**STRING, "format": "date-time"}, "soon", INVALID),
    ],
)
def test_a_query_value_is_text(schema, value, expected):
    assert judged(with_parameter("query", schema), query={"p": value}).validity is expected


@pytest.mark.parametrize(("value", "expected"), [(None, VALID), ([], VALID), ({}, VALID), ("", UNCLEAR)])
def test_sending_nothing_suits_an_optional_parameter(value, expected):
    assert judged(with_parameter("query", INTEGER, required=False), query={"p": value}).validity is expected


def test_a_header_may_be_read_as_one_item():
    assert judged(with_parameter("header", array(STRING, maxItems=1)), header={"p": ["a", "b"]}).validity is UNCLEAR
    assert judged(with_parameter("header", array(INTEGER, maxItems=1)), header={"p": [1, 2]}).validity is INVALID


def test_routers_differ_on_a_slash():
    assert judged(with_parameter("path", STRING), path={"p": "a/b"}).validity is UNCLEAR


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (INTEGER, 5.0, VALID),
        (INTEGER, "5", COERCIBLE),
        (STRING, 5, COERCIBLE),
        (BOOLEAN, "true", COERCIBLE),
        (STRING, None, COERCIBLE),
        ({**STRING, "format": "date-time"}, 12345, COERCIBLE),
        ({**STRING, "format": "duration"}, True, COERCIBLE),
        ({**STRING, "format": "ipv6"}, 12345, COERCIBLE),
        ({**STRING, "format": "uri"}, "", COERCIBLE),
        ({**STRING, "format": "uri"}, "https://example.com/a b\x00\xe9", COERCIBLE),
        ({**STRING, "format": "uri"}, "not so [valid", INVALID),
        (array({"anyOf": [INTEGER, {"type": "null"}]}), ["5"], COERCIBLE),
        (SMALL, "10", INVALID),
        (INTEGER, 1.5, INVALID),
        (INTEGER, [5], INVALID),
        (STRING, {}, INVALID),
        (array(STRING), [None], INVALID),
        (record(["a"], a=STRING), {"a": None}, INVALID),
        (record(["a"], a={**STRING, "default": "x"}), {}, UNCLEAR),
        ({"anyOf": [INTEGER, STRING]}, "x", VALID),
        ({"oneOf": [record(a=STRING), record(b=STRING)]}, {}, UNCLEAR),
        ({**CLOSED, "patternProperties": {"^x": {}}}, {"x1": 1}, VALID),
        (CLOSED, {"x1": 1}, INVALID),
        ({**INTEGER, "readOnly": True}, "x", UNCLEAR),
        ({**STRING, "format": "password"}, "", VALID),
        ({**STRING, "format": "made-up"}, "x", VALID),
        ({**INTEGER, "format": "int32"}, 2**31 - 1, VALID),
        ({**INTEGER, "format": "int32"}, 2**31, UNCLEAR),
        (INTEGER, 2**63, UNCLEAR),
        ({**INTEGER, "maximum": 2**62}, 2**62 + 1, UNCLEAR),
    ],
)
def test_a_json_property(schema, value, expected):
    assert judged(with_body(record(p=schema)), body={"p": value}).validity is expected


@pytest.mark.parametrize("media_type", [FORM, MULTIPART, "application/xml"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"n": 5, "s": "a"}, VALID),
        ({"n": "5", "s": False}, UNCLEAR),
        ({"n": 5, "s": None}, UNCLEAR),
        ({"n": "five"}, INVALID),
        ({"s": "a"}, INVALID),
    ],
)
def test_forms_and_xml_are_text(media_type, body, expected):
    assert judged(with_body(record(["n"], n=INTEGER, s=STRING), media_type), body=body).validity is expected


@pytest.mark.parametrize(
    ("required", "values", "expected"),
    [
        (["a"], {}, INVALID),
        ([], {}, UNCLEAR),
        (["a"], {"body": None}, INVALID),
        ([], {"body": None}, UNCLEAR),
        (["a"], {"body": Verbatim(b"{", JSON)}, INVALID),
        ([], {"body": Verbatim(b"{", JSON)}, UNCLEAR),
        (["a"], {"body": Verbatim(b"{}", "text/plain")}, UNCLEAR),
    ],
)
def test_a_missing_malformed_or_mislabelled_body(required, values, expected):
    assert judged(with_body(record(required, a=STRING)), **values).validity is expected


@pytest.mark.parametrize("method", ["get", "head", "delete"])
def test_a_body_may_be_ignored(method):
    assert judged(with_body(record(["a"]), method=method), body={}).validity is UNCLEAR


def test_what_was_really_sent_counts():
    for found, invalid, valid in [
        (with_parameter("query", SMALL), {"query": {"p": 10}}, {"query": {"p": 1}}),
        (with_parameter("header", SMALL), {}, {"header": {"p": 1}}),
        (with_body(record(["a"])), {"body": {}}, {"body": {"a": 1}}),
        (with_body(record(["a"]), FORM), {"body": {"b": 1}}, {"body": {"a": 1}}),
    ]:
        case = case_of(found, **invalid)
        assert judge(case, request_of(case)).validity is INVALID
        assert judge(case, request_of(case_of(found, **valid))).validity <= UNCLEAR


def test_a_hook_that_adds_a_parameter_excuses_no_other():
    case = case_of(with_parameter("query", SMALL), query={"p": 10})
    assert judge(case, replace(request_of(case), target="/things?p=10&signature=a")).validity is INVALID


def test_real_ids_and_credentials_are_never_to_blame():
    case = case_of(with_body(record(owner=INTEGER, size=SMALL)), body={"owner": "u-1", "size": 10})
    assert judge(case, request_of(case), {("body", "owner")}).field == "body.size"
    case = case_of(with_parameter("header", STRING, name="X-Tenant"))
    assert judge(case, request_of(case), {("header", "x-tenant")}).validity is VALID


def test_the_field_is_the_same_in_every_item_and_under_every_key():
    schema = record(rows=array({"additionalProperties": {"anyOf": [record(["n"]), {"type": "null"}]}}))
    judgement = judged(with_body(schema), body={"rows": [{}, {"17": {}}]})
    assert (judgement.field, judgement.reason) == ("body.rows[*].*.n", "is missing")


def test_the_reason_describes_the_value_and_not_its_text():
    assert judged(with_parameter("query", INTEGER), query={"p": 1.5}).reason == "is a fraction, not of type integer"
    assert judged(with_parameter("query", SMALL), query={"p": 10}).reason == "is above the maximum of 9"


@pytest.mark.parametrize(("allowed", "expected"), [(True, UNCLEAR), (False, INVALID)])
def test_an_empty_value_that_the_document_allows(allowed, expected):
    found = with_parameter("query", BOOLEAN, required=True, allowEmptyValue=allowed)
    assert judged(found, query={"p": ""}).validity is expected
