"""The rules of replaying by hand. Drift's are in test_drift.py, computed fields' in scenario/test_computed.py."""

import base64
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from werkzeug import Response

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.manual.bulk import Bulk
from pytest_apifuzz.manual.catalog import Catalog
from pytest_apifuzz.manual.draft import Draft, Refusal
from pytest_apifuzz.manual.history import History
from pytest_apifuzz.manual.permissions import Consent
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.manual.variables import parse_save
from pytest_apifuzz.settings import load_settings
from tests.replay.blog import SAMPLES, Blog, blog_api, entry, replay, write, write_har
from tests.servers import serve

YES = Consent(confirmed=True)
JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln"
SECRETS = ("header-secret-1", "cookie-secret-1", "query-secret-1", "body-secret-1", JWT)


def manual_with(**options):
    return ManualSender(load_settings(options))


def calls_of(*paths):
    return Catalog(load_settings(), None, paths).calls


def secretive(url):
    headers = {"Authorization": "Bearer header-secret-1", "Cookie": "a=cookie-secret-1", "X-Plain": "{{ kept }}"}
    body = {"user": {"name": "ann", "password": "body-secret-1"}}
    target = f"{url}/share/{JWT}?api_key=query-secret-1&page_token=2"
    return calls_of(write_har(entry("POST", target, headers=headers, body=body, answer={"got": "query-secret-1"})))[0]


def refusal(manual, draft, consent=YES, **values):
    with pytest.raises(Refusal) as caught:
        manual.send(draft, consent, values)
    return caught.value.place


def test_the_catalog_groups_every_kind_of_capture_by_route():
    capture = write_har(
        entry("GET", "http://localhost/api/blog/posts/0a1b2c3d-0000"), entry("GET", "http://localhost/v2")
    )
    paths = [capture, *(SAMPLES / name for name in ("format-1.ndjson", "use-after-delete.replay.txt"))]
    folded = Catalog(load_settings(), None, paths)
    assert [call.number for call in folded.routes["GET /api/blog/posts/{id}"]] == [1, 4, 8]
    assert "GET /v2" in folded.routes
    documented = Catalog(load_settings(), blog_api(), [*paths, SAMPLES / "format-1.replay.yaml"])
    assert [call.number for call in documented.routes["PUT /posts/{postId}"]] == [5, 10]
    assert documented.search("put LEFT out") == {"PUT /posts/{postId}": [documented.call(10)]}


def test_a_request_opens_redacted(blog):
    draft = manual_with().open(secretive(blog.url))
    assert draft.url == f"{blog.url}/share/[redacted]?api_key=[redacted]&page_token=2"
    assert draft.headers[:2] == (("Authorization", "[redacted]"), ("Cookie", "[redacted]"))
    assert draft.body == '{"user": {"name": "ann", "password": "[redacted]"}}'
    form = entry("POST", blog.url, headers={"Content-Type": "application/x-www-form-urlencoded"}, body="a=1&passwd=x")
    assert manual_with().open(calls_of(write_har(form))[0]).body == "a=1&passwd=[redacted]"


def test_captured_credentials_need_an_opt_in_and_a_second_for_another_origin(blog):
    manual = manual_with(header="Authorization: Bearer configured")
    draft = manual.open(secretive(blog.url), credentials=True)
    manual.send(draft, YES)
    assert blog.seen[0].headers["Authorization"] == "Bearer header-secret-1"
    with serve(other := Blog()) as url:
        elsewhere = replace(draft, url=url)
        assert (refusal(manual, elsewhere), other.seen) == ("credentials", [])
        manual.send(elsewhere, replace(YES, any_origin=True))
        assert other.seen[0].headers["Cookie"] == "a=cookie-secret-1"


def test_a_marker_is_never_sent_and_configured_credentials_fill_in(blog):
    manual = manual_with(header="Authorization: Bearer configured")
    draft = manual.open(secretive(blog.url))
    assert refusal(manual, draft) == "url"
    draft = replace(draft, url=f"{blog.url}/a")
    assert refusal(manual, draft) == "body"
    assert refusal(manual, replace(draft, body="{{ v }}"), v="[redacted]") == "body"
    manual.send(replace(draft, body="{}"), YES)
    (seen,) = blog.seen
    assert [seen.headers.get(name) for name in ("Authorization", "Cookie")] == ["Bearer configured", None]
    assert seen.headers["X-Plain"] == "{{ kept }}"


