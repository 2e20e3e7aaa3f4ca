"""The page sends what was typed, and saves what it sent. Needs `chromium` on PATH."""

import hashlib
import hmac
import json
import re
import socket
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from pytest_apifuzz.settings_files import read_settings_file
from tests.replay.blog import SAMPLES, Blog, entry, write, write_har
from tests.servers import serve
from tests.workbench.browsing import add_header, confirm, download, field, press, pytest_on, save, send

BUG = SAMPLES / "format-1.replay.yaml"
NUMBERS = '"price": 1.10, "big": 123456789012345678901234567890, "huge": 1e400, "twice": 1, "twice": 2'


def set_variable(page, name, value):
    field(page, "Variable name").fill(name)
    field(page, "Variable value").fill(value)
    page.keyboard.press("Enter")
    expect(field(page, "Variable name")).to_have_value("")


def post_json(page, body):
    field(page, "Method").fill("POST")
    add_header(page, "Content-Type", "application/json")
    field(page, "Body").fill(body)
    confirm(page)


def configure_as_shown(page):
    write("pyproject.toml", page.locator(".needs").inner_text())


def stored_bytes():
    return b"".join(file.read_bytes() for file in [*Path().glob("*.yaml"), Path("data/history.sqlite")])


def test_a_json_body_with_variables_goes_out_as_typed_from_the_page_and_from_pytest(page, start, blog):
    start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    set_variable(page, "n", "3")
    field(page, "Body").fill(f'{{"parent": "{{{{ post_id }}}}",  "quantity": {{{{ n }}}}, {NUMBERS}}}')
    confirm(page)
    send(page, 1)
    assert "1 failed" in pytest_on(save(page))
    sent = [request.data.decode() for request in blog.seen if request.method == "PUT"]
    assert sent == [f'{{"parent": {parent},  "quantity": 3, {NUMBERS}}}' for parent in (1, 2)]


def test_a_captured_body_keeps_its_numbers_beside_a_secret(page, start, blog):
    captured = entry("POST", f"{blog.url}/a", body={})
    captured["request"]["postData"]["text"] = f'{{"password": "hush-hush-1", {NUMBERS}}}'
    start(write_har(captured), at="requests/1")
    field(page, "Body").fill(field(page, "Body").input_value().replace("[redacted]", "{{ word }}"))
    set_variable(page, "word", 'a"b')
    confirm(page)
    send(page, 1)
    assert blog.seen[0].data.decode() == f'{{"password": "a\\"b", {NUMBERS}}}'


def test_the_result_shows_numbers_as_the_server_spelled_them(page, start, blog):
    blog.answers["/a"] = Response(f"{{{NUMBERS}}}", content_type="application/json")
    link = start(write_har(entry("GET", f"{blog.url}/a", answer={"price": 2, "huge": 1})), at="requests/1")
    send(page, 1)
    for address in (page.url, f"{link}replays/1"):
        page.goto(address)
        for pair in NUMBERS.split(", "):
            expect(page.locator(".sides")).to_contain_text(pair)
        expect(page.locator(".changes")).to_contain_text(re.compile(r"2\s+→\s+1\.10.*1\s+→\s+1e400", re.DOTALL))


def test_a_finding_that_is_saved_while_the_server_is_down_is_whole(page, start, blog):
    with socket.create_server(("127.0.0.1", 0)) as closed_again:
        down = f"http://127.0.0.1:{closed_again.getsockname()[1]}/api/blog"
    start(BUG, at="requests/2", url=down)
    confirm(page)
    assert send(page, 1) == "inconclusive"
    test = save(page)
    expect(page.locator(".test")).to_contain_text("The test fails as inconclusive")
    assert re.search("FAILED .* inconclusive", pytest_on(test))
    assert re.search("FAILED .* still there", pytest_on(test, f"--apifuzz-url={blog.url}/api/blog"))
    assert blog.lines == ["POST /api/blog/posts", "PUT /api/blog/posts/1"]


def test_a_typed_authorization_and_the_time_out_are_saved(page, start, blog):
    blog.token, released = "typed-token-1", threading.Event()
    start(at="requests/new", url=blog.url, header="Authorization: Bearer configured-1")
    add_header(page, "Authorization", "Bearer typed-token-1")
    page.get_by_label("Time-out").fill("77")
    send(page, 1)
    test = save(page)
    settings = ["--apifuzz-header=Authorization: Bearer configured-1", "--apifuzz-timeout=0.1"]
    assert re.search("FAILED .* inconclusive.*authorization", pytest_on(test, *settings))
    configure_as_shown(page)
    blog.answer = lambda request, answer=blog.answer: released.wait(0.5) or answer(request)
    assert "1 passed" in pytest_on(test, *settings, AUTHORIZATION_SECRET="Bearer typed-token-1")
    assert [request.headers["Authorization"] for request in blog.seen] == ["Bearer typed-token-1"] * 2
    assert b"typed-token-1" not in stored_bytes()


def test_an_edit_keeps_the_finding_unless_it_is_dropped_on_purpose(page, start, blog):
    start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    confirm(page)
    add_header(page, "X-Note", "mine")
    assert send(page, 1) == "still there"
    tests = [save(page)]
    field(page, "Body").fill('{"id": 1}')
    assert send(page, 2) == "fixed or avoided"
    tests.append(save(page))
    expect(page.locator(".test")).to_contain_text("The test passes, even if the bug is still there")
    page.get_by_label("Keep the finding").uncheck()
    assert send(page, 3) == "drift"
    tests.append(save(page))
    outcomes = re.findall(r"(?m)^(PASSED|FAILED) test_replay_(\d)", pytest_on(*tests))
    assert sorted(outcomes) == [("FAILED", "1"), ("PASSED", "2"), ("PASSED", "3")]
    assert ["finding:" in Path(f"replay-{n}.replay.yaml").read_text() for n in (1, 2, 3)] == [True, True, False]


