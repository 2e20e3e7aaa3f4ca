"""One run over one document: the reach pass, then a test for each operation, then clean-up."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from pytest_apifuzz.engine.attack import Attack
from pytest_apifuzz.engine.blockers import Blockers
from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.inquiry import Inquiry
from pytest_apifuzz.engine.findings.investigation import Investigator
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.findings.script import script
from pytest_apifuzz.engine.first_attacks import FirstAttacks
from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.engine.parts import Parts
from pytest_apifuzz.engine.plans import idle_checks
from pytest_apifuzz.engine.probe import OperationTest, Probe
from pytest_apifuzz.engine.reach import ATTEMPTS, Reacher
from pytest_apifuzz.engine.reach_log import ReachLog
from pytest_apifuzz.engine.results import Environment, Finding, Outcome
from pytest_apifuzz.engine.schedule import Schedule
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Sender
from pytest_apifuzz.errors import RunStopped
from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.knowledge.leads import Leads
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import destroys
from pytest_apifuzz.knowledge.sorters import Progress
from pytest_apifuzz.model.case import Case, Pointer
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.model import Scenario
from pytest_apifuzz.settings import CRASHES, Settings
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.wire import lanes

_REACH_SHARES = (0.88, 0.35, 0.2)
"""Of the time that is left, for each round of the reach pass."""
_OVERRUN = 0.04
"""Of a time budget, for the last confirmations and clean-up."""


class Explorer(Protocol):
    """Sees all that a run sends, and may send more when an operation's strategies have ended."""

    def notice(self, played: Played) -> None: ...

    def explore(self, probe: Probe, is_harmless: Callable[[Played], bool]) -> None: ...


