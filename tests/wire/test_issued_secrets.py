import json
import tracemalloc
from hashlib import sha1
from urllib.parse import quote

import pytest

from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.wire.messages import Crash, Request, Response
from pytest_apifuzz.wire.redaction import Redactor

SECRET = "tk9f3a71c2e8b44d60"
UUID = "3fa85f64-5717-4562-b3fc-2c963f66afa6"
JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln"


def body(content):
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def stored(content="", headers=(), *, path="/things", status=200, sent="", redactor=None):
    redactor, response = redactor or Redactor(), Response(status, tuple(headers), body(content))
    redactor.observe(Request("POST", "", path, (), body(sent)), response)
    return redactor.response(response)


@pytest.mark.parametrize(
    "name",
    [
        *("token", "api_key", "apiKey", "APIKEY", "client_secret", "password", "refreshToken", "X-Auth-Token"),
        *("secretAccessKey", "private_key", "password_hash", "tokenValue", "recovery_code", "db.password", "otp"),
    ],
)
@pytest.mark.parametrize("value", [SECRET, "hunter2", UUID, "correct horse battery staple", 'a"b\\c/é'])
def test_a_field_with_a_secrets_name_is_masked_at_any_depth(name, value):
    answer = stored({"id": 7, "data": [{"owner": {name: value}}]})
    assert answer.json == {"id": 7, "data": [{"owner": {name: "[redacted]"}}]}


@pytest.mark.parametrize(
    "text",
    [
        '{"key": "@"}',
        '{"session": "@", "signature": "@"}',
        '{"recovery_codes": ["first-code", "@"]}',
        '{"tokens": {"access": "@"}}',
        '{"credentials": [{"user": "ann", "data": "@"}]}',
        '{"password": {"value": "@"}}',
        '[{"name": "API_TOKEN", "value": "@"}]',
        '{"config": "{\\"token\\": \\"@\\"}"}',
        '{"list": [1, 2], "token": "@',
        '{"next": "https://api.example/a?page=2&access_token=@&x=1"}',
        '{"url": "https://api.example/a?x=1\\u0026sig=@"}',
        '{"url": "/login?next=%2Fa%3Ftoken%3D@%26x%3D1"}',
        '{"url": "https:\\/\\/app.example\\/reset-password\\/@"}',
        '{"invite_url": "https://app.example/i/@"}',
        '{"dsn": "postgres://ann:@@db/shop"}',
        '{"message": "Your API key is @."}',
        '{"headers": {"Authorization": "Bearer @"}}',
        'data: {"token": "@"}\n\n',
        "<client><ns:ClientSecret>@</ns:ClientSecret></client>",
        '<client apiKey="@"/>',
        '<input type="hidden" name="csrf_token" value="@">',
        '<a href="/confirm?id=4&amp;token=@">Confirm</a>',
        "access_token=@&token_type=bearer",
        "user:\n  password: @\n",
        "KeyError: {'api_key': '@'}",
        '--b\r\nContent-Disposition: form-data; name="token"\r\n\r\n@\r\n--b--',
    ],
)
def test_a_secret_is_found_in_any_kind_of_body(text):
    before, _, after = text.replace("@@", "@\0").rpartition("@")
    answer = stored(text.replace("@@", "@\0").replace("@", SECRET).replace("\0", "@"))
    assert SECRET not in answer.text
    assert answer.text.endswith("[redacted]" + after.replace("\0", "@"))
    assert answer.text.startswith(before[:12])


@pytest.mark.parametrize(
    ("path", "content", "masked"),
    [
        ("/users/ann/tokens", {"name": "ci", "sha1": SECRET}, {"name": "ci", "sha1": "[redacted]"}),
        ("/api-keys/4", {"id": UUID[::-1], "key": UUID}, {"id": UUID[::-1], "key": "[redacted]"}),
        ("/oauth/token", f'"{SECRET}"', "[redacted]"),
        ("/things", {"access": JWT}, {"access": "[redacted]"}),
        ("/things", {"pin": 4821, "max_tokens": 100000}, {"pin": "[redacted]", "max_tokens": 100000}),
    ],
)
def test_the_route_or_the_looks_may_tell(path, content, masked):
    assert stored(content, path=path).json == masked


def test_a_table_has_its_names_in_the_first_row():
    answer = stored(f"id,token\r\n1,{SECRET}\r\n2,other\r\n", [("Content-Type", "text/csv")])
    assert answer.text == "id,token\r\n1,[redacted]\r\n2,[redacted]\r\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Location", "/welcome?token=@&lang=en"),
        ("Location", "https://app.example/cb#access_token=@&state=1"),
        ("Location", "https://app.example/cb?code=@"),
        ("Location", "/invitations/@"),
        ("Link", '</a?page=2&api_key=@>; rel="next"'),
        ("Refresh", "0; url=/a?token=@"),
        ("X-Api-Key", "@"),
        ("Set-Cookie", "sid=@; Path=/"),
    ],
)
def test_a_secret_in_a_header_is_masked_there_and_when_it_comes_back(name, value):
    redactor = Redactor()
    answer = stored(headers=[(name, value.replace("@", SECRET))], redactor=redactor)
    assert answer.headers == ((name, value.replace("@", "[redacted]")),)
    assert redactor.text(f"no such thing as {SECRET}") == "no such thing as [redacted]"