def test_only_secrets_must_be_configured_and_an_inline_key_is_stored_nowhere(page, start, blog):
    body = '{"key": "color", "session_name": "Morning yoga", "size": "{{ size }}"}'
    start(at="requests/new", url=blog.url)
    set_variable(page, "size", "large")
    post_json(page, body)
    send(page, 1)
    harmless = save(page)
    expect(page.locator(".test")).to_contain_text("needs no value")
    add_header(page, "X-Signature", '{{ hmac-sha256("inline-hush", body) }}')
    send(page, 2)
    signed = save(page)
    expect(page.locator(".test")).to_contain_text("needs 1 value")
    assert b"inline-hush" not in stored_bytes()
    configure_as_shown(page)
    assert "2 passed" in pytest_on(harmless, signed, SIGNING_SECRET="inline-hush")
    filled = body.replace("{{ size }}", "large").encode()
    signature = hmac.new(b"inline-hush", filled, hashlib.sha256).hexdigest()
    assert [(r.data, r.headers.get("X-Signature")) for r in blog.seen] == [(filled, None), (filled, signature)] * 2


@pytest.fixture
def released(blog):
    """Until it is set, the blog does not answer a new post."""
    event, answer = threading.Event(), blog.answer
    blog.answer = lambda request: (request.method != "POST" or event.wait(30)) and answer(request)
    yield event
    event.set()


def test_a_request_in_flight_is_shown_and_can_be_cancelled(page, start, blog, released):
    link = start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    confirm(page)
    press(page, "Send")
    expect(page.locator("#in-flight")).to_contain_text(re.compile("Waiting for the answer.*1 s"))
    press(page, "Cancel")
    expect(page.locator("#old")).to_contain_text("Cancelled")
    expect(page.locator("#in-flight")).to_be_hidden()
    released.set()
    while "#1" not in page.request.get(link + "history").text():
        page.wait_for_timeout(50)
    assert blog.lines == ["POST /api/blog/posts"]
    assert send(page, 2) == "still there"


def test_a_reload_takes_up_the_request_in_flight(page, start, blog, released):
    start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    confirm(page)
    press(page, "Send")
    expect(page.locator("#waited")).to_have_text("1 s")
    page.reload()
    expect(page.locator("#in-flight")).to_be_visible()
    released.set()
    expect(page.locator(".verdict strong")).to_have_text("still there")
    assert len(blog.seen) == 2


def test_a_binary_answer_is_named_and_a_long_one_can_be_seen_whole(page, start, blog):
    picture, long = b"\x89PNG\r\n" + bytes(range(256)) * 200, json.dumps(list(range(3_000)))
    blog.answers["/picture"] = Response(picture, content_type="image/png")
    blog.answers["/long"] = Response(long, content_type="application/json")
    link = start(at="requests/new")
    for history_id, path in enumerate(["/picture", "/long"], 1):
        field(page, "URL").fill(blog.url + path)
        send(page, history_id)
    for address in (page.url, f"{link}replays/2"):
        page.goto(address)
        with page.expect_popup() as popup:
            page.locator(".sides").get_by_role("link", name="Show all").click()
        expect(popup.value.locator("body")).to_have_text(long)
    page.goto(f"{link}replays/1")
    expect(page.locator(".sides")).to_contain_text("binary: image/png, 51,206 bytes")
    name = download(page, page.locator(".sides").get_by_role("link", name="Download"))
    assert (name, Path(name).read_bytes()) == ("replay-1.png", picture)


def test_a_result_is_marked_as_old_after_a_refused_send(page, start, blog):
    start(at="requests/new", url=blog.url)
    send(page, 1)
    expect(page.locator("#old")).to_be_hidden()
    field(page, "Method").fill("DELETE")
    press(page, "Send")
    expect(page.locator("#old")).to_have_text("Old result, from an earlier send. The last one was refused.")
    confirm(page)
    send(page, 2)
    expect(page.locator("#old")).to_be_hidden()


def test_credentials_are_withheld_from_another_host_and_the_page_says_so(page, start, blog):
    start(at="requests/new", url=blog.url, header="Authorization: Bearer configured-1")
    with serve(other := Blog()) as url:
        field(page, "URL").fill(url)
        expect(page.locator("#notes")).to_contain_text(f"are for {blog.url}, so they will be withheld")
        send(page, 1)
        expect(page.locator("#result")).to_contain_text("the configured credentials were not sent")
        page.get_by_label("Let my configured credentials go to this host too").check()
        send(page, 2)
    assert [request.headers.get("Authorization") for request in other.seen] == [None, "Bearer configured-1"]


def test_the_page_says_how_to_use_an_environment_variable(page, start, blog, monkeypatch):
    start(at="requests/new", url=blog.url)
    add_header(page, "Authorization", "Bearer ${API_TOKEN}")
    expect(page.locator("#notes")).to_contain_text('write token = "${API_TOKEN}" under [tool.apifuzz.values]')
    monkeypatch.setenv("API_TOKEN", "from-outside-1")
    write("pyproject.toml", '[tool.apifuzz.values]\ntoken = "${API_TOKEN}"')
    start(at="requests/new", url=blog.url, **read_settings_file(Path("pyproject.toml")))
    add_header(page, "Authorization", "Bearer {{ token }}")
    send(page, 1)
    assert (blog.seen[0].authorization.token, "from-outside" in page.content()) == ("from-outside-1", False)
