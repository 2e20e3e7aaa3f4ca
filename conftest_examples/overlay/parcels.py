"""A carrier's service, which works but is not what its document says."""

import secrets

from flask import Flask, abort, request

app, parcels, tokens = Flask(__name__), {}, set()


@app.post("/token")
def log_in():
    if (request.form.get("username"), request.form.get("password")) != ("ann", "correct-horse-1"):
        return {"error": "invalid_grant"}, 400
    tokens.add(token := secrets.token_urlsafe())
    return {"access_token": token, "token_type": "bearer", "expires_in": 3600}


@app.post("/parcels")
def send():
    if not request.authorization or request.authorization.token not in tokens:
        abort(401)
    body = request.get_json(silent=True)
    if not isinstance(body, dict) or "speed" not in body:
        return {"error": "speed is required"}, 400
    if body["speed"] not in ("standard", "express"):
        return {"error": "speed must be one of 'standard', 'express'"}, 400
    parcel = {"id": secrets.token_hex(4), "speed": body["speed"], "delivered": None}
    parcels[parcel["id"]] = parcel
    return parcel, 201


@app.get("/parcels/<key>")
def track(key):
    return parcels.get(key) or abort(404)
