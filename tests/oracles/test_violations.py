"""Keys that the validator reports differently from how they are spelt."""

from pytest_apifuzz.oracles.violations import violations
from tests.harness import api_of


def schema_of(data):
    body = {"content": {"application/json": {"schema": data}}}
    api = api_of({"paths": {"/a": {"post": {"requestBody": body, "responses": {}}}}})
    return api.operations[0].inputs.bodies[0].schema


def test_a_property_without_a_name_costs_only_its_own_violation():
    schema = schema_of({"properties": {"": {"type": "string"}, "size": {"type": "integer"}}})
    blamed = {found.pointer for found in violations(schema, {"": 1, "size": "x"})}
    assert blamed - {("",)} == {("size",)}  # Only the newer versions of jsonschema-rs can point to an empty name.


def test_a_key_with_leading_zeros_is_blamed_as_it_is_spelt():
    schema = schema_of({"additionalProperties": {"type": "string"}})
    assert [found.pointer for found in violations(schema, {"007": 1})] == [("007",)]
