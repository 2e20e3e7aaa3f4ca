"""Correct servers that cache, lag, pause or limit, and the bugs that must still be found on such servers."""

import asyncio
import copy
import time

import pytest
from fastapi import FastAPI, HTTPException

from pytest_apifuzz.errors import RunStopped
from pytest_apifuzz.oracles.relations import holds, relation_of
from pytest_apifuzz.scenario.model import Claim, Exchange
from pytest_apifuzz.scenario.pacing import retry_after
from pytest_apifuzz.wire.messages import Request, Response
from tests.harness import fuzz, replays
from tests.services import AS_BOTH, NUMBER, TEXT, Refuse, Service, Table, members, resource

LIFECYCLE = {"phases": "reach,sequences", "strategy": "lifecycle"}


@pytest.fixture
def clock(monkeypatch):
    """Pauses pass at once, on a clock of the test's own."""
    slept, real = [], time.monotonic
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(slept))
    return slept


def notes(*, deletes=True):
    rows, service = Table(), Service()
    resource(service, "/notes", rows, skip=["delete"])
    service.on("DELETE /notes/{id}", lambda call, key: rows.remove(key) if deletes else (204, None))
    return service


def cached(service, seconds, announce, *, obeys=False):
    kept = {}

    def app(environ, start_response):
        path, head = environ["PATH_INFO"], []
        if environ["REQUEST_METHOD"] != "GET":
            return service(environ, start_response)
        if (
            path not in kept
            or time.monotonic() - kept[path][0] > seconds
            or (obeys and "HTTP_CACHE_CONTROL" in environ)
        ):
            body = service(environ, lambda *given: head.extend(given))
            kept[path] = time.monotonic(), *head, body
        since, status, headers, body = kept[path]
        announced = {
            "max-age": ("Cache-Control", f"max-age={seconds}"),
            "Age": ("Age", f"{time.monotonic() - since:.0f}"),
        }
        start_response(status, [*headers, *map(announced.get, announce)])
        return body

    return app


@pytest.mark.parametrize("announce", [["max-age"], ["Age"], ["max-age", "Age"]])
@pytest.mark.parametrize("seconds", [5, 600])
def test_an_announced_cache_is_no_fault(clock, announce, seconds):
    service = notes()
    result = fuzz(service.document, cached(service, seconds, announce), settle=None, **LIFECYCLE)
    assert result.found == []
    assert any("cached for long" in note for note in result.run.notes) == (seconds > 10 or announce == ["Age"])


@pytest.mark.parametrize(("seconds", "announce", "obeys"), [(5, ["max-age"], False), (600, ["max-age", "Age"], True)])
def test_a_cache_hides_no_bug_that_can_be_told_from_it(clock, seconds, announce, obeys):
    def server(**bug):
        return cached(notes(**bug), seconds, announce, obeys=obeys)

    (finding,) = fuzz(notes().document, server(deletes=False), settle=None, **LIFECYCLE).findings
    assert finding.claim.oracle == "use-after-delete"
    assert replays(finding, server(deletes=False))
    assert not replays(finding, server())


@pytest.mark.parametrize(("settle", "oracles"), [(None, {"use-after-delete", "lost-write"}), (4, set())])
def test_settle_waits_for_a_replica(clock, settle, oracles):
    rows, service, old = Table(), Service(), {}
    resource(service, "/notes", rows, skip=["read", "list"])

    @service.on("GET /notes/{id}")
    def read(call, key):
        since, row = old.get(key, (0, None))
        return row if row and time.monotonic() < since + 3 else rows[key]

    def app(environ, start_response):
        key = environ["PATH_INFO"].rpartition("/")[2]
        if environ["REQUEST_METHOD"] in ("PATCH", "DELETE") and key.isdecimal():
            old[int(key)] = time.monotonic(), copy.copy(rows.get(int(key)))
        return service(environ, start_response)

    assert {oracle for _, oracle in fuzz(service.document, app, settle=settle, **LIFECYCLE).found} == oracles


def test_an_apps_background_tasks_run_while_we_wait():
    app, rows, tasks = FastAPI(), Table(), set()

    @app.post("/notes", status_code=201)
    async def create():
        return rows.add()

    @app.get("/notes/{key}", responses={404: {}})
    async def read(key: int):
        if key not in rows:
            raise HTTPException(404)
        return rows[key]

    @app.delete("/notes/{key}", status_code=204)
    async def delete(key: int):
        async def later():
            for _ in range(20):
                await asyncio.sleep(0.001)
            rows.pop(key, None)

        tasks.add(asyncio.create_task(later()))

    assert fuzz(app.openapi(), app, settle=5, **LIFECYCLE).found == []


def answering(status, headers):
    service = notes()
    service.on("POST /export", lambda call: (status, {"error": "not now"}, headers), body=members(size=NUMBER))
    return service


def test_a_501_is_a_blocker():
    service = answering(501, {})
    result = fuzz(service.document, service, cases=10)
    assert (result.found, list(result.run.blockers)) == ([], ["POST /export"])
    assert result.run.blockers["POST /export"].startswith("answered 501")


@pytest.mark.parametrize("status", [403, 429, 503])
def test_one_operation_that_is_always_postponed_is_named(clock, status):
    service = answering(status, {"Retry-After": "3600"})
    result = fuzz(service.document, service, cases=10)
    assert result.found == []
    assert result.run.notes[0].startswith("not fully tested, because the server said to come back later: POST /export.")


def limited(service, status, wait, is_limited):
    def app(environ, start_response):
        if not is_limited(environ):
            return service(environ, start_response)
        start_response(f"{status} Later", [("Retry-After", str(wait))])
        return []

    return app


