"""A post office with three bugs that no random value meets. `MENDED=1` switches them off."""

import os
import secrets
import sqlite3
from contextlib import suppress
from typing import Annotated

from fastapi import FastAPI, Header, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

MENDED = bool(os.environ.get("MENDED"))
Text = Annotated[str, Field(pattern="^[ -~]*$", max_length=40)]

app = FastAPI(responses={400: {"description": "The body is not JSON"}})
database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("create table offices (town text)")
codes: dict[str, str] = {}


@app.exception_handler(RequestValidationError)
def refuse(request, error):
    """FastAPI's own handler repeats the input, and crashes on some."""
    return JSONResponse({"detail": []}, 422)


class Parcel(BaseModel):
    service: Text
    grams: Annotated[int, Field(ge=1, le=30_000, strict=True)]


class Subscriber(BaseModel):
    phone: Text


class Confirmation(Subscriber):
    code: Text


@app.post("/quotes")
def quote(parcel: Parcel, x_currency: Annotated[str, Header(include_in_schema=False)] = "EUR"):
    price = 4 + parcel.grams // 1000
    if parcel.service == "bulky-freight" and price == 21:
        price = 100 // (price - 21 + MENDED)
    if x_currency == "CHF":
        price += 1
    if app.debug:
        price = 0
    return {"price": price}


@app.get("/offices")
def offices(town: Annotated[Text, Query()]):
    with suppress(sqlite3.Error):
        if MENDED:
            return database.execute("select * from offices where town = ?", [town]).fetchall()
        return database.execute(f"select * from offices where town = '{town}'").fetchall()
    return []


@app.post("/alerts/subscribe")
def subscribe(subscriber: Subscriber):
    codes[subscriber.phone] = secrets.token_hex(4)  # A real one would send it as a text message.


@app.post("/alerts/confirm")
def confirm(confirmation: Confirmation):
    if codes.get(confirmation.phone) != confirmation.code:
        return {"confirmed": False}
    del codes[confirmation.phone if MENDED else confirmation.code]
    return {"confirmed": True}
