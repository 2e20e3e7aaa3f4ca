"""The names that we use although their libraries do not promise them. Each test says which code needs its name."""

import ast
import http.client
import inspect
from pathlib import Path

import flask
import httpx
import pytest

import pytest_apifuzz

GUARDED = {"_transport", "_cookies", "_credentials", "_read_and_discard_trailer"}
"""REST framework's `_credentials` is checked in wire/check_frameworks.py, where that library is installed."""
OF_NAMED_TUPLES = {"_replace", "_make", "_fields", "_asdict", "_field_defaults"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_other_private_name_of_a_library_is_used():
    ours, used = set(), set()
    for path in Path(pytest_apifuzz.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Name(id=name, ctx=ast.Store()):
                    ours.add(name)
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                    ours.add(name)
                case ast.Attribute(attr=name) | ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(name), *_]):
                    used.add(name)
                case ast.ImportFrom(module=str(module), names=names):
                    used.update(module.split("."), (alias.name for alias in names))
                case ast.Import(names=names):
                    used.update(part for alias in names for part in alias.name.split("."))
    unguarded = set(filter(is_private, used - ours - OF_NAMED_TUPLES - GUARDED))
    assert not unguarded, "use a public name instead, or guard this one with a test in this file"


def test_http_client_reads_trailers_in_a_method_of_their_own():
    assert "self._read_and_discard_trailer()" in inspect.getsource(http.client.HTTPResponse), (
        "wire/live.py overrides this method to keep a response's trailers"
    )


def test_an_httpx_client_tells_its_transport_and_that_tells_its_app():
    needs = "wire/httpx_clients.py reads this to call an app directly"
    wsgi, asgi = httpx.WSGITransport(print), httpx.ASGITransport(print)
    assert getattr(httpx.Client(transport=wsgi), "_transport", None) is wsgi, needs
    assert getattr(httpx.AsyncClient(transport=asgi), "_transport", None) is asgi, needs
    assert vars(wsgi).keys() >= {"app", "script_name", "remote_addr"}, needs
    assert vars(asgi).keys() >= {"app", "root_path", "client"}, needs


@pytest.mark.filterwarnings("ignore:Using `httpx` with")
def test_starlettes_client_tells_its_app_state_and_loop():
    from starlette.applications import Starlette
    from starlette.testclient import TestClient

    needs = "wire/httpx_clients.py reads this to call an app as its TestClient would"
    with TestClient(Starlette()) as client:
        assert vars(client).keys() >= {"_transport", "portal", "app_state"}, needs
        assert vars(client._transport).keys() >= {"app", "root_path", "client"}, needs


def test_werkzeugs_client_lists_its_cookies():
    client = flask.Flask(__name__).test_client()
    client.set_cookie("sid", "1")
    cookies = [(cookie.key, cookie.value) for cookie in getattr(client, "_cookies", {}).values()]
    assert cookies == [("sid", "1")], "wire/clients.py reads `_cookies` for the client's session"


def test_an_item_holds_the_values_of_its_fixtures(request, tmp_path):
    assert getattr(request.node, "funcargs", {}).get("tmp_path") is tmp_path, (
        "plugin/documents.py and plugin/replays.py read `funcargs` for the apifuzz fixtures"
    )


@pytest.mark.parametrize("kind", ["Module", "Class"])
def test_a_collector_can_be_made_to_collect_any_name(pytester, kind):
    module = pytester.getmodulecol("def function(): ...", ["-p", "no:asyncio"])

    class Collector(getattr(pytest, kind)):
        def funcnamefilter(self, name):
            return True

    needs = "plugin/collectors.py sets `obj` and overrides `funcnamefilter` to make one item for each operation"
    assert hasattr(getattr(pytest, kind), "funcnamefilter"), needs
    assert hasattr(getattr(pytest, kind), "obj"), needs
    collector = Collector.from_parent(module, name="holder", **({"path": module.path} if kind == "Module" else {}))
    function = staticmethod(module.obj.function)
    collector.obj = type("Holder", (), {"GET /a": function})
    items = collector.ihook.pytest_pycollect_makeitem(collector=collector, name="GET /a", obj=function)
    assert [item.name for item in items or ()] == ["GET /a"], needs
