import json
import time

import pytest
from werkzeug import Response

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import native, restler
from pytest_apifuzz.replay import files
from pytest_apifuzz.replay.supplies import rehearse
from pytest_apifuzz.scenario.model import JsonBody, Scenario, Step
from tests.replay.blog import RESTLER, SAMPLES, blog_api, needs_restler_samples, replay, write

OURS = SAMPLES / "use-after-delete.replay.txt"
BUCKETS = RESTLER / "generated" / "demo_bug_buckets"
LOGS = [OURS, pytest.param(BUCKETS / "UseAfterFreeChecker_500_1.replay.txt", marks=needs_restler_samples)]


@needs_restler_samples
def test_every_real_file_loads():
    paths = [*files.find(RESTLER), *RESTLER.rglob("*.ndjson")]
    assert len(paths) == 15
    for path in paths:
        assert list(files.read(path))
        assert list(files.read(path, api=blog_api()))


@needs_restler_samples
def test_each_generated_log_decodes_to_its_twin():
    logs = files.find(RESTLER / "generated")
    assert len(logs) == 6
    for log in logs:
        twin = json.loads(log.with_name(log.name.replace(".replay.txt", ".json")).read_text())["request_sequence"]
        decoded = [
            {"replay_request": entry.request, "response": entry.response}
            | {"producer_timing_delay": entry.producer_timing_delay, "max_async_wait_time": entry.max_async_wait_time}
            for entry in restler.entries(log.read_text("utf-8"), log.name)
        ]
        assert decoded == twin


@pytest.mark.parametrize("log", LOGS)
def test_use_after_free_fails_until_it_is_mended(blog, log):
    assert replay(log, blog.url).failure.startswith("the bug is still there")
    blog.mended = True
    result = replay(log, blog.url)
    assert (result.verdict, result.failure) == ("fixed", None)
    assert [response.status for response in result.responses] == [201, 204, 404]
    blog.token = "the-right-one"
    refused = replay(log, blog.url, header="Authorization: Bearer the-wrong-one")
    assert refused.failure.startswith("inconclusive: set-up failed: POST /api/blog/posts got 401")


@needs_restler_samples
def test_a_stale_id_goes_to_the_resource_that_the_log_creates(blog):
    assert replay(BUCKETS / "PayloadBodyChecker_500_1.replay.txt", blog.url).verdict == "reproduces"
    assert blog.lines[-1] == "PUT /api/blog/posts/1"


def test_requests_go_out_as_recorded_with_ids_rebound(blog):
    blog.token = "a-good-token"
    result = replay(OURS, blog.url, header="Authorization: Bearer a-good-token")
    assert blog.lines == ["POST /api/blog/posts", "DELETE /api/blog/posts/1", "GET /api/blog/posts/1?page=16"]
    first = blog.seen[0]
    assert first.data == b'{\n\t"body":"it\'s \\"new\\"\\n"}\r\n'
    assert (first.content_length, first.host) == (len(first.data), blog.url.removeprefix("http://"))
    assert first.headers["User-Agent"]
    log = result.network_log.read_text()
    assert (log.count(": Sending: "), log.count(": Received: 'HTTP/1.1 ")) == (3, 3)
    assert "a-good-token" not in log


def test_a_log_as_an_editor_saves_it_reads_the_same():
    saved = write("x.replay.txt", "\ufeff" + OURS.read_text().replace("\n", "  \r\n"))
    assert list(files.read(saved)) == list(files.read(OURS))


def test_verbatim_sends_the_recorded_ids_and_proves_nothing_on_a_fresh_server(blog):
    assert replay(OURS, blog.url, verbatim=True).verdict == "inconclusive"
    assert blog.lines[1] == "DELETE /api/blog/posts/16"


def test_a_base_path_is_not_sent_twice(blog):
    assert replay(OURS, f"{blog.url}/api/blog", api=blog_api()).verdict == "reproduces"


def test_a_typed_log_keeps_its_backslashes_and_gets_no_token_unasked(blog):
    log = write("typed.replay.txt", '\ufeff\r\n  -> POST /a HTTP/1.1\\r\\n\\r\\n"\\"\\u00e9\\t"  \r\n! other 1.5')
    assert replay(log, blog.url, header="Authorization: Bearer x").verdict == "fixed"
    assert (blog.seen[0].data, blog.seen[0].authorization) == (b'"\\"\\u00e9\\t"', None)
    replay(log, blog.url, escapes="python")
    assert blog.seen[1].data == '"\\"é\t"  '.encode()


