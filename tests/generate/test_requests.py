import pytest

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.drawing import draw_many
from pytest_apifuzz.generate.requests import cases_for, concrete, example_cases, plausible_case
from pytest_apifuzz.scenario.model import Unique
from tests.described import api_of, requiring
from tests.one_operation import ref

INTEGER = {"type": "integer"}


def operation_with(parameters=(), content=None, required=False):
    body = {"requestBody": {"content": content, "required": required}} if content else {}
    return api_of({"/": {"post": {"parameters": parameters, **body}}}).operations[0]


def query(name, schema=INTEGER, **more):
    return {"name": name, "in": "query", "schema": schema, **more}


def test_optional_parts_with_a_defect_are_left_out():
    content = {"application/json": {"schema": ref("Gone")}}
    operation = operation_with([query("a", required=True), query("b"), query("c", ref("Gone"))], content)
    assert plausible_case(operation).values == {"query": {"a": 1}}
    assert plausible_case(operation, full=True).values == {"query": {"a": 1, "b": 1}}
    assert {name for case in draw_many(cases_for(operation), 30, 1) for name in case.values["query"]} == {"a", "b"}


def test_a_required_part_with_a_defect_is_named():
    with pytest.raises(DocumentDefect, match=r"query parameter c: \$ref"):
        cases_for(operation_with([query("c", ref("Gone"), required=True)]))
    with pytest.raises(DocumentDefect, match=r"request body \(application/json\): \$ref"):
        cases_for(operation_with(content={"application/json": {"schema": ref("Gone")}}, required=True))


def test_only_valid_examples_are_used_and_with_no_real_host():
    examples = {"wrong": {"value": {"hook": 1}}, "right": {"value": {"hook": "https://ann:pw@vendor.test/a"}}}
    content = {"application/json": {"schema": requiring(hook={"type": "string"}), "examples": examples}}
    operation = operation_with([query("a", example=5), query("b", example="five")], content)
    assert [case.values for case in example_cases(operation)] == [
        {"query": {"a": 5}, "body": {"hook": "https://example.invalid/a"}}
    ]


def test_every_media_type_that_can_be_spelt_is_drawn():
    types = ["application/json", "application/xml", "multipart/form-data", "application/cbor"]
    operation = operation_with(content={name: {"schema": requiring(n=INTEGER)} for name in types})
    cases = draw_many(cases_for(operation), 80, 1)
    assert {case.content and case.content.media_type for case in cases} == {None, *types[:3]}


def test_fresh_names_stay_symbols_on_request():
    operation = operation_with([query("name", {"type": "string"}, required=True)])
    (symbolic,) = draw_many(cases_for(operation, symbols=True), 1, 1)
    (plain,) = draw_many(cases_for(operation), 1, 1)
    assert symbolic.get(("query", "name")) == Unique()
    assert plain.get(("query", "name")).isalpha()
    assert concrete(symbolic).values != concrete(symbolic).values
