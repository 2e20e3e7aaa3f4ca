"""The page leads with a verdict, which is the one that the command and pytest give. Needs `chromium` on PATH."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from conftest_examples.demo import planted
from conftest_examples.demo.shop import create_app
from pytest_apifuzz.cli.main import main
from tests.replay.blog import SAMPLES, entry, write, write_har
from tests.servers import serve
from tests.workbench.browsing import add_header, confirm, field, press, pytest_on, save, send

USERS = {"header": "Authorization: Bearer alice-token", "other_header": "Authorization: Bearer bob-token"}
BUG = SAMPLES / "format-1.replay.yaml"


def options(prefix, **values):
    return [f"{prefix}{name.replace('_', '-')}={value}" for name, value in values.items()]


@pytest.fixture(scope="module")
def bugs(tmp_path_factory):
    """The demo's findings, as a run in process stores them."""
    folder = shutil.copytree(Path(planted.__file__).parent, tmp_path_factory.mktemp("demo") / "demo")
    with chdir(folder):
        pytest_on("--apifuzz", "--apifuzz-seed=1")
    assert set(planted.found_in(folder / ".apifuzz/report.json")) == set(planted.PLANTED)
    return folder / ".apifuzz/bugs"


def live_shop(mended=False):
    """Like any real server, it adds a header that the app in process did not send."""
    app = create_app(mended)
    app.after_request(lambda response: response.headers.set("Server", "shop") or response)
    return serve(app, threaded=True)


@pytest.fixture
def shop():
    with live_shop() as url:
        yield url


def cross_user(bugs):
    return next(bugs.glob("*cross-user*"))


@pytest.mark.parametrize(
    ("mended", "on_page", "by_command", "in_pytest"),
    [(False, "still there", "reproduces", "FAILED .* the bug is still there"), (True, "fixed", "fixed", "PASSED")],
)
def test_page_command_and_pytest_agree_on_every_demo_finding(page, start, bugs, mended, on_page, by_command, in_pytest):
    count = len(list(bugs.iterdir()))
    with live_shop(mended) as url:
        link = start(bugs, url=url, **USERS)
        rows = page.locator("[data-call]").all()
        numbers = [row.get_attribute("data-call") for row in rows]
        confirm(page)
        press(page, "Recheck all")
        expect(page.locator("#totals")).to_contain_text("Done.")
        assert [row.locator("td:last-child .badge").inner_text() for row in rows] == [on_page] * count

        saved = []
        for history_id, number in enumerate(numbers, count + 1):
            page.goto(f"{link}requests/{number}")
            page.get_by_label("Yes, send").evaluate("box => box.checked = true")  # It is hidden for a lone GET.
            assert send(page, history_id) == on_page
            saved.append(save(page))

        command = CliRunner().invoke(main, ["replay", str(bugs), "--yes", *options("--", url=url, **USERS)])
        assert re.findall(r"(?m)^  [\w-]+: (reproduces|fixed|inconclusive): ", command.stdout) == [by_command] * count
        output = pytest_on(*saved, *options("--apifuzz-", replay=bugs, url=url, **USERS))
        assert len(re.findall(f"(?m)^{in_pytest}", output)) == 2 * count, output


def test_a_finding_is_sent_to_the_buggy_shop_and_then_to_the_mended_one(page, start, bugs, shop):
    start(cross_user(bugs), at="requests/2", url=shop, **USERS)
    confirm(page)
    assert send(page, 1) == "still there"
    with live_shop(mended=True) as url:
        field(page, "URL").fill(field(page, "URL").input_value().replace(shop, url))
        assert send(page, 2) == "inconclusive"
        expect(page.locator(".verdict")).to_contain_text("Step 1 was sent with the credentials withheld")
        page.get_by_label("Let my configured credentials go to this host too").check()
        assert send(page, 3) == "fixed"
        expect(page.locator(".test")).to_contain_text(f"Give pytest --apifuzz-url={url}")


def test_findings_are_listed_by_cause(page, start, bugs, shop):
    start(bugs, url=shop, **USERS)
    causes = page.locator(".cause")
    expect(causes).to_have_count(len(planted.PLANTED) - 1)
    expect(causes.first).to_contain_text("server-error")
    expect(causes.filter(has_text="response-schema")).to_contain_text("(2 findings)")


