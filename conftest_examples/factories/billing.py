"""A billing API. Invoices come from another system and users from an administrator, so it can create neither."""

import os
import secrets

from flask import Flask, abort, g, request

MENDED = bool(os.environ.get("MENDED"))
app = Flask(__name__)
invoices, users = {}, {}


def import_invoice():
    number = f"INV-{secrets.token_hex(4)}"
    invoices[number] = {"number": number, "paid": False}
    return invoices[number]


def add_user():
    token = secrets.token_hex(16)
    users[token] = {"id": secrets.token_hex(4), "nickname": "New user"}
    return token


@app.before_request
def authenticate():
    g.token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if g.token not in users:
        abort(401)


@app.get("/invoices/<number>")
def read_invoice(number):
    return invoices.get(number) or abort(404)


@app.post("/invoices/<number>/pay")
def pay_invoice(number):
    invoice, payment = invoices.get(number) or abort(404), request.get_json()
    if not isinstance(payment, dict) or type(payment.get("instalments")) is not int:
        abort(400)
    if invoice["paid"] or (MENDED and payment["instalments"] == 0):
        abort(409)
    share = 100 // payment["instalments"]  # the bug
    invoice["paid"] = True
    return {"percent_due_now": share}


@app.delete("/invoices/<number>")
def void_invoice(number):
    return ("", 204) if invoices.pop(number, None) else abort(404)


@app.get("/me")
def read_account():
    return users[g.token]


@app.patch("/me")
def change_account():
    change = request.get_json()
    if not isinstance(change, dict) or not isinstance(change.get("nickname"), str):
        abort(400)
    if MENDED and not change["nickname"]:
        abort(400)
    users[g.token]["nickname"] = change["nickname"][0].upper() + change["nickname"][1:]  # the bug
    return users[g.token]


@app.delete("/me")
def close_account():
    del users[g.token]
    return "", 204
