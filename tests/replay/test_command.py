"""`apifuzz replay`, `convert` and `history`."""

import hashlib
import hmac
import signal
import socket
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from werkzeug import Response

from pytest_apifuzz.cli.main import main
from tests.replay.blog import SAMPLES, entry, replay, write, write_har

BUG, LOG = SAMPLES / "format-1.replay.yaml", SAMPLES / "use-after-delete.replay.txt"


def apifuzz(*arguments, answer=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=answer, catch_exceptions=False)


def test_the_exit_status_tells_match_from_drift(blog):
    matching = apifuzz("replay", BUG, "--url", f"{blog.url}/api/blog", "--yes")
    assert (matching.exit_code, "2 of 2 match" in matching.stdout) == (0, True)
    assert "real endpoint" in matching.stderr
    blog.mended = True
    drifting = apifuzz("replay", BUG, "--url", f"{blog.url}/api/blog", "--yes")
    assert drifting.exit_code == 1
    assert "500 -> 400 (validation)" in drifting.stdout
    assert "server-error: fixed" in drifting.stdout


def test_each_row_is_printed_before_the_next_request_is_sent(blog, monkeypatch):
    sent_by_then = []
    monkeypatch.setattr("pytest_apifuzz.cli.replay.say", lambda *lines: sent_by_then.append(len(blog.seen)))
    apifuzz("replay", write_har(entry("GET", f"{blog.url}/a"), entry("GET", f"{blog.url}/b")))
    assert sent_by_then[:3] == [0, 1, 2]


def test_a_transport_error_is_exit_2():
    with socket.create_server(("127.0.0.1", 0)) as closed_again:
        url = f"http://127.0.0.1:{closed_again.getsockname()[1]}"
    for arguments in ([BUG, "--url", url], ["--to", url], [BUG, "--url", url, "--request", 2]):
        result = apifuzz("replay", *arguments, "--yes")
        assert (result.exit_code, "transport-error" in result.stdout) == (2, True)


@pytest.mark.parametrize(("answer", "sent"), [(None, 0), ("n\n", 0), ("y\n", 3)])
def test_writes_are_confirmed_at_a_prompt(blog, answer, sent):
    result = apifuzz("replay", LOG, "--url", blog.url, answer=answer)
    assert (len(blog.seen), result.exit_code == 2) == (sent, not sent)


@pytest.mark.parametrize("name", ["bad.replay.yaml", "bad.replay.txt", "bad.har", "bad.pdf"])
def test_a_bad_file_stops_all_files(blog, name):
    result = apifuzz("replay", LOG, write(name, "{"), "--url", blog.url, "--yes")
    assert (result.exit_code, blog.seen, result.stdout) == (2, [], "")
    assert result.stderr.startswith(f"Error: {name}")


def test_a_recorded_host_elsewhere_needs_url(monkeypatch):
    monkeypatch.setattr("pytest_apifuzz.wire.transport.Transport.send", pytest.fail)
    capture = write_har(entry("GET", "https://shop.example/a"))
    for arguments in ([], ["--request", 1], ["--route", "GET /a"]):
        result = apifuzz("replay", capture, *arguments)
        assert (result.exit_code, "Pass --url" in result.output) == (2, True)


def test_edits_chaining_and_signing(blog):
    blog.answers["/login"] = 200, {"access_token": "issued-token-1"}
    assert apifuzz("replay", "--to", f"{blog.url}/login", "--save", "token=$.access_token").exit_code == 0
    capture = write_har(entry("GET", "https://shop.example/a", headers={"X-Old": "1"}))
    result = apifuzz(
        *("replay", capture, "--url", blog.url, "--method", "put", "--body", "hi", "--drop-header", "x-old", "--yes"),
        *("--set-header", "Authorization: Bearer {{ token }}", "--var", "k=key"),
        *("--set-header", "X-Mac: {{ hmac-sha256(k, body) }}"),
    )
    headers = blog.seen[-1].headers
    assert (result.exit_code, blog.lines[-1], headers.get("X-Old")) == (0, "PUT /a", None)
    assert headers["Authorization"] == "Bearer issued-token-1"
    assert headers["X-Mac"] == hmac.new(b"key", b"hi", hashlib.sha256).hexdigest()
    assert "issued-token-1" not in result.output


