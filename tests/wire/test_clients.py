"""The suite's own client as the target."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import flask
import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from pytest_apifuzz.scenario.model import Step
from tests.runners import mirror, runner_on
from tests.servers import serve, serve_sockets

pytestmark = pytest.mark.filterwarnings("ignore:Using `httpx` with")


def get(runner, path="/", identity="user"):
    return runner.send(Step("GET", path, identity=identity)).response


def starlette_app(started):
    @asynccontextmanager
    async def lifespan(app):
        started.append(asyncio.get_running_loop())
        yield {"shop": "open"}

    async def ticks():
        while True:
            yield b"tick"
            await asyncio.sleep(0.01)

    async def endpoint(request):
        if request.url.path == "/crash":
            raise KeyError("price")
        if request.url.path == "/events":
            return StreamingResponse(ticks(), media_type="text/event-stream")
        on_its_loop = started == [asyncio.get_running_loop()]
        return JSONResponse(
            {"headers": dict(request.headers), "state": request.scope.get("state"), "loop": on_its_loop}
        )

    return Starlette(routes=[Route("/{path:path}", endpoint)], lifespan=lifespan)


def starlette_client(app, **options):
    from starlette.testclient import TestClient

    return TestClient(app, **options)


def async_client(app, **options):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test", **options)


def test_an_entered_test_client_keeps_its_lifespan_and_loop():
    started = []
    with starlette_client(starlette_app(started)) as client, runner_on(client) as runner:
        answer = get(runner).json
    assert (answer["state"], answer["loop"], len(started)) == ({"shop": "open"}, True, 1)


@pytest.mark.parametrize("make", [starlette_client, async_client])
@pytest.mark.parametrize("auth", [None, ("ann", "pw")])
def test_an_httpx_clients_session_is_the_user(make, auth):
    started = []
    client = make(
        starlette_app(started), headers={"X-Api-Key": "k-123456", "X-Tenant": "7"}, cookies={"sid": "s-123456"}
    )
    client.auth = auth
    with runner_on(client) as runner:
        user, anonymous = (get(runner, identity=name).json["headers"] for name in ("user", "anonymous"))
        assert get(runner, "/crash").crash.site == "KeyError in endpoint"
        assert runner.redactor.holds_secret("YW5uOnB3") == bool(auth)
        assert runner.redactor.text("k-123456 s-123456") == "[redacted] [redacted]"
    assert (user["x-api-key"], user["cookie"], "authorization" in user) == ("k-123456", "sid=s-123456", bool(auth))
    assert anonymous.keys() & {"x-api-key", "cookie", "authorization", "x-tenant"} == {"x-tenant"}
    assert (started, dict(client.cookies)) == ([], {"sid": "s-123456"})


@pytest.mark.parametrize("make", [starlette_client, async_client])
def test_a_stream_does_not_hang_an_in_process_client(make):
    with runner_on(make(starlette_app([]))) as runner:
        assert get(runner, "/events").truncated


@pytest.mark.parametrize("kind", [httpx.Client, httpx.AsyncClient])
def test_an_httpx_client_of_a_live_server(kind):
    with serve(mirror) as url, runner_on(kind(base_url=f"{url}/api", trust_env=False, verify=False)) as runner:
        assert get(runner, "/a%2Fb?c=%20").json["target"] == "/api/a%2Fb?c=%20"
        assert not runner.transport.in_process
    for handle, failure in ((lambda peer: peer.recv(999), "closed"), (lambda peer: peer.makefile().read(), "timeout")):
        with serve_sockets(handle) as port:
            client = kind(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False)
            with runner_on(client, timeout=0.3) as runner:
                assert get(runner).failure == failure


def test_callables_log_in_through_flasks_client():
    app = flask.Flask(__name__)
    app.secret_key = "key"
    app.add_url_rule("/login/<name>", "login", lambda name: flask.session.update(name=name) or "")
    app.add_url_rule("/logout", "logout", lambda: flask.session.clear() or "")
    app.add_url_rule("/", "me", lambda: flask.session.get("name") or ("", 401))
    client = app.test_client()

    def login(name):
        return lambda: client.get(f"/login/{name}").close()

    with runner_on(client, user=login("ann"), other=login("bob")) as runner:
        assert [get(runner, identity=name).text for name in ("user", "other", "anonymous")] == ["ann", "bob", ""]
        get(runner, "/login/eve")
        assert get(runner).text == "eve"
        get(runner, "/logout")
        assert get(runner).text == "ann"


def test_django(pytester):
    """In its own process, because Django's settings are global."""
    script = pytester.makepyfile(
        """
        import asyncio, time
        import django
        from asgiref.sync import sync_to_async
        from django.conf import settings

        settings.configure(
            ROOT_URLCONF=__name__, SECRET_KEY="key", ALLOWED_HOSTS=["testserver"],
            MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite"}},
        )
        django.setup()

        from django.core.wsgi import get_wsgi_application
        from django.db import connection, transaction
        from django.http import HttpResponse
        from django.middleware.csrf import get_token
        from django.test import AsyncClient, Client
        from django.urls import path
        from pytest_apifuzz.scenario.model import RawBody, Step
        from tests.runners import runner_on

        def crash(request):
            return {}["price"]

        urlpatterns = [path("", lambda request: HttpResponse(get_token(request))), path("crash", crash)]
        client = Client(enforce_csrf_checks=True)
        client.get("/")
        with runner_on(client) as runner:
            steps = [Step("POST", "/", identity=name) for name in ("user", "user", "anonymous")]
            print([runner.send(step).response.status for step in steps])
        for target in (client, AsyncClient(), get_wsgi_application()):
            with transaction.atomic(), runner_on(target) as runner:
                print(runner.send(Step("GET", "/crash")).response.crash.site, connection.closed_in_transaction)

        async def echo(request):
            in_transaction = await sync_to_async(lambda: connection.in_atomic_block)()
            seen = [request.scope["path"], request.body.decode(), request.headers.get("X-Api-Key"), request.COOKIES]
            return HttpResponse(str([*seen, in_transaction]))

        async def hang(request):
            await asyncio.sleep(60)

        urlpatterns += [path("echo", echo), path("hang", hang), path("block", lambda request: time.sleep(60))]
        urlpatterns += [path("query", lambda request: HttpResponse(request.GET.urlencode()))]
        with runner_on(Client(QUERY_STRING="key=k-123456")) as runner:
            steps = [Step("GET", "/query?a=1", identity=name) for name in ("user", "anonymous")]
            print(*(runner.send(step).response.text for step in steps))
        client = AsyncClient(headers={"X-Api-Key": "k-123456"})
        client.cookies["sid"] = "s-123456"
        with transaction.atomic(), runner_on(client) as runner:
            print(*(runner.send(Step("GET", slow), timeout=0.2).response.failure for slow in ("/hang", "/block")))
            for name in ("user", "anonymous"):
                print(runner.send(Step("POST", "/echo", body=RawBody(b"hello"), identity=name)).response.text)
            print(runner.obstacle(2, "user"))
        with runner_on(Client()) as runner:
            with transaction.atomic():
                print(runner.obstacle(2, "user"))
            print(runner.send(Step("GET", "/", copies=2)).statuses)
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        result = pytester.runpython(script)
    assert result.outlines == [
        "[200, 200, 403]",
        *["KeyError in crash False"] * 3,
        "a=1&key=k-123456 a=1",
        "timeout timeout",
        "['/echo', 'hello', 'k-123456', {'sid': 's-123456'}, True]",
        "['/echo', 'hello', None, {}, True]",
        "the suite's client sends one request at a time",
        "the test holds a Django transaction, which other threads cannot see",
        "(200, 200)",
    ]


SUITE = """
import asyncio, contextlib, contextvars, httpx, pytest, pytest_asyncio
from pytest_apifuzz.scenario.model import Step
from pytest_apifuzz.wire.loops import blocking
from tests.runners import runner_on

loops, session = [], contextvars.ContextVar("session")

@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"

async def app(scope, receive, send):
    loops.append(asyncio.get_running_loop())
    await send(dict(type="http.response.start", status=session.get()))
    await send(dict(type="http.response.body"))

async def log_in():
    loops.append(asyncio.get_running_loop())

@contextlib.asynccontextmanager
async def isolate():
    task, token = asyncio.current_task(), session.set(204)
    yield
    session.reset(token)
    assert task is asyncio.current_task()
    loops.append(asyncio.get_running_loop())

@{fixture}
async def client({needs}):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
        yield client, asyncio.get_running_loop()

@pytest.mark.parametrize("round", [1, 2])
def test_on_the_fixtures_loop(client, round):
    loops.clear()
    with runner_on(client[0], user=log_in) as runner, blocking(isolate()):
        assert runner.send(Step("GET", "/")).response.status == 204
    assert loops == [client[1]] * 3
    asyncio.run(asyncio.sleep(0))
"""


@pytest.mark.parametrize(
    ("fixture", "needs"),
    [
        ("pytest_asyncio.fixture", ""),
        ("pytest_asyncio.fixture(scope='session', loop_scope='session')", ""),
        ("pytest.fixture", "anyio_backend"),
        ("pytest.fixture(scope='session')", "anyio_backend"),
    ],
)
def test_everything_runs_on_the_loop_of_the_suites_fixtures(pytester, fixture, needs):
    if "loop_scope" in fixture:
        pytest.importorskip("pytest_asyncio", minversion="0.24")  # which pytest 8.0 cannot have
    pytester.makepyfile(SUITE.format(fixture=fixture, needs=needs))
    pytester.runpytest("-p", "no:cacheprovider", "-o", "asyncio_default_fixture_loop_scope=function").assert_outcomes(
        passed=2
    )
