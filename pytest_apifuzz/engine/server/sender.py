"""Sending one case whose prerequisites have been sent, past the guard and with older data watched."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.server.health import Health
from pytest_apifuzz.engine.server.jobs import Jobs
from pytest_apifuzz.engine.server.key_check import KeyCheck
from pytest_apifuzz.engine.server.older import OlderRecords
from pytest_apifuzz.engine.server.overlap import Overlap
from pytest_apifuzz.engine.server.safety import Evidence, SafetyGuard
from pytest_apifuzz.engine.server.undo import Undo
from pytest_apifuzz.errors import DocumentDefect, Forbidden, Unsendable
from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.bodies import says_nothing
from pytest_apifuzz.knowledge.configured import with_configured
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import Shape, only_asks
from pytest_apifuzz.knowledge.scope import Scope, only_reads
from pytest_apifuzz.model.case import ABSENT, ADDRESS, Case, Pointer, leaves, map_leaves
from pytest_apifuzz.model.refs import Played, Ref, refs
from pytest_apifuzz.scenario.factories import value_of
from pytest_apifuzz.scenario.fill import below_base
from pytest_apifuzz.scenario.guards import Guard
from pytest_apifuzz.scenario.model import Configured, Exchange, Made, Step, Unique
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.scenario.runner import Runner
from pytest_apifuzz.settings import DEFAULT_SETTLE, Settings
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.wire import lanes
from pytest_apifuzz.wire.messages import Request, Response

_PATIENCE, _LEAST_PATIENCE = 0.025, 2


class Blocked(Exception):
    """A prerequisite was refused, or did not give the value that was wanted of it."""

    def __init__(self, played: Played) -> None:
        self.played = played


class TooSlow(Forbidden):
    """The search for a success has stopped waiting for an answer."""


class Sender:
    def __init__(
        self, api: Api, settings: Settings, memory: Memory, *, processes: int, is_due: Callable[[Operation], bool]
    ) -> None:
        """`processes` share the server. `is_due` says whether an operation's own test is running."""
        shared = processes > 1
        self._api, self._settings, self._routes, self._shared = api, settings, memory.routes, shared
        self._scope, self._leads = Scope(api.operations), memory.leads
        self._numbers = itertools.count()
        self.health = Health(Overlap(settings, processes))
        self.reached, self.overlap = self.health.reached, self.health.overlap
        self.jobs = Jobs(lambda: self.runner, memory.routes)
        self.older = OlderRecords(self._lists, self.health.look)
        self.undo = Undo(memory.routes, self.health.look, self._send_unguarded, self._let_settle)
        self._keys = KeyCheck(memory.routes, self.health.look)
        evidence = Evidence(
            memory.recipes,
            self._is_absent,
            self.older.holds,
            self.older.has_key,
            self._keys.names_another,
            is_due,
            memory.leads.learned,
            lambda text: self.runner.redactor.configured(text) != text,
        )
        self.safety = SafetyGuard(
            self._scope, evidence, disposable=settings.disposable, shared=shared, pinned=settings.pinned
        )
        self._strict = self.safety.for_any_server()
        self.observers: list[Callable[[Played], None]] = []
        self.patience = max(_PATIENCE * (settings.time or math.inf), _LEAST_PATIENCE)
        """Seconds for which one operation may hold up the search for all the others' successes."""
        self.factory_values: dict[Made, Any] = {}
        self.is_own_account = self._scope.is_own_account
        self._is_due, self._too_slow = is_due, set[Operation]()

    @property
    def env(self) -> Environment:
        return self.health.env

    @property
    def runner(self) -> Runner:
        return self.health.runner

    @property
    def key_headers(self) -> list[str]:
        """Those in which the document takes an API key."""
        return sorted(name.title() for place, name in self._api.credential_places if place == "header")

    def values(self, operation: Operation) -> Mapping[str, Any]:
        own = self._settings.operations.get(operation.label)
        return {**self._settings.values, **self.env.values, **(own.values if own else {}), **self._settings.pinned}

    def settle_seconds(self, *operations: Operation) -> float:
        """How long a write may take to become visible, where these operations are involved."""
        given = [self._settings.for_operation(operation.label).settle for operation in operations]
        return max(DEFAULT_SETTLE if seconds is None else seconds for seconds in given)

    def harmful(self) -> dict[Operation, str]:
        """The operations that have changed what was there before the run, each with what is known of that."""
        return {**({} if self._settings.disposable else self.undo.unfinished()), **self.older.culprits}

    def is_harmless(self, played: Played) -> bool:
        """Whether any server may be sent this, without the looks that a run takes before and after a write."""
        operation = played.case.operation
        if played.case.identity == "throwaway":
            return False
        try:
            keyless = self._strict.vouch(played.case, played.exchange.request.path)
        except Forbidden:
            return False
        return not self._may_undo(operation, keyless) and operation not in self.harmful()

    def _may_undo(self, operation: Operation, keyless: bool) -> bool:
        return keyless and not (self._scope.adds(operation) or only_asks(operation)) and self.undo.has_read(operation)

    def pause(self, seconds: float) -> bool:
        """False, at once, if there is not that much time left."""
        return self.runner.pause(seconds)

    def send(self, case: Case, needs: Mapping[Case, Played], origin: str, sequence: str) -> Played:
        """The first of `send_copies`."""
        return self.send_copies(case, needs, origin, sequence)[0]

    def send_copies(self, case: Case, needs: Mapping[Case, Played], origin: str, sequence: str) -> list[Played]:
        """The best answer comes first. Raises `Blocked`, `Unsendable`, `Forbidden` or `RunStopped`."""
        operation, sent = case.operation, self._resolved(case, needs)
        step = to_step(sent)
        path = str(step.target).partition("?")[0]
        routed = self._api.match(operation.method, path) if operation.path_names else operation
        if routed and routed is not operation and len(routed.path_names) < len(operation.path_names):
            raise Unsendable(f"this path belongs to {routed.label}")
        keyless = self.safety.vouch(self._as_learned(case, sent), path, needs)
        may_start_job = not operation.safe and ("202" in operation.answers or operation not in self.reached)

        def guard(request: Request) -> None:
            if (request.method, request.path) != (operation.method, path):
                self._vouch_for_adjusted(request)

        def exchange() -> list[Exchange]:
            if origin == "reach" and not (self._is_due(operation) or self._routes.may_create(operation)):
                return [self._impatiently(step, operation, sequence, guard)]
            if case.copies == 1:
                return [self.health.exchange(step, operation, origin, sequence, guard)]
            runner, label = self.runner, operation.label
            copies = runner.send_copies(step, origin=origin, operation=label, sequence=sequence, guard=guard)
            if copies[0].response.failure == "unreachable":  # The next single request waits for the server.
                raise Unsendable(copies[0].response.note)
            return copies

        protects = not (only_reads(operation) or self._settings.disposable or self.env.isolate)
        if self._settings.disposable and not (self.env.isolate or self._shared or only_reads(operation)):
            self._undo_later(sent, path, keyless)
        exchanged = self._protecting(sent, path, keyless, exchange) if protects else exchange()
        if case.identity == "user" and not says_nothing(case):
            self.health.note(operation, step, exchanged[0])
        elif case.identity == "throwaway" and operation.succeeded(exchanged[0].response.status):
            self.reached.add(operation)
        copies = [Played(case, sent, one, needs, next(self._numbers), lanes.are_running()) for one in exchanged]
        if not only_asks(operation):
            self._keys.note_write(needs.values())
        for played in copies if may_start_job else ():
            self.jobs.add(played)
        for observe in self.observers:
            observe(copies[0])
        return copies

    def _impatiently(self, step: Step, operation: Operation, sequence: str, guard: Guard) -> Exchange:
        """The operation's own test waits for the whole time-out."""
        timeout = self._settings.for_operation(operation.label).timeout
        if operation not in self._too_slow:
            exchange = self.health.exchange(
                replace(step, timeout=min(timeout, self.patience)), operation, "reach", sequence, guard
            )
            if exchange.response.failure != "timeout" or timeout <= self.patience:
                return exchange
            self._too_slow.add(operation)
        raise TooSlow(f"it gave no answer within {self.patience:.0f} s, and there was no time to wait longer")

    def _resolved(self, case: Case, needs: Mapping[Case, Played]) -> Case:
        def resolve(pointer: Pointer, leaf: Any) -> Any:
            if isinstance(leaf, Ref):
                if (value := needs[leaf.case].select(leaf.selector)) is ABSENT:
                    self.jobs.read_result(needs[leaf.case])
                    value = needs[leaf.case].select(leaf.selector)
                if value is ABSENT:
                    raise Blocked(needs[leaf.case])
                for part in leaf.selector.parts_inside():
                    self.runner.redactor.hide(str(needs[leaf.case].select(part)))
                return below_base(str(value), self.runner.transport.base) if pointer == ADDRESS else value
            if isinstance(leaf, Made):
                return self._made_by_factory(case.operation, leaf, needs)
            if isinstance(leaf, Configured):
                return self.values(case.operation).get(leaf.name)
            return leaf.new() if isinstance(leaf, Unique) else leaf

        return replace(case, values=map_leaves(case.values, resolve))

    def _as_learned(self, case: Case, sent: Case) -> Case:
        """The guard judges a value from inside the app by what it is now. One that our steps make anew is ours."""
        for pointer, ref in refs(case) if self.env.in_process else ():
            if ref.selector.parts_inside() and (not ref.ours or str(sent.get(pointer)) in self._leads.learned):
                self._leads.learned.add(str(sent.get(pointer)))
                case = case.set(pointer, sent.get(pointer))
        return case

    def _made_by_factory(self, operation: Operation, leaf: Made, needs: Mapping[Case, Played]) -> Any:
        """A sequence keeps to the one that it began with."""
        for earlier in (step for needed in needs.values() for step in needed.chain()):
            if place := next((at for at, other in leaves(earlier.case.values) if other == leaf), None):
                return earlier.sent.get(place)
        if leaf not in self.factory_values:
            if not (self._settings.disposable or self.env.isolate or self._shared):
                self.older.survey()  # or it would pass for older data
            self.factory_values[leaf] = value_of(self.values(operation)[leaf.name])
        return self.factory_values[leaf]

    def _undo_later(self, sent: Case, path: str, keyless: bool) -> None:
        """Even where data may be lost, a switch that stays on, such as for maintenance, would spoil the run."""
        if self._may_undo(sent.operation, keyless) and sent.identity != "throwaway":
            with lanes.uninterrupted(), suppress(Forbidden):
                self.undo.prepare(sent, path)

    def _protecting(
        self, sent: Case, path: str, keyless: bool, exchange: Callable[[], list[Exchange]]
    ) -> list[Exchange]:
        operation, adds = sent.operation, self._scope.adds(sent.operation)
        may_undo = self._may_undo(operation, keyless) and sent.identity != "throwaway"
        if self._shared:  # what another worker changes just now would pass for older data
            if may_undo and operation.method != "POST":
                raise Forbidden("its change cannot be undone while other workers share the server")
            return exchange()
        with lanes.uninterrupted():
            self.older.survey()
        # What another lane does meanwhile would pass for this write's effect, or for the original.
        with lanes.uninterrupted() if may_undo or self.older.watches(sent, keyless, adds) else nullcontext():
            if may_undo:
                try:
                    self.undo.prepare(sent, path)
                except Forbidden as error:
                    raise Forbidden(f"{error}; {self.safety.advice}") from None
            with self.older.watching(sent, keyless=keyless, adds=adds) as answers:
                exchanged = exchange()
                answers.append(exchanged[0].response)
        return exchanged

    def _vouch_for_adjusted(self, request: Request) -> None:
        """A hook has sent it elsewhere, so nothing is known of where its keys came from."""
        if operation := self._api.match(request.method, request.path):
            found = operation.route_pattern.fullmatch(request.path)
            keys = dict(zip(operation.path_names, found.groups() if found else (), strict=False))
            self.safety.vouch(Case(operation, {"path": keys}), request.path)

    def _send_unguarded(self, case: Case) -> Response:
        return self.health.exchange(to_step(case), case.operation, "cleanup").response

    def _let_settle(self, operation: Operation) -> None:
        self.pause(self.settle_seconds(operation))

    def _is_absent(self, template: Shape, path: str) -> bool:
        answers = (self.health.look(read, path) for read in self._routes.at(template, "GET"))
        return any(a and a.status >= 400 and a.status not in (401, 403, 405) and not is_postponed(a) for a in answers)

    def _lists(self) -> dict[Operation, str]:
        targets = {}
        for operation in filter(self._scope.is_list, self._routes.operations):
            with suppress(DocumentDefect, Unsendable):
                case = with_configured(plausible_case(operation), self.values(operation))
                is_made = any(isinstance(leaf, Made) for _, leaf in leaves(case.values))
                if not is_made and all(isinstance(leaf, Configured) for leaf in case.values.get("path", {}).values()):
                    targets[operation] = str(to_step(self._resolved(case, {})).target)
        # Those that the document can write to come first, since only so many are read.
        return dict(sorted(targets.items(), key=lambda found: not self._scope.is_written(found[0])))
