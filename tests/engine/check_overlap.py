"""Whole runs with requests that overlap."""

import itertools
import re
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest

from conftest_examples.demo import planted, shop
from pytest_apifuzz.engine.server.overlap import Overlap
from pytest_apifuzz.spec.documents import parse
from tests.engine.test_keyless import with_settings
from tests.engine.test_overlap import BODY, two_kinds
from tests.harness import fuzz
from tests.servers import serve
from tests.services import AS_BOTH, Service, Table, resource


def test_a_seed_repeats_the_same_requests():
    def sent(latency):
        service, *_ = two_kinds()
        with serve(service, latency=latency) as url:
            exchanges = fuzz(service.document, url, concurrency=4, cases=20, include="/tags").exchanges
        lines = (f"{e.request.method} {re.sub(r'/[0-9]+$', '/id', e.request.path)} {e.request.text}" for e in exchanges)
        return [re.sub("[a-z]{12}", "unique", line) for line in lines]

    assert sent(0) == sent(0.002)


def test_the_demos_bugs_are_found_and_confirmed_alone():
    document = parse(Path(shop.__file__).with_name("openapi.yaml").read_bytes(), "openapi.yaml")
    with serve(shop.create_app(), threaded=True) as url:
        result = fuzz(document, url, concurrency=4, **AS_BOTH)
    assert Counter(result.found) == Counter(planted.PLANTED.keys())
    singles = [e for e in result.exchanges if e.origin in ("confirm", "shrink") and not e.statuses]
    assert {e.response.in_flight for e in singles} == {1}


def test_a_server_with_two_workers_gets_two_connections():
    service, _, tags = two_kinds()
    with serve(service, latency=0.002, workers=2) as url:
        result = fuzz(service.document, url, concurrency=4, cases=20, include="/tags")
    answered = [exchange.response for exchange in result.exchanges if exchange.operation]
    assert (result.found, tags, all(response.status for response in answered)) == ([], {}, True)
    assert max(response.in_flight for response in answered) == 2


def test_credentials_are_renewed_on_the_tests_thread():
    service, *_ = two_kinds()
    threads = []
    with serve(service) as url:
        options = {"concurrency": 4, "cases": 20, "include": "/tags", "auth_interval": 0.01}
        fuzz(service.document, url, user=lambda: threads.append(threading.current_thread()), **options)
    assert (len(threads) > 5, set(threads)) == (True, {threading.current_thread()})


@pytest.mark.parametrize("interrupted_at", [12, 17, 23])
def test_ctrl_c_loses_no_create_that_is_still_being_polled(interrupted_at, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    tags, count = Table(), itertools.count(1)
    service = resource(Service(), "/tags", tags, BODY, skip=("create",))

    @service.on("POST /tags", body=BODY, responses={"202": {"description": ""}, "default": {"description": ""}})
    def create(call):
        if next(count) == interrupted_at:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        row = tags.add(name=call.body["name"])
        return 202, row, {"Location": f"/tags/{row['id']}"}

    with serve(service, latency=0.01) as url, pytest.raises(KeyboardInterrupt):
        fuzz(service.document, url, concurrency=4, cases=60)
    assert tags == {}


def test_a_crash_that_our_own_load_causes_is_a_note(monkeypatch):
    service, *_ = two_kinds()
    overlapping = []
    run = Overlap.run

    def noting(overlap, tasks):
        overlapping.append(len(tasks) > 1)
        run(overlap, tasks)
        overlapping.pop()

    def locked_when_busy(environ, start_response):
        if any(overlapping) and environ["REQUEST_METHOD"] == "PATCH":
            raise RuntimeError("database is locked")
        return service(environ, start_response)

    monkeypatch.setattr(Overlap, "run", noting)
    with serve(locked_when_busy) as url:
        result = fuzz(service.document, url, concurrency=4, cases=20, include="/tags")
    assert result.found == []
    assert result.run.notes == [
        "not reported, because it was seen only while our requests overlapped: server-error in PATCH /tags/{id}"
    ]


def test_settings_are_put_back():
    service, stored = with_settings("PATCH /settings")
    with serve(service) as url:
        assert fuzz(service.document, url, concurrency=4, cases=40).found == [("PATCH /settings", "server-error")]
    assert stored == {"theme": "dark", "size": 3}
