"""Drawn values are valid, by the `jsonschema` package's judgement, and varied."""

import json
import re
import sys
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

import hypothesis
import jsonschema
import pydantic
import pytest

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.builder import conforms
from pytest_apifuzz.generate.drawing import draw_many
from pytest_apifuzz.generate.formats import FORMATS
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.strategies import Dice, Drawn
from pytest_apifuzz.spec.reader import load_api
from tests.described import requiring, schema_of
from tests.one_operation import ref

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
SUITE = Path(__file__).parents[3] / "shared/jsonschema-suite"


@hypothesis.strategies.composite
def values_for(draw, schema, place="json", name=""):
    return Drawn(Dice(draw), place).build(schema, name)


def drawn(schema, count=40, place="json", name="", version="3.1.0", **named):
    return draw_many(values_for(schema_of(schema, version, **named), place, name), count, seed=1)


def assert_valid(schema, values, **named):
    validator = jsonschema.Draft202012Validator(schema | {"components": {"schemas": named}})
    assert [value for value in values if not validator.is_valid(value)] == []


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "number", "multipleOf": 0.25, "minimum": -3.1, "exclusiveMaximum": 3},
        {"type": "integer", "multipleOf": 1.5, "exclusiveMinimum": 10**18},
        {"type": "string", "minLength": 300, "maxLength": 301},
        {"type": "array", "items": INTEGER, "minItems": 30, "uniqueItems": True},
        {"type": "array", "items": requiring(on={"type": "boolean"}, n=INTEGER), "minItems": 3, "uniqueItems": True},
        {"type": "array", "items": STRING, "minItems": 600},
        {"type": "array", "prefixItems": [STRING, INTEGER], "items": False},
        {"properties": dict.fromkeys("abcdef", INTEGER), "minProperties": 2, "maxProperties": 3},
        {"properties": dict.fromkeys("abc", INTEGER), "dependentRequired": {"a": ["b"], "b": ["a"]}},
        {"patternProperties": {"^x-[a-z]+$": INTEGER}, "additionalProperties": False, "minProperties": 2},
        {"additionalProperties": INTEGER, "propertyNames": {"enum": ["en", "fr"]}, "minProperties": 1},
        {"allOf": [{"anyOf": [requiring(**{f"a{n}": STRING}), requiring(**{f"b{n}": STRING})]} for n in range(25)]},
        {"allOf": [requiring(a=INTEGER), {"properties": {"a": {"minimum": 7}, "b": STRING}}]},
        {"oneOf": [{"properties": {"a": STRING}, "type": "object"}, {"properties": {"b": STRING}, "type": "object"}]},
        {"properties": {"a": STRING, "b": STRING}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"oneOf": [{"type": "array", "items": STRING}, {"type": "array", "items": INTEGER}]},
    ],
)
def test_values_are_valid_and_varied(schema):
    values = drawn(schema, 16)
    assert_valid(schema, values)
    assert len({json.dumps(value) for value in values}) >= 4


@pytest.mark.parametrize(
    ("pattern", "shortest", "longest"),
    [
        ("^[-a-zA-Z0-9_]+$", 50, 50),
        ("^[a-z0-9]+(?:-[a-z0-9]+)*$", 3, 4),
        (r"^(\d{3}|[A-F]{8})(-\d\d)?$", 9, 20),
        (r"^(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).+$", 12, 20),
        (r"^(?!system)\S+?\.(png|jpe?g)$", 0, 9),
        (r"\d", 10, 12),
        (r"[a-c]{2}$", 10, 12),
        (r"^[\u4e00-\u9fa5]\x41[^\s\]]{2,}$", 0, 30),
    ],
)
def test_patterns_are_met_together_with_lengths(pattern, shortest, longest):
    values = drawn({"pattern": pattern, "minLength": shortest, "maxLength": longest})
    assert [text for text in values if not re.search(pattern, text) or not shortest <= len(text) <= longest] == []
    assert len(set(values)) > 4


def test_unicode_classes_are_understood():
    assert all(text.isalpha() and text.isupper() for text in drawn({"pattern": r"^\p{Lu}+$"}))


@pytest.mark.parametrize("name", FORMATS)
def test_each_formats_own_values_are_valid(name):
    schema = schema_of({"type": "string", "format": name})
    values = [*map(FORMATS[name].numbered, (0, 1, 2**32)), *FORMATS[name].edges]
    assert [value for value in values if not schema.accepts(value)] == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "contains": {"const": "needle"}},
        {"type": "object", "if": {"required": ["a"]}, "then": False, "else": requiring(b={"const": 77})},
        {
            "not": {"anyOf": [{"type": name} for name in ("string", "number", "object", "boolean", "null")]},
            "minItems": 1,
            "contains": {"const": 5},
        },
    ],
)
def test_hard_logic_needs_hypothesis_jsonschema(schema, monkeypatch):
    assert_valid(schema, [*drawn(schema, 8), plausible(schema_of(schema))])
    monkeypatch.setitem(sys.modules, "hypothesis_jsonschema", None)
    with pytest.raises(ImportError):
        plausible(schema_of(schema | {"title": "not solved before"}))


def test_recursion_is_explored_and_ends():
    named = {
        "Tree": {"oneOf": [ref("Pair"), ref("Leaf")]},
        "Pair": requiring(left=ref("Tree"), right=ref("Tree") | {"description": "a sibling"}),
        "Leaf": requiring(value=INTEGER) | {"additionalProperties": False},
    }
    values = drawn(ref("Tree"), **named)
    assert_valid(ref("Tree"), values, **named)
    assert values[0] == {"value": 1}
    assert any("left" in value.get("left", {}) for value in values)