def test_configured_credentials_stay_with_their_origin(blog):
    with serve(other := Blog()) as url:
        outcome = manual_with(url=blog.url, header="Authorization: Bearer configured").send(Draft(url=url), YES)
    assert other.seen[0].authorization is None
    assert "were not sent" in outcome.warnings[0]


def test_a_host_that_only_the_capture_names_is_not_contacted(monkeypatch):
    monkeypatch.setattr("pytest_apifuzz.manual.sender.open_transport", pytest.fail)
    manual = manual_with()
    assert refusal(manual, manual.open(calls_of(write_har(entry("GET", "https://shop.example/a")))[0])) == "host"


def test_an_unstructured_body_is_withheld(blog):
    manual, (call,) = manual_with(), calls_of(write_har(entry("PUT", blog.url, body="\0\1 my diary")))
    assert "diary" not in manual.open(call).body
    assert refusal(manual, manual.open(call)) == refusal(manual, manual.open(call, credentials=True)) == "body"
    manual.send(replace(manual.open(call), body="mine"), YES)
    manual.send(manual.open(call, bodies=True), YES)
    assert [request.data for request in blog.seen] == [b"mine", b"\0\1 my diary"]


OWNED = "Host Content-Length Connection Transfer-Encoding TE Trailer Upgrade Keep-Alive Accept-Encoding"
OWNED += " Proxy-Authenticate Proxy-Authorization :authority"


@pytest.mark.parametrize(
    ("place", "values"),
    [
        ("method", ["", "A" * 33, "GET /"]),
        ("url", ["", "/relative", "ftp://127.0.0.1/", "http://", "http://u:p@127.0.0.1/", "http://127.0.0.1:x/"]),
        ("timeout", [0.5, 121, float("nan")]),
        ("headers", [(("a b", "1"),), (("A", "1"), ("a", "2")), (("A", "1\r\nB: 2"),), (("A", "{{ x"),)]),
        ("headers", [((name, "1"),) for name in OWNED.split()]),
        ("headers", [tuple((f"X-{number}", "1") for number in range(257))]),
    ],
)
def test_edits_are_checked(monkeypatch, place, values):
    monkeypatch.setattr("pytest_apifuzz.manual.sender.open_transport", pytest.fail)
    draft = Draft(url="http://localhost/")
    assert {refusal(manual_with(), replace(draft, **{place: value})) for value in values} == {place}


def test_the_method_is_upper_cased_and_the_url_can_be_reset(blog):
    manual = manual_with()
    draft = replace(manual.open(calls_of(write_har(entry("GET", f"{blog.url}/a")))[0]), method="purge", url="oops")
    manual.send(replace(draft, url=draft.source.unedited.url), YES)
    assert (blog.lines, draft.timeout) == (["PURGE /a"], 30)


def test_size_limits_apply_after_variables_are_filled_in(blog):
    manual, draft = manual_with(), Draft("POST", blog.url)
    assert refusal(manual, replace(draft, body="{{ v }}."), v="x" * 2**24) == "body"
    assert refusal(manual, replace(draft, url=blog.url + "/{{ v }}"), v="x" * 2**14) == "url"
    assert refusal(manual, draft.with_header("A", "{{ v }}."), v="x" * 2**16) == "headers"
    assert blog.seen == []


def test_all_but_get_head_and_options_needs_a_confirmation(blog):
    manual = manual_with(url=f"{blog.url}/api/blog")
    for method in ("get", "HEAD", "OPTIONS"):
        manual.send(Draft(method, blog.url), Consent())
    read_after_writes = manual.open(calls_of(SAMPLES / "use-after-delete.replay.txt")[-1])
    assert {refusal(manual, draft, Consent()) for draft in (Draft("TRACE", blog.url), read_after_writes)} == {"confirm"}
    assert len(blog.seen) == 3


