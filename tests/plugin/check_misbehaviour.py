"""Whole runs, under a memory cap, against a server process that misbehaves when `n` is large."""

import json
import re
import subprocess
import sys

import pytest

from tests.one_operation import INTEGER, STRING, parameter, record

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced memory cap")

SERVER = r"""
import gzip, os, re, socketserver, sys, threading, time
kind = sys.argv[1]
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
BOMB = gzip.compress(b" " * 2**24) * 128 if kind == "bomb" else b""

def whole(body, more=b""):
    return HEAD + more + b"Content-Length: %d\r\n\r\n" % len(body) + body

def without_end(send, head, piece, pause=0.0):
    send(head)
    while True:
        send(piece)
        time.sleep(pause)

def go_away(seconds):
    server.shutdown()
    server.socket.close()
    threading.Timer(seconds, listen, server.server_address[1:]).start()

BAD_GATEWAY, outage = b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n", [b"", 0]

def leave_to_proxy(answer, seconds):
    outage[:] = answer, time.time() + seconds

MISBEHAVIOUR = {
    "silent": lambda send: time.sleep(60),
    "trickle": lambda send: without_end(send, HEAD + b"Content-Length: 9999\r\n\r\n", b" ", 0.05),
    "events": lambda send: without_end(send, HEAD.replace(b"application/json", b"text/event-stream") + b"\r\n",
                                       b"data: 1\n\n", 0.01),
    "huge": lambda send: without_end(send, HEAD + b"Content-Length: 99999999999\r\n\r\n", b" " * 2**20),
    "large": lambda send: send(whole(b'{"name": "%s"}' % (b"a" * 8_000_000))),
    "deep": lambda send: send(whole(b'{"rows": %s%s}' % (b"[" * 900, b"]" * 900))),
    "bomb": lambda send: send(whole(BOMB, b"Content-Encoding: gzip\r\n")),
    "headers": lambda send: without_end(send, HEAD, b"X: y\r\n"),
    "broken": lambda send: send(b"\0\xff\x1b[2J\r\n\r\n"),
    "not-utf8": lambda send: send(whole(b'{"name": "\xff\xfe"}')),
    "dies": lambda send: os._exit(1),
    "restarts": lambda send: go_away(0.5),
    "dies behind a forwarded port": lambda send: leave_to_proxy(b"", 600),
    "dies behind a gateway": lambda send: leave_to_proxy(BAD_GATEWAY, 600),
    "restarts behind a gateway": lambda send: leave_to_proxy(BAD_GATEWAY, 0.5),
}

class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        while line := self.rfile.readline():
            while self.rfile.readline().strip():
                pass
            if time.time() < outage[1]:
                return self.wfile.write(outage[0])
            number = re.search(rb"n=(\d+) ", line)
            if not number:
                self.wfile.write(b"HTTP/1.1 400 No\r\nContent-Length: 0\r\n\r\n" if b"/a" in line else whole(b"{}"))
            elif kind != "idle" and int(number[1]) > 1000:
                return MISBEHAVIOUR[kind](self.wfile.write)
            else:
                self.wfile.write(whole(b'{"name": "a"}'))
            if kind == "idle":
                return

class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True

def listen(port):
    global server
    server = Server(("127.0.0.1", port), Handler)
    print(server.server_address[1], flush=True)
    server.serve_forever(0.01)

listen(0)
time.sleep(600)
"""
CAPPED = (
    "import resource, sys, pytest; resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29)); sys.exit(pytest.main())"
)
ANSWERS = {
    "200": {"content": {"application/json": {"schema": record(name=STRING)}, "text/event-stream": {}}},
    "400": {},
}
PATHS = {
    "/a": {"get": {"parameters": [parameter("query", INTEGER, "n")], "responses": ANSWERS}},
    "/b": {"get": {"responses": ANSWERS}},
}


def run_against(kind, folder, **more):
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": PATHS}))
    options = {"spec": "api.json", "timeout": 2, "seed": 1, **more}
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, kind], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            options["url"] = f"http://127.0.0.1:{int(server.stdout.readline())}"
            command = [sys.executable, "-c", CAPPED, "-rA", *(f"--apifuzz-{k}={v}" for k, v in options.items())]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=150)
        finally:
            server.kill()
    assert "INTERNALERROR" not in run.stdout
    assert "MemoryError" not in run.stdout + run.stderr
    return run, json.loads((folder / ".apifuzz/report.json").read_text())["findings"]


@pytest.mark.parametrize("kind", ["events", "huge", "large", "deep", "bomb", "idle"])
def test_an_answer_that_is_only_awkward_is_no_finding(kind, tmp_path):
    run, findings = run_against(kind, tmp_path)
    assert (run.returncode, findings) == (0, []), run.stdout


@pytest.mark.parametrize("kind", ["silent", "trickle", "headers", "broken", "not-utf8", "restarts"])
def test_a_bad_answer_is_one_finding_and_the_run_goes_on(kind, tmp_path):
    run, findings = run_against(kind, tmp_path)
    oracle = "response-schema" if kind == "not-utf8" else "no-response"
    assert [(finding["operation"], finding["oracle"]) for finding in findings] == [("GET /a", oracle)], run.stdout
    assert "PASSED apifuzz::GET /b" in run.stdout
    assert "\x1b" not in run.stdout


def test_a_restart_behind_a_gateway_fails_no_other_operation(tmp_path):
    run, findings = run_against("restarts behind a gateway", tmp_path, cases=8)
    assert {finding["operation"] for finding in findings} == {"GET /a"}
    assert "PASSED apifuzz::GET /b" in run.stdout


@pytest.mark.parametrize("kind", ["dies", "dies behind a forwarded port", "dies behind a gateway"])
def test_the_request_that_kills_the_server_is_the_finding(kind, tmp_path):
    run, findings = run_against(kind, tmp_path)
    oracle = "server-error" if "gateway" in kind else "no-response"
    assert [(finding["operation"], finding["oracle"]) for finding in findings] == [("GET /a", oracle)]
    (stored,) = tmp_path.glob(".apifuzz/bugs/*.replay.yaml")
    killer = re.search(r"GET /a\?n=(\d+)", stored.read_text())
    assert int(killer[1]) > 1000
    assert f"the server went away after {killer[0]}" in run.stdout
    assert run.returncode != 0
