"""What the document spells out is sent: examples, media types and odd numbers."""

import re
import time
from urllib.parse import parse_qs, unquote

import pytest
from fastapi import FastAPI
from pydantic import BaseModel
from werkzeug import Request, Response

from tests.harness import fuzz, replays
from tests.one_operation import FORM, INTEGER, JSON, STRING, array, parameter, record

VENDOR = "application/vnd.kiln.v2+json"


def document(path="/kilns", method="get", **keys):
    return {"openapi": "3.2.0", "paths": {path: {method: {"responses": {"200": {}, "400": {}}, **keys}}}}


def app_of(handler=lambda request: Response()):
    return lambda environ, start_response: handler(Request(environ))(environ, start_response)


def requests_for(described, **options):
    return [exchange.request for exchange in fuzz(described, app_of(), **options).exchanges]


def offering(*types):
    return document(responses={"200": {"content": {name: {} for name in types}}})


def test_each_documented_type_is_asked_for():
    def export(mended):
        def handle(request):
            wanted = request.headers["Accept"]
            status = 406 if wanted == "application/xml" else 500 if "csv" in wanted and not mended else 200
            return Response("{}", status, content_type=JSON)

        return app_of(handle)

    described = offering("text/csv", JSON, "application/xml", "image/*")
    result = fuzz(described, export(mended=True))
    assert result.found == []
    assert {e.request.header("Accept") for e in result.exchanges} == {None, "text/csv", JSON, "application/xml"}
    (finding,) = fuzz(described, export(mended=False)).findings
    assert finding.claim.summary == "500 when text/csv is asked for"
    assert [replays(finding, export(mended)) for mended in (False, True)] == [True, False]


def test_a_vendors_type_is_named_in_every_request():
    assert requests_for(offering(VENDOR))[0].header("Accept") == f"{VENDOR}, */*;q=0.1"


def test_every_example_of_every_media_type_is_sent():
    pet = record(["name"], name=STRING, id=INTEGER | {"readOnly": True}, age=INTEGER | {"examples": [3, 14]})
    examples = {
        JSON: [*({"name": f"json{n}", "id": 1} for n in range(8)), '{"name": "quoted"}'],
        FORM: [{"name": "form"}, "name=spelled&age=2"],
        "application/xml": ["<pet><name>marked</name></pet>"],
        "application/yaml": ["name: indented"],
    }
    content = {
        name: {"schema": pet, "examples": {str(n): {"value": value} for n, value in enumerate(values)}}
        for name, values in examples.items()
    }
    query = parameter("query", STRING | {"examples": [f"q{n}" for n in range(5)]}, required=False)
    result = fuzz(document(method="post", requestBody={"content": content}, parameters=[query]), app_of())
    sent = " ".join(f"{e.request.target} {e.request.text}" for e in result.exchanges)
    wanted = [*(f'{{"name":"json{n}"}}' for n in range(8)), '"quoted"}', "name=form", "name=spelled&age=2", ">marked<"]
    assert [
        text for text in [*wanted, "indented", *(f"p=q{n}" for n in range(5)), '"age":14'] if text not in sent
    ] == []
    assert result.run.notes == []


def test_an_example_that_breaks_its_schema_is_pointed_out_and_only_a_crash_counts():
    content = {JSON: {"schema": array(STRING), "example": {"first": "a"}}}
    described = document(
        method="post", requestBody={"content": content}, parameters=[parameter("query", STRING, example=5)]
    )
    result = fuzz(described, app_of(), phases="reach")
    assert result.found == []
    assert result.run.notes == [
        'POST /kilns: the example {"first":"a"} of the application/json body breaks its schema: '
        "it is an object, not of type array"
    ]
    crashing = app_of(lambda request: Response(status=500 if b"first" in request.get_data() else 200))
    assert fuzz(described, crashing, phases="reach").found == [("POST /kilns", "server-error")]


@pytest.mark.parametrize(
    "given",
    [
        {"example": "a/b"},
        {"example": "a/b", "schema": STRING | {"pattern": "^[a-z]+/[a-z]+$"}},
        *({"schema": STRING | keys} for keys in ({"enum": ["c", "a/b"]}, {"default": "a/b"})),
    ],
)
def test_a_documented_path_value_is_sent_with_its_slash_escaped(given):
    described = document("/refs/{p}", parameters=[parameter("path", STRING) | given])
    assert "/refs/a%2Fb" in {request.target for request in requests_for(described)}


def test_a_whole_query_string_follows_its_encoding_and_content_schemas():
    fields = record(
        ["box", "ids", "where"],
        box=record(["w"], w=INTEGER),
        ids=array(INTEGER, minItems=2),
        where=STRING | {"contentMediaType": JSON, "contentSchema": record(["n"], n=INTEGER | {"minimum": 7})},
    )
    encoding = {"box": {"style": "deepObject"}, "ids": {"style": "pipeDelimited", "explode": False}}
    whole = {
        "name": "all",
        "in": "querystring",
        "required": True,
        "content": {FORM: {"schema": fields, "encoding": encoding}},
    }
    first = requests_for(document(parameters=[whole]), phases="reach")[0]
    assert parse_qs(first.target.partition("?")[2]) == {"box[w]": ["1"], "ids": ["1|1"], "where": ['{"n":7}']}


def test_a_whole_query_string_may_be_json():
    def handle(request):
        return Response(status=200 if re.fullmatch(r'\{"n":-?[0-9]+\}', unquote(request.query_string)) else 400)

    whole = {
        "name": "all",
        "in": "querystring",
        "required": True,
        "content": {JSON: {"schema": record(["n"], n=INTEGER)}},
    }
    result = fuzz(document(parameters=[whole]), app_of(handle))
    assert (result.exchanges[0].request.target, result.found) == ("/kilns?%7B%22n%22%3A1%7D", [])


class Dose(BaseModel):
    grams: float
    note: str


def test_values_that_json_can_spell_and_python_cannot_write_back_are_sent():
    app = FastAPI()

    @app.post("/doses")
    async def dose(dose: Dose):
        return dose.model_dump()

    result = fuzz(app.openapi(), app)
    causes = {finding.claim.summary.partition(" when ")[2] for finding in result.findings}
    assert causes == {'"grams" is 1e999', '"note" is "a\\ud800"'}
    assert all(finding.reproduced and replays(finding, app) for finding in result.findings)
    assert any(b'"grams":1e999' in exchange.request.body for exchange in result.exchanges)


def test_a_server_that_long_polls_is_reached_and_kept_waiting_once():
    def poll(request):
        seconds = request.args.get("timeout", "30")
        if not seconds.isdecimal() or len(request.args.getlist("timeout")) > 1:
            return Response(status=400)
        time.sleep(min(int(seconds), 5))
        return Response()

    timeout = parameter("query", INTEGER | {"default": 30, "minimum": 0}, "timeout", required=False)
    result = fuzz(document(summary="Waits for news", parameters=[timeout]), app_of(poll), timeout=0.2)
    assert result.found == []
    assert result.run.reached
    assert sum(exchange.response.failure == "timeout" for exchange in result.exchanges) == 1
