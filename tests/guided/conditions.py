"""An app with one fault behind each kind of condition. Its twin has the same conditions and no fault."""

import hmac
import itertools
import math
import os
import re
import secrets
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from flask import Flask, request

TEXT, NUMBER, FREE = {"type": "string"}, {"type": "integer"}, {"type": "object"}
TYPES = {"string": str, "integer": int, "number": (int, float), "object": dict, "array": list}
PLANS = {"basic": 1, "family": 4, "enterprise-2031": 0}
LICENCE = re.compile(r"^(?P<land>[A-Z]{2})-(?P<number>\d{4})-[a-f]{3}$")
NEXT_STATE = {("draft", "submit"): "review", ("review", "approve"): "approved", ("approved", "publish"): "public"}
MASTER_PASSWORD = "correct-horse-battery"


class Tier(StrEnum):
    GOLD, PLATINUM = "gold-2", "platinum-2"


@dataclass
class Place:
    land: str
    town: str


class Service:
    def __init__(self, *, mended, parts=None):
        self.app, self.paths, self.mended = Flask(__name__), {}, int(mended)
        self.mails, self.components, self._ids = [], {}, itertools.count(1)
        self.app.log_exception = lambda details: None
        for add in (one_request, numbers, stored, codes, accounts) if parts is None else parts:
            add(self)

    @property
    def document(self):
        return {"paths": self.paths, "components": self.components}

    def route(self, label, *, status=200, **fields):
        """A POST takes its fields in the body, and a GET in the query. A name that ends in `_` is optional."""
        method, path = label.split()
        required = [name for name in fields if not name.endswith("_")]
        fields = {name.removesuffix("_"): schema for name, schema in fields.items()}
        keys = [
            {"name": name, "in": "path", "required": True, "schema": NUMBER} for name in re.findall("{(.*?)}", path)
        ]
        query = [{"name": n, "in": "query", "required": n in required, "schema": s} for n, s in fields.items()]
        described = {"parameters": keys + query * (method == "GET"), "responses": {"default": {"description": ""}}}
        if method != "GET" and fields:
            schema = {"type": "object", "properties": fields, "required": required}
            described["requestBody"] = {"required": True, "content": {"application/json": {"schema": schema}}}
        self.paths.setdefault(path, {})[method.lower()] = described

        def register(handle):
            def view(**keys):
                given = request.args.to_dict() if method == "GET" else request.get_json(silent=True) if fields else {}
                if not isinstance(given, dict) or not given.keys() >= {*required}:
                    return {"error": "a field is missing"}, 400
                given = {name: given[name] for name in fields if name in given}
                for name, value in given.items():
                    if not isinstance(value, TYPES[fields[name]["type"]]) or isinstance(value, bool):
                        return {"error": "wrong type"}, 400
                answer = handle(**keys, **given)
                return answer if isinstance(answer, tuple) else (answer or {}, status)

            self.app.add_url_rule(re.sub("{(.*?)}", r"<int:\1>", path), label, view, methods=[method])

        return register

    def new_id(self):
        return next(self._ids)