def test_a_findings_earlier_steps_run_first(blog):
    manual = manual_with(url=f"{blog.url}/api/blog")
    draft = manual.open(calls_of(SAMPLES / "format-1.replay.yaml")[-1])
    assert manual.preview(draft).target == "/posts/5875"
    assert manual.send(draft, YES).drift.verdict == "match"
    outcome = manual.send(replace(draft, body='{"id": "{{ post_id }}"}'), YES)
    assert (outcome.response.status, blog.lines[-1], blog.seen[-1].json) == (200, "PUT /api/blog/posts/2", {"id": 2})
    assert replay(write("kept.replay.yaml", outcome.replay_file), None, expect="match").failure is None


TRAILER = b"\0\0\0\0\1x\x80\0\0\0\x28grpc-status: 5\r\ngrpc-message: no%20such\r\n"


@pytest.mark.parametrize(
    "answer",
    [
        Response(headers={"Grpc-Status": "5", "Grpc-Message": "no%20such"}),
        Response(TRAILER, content_type="application/grpc-web+proto"),
        Response(
            base64.b64encode(TRAILER[:7]) + base64.b64encode(TRAILER[7:]), content_type="application/grpc-web-text"
        ),
    ],
)
def test_the_result(blog, answer):
    blog.answers["/"] = answer
    outcome = manual_with().send(Draft(url=blog.url), YES)
    assert (outcome.response.status, outcome.transport, outcome.profile) == (200, "requests", None)
    assert (outcome.history_id, outcome.grpc) == (1, {"grpc-status": "5", "grpc-message": "no such"})


def test_a_variable_is_escaped_for_where_it_lands(blog):
    headers = (("Content-Type", "application/json"), ("A", "{{ v }}"))
    draft = Draft("POST", "{{ site }}/x/{{ v }}?q={{ v }}", headers, '{"a": "{{ v }}", "b": "{{ "{{" }} v }}"}')
    manual_with().send(draft, YES, {"v": 'a/b&"', "site": blog.url})
    assert blog.lines == ["POST /x/a%2Fb%26%22?q=a%2Fb%26%22"]
    assert (blog.seen[0].headers["A"], blog.seen[0].json) == ('a/b&"', {"a": 'a/b&"', "b": "{{ v }}"})
    assert refusal(manual_with(), draft, site=blog.url) == "variables"


def test_variables_are_saved_privately_and_chained(blog):
    blog.answers["/login"] = Response('{"access_token": "issued-token-1", "n": 42}', headers={"X-Next": "home"})
    saves = {"token": "$.access_token", "next": "header:x-next", "n": r'regex:"n": (\d+)', "lost": "$.nothing"}
    draft = Draft(url=f"{blog.url}/login", saves={name: parse_save(source) for name, source in saves.items()})
    assert "lost was not saved" in manual_with().send(draft, YES).warnings[0]
    later = manual_with()
    outcome = later.send(Draft(url=blog.url + "/{{ next }}/{{ n }}?t={{ token }}"), YES)
    assert blog.lines[-1] == "GET /home/42?t=issued-token-1"
    assert "issued-token-1" not in repr(outcome) + repr(later.shown_variables())
    assert later.variables.path.stat().st_mode & 0o077 == later.history.path.stat().st_mode & 0o077 == 0


def test_bulk_gives_rows_by_capture_with_running_totals(blog):
    first = write_har(entry("GET", f"{blog.url}/a/1"), entry("GET", f"{blog.url}/a/2", status=404), name="1.har")
    calls = calls_of(first, write_har(entry("GET", f"{blog.url}/a/3?token=abc"), name="2.har"))
    bulk = Bulk(manual_with(), calls[::-1], Consent())
    rows = [(row.call.file.name, row.call.status, row.verdict, bulk.totals.total()) for row in bulk]
    assert rows == [("1.har", 200, "match", 1), ("1.har", 404, "drift", 2), ("2.har", 200, "skipped", 3)]