def test_the_values_that_break_real_code_are_drawn():
    texts = drawn(STRING, 600)
    assert {"", "\x00", "😀", "e\u0301\u0301", "a" * 5000} <= set(texts)
    numbers = drawn({"type": "integer", "format": "int32"}, 250)
    assert (min(numbers), max(numbers)) == (-(2**31), 2**31 - 1)
    assert {3, 70, 33} <= set(drawn({"type": "integer", "minimum": 3, "maximum": 70, "default": 33}, 100))
    assert {"0001-01-01", "9999-12-31"} <= set(drawn({"format": "date"}, 150))


@pytest.mark.parametrize("kind", [pydantic.UUID1, pydantic.Json, IPv4Network, IPv6Network, pydantic.IPvAnyInterface])
def test_pydantic_accepts_the_values_for_its_own_formats(kind):
    adapter = pydantic.TypeAdapter(list[kind])
    values = drawn(adapter.json_schema()["items"], 20)
    assert len(adapter.validate_python(values)) == 20


def test_null_is_drawn_only_where_every_reader_allows_it():
    nullable = STRING | {"nullable": True}
    assert None in drawn(nullable, version="3.0.3")
    assert None not in drawn(nullable) + drawn(nullable, version="3.0.3", place="query")


@pytest.mark.parametrize(
    ("place", "shape"),
    [("header", r"[!-~]([ -~]*[!-~])?"), ("cookie", r"[!#-+\--:<-\[\]-~]+"), ("path", r"(?!\.\.?$)[^/]+")],
)
def test_text_suits_its_place(place, shape):
    assert [text for text in drawn(STRING, 100, place) if not re.fullmatch(shape, text)] == []


def test_binary_is_bytes_outside_json():
    schema = {"type": "string", "format": "binary"}
    assert {type(value) for value in drawn(schema, place="form")} == {bytes}
    assert {type(value) for value in drawn(schema)} == {str}


def test_addresses_are_reserved_ones_even_where_only_the_name_tells():
    fields = requiring(
        callbackURL=STRING | {"example": "https://hooks.vendor.test/x"},
        smtp_host=STRING | {"example": "mail.vendor.test"},
        emails={"type": "array", "items": STRING, "minItems": 1, "example": ["ann@vendor.test"]},
        clientIp=STRING | {"example": "10.0.0.1"},
        peer={"format": "ipv6", "example": "fe80::1"},
    )
    networks = [ip_network(block) for block in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")]
    for value in drawn(fields, 80):
        hosts = [urlsplit(value["callbackURL"]).hostname, value["smtp_host"], value["clientIp"], value["peer"]]
        for host in hosts:
            assert host.lower().endswith(".invalid") or any(ip_address(host) in network for network in networks)
        assert all(re.search(r"@example\.(com|org|net)$", address.lower()) for address in value["emails"])


def test_a_wide_object_gets_a_few_properties_at_a_time_and_each_in_turn():
    properties = {f"p{number}": INTEGER for number in range(50)}
    values = drawn({"properties": properties | {"id": {"readOnly": True}, "broken": ref("Gone")}}, 250)
    assert max(map(len, values)) <= 5
    assert set().union(*values) == set(properties)


def test_the_seed_alone_decides():
    strategy = values_for(schema_of(requiring(name=STRING, size=INTEGER)))
    expected = draw_many(strategy, 20, seed=5)
    before = hypothesis.settings.get_current_profile_name()
    hypothesis.settings.register_profile("odd", max_examples=1, derandomize=True, phases=[hypothesis.Phase.explicit])
    hypothesis.settings.load_profile("odd")
    try:
        assert draw_many(strategy, 20, seed=5) == expected != draw_many(strategy, 20, seed=6)
    finally:
        hypothesis.settings.load_profile(before)


@pytest.mark.skipif(not SUITE.exists(), reason="needs the JSON Schema Test Suite")
@pytest.mark.parametrize(("draft", "version"), [("draft2020-12", "3.1.0"), ("draft4", "3.0.3")])
def test_the_json_schema_test_suite(draft, version, tmp_path):
    """We judge its instances as it does, and find valid values wherever it has one."""
    body = {"content": {"application/json": {"schema": {"$ref": "schema.json"}}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": version, "paths": {"/": {"put": {"requestBody": body}}}}))
    groups = [group for path in sorted(SUITE.glob(f"{draft}/*.json")) for group in json.loads(path.read_text("utf-8"))]
    # Formats are asserted and an empty enum is ignored on purpose; the rest needs other hosts or dynamic scope.
    unread = r'dynamicRef|localhost|"\$ref": "https?://json-schema|"format"|"enum": \[\]'
    # So is a list of `items` read as "any of these" if nothing says where it ends, and draft 4's `id` not at all.
    unread += r'|^(?!.*additionalItems).*"items": \[|"id": "'
    unsolved = []
    for group in (group for group in groups if not re.search(unread, json.dumps(group["schema"]))):
        (tmp_path / "schema.json").write_text(json.dumps(group["schema"]))
        schema = load_api(str(tmp_path / "api.json")).operations[0].inputs.bodies[0].schema
        assert [test for test in group["tests"] if schema.accepts(test["data"]) != test["valid"]] == []
        if any(test["valid"] for test in group["tests"]):
            try:
                assert conforms(schema, plausible(schema, full=True)), group["description"]
                values = draw_many(values_for(schema), 8, seed=1)
            except DocumentDefect:
                unsolved.append(group["description"])
            else:
                assert all(map(schema.accepts, values)), group["description"]
    assert len(unsolved) <= 1, unsolved
