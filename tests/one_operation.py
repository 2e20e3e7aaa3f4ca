"""Documents of one operation, and exchanges with it that need no server."""

import json
from dataclasses import replace

from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.oracles.model import Observation
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import OperationSettings
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire.messages import Response

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
STRING, INTEGER, BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def load(document):
    return load_api("http://localhost/openapi.json", lambda _: json.dumps(document).encode())


def operation(*parameters, path="/things", method="post", schemas=None, version="3.1.0", **keys):
    paths = {path: {method: {"parameters": list(parameters), **keys}}}
    return load({"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}}).operations[0]


def parameter(location, schema, name="p", **keys):
    return {"name": name, "in": location, "schema": schema, "required": True, **keys}


def with_parameter(location, schema, **keys):
    return operation(parameter(location, schema, **keys), path="/things/{p}" if location == "path" else "/things")


def with_body(schema, media_type=JSON, encoding=None, required=True, **keys):
    content = {media_type: {"schema": schema, "encoding": encoding or {}}}
    return operation(requestBody={"required": required, "content": content}, **keys)


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **keys):
    return {"type": "array", "items": items, **keys}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def case_of(operation, **values):
    return Case(operation, values, next(iter(operation.inputs.bodies), None))


def request_of(case):
    return fill(to_step(case), {}, "http://localhost")


def answer(status=200, body=None, content_type=JSON, headers=None, **keys):
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    labelled = {"Content-Type": content_type} if body is not None and content_type else {}
    return Response(status, tuple((labelled | (headers or {})).items()), data, **keys)


def observed(case, response, identity="user", accepted_before=True, **settings):
    case = replace(case, identity=identity)
    return Observation(
        case, Exchange(request_of(case), response, identity), OperationSettings(**settings), accepted_before
    )
