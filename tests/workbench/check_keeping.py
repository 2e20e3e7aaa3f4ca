"""The page loses nothing, and finds what it has. Needs `chromium` on PATH."""

import json
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect
from werkzeug import Response

from tests.replay.blog import SAMPLES, entry, write, write_har
from tests.workbench.browsing import add_header, confirm, field, press, send

BUG = SAMPLES / "format-1.replay.yaml"


def go_to(page, screen):
    page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()


def leave_and_come_back(page):
    """Yields after each way of doing so."""
    page.reload()
    yield
    go_to(page, "History")
    page.go_back()
    yield


def search_history(page, words):
    page.get_by_role("searchbox").fill(words)
    with page.expect_navigation():
        press(page, "Search")
    return page.locator("[id^=replay-]")


def test_the_draft_and_its_result_outlive_a_reload_and_back(page, start, blog):
    start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    confirm(page)
    send(page, 1)
    add_header(page, "X-Mine", "typed")
    field(page, "Sender of step 1").select_option("anonymous")
    page.get_by_label("Time-out").fill("7")
    field(page, "Body").fill('{"half": ')
    for _ in leave_and_come_back(page):
        expect(field(page, "Body")).to_have_value('{"half": ')
        expect(field(page, "Header value")).to_have_value("typed")
        expect(field(page, "Sender of step 1")).to_have_value("anonymous")
        expect(page.get_by_label("Time-out")).to_have_value("7")
        expect(page.locator(".verdict strong")).to_have_text("still there")
        expect(page.locator("#old")).to_contain_text("The request has changed since")
        expect(page.get_by_label("Yes, send")).not_to_be_checked()
    press(page, "Discard edits")
    expect(field(page, "Body")).to_have_value(re.compile("parent"))


def test_a_stopped_bulk_run_outlives_a_reload_and_back_and_goes_on_where_it_was(page, start, blog):
    released = threading.Event()
    blog.answers["/a/2"] = lambda *wsgi: released.wait(30) and Response()(*wsgi)
    start(write_har(*(entry("POST", f"{blog.url}/a/{number}") for number in range(6))))
    confirm(page)
    press(page, "Replay all")
    expect(page.locator("#totals")).to_contain_text("2 of 6")
    with page.expect_response("**/stop"):
        press(page, "Stop")
    released.set()
    for _ in leave_and_come_back(page):
        expect(page.locator("#totals")).to_have_text("3 of 6: 2 match, 1 drift, 0 skipped. Stopped.")
        expect(page.locator("td .badge")).to_have_text(["match", "match", "drift"])
    press(page, "Continue with the other 3 calls")
    expect(page.locator("#totals")).to_have_text("6 of 6: 5 match, 1 drift, 0 skipped. Done.")
    assert blog.lines == [f"POST /a/{number}" for number in range(6)]


def test_a_reload_in_the_middle_of_a_bulk_run_sends_no_call_twice(page, start, blog):
    released = threading.Event()
    blog.answers["/a/1"] = lambda *wsgi: released.wait(30) and Response()(*wsgi)
    start(write_har(*(entry("GET", f"{blog.url}/a/{number}") for number in range(4))))
    press(page, "Replay all")
    expect(page.locator("#totals")).to_contain_text("1 of 4")
    with page.expect_request("**/progress?*"):
        page.reload()
    released.set()
    press(page, "Continue with the other")
    expect(page.locator("#totals")).to_have_text("4 of 4: 3 match, 1 drift, 0 skipped. Done.")
    assert blog.lines == [f"GET /a/{number}" for number in range(4)]


def test_the_history_is_paged_and_searched_and_says_where_each_entry_came_from(page, start, blog):
    start(write_har(*(entry("GET", f"{blog.url}/a/{n}") for n in range(105))), at="requests/new")
    field(page, "URL").fill(f"{blog.url}/mine?colour=green")
    send(page, 1)
    go_to(page, "Catalog")
    press(page, "Replay all")
    expect(page.locator("#totals")).to_contain_text("Done.")
    go_to(page, "History")
    entries = page.locator("[id^=replay-]")
    expect(entries).to_have_count(100)
    expect(entries.first).to_contain_text("capture.har, request 105, in bulk")
    page.get_by_role("link", name="Next").click()
    expect(entries).to_have_count(6)
    expect(entries.last).to_contain_text("typed")
    expect(search_history(page, "get 2xx green")).to_have_id("replay-1")
    expect(search_history(page, "5xx")).to_have_count(0)
    search_history(page, "")
    page.get_by_label("How it was sent").select_option("singly")
    expect(entries).to_have_id("replay-1")


