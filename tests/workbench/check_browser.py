"""The page in a real browser. Needs `chromium` on PATH."""

import hashlib
import hmac
import re
import threading

from playwright.sync_api import expect
from werkzeug import Response

from tests.replay.blog import SAMPLES, entry, write, write_har
from tests.workbench.benches import MARKUP
from tests.workbench.browsing import add_header, field, press, pytest_on, save, send


def test_open_a_har_edit_send_and_read_the_drift(page, start, blog):
    post = entry("POST", f"{blog.url}/api/blog/posts", body={"n": 1}, status=201, answer={"n": 1, "id": 1})
    start()
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing to replay yet")
    page.set_input_files("#capture", write("broken.har", "{"))
    expect(page.locator("#trouble")).to_contain_text("broken.har, line 1")
    page.set_input_files("#capture", write_har(entry("GET", f"{blog.url}/a"), post))
    page.get_by_role("searchbox").fill("post")
    expect(page.locator("#routes a")).to_have_count(1)
    page.locator("#calls").get_by_role("link", name="/api/blog/posts").click()
    page.wait_for_url("**/requests/*")  # The script fills the form as the page loads.

    field(page, "URL").fill("oops")
    expect(page.locator("#error-url")).to_contain_text("must be absolute")
    press(page, "Reset URL")
    field(page, "Body").fill('{"n": 2}')
    press(page, "Send")
    expect(page.locator("#error-confirm")).to_contain_text("needs a confirmation")
    assert blog.seen == []
    page.keyboard.press("Space")  # The refusal has put the focus on the tick.
    send(page, 1)
    expect(page.locator(".bar")).to_contain_text(re.compile(r"201 Created\s+drift"))
    expect(page.locator(".sides del, .sides ins")).to_have_text(['"n": 1,', '"n": 2,'])
    press(page, "Copy as curl")
    expect(page.locator(".said")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()").endswith("--data-raw '{\"n\": 2}'")


def test_the_opt_in_brings_credentials_back_and_keeps_edits(page, start, blog):
    captured = entry("GET", f"{blog.url}/a?token=query-hush", headers={"Authorization": "Bearer header-hush"})
    start(write_har(captured), at="requests/1")
    expect(page.locator("#error-url")).to_contain_text("holds a redacted value")
    add_header(page, "X-Mine", "1")
    page.get_by_label("Include captured credentials").check()
    send(page, 1)
    assert blog.lines == ["GET /a?token=query-hush"]
    assert (blog.seen[0].authorization.token, blog.seen[0].headers["X-Mine"]) == ("header-hush", "1")
    page.get_by_label("Include captured credentials").uncheck()
    expect(field(page, "URL")).to_have_value(f"{blog.url}/a?token=[redacted]")


def test_chain_a_token_into_a_second_request(page, start, blog):
    blog.token, blog.answers["/login"] = "issued-token-1", (200, {"access_token": "issued-token-1"})
    start(write_har(entry("GET", f"{blog.url}/login"), entry("GET", f"{blog.url}/me")), at="requests/1")
    send(page, 1)
    page.get_by_label("Extract $.access_token").click()
    page.keyboard.press("Enter")
    expect(page.locator("#variables")).to_contain_text("access_token[redacted]")
    page.goto(page.url[:-1] + "2")
    send(page, 2)
    expect(page.locator(".rejection")).to_have_text("auth")
    add_header(page, "Authorization", "Bearer {{ access_token }}")
    send(page, 3)
    expect(page.locator(".bar")).to_contain_text(re.compile(r"200 OK\s+match"))
    assert "issued-token-1" not in page.content()


def test_send_a_signed_request(page, start, blog):
    start(at="requests/new", url=blog.url)
    field(page, "Method").fill("post")
    field(page, "Body").fill("pay 5")
    add_header(page, "X-Signature", "{{ hmac-sha256(secret, body) }}")
    expect(page.locator("#error-headers")).to_contain_text("unknown variable 'secret'")
    field(page, "Variable name").fill("secret")
    field(page, "Variable value").fill("signing-key-1")
    press(page, "Set")
    signature = hmac.new(b"signing-key-1", b"pay 5", hashlib.sha256).hexdigest()
    expect(page.locator("#preview")).to_contain_text(signature)
    page.get_by_label("Yes, send it").check()
    send(page, 1)
    assert (blog.lines, blog.seen[0].headers["X-Signature"]) == (["POST /"], signature)


def test_bulk_replay_of_more_than_a_batch(page, start, blog):
    calls = [entry("POST", f"{blog.url}/a/{number}", status=404 if number == 3 else 200) for number in range(54)]
    start(write_har(*calls), write_har(entry("POST", f"{blog.url}/a/1?token=abc"), name="second.har"))
    press(page, "Replay all and diff")
    expect(page.locator("#error-confirm")).to_contain_text("needs a confirmation")
    assert blog.seen == []
    page.get_by_label("Yes, send 55 calls").check()
    press(page, "Replay all and diff")
    expect(page.locator("#totals")).to_have_text("55 of 55: 53 match, 1 drift, 1 skipped. Done.")
    expect(page.locator(".file")).to_have_text(["capture.har", "second.har"])
    expect(page.locator('[data-call="4"]')).to_contain_text(re.compile(r"404\s*200\s*drift"))
    assert len(blog.seen) == 54
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Compare").click()
    expect(popup.value.locator(".sides del")).to_have_text("404 Not Found")


def test_rows_are_live_and_a_bulk_replay_can_be_stopped(page, start, blog):
    released = threading.Event()
    blog.answers["/a/2"] = lambda *wsgi: released.wait(30) and Response()(*wsgi)
    start(write_har(*(entry("GET", f"{blog.url}/a/{number}") for number in range(60))))
    press(page, "Replay all and diff")
    expect(page.locator("#totals")).to_have_text("2 of 60: 2 match, 0 drift, 0 skipped")
    with page.expect_response("**/stop"):
        press(page, "Stop")
    released.set()
    expect(page.locator("#totals")).to_contain_text("Stopped.")
    assert len(blog.seen) <= 3


def test_derive_a_capture_from_the_history_and_delete(page, start, blog):
    start(at="requests/new")
    field(page, "URL").fill(f"{blog.url}/typed")
    send(page, 1)
    page.get_by_role("link", name="History").click()
    page.get_by_text("/typed").click()
    press(page, "Derive capture")
    expect(page.locator(".address")).to_contain_text("replay-1.har")
    expect(field(page, "URL")).to_have_value(f"{blog.url}/typed")
    send(page, 2)
    expect(page.locator(".bar .match")).to_be_visible()
    page.get_by_role("link", name="History").click()
    page.get_by_text("#1").click()
    press(page, "Delete")
    expect(page.locator("[id^=replay-]")).to_have_count(1)
    page.reload()
    expect(page.locator("[id^=replay-]")).to_have_id("replay-2")


def test_save_a_finding_as_a_replay_file_that_the_marker_runs(page, start, blog):
    start(SAMPLES / "format-1.replay.yaml", url=f"{blog.url}/api/blog")
    page.locator("#calls a").click()
    expect(page.locator(".steps")).to_contain_text("POST /posts")
    page.get_by_label("Yes, send it").check()
    send(page, 1)
    assert blog.lines == ["POST /api/blog/posts", "PUT /api/blog/posts/1"]
    test = save(page)
    for blog.mended, summary in ((False, "1 failed"), (True, "1 passed")):
        assert summary in pytest_on(test)
    assert len(blog.seen) == 6


def test_markup_is_shown_as_text_even_without_a_history(page, start, blog):
    blog.answers["/a"] = Response(MARKUP, headers={"X-Note": MARKUP}, content_type="text/html")
    captured = entry("GET", f"{blog.url}/a", body=MARKUP + "\0", answer={MARKUP: MARKUP})
    start(write_har(captured), at="requests/1", folder=write("not-a-folder", ""))
    field(page, "Body").fill(MARKUP)
    press(page, "Send")
    expect(page.locator(".sides")).to_contain_text(f"X-Note: {MARKUP}")
    expect(page.locator("#result")).to_contain_text("history not retained")
    expect(page.locator("main img, main script")).to_have_count(0)
    expect(page).to_have_title("GET /a · apifuzz workbench")


def test_a_transport_mistake_is_shown_at_its_field_and_blocks_the_send(page, start, blog):
    start(at="requests/new", url=blog.url)
    page.get_by_text("Transport").first.click()
    field(page, "Proxy").fill("nonsense")
    page.keyboard.press("Control+Enter")
    expect(field(page, "Proxy")).to_have_accessible_description(re.compile("starts with http://"))
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    assert blog.seen == []
