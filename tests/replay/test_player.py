import socket
from pathlib import Path

import pytest
from werkzeug import Response

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import har
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.wire.messages import Request
from pytest_apifuzz.wire.messages import Response as Answer
from tests.replay.blog import SAMPLES, blog_api, entry, replay, write, write_har

BUG = SAMPLES / "format-1.replay.yaml"


def one_step(oracle="server-error", identity="user", operation="GET /a"):
    finding = f"finding: {{oracle: {oracle}, operation: {operation}, group: g}}"
    return write("x.replay.yaml", f"apifuzz: 1\n{finding}\nsteps: [{{request: {operation}, as: {identity}}}]")


@pytest.mark.parametrize(
    ("mended", "expect", "failure"),
    [
        (False, "fixed", "the bug is still there (server-error, PUT /posts/{postId}: 500 when"),
        (False, "reproduces", ""),
        (False, "match", ""),
        (False, None, ""),
        (True, "fixed", ""),
        (True, "reproduces", "the bug no longer reproduces"),
        (True, "match", "1 of 2 responses drift from the recording:\ndrift  PUT /posts/1  500 -> 400 (validation)"),
    ],
)
def test_expectations(blog, mended, expect, failure):
    blog.mended = mended
    result = replay(BUG, f"{blog.url}/api/blog", expect=expect)
    assert (result.failure or "").startswith(failure)
    assert bool(result.failure) == bool(failure)


@pytest.mark.parametrize("expect", ["fixed", "reproduces", "match"])
@pytest.mark.parametrize("path", [BUG, SAMPLES / "use-after-delete.replay.txt"])
def test_a_server_that_is_down_proves_nothing(path, expect):
    with socket.create_server(("127.0.0.1", 0)) as closed_again:
        port = closed_again.getsockname()[1]
    assert replay(path, f"http://127.0.0.1:{port}", expect=expect).failure.startswith("inconclusive")


def test_set_up_must_stay_in_its_status_class(blog):
    blog.answers["/posts"] = 422, {"id": 1}
    assert replay(BUG, blog.url).reason == "set-up failed: POST /posts got 422, where 201 was recorded"


@pytest.mark.parametrize(
    ("oracle", "identity", "status", "options", "verdict"),
    [
        ("server-error", "user", 401, {}, "inconclusive"),
        ("server-error", "user", 403, {}, "inconclusive"),
        ("server-error", "user", 429, {}, "inconclusive"),
        ("auth-ignored", "anonymous", 401, {}, "fixed"),
        ("cross-user", "other", 403, {"other_header": "Authorization: Bearer b"}, "fixed"),
        ("cross-user", "other", 401, {"other_header": "Authorization: Bearer b"}, "inconclusive"),
        ("cross-user", "other", 403, {}, "inconclusive"),
    ],
)
def test_a_refusal_counts_only_where_it_is_the_mend(blog, monkeypatch, oracle, identity, status, options, verdict):
    monkeypatch.setattr("pytest_apifuzz.replay.verdicts.bug_is_there", lambda claim, execution, api: False)
    blog.answers["/a"] = Response(status=status, headers={"Retry-After": "0"})
    assert replay(one_step(oracle, identity), blog.url, **options).verdict == verdict


def test_a_route_that_the_document_has_lost_is_not_fixed(blog):
    assert replay(one_step(), blog.url).verdict == "fixed"
    assert replay(one_step(), blog.url, api=blog_api()).reason == "the document no longer has GET /a"


def test_an_excluded_step_is_not_sent_and_proves_nothing(blog):
    assert replay(BUG, f"{blog.url}/api/blog", exclude="PUT").verdict == "inconclusive"
    assert blog.lines == ["POST /api/blog/posts"]


def test_created_resources_are_deleted_only_if_asked(blog):
    assert "left 1 resource" in replay(BUG, f"{blog.url}/api/blog").notes[0]
    assert replay(BUG, f"{blog.url}/api/blog", clean_up=True).notes == []
    assert list(blog.posts) == [1]


@pytest.mark.parametrize(("location", "deleted"), [("/things/", []), ("/users/5", []), ("things/7", ["/things/7"])])
def test_clean_up_follows_a_location_only_to_the_new_resource(blog, location, deleted):
    blog.answers["/things"] = Response(status=201, headers={"Location": location})
    replay(one_step(operation="POST /things"), blog.url, clean_up=True)
    assert [line.removeprefix("DELETE ") for line in blog.lines[1:]] == deleted


def test_an_unknown_variable_stops_the_file_before_its_first_request(blog):
    path = write("x.replay.yaml", "apifuzz: 1\nsteps:\n- request: GET /a\n- request: GET /b/{{ tenant }}")
    with pytest.raises(UsageError, match="line 4: request 2 uses the unknown variable 'tenant'"):
        replay(path, blog.url)
    assert blog.seen == []
    replay(path, blog.url, values={"tenant": "a/b"})
    assert blog.lines[-1] == "GET /b/a%2Fb"