def test_a_derived_capture_keeps_the_steps_the_finding_the_sender_and_a_long_body(page, start, blog):
    link = start(BUG, at="requests/2", url=f"{blog.url}/api/blog", other_header="X-User: second-user-1")
    body = json.dumps({"text": "long " * 10_000})
    field(page, "Sender of step 2").select_option("other")
    field(page, "Body").fill(body)
    confirm(page)
    send(page, 1)
    page.goto(f"{link}replays/1")
    press(page, "Derive capture")
    expect(page.locator(".parts")).to_contain_text("From history entry 1, from format-1.replay.yaml")
    confirm(page)
    assert send(page, 2) == "still there"
    assert blog.lines[2:] == ["POST /api/blog/posts", "PUT /api/blog/posts/2"]
    assert (blog.seen[3].data.decode(), blog.seen[3].headers["X-User"]) == (body, "second-user-1")


def test_deleting_can_be_undone(page, start, blog):
    link = start(at="requests/new", url=blog.url)
    send(page, 1)
    kept = page.request.get(f"{link}history/1/replay-file").text()
    page.goto(f"{link}replays/1")
    press(page, "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("No replays yet")
    press(page, "Undo")
    expect(page.locator("[id^=replay-]")).to_have_id("replay-1")
    assert page.request.get(f"{link}history/1/replay-file").text() == kept


def test_a_history_of_the_first_release_opens_on_the_page(page, start, blog):
    Path("data").mkdir()
    with closing(sqlite3.connect("data/history.sqlite")) as database:
        database.executescript((SAMPLES / "history-1-varied.sql").read_text())
    start(at="history", url=f"{blog.url}/api/blog")
    entries = page.locator("[id^=replay-]")
    expect(entries).to_have_count(5)
    for each in entries.all():
        each.locator("summary").first.click()
        expect(each.locator(".sides")).to_be_visible()
    entries.last.get_by_role("button", name="Derive capture").click()
    confirm(page)
    assert send(page, 6) == "still there"


def test_search_tells_methods_and_statuses_from_text(page, start, blog):
    calls = [
        entry("DELETE", f"{blog.url}/widgets"),
        entry("GET", f"{blog.url}/log?after=500&colour=dark%20green"),
        entry("POST", f"{blog.url}/orders", body={"note": "urgent", "password": "hush-hush-1"}, status=503),
        entry("PUT", f"{blog.url}/stock", status=500, answer={"detail": "overflow"}),
    ]
    start(write_har(*calls))
    found = {
        "GET": ["/log"],
        "500": ["/stock"],
        "5xx": ["/orders", "/stock"],
        '"dark green"': ["/log"],
        "urgent": ["/orders"],
        "hush": [],
        "5XX overflow": ["/stock"],
        '"get"': ["/widgets"],
    }
    for words, paths in found.items():
        page.get_by_role("searchbox").fill(words)
        expect(page.locator("#routes code")).to_have_text(paths)


def test_a_capture_opens_once_and_can_be_closed(page, start, blog):
    capture = write_har(entry("POST", f"{blog.url}/a"))
    start(capture)
    page.set_input_files("#capture", shutil.copy(capture, "copy.har"))
    expect(page.locator("#calls")).to_contain_text("This file was open already, as capture.har.")
    confirm(page)
    press(page, "Replay all")
    expect(page.locator("#totals")).to_contain_text("Done.")
    assert blog.lines == ["POST /a"]
    press(page, "Close capture.har")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing to replay yet")
    page.set_input_files("#capture", capture)
    expect(page.locator("[data-call]")).to_have_count(1)


def test_selected_rows_are_replayed_and_the_confirmation_counts_set_up_steps(page, start, blog):
    start(BUG, SAMPLES / "use-after-delete.replay.txt", url=f"{blog.url}/api/blog")
    expect(page.locator("#confirmation")).to_have_text("Yes, send 2 calls and 3 set-up steps: 5 requests")
    confirm(page)
    field(page, "Select request 5").uncheck()
    expect(page.get_by_label("Yes, send 1 call and 1 set-up step: 2 requests")).not_to_be_checked()
    confirm(page)
    press(page, "Recheck the 1 selected")
    expect(page.locator("#totals")).to_have_text("1 of 1: 1 still there, 0 fixed, 0 inconclusive. Done.")
    assert blog.lines == ["POST /api/blog/posts", "PUT /api/blog/posts/1"]


def test_a_folder_opens_with_its_trace_and_har_and_names_what_it_leaves_out(page, start, blog):
    Path("run/bugs").mkdir(parents=True)
    shutil.copy(BUG, "run/bugs"), shutil.copy(SAMPLES / "format-1.ndjson", "run")
    write_har(entry("GET", f"{blog.url}/a"), name="run/requests.har"), write("run/broken.har", "{")
    start(Path("run"), url=blog.url)
    expect(page.locator("#files .grow")).to_have_text(["format-1.replay.yaml", "format-1.ndjson", "requests.har"])
    expect(page.locator("#files .error")).to_contain_text("Left out: run/broken.har, line 1")
