"""What a user does on the page, and with the file that it saves."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.replay.blog import write

expect.set_options(timeout=30_000)


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def field(page, label):
    return page.get_by_label(label, exact=True).last


def add_header(page, name, value):
    press(page, "Add header")
    page.keyboard.insert_text(name)
    page.keyboard.press("Tab")
    page.keyboard.insert_text(value)


def confirm(page):
    page.get_by_label("Yes, send").check()


def send(page, history_id):
    """Gives the verdict."""
    page.keyboard.press("Control+Enter")
    expect(page.locator(".facts dd").last).to_have_text(f"#{history_id}")
    expect(page.locator("#in-flight")).to_be_hidden()
    return page.locator(".verdict strong").text_content()


def download(page, link):
    with page.expect_download() as started:
        link.click()
    started.value.save_as(name := started.value.suggested_filename)
    return name


def save(page):
    """Save the replay file, and copy the test that the page shows for it. Gives the name of that test's file."""
    name = download(page, page.get_by_role("link", name="Save as replay file")).partition(".")[0].replace("-", "_")
    return write(f"test_{name}.py", "import pytest\n" + page.locator(".test pre").first.inner_text()).name


def pytest_on(*arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", *arguments]
    environment = {**os.environ, "COLUMNS": "300", **environment}
    return subprocess.run(command, capture_output=True, text=True, env=environment).stdout