def test_a_signature_can_use_a_configured_cookie(blog):
    steps = "steps: [{request: GET /a, headers: {X-Sign: '{{ cookie:session-id | upper }}'}}]"
    replay(write("x.replay.yaml", f"apifuzz: 1\n{steps}"), blog.url, header="Cookie: a=1; session-id=abc")
    assert blog.seen[0].headers["X-Sign"] == "ABC"


def test_a_capture_is_a_contract_test(blog):
    posts, post = "https://shop.example/api/blog/posts", {"body": "hi", "id": 740}
    capture = write_har(
        entry("GET", "https://fonts.example/a.woff"),
        entry("POST", posts, headers={"Cookie": "sid=captured", ":path": "/"}, body=post, status=201, answer=post),
        entry("GET", f"{posts}/740", answer=post),
        entry("GET", "data:image/png;base64,"),
    )
    result = replay(capture, blog.url, expect="match")
    assert (result.failure, blog.lines) == (None, ["POST /api/blog/posts", "GET /api/blog/posts/1"])
    assert "Cookie" not in blog.seen[0].headers
    assert "left out 1 for other hosts" in result.notes[0]
    blog.answers["/api/blog/posts/2"] = 200, {"body": "changed", "id": 2}
    assert '$.body changed: "hi" -> "changed"' in replay(capture, blog.url, expect="match").failure


def test_a_captures_secrets_need_opt_ins_and_a_new_token_is_chained(blog):
    blog.answers["/login"] = 200, {"access_token": "live-token-2"}
    capture = write_har(
        entry("POST", "https://shop.example/login", body={"password": "pw"}, answer={"access_token": "old-token-1"}),
        entry("GET", "https://shop.example/me", headers={"Authorization": "Bearer old-token-1"}),
    )
    with pytest.raises(UsageError, match=r"request 1 \(POST /login\): its body is redacted"):
        replay(capture, blog.url)
    with pytest.raises(UsageError, match="add the any-origin option"):
        replay(capture, blog.url, captured_credentials=True)
    assert blog.seen == []
    result = replay(
        capture,
        blog.url,
        captured_credentials=True,
        any_origin=True,
        expect="match",
        header="Authorization: configured",
    )
    assert (result.failure, blog.seen[1].headers["Authorization"]) == (None, "Bearer live-token-2")
    assert "live-token-2" not in result.network_log.read_text()


def test_a_short_id_is_rebound_only_where_the_place_says_whose_it_is(blog):
    blog.next_id = 50
    blog.answers["/users"] = 201, {"id": 70}
    later = {"post_id": 1, "userId": 1, "group_id": 1, "count": 1}
    capture = write_har(
        entry("POST", "http://localhost/users", status=201, answer={"id": 1}),
        entry("POST", "http://localhost/api/blog/posts", body={}, status=201, answer={"id": 1}),
        entry("PUT", "http://localhost/1/users/1/posts/1/teams/1?page=1", body=later),
    )
    replay(capture, blog.url)
    assert blog.lines[-1] == "PUT /1/users/70/posts/50/teams/1?page=1"
    assert blog.seen[-1].json == {"post_id": 50, "userId": 70, "group_id": 1, "count": 1}


def test_the_id_of_a_child_or_of_a_nested_object_is_not_the_parents(blog):
    blog.answers["/orders"] = 201, {"id": 70}
    blog.answers["/orders/70/items"] = 201, {"id": 80, "order": {"id": 70}, "seller": {"id": 90}}
    item = {"id": 1, "seller": {"id": 2}}
    capture = write_har(
        entry("POST", "http://localhost/orders", status=201, answer={"id": 1}),
        entry("POST", "http://localhost/orders/1/items", status=201, answer=item),
        entry("GET", "http://localhost/orders/1/items/1/items/2/sellers/2"),
        entry("DELETE", "http://localhost/orders/1"),
    )
    assert replay(capture, blog.url).notes == []
    assert blog.lines[2:] == ["GET /orders/70/items/80/items/2/sellers/90", "DELETE /orders/70"]


def test_a_configured_value_takes_the_place_of_a_captures_secret(blog):
    blog.answers["/login"] = 200, {"ok": True}
    capture = write_har(entry("POST", "https://shop.example/login", body={"user": "ann", "password": "captured"}))
    with pytest.raises(UsageError, match="configure a value for 'password'"):
        replay(capture, blog.url)
    result = replay(capture, blog.url, values={"password": 'my "own" one'}, expect="match")
    assert (result.failure, result.exchanges[0].request.json) == (None, {"user": "ann", "password": 'my "own" one'})
    assert "own" not in result.network_log.read_text()


