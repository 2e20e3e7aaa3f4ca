"""What goes out over a socket, and what becomes of servers that misbehave."""

import gzip
import socket
import threading
import time
import tracemalloc
from contextlib import contextmanager

import pytest

from pytest_apifuzz.errors import Unsendable, UsageError
from pytest_apifuzz.scenario.model import RawBody, Step
from pytest_apifuzz.wire.channel import EXCERPT, RESPONSE_LIMIT
from tests.runners import mirror, runner_on
from tests.servers import read_request, serve, serve_sockets

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
GET = Step("GET", "/")


@pytest.fixture(params=[None, "chrome"], ids=["requests", "curl_cffi"])
def profile(request):
    return request.param


@contextmanager
def answering(answer, **options):
    """A runner on a server that calls `answer(socket)` for each request, and hangs up unless it returns True."""

    def handle(peer):
        with peer.makefile("rb") as stream:
            while read_request(stream) and answer(peer):
                pass

    with serve_sockets(handle) as port, runner_on(f"http://127.0.0.1:{port}", **options) as runner:
        yield runner


def forever(start, piece, pause=0.01):
    def answer(peer):
        peer.sendall(start)
        while True:
            peer.sendall(piece)
            time.sleep(pause)

    return answer


@pytest.mark.parametrize("target", ["/a%2fb%7E?x=%zz&y=%41", "//a/../b/./c", '/a#b"<>[]|{}^`?q[]=\\', "/a?", "/a;b"])
def test_the_target_goes_out_as_built(target, profile):
    with serve(mirror) as url, runner_on(f"{url}/api/", tls_profile=profile) as runner:
        assert runner.send(Step("GET", target)).response.json["target"] == f"/api{target}"


def test_only_what_a_request_line_cannot_hold_is_escaped():
    with serve(mirror) as url, runner_on(url) as runner:
        assert runner.send(Step("GET", "/é \r\n%")).response.json["target"] == "/%C3%A9%20%0D%0A%"


def test_a_body_goes_out_as_built_with_its_true_length(profile):
    step = Step("POST", "/", (("Content-Length", "1"), ("Transfer-Encoding", "chunked")), RawBody(b"\xff\0\r\n"))
    with serve(mirror) as url, runner_on(url, tls_profile=profile) as runner:
        seen = runner.send(step).response.json
    assert (seen["body"], seen["type"]) == ("\xff\0\r\n", None)


@pytest.mark.parametrize(
    "step", [Step("GET /x", "/"), Step("GET", "/", (("A", "b\r\nC: d"),)), Step("GET", "/", (("A b", ""),))]
)
def test_nothing_can_be_smuggled_into_the_head(step):
    with runner_on(mirror) as runner, pytest.raises(Unsendable):
        runner.send(step)


def test_no_redirects_cookies_netrc_or_proxies_by_surprise(profile, monkeypatch, tmp_path):
    def app(environ, start_response):
        if environ["PATH_INFO"] == "/":
            return mirror(environ, start_response)
        start_response("302 Found", [("Location", "/"), ("Set-Cookie", "a=b")])
        return []

    proxied = []
    (tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve_sockets(proxied.append) as proxy, serve(app) as url:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy}")
        monkeypatch.setenv("no_proxy", "")
        with runner_on(url, tls_profile=profile) as runner:
            assert runner.send(Step("GET", "/old")).response.status == 302
            assert set(runner.send(GET).response.json["headers"]) <= {"host", "accept", "accept-encoding", "user-agent"}
    assert not proxied


def test_the_connection_is_kept_alive(profile):
    peers = set()
    with answering(lambda peer: peers.add(peer) or peer.sendall(OK) or True, tls_profile=profile) as runner:
        assert [runner.send(GET).response.body for _ in range(3)] == [b"ok"] * 3
    assert len(peers) == 1


def test_trailers_count_as_headers(profile):
    sent = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\ngrpc-status: 5\r\n\r\n"
    with answering(lambda peer: peer.sendall(sent), tls_profile=profile) as runner:
        response = runner.send(GET).response
    assert (response.body, response.header("grpc-status")) == (b"ok", "5")


def test_hundreds_of_headers_are_read_wherever_the_length_stands(profile):
    cookies = b"".join(b"Set-Cookie: c%d=1\r\n" % number for number in range(300))
    sent = b"HTTP/1.1 200 OK\r\n" + cookies + b"Content-Length: 2\r\nX-Last: z\r\n\r\nok"
    with answering(lambda peer: peer.sendall(sent) or True, tls_profile=profile) as runner:
        for response in (runner.send(GET).response for _ in range(2)):
            assert (response.body, response.truncated, response.header("X-Last")) == (b"ok", False, "z")
            assert response.header_lines("Set-Cookie") == [f"c{number}=1" for number in range(300)]


def test_headers_without_end_are_cut_off():
    with answering(forever(b"HTTP/1.1 200 OK\r\n", (b"A: " + b"b" * 999 + b"\r\n") * 99, 0)) as runner:
        assert "headers are too long" in runner.send(GET).response.note


def test_a_broken_header_line_hides_no_later_one_and_a_folded_one_is_whole():
    head = b"HTTP/1.1 200 OK\r\nA: one\r\n two\r\nno colon\r\nB:\r\nContent-Length:2\r\n\r\nok"
    with answering(lambda peer: peer.sendall(head)) as runner:
        response = runner.send(GET).response
    assert (response.header("A").split(), response.header("B"), response.body) == (["one", "two"], "", b"ok")


