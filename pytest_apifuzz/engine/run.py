"""One run over one document: the reach pass, then the items, then clean-up."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.crew import Crew
from pytest_apifuzz.engine.inspection import Inspector
from pytest_apifuzz.engine.investigation import Investigator
from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.engine.parts import Parts
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.reach import ATTEMPTS, Reacher
from pytest_apifuzz.engine.results import Environment, Finding, Outcome
from pytest_apifuzz.engine.script import script
from pytest_apifuzz.engine.sender import Blocked, Sender
from pytest_apifuzz.engine.stage import Stage
from pytest_apifuzz.engine.suspect import Suspect
from pytest_apifuzz.errors import DocumentDefect, Forbidden, RunStopped, Unsendable
from pytest_apifuzz.generate.case import Case
from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.refs import refs, unique_places
from pytest_apifuzz.knowledge.routes import destroys
from pytest_apifuzz.knowledge.sorters import Progress
from pytest_apifuzz.knowledge.variations import repeated
from pytest_apifuzz.scenario.model import Scenario
from pytest_apifuzz.scenario.pacing import shut_out
from pytest_apifuzz.settings import CRASHES, Settings
from pytest_apifuzz.spec.model import Api, Operation

_REACH_SHARES = (0.8, 0.5, 0.35)
"""Of a time budget: when each round of the reach pass must end."""
_OVERRUN = 0.04
"""Of a time budget, for the last confirmations and clean-up."""
_HURRIED_SECONDS = 1.0
_SILENT_OPERATIONS = 3
_MOST_POSTPONED = 1 / 3
_LAST_WEIGHT = 4
"""In shares of the time: an operation that runs last has had no part of the reach pass."""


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
    ) -> None:
        self._settings, self._parts, self._shared = settings, parts, processes > 1
        self._processes = processes
        self._progress, self._on_finding = progress, on_finding
        self._selected, self._waiting = list(selected), dict.fromkeys(selected)
        self._time = Budget(until=math.inf if deadline is None else deadline)
        usable = [operation for operation in api.operations if not settings.bars(operation.method, operation.path)]
        memory = Memory(
            Graph(api, settings.qualifiable_names, usable), parts.value_providers, parts.response_processors
        )
        self._testing: Operation | None = None
        sender = Sender(api, settings, memory, shared=self._shared, is_due=lambda operation: operation is self._testing)
        stage, inspector = Stage(sender, memory), Inspector(settings, sender, parts.oracles)
        overrun = _OVERRUN * (settings.time or 0)
        self._deadline = None if deadline is None else deadline + overrun
        investigator = Investigator(stage, memory, inspector, self._found, Budget(until=self._time.until + overrun / 2))
        reacher = Reacher(stage, sender, memory, inspector)
        self._crew = Crew(sender, stage, memory, inspector, investigator, reacher, parts.mutation_operators)
        self._crew.notes += [f"left out, because its path item cannot be read: {defect}" for defect in api.defects]
        self._env: Environment | None = None
        self._unclaimed: list[Finding] = []
        self.stopped: RunStopped | None = None
        self.findings: list[Finding] = []
        self.blockers: dict[str, str] = {}
        self.notes, self.leftovers = self._crew.notes, stage.ledger.leftovers

    @property
    def reached(self) -> set[str]:
        return {operation.label for operation in self._crew.sender.reached}

    @property
    def coerced(self) -> int:
        return self._crew.inspector.coerced

    @property
    def access_refused(self) -> str | None:
        """A message, if every secured operation that was tried refused the credentials."""
        furthest = self._crew.reacher.furthest
        secured = [op for op in self._selected if op.secured and (op in furthest or op in self._crew.sender.reached)]
        if not secured or any(
            op in self._crew.sender.reached or furthest[op].response.status not in (401, 403) for op in secured
        ):
            return None
        return f"every secured operation refused the credentials: {secured[0].label} {self._blocker(secured[0])}"

    def passing(self) -> list[Scenario]:
        """A scenario that succeeded, for each selected operation that has one."""
        successes = self._crew.memory.successes
        return [script(successes[operation]) for operation in self._selected if operation in successes]

    def test(self, operation: Operation, env: Environment) -> Outcome:
        """Raises `RunStopped`, but first lets the item that met the trouble report its findings."""
        if self.stopped:
            raise self.stopped
        first, self._env, attacked = self._env is None, env, False
        try:
            with self._guarded(env), self._crew.investigator.item():
                if first and not self._shared:
                    self._reach_pass()
                attacked = self._test(operation)
                if env.lasting:
                    self._crew.stage.tidy()
                else:
                    self._crew.stage.clear()
                self._crew.sender.health.check()
                self._check_postponed()
        except KeyboardInterrupt:
            self._report_suspects()
            raise
        except RunStopped as stop:
            self.stopped = stop
            self.notes.insert(0, str(stop))
            self._report_suspects()
            if not self._unclaimed:
                raise
        finally:
            self._testing = None
        self._waiting.pop(operation, None)
        later = set() if self._shared or self.stopped else {waiting.label for waiting in self._waiting}
        findings = tuple(finding for finding in self._unclaimed if finding.claim.operation not in later)
        self._unclaimed = [finding for finding in self._unclaimed if finding.claim.operation in later]
        if operation in self._crew.sender.reached:
            disturbed = self.stopped or operation in self._crew.sender.health.postponed or operation in self._harmful
            return Outcome(True, findings, tested=attacked and not disturbed)
        self.blockers[operation.label] = self._blocker(operation)
        return Outcome(False, findings, self.blockers[operation.label])

    def clean_up(self) -> None:
        if self._env:
            with self._guarded(self._env), suppress(RunStopped):
                self._crew.stage.clear()
            self._crew.stage.ledger.abandon()
            self._note_trouble()

    def unfinished(self) -> dict[Operation, Outcome]:
        """What is known of the operations whose items a stopped run will not get to."""
        reached = self._crew.sender.reached
        waiting = self._waiting if self.stopped else ()
        return {op: Outcome(op in reached, blocker=None if op in reached else self._blocker(op)) for op in waiting}

    @contextmanager
    def _guarded(self, env: Environment) -> Iterator[None]:
        self._crew.sender.health.env = env
        env.runner.deadline = self._deadline
        try:
            yield
        finally:
            env.runner.deadline = None

    @property
    def _harmful(self) -> dict[Operation, str]:
        return {**self._crew.sender.undo.unfinished(), **self._crew.sender.older.culprits}

    def _note_trouble(self) -> None:
        """These go first: the summary shows only a few notes."""
        notes = [f"{operation.label}: {what}. Exclude it." for operation, what in self._harmful.items()]
        if postponed := self._crew.sender.health.postponed:
            labels = ", ".join(operation.label for operation in list(postponed)[:3])
            notes.append(
                f"not fully tested, because the server said to come back later: {labels}"
                + (f" and {len(postponed) - 3} more" if len(postponed) > 3 else "")
                + ". If that is a rate limit, raise it or set `rate-limit`."
            )
        self.notes[:0] = [note for note in notes if note not in self.notes]

    def _check_postponed(self) -> None:
        """A run must not pass when a rate limit has kept much of it from being tested."""
        limited = [answer for answer in self._crew.sender.health.postponed.values() if answer.status != 503]
        if len(limited) >= max(2, len(self._selected) * _MOST_POSTPONED):
            raise shut_out(limited[-1])

    def _report_suspects(self) -> None:
        """What was seen but not yet looked into must not be lost with the run."""
        broken_since = self._crew.sender.health.broken_since or math.inf
        for operation, suspects in self._crew.reacher.suspects.items():
            for suspect in suspects:
                is_wanted = operation in self._selected or suspect.fault.oracle in CRASHES
                if is_wanted and suspect.played.exchange.started < broken_since:
                    self._crew.investigator.report_as_seen(suspect)
            suspects.clear()

    def _found(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._unclaimed.append(finding)
        self._on_finding(finding)

    def _reach_pass(self) -> None:
        """A blocked operation gets another try, with more effort, once the others have had theirs."""
        reacher, memory = self._crew.reacher, self._crew.memory
        sorter = next(sorter for sorter in self._parts.sorters if sorter.name == self._settings.sorter)
        investigator = self._crew.investigator
        investigator.hurried = self._time.seconds < _HURRIED_SECONDS * len(self._selected)
        progress = Progress(memory.graph, memory.recipes.keys(), self._settings.seed or 0)
        for effort, time_limit in enumerate([self._time.share(share) for share in _REACH_SHARES]):
            reacher.time = time_limit
            pending = [op for op in self._selected if op not in self._crew.sender.reached and not runs_last(op)]
            for operation in sorter(pending, progress):
                # Against the clock, these take one request now, but new prerequisites later.
                if reacher.reach(operation, effort) and investigator.hurried:
                    investigator.time = self._time.share(1 / len(self._selected))
                    self._pursue(operation, investigator.confirmer.is_better_now)
                self._crew.sender.health.check()
                reached = len(self._waiting.keys() & self._crew.sender.reached)
                self._progress(f"reached {reached} of {len(self._selected)} operations")
        self._check_anyone_answers()
        for wanted in (lambda suspect: suspect.fault.oracle in CRASHES, lambda suspect: True):
            for operation in self._selected if investigator.hurried else ():
                investigator.time = self._time.share(1 / len(self._selected))
                self._pursue(operation, wanted)

    def _check_anyone_answers(self) -> None:
        """A port that hangs up on everything is a wrong address, not a fault of each operation."""
        answers = [played.response for played in self._crew.reacher.furthest.values()]
        hung_up = all(answer.failure in ("closed", "broken") for answer in answers)
        if hung_up and len(answers) >= _SILENT_OPERATIONS and not self._crew.sender.reached:
            raise RunStopped(
                f"no operation got an answer from {self._crew.sender.env.runner.transport.base}: {answers[0].note}"
            )

    def _test(self, operation: Operation) -> bool:
        """Returns whether there was a request to attack, and the time for it."""
        self._testing = operation
        crew, settings = self._crew, self._crew.inspector.settings(operation)
        # A worker can only guess how many of the items will come its way.
        done = len(self._selected) - len(self._waiting)
        to_come = max(len(self._selected) / self._processes - done, 1 + self._shared)
        if not (self._shared or runs_last(operation)):
            to_come += (_LAST_WEIGHT - 1) * sum(map(runs_last, self._waiting))
        budget = self._time.share(1 / to_come)
        budget.cases = math.inf if settings.time else settings.cases
        crew.investigator.time, crew.investigator.hurried = budget, budget.seconds < _HURRIED_SECONDS
        base = self._base(operation, budget)
        budget.spend(min(crew.reacher.attempts[operation], settings.cases // 4))
        self._follow_up(operation)
        attacks = base is not None and budget.seconds > 0
        if base is not None:
            if not budget.spent and not settings.disposable:
                self._notice_upsert(base)
            seed = zlib.crc32(f"{settings.seed} {operation.label}".encode())
            self._attack(Probe(crew, base, reached=operation in crew.memory.recipes, seed=seed), budget)
            self._follow_up(operation)
        return attacks

    def _notice_upsert(self, create: Case) -> None:
        """If a create answers with the record that has its name already, a common name could hit the user's."""
        crew, names = self._crew, [place for place in unique_places(create) if place[0] != "path"]
        if not (names and crew.memory.is_recipe(create) and crew.memory.routes.may_create(create.operation)):
            return
        about = crew.memory.deletion(create) or crew.memory.about(create, "GET")
        keys = [ref.selector for _, ref in refs(about) if ref.case is create] if about else []
        with suppress(Blocked, Forbidden, Unsendable):
            second = crew.stage.play(repeated(create), "setup") if keys else None
            if second and second.succeeded and all(second.select(k) == second.needs[create].select(k) for k in keys):
                crew.sender.care.upsert_keys[create.operation] = names
                crew.stage.ledger.strike(second)

    def _base(self, operation: Operation, budget: Budget) -> Case | None:
        """A request that succeeds now, else the one that got furthest."""
        crew = self._crew
        if self._shared and runs_last(operation):
            crew.reacher.obstacles[operation] = "it destroys in bulk, and other workers share the server"
            return None
        # Without a reach pass before it, an item has to build all that it needs.
        crew.reacher.time = (
            self._time.share(0.5) if self._shared or runs_last(operation) else Budget(until=budget.until)
        )
        reached_earlier = operation in crew.memory.recipes and not crew.investigator.hurried
        if reached_earlier and not budget.spent and not self._still_works(crew.memory.recipes[operation][0]):
            crew.memory.discard(crew.memory.recipes.get(operation, [None])[0])
        if operation in crew.sender.reached and operation not in crew.memory.recipes and not budget.spent:
            crew.reacher.again(operation)
        elif operation not in crew.sender.reached:
            if self._settings.disposable and destroys(operation):
                crew.reacher.reopen(operation)
            any(crew.reacher.reach(operation, effort) for effort in range(len(ATTEMPTS)))
        crew.reacher.time = Budget(until=budget.until)
        return self._best(operation)

    def _still_works(self, recipe: Case) -> bool:
        stage = self._crew.stage
        try:
            played = stage.play(recipe, "reach")
            if not played.succeeded and stage.mend(recipe):
                played = stage.play(recipe, "reach")
        except Blocked as blocked:
            self._crew.reacher.repair_prerequisite(blocked.played)
            return False
        except (Forbidden, Unsendable):
            return True
        self._crew.reacher.note(played)
        return played.succeeded

    def _follow_up(self, operation: Operation) -> None:
        """Pursue what the search for a success met: of this operation, and crashes of those with no item to come."""
        self._pursue(operation)
        for other in [found for found in self._crew.reacher.suspects if found not in self._waiting]:
            self._pursue(other, lambda suspect: suspect.operation in self._selected or suspect.fault.oracle in CRASHES)

    def _pursue(self, operation: Operation, wanted: Callable[[Suspect], bool] = lambda suspect: True) -> None:
        suspects = self._crew.reacher.suspects[operation]
        for suspect in list(filter(wanted, suspects)):
            suspects.remove(suspect)
            self._crew.investigator.pursue(replace(suspect, base=self._best(operation)))

    def _best(self, operation: Operation) -> Case | None:
        if recipes := self._crew.memory.recipes.get(operation):
            return recipes[0]
        furthest = self._crew.reacher.furthest.get(operation)
        return furthest.case if furthest and furthest.response.status != 401 else None

    def _attack(self, probe: Probe, budget: Budget) -> None:
        wanted = probe.settings.strategy
        strategies = [
            s for s in self._parts.strategies if s.phase in probe.settings.phases and (not wanted or s.name in wanted)
        ]
        shares = [getattr(strategy, "share", 1) for strategy in strategies]
        for index, strategy in enumerate(strategies):
            if budget.spent:
                return
            self._progress(f"{probe.operation.label}: {strategy.name}")
            probe.budget, probe.origin = budget.share(shares[index] / sum(shares[index:])), strategy.name
            with suppress(DocumentDefect):  # in an optional part, such as a second media type
                strategy(probe)
            probe.read_back.finish()

    def _blocker(self, operation: Operation) -> str:
        furthest, obstacle = self._crew.reacher.furthest.get(operation), self._crew.reacher.obstacles.get(operation)
        if furthest is None:
            return obstacle or f"{'the run stopped' if self.stopped else 'the time was up'} before it was tried"
        response = furthest.response
        text = self._crew.sender.env.runner.redactor.text(response.text[:10_000])  # before a secret is cut in two
        answer = f"answered {response.status}: {' '.join(text.split())[:200]}".removesuffix(": ")
        answer = answer if response.status else f"gave no answer: {response.note}"
        return f"{answer} (with other values, {obstacle})" if obstacle and response.status in (403, 404) else answer