def one_request(service):
    route, one = service.route, service.mended
    season = "-".join(reversed(["sale", "spring", str(zlib.crc32(b"season") % 97)]))
    regions = frozenset(f"{side}-{number}" for side in ("north", "south") for number in (7, 8))

    @route("POST /equality", mode=TEXT)
    def equality(mode):
        if mode.strip().lower() == "legacy-import":
            return {"share": 1 / one}

    @route("POST /computed", voucher_=TEXT)
    def computed(voucher=None):
        if voucher == season:
            return {"share": 1 / one}

    @route("GET /affixes", name=TEXT)
    def affixes(name):
        if name.startswith("tmp::") and name.endswith((".bak1", ".old2")) and len(name) == 21:
            return {"share": 1 / one}

    @route("POST /notes/search", note=TEXT)
    def media_type(note):
        if request.mimetype in ("application/vnd.notes.v1+json", "text/plain"):
            return {"share": 1 / one}

    @route("POST /table", plan=TEXT)
    def table(plan):
        if plan not in PLANS:
            return {"error": "no such thing"}, 422
        return {"share": 1 / (PLANS[plan] + one)}

    @route("POST /set", region=TEXT)
    def in_set(region):
        if region in regions and region[0] == "s":
            return {"share": 1 / one}

    @route("POST /split", reference=TEXT)
    def split(reference):
        parts = reference.split(":")
        if len(parts) == 3 and parts[0] == "urn" and parts[2].isascii() and parts[2].isdigit():
            return {"share": 1 / one if int(parts[2][:9]) == 8128 else 1}

    @route("POST /pattern", licence=TEXT)
    def pattern(licence):
        if (found := LICENCE.match(licence)) and found["land"] == "NZ" and int(found["number"]) > 9990:
            return {"share": 1 / one}

    @route("POST /match", command=TEXT)
    def matching(command):
        match command.split("/"):
            case ["export", "archive"]:
                return {"share": 1 / one}

    @route("POST /enum", tier=TEXT, upgrade=TEXT)
    def by_enum(tier, upgrade):
        with suppress(ValueError):
            match Tier(tier), upgrade:
                case Tier.GOLD, Tier.PLATINUM:
                    return {"share": 1 / one}

    @route("POST /dataclass", land=TEXT, town=TEXT)
    def by_dataclass(land, town):
        if Place(land, town) == Place("norway", "tromso"):
            return {"share": 1 / one}

    @route("POST /free-form", options=FREE)
    def free_form(options):
        export = options.get("export")
        if isinstance(export, dict) and export.get("layout") == "ledger":
            return {"share": 1 / one}

    @route("POST /free-list", parcel=FREE)
    def free_list(parcel):
        contents = parcel.get("contents", [])
        for item in contents if isinstance(contents, list) else ():
            if isinstance(item, dict) and item.get("kind") == "battery":
                return {"share": 1 / one}

    @route("POST /loop", lines={"type": "array"})
    def loop(lines):
        for number, line in enumerate(lines):
            if type(line) is str and line.startswith("void-"):
                return {"share": number / one}

    class Reports:
        def report_totals(self):
            return {}

        def report_overdue(self):
            return {"share": 1 / one}

    @route("POST /dispatch", report=TEXT)
    def dispatch(report):
        return getattr(Reports(), f"report_{report}", dict)()

    @route("POST /left-out", insurer_=TEXT, policy_=TEXT)
    def left_out(insurer="", policy=None):
        if insurer == "public-fund":
            return {"policy": (policy or "" if one else policy).upper()}

    @route("GET /undocumented")
    def undocumented():
        if request.headers.get("X-Render") == "compact" and "verbose" in request.args:
            return {"share": 1 / one}

    @route("POST /secret", phrase=TEXT)
    def secret(phrase):
        if hmac.compare_digest(phrase.encode(errors="replace"), MASTER_PASSWORD.encode()):
            return {"share": 1 / one}

    @route("GET /environment", door=TEXT)
    def environment(door):
        if door == os.environ.get("SIDE_DOOR", uuid.uuid4().hex):
            return {"share": 1 / one}


def numbers(service):
    route, one = service.route, service.mended

    @route("POST /arithmetic", amount=NUMBER)
    def arithmetic(amount):
        total = amount * 7 + 13
        if total == 864_205:
            return {"share": 1 / one}

    @route("POST /remainder", serial=NUMBER)
    def remainder(serial):
        if (serial * 31 + 5) % 100_003 == 77_777:
            return {"share": 1 / one}

    @route("POST /range", weight={"type": "number"})
    def narrow(weight):
        if 7313.42 < weight < 7313.43:
            return {"share": 1 / one}

    @route("POST /money", price={"type": "number"})
    def money(price):
        if math.isfinite(min(abs(price), 10**9)) and Decimal("249.50") < Decimal(str(price)) < Decimal("249.60"):
            return {"share": 1 / one}

    @route("POST /equations", width=NUMBER, height=NUMBER)
    def equations(width, height):
        if width + height == 9000 and width - height == 1234:
            return {"share": 1 / one}

    @route("POST /several", colour=TEXT, size=NUMBER, tags_={"type": "array"})
    def several(colour, size, tags=()):
        score = sum([colour == "vermilion", 4400 <= size <= 4402, "fragile" in tags])
        if score == 3:
            return {"share": 1 / one}