class Run:
    def __init__(
        self,
        api: Api,
        settings: Settings,
        selected: Sequence[Operation],
        parts: Parts,
        *,
        processes: int = 1,
        deadline: float | None = None,
        progress: Callable[[str], None] = lambda text: None,
        on_finding: Callable[[Finding], None] = lambda finding: None,
        explorer: Explorer | None = None,
        observers: Sequence[Callable[[Played], None]] = (),
        leads: Leads | None = None,
    ) -> None:
        self._settings, self._parts, self._progress, self._on_finding = settings, parts, progress, on_finding
        until, overrun = math.inf if deadline is None else deadline, _OVERRUN * (settings.time or 0)
        self._deadline = None if deadline is None else deadline + overrun
        self._schedule = Schedule(selected, TimeLimit(until), processes)
        usable = [operation for operation in api.operations if not settings.bars(operation.method, operation.path)]
        graph = Graph(api, settings.qualifiable_names, usable)
        self._memory = memory = Memory(graph, parts.value_providers, parts.response_processors, leads)
        self._testing: Operation | None = None
        self._sender = Sender(api, settings, memory, processes=processes, is_due=lambda op: op is self._testing)
        self._explorer = explorer
        self._sender.observers += [memory.leads.notice, *observers, *([explorer.notice] if explorer else [])]
        self._resources, self._judge = (
            Resources(self._sender, memory, timed=deadline is not None),
            Judge(settings, self._sender, parts.oracles),
        )
        last_moment = TimeLimit(until + overrun / 2)
        self._log, self._health = ReachLog(), self._sender.health
        back_off, has_succeeded = self._sender.overlap.back_off, self._health.reached.__contains__
        self._investigator = Investigator(
            self._resources, memory, self._judge, self._found, last_moment, back_off, has_succeeded
        )
        self._env: Environment | None = None
        self._first_attacks: FirstAttacks | None = None
        self._unclaimed: list[Finding] = []
        self.stopped: RunStopped | None = None
        self.findings: list[Finding] = []
        self.blockers: dict[str, str] = {}
        self.notes = [f"left out, because its path item cannot be read: {defect}" for defect in api.defects]
        self.leftovers = self._resources.ledger.leftovers

    def test(self, operation: Operation, env: Environment) -> Outcome:
        """Raises `RunStopped`, but first lets the test that met the trouble report its findings."""
        if self.stopped:
            raise self.stopped
        first, self._env, attacked, schedule = self._env is None, env, False, self._schedule
        try:
            with self._health.using(env, self._deadline), self._investigator.item(), self._watching(env):
                if self._settings.concurrency is None and (self._parts.are_extended or env.runner.adjusters):
                    self._health.overlap.keep_to(1)  # the user's own code may need the test's thread
                if (
                    any(isinstance(value, Factory) for value in env.values.values())
                    or env.runner.credentials["throwaway"]
                ):
                    self._health.overlap.keep_to(1)  # lanes would use up each other's
                if first and not schedule.is_shared:
                    self._reach_pass(env.runner.transport.base)
                    schedule.weigh(self._memory.leads.weights(schedule.selected, env.runner.watcher.open_branches()))
                self._testing = operation
                attacked = self._test(operation, env)
                (self._resources.tidy if env.lasting else self._resources.clear)()
                self._health.check()
                self._health.check_postponed(len(schedule.selected))
        except KeyboardInterrupt:
            self._report_as_seen()
            raise
        except RunStopped as stop:
            self.stopped = stop
            self.notes.insert(0, str(stop))
            self._report_as_seen()
            if not self._unclaimed:
                raise
        finally:
            self._testing = None
        schedule.strike(operation)
        later = () if schedule.is_shared or self.stopped else schedule.waiting
        findings = tuple(finding for finding in self._unclaimed if finding.claim.operation not in later)
        self._unclaimed = [finding for finding in self._unclaimed if finding.claim.operation in later]
        if operation in self._health.reached:
            disturbed = self.stopped or operation in self._health.postponed or operation in self._sender.harmful()
            return Outcome(True, findings, tested=attacked and not disturbed)
        self.blockers[operation.label] = self._blocker(operation)
        return self._blocked(operation, findings)

    @contextmanager
    def _watching(self, env: Environment) -> Iterator[None]:
        settings = self._settings
        if not (env.in_process and "guided" in settings.phases and "guided" in (settings.strategy or ["guided"])):
            yield
            return
        with env.runner.watcher.watching(env.runner.transport):
            yield

    def _reach_pass(self, address: str) -> None:
        """A blocked operation gets another try, with more effort, once the others have had theirs."""
        schedule, reached = self._schedule, self._health.reached
        hurried = schedule.even_share().hurried
        if hurried and not self._settings.strategy:
            operators = self._parts.mutation_operators
            self._first_attacks = FirstAttacks(self._judge, self._log, self._memory.crash_hints, operators)
        for effort, share in enumerate(_REACH_SHARES):
            time = schedule.time.share(share)
            pending = [
                operation for operation in schedule.selected if operation not in reached and not runs_last(operation)
            ]
            if not effort and self._health.overlap.is_allowed:
                self._reach_in_lanes(pending, time)
            for operation in self._reach_each(pending, self._reacher(time), effort):
                if hurried:  # these take one request now, but new prerequisites later
                    self._pursue(operation, schedule.even_share(), self._investigator.confirmer.is_better_now)
        if not reached and (cause := self._log.common_hang_up()):
            raise RunStopped(f"no operation got an answer from {address}: {cause}")
        for wanted in (_is_crash, lambda candidate: True):
            for operation in schedule.selected if hurried else ():
                self._pursue(operation, schedule.even_share(), wanted)

    def _reach_each(self, operations: Sequence[Operation], reacher: Reacher, effort: int) -> Iterator[Operation]:
        """Yields those that succeed."""
        sorter = next(sorter for sorter in self._parts.sorters if sorter.name == self._settings.sorter)
        progress, total = (
            Progress(self._memory.graph, self._memory.recipes.keys(), self._settings.seed or 0),
            len(self._schedule.selected),
        )
        for operation in sorter(operations, progress):
            if reacher.reach(operation, effort):
                yield operation
            base = self._best(operation) if "sweep" in self._judge.settings(operation).phases else None
            if self._first_attacks and base and not effort:
                reacher.attack(base, self._first_attacks)
            if not lanes.are_running():
                self._health.check()
            self._progress(f"reached {min(len(self._health.reached), total)} of {total} operations")

    def _reach_in_lanes(self, operations: Sequence[Operation], time: TimeLimit) -> None:
        """The parts of the API that have nothing to do with each other. One that is most of it gains nothing."""
        groups = sorted(self._memory.graph.unrelated(operations), key=len)
        if not groups or 2 * len(groups[-1]) > len(operations):
            return
        next(self._reach_each(groups[0], self._reacher(time), 0), None)  # shows how fast the server is

        def work(resources: Resources) -> None:
            while groups:
                list(self._reach_each(groups.pop(), self._reacher(time, resources), 0))

        if (count := min(self._health.lanes(), len(groups))) > 1:
            with self._forks() as fork:
                self._health.overlap.run([partial(work, fork(None)) for _ in range(count)])

    def _test(self, operation: Operation, env: Environment) -> bool:
        """Returns whether it was really tested."""
        settings, time = self._judge.settings(operation), self._schedule.time_for(operation)
        budget = Budget(math.inf if settings.time else settings.cases, time)
        base = self._base(operation, time)
        budget.spend(min(self._log.attempts[operation], settings.cases // 4))
        self._follow_up(operation, time)
        if base is None:
            return False
        in_time, recipes = not time.is_up, self._memory.recipes.get(operation)
        if self._explorer or not (budget.spent or settings.disposable):
            self._resources.notice_upsert(base)
        seed = zlib.crc32(f"{settings.seed} {operation.label}".encode())
        fullest, operators, checks = (recipes or [base])[-1], self._parts.mutation_operators, self._parts.checks
        test = OperationTest(base, fullest, bool(recipes), seed, settings, env, time, operators, checks)
        inquiry = Inquiry(self._judge, self._investigator, time, self.notes)

        def probe_on(resources: Resources) -> Probe:
            return Probe(test, resources, self._reacher(time, resources), inquiry, self._memory)

        def more_probes() -> list[Probe]:
            count = self._health.lanes()
            if count > 1:
                self._resources.tidy()  # what the others borrow must stay
            return [probe_on(fork(base)) for _ in range(1, count)]

        attack = Attack(probe_on(self._resources), self._parts.strategies, budget, self._progress)
        try:
            with self._forks() as fork:
                attack.run(self._health.overlap, more_probes)
            if self._explorer:
                self._explorer.explore(probe_on(self._resources), self._sender.is_harmless)
        finally:
            for candidate in inquiry.abandoned():  # by a run that has to stop
                self._log.keep(candidate)
        self._follow_up(operation, time)
        return in_time and test.was_thorough

    def _base(self, operation: Operation, time: TimeLimit) -> Case | None:
        """A request that succeeds now, else the one that got furthest."""
        is_shared, recipes = self._schedule.is_shared, self._memory.recipes
        if is_shared and runs_last(operation):
            self._log.obstacles[operation] = "it destroys in bulk, and other workers share the server"
            return None
        # Without a reach pass before it, a test has to build all that it needs.
        reacher = self._reacher(self._schedule.time.share(0.5) if is_shared or runs_last(operation) else time)
        if operation in recipes and not (time.hurried or time.is_up or self._health.overlap.lanes > 1):
            reacher.recheck(recipes[operation][0])
        if operation not in self._health.reached:
            if self._settings.disposable and destroys(operation):
                reacher.reopen(operation)
            any(reacher.reach(operation, effort) for effort in range(len(ATTEMPTS)))
        elif operation not in recipes and not time.is_up:
            reacher.again(operation)
        return self._best(operation)

    @contextmanager
    def _forks(self) -> Iterator[Callable[[Case | None], Resources]]:
        """Gives resources for other lanes. Whatever happens, what those have made is deleted later."""
        forks: list[Resources] = []

        def fork(base: Case | None) -> Resources:
            forks.append(self._resources.fork(base))
            return forks[-1]

        try:
            yield fork
        finally:
            for other in forks:
                self._resources.join(other)

    def _reacher(self, time: TimeLimit, resources: Resources | None = None) -> Reacher:
        return Reacher(resources or self._resources, self._sender, self._memory, self._judge, self._log, time)

    def _best(self, operation: Operation) -> Case | None:
        return self._reacher(self._schedule.time).best(operation)

    def _follow_up(self, operation: Operation, time: TimeLimit) -> None:
        """Pursue what the search for a success met: of this operation, and of those with no test to come."""
        self._pursue(operation, time)
        for other in [found for found in self._log.candidates if found.label not in self._schedule.waiting]:
            self._pursue(other, time, self._is_wanted)

    def _pursue(
        self, operation: Operation, time: TimeLimit, wanted: Callable[[Candidate], bool] = lambda candidate: True
    ) -> None:
        for candidate in self._log.take(operation, wanted):
            self._investigator.pursue(replace(candidate, base=self._best(operation)), time)

    def _is_wanted(self, candidate: Candidate) -> bool:
        return candidate.operation in self._schedule.selected or _is_crash(candidate)

    def _report_as_seen(self) -> None:
        """What was seen but not yet looked into must not be lost with the run."""
        for operation in list(self._log.candidates):
            for candidate in self._log.take(operation, self._is_wanted):
                if candidate.played.exchange.started < (self._health.broken_since or math.inf):
                    self._investigator.report_as_seen(candidate)

    def _found(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._unclaimed.append(finding)
        self._on_finding(finding)

    def clean_up(self) -> None:
        if self._env:
            with self._health.using(self._env, self._deadline), suppress(RunStopped):
                self._resources.clear()
            self._resources.ledger.abandon()
            notes = [f"{operation.label}: {what}. Exclude it." for operation, what in self._sender.harmful().items()]
            notes += idle_checks(self._parts.checks, self._memory)
            # These go first: the summary shows only a few notes.
            self.notes[:0] = [
                note for note in (*notes, *self._health.notes(), *self._investigator.notes()) if note not in self.notes
            ]

    # What the run has found out

    @property
    def reached(self) -> set[str]:
        return {operation.label for operation in self._health.reached}

    @property
    def coerced(self) -> int:
        return self._judge.coerced

    @property
    def is_admitted(self) -> bool:
        """Whether a secured operation has succeeded."""
        return self._health.is_admitted

    @property
    def access_refused(self) -> str | None:
        """A message, if every secured operation that was tried refused the credentials."""
        furthest = {} if self.is_admitted else self._log.furthest
        secured = [operation for operation in furthest if operation.secured and operation in self._schedule.selected]
        if not secured or any(furthest[operation].response.status not in (401, 403) for operation in secured):
            return None
        return f"every secured operation refused the credentials: {secured[0].label} {self._blocker(secured[0])}"

    def access(self, operation: Operation) -> dict[str, str]:
        """What others than the first user could do, and the rule that says what they may."""
        rule = self._settings.access_to(operation.label)
        return self._memory.access.get(operation, {}) | ({"rule": rule} if rule else {})

    @property
    def successes(self) -> Mapping[Operation, Played]:
        """The smallest request that succeeded, for each operation that has one."""
        return self._memory.successes

    @property
    def stated_rules(self) -> Mapping[Operation, Mapping[Pointer, Json]]:
        """What refusals have said about a field and the document has not, as keywords of JSON Schema."""
        return self._memory.repairs.rules

    def passing(self) -> list[Scenario]:
        """A scenario that succeeded, for each selected operation that has one."""
        successes = self._memory.successes
        return [script(successes[operation]) for operation in self._schedule.selected if operation in successes]

    def unfinished(self) -> dict[Operation, Outcome]:
        """What is known of the operations whose tests a stopped run will not get to."""
        reached, waiting = self._health.reached, self._schedule.waiting.values() if self.stopped else ()
        return {op: Outcome(True) if op in reached else self._blocked(op) for op in waiting}

    def _blocked(self, operation: Operation, findings: tuple[Finding, ...] = ()) -> Outcome:
        root = Blockers(self._memory.graph, self._log.furthest, self._health.reached).root_of(operation)
        return Outcome(False, findings, self._blocker(operation), root=root, root_blocker=self._blocker(root.operation))

    def _blocker(self, operation: Operation) -> str:
        untried = f"{'the run stopped' if self.stopped else 'the time was up'} before it was tried"
        return self._log.blocker(operation, self._sender.runner.redactor) or untried


def _is_crash(candidate: Candidate) -> bool:
    return candidate.fault.oracle in CRASHES
