"""hypothesis-jsonschema's share of the fuzz cases. Hosts are checked as text: nothing here resolves one."""

import re
from itertools import islice, repeat

import pytest

from pytest_apifuzz.generate.places import carries
from pytest_apifuzz.generate.requests import concrete, plausible_case
from pytest_apifuzz.generate.second_generator import with_second_generator
from tests.harness import fuzz
from tests.one_operation import INTEGER, STRING, array, record, ref, with_body, with_parameter
from tests.services import Service, members


def theirs(operation, seed=1, count=96):
    ours = concrete(plausible_case(operation))
    cases = list(islice(with_second_generator(repeat(ours), seed, count), count))
    assert len(cases) == count
    return [case.values for case in cases if case.values != ours.values]


def test_it_draws_a_seeded_share():
    operation = with_body(record(["text", "size"], text=STRING, size=INTEGER))
    assert len(theirs(operation)) == 6
    assert theirs(operation) == theirs(operation) != theirs(operation, seed=2)


def test_it_finds_a_crash_that_our_generator_cannot():
    """Our dates lie between 2024 and 2056, or at the edges of the calendar."""
    service = Service()
    body = members("day", day={"type": "string", "format": "date"})
    service.on("POST /plans", lambda call: (500, None) if re.match(r"[3-8]\d{3}-", call.body["day"]) else {}, body=body)
    assert ("POST /plans", "server-error") in fuzz(service.document, service, phases="reach,fuzz", cases=150).found


def test_its_values_are_valid_and_harmless():
    properties = {
        "source": STRING | {"format": "uri"},
        "webhook": STRING,
        "peer": STRING | {"pattern": r"^https://[a-z]{3,9}\.[a-z]{2,9}/$"},
        "node": STRING | {"pattern": r"^[a-z]{3,9}(\.[a-z]{2,9}){1,2}$"},
        "email": STRING,
        "size": INTEGER | {"format": "int32"},
    }
    operation = with_body(record(properties, **properties, id=INTEGER | {"readOnly": True}))
    bodies = [values["body"] for values in theirs(operation)]
    assert len(bodies) > 4
    for body in bodies:
        assert body.keys() == properties.keys()
        assert operation.inputs.bodies[0].schema.accepts(body)
        assert all(re.search(r"example\.invalid(/|$)", body[name]) for name in ("source", "webhook", "peer", "node"))
        assert body["email"].endswith("@example.com")
        assert -(2**31) <= body["size"] < 2**31


@pytest.mark.parametrize("location", ["path", "header", "cookie"])
def test_its_values_fit_their_place(location):
    drawn = theirs(with_parameter(location, STRING), count=200)
    assert drawn
    assert all(carries(location, values[location]["p"]) for values in drawn)


@pytest.mark.parametrize(
    "hard",
    [
        ref("Tree"),
        STRING | {"pattern": r"^(\w+\s?)+$", "minLength": 40},
        STRING | {"minLength": 50_000},
        array(array(INTEGER, minItems=60), minItems=60),
        {"allOf": [{"anyOf": [record(**{f"{one}{n}": INTEGER}) for one in "abc"]} for n in range(12)]},
    ],
)
def test_it_draws_the_rest_of_a_body_that_has_a_part_that_is_too_hard(hard):
    tree = record(left=ref("Tree"), right=ref("Tree"))
    operation = with_body(record(["size"], size=INTEGER, hard=hard), schemas={"Tree": tree})
    bodies = [values["body"] for values in theirs(operation, count=48)]
    assert bodies
    assert all(map(operation.inputs.bodies[0].schema.accepts, bodies))


@pytest.mark.parametrize("limits", [{"pattern": r"^\p{Lu}+$"}, {"pattern": "^a*$", "minLength": 199, "maxLength": 199}])
def test_where_it_finds_no_value_ours_are_sent(limits):
    assert theirs(with_body(record(["code"], code=STRING | limits)), count=24) == []
