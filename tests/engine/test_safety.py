"""The user's data, the run's own access, and what is left at the end."""

import copy
from contextlib import contextmanager

import pytest

from pytest_apifuzz.engine.server.provenance import improbable
from pytest_apifuzz.errors import RunStopped
from tests.harness import fuzz
from tests.servers import serve_sockets
from tests.services import AS_ALICE, NUMBER, TEXT, Refuse, Service, Table, members, resource


def with_rows(count=3):
    table = Table(0)
    for _ in range(count):
        table.add(name="the user's own")
    return table


def test_existing_rows_are_untouched_and_ours_are_deleted():
    posts, tags = with_rows(), Table()
    service = resource(resource(Service(), "/posts", posts), "/tags", tags)
    service.on("DELETE /posts", lambda call: posts.clear())
    service.on("PUT /posts", lambda c: posts[c.body["id"]].update(name="x"), body=members("id", id=NUMBER))
    before = copy.deepcopy(dict(posts))
    run = fuzz(service.document, service, cases=50).run
    assert (posts, tags, run.leftovers) == (before, {}, [])
    assert run.blockers.keys() == {"DELETE /posts"}
    assert "--apifuzz-disposable" in run.blockers["DELETE /posts"]


def test_an_id_in_the_body_of_an_update_cannot_name_the_users_row():
    posts, service = with_rows(), Service()
    resource(service, "/posts", posts, skip=["update"])
    overwrite = lambda call, key: posts[call.body.get("id", key)].update(name="x")  # noqa: E731
    service.on("PUT /posts/{id}", overwrite, body=members(id=NUMBER))
    assert "PUT /posts/{id}" in fuzz(service.document, service, cases=60).run.reached
    assert [row["name"] for row in posts.values()] == ["the user's own"] * 3


def test_a_renamed_resource_is_deleted_by_its_new_name():
    service, rooms = Service(), Table()
    body = members("name", name={"type": "string", "pattern": "^[a-z]{6,20}$"})
    service.on("POST /rooms", lambda call: rooms.setdefault(call.body["name"], call.body), body=body, creates=True)
    service.on("DELETE /rooms/{name}", lambda call, name: rooms[name] and rooms.pop(name))

    @service.on("PUT /rooms/{name}", body=body)
    def rename(call, name):
        rooms[name] = rooms[name]
        del rooms[name]
        return rooms.setdefault(call.body["name"], call.body)

    assert len(fuzz(service.document, service, phases="reach,sweep").run.reached) == 3
    assert rooms == {}


def test_an_id_of_ours_is_not_tried_on_another_kind_of_resource():
    posts, service = with_rows(), resource(Service(), "/tags", Table())
    resource(service, "/posts", posts, skip=["create"])
    run = fuzz(service.document, service, cases=30).run
    assert [row["name"] for row in posts.values()] == ["the user's own"] * 3
    assert "GET /posts/{id}" in run.reached
    assert "did not create" in run.blockers["DELETE /posts/{id}"]


def test_disposable_data_is_used_but_accounts_are_spared():
    posts, users, service = with_rows(), with_rows(), Service()
    resource(service, "/posts", posts, skip=["create"])
    resource(service, "/users", users)
    service.on("DELETE /posts", lambda call: posts.clear())
    for label in ("DELETE /users", "DELETE /me", "POST /logout"):
        service.on(label, lambda call: users.clear())
    result = fuzz(service.document, service, cases=30, disposable=True)
    assert [row["name"] for row in users.values()] == ["the user's own"] * 3
    assert {"DELETE /posts/{id}", "DELETE /users/{id}", "DELETE /posts"} <= result.run.reached
    assert [x.operation for x in result.exchanges if x.request.path.startswith("/posts")][-1] == "DELETE /posts"


def test_a_pinned_value_is_used_never_changed_and_never_deleted():
    tenants, service = with_rows(8), Service()
    resource(service, "/tenants", tenants, skip=["update"])
    service.on("DELETE /tenants", lambda call: tenants.clear())
    service.on("POST /tenants/{tenant_id}/ping", lambda call, key: tenants[key], body=members(note=TEXT))
    service.on("POST /bills", lambda call: {}, body=members("tenantId", tenantId=NUMBER, note=TEXT))
    result = fuzz(service.document, service, cases=40, disposable=True, pinned={"tenant_id": 7})
    assert 7 in tenants
    assert {x.request.path for x in result.sent("POST /tenants/{tenant_id}/ping")} == {"/tenants/7/ping"}
    assert {x.request.json["tenantId"] for x in result.sent("POST /bills")} == {7}


