"""One operation's guided search: each look proposes more, and those that may open a branch are sent first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.generate.waiting import asked_wait
from pytest_apifuzz.guided import parameters
from pytest_apifuzz.guided.codes import codes_for
from pytest_apifuzz.guided.injection import Injection
from pytest_apifuzz.guided.judging import judge
from pytest_apifuzz.guided.learning import Learner
from pytest_apifuzz.guided.looks import Edit, Input, Look
from pytest_apifuzz.guided.markers import word_for
from pytest_apifuzz.guided.numbers import NumberSearch, direct_variables, is_numeric
from pytest_apifuzz.guided.proposals import Proposer
from pytest_apifuzz.guided.sparing import Sparing
from pytest_apifuzz.knowledge.leads import Undocumented
from pytest_apifuzz.knowledge.routes import only_asks, shape
from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.model.refs import Played, fingerprint, prerequisites, refs
from pytest_apifuzz.watch.model import Reading, Test

Task = Callable[[], object]
_IN_NEW_CODE, _OPENS_A_BRANCH, _MAY_OPEN_ONE, _GUESS = range(4)
_MOST_READINGS, _MOST_NUMBERS = 16, 4
_STUCK = 24
_PATIENCE = 4
"""Code that many operations share proposes the same to each. After so many tries that showed nothing, it is dropped."""


class _Key(NamedTuple):
    """Tells one task from another."""

    test: Test | None
    aim: object
    places: object = ()
    setting: object = None


class Progress:
    """What the searches of all operations share."""

    def __init__(self, probe: Probe) -> None:
        self.learner = Learner(probe.runner.watcher, probe.memory)
        self.outcomes: set[tuple[Test, bool | None]] = set()
        self.sparing = Sparing(probe.runner.watcher.spare)
        self.known = 0
        """Grows with each new outcome and branch."""
        self.in_vain: Counter[object] = Counter()

    def is_worth_trying(self, key: _Key) -> bool:
        is_moot = key.test and key.test.kind == "truth" and not self.is_open(key.test)
        return not is_moot and self.in_vain[key.test, key.aim] < _PATIENCE

    def is_open(self, test: Test) -> bool:
        """Whether it has come out only one way so far."""
        return test.kind not in ("made", "%") and not {(test, True), (test, False)} <= self.outcomes


class Search:
    def __init__(self, probe: Probe, progress: Progress) -> None:
        self._probe, self._progress, self._leads = probe, progress, probe.memory.leads
        self._looks: dict[object, Look | None] = {}
        self._outcomes: set[tuple[Test, bool | None]] = set()
        self._pending: list[dict[_Key, tuple[int, Task]]] = [{} for _ in range(_GUESS + 1)]
        self._done: set[_Key] = set()
        self._in_successes: set[tuple[Test, int]] = set()
        self._readings: dict[object, int] = {}
        """Those that have made their proposals, with how much their look had passed."""
        self._built_on: list[Case] = []
        self._last_news, self._waiting = 0, list[Candidate]()
        self._injection = Injection(probe)
        progress.sparing.start()
        self.looks: list[Look] = []
        self.kept: list[Look] = []
        """Those that showed something new."""

    def look(self, case: Case, state: int = 0) -> Look | None:
        """Sends the case unless it was sent before, judges the answer, and notes what to try next."""
        probe, key = self._probe, fingerprint(case)
        if key in self._looks or probe.exhausted or asked_wait(case) > asked_wait(probe.base):
            return self._looks.get(key)
        played, sparing = self._play(case), self._progress.sparing
        if played and sparing.spared and (new := played.exchange.inside and played.exchange.inside.new):
            sparing.wake()  # The new code may hand an input to one of those functions.
            again = self._play(case)
            if again and again.response.status == played.response.status:
                played, again.exchange.inside.new = again, [*new, *again.exchange.inside.new]
        self._looks[key] = look = Look(played, probe.fixed_places, state) if played and played.exchange.inside else None
        if look:
            self._note(look)
            self._waiting += judge(look, probe)
        return look

    def _play(self, case: Case) -> Played | None:
        """On resources that no other look has changed."""
        if not only_asks(case.operation) or prerequisites(case) != self._built_on:
            self._probe.tidy()
        self._built_on = prerequisites(case) if only_asks(case.operation) else [case]
        return self._probe.play(case)

    def run(self) -> None:
        """Of equally likely tasks the latest goes first, so that what has been passed adds up in one request."""
        progress, start = self._progress, len(self.looks)
        while not self._probe.exhausted and (tasks := next(filter(None, self._pending), None)):
            key, (_, task) = tasks.popitem()
            if self.is_stuck(start, 2 if any(tasks is likely for likely in self._pending[:_MAY_OPEN_ONE]) else 1):
                tasks.clear()
                start = len(self.looks) - _STUCK // 2
                continue
            if key not in self._done and progress.is_worth_trying(key):
                self._done.add(key)
                known = progress.known
                task()
                progress.in_vain[key.test, key.aim] += bool(key.test) and progress.known == known

    def finish(self) -> None:
        while self._waiting:
            self._probe.inquiry.pursue(self._waiting.pop(0))

    def is_stuck(self, since: int, patience: int = 1) -> bool:
        """Whether many looks, from the one of this number on, have shown the run nothing new."""
        return len(self.looks) - max(since, self._last_news) >= patience * _STUCK * max(
            self._probe.settings.cases / 100, 1
        )

    def start_again_from(self, look: Look, state: int) -> None:
        """In a new state, what was tried before may lead elsewhere."""
        look.state = state
        self._go_on_from(look)

    def _note(self, look: Look) -> None:
        operation, inside, progress = look.case.operation, look.inside, self._progress
        outcomes = {(reading.test, reading.outcome) for reading in inside.readings}
        look.is_new = bool(inside.new or outcomes - self._outcomes)
        if outcomes - progress.outcomes and not inside.new:
            self._leads.steps[operation].append(look.case)
        self._outcomes |= outcomes
        known = progress.known
        progress.known += len(outcomes - progress.outcomes) + len(inside.new)
        self._last_news = len(self.looks) if progress.known > known else self._last_news
        progress.outcomes |= outcomes
        self._leads.functions[operation].update(test.at.function for test in inside.by_test)
        self.looks.append(look)
        self.kept += [look] if look.is_new else []
        self._go_on_from(look)

    def _go_on_from(self, look: Look) -> None:
        """Of two looks that propose the same, the one that has passed more is built on."""
        tests = sum(1 + any(one.outcome for one in readings) for readings in look.inside.by_test.values())
        passed = 100 * tests + min(len(look.played.given), 99)  # More inputs leave more to vary.
        tasks = list(self._tasks(look, passed))
        wanted = (key.test for rank, key, _ in tasks if rank != _GUESS and self._progress.is_worth_trying(key))
        self._progress.sparing.note(look.case.operation, look.inside, (test.at.function for test in wanted if test))
        for rank, key, task in reversed(tasks):  # The first condition comes last, and so is tried first.
            pending = self._pending[rank]
            if key not in self._done and (key not in pending or passed > pending[key][0]):
                pending.pop(key, None)
                pending[key] = passed, task

    def _tasks(self, look: Look, passed: int) -> Iterator[tuple[int, _Key, Task]]:
        operation = look.case.operation
        if shape(operation)[:1] != shape(self._probe.operation)[:1] and not any(refs(look.case)):
            return  # It was sent only for the code that it may make.
        # What a refused request has tried may go further in one that succeeds.
        setting = operation, look.state, look.played.succeeded
        for test, readings in look.inside.by_test.items():
            if look.played.succeeded:
                self._in_successes.add((test, look.state))
            elif (test, look.state) in self._in_successes and not look.is_new:
                continue
            is_open = self._progress.is_open(test)
            is_own = operation is self._probe.operation and not look.state
            if not (is_open or test.kind in ("in", "key") or (is_own and test.kind not in ("made", "%", "truth"))):
                continue
            is_new_code = self._leads.is_new_code(operation, test.at.function)
            rank = _IN_NEW_CODE if is_new_code else _OPENS_A_BRANCH if is_open else _MAY_OPEN_ONE
            for number, reading in enumerate(readings[:_MOST_READINGS]):
                known = self._readings.get(same := (test, setting, *reading.values), 0)
                if passed > known:
                    self._readings[same] = passed
                    yield from self._tasks_of(look, reading, number, rank, setting)
        for place, name, case in codes_for(look, self._leads.learned):
            yield _MAY_OPEN_ONE, _Key(None, name, place.key, setting), partial(self.look, case, look.state)
        for aim, task in self._injection.tasks(look) if operation is self._probe.operation else ():
            yield _OPENS_A_BRANCH, _Key(None, aim), task

    def _tasks_of(
        self, look: Look, reading: Reading, number: int, rank: int, setting: object
    ) -> Iterator[tuple[int, _Key, Task]]:
        test, learner = reading.test, self._progress.learner
        for aim, edits in Proposer(look, reading, learner).proposals():
            places = tuple(place.key for place, _ in edits)
            if (
                rank != _MAY_OPEN_ONE
                or all(place.step is look.case for place, _ in edits)
                or any(edits[0][0].is_called(one) for one in test.operands)
            ):
                yield rank, _Key(test, aim, places, setting), partial(self._edit, look, *edits)
        for place in parameters.lacking(look, reading):
            yield rank, _Key(test, place.pointer), partial(self._add_parameter, look, place, test)
        if number >= _MOST_NUMBERS or not is_numeric(reading) or test.whole.is_about_a_secret:
            return
        is_a_code = any(map(secrecy, test.whole.names)) and not any(map(learner.is_constant, reading.values))
        if test.kind == "==" and (is_a_code or reading.values[0] == reading.values[1]):
            return
        task = partial(self._tip, look, reading, number)
        if direct := direct_variables(look, reading):
            if test.kind == "<" or direct[0].kind != "value":  # Otherwise the other side is simply put in its place.
                yield rank, _Key(test, (number, direct[0].key), (), setting), task
        elif self._progress.is_open(test) and not number:
            yield _GUESS, _Key(test, "any input", (), setting), task

    def _edit(self, look: Look, *edits: Edit) -> Look | None:
        return self.look(look.changed(*edits), look.state)

    def _add_parameter(self, look: Look, place: Input, test: Test) -> None:
        """It is reported only if the app's code then sees it."""
        self._progress.learner.remember(place, place.name)
        found, word = self._edit(look, (place, word_for(place.pointer))), word_for(place.pointer)
        before = [reading.outcome for reading in look.inside.by_test[test]]
        after = found.inside.by_test.get(test, []) if found else []
        is_read = any(
            word in (*one.values, one.result) or (test.kind == "in" and one.outcome not in before) for one in after
        )
        if is_read and parameters.is_worth_telling(place):
            where = str(place.pointer[0]), place.name, test.at.file, test.whole.span[0]
            self._leads.undocumented.append(Undocumented(look.case.operation.label, *where))

    def _tip(self, look: Look, reading: Reading, number: int) -> None:
        if direct_variables(look, reading) or self._progress.is_open(reading.test):
            search = NumberSearch(partial(self.look, state=look.state), reading.test, number)
            self._leads.limits[look.case.operation] += [side.case for side in search.sides(look)]
