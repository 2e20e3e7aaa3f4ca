from types import SimpleNamespace

import pytest
from httpx import URL

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.wire.targets import base_url, load_app, open_transport
from tests.runners import mirror


def api(server):
    return Api("", "", server, (), frozenset())


@pytest.mark.parametrize(
    ("options", "server", "recorded", "expected"),
    [
        ({"url": "https://a.example/v2/"}, "http://localhost/v1", "http://[::1]", "https://a.example/v2"),
        ({"spec": "https://a.example/docs/api.json"}, "https://prod.example/v1/", None, "https://a.example/v1"),
        ({"spec": "https://a.example/api.json"}, "/v1", None, "https://a.example/v1"),
        ({"spec": "https://a.example/api.json"}, "{scheme}://{host}/v1", None, "https://a.example/v1"),
        ({"spec": "https://a.example/api.json"}, "", None, "https://a.example"),
        ({"spec": "api.json"}, "http://localhost:8000/v1", None, "http://localhost:8000/v1"),
        ({}, "http://localhost", "http://[::1]:9/x", "http://[::1]:9/x"),
    ],
)
def test_where_requests_go(options, server, recorded, expected):
    assert base_url(load_settings(options), api(server), recorded) == expected


@pytest.mark.parametrize(
    "named",
    [
        "",
        "/v1",
        "https://a.example",
        "http://localhost.example",
        "http://127.0.0.1@a.example",
        "http://a.example\\@localhost",
        "http://[",
    ],
)
def test_a_file_may_name_only_loopback(named):
    for arguments in ((api(named), None), (None, named)):
        with pytest.raises(UsageError, match="Pass --url"):
            base_url(load_settings(), *arguments, option="--url")


@pytest.mark.parametrize("url", ["localhost:80", "http://localhost:port", "http://ann:hunter22@localhost", "http://:1"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError) as raised:
        open_transport(url, load_settings())
    assert "hunter22" not in str(raised.value)


def test_an_app_gets_the_documents_base_path_unless_the_user_gave_one():
    for options, expected in (({}, "http://testserver/v1"), ({"url": "http://shop.test"}, "http://shop.test")):
        transport = open_transport(mirror, load_settings(options))
        transport.rebase(api("https://prod.example/v1"))
        assert transport.base == expected


@pytest.mark.parametrize(
    "server",
    [
        SimpleNamespace(url="http://localhost:9"),
        SimpleNamespace(url=lambda: "http://localhost:9/"),
        URL("http://localhost:9"),
    ],
    ids=["pytest-django", "pytest-flask", "a URL object"],
)
def test_a_fixtures_live_server_is_a_target(server):
    transport = open_transport(server, load_settings(), api("https://prod.example/v1"))
    assert (transport.base, transport.in_process) == ("http://localhost:9/v1", False)


def test_something_else_is_no_target():
    with pytest.raises(UsageError, match="got a dict"):
        open_transport({}, load_settings())


def test_loading_an_app(pytester):
    pytester.makepyfile(loaded_shop="app = 1\ndef create(): return 2", broken_shop="def start():\n    1 / 0\nstart()")
    assert (load_app("loaded_shop:app"), load_app("loaded_shop:create()")) == (1, 2)
    for reference, message in {
        "loaded_shop": "MODULE:NAME",
        "loaded_shop:api": "has no attribute 'api'",
        "absent_shop:app": "No module named 'absent_shop'",
        "broken_shop:app": r"(?s)in start.*ZeroDivisionError",
    }.items():
        with pytest.raises(UsageError, match=message):
            load_app(reference)
