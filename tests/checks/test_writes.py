"""Writes that do too much or too little, and correct ones that look so."""

import itertools
import threading
from functools import partial

import pytest

from tests.checks.cases import checked, found_and_mended, is_clean, said
from tests.services import FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource

FIELDS = {"title": TEXT, "comment": TEXT, "stock": NUMBER, "pinned": FLAG, "tags": {"type": "array", "items": TEXT}}
IF_MATCH = [{"name": "If-Match", "in": "header", "schema": TEXT}]


def store(row, body, table):
    row.update(body)


def notes(write=store, method="PATCH", create=dict, read=dict, delete=Table.remove, fields=FIELDS, **more):
    service, table = Service(), Table()

    def known(call):
        return {name: value for name, value in call.body.items() if name in fields}

    def update(call, key):
        write(table[key], known(call), table)
        return 204, None

    shown = {"200": {"description": "", "content": {"application/json": {"schema": members(**fields)}}}}
    body = members("title", **fields)
    service.on("POST /notes", lambda call: {"id": table.add(**create(known(call)))["id"]}, body=body, creates=True)
    service.on("GET /notes/{id}", lambda call, key: read(table[key]), responses=shown | {"4XX": {"description": ""}})
    service.on(f"{method} /notes/{{id}}", update, body=members(**fields), **more)
    service.on("DELETE /notes/{id}", lambda call, key: delete(table, key))
    return service


def writing(write, **more):
    return partial(notes, write, **more)


def every_row(row, body, table):
    for each in table.values():
        each.update(body)


def and_the_next(table, key):
    table.pop(key + 1, None)
    return table.remove(key)


def unique_title(late):
    def write(row, body, table):
        is_taken = any(other is not row and other["title"] == body.get("title") for other in table.values())
        row.update({name: value for name, value in body.items() if name != "title" and (late or not is_taken)})
        if is_taken:
            raise Refuse(409)
        row.update(body)

    return writing(write)


def adds_tags(row, body, table):
    row.update(body | {"tags": row.get("tags", []) + body.get("tags", [])})


def unless(is_passed_over):
    return lambda row, body, table: row.update({name: new for name, new in body.items() if not is_passed_over(new)})


def versioned(checks):
    def write(row, body, table):
        if checks and body.get("version", row["version"]) != row["version"]:
            raise Refuse(409)
        row.update(body, version=row["version"] + 1)

    answers = {status: {"description": ""} for status in ("204", "409", "default")}
    return writing(
        write, create=lambda body: body | {"version": 1}, fields={"title": TEXT, "version": NUMBER}, responses=answers
    )


def tagged(checks):
    service, table = Service(), Table()
    resource(service, "/notes", table, skip=("read", "delete"))
    service.on("GET /notes/{id}", lambda call, key: (200, table[key], {"ETag": f'"{hash(table[key]["name"])}"'}))

    @service.on("DELETE /notes/{id}", parameters=IF_MATCH)
    def delete(call, key):
        if checks and call.environ.get("HTTP_IF_MATCH") not in (None, f'"{hash(table[key]["name"])}"'):
            raise Refuse(412)
        return table.remove(key)

    return service


def payments(remembers):
    service, table, keys = Service(), Table(), {}
    resource(service, "/payments", table, skip=("create", "update"))
    key = {"name": "Idempotency-Key", "in": "header", "schema": TEXT}

    @service.on("POST /payments", body=members("amount", amount=NUMBER), creates=True, parameters=[key])
    def pay(call):
        key = call.environ.get("HTTP_IDEMPOTENCY_KEY")
        if not (remembers and key and key in keys):
            keys[key] = table.add(amount=call.body["amount"])
        return keys[key]

    return service


def likes(count):
    service, table = Service(), Table()
    resource(service, "/posts", table)
    service.on(
        "PUT /posts/{id}/like", lambda call, key: table[key].update(likes=count(table[key].get("likes", 0))) or {}
    )
    return service


