"""Writes that the server finishes in the background. Each is awaited only when something needs its result."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from pytest_apifuzz.knowledge.addresses import where_to_poll
from pytest_apifuzz.knowledge.routes import Routes
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.spec.model import Operation

CREATION_WAIT = 20
_MOST_PENDING = 200


class Jobs:
    def __init__(self, runner: Callable[[], Runner], routes: Routes) -> None:
        self._runner, self._routes = runner, routes
        self._guessed_wrong: set[Operation] = set()
        self._have_finished: set[Operation] = set()
        self.pending: dict[Played, None] = {}
        self.slow: set[Operation] = set()
        """The operations whose result we have had to wait for."""

    def add(self, write: Played) -> None:
        if write.response.status == 202 and write.case.operation not in self._guessed_wrong:
            write.exchange = replace(write.exchange, poll=where_to_poll(write, self._routes))
        self.pending[write] = None
        if write.case.operation not in self.slow or not write.response.ok:
            self.finish(write)
        elif len(self.pending) > _MOST_PENDING:
            self.finish(next(iter(self.pending)))

    def read_result(self, create: Played) -> None:
        """A 201 may give only a `Location`. That is read for the first of its kind, and for others when needed."""
        if create.response.status == 201 and not create.exchange.settled and create.response.header("Location"):
            self.pending[create], create.read_later = None, True
            self.finish(create)

    def finish(self, write: Played) -> None:
        if write not in self.pending:
            return
        runner, exchange, operation = self._runner(), write.exchange, write.case.operation

        def pause(seconds: float) -> bool:
            self.slow.add(operation)
            return runner.pause(seconds)

        seconds = exchange.started + exchange.response.seconds + CREATION_WAIT - time.time()
        timeout = runner.settings.for_operation(operation.label).timeout
        write.exchange = replace(exchange, settled=runner.await_result(exchange, seconds, timeout, pause))
        self.pending.pop(write, None)
        if write.exchange.settled:
            self._have_finished.add(operation)
        elif exchange.poll and operation not in self._have_finished and time.time() > exchange.started + CREATION_WAIT:
            self._guessed_wrong.add(operation)

    def finish_all(self) -> None:
        """A server is taken to finish the jobs of one operation in their order."""
        for write in {write.case.operation: write for write in self.pending}.values():
            self.finish(write)
