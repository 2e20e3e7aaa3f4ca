"""This pytest process, as the items that run in it need to know it."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest


class Process:
    def __init__(self, config: pytest.Config, started: float) -> None:
        worker = getattr(config, "workerinput", {})
        self.config, self.started = config, started
        self.worker_id: str | None = worker.get("workerid")
        self.count: int = worker.get("workercount", 1)
        """How many processes share the work."""
        self.has_fleeting_fixtures = False
        """Whether the running item has fixtures of its own, which may reset the server or its data."""

    def start(self, items: int) -> None:
        """Call when collection is over, with the number of our items."""
        # A document that runs as subtests is one item, so one worker has all the work.
        self.count = min(self.count, items) or 1
        # pytest captures nothing just now, so this copy of the standard output still shows while an item runs.
        self.terminal = os.fdopen(os.dup(1), "w", errors="backslashreplace")
        self.config.add_cleanup(self.terminal.close)

    def pytest_runtest_logstart(self) -> None:
        self.has_fleeting_fixtures = False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        # Plugins keep their own books in fixtures with private names.
        name, module = fixturedef.argname, fixturedef.func.__module__
        if fixturedef.scope == "function" and name != "subtests":
            self.has_fleeting_fixtures |= not name.startswith("_") or "pytest" not in module
        return (yield)