def test_a_route_in_bulk(blog):
    capture = write_har(*(entry("DELETE", f"{blog.url}/a/{n}", status=404 if n == 2 else 200) for n in range(3)))
    assert "DELETE /a/{id}  (3)" in apifuzz("replay", capture, "--list").stdout
    result = apifuzz("replay", capture, "--route", "DELETE /a/{id}", answer="y\n")
    assert (result.exit_code, result.stderr.count("Go ahead?")) == (1, 1)
    assert "3/3  drift    404 -> 200  /a/2  [2 match, 1 drift]" in result.stdout


def test_one_request_gets_the_verdict_that_the_workbench_gives(blog):
    blog.answers["/boom"] = 500, {}
    typed = apifuzz("replay", "--to", f"{blog.url}/boom").stdout
    assert ("server error: The server answered 500." in typed, "match" in typed) == (True, False)
    target = ("--url", f"{blog.url}/api/blog")
    assert "still there: PUT /posts/1 got 500" in apifuzz("replay", BUG, *target, "--request", 2, "--yes").stdout
    bulk = apifuzz("replay", BUG, *target, "--route", "PUT /posts/{id}", answer="y\n")
    assert ("and 1 set-up step" in bulk.stderr, "[1 still there]" in bulk.stdout) == (True, True)


def test_a_proxy_is_used_and_never_stored(blog):
    with socket.create_server(("127.0.0.1", 0)) as closed_again:
        port = closed_again.getsockname()[1]
    apifuzz("replay", "--to", f"{blog.url}/a", "--proxy", blog.url)
    assert blog.lines == [f"GET {blog.url}/a"]
    assert apifuzz("replay", "--to", blog.url, "--proxy", f"http://127.0.0.1:{port}").exit_code == 2
    assert f":{port}" not in apifuzz("history", "show", 2).stdout


def test_an_answer_cannot_steer_the_terminal(blog):
    blog.answers["/"] = Response("\x1b]0;title\x07")
    assert "< \\x1b]0;title\\x07" in apifuzz("replay", "--to", blog.url).stdout


def test_history(blog):
    apifuzz("replay", BUG, "--url", f"{blog.url}/api/blog", "--yes")
    assert [line.split()[-2] for line in apifuzz("history").stdout.splitlines()] == ["PUT", "POST"]
    assert "[format-1.replay.yaml]" in apifuzz("history").stdout
    assert "Recorded:\n< 500 Internal Server Error" in apifuzz("history", "show", 2).stdout
    assert apifuzz("history", "export", 2, "--to", "curl").stdout.startswith(f"curl -X PUT {blog.url}/api/blog/posts/1")
    for name, to in (("kept.replay.yaml", "yaml"), ("kept.har", "har")):
        kept = write(name, apifuzz("history", "export", 2, "--to", to).stdout)
        assert replay(kept, None, expect="match").failure is None
    assert [apifuzz("history", "delete", 2).exit_code for _ in range(2)] == [0, 2]


@pytest.mark.parametrize("source", [BUG, LOG, SAMPLES / "format-1.ndjson"], ids=lambda path: path.suffix)
@pytest.mark.parametrize(("to", "name"), [("yaml", "x.replay.yaml"), ("restler", "x.replay.txt"), ("har", "x.har")])
def test_a_converted_bug_still_reproduces_on_a_fresh_server(blog, source, to, name):
    converted = write(name, apifuzz("convert", source, "--to", to).stdout)
    assert replay(converted, f"{blog.url}/api/blog").verdict == "reproduces"


