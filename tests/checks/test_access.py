"""Who may do what: inferred from what the server refuses, or given by rules."""

from functools import partial

import pytest

from pytest_apifuzz.errors import BadSettings
from pytest_apifuzz.settings import load_settings
from tests.checks.cases import checked, found_and_mended, is_clean, said, verdict
from tests.services import AS_BOTH, NUMBER, TEXT, Refuse, Service, Table, members

ALL = "read list update delete child refer"
OWNER = {"* /items*": "owner"}


def items(guarded=ALL, silent="", strangers="", refusal=404, listed=("id", "name", "text"), too_late=False):
    """Each way to an item is `guarded` or not. A `silent` one answers 2xx to others, and does nothing."""
    service, table, links = Service(), Table(), Table()

    def own(call, key, way):
        is_let_in = way in strangers and not call.user
        if not is_let_in and table[key]["owner"] != call.require_user() and way in guarded:
            if way in silent:
                return dict(table[key], name="", text="")
            raise Refuse(refusal)
        return table[key]

    def on(label, way, **more):
        return service.on(label, secured=way not in strangers, **more)

    @on("POST /items", "create", body=members("name", name=TEXT, text=TEXT), creates=True)
    def create(call):
        return table.add(name=call.body["name"], text=call.body.get("text", ""), owner=call.require_user(), notes=0)

    @on("GET /items", "list")
    def listing(call):
        user = call.require_user()
        return [
            {name: row[name] for name in listed}
            for row in table.values()
            if row["owner"] == user or "list" not in guarded
        ]

    on("GET /items/{id}", "read")(lambda call, key: own(call, key, "read"))

    @on("PATCH /items/{id}", "update", body=members(name=TEXT))
    def update(call, key):
        own(call, key, "update").update(name=call.body.get("name", table[key]["name"]))
        return 204, None

    @on("DELETE /items/{id}", "delete")
    def delete(call, key):
        if too_late and call.require_user() != table[key]["owner"]:
            table.remove(key)
            raise Refuse(403)
        return table.remove(key) if own(call, key, "delete") is table[key] else (204, None)

    @on("POST /items/{id}/notes", "child", creates=True)
    def note(call, key):
        own(call, key, "child")["notes"] += 1
        return {}

    @on("POST /links", "refer", body=members("item_id", item_id=NUMBER), creates=True)
    def link(call):
        return links.add(item_id=own(call, call.body["item_id"], "refer")["id"], owner=call.user)

    @on("DELETE /links/{id}", "unlink")
    def unlink(call, key):
        if call.require_user() != links[key]["owner"]:
            raise Refuse(404)
        return links.remove(key)

    service.tables = table, links
    return service


def without(*ways, **more):
    return partial(items, " ".join(way for way in ALL.split() if way not in ways), **more)


PUBLIC = ("read", "list", "child", "refer")
BUGS = {
    "a list": (
        without("list"),
        items,
        "GET /items: the second user's list shows the first one's resource, although GET /items/{id} refuses",
    ),
    "a list of names": (without("list", listed=("id", "name")), items, "cross-user in GET /items:"),
    "a read": (without("read"), items, "GET /items/{id}: the second user can read"),
    "an update": (without("update"), items, "PATCH /items/{id}: the second user can change"),
    "an update that is then ignored": (without("update"), partial(items, silent="update"), "PATCH /items/{id}"),
    "a delete that is then ignored": (without("delete"), partial(items, silent="delete"), "DELETE /items/{id}"),
    "a child": (without("child"), items, "POST /items/{id}/notes: the second user can act on"),
    "a reference": (without("refer"), items, """can name the first one's resource in "item_id\""""),
    "a stranger": (partial(items, strangers="read"), items, "auth-ignored in GET /items/{id}: a read that is refused"),
    "one write of two": (without(*PUBLIC, "update"), without(*PUBLIC), "can change the first one's resource"),
    "a refused delete": (partial(items, too_late=True), items, "refused-write in DELETE /items/{id}"),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_way_that_lacks_the_check_of_the_others_is_found(name, tmp_path):
    broken, mended, expected = BUGS[name]
    assert expected in said(found_and_mended(broken, mended, tmp_path, **AS_BOTH))


TWINS = {
    "all private": items,
    "all shared": partial(items, ""),
    "anyone reads, the owner writes": without(*PUBLIC),
    "writes that match nothing": partial(items, silent="update delete"),
    "a catalogue of titles": without("list", refusal=403, listed=("id", "name")),
}


@pytest.mark.parametrize("name", TWINS)
def test_what_is_shared_on_purpose_is_not_reported_and_nothing_is_left(name):
    service = TWINS[name]()
    is_clean(service, **AS_BOTH)
    assert service.tables == ({}, {})


def test_a_read_that_was_reached_with_an_older_item_is_checked_with_our_own():
    service = without("read")()
    service.tables[0].add(name="older", text="", owner="alice", notes=0)
    assert checked(service, sorter="document", only=["GET /items", "GET /items/{id}"], **AS_BOTH).found == [
        ("GET /items/{id}", "cross-user")
    ]


def test_without_a_list_and_without_a_refusal_nothing_is_private():
    service = items("")
    del service.document["paths"]["/items"]["get"]
    is_clean(service, **AS_BOTH)


def test_a_rule_finds_what_nothing_refuses(tmp_path):
    result = checked(items(""), access=OWNER, **AS_BOTH)
    item = [f"{method} /items/{{id}}" for method in ("DELETE", "GET", "PATCH")]
    expected = sorted([*item, "GET /items", "POST /items/{id}/notes", "POST /links"])
    assert result.found == [(operation, "cross-user") for operation in expected]
    assert {verdict(finding, items(), tmp_path, **AS_BOTH) for finding in result.findings} == {"fixed"}
    is_clean(items(), access=OWNER, **AS_BOTH)


@pytest.mark.parametrize(
    ("service", "rules", "found"),
    [
        (without("read"), {"get  /items/*": "signed-in"}, []),
        (without("read"), {**OWNER, "GET /items/{id}": "signed-in"}, []),
        (items, {"GET /items": "privileged"}, [("GET /items", "cross-user")]),
        (partial(items, strangers="read"), {"GET /items/*": "public"}, []),
        (without(*PUBLIC, strangers="read"), {"GET /items/*": "signed-in"}, [("GET /items/{id}", "auth-ignored")]),
    ],
)
def test_the_last_rule_that_matches_decides(service, rules, found):
    assert checked(service(), access=rules, **AS_BOTH).found == found


@pytest.mark.parametrize(
    ("rules", "hint"), [({"/items": "owner"}, "a method and a path"), ({"* /a": "mine"}, "'owner'")]
)
def test_a_mistyped_rule_is_explained(rules, hint):
    with pytest.raises(BadSettings, match=hint):
        load_settings({"access": rules})
