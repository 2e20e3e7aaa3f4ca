import json
import re
import tracemalloc
from itertools import count

import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import trace
from pytest_apifuzz.replay import cleanup, files, player, rebind
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.replay.blog import RESTLER, SAMPLES, blog_api, needs_restler_samples, replay, write

SAMPLE = SAMPLES / "format-1.ndjson"
RECORDED = ["POST /api/blog/posts", "GET /api/blog/posts/41", "PUT /api/blog/posts/41"]


def test_without_a_document_the_recorded_text_is_sent(blog):
    replay(SAMPLE, blog.url)
    assert blog.lines == RECORDED
    assert blog.seen[0].json == {"slug": "qhzkwmrtplxa"}


def test_with_a_document_ids_are_rebound_names_renewed_and_resources_deleted(blog):
    result = replay(SAMPLE, blog.url, api=blog_api(), expect="match")
    assert blog.lines == [*(line.replace("41", "1") for line in RECORDED), "DELETE /api/blog/posts/1"]
    assert blog.seen[0].json["slug"] != "qhzkwmrtplxa"
    assert (result.failure, result.verdict, blog.posts) == (None, "reproduces", {})


def test_by_origin(blog):
    replay(SAMPLE, blog.url, origin="Sweep")
    assert blog.lines == RECORDED[2:]


@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n\n"])
def test_line_ends_and_a_byte_order_mark_change_nothing(newline):
    saved = write("x.ndjson", "\ufeff" + SAMPLE.read_text().replace("\n", newline))
    assert list(files.read(saved)) == list(files.read(SAMPLE))


def test_a_line_cut_off_by_a_crash_loses_only_that_line(blog):
    replay(write("cut.ndjson", SAMPLE.read_text()[:-40]), blog.url)
    assert blog.lines == RECORDED


def test_a_bad_line_is_an_error_after_what_stands_before_it(blog):
    lines = SAMPLE.read_text().splitlines(keepends=True)
    with pytest.raises(UsageError, match=r"bad\.ndjson, line 5: not JSON"):
        replay(write("bad.ndjson", "".join([*lines[:4], "oops\n", *lines[4:]])), blog.url)
    assert blog.lines == RECORDED[:2]


def test_credentials_are_left_out(tmp_path):
    redactor = Redactor()
    redactor.learn("s3cret-t0ken")
    writer = trace.TraceWriter(tmp_path / "t.ndjson", redactor)
    writer(Exchange(Request("GET", "http://localhost", "/me"), Response(200, body=b"s3cret-t0ken"), origin="fuzz"))
    sent, received = map(json.loads, (tmp_path / "t.ndjson").read_text().splitlines())
    writer.close()
    assert sent["request"] == "GET /me HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert (received["response"], received["tags"]["origin"]) == ("HTTP/1.1 200 OK\r\n\r\n[redacted]", "fuzz")


@needs_restler_samples
def test_restlers_trace_keeps_its_order_and_its_clean_up_follows_the_new_ids(blog):
    blog.next_id = 101
    replay(RESTLER / "generated" / "demo_trace_data.ndjson", blog.url, api=blog_api())
    by_id = [line.replace("/api/blog/posts/", "") for line in blog.lines if "/posts/" in line]
    assert by_id == ["GET 102", "PUT 103", "DELETE 104", "DELETE 104", "DELETE 103", "DELETE 102", "DELETE 101"]


@needs_restler_samples
def test_restlers_unique_names_are_made_anew_and_its_polls_become_waiting(blog):
    path = RESTLER / "generated" / "mock" / "trace_data.ndjson"
    assert [(step.method, step.wait) for step in next(files.read(path, api=blog_api())).steps] == [("PUT", 20)]
    replay(path, blog.url, api=blog_api(), origin="main_driver")
    put, patch = blog.lines[-2:]
    assert re.fullmatch("PUT /notes/note[0-9a-f]{10}", put)
    assert put.split()[1] == patch.split()[1]
    assert put.split()[1] not in path.read_text()


def test_memory_does_not_grow_with_the_trace(blog, monkeypatch):
    for module, name in ((player, "_KEPT"), (player, "REMEMBERED"), (rebind, "REMEMBERED"), (cleanup, "_MOST_KEPT")):
        monkeypatch.setattr(module, name, 5)
    blog.seen, numbers = type("Forgetful", (), {"append": lambda self, request: None})(), count(100)
    blog.answers["/api/blog/posts"] = 201, {"id": 1, "padding": "x" * 8_000}

    def peak(sequences):
        text = SAMPLE.read_text().replace("qhzkwmrtplxa", "y" * 8_000)
        path = write("long.ndjson", "".join(text.replace("41", str(next(numbers))) for _ in range(sequences)))
        tracemalloc.start()
        try:
            assert replay(path, blog.url, api=blog_api()).requests == 3 * sequences
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(20) < peak(8) * 1.3


def test_a_request_that_cannot_be_sent_costs_only_itself(blog):
    one_sequence = write("t.ndjson", SAMPLE.read_text().replace('"sequence_id": "b"', '"sequence_id": "a"'))
    assert "excluded" in replay(one_sequence, blog.url, api=blog_api(), exclude="GET").stopped
    assert [line.split()[0] for line in blog.lines] == ["POST", "PUT", "DELETE"]


@pytest.mark.parametrize("token", ["", "Authorization: Bearer a\r\n"])
def test_restler_renders_our_blocks_as_the_request_with_its_own_token(tmp_path, token):
    writer = trace.TraceWriter(tmp_path / "t.ndjson", Redactor())
    for identity in "user", "anonymous":
        writer(Exchange(Request("PUT", "http://h/api", "/a?b=%20", (("X-A", "1"),), b"{}"), Response(200), identity))
    writer.close()
    user, _, stranger, _ = map(json.loads, (tmp_path / "t.ndjson").read_text().splitlines())
    rendered = "".join(text if kind == "restler_static_string" else token for kind, text, *_ in user["replay_blocks"])
    assert rendered == f"PUT /api/a?b=%20 HTTP/1.1\r\nHost: h\r\nX-A: 1\r\n{token}\r\n{{}}"
    assert (stranger["replay_blocks"], stranger["request"]) == (None, rendered.replace(token, ""))
    assert [call.identity for call in trace.calls(tmp_path / "t.ndjson")] == ["user", "anonymous"]
