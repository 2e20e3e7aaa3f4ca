"""The one runner: fuzzing, replays and the workbench all send through it."""

from __future__ import annotations

import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.scenario.computed import names_needed
from pytest_apifuzz.scenario.factories import lack_of_factory, value_of
from pytest_apifuzz.scenario.fill import extract, fill
from pytest_apifuzz.scenario.guards import Guard
from pytest_apifuzz.scenario.model import (
    Configured,
    Exchange,
    Execution,
    Identity,
    Save,
    Scenario,
    Step,
    Unique,
    value_inside,
)
from pytest_apifuzz.scenario.pacing import Retries, rate_limiter
from pytest_apifuzz.scenario.polling import settle
from pytest_apifuzz.settings import Settings
from pytest_apifuzz.watch.model import Inside
from pytest_apifuzz.watch.watcher import Watcher
from pytest_apifuzz.wire import interrupts, lanes, loops
from pytest_apifuzz.wire.credentials import Credentials
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor
from pytest_apifuzz.wire.shared_database import sqlalchemy_obstacle
from pytest_apifuzz.wire.transport import Transport

__all__ = ["Adjuster", "Guard", "Observer", "Runner", "saved_value"]

Observer = Callable[[Exchange], None]
Adjuster = Callable[[Request], Request]

_NONE: Mapping[str, Any] = MappingProxyType({})
_SHORTEST_TIMEOUT = 0.25
_FUTILE_REFRESHES = 2
_NO_TESTS = ("setup", "cleanup", "poll", "replay")
"""The origins of the requests whose branches do not count."""