@pytest.mark.parametrize(
    "content",
    [
        {"key": "color", "session_name": "Morning yoga", "session": "Evening run", "author": "Ann"},
        {"token_type": "Bearer", "expires_in": 360000, "token_count": 1234567, "tokens": ["the", "cat"]},
        {"next_page_token": SECRET, "nextToken": JWT, "cursor": JWT, "idempotency_key": SECRET, "public_key": SECRET},
        {"id": SECRET, "token_id": SECRET, "api_key_id": 123456, "session_id": UUID, "sha": SECRET},
        {"id": SECRET, "key": SECRET, "url": f"/webhooks/{SECRET}"},
        {"key": "PROJ-1234", "project_key": "SHOP", "code": "not_found", "country_code": "US", "pinned": "yes"},
        {"key": f"uploads/{SECRET}.png", "url": f"/tokens/{UUID}?sort_key=name&page_token={SECRET}"},
        {"password": None, "token": "", "secret": False, "api_key": "********", "pin": 13},
        {"password": {"type": "string", "format": "password"}, "grant_type": "password"},
        {"has_password": "yes", "isSecret": "no"},
        {"prompt": "Enter your password:", "hint": "token: expired", "keyword": "monkey", "shipping": "by air"},
    ],
)
def test_ordinary_data_stays(content):
    assert stored(content).json == content


def test_a_capture_keeps_ordinary_data_too():
    request = Request("POST", "", "/a?key=color&page_token=2", (), b'{"key": "color", "session_name": "Morning yoga"}')
    assert Masker().request(request) == request


def test_a_refusal_may_name_a_field():
    content = {"errors": {"password": ["This field is required."], "token": "not_valid", "secret": "missing"}}
    assert stored(content, status=422).json == content


def test_a_refusal_may_issue_a_token_without_digits():
    answer = stored({"mfa_token": "J_SpYdzjoYokDEhUpcoyIoXu", "password": "errors.tooShort"}, status=403)
    assert answer.json == {"mfa_token": "[redacted]", "password": "errors.tooShort"}


@pytest.mark.parametrize("sent", [{"password": "Xk7!mQ2é#vLp9z"}, f"password={quote('Xk7!mQ2é#vLp9z')}"])
def test_a_value_that_we_made_up_stays_wherever_it_comes_back(sent):
    redactor = Redactor()
    stored({"id": 1}, sent=sent, redactor=redactor)
    listed = [{"password": "Xk7!mQ2é#vLp9z"}, {"password": "theirs"}]
    assert stored(listed, redactor=redactor).json == [listed[0], {"password": "[redacted]"}]


def test_an_issued_secret_is_masked_wherever_it_comes_back():
    redactor, secret = Redactor(), "ab12/cd34+ef56=="
    stored({"token": secret, "pin": "4821"}, redactor=redactor)
    escaped = quote(secret, safe="")
    request = Request("PUT", "", f"/a/{escaped}?n=4821&pin=4821", (("X-Ref", secret),), body({"ref": secret}))
    response = Response(500, body=body({"error": f"bad {secret}"}), crash=Crash("", f"KeyError: '{secret}'"))
    redactor.observe(request, response)
    assert redactor.request(request) == Request(
        "PUT", "", "/a/[redacted]?n=4821&pin=[redacted]", (("X-Ref", "[redacted]"),), b'{"ref": "[redacted]"}'
    )
    answer = redactor.response(response)
    assert (answer.json, answer.crash.traceback) == ({"error": "bad [redacted]"}, "KeyError: '[redacted]'")


def test_memory_does_not_grow_and_the_secrets_in_use_are_not_forgotten(monkeypatch):
    for name in "_EARLIEST", "_LATEST", "_OWN":
        monkeypatch.setattr(f"pytest_apifuzz.wire.issued.{name}", 50)
    redactor = Redactor()

    def secret(number):
        return "shared-prefix-" + sha1(bytes(number)).hexdigest()

    def issue(numbers):
        for number in numbers:
            request = Request("POST", "", f"/a?token={secret(min(number - 1, 60))}&password=ours{number}")
            redactor.observe(request, Response(200, body=body({"token": secret(number)})))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert issue(range(1, 300)) + 20_000 > issue(range(300, 1000))
    finally:
        tracemalloc.stop()
    assert {redactor.text(f"x%22{secret(number)}") for number in (1, 60, 960)} == {"x%22[redacted]"}
