"""OpenAPI links."""

import json

import pytest

from tests.harness import fuzz, replays
from tests.one_operation import INTEGER, STRING, parameter
from tests.services import Service, Table, members


def linking(service, **link):
    """`POST /a` makes something, and its link leads to the operation called `next`."""
    made = Table(70_001)
    responses = {"201": {"links": {"next": {"operationId": "next", **link}}}, "default": {}}
    service.on("POST /a", lambda c: made.add(odd={"n": 4711}, owner={"id": 5}, by=5), creates=True, responses=responses)
    return made


def test_a_link_gives_constants_embedded_expressions_and_a_body():
    def service(mended):
        service = Service()
        body = {"thing": "$response.body#/id", "kind": "zq", "parts": "$response.body#/odd"}
        parameters = {"key": "k-{$response.body#/id}-{$statusCode}", "query.mode": "deep", "on": True}
        made = linking(service, parameters=parameters, requestBody=body)
        optional = [
            parameter("query", schema, name, required=False)
            for name, schema in [("mode", STRING), ("on", {"type": "boolean"})]
        ]
        takes = members("thing", thing=INTEGER, kind=STRING, parts=members(n=INTEGER), size=INTEGER)

        @service.on("POST /b/{key}/c", body=takes, operationId="next", parameters=optional)
        def follow(c, key):
            linked = (
                c.body["thing"] in made
                and key == f"k-{c.body['thing']}-201"
                and c.query == {"mode": "deep", "on": "true"}
            )
            if not (linked and c.body.get("kind") == "zq" and c.body.get("parts") == {"n": 4711}):
                return 422, None
            return (500, None) if c.body.get("size", 0) < 0 and not mended else {}

        return service

    (finding,) = fuzz(service(False).document, service(False), only=["POST /b/{key}/c"], cases=200).findings
    assert json.loads(finding.exchanges[-1].request.body)["size"] == -1
    assert [replays(finding, service(mended)) for mended in (False, True)] == [True, False]


@pytest.mark.parametrize(
    "value", [5, "$response.body#/owner/id", "{$response.body#/owner/id}", "{$response.body#/id}0"]
)
def test_a_link_does_not_make_a_key_the_runs_own(value):
    service, deleted = Service(), []
    linking(service, parameters={"id": value})
    service.on("DELETE /z/{id}", lambda c, key: deleted.append(key) or (404, None), operationId="next")
    fuzz(service.document, service, phases="reach")
    assert deleted
    assert [key for key in deleted if key < 10**6] == []


def test_a_link_to_the_creates_own_key_may_be_written_to():
    service = Service()
    made = linking(service, parameters={"ticket": "t-{$response.body#/id}"})
    service.on(
        "DELETE /z/{ticket}", lambda c, key: made.remove(int(key[2:]) if key[2:].isdecimal() else 0), operationId="next"
    )
    assert any(
        exchange.response.ok for exchange in fuzz(service.document, service, phases="reach").sent("DELETE /z/{ticket}")
    )