def test_convert_to_commands_and_java():
    assert (
        apifuzz("convert", LOG, "--to", "curl")
        .stdout.splitlines()[1]
        .startswith("curl -X DELETE http://localhost:8888/")
    )
    assert "io.restassured" in apifuzz("convert", LOG, "--to", "restassured").stdout
    assert "okhttp3" in apifuzz("convert", BUG, "--to", "okhttp").stdout


def test_a_converted_captures_secrets_become_values_to_configure(blog):
    login = entry("POST", f"{blog.url}/login", headers={"Cookie": "a=cookie-secret-1"}, body={"password": "pw-secret"})
    converted = write("x.replay.yaml", apifuzz("convert", write_har(login), "--to", "yaml").stdout)
    assert "secret" not in converted.read_text()
    assert replay(converted, None).verdict == "inconclusive"
    replay(converted, None, values={"password": "mine"})
    assert [request.json for request in blog.seen] == [{"password": "mine"}]


def test_a_url_on_the_command_line_wins_over_the_projects_app(blog):
    write("pyproject.toml", '[tool.apifuzz]\napp = "no_such_module:app"')
    assert apifuzz("replay", BUG, "--url", f"{blog.url}/api/blog", "--yes").exit_code == 0
    assert len(blog.seen) == 2


@pytest.mark.parametrize(("source", "number"), [(BUG, 2), (LOG, 3)])
def test_a_bug_exported_from_the_history_keeps_its_set_up_and_finding(blog, source, number):
    apifuzz("replay", source, "--url", f"{blog.url}/api/blog", "--yes")
    kept = write("kept.replay.yaml", apifuzz("history", "export", number).stdout)
    blog.posts, blog.deleted = {}, set()
    result = replay(kept, None)
    assert (result.verdict, result.claim.oracle, result.requests) == ("reproduces", "server-error", number)


@pytest.mark.parametrize("arguments", [[], ["--request", 2]])
def test_a_typed_files_secrets_are_neither_shown_nor_kept(blog, arguments):
    blog.answers["/keys"] = 200, {"key": "issued-hush-1"}
    steps = "- {request: GET /keys, save: {k: $.key}}\n- request: GET /a/{{ password }}?api_key={{ k }}"
    typed = write("x.replay.yaml", f"apifuzz: 1\nvars: {{password: typed-hush-1}}\nsteps:\n{steps}")
    shown = apifuzz("replay", typed, "--url", blog.url, *arguments).output
    assert blog.lines[-1] == "GET /a/typed-hush-1?api_key=issued-hush-1"
    assert "hush" not in shown + Path("data/history.sqlite").read_text("latin-1")


def test_a_request_by_hand_is_sent_once(blog):
    blog.answers["/"] = Response(status=429, headers={"Retry-After": "0"})
    assert "429 (rate-limited)" in apifuzz("replay", "--to", blog.url).stdout
    assert len(blog.seen) == 1


def test_a_converted_log_asks_for_a_token_only_if_there_are_credentials():
    plain = apifuzz("convert", BUG, "--to", "restler")
    assert ("AUTHORIZATION TOKEN" in plain.stdout, "--header" in plain.stderr) == (False, True)
    assert "AUTHORIZATION TOKEN" in apifuzz("convert", BUG, "--to", "restler", "--header", "Authorization: a").stdout


@pytest.mark.parametrize(("options", "left"), [(["--clean-up"], 0), ([], 1)])
def test_sigterm_ends_a_replay_as_ctrl_c_does(blog, options, left):
    def terminate(*call):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        return Response()(*call)

    blog.answers["/slow"] = terminate
    steps = "[{request: POST /api/blog/posts, json: {}}, {request: GET /slow, delay: 30}]"
    result = apifuzz("replay", write("x.yaml", f"apifuzz: 1\nsteps: {steps}"), "--url", blog.url, "-y", *options)
    assert (len(blog.posts), result.stderr.count("left 1 resource"), "Aborted" in result.stderr) == (left, left, True)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_an_empty_argument_does_not_stand_for_the_working_folder():
    result = CliRunner().invoke(main, ["replay", ""])
    assert (result.exit_code, "the path is empty" in result.stderr) == (2, True)
