import itertools

import pytest
from flask import Flask, request

from pytest_apifuzz.scenario.model import RawBody, Step
from tests.runners import runner_on
from tests.servers import serve


@pytest.fixture
def app():
    """Each session serves one request for /me. A login ends the session that it arrives with."""
    app, sessions, numbers = Flask(__name__), {"ann-0": "ann", "bob-0": "bob"}, itertools.count(1)

    def start(user):
        sessions[key := f"{user}-{next(numbers)}"] = user
        answer = {"user": user, "csrf": request.headers.get("X-CSRFToken"), "cookies": sorted(request.cookies)}
        return answer, {"Set-Cookie": [f"{name}={key}; Path=/" for name in ("sid", "csrftoken", "theme")]}

    @app.get("/me")
    def me():
        user = sessions.pop(request.cookies.get("sid"), None)
        return start(user) if user else ({}, 401, start("guest")[1])

    @app.post("/<any(login, sessions):_>")
    def log_in(_):
        sessions.pop(request.cookies.get("sid"), None)
        return start("eve")

    app.post("/<any(users, join):_>", endpoint="sign_up")(lambda _: start("eve"))
    app.post("/logout", endpoint="logout")(lambda: ({}, {"Set-Cookie": "sid=gone; Max-Age=0"}))
    app.post("/leave", endpoint="leave")(lambda: ({}, {"Set-Cookie": "sid=gone; Max-Age=0"}))
    app.post("/locked", endpoint="locked")(lambda: ({}, 401, start("guest")[1]))
    return app


def me(runner, identity="user"):
    return runner.send(Step("GET", "/me", identity=identity)).response.json


def test_each_user_keeps_a_renewed_session_and_its_csrf_cookie_on_a_live_server(app):
    with serve(app) as url, runner_on(url, header="Cookie: sid=ann-0", other_header="Cookie: sid=bob-0") as runner:
        answers = [me(runner, identity) for identity in ("user", "other", "user", "other")]
        assert [(one["user"], one["csrf"]) for one in answers[2:]] == [("ann", "ann-1"), ("bob", "bob-2")]
        assert answers[-1]["cookies"] == ["csrftoken", "sid"]
        assert [me(runner, identity) for identity in ("anonymous", "wrong") * 2] == [{}] * 4


@pytest.mark.parametrize(
    ("path", "body"),
    [("/login", ""), ("/sessions", "password=x"), ("/users", ""), ("/join", "password=x")]
    + [(path, "") for path in ("/logout", "/leave", "/locked")],
)
def test_no_answer_swaps_or_ends_the_users_identity(app, path, body):
    with runner_on(app, header="Cookie: sid=ann-0") as runner:
        me(runner)
        runner.send(Step("POST", path, body=RawBody(body)))
        assert me(runner).get("user") == "ann"


@pytest.mark.parametrize("identity", ["user", "other", "anonymous"])
def test_whoever_has_no_credentials_gets_no_session(app, identity):
    with runner_on(app) as runner:
        runner.send(Step("POST", "/login", identity=identity))
        assert me(runner, identity) == {}
