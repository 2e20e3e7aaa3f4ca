"""Signs of life while an item runs."""

from __future__ import annotations

import time

from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.report.text import printable, request_line, shorten, status_line
from pytest_apifuzz.scenario.model import Exchange
from pytest_apifuzz.settings import LogLevel
from pytest_apifuzz.wire.redaction import Redactor

_QUIET_SECONDS = 15


class ProgressPrinter:
    """With -v, each step of an item. Otherwise one now and then, when pytest has shown nothing for a while."""

    def __init__(self, process: Process, level: LogLevel, redactor: Redactor) -> None:
        self._terminal = process.terminal
        self._redactor = redactor
        self._silent = level in ("warning", "error") or bool(process.worker_id)
        self._pause = 0 if level == "debug" or process.config.get_verbosity() > 0 else _QUIET_SECONDS
        self.restart()

    def restart(self) -> None:
        self._last_shown = time.monotonic()
        self._mid_line = True

    def say(self, message: str) -> None:
        if self._silent or time.monotonic() < self._last_shown + self._pause:
            return
        line = shorten(printable(self._redactor.text(message)), 200)
        print("\n" * self._mid_line + f"  apifuzz: {line}", file=self._terminal, flush=True)
        self._last_shown, self._mid_line = time.monotonic(), False

    def show(self, exchange: Exchange) -> None:
        """An observer for the runner."""
        request = self._redactor.request(exchange.request)
        self.say(f"{exchange.origin}: {request_line(request, 120)} -> {status_line(exchange.response)}")
