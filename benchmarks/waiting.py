"""Measures against servers that make us wait: one that is slow, and one that finishes its jobs in the background."""

import itertools
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import abort, request

from benchmarks import service
from benchmarks.tools import Counted, measure, pytest
from tests.servers import serve

JOB_SECONDS = 1
SLEEP_METER = """
import atexit, time
slept, sleep = [], time.sleep
time.sleep = lambda seconds: slept.append(seconds) or sleep(seconds)
atexit.register(lambda: open("slept", "w").write(str(sum(slept))))
"""


def fuzz(app, document, latency, *options):
    """Requests, seconds, seconds asleep, and findings."""
    app = Counted(app)
    with TemporaryDirectory() as folder, serve(app, latency=latency) as url:
        Path(folder, "openapi.json").write_text(json.dumps(document))
        Path(folder, "conftest.py").write_text(SLEEP_METER)
        target = [
            "--apifuzz-spec=openapi.json",
            f"--apifuzz-url={url}",
            f"--apifuzz-header=Authorization:{service.TOKEN}",
        ]
        started = time.monotonic()
        measure(pytest(*target, *options), folder)
        seconds, report = time.monotonic() - started, json.loads(Path(folder, ".apifuzz/report.json").read_text())
        return app.requests, seconds, float(Path(folder, "slept").read_text()), len(report["findings"])


def with_jobs():
    """The benchmark service and its document, with exports that exist a second after they were accepted."""
    app, document, ids, ready = service.create_app(), service.document(), itertools.count(1), {}
    new = service.record("name", name=service.TEXT, rows=service.COUNT)
    valid = service.jsonschema_rs.validator_for(new).is_valid

    @app.post("/exports", provide_automatic_options=False)
    def start():
        try:
            body = json.loads(request.get_data().decode()) if request.is_json else abort(415)
        except (ValueError, RecursionError):
            abort(400)
        if not valid(body):
            abort(422)
        key = str(next(ids))
        ready[key] = time.monotonic() + JOB_SECONDS, body | {"id": int(key)}
        return "", 202, {"Location": f"/exports/{key}"}

    @app.route("/exports/<key>", methods=["GET", "DELETE"], provide_automatic_options=False)
    def export(key):
        if key not in ready or ready[key][0] > time.monotonic():
            abort(404)
        return ready.pop(key)[1] if request.method == "DELETE" else ready[key][1]

    def answers(status):
        return {"responses": {status: {"description": "Done"}, "4XX": {"description": "Refused"}}}

    body = {"required": True, "content": {"application/json": {"schema": new}}}
    key = {"name": "exportId", "in": "path", "required": True, "schema": service.ID}
    document["paths"]["/exports"] = {"post": answers("202") | {"requestBody": body}}
    document["paths"]["/exports/{exportId}"] = {"parameters": [key], "get": answers("200"), "delete": answers("200")}
    return app, document