def test_an_excluded_operation_serves_neither_set_up_nor_clean_up():
    service = resource(Service(), "/posts", Table())
    result = fuzz(service.document, service, cases=10, exclude="^DELETE")
    assert not result.sent("DELETE /posts/{id}")
    assert result.run.leftovers[0] == "POST /posts: no operation that may be sent deletes it"


def test_what_was_made_is_deleted_after_an_interrupt():
    posts, service = Table(), Service()
    resource(service, "/posts", posts, skip=["update"])

    @service.on("POST /posts/{id}/publish")
    def interrupt(call, key):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fuzz(service.document, service)
    assert posts == {}


def test_lost_access_stops_the_run_and_names_the_request():
    service, revoked = Service(), []

    def guarded(call):
        if revoked or not call.user:
            raise Refuse(401)

    service.on("GET /status", guarded, secured=True)
    service.on("POST /rotate", lambda call: guarded(call) or revoked.append(True), secured=True)
    service.on("POST /work", guarded, secured=True)
    with pytest.raises(RunStopped, match="lost its access after POST /rotate"):
        fuzz(service.document, service, **AS_ALICE)


@pytest.mark.parametrize("status", [500, 403])
def test_a_wrecked_server_stops_the_run_and_names_the_request(status):
    service, wrecked = Service(), []
    answer = lambda call: (status, None) if wrecked else {}  # noqa: E731
    for path in ("/a", "/b", "/c"):
        service.on(f"GET {path}", answer)
    service.on("PUT /owner", lambda c: answer(c) or wrecked.extend(c.body.get("name", "")), body=members(name=TEXT))
    service.on("POST /work", answer)
    with pytest.raises(RunStopped, match=f"accepted was PUT /owner: 3 reads .* {status}"):
        fuzz(service.document, service)


def test_a_port_that_hangs_up_on_everything_stops_the_run():
    service = resource(Service(), "/posts", Table())
    with serve_sockets(lambda peer: peer.recv(9999)) as port, pytest.raises(RunStopped, match="no operation got an"):
        fuzz(service.document, f"http://127.0.0.1:{port}", disposable=True)


def test_one_list_that_crashes_for_good_does_not_stop_the_run():
    service, poisoned = Service(), []
    for path in ("/a", "/b"):
        service.on(f"GET {path}", lambda call: {})
    service.on("GET /c", lambda call: (500, None) if poisoned else [])
    service.on("POST /c", lambda call: poisoned.extend(call.body.get("name", "")), body=members(name=TEXT))
    service.on("POST /work", lambda call: (500, None))
    result = fuzz(service.document, service)
    assert result.run.stopped is None
    assert ("POST /work", "server-error") in result.found


@pytest.mark.parametrize("path", ["/me", "/current-user", "/my_profile"])
def test_the_runs_own_account_is_not_changed(path):
    service = Service()
    service.on(f"PUT {path}", lambda call: {})
    assert fuzz(service.document, service, disposable=True).exchanges == []


def test_isolation_wraps_each_scenario_and_needs_no_clean_up():
    posts, service, aborted = Table(), Service(), []
    resource(service, "/posts", posts, skip=["update"])

    @service.on("PATCH /posts/{id}", body=members(size=NUMBER))
    def update(call, key):
        aborted.extend([True] if posts[key] and call.body.get("size", 0) < 0 else [])
        return (500, None) if aborted else posts[key]

    @contextmanager
    def transaction():
        yield
        posts.clear()
        aborted.clear()

    result = fuzz(service.document, service, isolate=transaction, cases=40)
    assert [finding.claim.summary for finding in result.findings] == ['500 when "size" is -1']
    assert len(result.run.reached) == 5
    assert not [exchange for exchange in result.exchanges if exchange.origin == "cleanup"]


@pytest.mark.parametrize("key", ["1", "0", "-1", "1abc", "1.5", "admin", "*", "%", "1\0", "1" + "a" * 300, "2147483"])
def test_keys_that_may_name_something(key):
    assert not improbable(key)


@pytest.mark.parametrize("key", ["2147483647", "-9223372036854775808", "a" * 300, "\0"])
def test_keys_that_name_nothing(key):
    assert improbable(key)


def test_an_id_that_only_a_refusal_asks_for_is_not_that_of_the_users_row():
    posts, service = with_rows(), Service()
    before = copy.deepcopy(posts)
    service.on("GET /posts", lambda call: list(posts.values()))

    @service.on("PUT /posts", body=members("name", name=TEXT))
    def update(call):
        if type(call.body.get("id")) is not int:
            raise Refuse(400, {"id": ["A valid integer is required."]})
        posts[call.body["id"]]["name"] = call.body["name"]

    fuzz(service.document, service)
    assert posts == before
