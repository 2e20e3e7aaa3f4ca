"""WSGI and ASGI apps in process."""

import asyncio
import itertools
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext

import flask
import httpx
import pytest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import JsonBody, Step
from tests.runners import runner_on


def look_up_price():
    return {}["price"]


def flask_app(view, **config):
    app = flask.Flask(__name__)
    app.config.update(config)
    app.add_url_rule("/", "view", lambda: view())
    return app


def starlette_app(view, **options):
    async def endpoint(request):
        return view()

    return Starlette(routes=[Route("/", endpoint)], **options)


def get(app, **options):
    with runner_on(app, **options) as runner:
        return runner.send(Step("GET", "/")).response


@pytest.mark.parametrize(
    "app",
    [
        lambda environ, start_response: look_up_price(),
        flask.Request.application(lambda request: look_up_price()),
        flask_app(look_up_price),
        flask_app(look_up_price, TESTING=True),
        starlette_app(look_up_price),
    ],
    ids=["wsgi", "decorated", "flask swallows", "flask raises", "starlette"],
)
def test_a_crash_is_a_500_with_the_apps_own_frames(app):
    response = get(app)
    assert (response.status, response.crash.site) == (500, "KeyError in look_up_price")
    assert response.crash.traceback.endswith("""in look_up_price\n    return {}["price"]\nKeyError: 'price'""")
    assert all(__file__ in line for line in response.crash.traceback.splitlines() if "File" in line)


def test_a_wsgi_app_runs_on_the_tests_thread():
    assert get(flask_app(lambda: [threading.get_ident()])).json == [threading.get_ident()]


def test_an_asgi_app_gets_the_request():
    async def endpoint(request):
        return JSONResponse(
            [request.path_params["name"], request.query_params["q"], request.headers["x"], await request.json()]
        )

    step = Step("POST", "/%C3%A9?q=a%20b", (("X", "1"), ("x", "2")), JsonBody({"a": 1}))
    with runner_on(Starlette(routes=[Route("/{name}", endpoint, methods=["POST"])])) as runner:
        assert runner.send(step).response.json == ["é", "a b", "1, 2", {"a": 1}]


def test_lifespan_runs_once_around_all_requests_on_their_loop():
    events = []

    @asynccontextmanager
    async def lifespan(app):
        events.append("up")
        yield {"loop": asyncio.get_running_loop()}
        events.append("down")

    async def endpoint(request):
        events.append(request.state.loop is asyncio.get_running_loop())
        return JSONResponse({})

    with runner_on(Starlette(routes=[Route("/", endpoint)], lifespan=lifespan)) as runner:
        runner.send(Step("GET", "/"))
        runner.send(Step("GET", "/"))
    assert events == ["up", True, True, "down"]


def test_an_app_without_lifespan_works():
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    assert get(app).status == 204


def test_a_failed_startup_shows_its_cause():
    @asynccontextmanager
    async def lifespan(app):
        yield look_up_price()

    with pytest.raises(UsageError, match=r"(?s)startup failed.*KeyError: 'price'"):
        get(Starlette(lifespan=lifespan))


def test_a_background_task_that_fails_leaves_the_answer():
    response = get(starlette_app(lambda: JSONResponse({}, background=BackgroundTask(look_up_price))))
    assert (response.status, response.crash) == (200, None)


def test_a_crash_in_the_middle_of_a_body_is_a_crash():
    assert get(flask_app(lambda: (b"a" if first else look_up_price() for first in (True, False)))).status == 500


async def sleeps(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.sleep(60)


async def blocks_in_a_group(scope, receive, send):
    async def block():
        time.sleep(60)

    if scope["type"] == "http":
        async with asyncio.TaskGroup() as group:
            group.create_task(block())


@pytest.mark.parametrize(
    "app", [flask_app(lambda: time.sleep(60)), starlette_app(lambda: time.sleep(60)), sleeps, blocks_in_a_group]
)
def test_an_app_that_hangs_times_out(app):
    assert get(app, timeout=0.1).failure == "timeout"


def test_an_app_that_hangs_behind_a_clients_hooks_times_out():
    client = httpx.Client(transport=httpx.WSGITransport(flask_app(spin)), event_hooks={"request": [id]})
    assert get(client, timeout=0.01).failure == "timeout"


@contextmanager
def without_sigalrm():
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(signal, "SIGALRM")
        patch.delattr(signal, "setitimer")
        yield


def spin():
    while True:
        pass


@pytest.mark.parametrize("app", [flask_app(spin), flask_app(threading.Event().wait), blocks_in_a_group])
def test_a_hang_times_out_without_sigalrm(app):
    handler = signal.getsignal(signal.SIGINT)
    with without_sigalrm():
        assert get(app, timeout=0.01).failure == "timeout"
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    "app", [flask_app(spin), starlette_app(spin), flask_app(lambda: time.sleep(0.2) or {}), sleeps]
)
def test_a_hang_times_out_off_the_main_thread(app):
    def both():
        return get(app, timeout=0.01).failure, get(flask_app(lambda: [threading.get_ident()])).json

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(both).result() == ("timeout", [pool.submit(threading.get_ident).result()])


def test_a_test_clients_own_loop_is_given_up_on_off_the_main_thread():
    released = threading.Event()
    with TestClient(starlette_app(released.wait)) as client, ThreadPoolExecutor(1) as pool:
        assert pool.submit(get, client, timeout=0.01).result().failure == "timeout"
        released.set()


@pytest.mark.parametrize("platform", [nullcontext, without_sigalrm])
@pytest.mark.parametrize("make", [flask_app, starlette_app])
def test_ctrl_c_is_no_crash_but_an_exit_is(make, platform, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    assert get(make(sys.exit)).status == 500
    with platform(), pytest.raises(KeyboardInterrupt):
        get(make(lambda: signal.raise_signal(signal.SIGINT)))


def test_another_plugins_timer_is_kept():
    before = signal.setitimer(signal.ITIMER_REAL, 1000)
    get(flask_app(dict))
    assert signal.setitimer(signal.ITIMER_REAL, *before)[0] > 900


async def events():
    while True:
        yield b"data: 1\n\n" * 10000


@pytest.mark.parametrize(
    "app",
    [
        flask_app(lambda: flask.Response(itertools.repeat(b"data: 1\n\n" * 10000), mimetype="text/event-stream")),
        starlette_app(lambda: StreamingResponse(events(), media_type="text/event-stream")),
    ],
)
def test_an_endless_stream_is_cut_short(app):
    response = get(app)
    assert (response.status, response.truncated, response.body[:9]) == (200, True, b"data: 1\n\n")
