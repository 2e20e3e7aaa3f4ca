"""Each kind of fault is found by the whole engine, and its mended twin gets no finding on any seed."""

import json
import re
import sqlite3
from datetime import UTC, datetime
from typing import Annotated, Literal

import pytest
from fastapi import FastAPI, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from werkzeug import Request, Response

from tests.harness import fuzz, replays
from tests.one_operation import BOOLEAN, FORM, INTEGER, JSON, MULTIPART, STRING, array, parameter, record, ref

SEEDS = range(4)
OK_OR_400 = {"200": {}, "400": {}}


def findings(document, app, seed=0, cases=60):
    result = fuzz(document, app, seed=seed, cases=cases)
    assert result.run.reached
    assert all(finding.reproduced and replays(finding, app) for finding in result.findings)
    return sorted((finding.claim.oracle, finding.claim.field) for finding in result.findings)


def document(method="post", path="/kilns", schemas=None, responses=OK_OR_400, **keys):
    paths = {path: {method: {"responses": responses, **keys}}}
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}}


def taking(schema, media_type=JSON, **keys):
    return document(requestBody={"required": True, "content": {media_type: {"schema": schema}}}, **keys)


def giving(schema, **keys):
    return document("get", responses={"200": {"content": {JSON: {"schema": schema}}}, "204": {}}, **keys)


def reply(value, status=200, content_type=JSON, **headers):
    return Response(json.dumps(value), status, headers, content_type=content_type)


def verdict(ok):
    return Response(status=200 if ok else 400)


def members(request):
    value = request.get_json(silent=True)
    return value if isinstance(value, dict) else {}


def exclusive_bound(request, mended):
    return verdict(request.args.get("cone") in ("7", "8", *([] if mended else ["9"])))


def extra_property(request, mended):
    body = members(request)
    return verdict(isinstance(body.get("glaze"), str) and not (mended and len(body) > 1))


def deep_in_a_tree(request, mended):
    def valid(node, depth):
        below = node.get("below", []) if isinstance(node, dict) else None
        named = isinstance(below, list) and (
            isinstance(node.get("mark"), str) or (depth == 1 and not mended and "mark" not in node)
        )
        return named and all(valid(each, depth + 1) for each in below)

    return verdict(valid(members(request), 0))


def deep_object(request, mended):
    return verdict(re.fullmatch(r"-?\d+" if mended else r".*", request.args.get("size[tall]", "1"), re.ASCII))


def form_enum(request, mended):
    return verdict(request.form.get("fuel") in ("gas", "wood") or (not mended and "fuel" in request.form))


def multipart_json(request, mended):
    try:
        glossy = json.loads(request.form["finish"])["glossy"]
    except (KeyError, TypeError, ValueError):
        return verdict(False)
    return verdict("photo" in request.files and (isinstance(glossy, bool) or not mended))


def integer_column(request, mended):
    weight = members(request).get("weight")
    if type(weight) is not int or (mended and weight.bit_length() > 63):
        return verdict(False)
    sqlite3.connect(":memory:").execute("select ?", [weight]).connection.close()
    return verdict(True)


def last_day(request, mended):
    try:
        datetime.fromisoformat(request.args.get("fired", "").replace("\x00", "?")).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        if isinstance(error, OverflowError) and not mended:
            raise
        return verdict(False)
    return verdict(True)


def business_rule(request, mended):
    start, end = (members(request).get(name) for name in ("start", "end"))
    if not (type(start) is type(end) is int):
        return verdict(False)
    return Response(status=200 if start <= end else 400 if mended else 409)


def text_path(request, mended):
    assert re.fullmatch(r"/kilns/(?!\.\.?$)[^/]+", request.environ["RAW_URI"])
    assert mended or "\x00" not in request.path
    return verdict(True)