def test_early_hints_are_not_the_answer():
    with answering(lambda peer: peer.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK)) as runner:
        assert runner.send(GET).response.body == b"ok"


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda peer: peer.recv(1), id="silent"),
        pytest.param(forever(b"HTTP/1.1 200 OK\r\nX: ", b"a"), id="trickled head"),
        pytest.param(forever(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"a"), id="trickled body"),
        pytest.param(forever(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), id="endless interim answers"),
    ],
)
def test_the_time_out_covers_the_whole_answer(answer, profile):
    with answering(answer, timeout=0.2, tls_profile=profile) as runner:
        response = runner.send(GET).response
    assert (response.status, response.failure, response.note) == (0, "timeout", "no whole answer within 0.2 s")


@pytest.mark.parametrize("media_type", [b"text/event-stream", b"application/json"])
def test_an_endless_stream_is_an_answer_cut_short(media_type, profile):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n" % media_type
    with answering(forever(head, b"9\r\ndata: 1\n\n\r\n"), timeout=1, tls_profile=profile) as runner:
        for _ in range(2):
            response = runner.send(GET).response
            assert (response.status, response.truncated, response.body[:9]) == (200, True, b"data: 1\n\n")


@pytest.mark.parametrize("compressed", [False, True])
def test_a_huge_body_is_cut_off_in_bounded_memory(compressed, profile):
    piece, head = bytes(2**20), b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n"
    if compressed:
        piece, head = gzip.compress(bytes(2**26), 1), head + b"Content-Encoding: gzip\r\n"
    with answering(forever(head + b"\r\n", piece, 0), tls_profile=profile, timeout=60) as runner:
        tracemalloc.start()
        response = runner.send(GET).response
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (response.status, response.truncated, len(response.body)) == (200, True, EXCERPT)
    assert peak < 3 * RESPONSE_LIMIT


@pytest.mark.parametrize(
    ("sent", "failure"),
    [
        (b"", "closed"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", "closed"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "closed"),
        (b"SSH-2.0-\x1b[2J\r\n", "broken"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 12\r\n\r\nnot gzip, no", "broken"),
    ],
)
def test_a_broken_answer_is_named(sent, failure, profile):
    with answering(lambda peer: peer.sendall(sent), tls_profile=profile) as runner:
        response = runner.send(GET).response
    assert (response.status, response.failure) == (0, failure)
    assert response.note.isprintable()


@pytest.mark.parametrize(
    "rest", [b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", b"A: b\r\n" * 500, b"A: " + b"b" * 70000], ids=len
)
def test_broken_framing(rest):
    with answering(lambda peer: peer.sendall(b"HTTP/1.1 200 OK\r\n" + rest)) as runner:
        assert runner.send(GET).response.failure == "broken"


def test_invalid_utf8_is_kept_as_bytes(profile):
    sent = b'HTTP/1.1 200 \xff\r\nX: \xff\r\nContent-Length: 3\r\n\r\n"\xff"'
    with answering(lambda peer: peer.sendall(sent), tls_profile=profile) as runner:
        response = runner.send(GET).response
    assert (response.body, response.text, response.json, response.header("x")) == (b'"\xff"', '"\ufffd"', None, "ÿ")


@pytest.mark.parametrize("as_the_request_arrives", [False, True])
def test_a_closed_idle_connection_is_no_failure(as_the_request_arrives, profile):
    def answer(peer):
        peer.sendall(OK)
        if as_the_request_arrives:
            peer.recv(1)

    with answering(answer, tls_profile=profile) as runner:
        assert [runner.send(Step("POST", "/")).response.status for _ in range(5)] == [200] * 5


def test_the_request_that_kills_the_server_is_told_from_those_after_it():
    def serve_one(listener):
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            read_request(stream)
            peer.sendall(OK)
            read_request(stream)
            listener.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_one, args=(listener,), daemon=True).start()
        with runner_on(f"http://127.0.0.1:{listener.getsockname()[1]}") as runner:
            responses = [runner.send(GET).response for _ in range(3)]
    assert [response.failure for response in responses] == [None, "closed", "unreachable"]
    assert responses[2].note == "cannot connect: Connection refused"


def test_credentials_go_to_the_targets_origin_only():
    with serve(mirror) as url, serve(mirror) as elsewhere, runner_on(url, header="X-Api-Key: k-123456") as runner:
        fetch, user = runner.transport.fetch, runner.credentials["user"]
        assert b"k-123456" in fetch(f"{url}/openapi.json", user)
        assert b"k-123456" not in fetch(f"{elsewhere}/openapi.json", user)


def test_a_failed_fetch_says_why():
    moved = b"HTTP/1.1 301 Moved\r\nLocation: /v2.json\r\nContent-Length: 0\r\n\r\n"
    with answering(lambda peer: peer.sendall(moved)) as runner, pytest.raises(UsageError, match=r"301.*'/v2\.json'"):
        runner.transport.fetch(runner.transport.locate("/v1.json"))


def test_an_auth_object_with_hooks_leaves_the_request_as_built():
    def hooked(request):
        request.register_hook("response", lambda response, **_: response)
        return request

    step = Step("DELETE", "/a%7E", (("X-Note", " padded"),))
    with serve(mirror) as url, runner_on(url) as plain, runner_on(url, hooked) as signed:
        seen = signed.send(step).response.json
        assert seen == plain.send(step).response.json
    assert seen["headers"]["accept-encoding"] == "identity"
