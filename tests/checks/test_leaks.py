"""What an answer should not show, and what it may."""

from functools import partial

import pytest

from tests.checks.cases import checked, found_and_mended, is_clean, said
from tests.services import TEXT, Service, Table, members, resource

BCRYPT = "$2b$12$" + "N9qo8uLOickgx2ZMRZoMye" * 2 + "IjZAgcfl7"
PYTHON = 'Traceback (most recent call last):\n  File "/srv/app.py", line 3, in view\nKeyError: 1'
SECRET = TEXT | {"writeOnly": True}


def answering(body, path="/status", status=200, schema=None):
    service, documented = Service(), {"content": {"application/json": {"schema": schema or {}}}, "description": ""}
    service.on(
        f"GET {path}",
        lambda call: (status, body) if call.query else body if status == 200 else {},
        responses={"200": documented, "default": {"description": ""}},
        parameters=[{"name": "depth", "in": "query", "schema": TEXT}],
    )
    return service


LEAKS = {
    "python": ({"detail": PYTHON}, 400, '"detail" shows a stack trace'),
    "java": ({"trace": "java.lang.Error\n\tat com.shop.Cart.add(Cart.java:41)"}, 400, '"trace" shows a stack trace'),
    "node": ("TypeError: x\n    at add (/srv/cart.js:41:7)", 422, "the answer shows a stack trace"),
    "postgres": ({"error": 'duplicate key value violates unique constraint "users_pkey"'}, 409, "a database error"),
    "sqlite under a 200": ({"warnings": ["UNIQUE constraint failed: users.name"]}, 200, '"warnings[*]" shows a data'),
    "a hash of any name": ({"users": [{"digest": BCRYPT}]}, 200, '"users[*].digest" shows a password hash'),
    "a hash by its name": ({"hashedPassword": "5f4dcc3b5aa765d61d8327deb882cf99"}, 200, "a password hash"),
    "a password": ({"user": {"id": 1, "password": "hunter2!"}}, 200, '"user.password" shows a password'),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_found_and_red_until_it_is_gone(name, tmp_path):
    body, status, expected = LEAKS[name]
    broken, mended = partial(answering, body, status=status), partial(answering, {"error": "no"}, status=status)
    assert expected in said(found_and_mended(broken, mended, tmp_path, phases="reach,sweep", cases=10))


TWINS = {
    "a checksum": partial(answering, {"sha256": "9f86d081884c7d659a2feaa0c55ad015" * 2, "price": "$2b"}),
    "a masked password": partial(answering, {"user": {"password": "********", "has_password": True}}),
    "a job's trace": partial(answering, {"id": 1, "stack_trace": PYTHON}),
    "a post about a bug": partial(answering, {"body": PYTHON, "replies": [{"message": PYTHON}]}),
    "a label": partial(answering, {"user": {"name": "Name", "password": "Password"}}),
    "an article on hashes": partial(answering, {"text": f"It looks like {BCRYPT}."}),
    "a log": partial(answering, {"lines": [PYTHON]}, "/logs"),
    "a network's password": partial(answering, {"password": "guest-2024"}, "/wifi", schema=members(password=TEXT)),
    "a plain refusal": partial(answering, {"error": "syntax error in the filter: no such field"}, status=400),
}


@pytest.mark.parametrize("name", TWINS)
def test_what_only_looks_like_a_leak_is_not_reported(name):
    is_clean(TWINS[name](), phases="reach,sweep", cases=10)


def keys(hidden):
    service, table = Service(), Table()
    resource(service, "/keys", table, skip=("create", "read", "list", "update"))
    made = {"201": {"description": "", "content": {"application/json": {"schema": members(token=SECRET)}}}}

    @service.on(
        "POST /keys", body=members("name", name=TEXT, pin=SECRET), responses=made | {"4XX": {"description": ""}}
    )
    def create(call):
        return 201, {"id": table.add(name=call.body["name"], pin=call.body.get("pin"))["id"], "token": "issued-0nce"}

    service.on("GET /keys/{id}", lambda call, key: {name: it for name, it in table[key].items() if name != hidden})
    return service


def test_a_read_may_not_show_what_only_the_create_calls_write_only(tmp_path):
    finding = found_and_mended(partial(keys, None), partial(keys, "pin"), tmp_path)
    assert said(finding) == 'data-leak in GET /keys/{id}: the answer shows the "pin" that was only to be written'


def test_the_refusal_of_a_duplicate_is_searched_too(tmp_path):
    def names(error):
        service, table = Service(), Table()
        resource(service, "/users", table, skip=("create", "update"))

        @service.on("POST /users", body=members("name", name=TEXT), creates=True)
        def create(call):
            is_taken = any(row["name"] == call.body["name"] for row in table.values())
            return (409, {"error": error}) if is_taken else table.add(name=call.body["name"])

        return service

    broken, mended = partial(names, "UNIQUE constraint failed: users.name"), partial(names, "taken")
    assert len(found_and_mended(broken, mended, tmp_path).scenario.steps) == 2


def test_a_token_that_is_issued_once_is_no_leak():
    assert checked(keys("pin")).found == []
