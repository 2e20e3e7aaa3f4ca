"""Sending recorded scenarios. They share their set-up, and what they create is deleted."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from pytest_apifuzz.baseline.model import NEXT_YEAR, NO_SUCH_PAGE, RecordedScenario, RecordedStep
from pytest_apifuzz.baseline.runs import ScenarioRun
from pytest_apifuzz.engine.server.removal import Undeleted
from pytest_apifuzz.errors import Forbidden, RunStopped, Unsendable, UsageError
from pytest_apifuzz.knowledge.refusals import is_taken
from pytest_apifuzz.replay.rebind import created_id
from pytest_apifuzz.scenario.factories import lack_of_factory, value_of
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Configured, Exchange, Expr, Step, Unique
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.scenario.runner import Runner, saved_value
from pytest_apifuzz.scenario.templates import parts_of
from pytest_apifuzz.settings import DEFAULT_SETTLE, Settings
from pytest_apifuzz.wire import interrupts


@dataclass(frozen=True)
class Server:
    """The server, as the user's fixtures give it."""

    runner: Runner
    values: Mapping[str, Any] = field(default_factory=dict)
    isolate: Callable[[], AbstractContextManager[Any]] | None = None
    is_shared: bool = False
    """Other workers write to it meanwhile."""
    leftovers: list[str] = field(default_factory=list)

    def settle(self, settings: Settings) -> float:
        """The seconds that a write may take to become visible."""
        usual = 0 if self.runner.transport.in_process else DEFAULT_SETTLE
        return usual if settings.settle is None else settings.settle

    @contextmanager
    def player(self, pause: float = 0) -> Iterator[Player]:
        with closing(Player(self, pause)) as player:
            yield player


@dataclass
class _Sent:
    recorded: RecordedStep
    key: str
    exchange: Exchange
    made_up: dict[str, Any]
    """The variables that got their values for this step."""
    last_run: ScenarioRun
    undo_with: dict[str, Any] | None = None
    """The variables for its undo steps, while these are still due."""
    may_be_gone: bool = False
    """A later step of a scenario has deleted something."""


