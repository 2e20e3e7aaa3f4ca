"""Each stateful oracle: a service with the fault, and twins that do the legitimate look-alike."""

import pytest

from pytest_apifuzz.oracles.relations import holds, relation_of
from pytest_apifuzz.scenario.model import Claim, Exchange
from pytest_apifuzz.wire.messages import Request, Response
from tests.harness import fuzz, replays
from tests.services import AS_ALICE, AS_BOTH, FLAG, NUMBER, TEXT, Refuse, Service, Table, members, resource

NAMED = members("name", name=TEXT)


def deleting(kind):
    service, rows = Service(), Table()
    resource(service, "/notes", rows, skip=["delete"])

    @service.on("DELETE /notes/{id}")
    def delete(call, key):
        row = rows[key]
        if kind == "soft delete":
            row["deleted"] = True
        elif kind == "right":
            rows.remove(key)
        return 202 if kind == "not finished yet" else 204, None

    return service


def leaking(kind):
    service, rows = Service(), Table()
    resource(service, "/notes", rows, skip=["create"])

    @service.on("POST /notes", body=members("name", name=TEXT, size=NUMBER), creates=True)
    def create(call):
        row = rows.add(name=call.body["name"])
        if call.body.get("size", 0) < 0:
            if kind == "right":
                rows.remove(row["id"])
            raise Refuse(422, {"error": "too small"})
        return row

    return service


def parenting(kind):
    service, lists, tasks = Service(), Table(), Table()
    resource(service, "/lists", lists)

    @service.on("POST /lists/{list_id}/tasks", body=NAMED, creates=True)
    def create(call, parent):
        own = [task for task in tasks.values() if task["list"] == lists[parent]["id"]]
        return tasks.add(list=parent, name=call.body["name"], number=len(own) + 1)

    @service.on("GET /lists/{list_id}/tasks/{id}")
    def read(call, parent, key):
        return tasks[key] if lists[parent] and (kind != "right" or tasks[key]["list"] == parent) else (404, None)

    if kind == "documented as ignored":
        service.document["paths"]["/lists/{list_id}/tasks/{id}"]["get"]["parameters"][0]["description"] = "Is ignored."

    return service


def writing(kind):
    service, rows = Service(), Table()
    body = members("name", name=TEXT, rank=NUMBER)
    resource(service, "/notes", rows, body, skip=["update"])

    rank = {**NUMBER, "description": "Cannot be changed later."} if kind == "normalises and overrules" else NUMBER

    @service.on("PATCH /notes/{id}", body=members(name=TEXT, rank=rank))
    def update(call, key):
        taken = ("name", "rank") if kind == "right" else ("name",)
        changed = rows[key] | {name: call.body[name] for name in taken if name in call.body}
        if kind == "normalises and overrules":
            changed["name"] = changed["name"].strip().upper()[:5]
        if kind != "bug":
            rows[key] = changed
        return changed

    return service


def assigning(kind):
    service, rows = Service(), Table()
    resource(service, "/members", rows, skip=["create"])

    @service.on("POST /members", body=NAMED, creates=True)
    def create(call):
        taken = {"bug": {"name", "admin"}, "stores any field": set(call.body) - {"id"}}.get(kind, {"name"})
        return rows.add(**{"admin": False} | {name: call.body[name] for name in taken & set(call.body)})

    return service


def guarding(kind):
    service = Service()
    service.on("GET /profile", lambda call: {"user": call.require_user()}, secured=True)
    security = [{}, {"token": []}] if kind == "anonymous is allowed" else [{"token": []}]
    service.on("GET /salaries", lambda call: [call.require_user()] if kind == "right" else [], security=security)
    return service


def owning(kind):
    service, rows = Service(), Table()

    def visible(call):
        return [row for row in rows.values() if row["owner"] == call.require_user() or kind == "shared by a team"]

    service.on("POST /diaries", lambda call: rows.add(owner=call.require_user()), creates=True)
    service.on("GET /diaries", visible)

    @service.on("GET /diaries/{id}")
    def read(call, key):
        if kind != "public":
            call.require_user()
        if kind == "a public view" and rows[key] not in visible(call):
            return {"id": key}
        return rows[key] if kind != "right" or rows[key] in visible(call) else (404, None)

    return service