def test_a_live_token_is_chained_without_an_opt_in_but_takes_no_captured_secret_along(blog):
    blog.answers["/login"] = 200, {"access_token": "live-token-2"}
    headers = {"Authorization": "Bearer old-token-1", "Cookie": "access= old-token-1; sid=captured"}
    capture = write_har(
        entry("POST", "https://shop.example/login", answer={"access_token": "old-token-1"}),
        entry("GET", "https://shop.example/me?token=old-token-1", headers=headers),
    )
    result = replay(capture, blog.url)
    assert (blog.seen[1].headers["Authorization"], blog.seen[1].headers.get("Cookie")) == ("Bearer live-token-2", None)
    assert result.exchanges[1].request.target == "/me?token=live-token-2"
    assert "-token-" not in result.network_log.read_text()


@pytest.mark.parametrize(("pinned", "sent"), [({}, "/a/own/set-up"), ({"first": "pinned"}, "/a/pinned/set-up")])
def test_values_come_from_where_a_run_takes_them(blog, pinned, sent):
    path = write(
        "x.replay.yaml",
        "apifuzz: 1\nfinding: {oracle: server-error, operation: GET /a}\nsteps:\n- request: GET /a/{{first}}/{{later}}",
    )
    operations = {"GET /a": {"values": {"first": "own"}}, "POST /b": {"values": {"first": "b", "later": "set-up"}}}
    replay(path, blog.url, values={"first": "fixture"}, operations=operations, pinned=pinned)
    assert blog.lines == [f"GET {sent}"]


def test_a_failure_does_not_quote_a_secret_in_a_captured_path(blog):
    token = "ghp_0123456789abcdef"
    blog.answers[f"/hooks/{token}"] = 500, {}
    result = replay(write_har(entry("GET", f"{blog.url}/hooks/{token}")), blog.url, captured_credentials=True)
    assert "GET /hooks/[redacted] got 500" in result.failure


@pytest.mark.parametrize(
    ("finding", "steps", "verdict", "reason"),
    [
        ("undocumented-status", "{request: GET /teapot, recorded: {status: 418}}", "reproduces", "got 418"),
        ("undocumented-status", "{request: GET /a, recorded: {status: 418}}", "fixed", "got 200"),
        ("response-schema", "{request: GET /a, recorded: {status: 200}}", "inconclusive", "needs the document"),
        ("server_error", "{request: GET /a}", "inconclusive", "did you mean 'server-error'?"),
        ("cross-user", "{request: GET /teapot, as: other}", "inconclusive", "configured for 'other'"),
        ("server-error", "{request: POST /teapot}, {request: GET /a}", "inconclusive", "a recorded status"),
        ("server-error", "{request: POST /teapot, recorded: {status: 400}}, {request: GET /a}", "fixed", "got 200"),
        ("leaked-create", "{request: POST /teapot}, {request: GET /teapot}", "fixed", "got 418"),
    ],
)
def test_a_typed_finding_is_fixed_only_on_evidence(blog, finding, steps, verdict, reason):
    blog.answers["/teapot"] = 418, {}
    result = replay(write("x.replay.yaml", f"apifuzz: 1\nfinding: {{oracle: {finding}}}\nsteps: [{steps}]"), blog.url)
    assert result.verdict == verdict
    assert result.reason.endswith(reason)


def test_a_damaged_check_is_named(blog):
    finding = "finding: {oracle: response-schema, check: {status: 200, schema: {type: x}}}"
    with pytest.raises(UsageError, match=r"finding\.check is not what 'response-schema' needs"):
        replay(write("x.replay.yaml", f"apifuzz: 1\n{finding}\nsteps: [{{request: GET /a}}]"), blog.url)


def test_a_recorded_503_is_not_taken_for_a_passing_one(blog):
    blog.answers["/a"] = 503, {}
    replay(write_har(entry("POST", f"{blog.url}/a", status=503)), blog.url)
    assert blog.lines == ["POST /a"]


def test_a_captures_login_gives_its_live_cookies_to_later_requests(blog):
    cookies = [("Set-Cookie", "csrftoken=live-csrf-1"), ("Set-Cookie", "sessionid=live-session-1; Secure")]
    blog.answers["/login"] = Response(headers=cookies)
    later = entry("PUT", "https://shop.example/me", headers={"Cookie": "sessionid=captured", "X-CSRFToken": "captured"})
    blog.answers["/admin"] = 401, {}
    capture = write_har(entry("POST", "https://shop.example/login"), entry("GET", "https://shop.example/admin"), later)
    result = replay(capture, blog.url, header="Cookie: own=1")
    assert dict(blog.seen[2].cookies) == {"own": "1", "csrftoken": "live-csrf-1", "sessionid": "live-session-1"}
    assert blog.seen[2].headers["X-CSRFToken"] == "live-csrf-1"
    assert "live-" not in result.network_log.read_text()