class Player:
    def __init__(self, server: Server, pause: float = 0) -> None:
        """It waits `pause` seconds before a read that follows a write."""
        self._server, self._runner, self._pause = server, server.runner, pause
        self._sent: list[_Sent] = []
        self._others: dict[str, Player] = {}
        self._refused: list[_Sent] = []
        self._undone: set[str] = set()
        """The operations of which something was undone."""
        self._sequence, self._has_written = "", False

    def play(self, scenario: RecordedScenario, *, among_others: bool = False) -> ScenarioRun:
        """With `among_others`, the server first gets one more of each thing that the scenario makes."""
        isolate = self._server.isolate
        try:
            with isolate() if isolate else nullcontext():
                if among_others:
                    self._make_others(scenario)
                pairs = zip(self._sent, scenario.setup_keys, strict=False)
                differing = (number for number, (sent, key) in enumerate(pairs) if sent.key != key)
                self._keep(next(differing, len(scenario.setup)))
                run = self._send_all(scenario)
        finally:
            if isolate:
                self._sent, self._others = [], {}
        self._keep(len(scenario.setup) if run.is_complete else 0)
        return run

    def close(self) -> None:
        self._keep(0)
        while self._others:
            self._others.popitem()[1].close()
        while self._refused:  # What was in use may be free now, or gone with its parent.
            if why := self._undo(sent := self._refused.pop(0)):
                self._server.leftovers.append(f"{sent.exchange.request.method} {sent.exchange.request.path}: {why}")
                sent.last_run.litters |= sent.recorded.operation in self._undone

    def _make_others(self, scenario: RecordedScenario) -> None:
        """Each gets parents of its own, so that the ids of different kinds do not grow in step."""
        steps = [one for one in scenario.all_steps if one.status < 400 and one.step.method != "DELETE"]
        for number, one in enumerate(steps, 1):
            if one.undo and one.operation not in self._others:
                other = self._others[one.operation] = Player(self._server)
                other._send_all(replace(scenario, setup=tuple(steps[:number]), steps=()))

    def _send_all(self, scenario: RecordedScenario) -> ScenarioRun:
        run, self._sequence = ScenarioRun(scenario, {NEXT_YEAR: date.today().year + 1}), str(uuid.uuid4())
        if any(one.step.identity == "other" for one in scenario.all_steps) and not self._runner.credentials["other"]:
            return run.skip("there is no second user")
        for number, one in enumerate(scenario.all_steps):
            if lacking := [name for name in one.needs if name not in run.variables and name not in scenario.variables]:
                run.lacking = lacking[0]
                return run
            if number == len(self._sent):
                try:
                    self._send(one, "".join(scenario.setup_keys[number : number + 1]), run)
                except Forbidden:  # Its message has the ids of this run, so each scenario would get a note of its own.
                    return run.skip(f"`exclude` or `read-only` forbids {one.operation}")
                except Unsendable as error:
                    return run.skip(str(error))
            sent = self._sent[number]
            sent.last_run = run
            run.exchanges.append(sent.exchange)
            run.variables |= sent.made_up | _saved(one.step, sent.exchange, run.variables | sent.made_up)
            response = sent.exchange.response
            if response.status // 100 != one.status // 100:
                if "page" in one.traits and response.status in NO_SUCH_PAGE:
                    return run.skip("the list is too short for one of its pages")
                is_clash = "common-name" in one.traits and one.status < 300 and is_taken(response)
                return run.skip("a name that it needs is taken") if is_clash else run
            if "lends" in one.traits and one.step.save.keys() - run.variables.keys():
                return run.skip("the server lacks data that it cannot create")
        run.is_complete = True
        return run

    def _send(self, one: RecordedStep, key: str, run: ScenarioRun) -> None:
        new = [name for name in one.needs if name not in run.variables]
        made_up = {name: self._value(run.scenario.variables[name]) for name in new}
        variables = run.variables | made_up
        if self._pause and self._has_written and not one.writes:
            self._runner.pause(self._pause)
        self._has_written = one.writes
        with interrupts.put_off() if one.undo else nullcontext():
            exchange = self._exchange(one.step, variables, "baseline", one.operation)
            self._sent.append(sent := _Sent(one, key, exchange, made_up, run))
            # A common name that is now answered with 200 may be that of a record which was there.
            is_doubtful = "common-name" in one.traits and exchange.response.status not in (one.status, 201)
            if one.undo and exchange.response.ok and not is_doubtful:
                sent.undo_with = _likely_keys(one, exchange) | variables | _saved(one.step, exchange, variables)
        response = exchange.response
        if response.failure == "unreachable" or (is_postponed(response) and response.status != one.status):
            why = response.note or f"it answers {response.status}; if that is a rate limit, set `rate-limit`"
            raise RunStopped(f"cannot reach {exchange.request.base}: {why}")
        if one.writes and response.ok:
            self._note_if_undo(exchange)
        if response.ok and "stays" in one.traits:
            self._server.leftovers.append(f"{one.operation}: {Undeleted.NO_WAY}")

    def _value(self, variable: Any) -> Any:
        if lack := lack_of_factory(variable, self._server.values):
            raise UsageError(f"the baseline's {lack}")
        if isinstance(variable, Configured) and variable.name not in self._server.values:
            raise UsageError(
                f"the baseline needs a value for {variable.name!r}; set it in apifuzz_values or the settings"
            )
        if isinstance(variable, Configured):
            return value_of(self._server.values[variable.name])
        return variable.new() if isinstance(variable, Unique) else variable

    def _exchange(
        self, step: Step, variables: Mapping[str, Any], origin: str, operation: str | None = None
    ) -> Exchange:
        return self._runner.send(step, variables, origin=origin, operation=operation, sequence=self._sequence)

    def _note_if_undo(self, done: Exchange) -> None:
        """What a scenario has deleted itself is not deleted again: its id may be another's by then."""
        for sent in self._sent[:-1]:
            sent.may_be_gone |= done.request.method == "DELETE"
            last = sent.recorded.undo[-1] if sent.undo_with else None
            if last and sent.undo_with and (last.method, last.identity) == (done.request.method, done.identity):
                with suppress(Unsendable):
                    request = fill(last, sent.undo_with, done.request.base)
                    is_keyed_by_path = request.target == done.request.path and not request.body
                    if is_keyed_by_path or (request.target, request.body) == (done.request.target, done.request.body):
                        sent.undo_with = None

    def _keep(self, count: int) -> None:
        """Undo all but the first steps, and also those of them whose resources a later one has changed."""
        while len(self._sent) > count:
            sent = self._sent.pop()
            if self._undo(sent):
                self._refused.append(sent)
            changed = _changed_by(sent)
            makers = (n for n, one in enumerate(self._sent) if changed & {*one.made_up, *one.recorded.step.save})
            count = min(count, next(makers, count))

    def _undo(self, sent: _Sent) -> str | None:
        """Returns why it failed."""
        if sent.undo_with is None:
            return None
        variables = dict(sent.undo_with)
        for step in sent.recorded.undo:
            try:
                exchange = self._exchange(step, variables, "cleanup")
            except Unsendable:
                return "the answer did not say where it is"
            except Forbidden as error:
                return str(error)
            if exchange.response.status in (404, 410):
                break
            if not 200 <= exchange.response.status < 400:
                # Some servers say 403 of all that is absent.
                is_gone = exchange.response.status == 403 and (sent.may_be_gone or self._went_with_parent(sent))
                return None if is_gone else f"{step.method} {exchange.request.path} answered {exchange.response.status}"
            variables |= _saved(step, exchange, variables)
        sent.undo_with = None
        self._undone.add(sent.recorded.operation)
        return None

    def _went_with_parent(self, sent: _Sent) -> bool:
        return not self._sent and bool(_path_variables(sent.recorded.step))


def _saved(step: Step, exchange: Exchange, variables: Mapping[str, Any]) -> dict[str, Any]:
    saved = {}
    for name, save in step.save.items():
        with suppress(LookupError):
            saved[name] = saved_value(save, exchange, variables)
    return saved


def _likely_keys(one: RecordedStep, exchange: Exchange) -> dict[str, Any]:
    """For the clean-up alone, if the id has moved or has got the name of its variable."""
    answer = exchange.response.json if isinstance(exchange.response.json, dict) else {}
    keys = {name: answer.get(name) or created_id(exchange.response) for name in one.step.save if name.endswith("_id")}
    return {name: key for name, key in keys.items() if key} if len(keys) == 1 else {}


def _path_variables(step: Step) -> list[str]:
    names = []
    for part in parts_of(step.target):
        if isinstance(part, Expr):
            names.append(part.source)
        elif "?" in part:
            break
    return names


def _changed_by(sent: _Sent) -> set[str]:
    """The variables that name what it may have changed. A parent is as before when its new child is deleted."""
    one, status = sent.recorded, sent.exchange.response.status
    if not one.writes or (status == one.status and status >= 400):
        return set()
    path = _path_variables(one.step)
    named = [name for name in path if name not in sent.made_up]
    return {*one.needs[len(path) :], *(named[-1:] if sent.undo_with or not one.undo else ())}