def stored(service):
    route, one, records = service.route, service.mended, {}

    def collection(name, **fields):
        @route(f"POST /{name}", status=201, **fields)
        def create(**given):
            key = service.new_id()
            records[name, key] = {"id": key, "state": "draft", **given}
            return {"id": key}

    def on(label, **fields):
        def register(handle):
            @route(label, **fields)
            def find(id, **given):
                record = records.get((label.split("/")[1], id))
                return handle(record, **given) if record else ({"error": "not found"}, 404)

        return register

    collection("products", title=TEXT, category_=TEXT)
    collection("parcels", title=TEXT)
    collection("orders", title=TEXT)
    collection("articles", title=TEXT)

    @on("GET /products/{id}/price")
    def price(product):
        if product.get("category") == "clearance-b":
            return {"share": 1 / one}

    @on("PATCH /parcels/{id}", carrier_=TEXT)
    def change(parcel, **given):
        parcel.update(given)

    @on("GET /parcels/{id}/label")
    def label(parcel):
        if parcel.get("carrier") == "pigeon-post":
            return {"share": 1 / one}

    def step(action, before, after):
        @on(f"POST /orders/{{id}}/{action}")
        def act(order):
            if order["state"] != before:
                return {"error": "not now"}, 409
            order["state"] = after
            return {"share": 1 / one if after == "refunded" else 1}

    step("refund", "returned", "refunded")
    step("return", "delivered", "returned")
    step("deliver", "shipped", "delivered")
    step("ship", "paid", "shipped")
    step("pay", "draft", "paid")

    @on("POST /articles/{id}/events", action=TEXT)
    def event(article, action):
        if (article["state"], action) not in NEXT_STATE:
            return {"error": "not now"}, 409
        article["state"] = NEXT_STATE[article["state"], action]
        if article["state"] == "public":
            return {"share": 1 / one}


def codes(service):
    route, one, pending, invitations = service.route, service.mended, {}, {}

    @route("POST /alerts/subscribe", phone={"type": "string", "enum": ["555"]})
    def alert(phone):
        if phone != "555":
            return {"error": "no"}, 400
        pending[phone] = secrets.token_hex(4)

    @route("POST /alerts/confirm", phone={"type": "string", "enum": ["555"]}, code=TEXT)
    def confirm_alert(phone, code):
        """Any earlier request leaves a code for this phone, but a replay must make its own."""
        if phone != "555":
            return {"error": "no"}, 400
        if pending.get(phone) == code:
            return {"share": 1 / one}

    @route("POST /subscriptions", status=201, email=TEXT)
    def subscribe(email):
        pending[email] = f"{secrets.randbelow(10**6):06}"
        service.mails.append(pending[email])

    @route("POST /confirmations", email=TEXT, code=TEXT)
    def confirm(email, code):
        if email not in pending or code != pending[email]:
            return {"error": "no"}, 400
        return {"share": 1 / one}

    @route("POST /guests/invite", guest=TEXT)
    def invite(guest):
        token = secrets.token_urlsafe(16)
        invitations[zlib.crc32(token.encode())] = guest  # As with a database, no comparison shows the token.
        service.mails.append(token)

    @route("POST /guests/accept", token=TEXT)
    def accept(token):
        if not invitations.pop(zlib.crc32(token.encode(errors="replace")), None):
            return {"error": "no"}, 400
        return {"share": 1 / one}


def accounts(service):
    """Both codes come from one function, and only their digests are stored."""
    route, one, people, tokens = service.route, service.mended, {}, {}
    service.passwords = people

    def mail_a_token(email, purpose):
        token = secrets.token_urlsafe(18)
        tokens[purpose, zlib.crc32(token.encode())] = email
        service.mails.append(token)

    @route("POST /accounts", status=201, email=TEXT, password=TEXT)
    def sign_up(email, password):
        if email in people:
            return {"error": "taken"}, 409
        people[email] = password
        mail_a_token(email, "confirm")
        return {"id": service.new_id()}

    @route("POST /accounts/forgot-password", email={"type": "string", "examples": ["boss@example.com"]})
    def forgot(email):
        if email in people:
            mail_a_token(email, "reset")

    @route("POST /accounts/reset-password", token=TEXT, password=TEXT)
    def reset(token, password):
        if not (email := tokens.pop(("reset", zlib.crc32(token.encode(errors="replace"))), None)):
            return {"error": "no"}, 400
        people[email] = password
        return {"share": 1 / one}
