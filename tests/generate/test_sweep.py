import json
from contextlib import suppress
from itertools import islice
from pathlib import Path

import jsonschema
import pytest

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import apply, fields_of
from pytest_apifuzz.generate.requests import concrete, plausible_case
from pytest_apifuzz.generate.sweep import BUILT_IN_OPERATORS, sweep
from pytest_apifuzz.model.case import ABSENT, Change
from pytest_apifuzz.oracles.validity import Validity, judge
from pytest_apifuzz.scenario.model import Configured, Unique
from tests.one_operation import (
    BOOLEAN,
    INTEGER,
    STRING,
    array,
    case_of,
    record,
    ref,
    request_of,
    with_body,
    with_parameter,
)

SUITE = Path(__file__).parents[3] / "shared" / "jsonschema-suite"
CLOSED = {**record(), "additionalProperties": False}
OPERATORS = [
    ("missing-required", STRING, "a", [ABSENT]),
    ("wrong-type", INTEGER, 1, ["abc", {"a": 1}, ["a"], 1.5, True]),
    ("bounds", {**INTEGER, "minimum": 3, "exclusiveMaximum": 6}, 4, [6, 2]),
    ("bounds", {"type": "number", "exclusiveMinimum": 0.5, "maximum": 2.5}, 1, [3.5, 0.5]),
    ("bounds", {**INTEGER, "maximum": 12, "multipleOf": 5}, 5, [15]),
    ("length", {**STRING, "minLength": 2, "maxLength": 4}, "abc", ["abcaa", "a"]),
    ("length", {**STRING, "maxLength": 15}, "a@example.com", ["aaaa@example.com"]),
    ("enum", {"enum": [1, 2]}, 1, [3]),
    ("pattern", {**STRING, "pattern": "^[a-z]{3}$"}, "abc", ["ab!"]),
    ("format", {**STRING, "format": "date"}, "2024-01-15", ["not so [valid", "2023-02-30"]),
    ("item-count", array(INTEGER, minItems=1, maxItems=2, uniqueItems=True), [1], [[1, 2, 3], []]),
    ("unique-items", array(INTEGER, uniqueItems=True), [7], [[7, 7]]),
    ("multiple-of", {**INTEGER, "multipleOf": 5}, 5, [1]),
    ("extra-property", CLOSED, {}, [{"unexpected_property": "a"}]),
    ("property-count", {"minProperties": 1, "maxProperties": 1}, {"a": 1}, [{"a": 1, "unexpected_property_0": 1}, {}]),
    ("nul", STRING, "a", ["a\x00"]),
    ("nul", STRING, "https://example.com", ["https://example.com/\x00"]),
    ("null", STRING, "a", [None]),
    ("empty", array(STRING), ["a"], [[]]),
    ("largest", {**INTEGER, "format": "int32"}, 1, [2**31 - 1]),
    ("smallest", {**INTEGER, "format": "int32"}, 1, [-1, 0, -(2**31)]),
    ("overflow", {**INTEGER, "format": "int32"}, 1, [2**31]),
    ("choice", {"enum": ["a", "b", "c"]}, "b", ["a", "c"]),
    ("choice", BOOLEAN, True, [False]),
    ("unsent", {"anyOf": [STRING, INTEGER]}, "example", [1]),
    ("long-text", {**STRING, "minLength": 2, "maxLength": 4}, "abc", ["abca", "ab"]),
    ("several-items", array(INTEGER, maxItems=3), [7], [[7, 7], [7, 7, 7]]),
]


def values_of(name, case, pointer):
    operators = [operator for operator in BUILT_IN_OPERATORS if operator.name == name]
    return [change.value for change in sweep(case, operators) if (change.operator, change.pointer) == (name, pointer)]


@pytest.mark.parametrize(("name", "schema", "current", "expected"), OPERATORS)
def test_each_operator_works_at_depth(name, schema, current, expected):
    case = case_of(with_body(record(rows=array(record(["p"], p=schema)))), body={"rows": [{"p": current}]})
    assert values_of(name, case, ("body", "rows", 0, "p")) == expected


