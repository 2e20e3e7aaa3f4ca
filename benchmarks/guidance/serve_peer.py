"""Lets Schemathesis, in a process of its own, test the app in this one. It gets the same user and operations."""

import base64
import json
import os
import subprocess
import tomllib
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.targets import open_transport
from pytest_apifuzz.wire.transport import split_origin


def test_with_schemathesis(apifuzz_target):
    settings = load_settings(tomllib.loads(Path("pyproject.toml").read_text())["tool"]["apifuzz"])
    transport = open_transport(apifuzz_target, settings, load_api(settings.spec))
    transport.send(Request("GET", transport.base, "/"))  # A success shows where the app is mounted.
    origin, path = split_origin(transport.base)

    class Handler(BaseHTTPRequestHandler):
        def __getattr__(self, name):
            return self.forward if name.startswith("do_") else super().__getattribute__(name)

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            headers = tuple((name, value) for name, value in self.headers.items() if name.lower() != "host")
            try:
                answer = transport.send(Request(self.command, origin, self.path, headers, body))
            except Unsendable:
                answer = Response(400)
            self.send_response_only(answer.status or 504)
            for name, value in answer.headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

    headers = [*settings.header]
    if settings.basic_auth:
        headers.append(f"Authorization: Basic {base64.b64encode(settings.basic_auth.encode()).decode()}")
    program, *options = json.loads(os.environ["PEER"])
    options += [f"--exclude-path-regex={'|'.join(settings.exclude)}", *(f"--header={line}" for line in headers)]
    with closing(transport), HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.timeout, url = 0.1, f"http://127.0.0.1:{server.server_port}{path}"
        peer = subprocess.Popen([program, "run", settings.spec, f"--url={url}", "--continue-on-failure", *options])
        while peer.poll() is None:
            server.handle_request()
    assert peer.returncode in (0, 1)
