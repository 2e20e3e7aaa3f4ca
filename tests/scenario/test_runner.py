import itertools
import json
import threading
import time
from contextlib import nullcontext
from dataclasses import replace

import pytest

from pytest_apifuzz.errors import Forbidden, RunStopped
from pytest_apifuzz.scenario.guards import selection_guard
from pytest_apifuzz.scenario.model import Claim, Configured, Expr, JsonBody, Save, Scenario, Step, Template, Unique
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.messages import Request
from tests.runners import mirror, runner_on
from tests.servers import serve

GET = Step("GET", "/")


def scripted(*answers):
    """Gives these answers in turn, and the last one for ever. Each is a status or (status, headers, body)."""
    script = itertools.chain(answers, itertools.repeat(answers[-1]))

    def app(environ, start_response):
        app.seen.append(f"{environ['REQUEST_METHOD']} {environ['RAW_URI']}")
        answer = next(script)
        status, headers, body = answer if isinstance(answer, tuple) else (answer, {}, {})
        start_response(f"{status} X", list(headers.items()))
        return [json.dumps(body).encode()]

    app.seen = []
    return app


@pytest.fixture
def pauses(monkeypatch):
    """Pauses pass at once, on a clock of the test's own."""
    taken, clock = [], time.monotonic
    monkeypatch.setattr(time, "sleep", taken.append)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(taken))
    return taken


def test_a_scenario_chains_its_steps_with_new_values_each_time():
    create = Step("POST", "/", body=JsonBody(Expr("slug")), save={"sent": Save(json="$.body"), "no": Save(json="$.no")})
    read = Step("GET", Template(("/", Expr("tenant"), "/", Expr("sent"))))
    claim = Claim("server-error", "GET /{a}/{b}", "")
    scenario = Scenario((create, read), {"slug": Unique(), "tenant": Configured("tenant_id")}, claim=claim)
    with runner_on(mirror) as runner:
        runs = [runner.run(scenario, values={"tenant_id": 7}) for _ in range(2)]
    for run in runs:
        assert (run.stopped, [exchange.operation for exchange in run.exchanges]) == (None, [None, "GET /{a}/{b}"])
        assert run.exchanges[1].request.target == f"/7/%22{run.variables['slug']}%22"
    assert runs[0].variables["slug"] != runs[1].variables["slug"]
    assert len({exchange.sequence for run in runs for exchange in run.exchanges}) == 2


@pytest.mark.parametrize(
    ("name", "sent", "reason"),
    [
        ("id", 1, "step 1 gave no 'id' (400): there is nothing at $.id"),
        ("tenant", 0, "no value is configured for 'tenant'"),
    ],
)
def test_a_scenario_stops_as_soon_as_it_is_known_to_lack_a_value(name, sent, reason):
    steps = (Step("POST", "/", save={"id": Save(json="$.id")}), Step("DELETE", Template(("/", Expr(name)))))
    with runner_on(scripted(400)) as runner:
        execution = runner.run(Scenario(steps, {"id": 1, "tenant": Configured("tenant")}))
    assert (len(execution.exchanges), runner.requests) == (sent, sent)
    assert execution.stopped.startswith(reason)


def test_guards_see_the_adjusted_request():
    with runner_on(app := scripted(200), exclude="^/admin") as runner:
        runner.guards.append(selection_guard(runner.settings, None))
        runner.adjusters.append(lambda request: replace(request, target="/admin"))
        assert runner.run(Scenario((GET,))).stopped == "GET /admin is excluded"
    assert not app.seen


@pytest.mark.parametrize(
    ("options", "line", "refused"),
    [
        ({"exclude": r"DELETE /users/\{id\}"}, "DELETE /users/7?x=1", True),
        ({"exclude": r"DELETE /users/\{id\}"}, "GET /users/7", False),
        ({"exclude": "^/admin"}, "GET /%61dmin", True),
        ({"exclude": "^/admin"}, "GET //x/../admin", True),
        ({"read_only": True}, "POST /anything", True),
        ({"read_only": True}, "HEAD /anything", False),
    ],
)
def test_the_selection_guard(options, line, refused, tmp_path):
    (tmp_path / "api.json").write_text('{"openapi": "3.1.0", "paths": {"/users/{id}": {"get": {}, "delete": {}}}}')
    guard = selection_guard(load_settings(options), load_api(str(tmp_path / "api.json")))
    request = Request(line.split()[0], "", line.split()[1])
    with pytest.raises(Forbidden) if refused else nullcontext():
        guard(request)


def test_a_transient_status_is_retried_before_it_counts(pauses):
    with runner_on(scripted(503, 502, 200)) as runner:
        runner.observers.append((observed := []).append)
        assert runner.send(GET).response.status == 200
    assert ([exchange.response.status for exchange in observed], pauses) == ([503, 502, 200], [0.2, 1])


@pytest.mark.parametrize(("status", "expected"), [(503, 3 + 2 + 2), (429, 4 + 1 + 1), (500, 3)])
def test_no_pausing_for_an_operation_that_never_recovers(status, expected, pauses):
    with runner_on(scripted(status)) as runner:
        runner.send(GET)
        pauses.clear()
        assert [runner.send(GET).response.status for _ in range(2)] == [status] * 2
    assert (runner.requests, sum(pauses)) == (expected, 0)


@pytest.mark.parametrize(
    ("asked", "status", "waited"),
    [("7", 200, [7]), ("Mon, 01 Jan 2001 00:00:00 GMT", 200, [0]), ("soon", 200, [0.5]), ("86400", 429, [])],
)
def test_retry_after_is_obeyed(asked, status, waited, pauses):
    with runner_on(scripted((429, {"Retry-After": asked}, {}), 200)) as runner:
        assert (runner.send(GET).response.status, pauses) == (status, waited)


