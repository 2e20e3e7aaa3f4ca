"""Requests that overlap: the same findings and the same care as one at a time, and none that our own load causes."""

import copy
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pytest_apifuzz.built_in import built_in_parts
from pytest_apifuzz.engine.server.overlap import Overlap
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.messages import Request, Response
from tests.harness import fuzz
from tests.servers import serve
from tests.services import NUMBER, TEXT, Refuse, Service, Table, members, resource

BODY = members("name", name=TEXT, size=NUMBER)


def two_kinds():
    posts, tags = Table(), Table()
    posts.add(name="the user's own")
    return resource(resource(Service(), "/posts", posts, BODY), "/tags", tags, BODY), posts, tags


def most_in_flight(result):
    return max(exchange.response.in_flight for exchange in result.exchanges)


def test_requests_overlap_up_to_the_limit_and_leave_the_data_as_it_was():
    service, posts, tags = two_kinds()
    before = copy.deepcopy(posts)
    with serve(service, latency=0.003) as url:
        result = fuzz(service.document, url, concurrency=3, cases=6)
    assert 1 < most_in_flight(result) <= 3
    assert (result.found, result.run.notes, result.run.leftovers, len(result.run.reached)) == ([], [], [], 10)
    assert (posts, tags) == (before, {})


def test_only_a_users_own_parts_keep_requests_from_overlapping_by_default():
    parts = built_in_parts()
    assert not parts.are_extended
    parts.value_providers.append(lambda name, schema: [])
    assert parts.are_extended


def test_what_every_lane_made_is_deleted_after_an_interrupt():
    service, _, tags = two_kinds()

    class Interrupting:
        name = "interrupting"

        def __call__(self, seen):
            if len(tags) > 5:
                raise KeyboardInterrupt
            return ()

    with serve(service, latency=0.002) as url, pytest.raises(KeyboardInterrupt):
        fuzz(service.document, url, concurrency=4, include="/tags", oracles=[Interrupting()])
    assert (tags, threading.active_count() < 50, lanes.are_running()) == ({}, True, False)


@pytest.mark.parametrize("isolate", [None, nullcontext])
def test_an_app_or_a_shared_transaction_gets_one_request_at_a_time(isolate):
    service, *_ = two_kinds()
    with serve(service) if isolate else nullcontext(service) as target:
        result = fuzz(service.document, target, concurrency=4, cases=10, isolate=isolate)
    (note,) = result.run.notes
    assert (most_in_flight(result), note.startswith("requests were sent one at a time")) == (1, True)


@contextmanager
def one_threaded_server():
    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_server_that_keeps_to_one_connection_gets_no_second():
    service = Service()
    service.on("GET /ping", lambda call: {}, parameters=[{"name": "text", "in": "query", "schema": TEXT}])
    with one_threaded_server() as url:
        result = fuzz(service.document, url, concurrency=4, cases=10)
    assert result.found == []
    assert result.run.notes == [
        "requests were sent one at a time, because the server does not answer on a second connection"
    ]


def lanes_after(answer, **settings):
    """`answer` gives the status and the seconds for a number of requests in flight."""
    overlap, seen = Overlap(Settings(time=60, **settings), 1), []
    for in_flight in [1] * 5 + [None] * 400:
        status, seconds = answer(in_flight := in_flight or (overlap.lanes + 1) // 2)
        overlap.note(Exchange(Request("GET", "", "/"), Response(status, seconds=seconds, in_flight=in_flight)))
        seen.append(in_flight)
    return Counter(seen).most_common(1)[0][0]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda in_flight: (200, 0.1), 8),
        (lambda in_flight: (200, 0.001), 1),
        (lambda in_flight: (200, 0.1 * in_flight), 1),
        (lambda in_flight: (200, 0.1 * max(in_flight / 2, 1)), 2),
        (lambda in_flight: (429 if in_flight > 4 else 200, 0.1), 4),
    ],
)
def test_under_a_time_budget_as_many_overlap_as_make_it_faster(answer, expected):
    assert lanes_after(answer) == expected


def with_jobs(*, crashes=False):
    """An export exists a second after it was accepted."""
    exports, service = Table(), Service()

    @service.on("POST /exports", body=BODY, responses={"202": {"description": ""}, "default": {"description": ""}})
    def start(call):
        export = exports.add(ready=time.monotonic() + 1, name=call.body["name"], size=call.body.get("size"))
        return 202, None, {"Location": f"/exports/{export['id']}"}

    def finished(key):
        if exports[key]["ready"] > time.monotonic():
            raise Refuse(404)
        return exports[key]

    @service.on("GET /exports/{id}")
    def read(call, key):
        is_poll = call.environ["HTTP_ACCEPT"] == "application/json"
        return (500, None) if crashes and finished(key)["size"] == -1 and not is_poll else finished(key)

    service.on("DELETE /exports/{id}", lambda call, key: exports.remove(finished(key)["id"]))
    return service, exports


@pytest.fixture
def slept(monkeypatch):
    """Only sleeping passes time."""
    pauses, start = [], time.time()
    monkeypatch.setattr(time, "sleep", pauses.append)
    for clock in "monotonic", "time":
        monkeypatch.setattr(time, clock, lambda: start + sum(pauses))
    return pauses


def test_jobs_are_not_awaited_one_by_one(slept):
    service, exports = with_jobs()
    result = fuzz(service.document, service)
    accepted = [exchange for exchange in result.sent("POST /exports") if exchange.response.ok]
    assert (result.found, len(result.run.reached), exports, result.run.leftovers) == ([], 3, {}, [])
    assert sum(slept) < len(accepted) / 8


def test_no_job_is_awaited_just_to_delete_it(slept):
    service, exports = with_jobs()
    fuzz(service.document, service, phases="reach,sequences")
    assert exports == {}
    assert sum(slept) < 12


def test_what_a_job_made_is_deleted_when_only_its_create_is_tested(slept):
    service, exports = with_jobs()
    result = fuzz(service.document, service, phases="reach", only=["POST /exports"])
    assert (exports, result.run.leftovers) == ({}, [])


def test_what_a_job_stored_is_still_read_back(slept):
    service, _ = with_jobs(crashes=True)
    (finding,) = fuzz(service.document, service).findings
    assert (finding.claim.operation, finding.reproduced) == ("GET /exports/{id}", True)
    assert json.loads(finding.exchanges[0].request.body)["size"] == -1