ORACLES = {
    "use-after-delete": (deleting, "GET /notes/{id}", ["soft delete", "not finished yet"]),
    "leaked-create": (leaking, "POST /notes", []),
    "wrong-parent": (parenting, "GET /lists/{list_id}/tasks/{id}", ["documented as ignored"]),
    "lost-write": (writing, "PATCH /notes/{id}", ["normalises and overrules"]),
    "mass-assignment": (assigning, "POST /members", ["stores any field"]),
    "auth-ignored": (guarding, "GET /salaries", ["anonymous is allowed"]),
    "cross-user": (owning, "GET /diaries/{id}", ["shared by a team", "public", "a public view"]),
}
QUICK = {"phases": "reach,sweep,sequences", "cases": 60, **AS_BOTH}


@pytest.mark.parametrize("oracle", ORACLES)
def test_the_fault_is_found_once_and_its_replay_tells_the_twins_apart(oracle):
    build, operation, _ = ORACLES[oracle]
    service = build("bug")
    result = fuzz(service.document, service, **QUICK)
    assert result.found == [(operation, oracle)]
    assert result.findings[0].reproduced
    assert replays(result.findings[0], build("bug"), **AS_BOTH)
    assert not replays(result.findings[0], build("right"), **AS_BOTH)


@pytest.mark.parametrize(
    ("oracle", "kind"), [(name, kind) for name in ORACLES for kind in ["right", *ORACLES[name][2]]]
)
def test_a_look_alike_is_no_finding(oracle, kind):
    service = ORACLES[oracle][0](kind)
    result = fuzz(service.document, service, **QUICK)
    assert result.found == []
    assert ORACLES[oracle][1] in result.run.reached


def test_a_relation_that_a_rule_implies_is_no_resource_of_its_parent():
    service, groups, tools = Service(), Table(), Table(50)
    resource(resource(service, "/groups", groups), "/tools", tools)
    for method in ("PUT", "GET", "DELETE"):  # every group has every tool
        service.on(f"{method} /groups/{{group_id}}/tools/{{id}}", lambda c, group, tool: groups[group] and tools[tool])
    result = fuzz(service.document, service, **QUICK)
    assert (result.found, len(result.run.reached)) == ([], 13)


def test_a_public_resource_is_not_private_because_a_second_route_to_it_is_guarded():
    service, rows = Service(), Table()
    service.on("POST /me/albums", lambda call: rows.add(owner=call.require_user()), creates=True)
    service.on("GET /albums/{id}", lambda call, key: call.require_user() and rows[key])
    service.on("GET /public/albums/{id}", lambda call, key: rows[key])
    service.on("PUT /public/albums/{id}/like", lambda call, key: call.require_user() and rows[key])
    assert fuzz(service.document, service, only=["PUT /public/albums/{id}/like"], **QUICK).found == []


def test_an_oracle_can_be_switched_off():
    service = deleting("bug")
    assert fuzz(service.document, service, disable="use-after-delete", **QUICK).found == []


def test_mass_assignment_is_a_strategy_by_itself():
    service = assigning("bug")
    result = fuzz(service.document, service, strategy="mass-assignment")
    assert [finding.claim.field for finding in result.findings] == ["body.admin"]
    assert not {exchange.origin for exchange in result.exchanges} & {"sweep", "fuzz"}


def test_mass_assignment_on_update():
    service, rows = Service(), Table()
    resource(service, "/members", rows, skip=["create", "update"])
    service.on("POST /members", lambda call: rows.add(name=call.body["name"], credit=0), body=NAMED, creates=True)

    @service.on("PATCH /members/{id}", body=members(name=TEXT))
    def update(call, key):
        rows[key].update({name: value for name, value in call.body.items() if name in ("name", "credit")})

    assert fuzz(service.document, service, **QUICK).found == [("PATCH /members/{id}", "mass-assignment")]


