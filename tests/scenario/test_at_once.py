"""A step whose copies are sent at the same moment, from the runner up to a check of a user's own."""

import asyncio
import itertools
import threading
from contextlib import contextmanager, nullcontext, suppress

import flask
import httpx
import pytest
from requests.auth import HTTPDigestAuth
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.testclient import TestClient

from pytest_apifuzz import AcceptedCopies, Plan
from pytest_apifuzz.errors import Forbidden, UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.replay.player import play
from pytest_apifuzz.scenario.model import Scenario, Step
from pytest_apifuzz.wire.redaction import Redactor
from tests.engine.test_overlap import one_threaded_server
from tests.harness import fuzz
from tests.runners import mirror, runner_on
from tests.servers import serve
from tests.services import TEXT, Service, Table, members, resource


class TakenTwice:
    """A name that must be unique can be taken twice."""

    name = "taken-twice"

    def plans(self, resource):
        if resource.role == "create" and not resource.send(again := resource.duplicate())[again].succeeded:
            creates = resource.create().set(("header", "X-Slow"), "yes").at_once(3)
            yield Plan([creates], bug_if=AcceptedCopies(creates, at_least=2))


class Users:
    """Looks whether a name is free, and stores it later: for a slow request, when two more have looked."""

    def __init__(self, *, locked=False):
        self.rows, self.locked, self._lock = Table(), locked, threading.Lock()
        self._have_looked = threading.Barrier(3, timeout=5)
        self.service = resource(Service(), "/users", self.rows, skip=("create", "update", "list"))
        self.service.on("POST /users", self._create, body=members("name", name=TEXT), creates=True)

    def _is_taken(self, name):
        return any(row["name"] == name for row in list(self.rows.values()))

    def _create(self, call):
        with self._lock if self.locked else nullcontext():
            if self._is_taken(call.body["name"]):
                return 409, {"error": "taken"}
            if "HTTP_X_SLOW" in call.environ and not self.locked:
                self._have_looked.wait()
            return self.rows.add(name=call.body["name"])

    def asgi(self):
        async def create(request):
            name = (await request.json())["name"]
            if self._is_taken(name):
                return JSONResponse({"error": "taken"}, 409)
            if not self.locked:
                await asyncio.sleep(0)
            return JSONResponse(self.rows.add(name=name), 201)

        async def item(request):
            row = (self.rows.pop if request.method == "DELETE" else self.rows.get)(request.path_params["id"], None)
            return JSONResponse(row) if row else Response(status_code=404)

        routes = [Route("/users", create, methods=["POST"]), Route("/users/{id:int}", item, methods=["GET", "DELETE"])]
        return Starlette(routes=routes)

    @contextmanager
    def target(self, kind):
        with serve(self.service, threaded=True) if kind == "live" else nullcontext() as url:
            yield url or (self.asgi() if kind == "asgi" else self.service)


def checked(users, target, **options):
    options |= {"only": ["POST /users"], "strategy": "lifecycle", "checks": [TakenTwice()], "disable": "race"}
    return fuzz(users.service.document, target, **options)


def replayed(path, target, **options):
    with runner_on(target, out=path.parent, **options) as runner:
        result = play(path, lambda recorded: runner, settings=runner.settings)
    return result.verdict, result.reason


@pytest.mark.parametrize(("kind", "concurrency"), [("live", 1), ("live", 3), ("wsgi", 1), ("asgi", 1)])
def test_a_race_is_found_cleaned_up_and_red_until_it_is_locked(kind, concurrency, tmp_path):
    users, path = Users(), tmp_path / "race.replay.yaml"
    with users.target(kind) as target:
        result = checked(users, target, concurrency=concurrency)
        (finding,) = result.findings
        assert (finding.claim.oracle, finding.reproduced) == ("taken-twice", True)
        assert (users.rows, result.run.leftovers) == ({}, [])
        path.write_text(native.dump(finding.scenario, Redactor()))
        assert replayed(path, target)[0] == "reproduces"
        users.locked = True
        assert replayed(path, target) == ("fixed", "POST /users got 201, 409, 409 at once")
        assert checked(users, target).findings == []


def with_hook(app):
    return httpx.Client(transport=httpx.WSGITransport(app), event_hooks={"request": [lambda request: None]})


