from base64 import b64decode
from datetime import date
from random import Random

import pytest

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.plausible import BUILT_IN_PROVIDERS, plausible, unique_for
from pytest_apifuzz.scenario.model import Unique
from tests.described import requiring, schema_of
from tests.one_operation import ref

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def test_the_smallest_value_and_the_full_one():
    optional = {"public": {"type": "boolean", "default": False}, "parent": ref("Post"), "id": {"readOnly": True}}
    post = requiring(votes=INTEGER, scores={"type": "array", "items": {"enum": [None, 5]}})
    post["properties"] |= optional | {"broken": ref("Gone")}
    schema = schema_of(ref("Post"), Post=post)
    assert plausible(schema) == {"votes": 1, "scores": [5]}
    assert plausible(schema, full=True) == {"votes": 1, "scores": [5], "public": True}


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("timeZone", STRING, "UTC"),
        ("label_color", {"pattern": "^[0-9a-f]{6}$"}, "00aabb"),
        ("country_code", STRING | {"minLength": 3}, "USA"),
        ("avatar_url", STRING, "https://example.invalid/"),
        ("size", INTEGER | {"example": "large", "default": 7}, 7),
        ("hook", {"type": "string", "default": "https://hooks.shop.test/a"}, "https://example.invalid/a"),
        ("size", {"type": "number", "multipleOf": 1e308, "minimum": 0}, 0),
        ("size", INTEGER | {"examples": [3], "default": 7}, 3),
        ("size", {"anyOf": [{"type": "null"}, INTEGER | {"maximum": -5}]}, -5),
        ("", {}, {}),
    ],
)
def test_values_are_guessed_from_the_name_and_the_schema(name, schema, expected):
    assert plausible(schema_of(schema), name) == expected


def test_dates_are_in_a_believable_order_and_content_is_encoded():
    day = {"format": "date"}
    content = STRING | {"description": "Must be Base64 encoded"}
    value = plausible(schema_of(requiring(startDate=day, endDate=day, expires_at=day, content=content)))
    assert value["startDate"] < value["endDate"] < date.today().isoformat() < value["expires_at"]
    assert b64decode(value["content"], validate=True)


def test_names_are_fresh_despite_an_example():
    value = plausible(schema_of(requiring(userName=STRING | {"example": "ann"}, email=STRING, id={"format": "uuid"})))
    assert value == {"userName": Unique(), "email": Unique(suffix="@example.com"), "id": Unique("uuid")}


@pytest.mark.parametrize(
    "schema",
    [
        STRING | {"maxLength": 8},
        STRING | {"minLength": 40},
        {"pattern": "^[A-Z]+$"},
        {"pattern": r"^SKU-\d{6}$"},
        {"pattern": "^[0-9a-f]{24}$"},
        {"anyOf": [INTEGER | {"format": "int32"}, {"type": "null"}]},
    ],
)
def test_unique_values_fit_their_schema(schema):
    translated, source = schema_of(schema), Random(1)
    values = {unique_for(translated).new(source) for _ in range(50)}
    assert len(values) == 50
    assert all(map(translated.accepts, values))


@pytest.mark.parametrize("schema", [{"enum": ["a"]}, STRING | {"maxLength": 2}, INTEGER | {"maximum": 100}])
def test_a_small_space_has_no_improbable_value(schema):
    assert unique_for(schema_of(schema)) is None


def test_a_providers_candidates_are_checked():
    def isbns(name, schema):
        return ["too long for it", "0306406152"] if name == "isbn" else []

    schema = schema_of(requiring(isbn=STRING | {"maxLength": 10}))
    assert plausible(schema, providers=[isbns, *BUILT_IN_PROVIDERS]) == {"isbn": "0306406152"}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        (requiring(owner=ref("Gone")), r"owner: \$ref #/components/schemas/Gone points to nothing"),
        (ref("Loop"), "next: Loop requires itself without end"),
        (requiring(n=INTEGER | {"minimum": 5, "maximum": 2}), "n: no integer was found that fits m.*imum . *, m.*imum"),
        (STRING | {"minLength": 5, "maxLength": 2}, "no string was found"),
        (STRING | {"minLength": 10**9}, "no string was found"),
        ({"type": "array", "minItems": 10**9}, "minItems 1000000000 cannot be met"),
        ({"items": {"type": "boolean"}, "minItems": 3, "uniqueItems": True}, "too few different items"),
        ({"minItems": 999, "items": {"minItems": 999, "items": {"type": "null"}}}, "more than 50,000 parts"),
        ({"allOf": [STRING, INTEGER]}, "types that exclude each other"),
        ({"required": ["a"], "additionalProperties": False}, "a is required, but additionalProperties forbids it"),
        ({"oneOf": [STRING, STRING]}, "no string was found"),
    ],
)
def test_an_impossible_schema_says_where_and_why(schema, why):
    with pytest.raises(DocumentDefect, match=why):
        plausible(schema_of(schema, Loop=requiring(next=ref("Loop"))))


def test_many_long_strings_are_a_defect_before_they_fill_the_memory():
    with pytest.raises(DocumentDefect, match="as much text"):
        plausible(schema_of({"type": "array", "minItems": 9000, "items": {"type": "string", "minLength": 900_000}}))


def chain_of(link, end, length):
    links = {f"S{number}": link(ref(f"S{number + 1}")) for number in range(length)}
    return schema_of(ref("S0"), **links, **{f"S{length}": end})


@pytest.mark.parametrize("union", ["oneOf", "anyOf"])
def test_unions_that_double_at_each_step_are_a_defect_and_judge_nothing(union):
    schema = chain_of(lambda rest: {union: [rest, rest]}, STRING, 30)
    with pytest.raises(DocumentDefect, match="S0 takes more than 100,000 subschemas"):
        plausible(schema)
    assert schema.accepts(5)


def test_the_search_for_a_value_is_given_up():
    impossible = INTEGER | {"minimum": 5, "maximum": 2}
    schema = chain_of(lambda rest: {"anyOf": [requiring(a=rest), requiring(b=rest), requiring(c=rest)]}, impossible, 15)
    with pytest.raises(DocumentDefect, match="given up after 10,000 dead ends"):
        plausible(schema)


def test_thirty_joined_unions_have_a_value_and_few_branches():
    unions = [{"oneOf": [requiring(**{f"{side}{number}": INTEGER}) for side in "ab"]} for number in range(30)]
    schema = schema_of({"allOf": unions})
    assert plausible(schema) == {f"a{number}": 1 for number in range(30)}
    for _ in range(10):
        schema = schema.branches[1]
    assert len(schema.branches) == 1


def test_nested_repeats_in_a_pattern_do_not_multiply():
    schema = schema_of({"pattern": "^" + "(" * 20 + "ab" + ")+c?" * 20 + "$"})
    value = plausible(schema)
    assert schema.accepts(value)
    assert len(value) < 5000