@pytest.mark.parametrize(("status", "wait", "lasts"), [(403, 2, 2), (503, 30, 30), (503, 3600, 10)])
def test_a_pause_is_waited_out(clock, status, wait, lasts):
    service, sent = notes(), []

    def is_limited(environ):
        sent.append(time.monotonic())
        return len(sent) > 30 and sent[-1] < sent[30] + lasts

    result = fuzz(service.document, limited(service, status, wait, is_limited), cases=20)
    assert (result.found, result.run.blockers) == ([], {})
    assert sum(clock) >= lasts - 1


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("wait", [1, 3600])
def test_a_server_that_goes_on_postponing_stops_the_run(clock, status, wait):
    service, sent = notes(), []
    app = limited(service, status, wait, lambda environ: sent.append(environ) or len(sent) > 30)
    with pytest.raises(RunStopped, match=f"the server answers {status} and asks to wait {wait} s"):
        fuzz(service.document, app, cases=20)


def test_a_limit_on_writes_alone_stops_the_run_too(clock):
    service = notes()
    app = limited(service, 403, 1, lambda environ: environ["REQUEST_METHOD"] in ("PATCH", "DELETE"))
    with pytest.raises(RunStopped, match="set a rate-limit"):
        fuzz(service.document, app, cases=20)


def test_an_asctime_date_is_in_gmt(monkeypatch):
    monkeypatch.setenv("TZ", "XYZ-9")
    time.tzset()
    try:
        monkeypatch.setattr(time, "time", lambda: 784111777 - 20)
        assert retry_after(Response(429, (("Retry-After", "Sun Nov  6 08:49:37 1994"),))) == 20
    finally:
        monkeypatch.undo()
        time.tzset()


def diaries(label, handler, **more):
    """Private diaries, and one more route that forgets to ask whose it is."""
    service, rows = Service(), Table()

    def own(call, key):
        if rows[key]["owner"] != call.require_user():
            raise Refuse(404)
        return rows[key]

    def create(call):
        return rows.add(owner=call.require_user(), name=call.body["name"], locked=False)

    service.on("POST /diaries", create, body=members("name", name=TEXT), creates=True)
    service.on("GET /diaries/{id}", own)
    service.on(label, lambda call, key: handler(call, rows[key]), **more)
    return service


@pytest.mark.parametrize(
    ("label", "handler", "verb"),
    [
        ("OPTIONS /diaries/{id}", lambda call, row: {"allow": ["GET"]}, None),
        ("POST /diaries/{id}/ping", lambda call, row: {"ok": True}, None),
        ("POST /diaries/{id}/validate", lambda call, row: {"valid": True}, None),
        ("POST /diaries/{id}/lock", lambda call, row: call.user == row["owner"] and row.update(locked=True), None),
        ("POST /diaries/{id}/lock", lambda call, row: row.update(locked=True), "change"),
        ("POST /diaries/{id}/pin", lambda call, row: (201, {"changed": 0}), None),
        ("GET /diaries/{id}/rights", lambda call, row: {"read": call.user == row["owner"]}, None),
        ("POST /diaries/{id}/share", lambda call, row: {"url": "/shared/abc"}, "change"),
        ("POST /diaries/{id}/export", lambda call, row: {"text": f"# {row['name']}"}, "read"),
    ],
)
def test_cross_user_needs_a_change_or_the_owners_data(label, handler, verb):
    service = diaries(label, handler)
    findings = fuzz(service.document, service, phases="reach,sweep", strategy="cross-user", **AS_BOTH).findings
    verb, why = {"change": "act on"}.get(verb, verb), "although GET /diaries/{id} refuses that user"
    expected = [f"the second user can {verb} the first one's resource, {why}"] if verb else []
    assert [finding.claim.summary for finding in findings] == expected


def test_options_needs_no_credentials():
    service = diaries("OPTIONS /diaries/{id}", lambda call, row: {}, secured=True)
    assert fuzz(service.document, service, phases="reach,sweep", strategy="authentication", **AS_BOTH).found == []


@pytest.mark.parametrize(("status", "expected"), [(422, True), (201, False), (500, False)])
def test_a_step_that_was_to_be_refused_must_have_been(status, expected):
    exchanges = [Exchange(Request("GET", "", "/"), Response(answer)) for answer in (status, 200)]
    assert holds(relation_of(Claim("leaked-create", "", "", {"refused": [1]}), 2), exchanges) is expected


def test_a_valid_value_does_not_shrink_to_an_invalid_one():
    service = Service()
    service.on(
        "POST /orders",
        lambda call: {} if call.body["count"] == 50 else (500, None),
        body=members("count", count=NUMBER),
    )
    count = {**NUMBER, "minimum": 50, "maximum": 900}
    document = copy.deepcopy(service.document)
    content = document["paths"]["/orders"]["post"]["requestBody"]["content"]
    content["application/json"]["schema"] = members("count", count=count)
    (finding,) = fuzz(document, service, phases="reach,sweep").findings
    assert finding.exchanges[-1].request.json == {"count": 51}


def test_a_certificate_is_not_missed_where_a_proxy_in_front_would_check_it():
    service = Service()
    service.on("GET /ledger", lambda call: {}, security=[{"certificate": []}])
    service.document["components"]["securitySchemes"]["certificate"] = {"type": "mutualTLS"}
    result = fuzz(service.document, service, cases=10, **AS_BOTH)
    assert result.found == []
    assert "there is no TLS here" in result.run.notes[0]