@pytest.mark.parametrize(
    ("status", "verdict"), [(200, "reproduces"), (204, "reproduces"), (404, "fixed"), (500, "inconclusive")]
)
def test_a_checkers_2xx_is_fixed_when_it_is_refused(blog, status, verdict):
    blog.answers["/a"] = Response(status=status)
    log = write("x.replay.txt", " Hash: LeakageRuleChecker_20x_00\n-> GET /a HTTP/1.1\\r\\n\\r\\n")
    assert replay(log, blog.url).verdict == verdict


def test_the_delay_is_slept_and_polls_go_to_the_target(blog, monkeypatch):
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    blog.answers["/jobs"] = Response(status=202, headers={"Location": "https://localhost/status/7"})
    text = "-> POST /jobs HTTP/1.1\\r\\n\\r\\n\n! producer_timing_delay 3\n! max_async_wait_time 20"
    replay(write("x.replay.txt", text), blog.url)
    assert blog.lines[:2] == ["POST /jobs", "GET /status/7"]
    assert slept[-1] == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("! producer_timing_delay 0.5", "line 2: producer_timing_delay takes whole seconds"),
        ("-> nonsense", 'line 2: a request starts with "METHOD /path'),
        ("-> GET / HTTP/1.1\\r\\nno colon\\r\\n\\r\\n", "line 2: header line 1"),
        ("-> POST /b HTTP/1.1\nContent-Type: text/plain\n\nbody", "line 3: a request is one line"),
        ("PREVIOUS\xa0RESPONSE:\xa0None", "line 2: this line has no-break spaces"),
    ],
)
def test_nothing_is_sent_from_a_log_with_a_mistake(blog, line, message):
    with pytest.raises(UsageError, match=f"x.replay.txt, {message}"):
        replay(write("x.replay.txt", f"-> GET /a HTTP/1.1\\r\\n\\r\\n\n{line}"), blog.url)
    assert blog.seen == []


def test_restlers_reader_would_send_our_json_as_meant():
    value = {"text": 'a\nb\r C:\\new "é" it\'s'}
    scenario = Scenario((Step("POST", "/a", body=JsonBody(value)),), base="http://localhost:81/api")
    (line,) = (line for line in restler.dump(scenario, rehearse(scenario, {})).split("\n") if line.startswith("-> "))
    head, body = line.strip().lstrip("-> ").replace("\\r", "\r").replace("\\n", "\n").split("\r\n\r\n")
    assert head.split("\r\n")[:2] == ["POST /api/a HTTP/1.1", "Host: localhost:81"]
    assert head.endswith("\r\nAUTHORIZATION TOKEN")
    assert json.loads(body) == value


def test_written_buckets_have_an_index_and_replay(blog):
    scenario = native.parse((SAMPLES / "format-1.replay.yaml").read_bytes(), "x")
    written = restler.bug_buckets([(scenario, rehearse(scenario, {}), reproduced) for reproduced in (True, False)])
    assert written["bug_buckets.txt"].startswith("main_driver_500: 2\nTotal Buckets: 2\n-------------\n")
    assert [bug["reproducible"] for bug in json.loads(written["Bugs.json"])["bugs"]] == [True, False]
    assert json.loads(written["main_driver_500_2.json"])["endpoint"] == "/posts/{postId}"
    assert replay(write("x.replay.txt", written["main_driver_500_1.replay.txt"]), blog.url).verdict == "reproduces"


@pytest.mark.parametrize(
    ("name", "status", "verdict"),
    [
        ("UseAfterFreeChecker_20x_1", 200, "reproduces"),
        ("main_driver_409_1", 409, "reproduces"),
        ("OwnChecker_400_2", 200, "fixed"),
        ("ticket_200_b", 200, "fixed"),
    ],
)
def test_a_log_without_a_header_is_judged_by_the_bug_class_in_its_name(blog, name, status, verdict):
    blog.answers["/a"] = Response(status=status)
    assert replay(write(f"{name}.replay.txt", "-> GET /a HTTP/1.1\\r\\n\\r\\n"), blog.url).verdict == verdict


def test_a_typed_request_may_mix_its_line_ends(blog):
    replay(write("x.replay.txt", r"-> POST /a HTTP/1.1\nX-A: 1\r\nX-B: 2\n\n{}\r\n"), blog.url)
    assert (blog.lines, blog.seen[0].headers["X-B"], blog.seen[0].data) == (["POST /a"], "2", b"{}\r\n")


def test_a_log_from_a_run_without_credentials_asks_for_no_token(blog):
    scenario = native.parse((SAMPLES / "format-1.replay.yaml").read_bytes(), "x")
    log = restler.dump(scenario, rehearse(scenario, {}), has_credentials=False)
    assert "AUTHORIZATION TOKEN" not in log
    blog.token = "added-later"
    result = replay(write("x.replay.txt", log), blog.url, header="Authorization: Bearer added-later")
    assert result.verdict == "reproduces"
