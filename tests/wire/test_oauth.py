import itertools
import time
from contextlib import nullcontext
from urllib.parse import parse_qsl

import pytest
from flask import Flask, request

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import Step
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.spec.reader import load_api
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.channel import Channel
from pytest_apifuzz.wire.credentials import Grant
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.oauth import OAuth
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.transport import Transport
from tests.harness import api_of
from tests.runners import runner_on
from tests.servers import serve

ANN = "ann:pass:w0rd"
PATHS = {
    "/me": {"get": {"security": [{"login": ["read"]}, {"login": ["admin"]}]}, "put": {}},
    "/admin": {"get": {"security": [{"login": ["admin"]}]}},
}


def document(url="token", flow="password", **more):
    schemes = {"login": {"type": "oauth2", "flows": {flow: {"tokenUrl": url}}}}
    return api_of(
        {"paths": PATHS, "security": [{"login": ["write"]}], "components": {"securitySchemes": schemes}} | more
    )


@pytest.fixture
def app():
    app, numbers = Flask(__name__), itertools.count()
    app.logins, app.tokens, app.reads_basic = [], {}, True

    @app.post("/token")
    def token():
        form, basic = request.form.to_dict(), app.reads_basic and request.authorization
        app.logins.append(form | ({"basic": f"{basic.username}:{basic.password}"} if basic else {}))
        if form["grant_type"] == "client_credentials" and not (basic or "client_secret" in form):
            return {"error": "invalid_client"}, 401
        if form.get("password", "pass:w0rd") != "pass:w0rd":
            return {"error": "invalid_grant", "error_description": f"not {form['password']}"}, 400
        app.tokens[key := f"token-{next(numbers)}"] = form.get("username", "the client")
        return {"access_token": key, "expires_in": 600}, {"Set-Cookie": f"sid=of-{key}"}

    @app.get("/me")
    def me():
        user = app.tokens.get(request.authorization and request.authorization.token)
        return {"user": user, "sid": request.cookies.get("sid")}, 200 if user else 401

    return app


def me(runner, identity="user"):
    return runner.send(Step("GET", "/me", identity=identity)).response.json


def test_two_users_log_in_with_the_scopes_that_the_operations_need(app):
    options = {"oauth_user": ANN, "other_oauth_user": "bob:pass:w0rd", "oauth_client": "shop:s3cret-1"}
    with runner_on(app, api=document(), exclude="/admin", **options) as runner:
        seen = [tuple(me(runner, identity).values()) for identity in ("user", "other", "anonymous", "wrong")]
        assert runner.redactor.text("pass:w0rd s3cret-1 token-1") == "[redacted] [redacted] [redacted]"
        assert "s3cret" not in repr(runner.settings)
    assert seen[:3] == [("of-token-0", "ann"), ("of-token-1", "bob"), (None, None)]
    assert seen[3][1] is None
    fields = {"username": "ann", "password": "pass:w0rd", "scope": "read write", "basic": "shop:s3cret-1"}
    assert app.logins[0] == {"grant_type": "password", **fields}


@pytest.mark.parametrize("reads_basic", [True, False])
def test_a_client_logs_in_by_a_swagger_document(app, reads_basic):
    app.reads_basic = reads_basic
    text = b"""{swagger: "2.0", host: shop.invalid, paths: {}, securityDefinitions:
        {login: {type: oauth2, flow: application, tokenUrl: "http://shop.invalid/token"}}}"""
    with runner_on(app, api=load_api("http://localhost/", lambda _: text), oauth_client="shop:s3cret-1") as runner:
        app.tokens.clear()
        assert (me(runner)["user"], bool(runner.credentials["other"])) == ("the client", False)
    assert len(app.logins) == (2 if reads_basic else 3)


def test_a_token_is_renewed_when_it_expires(app, monkeypatch):
    with runner_on(app, api=document(), oauth_user=ANN, oauth_scope="") as runner:
        later = time.monotonic() + 600
        monkeypatch.setattr(time, "monotonic", lambda: later)
        assert me(runner)["sid"] == "of-token-1"
    assert "scope" not in app.logins[0]


