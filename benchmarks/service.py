"""A service of 30 operations that keeps to its document, so that no fuzzer stops early or spends time shrinking."""

import itertools
import json
import random

import jsonschema_rs
from flask import Flask, abort, request
from werkzeug.exceptions import HTTPException

TOKEN = "Bearer benchmark-token"
TEXT = {"type": "string", "minLength": 1, "maxLength": 60}
COUNT = {"type": "integer", "minimum": 0, "maximum": 10_000}
ID = {"type": "integer", "minimum": 1}


def record(required, **properties):
    return {"type": "object", "required": required.split(), "properties": properties, "additionalProperties": False}


ADDRESS = record("city", street=TEXT, city=TEXT, postcode={"type": "string", "pattern": "^[0-9]{5}$"})
TAGS = {"type": "array", "items": TEXT, "maxItems": 5, "uniqueItems": True}
DATE = {"type": "string", "format": "date"}
RESOURCES = {
    "customers": record("name", name=TEXT, address=ADDRESS, born=DATE, newsletter={"type": "boolean"}),
    "warehouses": record("name address", name=TEXT, address=ADDRESS, capacity=COUNT),
    "products": record(
        "name price",
        name=TEXT,
        price={"type": "number", "minimum": 0},
        code={"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
        tags=TAGS,
    ),
    "orders": record(
        "lines",
        status={"type": "string", "enum": ["open", "paid", "sent"]},
        lines={"type": "array", "minItems": 1, "maxItems": 10, "items": record("item", item=TEXT, quantity=COUNT)},
        note={"type": ["string", "null"], "maxLength": 500},
    ),
    "payments": record(
        "cents method",
        cents=COUNT,
        reference={"type": "string", "format": "uuid"},
        method={"oneOf": [record("card", card=TEXT, expires=DATE), record("account", account=TEXT)]},
    ),
    "reviews": record("stars", stars={"type": "integer", "minimum": 1, "maximum": 5}, title=TEXT, tags=TAGS),
}
QUERY = {
    "limit": {"type": "integer", "minimum": 1, "maximum": 20},
    "order": {"type": "string", "enum": ["asc", "desc"]},
}


def many_resources(operations):
    """The six kinds of resource over and over, under made-up names, so that the service has this many operations."""
    syllables = ["".join(pair) for pair in itertools.product("bdfgklmnprtvz", "aou")]
    names = random.Random(1).sample(list(itertools.product(syllables, repeat=3)), operations // 5)
    return {"".join(name) + "ks": new for name, new in zip(names, itertools.cycle(RESOURCES.values()))}


def document(resources=RESOURCES):
    def content(schema):
        return {"application/json": {"schema": schema}}

    def operation(status, answer=None, body=None, **rest):
        refusal = {"description": "Refused", "content": content(record("error", error={"type": "string"}))}
        success = {"description": "Done", **({"content": content(answer)} if answer else {})}
        sent = {"requestBody": {"required": True, "content": content(body)}} if body else {}
        return {"responses": {status: success, "4XX": refusal}, **sent, **rest}

    paths = {}
    for name, new in resources.items():
        stored, key = {**new, "properties": {"id": ID, **new["properties"]}}, f"{name[:-1]}Id"
        search = [{"name": word, "in": "query", "schema": schema} for word, schema in QUERY.items()]
        paths[f"/{name}"] = {
            "get": operation("200", {"type": "array", "items": stored}, parameters=search),
            "post": operation("201", stored, new),
        }
        paths[f"/{name}/{{{key}}}"] = {
            "parameters": [{"name": key, "in": "path", "required": True, "schema": ID}],
            "get": operation("200", stored),
            "put": operation("200", stored, new),
            "delete": operation("204"),
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Benchmark", "version": "1"},
        "security": [{"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": paths,
    }


def create_app(resources=RESOURCES):
    app, ids = Flask(__name__), itertools.count(1)
    tables = {name: {} for name in resources}
    validators = {name: jsonschema_rs.validator_for(new, validate_formats=True) for name, new in resources.items()}
    resource = f"<any({', '.join(resources)}):name>"

    def checked(name):
        try:
            data = json.loads(request.get_data().decode()) if request.is_json else abort(415)
            return data if validators[name].is_valid(data) else abort(422)
        except (ValueError, RecursionError):
            abort(400)

    @app.before_request
    def authenticate():
        if request.url_rule and request.headers.get("Authorization") != TOKEN:
            abort(401)

    @app.route(f"/{resource}", methods=["GET", "POST"], provide_automatic_options=False)
    def collection(name):
        if request.method == "POST":
            new = {**checked(name), "id": next(ids)}
            tables[name][str(new["id"])] = new
            return new, 201
        allowed = {"limit": [str(number) for number in range(1, 21)], "order": ["asc", "desc"]}
        if any(len(values) > 1 or values[0] not in allowed.get(key, ()) for key, values in request.args.lists()):
            abort(422)
        rows = tables[name].values() if request.args.get("order") == "asc" else reversed(tables[name].values())
        return list(itertools.islice(rows, request.args.get("limit", 10, int)))

    @app.route(f"/{resource}/<key>", methods=["GET", "PUT", "DELETE"], provide_automatic_options=False)
    def member(name, key):
        if key not in tables[name]:
            abort(404)
        if request.method == "DELETE":
            del tables[name][key]
            return "", 204
        if request.method == "PUT":
            tables[name][key] = {**checked(name), "id": int(key)}
        return tables[name][key]

    @app.errorhandler(HTTPException)
    def refused(error):
        return {"error": error.name}, error.code, [pair for pair in error.get_headers() if pair[0] == "Allow"]

    return app