def located(location):
    service, table = Service(), Table()
    resource(service, "/notes", table, skip=("create",))

    def create(call):
        row = table.add(name=call.body["name"])
        return 201, row, {"Location": location.format(row["id"])}

    service.on("POST /notes", create, body=members("name", name=TEXT), creates=True)
    return service


NULLABLE = FIELDS | {"comment": {"type": ["string", "null"]}}
BUGS = {
    "a default is applied": (
        writing(lambda row, body, table: row.update({"pinned": False} | body)),
        notes,
        'side-effect in PATCH /notes/{id}: "pinned" changes, although the request does not name it',
    ),
    "only pinning wipes": (
        writing(lambda row, body, table: row.update(body | ({"comment": ""} if body.get("pinned") else {}))),
        notes,
        '"comment" changes',
    ),
    "a put that keeps the rest": (
        writing(lambda row, body, table: row.update({"comment": ""} | body), method="PUT"),
        partial(notes, method="PUT"),
        '"comment" changes',
    ),
    "a list is emptied": (writing(lambda row, body, table: row.update({"tags": []} | body)), notes, '"tags" changes'),
    "no where clause": (writing(every_row), notes, 'another resource has its "title" changed'),
    "a neighbour is deleted": (
        partial(notes, delete=and_the_next),
        notes,
        "DELETE /notes/{id}: another resource is gone",
    ),
    "a name checked too late": (
        unique_title(late=True),
        unique_title(late=False),
        'refused-write in PATCH /notes/{id}: the update is refused for its "title", yet "comment" changes',
    ),
    "0 is lost": (writing(unless(lambda new: new == 0 and new is not False)), notes, '0 was accepted for "stock"'),
    "false is lost": (writing(unless(lambda new: new is False)), notes, '"pinned"'),
    "empty text is lost": (writing(unless(lambda new: new == "")), notes, 'empty text was accepted for "comment"'),
    "null is lost": (
        writing(unless(lambda new: new is None), fields=NULLABLE),
        partial(notes, fields=NULLABLE),
        'null was accepted for "comment"',
    ),
    "a create drops a field": (
        partial(notes, create=lambda body: body | {"stock": 0}),
        notes,
        'lost-write in POST /notes: "stock" was accepted, but GET /notes/{id} does not show it',
    ),
    "a put appends": (
        writing(adds_tags, method="PUT"),
        partial(notes, method="PUT"),
        'not-idempotent in PUT /notes/{id}: the same request, sent twice, changes "tags" twice',
    ),
    "a put counts": (partial(likes, lambda old: old + 1), partial(likes, lambda old: 1), 'changes "likes" twice'),
    "a key is ignored": (partial(payments, False), partial(payments, True), '"Idempotency-Key", makes two resources'),
    "a stale version": (versioned(False), versioned(True), '"version" from before another update is accepted'),
    "a stale tag": (partial(tagged, False), partial(tagged, True), "precondition-ignored in DELETE /notes/{id}"),
    "a wrong location": (partial(located, "/note/{}"), partial(located, "/notes/{}"), "broken-link in POST /notes"),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_wrong_write_is_found_and_red_until_it_is_mended(name, tmp_path):
    broken, mended, expected = BUGS[name]
    assert expected in said(found_and_mended(broken, mended, tmp_path))
    if mended is not notes:
        is_clean(mended())


def bookkeeping(row, body, table, ticks=itertools.count()):  # noqa: B008 - one clock for all
    row.update(body, updated_at=f"2024-01-01T00:00:00.{next(ticks):06}Z", version=row.get("version", 0) + 1)
    row.update(edit_count=row.get("edit_count", 0) + 1, history=[*row.get("history", []), "edited"])


def viewed(row):
    row["stock"] = row.get("stock", 0) + 1
    return row


def one_pinned(row, body, table):
    for other in table.values() if body.get("pinned") else ():
        other["pinned"] = False
    row.update(body)


def closes_the_gap(table, key):
    gone = table[key].get("position", 0)
    for row in table.values():
        row["position"] = row.get("position", 0) - (row.get("position", 0) >= gone)
    return table.remove(key)


OPTIONAL = {name: {"type": [schema["type"], "null"]} for name, schema in FIELDS.items() if name != "tags"}
TWINS = {
    "plain": notes,
    "versions and times": writing(bookkeeping),
    "versions and times of a put": writing(bookkeeping, method="PUT"),
    "a put that replaces": writing(
        lambda row, body, table: row.update(dict.fromkeys(row.keys() - {"id"}, ""), **body),
        method="PUT",
        fields={"title": TEXT, "comment": TEXT},
    ),
    "done means all": writing(
        lambda row, body, table: row.update(
            body | ({"stock": 100 * body["pinned"]} if "pinned" in body and "stock" not in body else {})
        )
    ),
    "a counter of views": partial(notes, read=viewed),
    "a derived slug": writing(
        lambda row, body, table: row.update({"slug": body.get("title", row["title"]).lower()} | body),
        fields=FIELDS | {"slug": TEXT},
    ),
    "initials follow from any name": writing(
        lambda row, body, table: row.update(
            body, initials=body.get("title", row["title"])[:2] + body.get("comment", "")
        ),
        create=lambda body: body | {"initials": body["title"][:2]},
        fields=FIELDS | {"initials": TEXT},
    ),
    "a title is never emptied": writing(
        lambda row, body, table: row.update(body, title=body.get("title") or row["title"])
    ),
    "an edit needs a new review": writing(
        lambda row, body, table: row.update(
            {"approved": row.get("approved") and body.get("title") in (None, row["title"])} | body
        ),
        fields=FIELDS | {"approved": FLAG},
    ),
    "only one is pinned": writing(one_pinned, fields={"pinned": FLAG, "title": TEXT | {"enum": ["a"]}}),
    "positions close up": partial(notes, delete=closes_the_gap, fields=FIELDS | {"position": NUMBER}),
    "null means not given": writing(unless(lambda new: new is None), fields=OPTIONAL),
    "0 is raised to 1": writing(
        lambda row, body, table: row.update(body | ({"stock": max(body["stock"], 1)} if "stock" in body else {})),
        create=lambda body: body | {"stock": max(body.get("stock", 1), 1)},
    ),
    "a location on another host": partial(located, "https://cdn.example.com/note/{}"),
    "a location behind a proxy": partial(located, "/public/notes/{}"),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_correct_write_that_looks_wrong_is_not_reported(name):
    is_clean(TWINS[name]())


def test_a_delete_that_cascades_is_not_reported():
    service, posts, comments = Service(), Table(), Table()
    resource(service, "/posts", posts, skip=("delete",))
    resource(service, "/comments", comments, members("name", "post_id", name=TEXT, post_id=NUMBER))

    @service.on("DELETE /posts/{id}")
    def delete(call, key):
        for comment in [row for row in comments.values() if row["post_id"] == key]:
            comments.remove(comment["id"])
        return posts.remove(key)

    is_clean(service)


def seats(gap, turn=None):
    """`gap` is called between the check and the write."""
    service, table, turn = Service(), Table(), turn or threading.Semaphore(99)
    resource(service, "/seats", table, skip=("update",))

    @service.on("POST /seats/{id}/book")
    def book(call, key):
        with turn:
            if table[key].get("booked"):
                raise Refuse(409)
            gap()
            table[key]["booked"] = True
        return {}

    service.table = table
    return service


def test_the_checks_send_the_same_whatever_the_seed():
    def sent(seed):
        return [(seen.operation, seen.response.status) for seen in checked(notes(), seed=seed).exchanges]

    assert sent(1) == sent(2)


@pytest.mark.parametrize(("phases", "count"), [("reach,sweep", 0), ("reach,checks", 1), ("reach,sequences", 1)])
def test_sequences_implies_the_checks(phases, count):
    service = notes(delete=lambda table, key: (table[key] and 204, None))
    assert checked(service, phases=phases, cases=10).found == [("GET /notes/{id}", "use-after-delete")] * count
