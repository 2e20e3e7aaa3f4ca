"""A server that issues secrets in several ways, with every output switched on."""

import json
import random
import string

import flask

from tests.described import requiring
from tests.servers import serve

TEXT = {"type": "string"}


def operation(status=200, *, key=None, takes=None, **gives):
    def content(properties):
        return {"required": True, "content": {"application/json": {"schema": requiring(**properties)}}}

    return {
        "parameters": [{"name": key, "in": "path", "required": True, "schema": TEXT}] if key else [],
        "responses": {str(status): content(gives) if gives else {}, "4XX": {}},
        **({"requestBody": content(takes)} if takes else {}),
    }


PATHS = {
    "/clients": {"post": operation(201, client_secret=TEXT, login={"format": "password"}, key={"type": "integer"})},
    "/check": {"post": operation(takes={"client_secret": TEXT})},
    "/shares": {"post": operation(201)},
    "/shares/{token}": {"get": operation(key="token")},
}


def issuer(issued):
    app, source = flask.Flask(__name__), random.Random(1)

    def issue():
        issued.append("".join(source.choices(string.ascii_letters + string.digits, k=32)))
        return issued[-1]

    def crash_if_known(secret):
        return ({"error": f"cannot use {secret}"}, 500) if secret in issued else ({}, 404)

    @app.post("/clients")
    def create_client():
        client = {"client_secret": issue(), "login": issue(), "key": "color", "session_name": "Morning yoga"}
        return client, 201, {"X-Auth-Token": issue(), "Set-Cookie": f"sid={issue()}"}

    @app.post("/check")
    def check():
        body = flask.request.get_json(silent=True)
        return crash_if_known(isinstance(body, dict) and body.get("client_secret"))

    app.post("/shares")(lambda: ("", 201, {"Location": f"/shares/{issue()}"}))
    app.get("/shares/<secret>")(crash_if_known)
    return app


def test_no_output_holds_an_issued_secret_and_each_still_replays(project):
    issued = []
    project.write("openapi.json", json.dumps({"openapi": "3.1.0", "paths": PATHS}))
    with serve(issuer(issued)) as url:
        common = [f"--apifuzz-url={url}", "--apifuzz-log-level=debug"]
        outputs = ["--apifuzz-write=restler,trace,har,html,restassured,okhttp", "--junitxml=.apifuzz/junit.xml"]
        run = project.run(
            "--apifuzz-spec=openapi.json", "--apifuzz-phases=reach", "--apifuzz-seed=1", *common, *outputs
        )
        stored = [path.read_text() for path in project.path.glob(".apifuzz/**/*.*") if path.is_file()]
        assert len(stored) > 15
        assert not [secret for secret in issued if secret in "".join([*stored, *run.outlines])]
        found = {(finding["operation"], finding["oracle"]) for finding in project.report()["findings"]}
        assert found >= {("POST /check", "server-error"), ("GET /shares/{token}", "server-error")}
        assert all(text in project.bugs()[-1].read_text() for text in ("key: color", "session_name: Morning yoga"))

        issued.clear()  # as on a fresh server, so that only a new secret brings a bug back
        files = ["bugs", "bug_buckets", "trace_data.ndjson", "requests.har"]
        replayed = project.run(*common, "--apifuzz-out=again", *(f"--apifuzz-replay=.apifuzz/{name}" for name in files))
    replayed.assert_outcomes(failed=2 * len(project.bugs()) + 2)
    assert "inconclusive" not in replayed.stdout.str()
