"""An app's answer arrives in process as it would from a server."""

import gzip
import socket
import threading
import zlib
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from pytest_apifuzz.scenario.model import Step
from pytest_apifuzz.wire.channel import EXCERPT, RESPONSE_LIMIT
from tests.runners import runner_on

ZIPPED = gzip.compress(b"[1]")
GZIP = ("Content-Encoding", "gzip")
ANSWERS = {
    "gzip": (200, [GZIP, ("Content-Length", str(len(ZIPPED)))], ZIPPED, b"[1]"),
    "deflate": (200, [("Content-Encoding", "deflate")], zlib.compress(b"[1]"), b"[1]"),
    "twice": (200, [("Content-Encoding", "gzip, GZIP")], gzip.compress(ZIPPED), b"[1]"),
    "identity": (200, [("Content-Encoding", "identity")], b"[1]", b"[1]"),
    "not-gzip": (200, [GZIP], b"[1] is not gzip", None),
    "line-feed": (200, [("X-Name", "a\nb")], b"", None),
    "carriage-return": (302, [("Location", "/a\r\nSet-Cookie: b=c")], b"", None),
    "nul": (200, [("X-Name", "a\0")], b"", None),
    "bad-name": (200, [("X Name", "a")], b"", None),
    "latin-1": (200, [("X-Name", "\xe9\tb")], b"ok", b"ok"),
    "short": (200, [("Content-Length", "9")], b"ok", None),
    "long": (200, [("Content-Length", "1")], b"ok", None),
    "no-number": (200, [("Content-Length", "two")], b"ok", None),
    "two-lengths": (200, [("Content-Length", "2"), ("Content-Length", "3")], b"ok", None),
    "equal-lengths": (200, [("Content-Length", "2"), ("Content-Length", "2")], b"ok", b"ok"),
    "not-modified": (304, [("Content-Length", "9"), GZIP], b"", b""),
    "no-content": (204, [], b"null", b""),
}


def wsgi_app(environ, start_response):
    status, headers, body, _ = ANSWERS[environ["PATH_INFO"][1:]]
    start_response(f"{status} X", headers)
    return [body]


async def asgi_app(scope, receive, send):
    status, headers, body, _ = ANSWERS[scope["path"][1:]]
    pairs = [(name.encode(), value.encode("latin-1")) for name, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": body})


@contextmanager
def behind_uvicorn():
    server = uvicorn.Server(uvicorn.Config(asgi_app, http="h11", ws="none", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(params=["wsgi", "asgi", "httpx with auth", "uvicorn"])
def target(request):
    if request.param == "uvicorn":
        with behind_uvicorn() as url:
            yield url
    elif request.param == "httpx with auth":
        yield httpx.AsyncClient(transport=httpx.ASGITransport(asgi_app), base_url="http://test", auth=("ann", "pw"))
    else:
        yield wsgi_app if request.param == "wsgi" else asgi_app


def test_the_same_answers_arrive_and_the_same_ones_do_not(target):
    with runner_on(target) as runner:
        responses = {name: runner.send(Step("GET", f"/{name}")).response for name in ANSWERS}
    arrived = {name: None if response.failure else response.body for name, response in responses.items()}
    assert arrived == {name: answer[3] for name, answer in ANSWERS.items()}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("line-feed", r"X-Name header holds the character '\n'"), ("short", "Content-Length is 9, but its body has 2")],
)
def test_the_cause_is_named(name, cause):
    with runner_on(wsgi_app) as runner:
        assert cause in runner.send(Step("GET", f"/{name}")).response.note


def test_an_answer_to_head_has_the_length_of_the_body_that_it_lacks():
    with runner_on(wsgi_app) as runner:
        assert runner.send(Step("HEAD", "/short")).response.status == 200


def test_a_line_break_in_the_status_is_a_crash():
    with runner_on(lambda environ, start_response: start_response("200 a\r\nb", []) and []) as runner:
        assert runner.send(Step("GET", "/")).response.status == 500


def test_an_over_compressed_body_is_cut_off():
    def app(environ, start_response):
        start_response("200 OK", [GZIP])
        return [gzip.compress(bytes(2 * RESPONSE_LIMIT), 1)]

    with runner_on(app) as runner:
        response = runner.send(Step("GET", "/")).response
    assert (response.truncated, response.body) == (True, bytes(EXCERPT))
