"""Fetching a document from a server that is still starting."""

import socket
import threading
from contextlib import closing

import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.targets import open_transport
from tests.servers import read_request, serve_sockets

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


def refusal(status, header=b"X: y"):
    return b"HTTP/1.1 %d No\r\n%s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % (status, header)


def fetch(port, **options):
    with closing(open_transport(f"http://127.0.0.1:{port}", load_settings(options))) as transport:
        return transport.fetch(transport.locate("/openapi.json"))


def in_turn(answers):
    def handle(peer):
        with peer.makefile("rb") as stream:
            read_request(stream)
        peer.sendall(answers.pop(0) if len(answers) > 1 else answers[0])

    return serve_sockets(handle)


@pytest.mark.parametrize("first", [refusal(503), refusal(502), refusal(429, b"Retry-After: 0"), b""])
def test_a_server_that_is_not_ready_is_asked_again(first):
    with in_turn([first, OK]) as port:
        assert fetch(port) == b"{}"


@pytest.mark.parametrize("first", [refusal(404), refusal(401), refusal(500), refusal(503, b"Retry-After: 3600")])
def test_an_answer_that_waiting_will_not_change_stands(first):
    with in_turn([first, OK]) as port, pytest.raises(UsageError, match=f"the answer was {first[9:12].decode()}$"):
        fetch(port)


def test_the_waiting_ends():
    with in_turn([refusal(503)]) as port, pytest.raises(UsageError, match="the answer was 503"):
        fetch(port, timeout=0.2)


@pytest.mark.parametrize("profile", [None, "chrome"])
def test_a_port_that_opens_late(profile):
    def open_and_answer():
        listener.listen()
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            read_request(stream)
            peer.sendall(OK)

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        with pytest.raises(UsageError, match=rf"cannot fetch http://127.0.0.1:{port}/openapi.json: .*connect"):
            fetch(port, timeout=0.3, tls_profile=profile)
        threading.Timer(0.2, open_and_answer).start()
        assert fetch(port, tls_profile=profile) == b"{}"