def test_each_steps_sender_is_shown_and_can_be_changed(page, start, bugs, shop):
    start(cross_user(bugs), at="requests/2", url=shop, **USERS)
    expect(page.locator(".steps option:checked")).to_have_text(["as the user", "as the other user"])
    field(page, "Sender of step 1").select_option("other")
    field(page, "Sender of step 2").select_option("user")
    confirm(page)
    assert send(page, 1) == "still there"
    expect(page.locator(".sent td:nth-child(3)")).to_have_text(["as the other user", "as the user"])
    field(page, "Sender of step 2").select_option("anonymous")
    assert send(page, 2) == "inconclusive"
    expect(page.locator(".verdict")).to_contain_text("got 401. It was sent without credentials")
    field(page, "Sender of step 2").select_option("other")
    expect(page.locator("#notes")).to_contain_text("the finding does not apply")
    assert send(page, 3) != "still there"


def test_a_typed_authorization_wins_over_the_other_users(page, start, bugs, shop):
    start(cross_user(bugs), at="requests/2", url=shop, **USERS)
    add_header(page, "Authorization", "Bearer nobody-token")
    expect(page.locator("#notes")).to_contain_text("Step 2 is sent with the credentials that it holds")
    confirm(page)
    assert send(page, 1) == "inconclusive"
    expect(page.locator(".bar")).to_contain_text("401")


def test_a_mended_finding_with_a_long_answer_is_fixed_and_not_the_same(page, start, blog):
    finding = "finding: {oracle: response-schema, operation: GET /a, summary: n is null, check: {%s}}"
    check = "status: 200, at: [n], schema: {type: [integer]}"
    recorded = "{status: 200, headers: {Content-Type: application/json}, text: '{\"n\": null, ', truncated: true}"
    file = write("a.replay.yaml", f"apifuzz: 1\n{finding % check}\nsteps: [{{request: GET /a, recorded: {recorded}}}]")
    start(file, at="requests/1", url=blog.url)
    for history_id, (n, verdict) in enumerate([(None, "still there"), (1, "fixed")], 1):
        blog.answers["/a"] = 200, {"n": n, "text": "x" * 22_000}
        assert send(page, history_id) == verdict
        expect(page.locator("#result")).not_to_contain_text(re.compile("match|same as when"))


def test_what_was_not_compared_is_no_match_on_any_screen(page, start, blog):
    blog.answers["/boom"] = 500, {}
    cut = entry("GET", f"{blog.url}/cut")
    cut["response"]["content"] = {"size": 22_000, "mimeType": "application/json"}
    link = start(write_har(cut), at="requests/new")
    for history_id, (path, verdict) in enumerate([("/boom", "server error"), ("/a", "not compared")], 1):
        field(page, "URL").fill(blog.url + path)
        assert send(page, history_id) == verdict
    page.goto(link)
    press(page, "Replay all")
    expect(page.locator("#totals")).to_have_text("1 of 1: 0 match, 0 drift, 0 skipped, 1 partly compared. Done.")
    page.get_by_role("link", name="History").click()
    expect(page.locator("summary .badge")).to_have_text(["partly compared", "not compared", "server error"])


def test_a_failed_set_up_step_is_not_taken_for_the_finding(page, start, blog):
    blog.answers["/api/blog/posts"] = 500, {"detail": "the database is down"}
    link = start(BUG, at="requests/2", url=f"{blog.url}/api/blog")
    confirm(page)
    assert send(page, 1) == "inconclusive"
    expect(page.locator(".verdict")).to_contain_text("earlier step 1 got 500, not 201")
    expect(page.locator(".bar")).to_contain_text("Answer to set-up step 1")
    expect(page.locator(".sent tr").last).to_contain_text("not sent")
    assert re.search("FAILED .* inconclusive: set-up failed", pytest_on(save(page)))
    page.goto(link + "history")
    expect(page.locator("#replay-1")).to_contain_text(re.compile("PUT.*set-up did not get this far", re.DOTALL))
    expect(page.locator("#replay-1 .status")).not_to_have_text("500")