@pytest.mark.timeout(20)
def test_lanes_that_meet_a_401_together_log_in_once(app):
    users = []
    with serve(app) as url, runner_on(url, api=document(), oauth_user=ANN) as runner:
        app.tokens.clear()
        tasks = [lambda: None] + [lambda: users.append(me(runner)["user"])] * 3
        lanes.run(tasks, lambda: 2, in_order=True)
    assert (users, len(app.logins)) == (["ann"] * 3, 2)


def test_a_token_url_that_the_user_names_may_be_on_another_server(app):
    with serve(app) as url, runner_on(app, oauth_user=ANN, oauth_token_url=f"{url}/token") as runner:
        assert me(runner) == {"user": "ann", "sid": None}


class Fake(Channel):
    name = "fake"

    def __init__(self, response):
        self.response, self.sent = response, []

    def exchange(self, outgoing):
        self.sent.append(outgoing)
        return self.response


@pytest.fixture
def fake(monkeypatch):
    """Whatever the code under test decides, nothing can reach a socket."""
    channel = Fake(Response(200, body=b'{"access_token": "token-0"}'))
    monkeypatch.setattr("pytest_apifuzz.wire.oauth.open_transport", lambda url, _: Transport(url, channel))
    return channel


def login_on(channel, api, user=ANN):
    oauth = OAuth(load_settings({"oauth_user": user}), Redactor())
    return oauth.login(api, lambda: nullcontext(Transport("http://target.invalid/v1", channel)))


@pytest.mark.parametrize(
    "url",
    [
        *("https://real.invalid/token", "//real.invalid/token", "https://target.invalid/token"),
        *("http://target.invalid:81/token", "http://target.invalid@real.invalid/", "ftp://target.invalid/", "http://["),
        "https://shop.invalid/v2.real.invalid/token",
    ],
)
def test_credentials_never_go_to_another_origin_on_the_documents_word(fake, url):
    with pytest.raises(UsageError, match="Set oauth-token-url"):
        login_on(fake, document(url, servers=[{"url": "https://shop.invalid/v2"}]))("user", Grant())
    assert fake.sent == []


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("token", "/v1/token"),
        ("/sso/token", "/sso/token"),
        ("/listed", "/v1/listed"),
        ("https://shop.invalid/v2/token", "/v1/token"),
        ("HTTP://target.invalid:80/token?a=1", "/token?a=1"),
    ],
)
def test_where_on_the_target_a_token_url_leads(fake, url, path):
    api = document(url, servers=[{"url": "https://shop.invalid/v2"}], paths={"/listed": {"post": {}}})
    login_on(fake, api)("user", Grant())
    (sent,) = fake.sent
    assert (sent.origin, sent.target) == ("http://target.invalid", path)
    assert dict(parse_qsl(sent.body.decode()))["username"] == "ann"


@pytest.mark.parametrize(
    ("response", "message", "tries"),
    [
        (Response(400, body=b'{"error": "invalid_grant", "message": "not pw"}'), "400: invalid_grant$", 1),
        (Response(400, body=b'{"error": "invalid_scope"}'), "asked for 'admin read write'; oauth-scope", 1),
        (Response(307, (("Location", "https://real.invalid/"),)), "the answer was 307", 2),
        (Response(200, body=b'{"access_token": "a\\nb"}'), "no access_token", 2),
        (Response(0, failure="unreachable", note="nobody is there"), "nobody is there", 2),
    ],
)
def test_a_failed_login_says_why_and_a_refused_one_is_not_repeated(fake, response, message, tries):
    fake.response, login = response, login_on(fake, document(), "ann:pw")
    for _ in range(2):
        with pytest.raises(UsageError, match=f"login with oauth-user at http://target.invalid/v1/token.*{message}"):
            login("user", Grant())
    assert len(fake.sent) == tries


@pytest.mark.parametrize(("api", "message"), [(None, "give the document"), (document(flow="implicit"), "has none")])
def test_without_a_flow_the_error_names_the_setting(fake, api, message):
    with pytest.raises(UsageError, match=f"{message}.*oauth-token-url"):
        login_on(fake, api)("user", Grant())


@pytest.mark.parametrize("given", [{"oauth_user": "s3cret-1"}, {"oauth_token_url": "http://a:s3cret-1@localhost/"}])
def test_a_bad_setting_is_refused_without_being_quoted(given):
    with pytest.raises(UsageError, match="write") as raised:
        load_settings(given)
    assert "s3cret" not in str(raised.value)