def test_overridden_authentication_is_one_note():
    service = Service()
    for path in ("/a", "/b", "/c"):
        service.on(f"GET {path}", lambda call: {}, secured=True)
    result = fuzz(service.document, service, **AS_ALICE)
    assert (result.found, len(result.run.notes)) == ([], 1)


def duplicates():
    service, rows = Service(), Table()
    resource(service, "/tags", rows, skip=["create", "update"])

    @service.on("POST /tags", body=members("name", name={"type": "string", "minLength": 12}), creates=True)
    def create(call):
        taken = any(row["name"] == call.body["name"] for row in rows.values())
        return (500, None) if taken else rows.add(name=call.body["name"])

    return service, "POST /tags", ["POST", "POST"]


def orphans():
    service, authors, books = Service(), Table(), Table()
    resource(service, "/authors", authors, skip=["delete"])
    body = members("author_id", author_id=NUMBER)
    service.on("POST /books", lambda c: books.add(by=authors[c.body["author_id"]]["id"]), body=body, creates=True)
    service.on("DELETE /books/{id}", lambda call, key: books.remove(key))

    @service.on("DELETE /authors/{id}")
    def delete(call, key):
        return (500, None) if any(book["by"] == key for book in books.values()) else authors.remove(key)

    return service, "DELETE /authors/{id}", ["POST", "POST", "DELETE"]


def actions():
    service, orders = Service(), Table()
    service.on("POST /orders", lambda call: orders.add(done=[]), creates=True)
    for action in ("pay", "cancel", "remind"):
        service.on(f"POST /orders/{{id}}/{action}", lambda call, key, did=action: orders[key]["done"].append(did))
    crashes = lambda done: "pay" in done and "cancel" in done[done.index("pay") :]  # noqa: E731
    service.on("GET /orders/{id}/invoice", lambda call, key: (500, None) if crashes(orders[key]["done"]) else {})
    return service, "GET /orders/{id}/invoice", ["POST", "POST", "POST", "GET"]


def poison(deletable):
    service, rows = Service(), Table()
    body = members("name", name=TEXT, size={"type": ["integer", "null"]}, pinned=FLAG)
    resource(service, "/boxes", rows, body, skip=["list", "update", *([] if deletable else ["delete"])])
    unsortable = lambda: any(row.get("size", 0) is None for row in rows.values())  # noqa: E731
    service.on("GET /boxes", lambda call: (500, None) if unsortable() else list(rows.values())[-3:])
    return service, "GET /boxes", ["POST", "GET"]


@pytest.mark.parametrize("build", [duplicates, orphans, actions, lambda: poison(True), lambda: poison(False)])
def test_a_crash_that_takes_a_sequence_is_found_with_just_its_steps(build):
    service, operation, methods = build()
    result = fuzz(service.document, service, phases="reach,sweep,sequences")
    assert result.found == [(operation, "server-error")]
    assert [step.method for step in result.findings[0].scenario.steps] == methods
    assert replays(result.findings[0], build()[0])


@pytest.mark.parametrize("setting", ["values", "pinned"])
@pytest.mark.parametrize(("kind", "found"), [("right", []), ("nothing", [("GET /notes/{id}", "use-after-delete")])])
def test_a_configured_id_is_not_mistaken_for_the_resource_that_was_deleted(setting, kind, found):
    service = deleting(kind)
    users_own = fuzz(service.document, service, exclude="DELETE", cases=1).sent("POST /notes")[0].response.json["id"]
    assert fuzz(service.document, service, **{setting: {"note_id": users_own}}).found == found


@pytest.mark.parametrize(("rank", "lost"), [(1, True), (2, False)])
def test_a_value_that_was_there_from_the_start_is_no_lost_write(rank, lost):
    read = Exchange(Request("GET", "http://localhost", "/notes/1"), Response(200, body=b'{"rank": %d}' % rank))
    claim = Claim("lost-write", "", "", {"same": {"step": 1, "at": "$.rank", "unlike": 2}})
    assert holds(relation_of(claim, 2), [read, read]) is lost