def test_the_har_of_a_run_needs_no_opt_in(blog):
    requests = [Request("POST", "http://testserver", "/a?token=made-up", body=body) for body in (b"\xff{", b"password")]
    with open("run.har", "w") as file:
        har.write(file, [Exchange(request, Answer(200), origin="fuzz") for request in requests])
    replay(Path("run.har"), blog.url)
    assert (blog.lines[0], [seen.data for seen in blog.seen]) == ("POST /a?token=made-up", [b"\xff{", b"password"])


def test_a_file_without_a_recording_cannot_match(blog):
    with pytest.raises(UsageError, match="nothing to compare with"):
        replay(one_step(), blog.url, expect="match")


def test_an_exclusion_holds_for_a_captured_path_that_starts_with_the_base_path(blog):
    log = SAMPLES / "use-after-delete.replay.txt"
    assert replay(log, blog.url, api=blog_api(), exclude="^DELETE /posts").stopped.endswith("is excluded")
    assert blog.lines == ["POST /api/blog/posts"]


@pytest.mark.parametrize(("status", "drifted"), [(201, ["$.count"]), (200, ["$.id", "$.self", "$.count"])])
def test_a_new_resources_id_is_no_drift(blog, status, drifted):
    blog.answers["/a"] = status, {"id": 3, "self": "/a/3", "count": 3}
    capture = write_har(entry("POST", f"{blog.url}/a", status=status, answer={"id": 70, "self": "/a/70", "count": 2}))
    assert [change.path for change in replay(capture, blog.url).drift[0].fields] == drifted


@pytest.mark.parametrize(("charset", "live"), [("ISO-8859-1", b"<p>caf\xe9"), ("no-such", b"<p>caf\xc3\xa9")])
def test_a_captures_text_is_compared_in_the_charset_that_it_was_sent_in(blog, charset, live):
    label = f"text/html; charset={charset}"
    blog.answers["/a"] = Response(live, content_type=label)
    page = entry("GET", f"{blog.url}/a", answer_headers={"Content-Type": label})
    page["response"]["content"]["text"] = "<p>caf\xe9"
    result = replay(write_har(page), blog.url, expect="match")
    assert result.failure is None
    with open("again.har", "w") as file:
        har.write(file, result.exchanges)
    assert har.parse(Path("again.har").read_text(), "")[0].steps[0].recorded.body == live


@pytest.mark.parametrize("finding", ["", "finding: {oracle: server-error, operation: GET /a}"])
@pytest.mark.parametrize(("path", "verdict"), [("/api", "fixed"), ("", "inconclusive")])
def test_a_404_is_a_mend_only_below_the_recorded_base_path(blog, finding, path, verdict):
    blog.answers[f"{path}/a"] = 404, {}
    file = write("x.replay.yaml", f"apifuzz: 1\nbase: http://localhost/api\n{finding}\nsteps: [{{request: GET /a}}]")
    assert replay(file, blog.url + path).verdict == verdict


def test_a_captures_404_is_a_mend_below_a_base_path_that_it_starts_with(blog):
    capture = write_har(entry("GET", "http://localhost/api/blog/posts/9", status=500))
    assert replay(capture, f"{blog.url}/api/blog").verdict == "fixed"


@pytest.mark.parametrize(("status", "finding"), [(403, True), (429, False), (503, False), (501, False)])
def test_an_answer_that_says_not_now_proves_nothing(blog, status, finding):
    blog.answers["/a"] = Response(status=status, headers={"Retry-After": "0.01"})
    path = one_step("cross-user", "other") if finding else write_har(entry("GET", f"{blog.url}/a"))
    assert replay(path, blog.url, other_header="Authorization: Bearer b").verdict == "inconclusive"


@pytest.mark.parametrize(("settle", "verdict"), [(0, "reproduces"), (0.01, "fixed"), (None, "fixed")])
def test_a_read_that_lags_is_sent_again_after_settle(blog, settle, verdict):
    statuses = iter([200, 404])
    blog.answers["/b"] = lambda *call: Response(status=next(statuses))(*call)
    finding = "finding: {oracle: use-after-delete, check: {accepted: [1]}}"
    path = write("x.replay.yaml", f"apifuzz: 1\n{finding}\nsteps: [{{request: DELETE /a}}, {{request: GET /b}}]")
    assert replay(path, blog.url, settle=settle).verdict == verdict


def test_a_finding_with_only_an_oracle_is_named_by_that(blog):
    path = write("x.replay.yaml", "apifuzz: 1\nfinding: {oracle: server-error}\nsteps: [{request: GET /b}]")
    blog.answers["/b"] = Response(status=500)
    assert replay(path, blog.url).failure.startswith("the bug is still there (server-error): ")
