"""Notes with one bug: a pinned note can be deleted. With MENDED=1 it cannot."""

import itertools
import os

from flask import Flask, abort, request

app, notes, ids = Flask(__name__), {}, itertools.count(1)
EMPTY = {"title": "", "text": "", "pinned": False}


def given():
    body = request.get_json(silent=True)
    if not isinstance(body, dict) or any(
        name not in EMPTY or type(body[name]) is not type(EMPTY[name]) for name in body
    ):
        abort(400)
    return body


@app.post("/notes")
def create():
    note = EMPTY | given() | {"id": next(ids)}
    notes[note["id"]] = note
    return note, 201


@app.route("/notes/<int:key>", methods=["GET", "PATCH", "DELETE"])
def note(key):
    if key not in notes:
        abort(404)
    if request.method == "DELETE":
        if notes[key]["pinned"] and "MENDED" in os.environ:
            abort(409)
        del notes[key]
        return "", 204
    if request.method == "PATCH":
        notes[key] |= given()
    return notes[key]