def test_a_server_that_shuts_us_out_for_long_stops_the_run():
    with runner_on(scripted((429, {"Retry-After": "3600"}, {}))) as runner:
        assert [runner.send(Step("GET", path)).response.status for path in ("/a", "/a", "/b")] == [429] * 3
        with pytest.raises(RunStopped, match="wait 3600 s"):
            runner.send(GET)


def test_the_rate_limit_holds_across_runners():
    started = time.monotonic()
    for _ in range(6):
        with runner_on(mirror, rate_limit=20) as runner:
            runner.send(GET)
    assert time.monotonic() - started > 0.24  # a lower bound, which a slow machine cannot break


def test_nothing_waits_beyond_the_deadline(pauses):
    with runner_on(scripted((429, {"Retry-After": "30"}, {}))) as runner:
        runner.deadline = time.monotonic() + 20
        assert runner.send(replace(GET, delay=100)).response.status == 429
    assert sum(pauses) <= 20


def test_a_time_out_that_the_deadline_caused_is_no_answer():
    with runner_on(lambda environ, start_response: time.sleep(5)) as runner:
        runner.deadline = time.monotonic()
        with pytest.raises(Forbidden, match="time is up"):
            runner.send(GET)


@pytest.mark.parametrize(
    ("answers", "identity", "statuses", "logins"),
    [((401, 200) * 4, "user", [200] * 4, 5), ((401,), "user", [401] * 4, 3), ((401,), "wrong", [401] * 4, 1)],
)
def test_credentials_are_refreshed_once_after_an_unexpected_401(answers, identity, statuses, logins):
    numbers = itertools.count()
    with runner_on(scripted(*answers), user=lambda: {"Token": next(numbers)}) as runner:
        assert [runner.send(replace(GET, identity=identity)).response.status for _ in range(4)] == statuses
    assert next(numbers) == logins


DONE = (200, {}, {"id": 5})
ELSEWHERE = {"Location": "https://prod.example/api/jobs/1?v=2"}


@pytest.mark.parametrize(
    ("method", "answers", "polls"),
    [
        ("POST", [(202, ELSEWHERE, {}), 404, 202, (200, {}, {"status": "Running"}), DONE], ["/api/jobs/1?v=2"] * 4),
        (
            "POST",
            [(202, {"Location": "/jobs/1"}, {}), (303, {"Location": "/api/pets/5"}, {}), DONE],
            ["/jobs/1", "/api/pets/5"],
        ),
        ("PUT", [202, 404, DONE], ["/api/pets"] * 2),
        (
            "PUT",
            [
                (200, {"Azure-AsyncOperation": "/api/op"}, {}),
                (200, {}, {"status": "InProgress"}),
                (200, {}, {"status": "Succeeded"}),
                DONE,
            ],
            ["/api/op", "/api/op", "/api/pets"],
        ),
    ],
)
def test_asynchronous_creation_is_polled_on_the_target(method, answers, polls, pauses):
    step = Step(method, "/pets", wait=20, save={"id": Save(json="$.id")})
    with runner_on(app := scripted(*answers), url="http://testserver/api") as runner:
        runner.observers.append((observed := []).append)
        assert runner.run(Scenario((step,))).variables == {"id": 5}
    assert app.seen[1:] == [f"GET {path}" for path in polls]
    assert all(each.origin == "poll" and each.request.url.startswith("http://testserver/") for each in observed[1:])


@pytest.mark.parametrize("exclude", [[], ["/jobs"]])
def test_polling_ends_on_time_and_keeps_out_of_excluded_routes(exclude, pauses):
    with runner_on(app := scripted((202, ELSEWHERE, {})), exclude=exclude) as runner:
        runner.guards.append(selection_guard(runner.settings, None))
        exchange = runner.send(Step("POST", "/pets", wait=5))
    assert (exchange.response.status, exchange.settled, len(app.seen) > 1) == (202, None, not exclude)
    assert sum(pauses) <= 5


def test_a_stop_after_a_wait_that_ran_out_says_so(pauses):
    steps = Step("POST", "/", wait=0.01, save={"id": Save(json="$.id")}), Step("GET", Template(("/", Expr("id"))))
    with runner_on(scripted(202)) as runner:
        assert "no finished resource within 0.01 s" in runner.run(Scenario(steps)).stopped


def test_lanes_that_are_refused_together_log_in_once():
    tokens, statuses = [], []

    def log_in():
        tokens.append(f"Bearer secret-token-{len(tokens)}")
        return {"Authorization": tokens[-1]}

    def app(environ, start_response):
        start_response("200 OK" if environ["HTTP_AUTHORIZATION"] in tokens[1:][-1:] else "401 Unauthorized", [])
        return []

    with serve(app) as url, runner_on(url, log_in) as runner:
        lanes.run(
            [lambda: statuses.append(runner.send(Step("GET", "/")).response.status)] * 4, lambda: 4, in_order=True
        )
    assert (statuses, len(tokens)) == ([200] * 4, 2)


def test_lanes_that_wait_for_their_turn_hold_no_connection():
    threads = set()

    def app(environ, start_response):
        threads.add(threading.current_thread())  # the server has one for each connection
        return mirror(environ, start_response)

    with serve(app, latency=0.01) as url, runner_on(url) as runner:
        lanes.run([lambda: runner.send(Step("GET", "/"))] * 6, lambda: 2, in_order=False)
    assert (runner.requests, len(threads) <= 2) == (6, True)
