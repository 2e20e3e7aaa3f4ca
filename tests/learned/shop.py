"""A service that is stricter and looser than its document, which is given in each version."""

import itertools
import json

from flask import Flask, abort, request


def create_app():
    app, shelves, ids = Flask(__name__), {}, itertools.count(4711)

    @app.post("/shelves")
    def create():
        body = request.get_json(silent=True)
        body = body if isinstance(body, dict) else {}
        if not isinstance(body.get("name"), str) or "wood" not in body:
            return {"error": f"{'wood' if 'name' in body else 'name'} is required"}, 400
        if body["wood"] not in ("oak", "pine"):
            return {"error": "wood must be one of 'oak', 'pine'"}, 400
        shelves[key] = {"id": (key := next(ids)), "name": body["name"], "wood": None, "maker": None, "tags": [None]}
        return shelves[key], 201

    @app.route("/shelves/<int:key>", methods=["GET", "PATCH"])
    def shelf(key):
        if request.method == "GET" and "depth" not in request.args:
            return {"error": "depth is required"}, 422
        return shelves.get(key) or abort(404)

    app.get("/broken", endpoint="broken")(lambda: ({}, 500))
    app.get("/moved", endpoint="moved")(lambda: ({}, 302, {"Location": "/login"}))
    return app


def document(version):
    """The operations share their parameters, their body and their response."""
    old = version == "2.0"

    def ref(folder, name):
        return {"$ref": f"#/{folder.replace('schemas', 'definitions') if old else f'components/{folder}'}/{name}"}

    def typed(schema):
        return schema if old else {"schema": schema}

    def content(name):
        schema = {"schema": ref("schemas", name)}
        return schema if old else {"content": {"application/json": schema}}

    text, number = {"type": "string"}, {"type": "integer"}
    shelf = {"id": number, "wood": text | {"enum": ["oak"]}, "maker": ref("schemas", "Maker")}
    shelf |= {"seller": ref("schemas", "Maker"), "tags": {"type": "array", "items": text}}
    new = {"name": text, "wood": text, "size": {"type": "object", "properties": {"width": number}}}
    parts = {
        "definitions" if old else "schemas": {
            "Maker": {"type": "object"},
            "Shelf": {"type": "object", "properties": shelf},
            "NewShelf": {"type": "object", "properties": new},
        },
        "responses": {"Shelf": {"description": "A shelf", **content("Shelf")}},
        "parameters": {"depth": {"name": "depth", "in": "query", **typed(number)}},
    }
    if old:
        parts["parameters"]["body"] = {"name": "body", "in": "body", **content("NewShelf")}
    else:
        parts["requestBodies"] = {"body": content("NewShelf")}
    body = {"parameters": [ref("parameters", "body")]} if old else {"requestBody": ref("requestBodies", "body")}
    shown, plain = ref("responses", "Shelf"), {"get": {"responses": {"200": {"description": "OK"}}}}
    paths = {
        "/shelves": {"post": {**body, "responses": {"201": shown}}},
        "/shelves/{id}": {
            "parameters": [{"name": "id", "in": "path", "required": True, **typed(number)}, ref("parameters", "depth")],
            "get": {"responses": {"200": shown}},
            "patch": {**body, "responses": {"200": shown}},
        },
        "/broken": plain,
        "/moved": plain,
    }
    head = {"swagger": version, **parts} if old else {"openapi": version, "components": parts}
    return json.loads(json.dumps({**head, "info": {"title": "Shelves", "version": "1"}, "paths": paths}))