BOUNDED = {"type": "integer", "minimum": 6, "exclusiveMinimum": True, "maximum": 9, "exclusiveMaximum": True}
SHELF = {"Shelf": record(["mark"], mark=STRING, below=array(ref("Shelf")))}
UPLOAD = record(["finish", "photo"], finish=record(["glossy"], glossy=BOOLEAN), photo={**STRING, "format": "binary"})
KILN = record(["id", "key"], id={**INTEGER, "readOnly": True}, key={**STRING, "writeOnly": True})
TWINS = {
    "exclusive bound": (
        document("get", parameters=[parameter("query", BOUNDED, "cone")]),
        exclusive_bound,
        ("invalid-accepted", "query.cone"),
    ),
    "extra property": (
        taking({**record(["glaze"], glaze=STRING), "additionalProperties": False}),
        extra_property,
        ("invalid-accepted", "body"),
    ),
    "recursion": (taking(ref("Shelf"), schemas=SHELF), deep_in_a_tree, ("invalid-accepted", "body.below[*].mark")),
    "deep object": (
        document(
            "get", parameters=[parameter("query", record(tall=INTEGER), "size", style="deepObject", explode=True)]
        ),
        deep_object,
        ("invalid-accepted", "query.size.tall"),
    ),
    "form": (
        taking(record(["fuel"], fuel={"enum": ["gas", "wood"]}), FORM),
        form_enum,
        ("invalid-accepted", "body.fuel"),
    ),
    "multipart": (taking(UPLOAD, MULTIPART), multipart_json, ("invalid-accepted", "body.finish.glossy")),
    "integer ends": (taking(record(["weight"], weight=INTEGER)), integer_column, ("server-error", "body.weight")),
    "extreme date": (
        document("get", parameters=[parameter("query", {**STRING, "format": "date-time"}, "fired")]),
        last_day,
        ("server-error", "query.fired"),
    ),
    "text in a path": (
        document("get", "/kilns/{p}", parameters=[parameter("path", STRING)]),
        text_path,
        ("server-error", "path.p"),
    ),
    "business rule": (
        taking(record(["start", "end"], start=INTEGER, end=INTEGER)),
        business_rule,
        ("undocumented-status", None),
    ),
    "direction": (giving(KILN), lambda _, mended: reply({"id": 1} if mended else {}), ("response-schema", "body.id")),
    "many items": (
        giving(array(record(hot=BOOLEAN))),
        lambda _, mended: reply([{"hot": mended or 1}] * 9, content_type=f"{JSON}; charset=UTF-8"),
        ("response-schema", "body[*].hot"),
    ),
    "content type": (
        giving(record()),
        lambda _, mended: Response(status=204) if mended else Response("<p>", content_type="text/html"),
        ("content-type", None),
    ),
    "header": (
        document("get", responses={"200": {"headers": {"Heat": {"required": True, "schema": INTEGER}}}}),
        lambda _, mended: reply({}, Heat="900" if mended else "high"),
        ("response-headers", "header.Heat"),
    ),
}


def app_of(handler, mended):
    return lambda environ, start_response: handler(Request(environ), mended)(environ, start_response)


@pytest.mark.parametrize("name", TWINS)
def test_the_fault_is_one_finding(name):
    described, handler, expected = TWINS[name]
    assert findings(described, app_of(handler, mended=False)) == [expected]


@pytest.mark.parametrize("name", TWINS)
def test_the_mended_twin_gets_none(name):
    described, handler, _ = TWINS[name]
    assert [findings(described, app_of(handler, mended=True), seed) for seed in SEEDS] == [[] for _ in SEEDS]


class Firing(BaseModel):
    model_config = ConfigDict(extra="forbid")
    title: str = Field(min_length=2, max_length=30, pattern=r"^\w+$")
    heat: float = Field(gt=0, le=1400, multiple_of=0.5)
    fuel: Literal["gas", "wood"] = "gas"
    starts: datetime | None = None
    shelves: list[int] = Field([], max_length=3)
    notes: dict[str, str | bool] = {}
    before: "Firing | None" = None


def test_a_frameworks_own_leniency_is_no_finding():
    app = FastAPI()
    # FastAPI's own handler quotes the input, and crashes if that is NaN or half a character.
    app.add_exception_handler(RequestValidationError, lambda request, error: JSONResponse({}, 422))

    @app.post("/kilns/{kiln}/firings")
    async def fire(
        kiln: int, firing: Firing, dry: bool = False, tag: Annotated[list[int], Query(max_length=2)] = ()
    ) -> Firing:
        return firing.model_copy(update={"notes": {}, "before": None})

    assert findings(app.openapi(), app, cases=400) == []
