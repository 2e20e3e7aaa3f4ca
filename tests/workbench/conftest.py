import shutil
import threading
from contextlib import ExitStack

import pytest

from pytest_apifuzz.workbench.server import listen
from tests.replay.conftest import _own_folders, blog  # noqa: F401
from tests.workbench.benches import bench_over

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or pytest.fail("these checks need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, "--disable-sync", "--no-first-run"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a breach of the content policy."""
    errors = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture
def start(page):
    """Starts a workbench, opens it in the page, and gives its link."""
    with ExitStack() as stack:

        def start(*paths, at="", **options):
            server, gate = listen(bench_over(*paths, **options))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            page.goto(gate.link + at if at else gate.single_use_link())
            return gate.link

        yield start
