"""A service of 64 operations whose crashes have five causes. Every 500 reads the same, and no two fields are alike."""

import itertools
import logging
import re

from flask import Flask, request

NOUNS = "ant bee cat dog eel fox gnu hen ibis jay koi lark mole newt owl pig"


def insert(table, text):
    if "\0" in text:
        raise ValueError(f"cannot write to {table}: the text is not terminated")


def price(amount, label):
    share = 100 // amount
    return share, label.encode("ascii")


def page(number):
    if number > 2**31:
        raise OverflowError(f"the offset {number} does not fit")


def language(header):
    if len(header) > 200:
        raise LookupError("no such locale")


def make_app(log=None):
    app, ids = Flask("five"), itertools.count(1)
    app.logger.handlers[:], app.logger.propagate = [logging.FileHandler(log) if log else logging.NullHandler()], False
    for noun in NOUNS.split():

        def create(noun=noun):
            if not isinstance(text := _field(f"{noun}_name"), str):
                return {}, 400
            insert(f"{noun}s", text)
            return {"id": next(ids)}, 201

        def quote(noun=noun):
            amount, label = _field(f"{noun}_count"), _field(f"{noun}_label")
            if type(amount) is not int or not isinstance(label, str) or any(0xD800 <= ord(c) < 0xE000 for c in label):
                return {}, 400
            price(amount, label)
            return {}

        def listing(noun=noun):
            if not re.fullmatch(r"-?[0-9]+", number := request.args.get(f"{noun}_page", "1")):
                return {}, 400
            page(int(number))
            return []

        def greeting():
            language(request.headers.get("X-Locale", ""))
            return {}

        app.add_url_rule(f"/{noun}s", f"create {noun}", create, methods=["POST"])
        app.add_url_rule(f"/{noun}s", f"list {noun}", listing)
        app.add_url_rule(f"/q{noun}s", f"quote {noun}", quote, methods=["POST"])
        app.add_url_rule(f"/{noun}-greeting", f"greet {noun}", greeting)
    return app


def _field(name):
    body = request.get_json(silent=True)
    return body.get(name) if isinstance(body, dict) else None


def document():
    answers = {"responses": {"default": {"description": ""}}}

    def post(**fields):
        properties = {name: {"type": kind} for name, kind in fields.items()}
        schema = {"type": "object", "required": [*fields], "properties": properties}
        return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}, **answers}

    def get(name, place, kind):
        return {"parameters": [{"name": name, "in": place, "schema": {"type": kind}}], **answers}

    paths = {}
    for noun in NOUNS.split():
        paths[f"/{noun}s"] = {
            "post": post(**{f"{noun}_name": "string"}),
            "get": get(f"{noun}_page", "query", "integer"),
        }
        paths[f"/q{noun}s"] = {"post": post(**{f"{noun}_count": "integer", f"{noun}_label": "string"})}
        paths[f"/{noun}-greeting"] = {"get": get("X-Locale", "header", "string")}
    return {"openapi": "3.0.3", "info": {"title": "Five", "version": "1"}, "paths": paths}


app = make_app()