class Runner:
    def __init__(
        self,
        transport: Transport,
        credentials: Mapping[str, Credentials],
        settings: Settings,
        redactor: Redactor,
        *,
        guards: Iterable[Guard] = (),
        observers: Iterable[Observer] = (),
        adjusters: Iterable[Adjuster] = (),
        retries: bool = True,
        isolated: bool = False,
        watcher: Watcher | None = None,
    ) -> None:
        """If `isolated`, all requests share a transaction."""
        self.transport, self.credentials, self.settings, self.redactor = transport, credentials, settings, redactor
        self.guards, self.observers, self.adjusters = list(guards), list(observers), list(adjusters)
        self.requests, self._isolated = 0, isolated
        self.watcher = watcher or Watcher(settings.source)
        self.deadline: float | None = None
        """By `time.monotonic()`. Time-outs, polls and pauses are cut so as not to pass it."""
        self.is_worth_waiting: Callable[[str | None, float], bool] = lambda operation, seconds: True
        """Asked before a request of this operation is sent again after so many seconds."""
        self._retries = Retries(settings.transient) if retries else None
        self._database_obstacle: str | None = None
        self._futile_refreshes: Counter[str] = Counter()

    @contextmanager
    def until(self, deadline: float | None) -> Iterator[None]:
        earlier, self.deadline = self.deadline, deadline
        try:
            yield
        finally:
            self.deadline = earlier

    def obstacle(self, copies: int, identity: Identity) -> str | None:
        """Why so many requests cannot be sent at the same moment."""
        if copies == 1:
            return None
        if self._isolated:
            return "apifuzz_isolate gives all requests one transaction"
        if copies > (self.settings.rate_limit or math.inf):
            return "the rate limit allows fewer in a second"
        if self.credentials[identity].answers_challenges and not self.transport.in_process:
            return "the credentials must first answer the server's challenge"
        if self.transport.in_process:  # The search is slow, and an obstacle stays.
            self._database_obstacle = self._database_obstacle or sqlalchemy_obstacle()
        return self.transport.channel.obstacle() or self._database_obstacle

    def _why_not(self, step: Step) -> str | None:
        if step.watched and not self.transport.in_process:
            return "a step needs to look inside the app, so the app must run in process and not as a live server"
        why = self.obstacle(step.copies, step.identity)
        return why and f"{step.copies} requests cannot be sent at once, because {why}"

    def send(self, step: Step, variables: Mapping[str, Any] = _NONE, **details: Any) -> Exchange:
        """The first of `send_copies`."""
        return self.send_copies(step, variables, **details)[0]

    def send_copies(
        self,
        step: Step,
        variables: Mapping[str, Any] = _NONE,
        *,
        origin: str = "",
        operation: str | None = None,
        sequence: str = "",
        timeout: float | None = None,
        guard: Guard | None = None,
    ) -> list[Exchange]:
        """Raises `Forbidden` or `Unsendable`. A server that is gone is just an answer with status 0.

        The lowest status comes first. `guard` judges only this step, after the runner's own guards.
        """
        if why := self._why_not(step):
            raise Unsendable(why)
        logs_in = any(not isinstance(text, str) for _, text in step.headers)
        if step.identity == "throwaway" and not (self.credentials["throwaway"] or logs_in or origin != "replay"):
            raise Unsendable("a step is sent as a throwaway user, which needs the apifuzz_new_user fixture")
        seconds = timeout or step.timeout or self.settings.for_operation(operation or "").timeout
        request = fill(step, variables, self.transport.base)
        requests = [self._admitted(request, guard) for _ in range(step.copies)]
        exchange, *others = self._insist(requests, step, operation, origin, sequence, seconds)
        if step.wait:
            exchange = replace(exchange, poll=step.poll)
            exchange = replace(exchange, settled=self.await_result(exchange, step.wait, seconds))
        if step.delay and exchange.response.status:
            self._sleep(max(min(step.delay, self._seconds_left()), 0))
        return [exchange, *others]

    def await_result(
        self, exchange: Exchange, seconds: float, timeout: float, pause: Callable[[float], bool] | None = None
    ) -> Response | None:
        """The resource that the request creates in the background, if it can be had within these seconds."""

        def poll(request: Request) -> Response:
            step = Step("GET", request.target, identity=exchange.identity)
            return self._insist([self._admitted(request)], step, None, "poll", exchange.sequence, timeout)[0].response

        return settle(exchange, time.monotonic() + seconds, poll, pause or self.pause)

    def run(
        self, scenario: Scenario, *, values: Mapping[str, Any] = _NONE, watch: Callable[[Execution], None] | None = None
    ) -> Execution:
        """`watch` is given the execution so far after each step."""
        configured = {**self.settings.values, **self.settings.pinned, **values}
        variables: dict[str, Any] = {}
        missing: dict[str, str] = {}
        for name, value in scenario.variables.items():
            if lack := lack_of_factory(value, configured):
                missing[name] = lack
            elif isinstance(value, Configured) and value.name not in configured:
                missing[name] = f"no value is configured for {value.name!r}; set it in apifuzz_values or the settings"
            elif isinstance(value, Configured):
                variables[name] = value_of(configured[value.name])
            else:
                variables[name] = value.new() if isinstance(value, Unique) else value
        if lacking := _first_lacking(scenario.steps, missing):
            return Execution((), variables, lacking)
        for step in scenario.steps:  # Set-up would be in vain.
            if why := self._why_not(step):
                return Execution((), variables, why)
        exchanges: list[Exchange] = []
        self.credentials["throwaway"].discard()
        sequence = str(uuid.uuid4())
        for number, step in enumerate(scenario.steps, 1):
            # The operation may have a time-out of its own.
            operation = scenario.claim.operation if scenario.claim and number == len(scenario.steps) else None
            try:
                exchange = self.send(step, variables, origin="replay", operation=operation, sequence=sequence)
            except (Forbidden, Unsendable) as error:
                return Execution(tuple(exchanges), variables, _first_lacking([step], missing) or str(error))
            exchanges.append(exchange)
            for name, save in step.save.items():
                try:
                    variables[name] = saved_value(save, exchange, variables)
                    missing.pop(name, None)
                    if save.inside:
                        self.redactor.hide(str(variables[name]))
                except LookupError as error:
                    variables.pop(name, None)  # an older value would aim the next step at something else
                    answer = exchange.response.status or exchange.response.note
                    if step.wait and answer == 202 and not exchange.settled:
                        answer = f"202, and no finished resource within {step.wait:g} s"
                    missing[name] = f"step {number} gave no {name!r} ({answer}): {error}"
            if watch:
                watch(Execution(tuple(exchanges), variables))
        return Execution(tuple(exchanges), variables)

    def _admitted(self, request: Request, last: Guard | None = None) -> Request:
        for adjust in self.adjusters:
            request = adjust(request)
        for guard in self.guards:
            guard(request)
        if last:
            last(request)
        return request

    def _insist(
        self, requests: list[Request], step: Step, operation: str | None, origin: str, sequence: str, timeout: float
    ) -> list[Exchange]:
        """Send, and send again for as long as the best answer may be a passing one."""
        identity, recorded = step.identity, step.recorded and step.recorded.status
        credentials, key = self.credentials[identity], operation or f"{requests[0].method} {requests[0].path}"
        retried, refreshed, outdated = 0, False, False
        while True:
            self._pace(len(requests))
            allowed, started = min(timeout, max(self._seconds_left(), _SHORTEST_TIMEOUT)), time.time()
            grant, (responses, inside) = credentials.grant, self._send_all(requests, step, origin, allowed)
            self.requests += len(requests)
            exchanges = []
            for request, response in zip(requests, responses, strict=True):
                self.redactor.observe(request, response)
                exchanges.append(
                    Exchange(request, response, identity, operation, origin, sequence, started, inside=inside)
                )
            exchanges = _as_copies(exchanges) if len(exchanges) > 1 else exchanges
            response = exchanges[0].response
            if response.failure and allowed < timeout and response.seconds >= allowed * 0.9:
                raise Forbidden("the time is up")  # our haste is no fault of the server's
            for exchange in exchanges:
                for observe in self.observers:
                    observe(exchange)
            self._pace(len(requests) - 1)  # Any second that holds the copies must hold that many fewer others.
            if response.status == 401 and credentials.grant != grant and not outdated:
                outdated = True  # Another lane has logged in meanwhile, and a second login might end that one.
                continue
            if response.status == 401 and not refreshed and self._refresh(identity, key):
                refreshed = True
                continue
            if response.status != 401 and refreshed:
                del self._futile_refreshes[key]
            if self._retries is None or response.status == recorded:
                return exchanges
            pause = self._retries.pause(key, response, retried)
            if pause is None or not self.is_worth_waiting(operation, pause) or not self.pause(pause):
                return exchanges
            retried += 1

    def _send_all(
        self, requests: list[Request], step: Step, origin: str, timeout: float
    ) -> tuple[list[Response], Inside | None]:
        credentials, watcher = self.credentials[step.identity], self.watcher
        if not (watcher.is_on or step.watched):
            return self.transport.send_all(requests, credentials, timeout), None
        request = watcher.request(counts=origin not in _NO_TESTS, is_asked_about=step.watched)
        with watcher.watching(self.transport, closely=step.watched), request as inside:
            return self.transport.send_all(requests, credentials, timeout), inside

    def _pace(self, requests: int) -> None:
        for _ in range(requests if self.settings.rate_limit else 0):
            rate_limiter(self.settings.rate_limit)()

    def _refresh(self, identity: Identity, operation: str) -> bool:
        # Some operations, such as a login, say 401 of the request's content: new credentials do not help there.
        if identity not in ("user", "other") or self._futile_refreshes[operation] >= _FUTILE_REFRESHES:
            return False
        self._futile_refreshes[operation] += 1
        return self.credentials[identity].refresh()

    def _seconds_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.monotonic()

    def pause(self, seconds: float) -> bool:
        """False, at once, if there is not that much time left."""
        if seconds > self._seconds_left() or interrupts.is_pending():
            return False
        self._sleep(seconds)
        return True

    def _sleep(self, seconds: float) -> None:
        on_loop = self.transport.in_process and self.transport.name != "wsgi"
        (loops.pause if on_loop else lanes.sleep)(seconds)


def saved_value(save: Save, exchange: Exchange, variables: Mapping[str, Any]) -> Any:
    """From the settled resource if it has the value, else from the answer itself. Raises `LookupError`."""
    if save.inside:
        return value_inside(exchange, save.inside, save.item)
    try:
        return extract(save, exchange.settled or exchange.response, variables)
    except LookupError:
        return extract(save, exchange.response, variables)


def _as_copies(exchanges: list[Exchange]) -> list[Exchange]:
    statuses = tuple(sorted(exchange.response.status for exchange in exchanges))
    ranked = sorted(exchanges, key=lambda exchange: exchange.response.status or math.inf)
    return [replace(exchange, statuses=statuses) for exchange in ranked]


def _first_lacking(steps: Iterable[Step], missing: Mapping[str, str]) -> str | None:
    """Why a variable is missing that one of the steps needs, and that no step before it saves."""
    names = set(missing)
    for step in steps if names else ():
        with suppress(ValueError):  # a malformed field, which sending the step reports
            if lacking := names_needed(step) & names:
                return missing[min(lacking)]
        names -= step.save.keys()
    return None