@pytest.mark.parametrize(
    ("client", "isolate", "why"),
    [
        (with_hook, None, "the suite's client sends one request at a time"),
        (lambda app: app, nullcontext, "apifuzz_isolate gives all requests one transaction"),
    ],
)
def test_where_it_cannot_be_done_a_plan_is_skipped_with_one_note(client, isolate, why):
    users = Users()
    result = checked(users, client(users.service), isolate=isolate)
    assert (result.found, any(exchange.statuses for exchange in result.exchanges)) == ([], False)
    assert result.run.notes == [f"taken-twice is not checked: requests cannot be sent at once, because {why}"]


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "a.replay.yaml"
    path.write_text(native.dump(Scenario((Step("GET", "/"), Step("GET", "/", copies=3))), Redactor()))
    assert path.read_text().startswith("apifuzz: 2\n")
    return path


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"isolated": True}, "apifuzz_isolate gives all requests one transaction"),
        ({"rate_limit": 2}, "the rate limit allows fewer in a second"),
        ({"user": HTTPDigestAuth("ann", "secret-word")}, "the credentials must first answer the server's challenge"),
    ],
)
def test_where_it_cannot_be_done_a_replay_is_inconclusive_and_sends_nothing(stored, options, why):
    with serve(pytest.fail) as url:
        assert replayed(stored, url, **options) == ("inconclusive", f"3 requests cannot be sent at once, because {why}")


@pytest.mark.parametrize(("status", "verdict"), [(409, "fixed"), (429, "inconclusive"), (500, "reproduces")])
def test_every_copy_counts_in_a_verdict(stored, status, verdict):
    statuses = iter([200, status, 200, 200])

    def app(environ, start_response):
        start_response(f"{next(statuses)} Status", [])
        return []

    assert replayed(stored, app)[0] == verdict


@pytest.mark.parametrize("written", ["0", "51", "true", "2.5"])
def test_a_bad_number_of_copies_is_a_clear_error(written):
    with pytest.raises(UsageError, match="a, line 4: at_once: "):
        native.parse(f"apifuzz: 2\nsteps:\n- request: GET /\n  at_once: {written}".encode(), "a")


def meeting(copies):
    """An app that answers only when it has all the copies at once."""
    barrier = threading.Barrier(copies, timeout=5)

    def app(environ, start_response):
        barrier.wait()
        return mirror(environ, start_response)

    return app


@pytest.mark.parametrize("profile", [None, "chrome"])
def test_each_copy_is_guarded_signed_paced_and_observed(profile, monkeypatch):
    numbers, guarded, seen, paced = itertools.count(), [], [], []
    monkeypatch.setattr("pytest_apifuzz.scenario.runner.rate_limiter", lambda rate: lambda: paced.append(len(seen)))

    def sign(request):
        request.headers["Authorization"] = f"Signed secret-nonce-{next(numbers)}"
        return request

    with serve(meeting(3), threaded=True) as url, runner_on(url, sign, rate_limit=3, tls_profile=profile) as runner:
        runner.guards.append(guarded.append)
        runner.observers.append(seen.append)
        assert runner.send(Step("GET", "/", copies=3)).statuses == (200, 200, 200)
    assert (len(guarded), runner.requests, paced) == (3, 3, [0, 0, 0, 3, 3])
    assert len({exchange.response.json["headers"]["authorization"] for exchange in seen}) == 3
    assert not any("secret-nonce" in runner.redactor.response(exchange.response).text for exchange in seen)


def test_no_copy_is_sent_if_a_guard_refuses_one():
    allowed = iter([True, True, False])

    def guard(request):
        if not next(allowed):
            raise Forbidden

    with runner_on(mirror) as runner, suppress(Forbidden):
        runner.send(Step("GET", "/", copies=3), guard=guard)
    assert runner.requests == 0


def test_copies_find_their_route_below_a_base_path():
    app = flask.Flask(__name__)
    app.add_url_rule("/a", "a", dict, methods=["POST"])
    with runner_on(app, url="http://testserver/v1") as runner:
        assert runner.send(Step("POST", "/a", copies=2)).statuses == (200, 200)


def test_copies_meet_on_the_loop_of_a_test_client():
    barrier = asyncio.Barrier(2)

    async def meet(request):
        return JSONResponse(await barrier.wait())

    with TestClient(Starlette(routes=[Route("/", meet)])) as client, runner_on(client) as runner:
        assert runner.send(Step("GET", "/", copies=2)).statuses == (200, 200)


def test_a_server_that_keeps_to_one_connection_answers_each_copy_in_turn():
    with one_threaded_server() as url, runner_on(url) as runner:
        assert [runner.send(Step("GET", "/", copies=copies)).statuses for copies in (1, 3)] == [(), (200, 200, 200)]


def test_a_copy_that_hangs_is_given_up_on():
    released, turns = threading.Event(), iter([False, True])

    def app(environ, start_response):
        if next(turns):
            released.wait()
        return mirror(environ, start_response)

    with runner_on(app, timeout=0.2) as runner:
        assert runner.send(Step("GET", "/", copies=2)).statuses == (0, 200)
    released.set()
