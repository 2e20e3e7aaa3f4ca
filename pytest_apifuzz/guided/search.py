"""One operation's guided search: each look proposes more, and those that may open a branch are sent first."""

from __future__ import annotations

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.waiting import asked_wait
from pytest_apifuzz.guided.judging import judge
from pytest_apifuzz.guided.looks import Look
from pytest_apifuzz.guided.progress import Progress, TaskKey
from pytest_apifuzz.guided.tasks import Rank, Task, Tasks
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, fingerprint, prerequisites
from pytest_apifuzz.watch.model import Test

_STUCK = 24
"""Looks in a row that show nothing new, for the default of 100 `cases`."""


class Search:
    def __init__(self, probe: Probe, progress: Progress) -> None:
        self._probe, self._progress, self._leads = probe, progress, probe.memory.leads
        self._tasks = Tasks(probe, progress, self.glance)
        self._pending: dict[Rank, dict[TaskKey, tuple[int, Task]]] = {rank: {} for rank in Rank}
        """Each with how much its look had passed."""
        self._done: set[TaskKey] = set()
        self._sent: dict[object, Look | None] = {}
        self._outcomes: set[tuple[Test, bool | None]] = set()
        self._built_on: list[Case] = []
        self._last_news, self._waiting = 0, list[Candidate]()
        self.looks: list[Look] = []

    @property
    def kept(self) -> list[Look]:
        return [look for look in self.looks if look.is_new]

    def look(self, case: Case, state: int = 0) -> Look | None:
        """Sends the case unless it was sent before, judges the answer, and notes what to try next."""
        return self._send(case, state, frozenset(), "")

    def glance(self, case: Case, state: int = 0, at: Test | None = None) -> Look | None:
        """A look that spares the costly functions, but for that of the test. What shows news is sent again in full."""
        return self._send(case, state, self._progress.sparing.functions, at.at.function if at else "")

    def _send(self, case: Case, state: int, spared: frozenset[str], wanted: str) -> Look | None:
        probe, key = self._probe, fingerprint(case)
        if key in self._sent or probe.exhausted or asked_wait(case) > asked_wait(probe.base):
            return self._sent.get(key)
        played = self._play(case, spared, wanted)
        if played and spared - {wanted} and self._progress.is_news(inside := played.exchange.inside):
            again = self._play(case, frozenset(), "")
            if again and again.response.status == played.response.status:
                played, again.exchange.inside.new = again, [*inside.new, *again.exchange.inside.new]
        self._sent[key] = look = Look(played, probe.fixed_places, state) if played else None
        if look:
            self._note(look)
            self._waiting += judge(look, probe)
        return look

    def run(self, least: Rank = Rank.GUESS) -> None:
        """Of equally likely tasks the latest goes first, so that what has been passed adds up in one request."""
        progress, start = self._progress, len(self.looks)
        wanted = [tasks for rank, tasks in self._pending.items() if rank <= least]
        while not self._probe.exhausted and (tasks := next(filter(None, wanted), None)):
            key, (_, task) = tasks.popitem()
            if self.is_stuck(start, 2 if task.rank < Rank.MAY_OPEN_ONE else 1):
                tasks.clear()
                start = len(self.looks) - _STUCK // 2
            elif key not in self._done and progress.is_worth_trying(key):
                self._done.add(key)
                known = progress.known
                task.do()
                if progress.known == known:
                    progress.note_failure(key)

    def start_again_from(self, look: Look, state: int) -> None:
        """In a new state, what was tried before may lead elsewhere."""
        look.state = state
        self._go_on_from(look)

    def is_stuck(self, since: int, patience: int = 1) -> bool:
        """Whether many looks, from the one of this number on, have shown the run nothing new."""
        effort = max(self._probe.settings.cases / 100, 1)
        return len(self.looks) - max(since, self._last_news) >= patience * effort * _STUCK

    def finish(self) -> None:
        while self._waiting:
            self._probe.inquiry.pursue(self._waiting.pop(0))

    def _play(self, case: Case, spared: frozenset[str], wanted: str) -> Played | None:
        """On resources that no other look has changed."""
        watcher, costly = self._probe.runner.watcher, self._progress.sparing.functions
        if not only_asks(case.operation) or prerequisites(case) != self._built_on:
            self._probe.tidy()
        self._built_on = prerequisites(case) if only_asks(case.operation) else [case]
        watcher.spare(spared, wanted)
        try:
            return self._probe.play(case)
        finally:
            watcher.spare(costly, wanted)

    def _note(self, look: Look) -> None:
        operation, inside = look.case.operation, look.inside
        look.is_new = bool(inside.new or inside.outcomes - self._outcomes)
        self._outcomes |= inside.outcomes
        self._progress.sparing.note(operation, inside)
        if self._progress.note(inside):
            self._last_news = len(self.looks)
            self._leads.steps[operation] += [] if inside.new else [look.case]
        self._leads.functions[operation].update(test.at.function for test in inside.by_test)
        self.looks.append(look)
        self._go_on_from(look)

    def _go_on_from(self, look: Look) -> None:
        """Of two looks that propose the same, the one that has passed more is built on."""
        for task in reversed(list(self._tasks.after(look))):  # The first condition comes last, and so is tried first.
            pending = self._pending[task.rank]
            if task.key not in self._done and (task.key not in pending or look.passed > pending[task.key][0]):
                pending.pop(task.key, None)
                pending[task.key] = look.passed, task
