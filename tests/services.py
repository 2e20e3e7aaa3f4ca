"""Small services whose document and WSGI app come from one declaration, so that a test shows only its own point."""

import itertools
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl

import jsonschema_rs

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
USERS = {"Bearer alice-token": "alice", "Bearer bob-token": "bob"}
AS_ALICE = {"header": "Authorization: Bearer alice-token"}
AS_BOTH = {**AS_ALICE, "other_header": "Authorization: Bearer bob-token"}


def members(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


class Refuse(Exception):
    def __init__(self, status, body=None):
        self.status, self.body = status, body


def refuse_unless(condition, message, status=400):
    if not condition:
        raise Refuse(status, {"errorMessage": message})


class Table(dict):
    """Rows by id. A missing one is a 404."""

    def __init__(self, first=1):
        self._ids = itertools.count(first)

    def __missing__(self, key):
        raise Refuse(404, {"error": "not found"})

    def add(self, **row):
        key = next(self._ids)
        self[key] = {"id": key, **row}
        return self[key]

    def remove(self, key):
        del self[self[key]["id"]]
        return 204, None


@dataclass
class Call:
    body: object
    query: dict
    environ: dict

    @property
    def user(self):
        return USERS.get(self.environ.get("HTTP_AUTHORIZATION"))

    def require_user(self):
        if not self.user:
            raise Refuse(401)
        return self.user


class Service:
    """Bodies are validated. A handler returns a body, or (status, body) and maybe headers."""

    def __init__(self):
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        self.document = {"paths": {}, "components": {"securitySchemes": schemes}}
        self._routes = []

    def on(self, label, handler=None, *, body=None, creates=False, secured=False, **more):
        if handler is None:
            return lambda handler: self.on(label, handler, body=body, creates=creates, secured=secured, **more)
        method, path = label.split()
        names = re.findall(r"{(\w+)}", path)
        numeric = [bool(re.search("id$|number", name, re.IGNORECASE)) for name in names]
        operation = {"responses": {"201" if creates else "200": {"description": ""}, "default": {"description": ""}}}
        operation |= more
        operation["parameters"] = more.get("parameters", []) + [
            {"name": name, "in": "path", "required": True, "schema": NUMBER if is_number else TEXT}
            for name, is_number in zip(names, numeric, strict=True)
        ]
        if body:
            operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": body}}}
        if secured:
            operation["security"] = [{"token": []}]
        self.document["paths"].setdefault(path, {})[method.lower()] = operation
        validator = body and jsonschema_rs.Draft202012Validator(body)
        pattern = re.compile(re.sub(r"{\w+}", "([^/]+)", path))
        self._routes.append((method, pattern, numeric, validator, handler, 201 if creates else 200))
        self._routes.sort(key=lambda route: len(route[2]))

    def __call__(self, environ, start_response):
        try:
            status, body, *headers = self._answer(environ)
        except Refuse as refusal:
            status, body, headers = refusal.status, refusal.body, []
        start_response(f"{status} Status", [("Content-Type", "application/json"), *dict(*headers).items()])
        return [] if body is None else [json.dumps(body).encode()]

    def _answer(self, environ):
        sent = environ["wsgi.input"].read()
        for method, pattern, numeric, validator, handler, status in self._routes:
            if method == environ["REQUEST_METHOD"] and (match := pattern.fullmatch(environ["PATH_INFO"])):
                keys = [_key(text, is_number) for text, is_number in zip(match.groups(), numeric, strict=True)]
                body = _valid(sent, validator) if validator else None
                answer = handler(Call(body, dict(parse_qsl(environ["QUERY_STRING"])), environ), *keys)
                return answer if isinstance(answer, tuple) else (status, answer)
        raise Refuse(404)


def _key(text, is_number):
    if is_number and not re.fullmatch("[0-9]{1,18}", text):
        raise Refuse(404)
    return int(text) if is_number else text


def _valid(sent, validator):
    try:
        body = json.loads(sent)
        validator.validate(body)
    except ValueError:
        raise Refuse(422, {"error": "invalid"}) from None
    return body


def resource(service, path, table, body=None, *, key="id", skip=()):
    """The usual five operations, correct, but for those in `skip`."""
    body = body or members("name", name=TEXT)
    item, optional = f"{path}/{{{key}}}", {**body, "required": []}

    def known(call):
        return {name: value for name, value in call.body.items() if name in body["properties"]}

    def update(call, key):
        table[key].update(known(call))
        return table[key]

    usual = {
        "create": (f"POST {path}", lambda call: table.add(**known(call)), {"body": body, "creates": True}),
        "list": (f"GET {path}", lambda call: list(table.values()), {}),
        "read": (f"GET {item}", lambda call, key: table[key], {}),
        "update": (f"PATCH {item}", update, {"body": optional}),
        "delete": (f"DELETE {item}", lambda call, key: table.remove(key), {}),
    }
    for name, (label, handler, options) in usual.items():
        if name not in skip:
            service.on(label, handler, **options)
    return service