def test_bulk_limits(blog):
    manual, calls = manual_with(), calls_of(write_har(*[entry("POST", f"{blog.url}/a?token=abc")] * 201))
    with pytest.raises(UsageError, match="at most 200"):
        Bulk(manual, calls, YES)
    with pytest.raises(Refusal, match="needs a confirmation"):
        Bulk(manual, calls[:2], Consent())
    started, bulk = time.monotonic(), Bulk(manual, calls[:52], YES, credentials=True)
    assert started <= bulk.deadline - (52 * 30 + 30) <= time.monotonic()
    with pytest.raises(UsageError, match="1 to 50"):
        bulk.batch(51)
    assert (len(list(bulk.batch())), bulk.remaining) == (50, 2)
    bulk.deadline = started
    assert ([row.reason for row in bulk], len(blog.seen)) == (["the run's time is up"] * 2, 50)


def test_the_response_is_shown_when_the_history_fails(blog):
    outcome = ManualSender(load_settings(), folder=write("not-a-folder", "")).send(Draft(url=blog.url), YES)
    assert (outcome.response.status, outcome.history_id) == (200, None)
    assert outcome.warnings[0].startswith("history not retained")


def test_the_history_lists_opens_deletes_and_exports(blog):
    manual = manual_with()
    outcome = manual.send(manual.open(calls_of(write_har(entry("GET", f"{blog.url}/a", answer={"ok": 1})))[0]), YES)
    history = manual.history
    assert (history.open(1), outcome.drift.changed_fields) == (outcome, 1)
    assert manual.send(manual.open(calls_of(write("derived.har", history.capture(1)))[0]), YES).drift.verdict == "match"
    assert replay(write("kept.replay.yaml", history.replay_file(1)), None, expect="match").failure is None
    for _ in range(100):
        history.add(outcome)
    history.delete(102)
    assert [listed.id for listed in history.latest()] == list(range(101, 1, -1))
    assert history.latest()[0][1:4] == ("GET", f"{blog.url}/a", 200)
    with pytest.raises(UsageError, match="no replay 102"):
        history.open(102)


def test_what_the_history_stores(blog):
    blog.answers["/a"] = Response(b"x" * 100_000, headers={"Set-Cookie": "s=cookie-secret-1"})
    manual = manual_with(proxy=blog.url.replace("//", "//me:proxy-password@"), header="X-Token: configured-1")
    headers = (("Authorization", "Bearer header-secret-1"), ("Content-Type", "application/json"))
    manual.send(Draft("POST", f"{blog.url}/a?key=query-secret-1&b={JWT}", headers, '{"secret": "body-secret-1"}'), YES)
    stored = manual.history.path.read_bytes().decode("latin-1")
    assert [secret for secret in (*SECRETS, "configured-1", "proxy") if secret in stored] == []
    manual.settings = load_settings()
    manual.send(Draft("POST", f"{blog.url}/a", body="y" * 100_000), YES)
    assert len(manual.history.open(2).response.body) == len(manual.history.open(2).request.body) == 32 * 1024
    manual.send(manual.open(secretive(blog.url), credentials=True), YES)
    assert manual.history.open(3).request.header("Authorization") == "Bearer header-secret-1"
    assert not any(secret in manual.history.replay_file(3) for secret in SECRETS)


@pytest.mark.parametrize(
    "body", ["<a><password>body-secret-1</password></a>", '--b\r\nX: y; name="token"\r\n\r\nbody-secret-1\r\n--b--']
)
def test_secrets_in_other_bodies_and_configured_ones_in_odd_places_are_not_stored(blog, body):
    manual = manual_with(header="X-Token: configured-1")
    outcome = manual.send(Draft("POST", blog.url, (("X-Copy", "configured-1"),), body), YES)
    assert b"body-secret-1" not in manual.history.path.read_bytes()
    assert "configured-1" not in outcome.replay_file
    assert replay(write("x.replay.yaml", outcome.replay_file), None, values={"password": "p", "token": "t"}).requests


def test_a_history_of_version_1_is_read_and_a_newer_one_is_left_alone():
    history = History(Path())
    with closing(sqlite3.connect(history.path)) as database:
        database.executescript((SAMPLES / "history-1.sql").read_text())
        assert history.open(1).drift.lines()[-1].strip() == "$.ok changed: 1 -> true"
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UsageError, match="written by a newer pytest-apifuzz"):
        history.latest()
