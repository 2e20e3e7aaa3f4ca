"""The run's way to the server, which notices when the server or the run's access to it is gone."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.server.overlap import Overlap
from pytest_apifuzz.errors import Forbidden, RunStopped, Unsendable
from pytest_apifuzz.oracles.outages import is_declined
from pytest_apifuzz.scenario.guards import Guard
from pytest_apifuzz.scenario.model import Exchange, Step
from pytest_apifuzz.scenario.pacing import is_postponed, shut_out
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.messages import Response

_RESTART_WAIT = 5
_OUTAGE_PAUSES = (1, 2, 4, 8)
_WITNESSES = 3
_JURY = 7
_LONG_WAIT = 0.05
"""Of a time budget."""
_MOST_POSTPONED = 1 / 3


class Health:
    def __init__(self, overlap: Overlap) -> None:
        self.overlap = overlap
        self.env: Environment
        self.reached: set[Operation] = set()
        self.is_admitted = False
        self._alone_because = ""
        self.postponed: dict[Operation, Response] = {}
        """The operations of which a request was told to come back later, and so was never answered."""
        self.broken_since: float | None = None
        """When the server began to fail for good. What it answered after that shows no bug of its own."""
        self._last: Exchange | None = None
        self._last_write: Exchange | None = None
        self._witnesses: dict[Operation, Step] = {}
        """Reads that succeeded and need nothing. If one is refused later, the credentials are dead."""
        self._jury: list[Operation] = []
        """A few of those. Secured ones first, then the latest: the first of a document are often health checks."""
        self._excused: set[Operation] = set()
        self._first_trouble: Exchange | None = None
        """The first crash or 403 since the last write that succeeded."""
        self._waiting: set[Operation] = set()
        """The operations that were postponed since the last real answer."""

    @property
    def runner(self) -> Runner:
        return self.env.runner

    @contextmanager
    def using(self, env: Environment, deadline: float | None) -> Iterator[None]:
        """Each test may have fixtures, and so a server and credentials, of its own."""
        self.env, env.runner.is_worth_waiting = env, self._is_worth_waiting
        with env.runner.until(deadline):
            yield

    def _is_worth_waiting(self, label: str | None, seconds: float) -> bool:
        """Against the clock, one route's own rate limit must not keep all the others waiting."""
        budget, others = self.runner.settings.time, [witness for witness in self._jury if witness.label != label]
        if not (budget and others and seconds > max(_LONG_WAIT * budget, _RESTART_WAIT)):
            return True
        return len(others) < len(self._jury) or is_postponed(self._ask(others[0]))

    def exchange(
        self, step: Step, operation: Operation, origin: str, sequence: str = "", guard: Guard | None = None
    ) -> Exchange:
        """Waits for a server that is restarting. Raises `Forbidden`, `Unsendable` or `RunStopped`."""
        patience = time.monotonic() + _RESTART_WAIT

        def send() -> Exchange:
            sent = self.runner.send(step, origin=origin, operation=operation.label, sequence=sequence, guard=guard)
            self.overlap.note(sent)
            return sent

        while (exchange := send()).response.failure == "unreachable":
            if self._last is None:
                raise RunStopped(f"cannot reach {exchange.request.base}: {exchange.response.note}")
            self._wait_for_restart(patience)
        # The first request that gets no answer may have ended the server, and is judged as it is.
        is_second = self._last and _is_no_answer(self._last.response) and _is_no_answer(exchange.response)
        if is_second and self._only_a_proxy_answers():
            patience = time.monotonic() + _RESTART_WAIT
            while self._only_a_proxy_answers():
                self._wait_for_restart(patience)
            exchange = send()
        self._last = exchange
        return exchange

    def _only_a_proxy_answers(self) -> bool:
        """A gateway, or a container's forwarded port, goes on taking connections when the server is dead."""
        with suppress(Forbidden, Unsendable):
            answers = (
                self.runner.send(self._witnesses[witness], origin="setup", operation=witness.label).response
                for witness in self._jury[:_WITNESSES]
            )
            return bool(self._jury) and all(map(_is_no_answer, answers))
        return False

    def _wait_for_restart(self, until: float) -> None:
        if time.monotonic() > until:
            last, self._last = self._last, None
            after = f" after {self._name(last)}" if last else ""
            raise RunStopped(f"the server went away{after} and did not come back in {_RESTART_WAIT} s")
        time.sleep(0.25)

    def lanes(self) -> int:
        """How many may send at once just now."""
        runner, wanted = self.runner, self.overlap.lanes
        if wanted > 1 and (self.env.isolate or not runner.transport.new_channel):
            self._alone_because = "the target is an app or a test client, or apifuzz_isolate gives it one transaction"
            return 1
        if wanted > 1:
            self.overlap.keep_to(self._connections)
            self._alone_because = "the server does not answer on a second connection" * (self._connections == 1)
        return self.overlap.lanes

    @cached_property
    def _connections(self) -> int:
        """How many the server takes. Each of its threads may stay with one that is kept alive, and let others wait."""
        step = next(iter(self._witnesses.values()), Step("OPTIONS", "/"))
        runner, timeout = self.runner, 1 + 5 * self.overlap.usual_seconds
        with ExitStack() as taken, suppress(Forbidden, Unsendable):
            for count in range(1, self.overlap.most):
                taken.enter_context(runner.transport.channel_taken())
                if runner.send(step, origin="setup", timeout=timeout).response.failure:
                    return count
        return self.overlap.most

    def look(self, operation: Operation, target: str) -> Response | None:
        """A read for the sake of safety, past any cache. None if it may not be sent."""
        with suppress(Forbidden, Unsendable):
            return self.exchange(Step("GET", target, (("Cache-Control", "no-cache"),)), operation, "safety").response
        return None

    def check(self) -> None:
        """Raises `RunStopped` if a write has wrecked the server: all that followed would be one fault, misnamed."""
        first, self._first_trouble = self._first_trouble, None
        if first is None or self._last_write is None or self.env.isolate:
            return
        jury, failing = self._jury, list[Response]()
        with suppress(Forbidden):
            for witness in jury if len(jury) >= _WITNESSES else ():
                if _is_wreckage(answer := self._ask(witness)):
                    failing.append(answer)
                elif not failing:
                    return
        if len(failing) >= max(_WITNESSES, len(jury) // 2 + 1):
            self.broken_since = first.started
            raise RunStopped(
                f"the server has been failing since {self._name(first)}, and the last write that it accepted was "
                f"{self._name(self._last_write)}: {len(failing)} reads that succeeded now answer "
                f"{failing[0].status}. Exclude the operation that breaks it or, if a transaction stays "
                "aborted, use apifuzz_isolate."
            )

    def check_postponed(self, operations: int) -> None:
        """A run must not pass when a rate limit has kept much of it from being tested."""
        limited = [answer for answer in self.postponed.values() if answer.status != 503]
        if len(limited) >= max(2, operations * _MOST_POSTPONED):
            raise shut_out(limited[-1])

    def notes(self) -> Iterator[str]:
        if self._alone_because and self.runner.settings.concurrency:
            yield f"requests were sent one at a time, because {self._alone_because}"
        if labels := [operation.label for operation in self.postponed]:
            named = ", ".join(labels[:3]) + (f" and {len(labels) - 3} more" if labels[3:] else "")
            yield (
                f"not fully tested, because the server said to come back later: {named}. "
                "If that is a rate limit, raise it or set `rate-limit`."
            )

    def note(self, operation: Operation, step: Step, exchange: Exchange) -> None:
        """Takes in an answer to the run's own user. Raises `RunStopped`."""
        response = exchange.response
        if is_postponed(response):
            self._note_postponed(operation, response)
            return
        self._waiting.clear()
        if _is_wreckage(response):
            self._first_trouble = self._first_trouble or exchange
        elif operation.succeeded(response.status):
            self.reached.add(operation)
            self.is_admitted |= operation.secured
            if not operation.safe:
                self._last_write, self._first_trouble = exchange, None
                self._excused.clear()
            elif not operation.path_names and operation not in self._witnesses:
                self._witnesses[operation] = step
                self._jury = sorted([operation, *self._jury], key=lambda witness: not witness.secured)[:_JURY]
        elif response.status == 401 and operation not in self._excused:
            self._excused.add(operation)
            for witness in self._jury[:_WITNESSES]:
                if self._ask(witness).status == 401:
                    cause = f"after {self._name(self._last_write)}" if self._last_write else "(have they expired?)"
                    raise RunStopped(
                        f"the run lost its access {cause}: {witness.label} succeeded before and now answers 401. "
                        "Exclude the operation that ends it, or give credentials that can be refreshed."
                    )

    def _note_postponed(self, operation: Operation, response: Response) -> None:
        """One route may have a limit of its own. If others are postponed too, nothing can be tested any more."""
        self.postponed[operation] = response
        if operation in self._waiting:
            return
        self._waiting.add(operation)
        others = [witness for witness in self._jury if witness is not operation][:2]
        for pause in (0, *(_OUTAGE_PAUSES if response.status == 503 else ())) if others else ():
            if not self.runner.pause(pause) or not all(is_postponed(self._ask(other)) for other in others):
                return
        if others:
            raise shut_out(response)

    def _name(self, exchange: Exchange) -> str:
        target = self.runner.redactor.text(exchange.request.target)  # before a secret is cut in two
        return f"{exchange.request.method} {target[:200]}"

    def _ask(self, witness: Operation) -> Response:
        return self.exchange(self._witnesses[witness], witness, "setup").response


def _is_no_answer(response: Response) -> bool:
    return response.failure == "closed" or response.status == 502


def _is_wreckage(response: Response) -> bool:
    return (response.status >= 500 or response.status == 403) and not (is_declined(response) or is_postponed(response))
