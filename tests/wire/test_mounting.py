"""An in-process app below a base path."""

import fastapi
import flask
import httpx
import pytest
from fastapi.responses import HTMLResponse

from pytest_apifuzz.scenario.model import Step
from pytest_apifuzz.spec.model import Api
from tests.runners import runner_on

pytestmark = pytest.mark.filterwarnings("ignore:Using `httpx` with", "ignore:The `root_path` parameter")
API = Api("", "", "https://shop.example/api/v1", (), frozenset())


def flask_app(prefix="", **config):
    app = flask.Flask(__name__)
    app.config.update(config)

    @app.route(f"{prefix}/items/<int:key>", methods=["GET", "POST"])
    def item(key):
        seen = {"root": flask.request.script_root, "self": flask.url_for("item", key=key)}
        return seen | {"from": flask.request.remote_addr}, 200 if key else 404

    return app


def fastapi_app(prefix="", front_end=False, **options):
    app = fastapi.FastAPI(**options)

    @app.api_route(prefix + "/items/{key}", methods=["GET", "POST"], include_in_schema=False)
    async def item(key: int, request: fastapi.Request, response: fastapi.Response):
        response.status_code = 200 if key else 404
        seen = {"root": request.scope["root_path"], "self": request.url_for("item", key=key).path}
        return seen | {"from": request.client.host}

    if front_end:
        app.get("/{rest:path}")(lambda rest: HTMLResponse("<p>Start"))
    return app


def starlette_client(app, **options):
    from starlette.testclient import TestClient

    return TestClient(app, **options)


def wsgi_client(app, **options):
    return httpx.Client(transport=httpx.WSGITransport(app, **options), base_url="http://test")


def asgi_client(app, **options):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, **options), base_url="http://test")


TARGETS = {
    "flask, whole routes": (lambda: flask_app("/api/v1"), ""),
    "flask": (flask_app, "/api/v1"),
    "flask, root": (lambda: flask_app(APPLICATION_ROOT="/api/v1/"), "/api/v1"),
    "flask, root and blueprint": (lambda: flask_app("/v1", APPLICATION_ROOT="/api"), "/api"),
    "flask, root in the routes too": (lambda: flask_app("/api/v1", APPLICATION_ROOT="/api/v1"), ""),
    "flask's client": (lambda: flask_app(APPLICATION_ROOT="/api/v1").test_client(), "/api/v1"),
    "httpx, script name": (lambda: wsgi_client(flask_app(), script_name="/api/v1"), "/api/v1"),
    "httpx, part of it": (lambda: wsgi_client(flask_app(), script_name="/api"), "/api/v1"),
    "fastapi, whole routes": (lambda: fastapi_app("/api/v1"), ""),
    "fastapi": (fastapi_app, "/api/v1"),
    "fastapi, router": (lambda: fastapi_app("/v1"), "/api"),
    "fastapi, root path": (lambda: fastapi_app(root_path="/api/v1"), "/api/v1"),
    "fastapi, front end": (lambda: fastapi_app(front_end=True), "/api/v1"),
    "starlette's client": (lambda: starlette_client(fastapi_app()), "/api/v1"),
    "httpx, root path": (lambda: asgi_client(fastapi_app(), root_path="/api/v1"), "/api/v1"),
}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("name", TARGETS)
def test_the_app_finds_its_route_and_links_to_it(name, method):
    make, root = TARGETS[name]
    with runner_on(make(), api=API) as runner:
        for _ in range(2):
            seen = runner.send(Step(method, "/items/1")).response.json
            assert (seen["root"], seen["self"]) == (root, "/api/v1/items/1")


@pytest.mark.parametrize("make", [flask_app, fastapi_app])
def test_a_first_404_is_the_routes_own(make):
    with runner_on(make(), api=API) as runner:
        response = runner.send(Step("GET", "/items/0")).response
    assert (response.status, response.json["root"]) == (404, "/api/v1")


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_404_does_not_lead_to_a_route_outside_the_base_path(method):
    app, strays = flask_app("/api/v1"), []
    app.add_url_rule("/items/0", "old", lambda: strays.append(1) or {}, methods=["GET", "POST"])
    with runner_on(app, api=API) as runner:
        assert [runner.send(Step(method, f"/items/{key}")).response.status for key in (0, 1, 0)] == [404, 200, 404]
    assert not strays


def test_fastapis_server_is_believed_before_a_route_that_matches_anything():
    app = fastapi_app(servers=[{"url": "https://shop.example/api/v1"}])
    app.get("/{rest:path}")(lambda rest: {"root": "none"})
    with runner_on(app, api=API) as runner:
        assert runner.send(Step("GET", "/items/1")).response.json["root"] == "/api/v1"


def test_once_the_way_is_known_each_request_is_sent_once():
    app, paths = flask_app(), []
    app.before_request(lambda: paths.append(flask.request.path))
    with runner_on(app, api=API) as runner:
        runner.send(Step("GET", "/items/1"))
        paths.clear()
        assert runner.send(Step("POST", "/nothing")).response.status == 404
    assert paths == ["/nothing"]


def test_an_app_that_expects_a_proxy_to_cut_the_base_path_off():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 204 if scope["path"] == "/items" else 404})
        await send({"type": "http.response.body"})

    with runner_on(app, api=API) as runner:
        assert runner.send(Step("POST", "/items")).response.status == 204


@pytest.mark.parametrize(
    ("served_at", "asked_for"),
    [("/doc.json", "/doc.json"), ("/doc.json", "/api/v1/doc.json"), ("/api/v1/d", "/api/v1/d")],
)
def test_where_the_document_is_served_does_not_matter(served_at, asked_for):
    with runner_on(fastapi_app(openapi_url=served_at)) as runner:
        assert b"openapi" in runner.transport.fetch(runner.transport.locate(asked_for))
        runner.transport.rebase(API)
        assert runner.send(Step("GET", "/items/1")).response.ok


@pytest.mark.parametrize(
    "make",
    [
        lambda: wsgi_client(flask_app(), script_name="/shop", remote_addr="10.1.2.3"),
        lambda: asgi_client(fastapi_app(), root_path="/shop", client=("10.1.2.3", 9)),
        lambda: starlette_client(fastapi_app(), root_path="/shop", client=("10.1.2.3", 9)),
    ],
)
def test_a_client_keeps_its_root_and_its_address(make):
    with runner_on(make()) as runner:
        seen = runner.send(Step("GET", "/items/1")).response.json
    assert (seen["root"], seen["from"]) == ("/shop", "10.1.2.3")