def test_what_another_branch_accepts_is_no_mutant():
    case = case_of(with_body({"anyOf": [{**INTEGER, "maximum": 5}, {"type": "number"}, STRING]}), body=1)
    assert values_of("bounds", case, ("body",)) == []
    assert values_of("wrong-type", case, ("body",)) == [{"a": 1}, ["a"], True]


def test_text_has_no_wrong_type_for_a_string():
    case = case_of(with_parameter("path", STRING), path={"p": "a"})
    changes = list(sweep(case))
    assert changes
    assert all(not change.breaks_schema and request_of(apply(case, change)) for change in changes)


def test_a_unique_name_stays_unique_when_it_is_made_too_long():
    case = case_of(with_body(record(name={**STRING, "maxLength": 20})), body={"name": Unique()})
    (name,) = values_of("length", case, ("body", "name"))
    assert len({name.new(), name.new()}) == 2
    assert len(name.new()) == 21


def test_free_form_objects_get_odd_members():
    case = case_of(with_body({"type": "object"}), body={"kept": 1})
    assert {"kept": 1, "id": {"a": 1}} in values_of("odd-members", case, ("body",))


def test_a_small_budget_meets_every_operator_and_field():
    properties = {f"p{number}": schema for number, (_, schema, _, _) in enumerate(OPERATORS[:15])}
    case = plausible_case(with_body(record(["p0"], **properties)), full=True)
    changes = list(sweep(case))
    early = changes[:30]
    assert {change.operator for change in early} == {change.operator for change in changes}
    assert {change.pointer[1] for change in early if change.pointer[1:]} == set(properties)
    assert {"nul", "largest", "smallest", "null", "empty", "extreme-date", "wrong-type"} <= {
        c.operator for c in early[:10]
    }
    assert changes == list(sweep(case))


def test_fields_follow_the_branch_and_skip_what_is_read_only():
    cat, dog = (
        record(["kind"], kind={"const": kind}, id={"readOnly": True}, **{kind: STRING}) for kind in ("cat", "dog")
    )
    fields = fields_of(case_of(with_body({"oneOf": [cat, dog]}), body={"kind": "dog"}))
    assert [(field.pointer[1:], field.required) for field in fields] == [
        ((), True),
        (("kind",), True),
        (("dog",), False),
    ]


def test_recursion_is_bounded():
    found = with_body(ref("Node"), schemas={"Node": record(**{f"n{number}": ref("Node") for number in range(30)})})
    assert len(fields_of(case_of(found, body={}))) == 300


def test_missing_ancestors_are_made_and_symbols_kept():
    found = with_body(record(owner=STRING, rows=array(record(["n"], n=INTEGER, note=STRING))))
    changed = apply(
        case_of(found, body={"owner": Configured("owner")}), Change(("body", "rows", 0, "note"), "", "", "", False)
    )
    assert changed.values == {"body": {"owner": Configured("owner"), "rows": [{"n": 1, "note": ""}]}}


def suite_schemas():
    """Without references, which a document would resolve from its own root, and what we read as a slip."""
    for path in sorted((SUITE / "draft2020-12").glob("*.json")):
        for group in json.loads(path.read_text(encoding="utf-8")):
            text = json.dumps(group["schema"])
            if not any(word in text for word in ("$ref", "$dynamicRef", "metaschema", '"enum": []', "\\\\p{")):
                yield group["schema"]


@pytest.mark.skipif(not SUITE.exists(), reason="needs the JSON Schema test suite")
def test_our_verdicts_agree_with_another_validator():
    checked = 0
    for schema in suite_schemas():
        reference = jsonschema.Draft202012Validator(schema)
        with suppress(DocumentDefect):
            case = plausible_case(with_body(schema))
            for change in islice(sweep(case), 40):
                if change.operator in ("malformed-body", "wrong-content-type") or "format" in str(schema):
                    continue
                changed = concrete(apply(case, change))
                if (body := changed.get(("body",))) is ABSENT or ("multipleOf" in str(schema) and len(str(body)) > 15):
                    continue  # the other validator divides floats
                valid, verdict = reference.is_valid(body), judge(changed, request_of(changed)).validity
                assert verdict is Validity.UNCLEAR or valid == (verdict is Validity.VALID), (schema, body)
                assert change.pointer != ("body",) or valid != change.breaks_schema, (schema, body)
                checked += 1
    assert checked > 2000
