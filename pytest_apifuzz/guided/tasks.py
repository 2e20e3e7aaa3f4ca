"""From a look to all that is worth trying next, each with its rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.guided import media_types, parameters
from pytest_apifuzz.guided.codes import codes_for
from pytest_apifuzz.guided.injection import Injection
from pytest_apifuzz.guided.looks import LONGEST, Edit, Input, Look
from pytest_apifuzz.guided.markers import word_for
from pytest_apifuzz.guided.numbers import NumberSearch, direct_variables, is_numeric
from pytest_apifuzz.guided.progress import Progress, TaskKey
from pytest_apifuzz.guided.texts import TextProposer
from pytest_apifuzz.guided.values import ValueProposer
from pytest_apifuzz.knowledge.bodies import in_media_type
from pytest_apifuzz.knowledge.leads import Undocumented
from pytest_apifuzz.knowledge.routes import shape
from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.model.case import ABSENT, Case
from pytest_apifuzz.model.refs import refs
from pytest_apifuzz.watch.model import Reading, Test

_MOST_READINGS, _MOST_NUMBERS, _MOST_BITS = 16, 4, 200


class Rank(IntEnum):
    IN_CHANGED_CODE = 0
    OPENS_A_BRANCH = 1
    MAY_OPEN_ONE = 2
    GUESS = 3


class Task(NamedTuple):
    rank: Rank
    key: TaskKey
    do: Callable[[], object]


class Tasks:
    def __init__(self, probe: Probe, progress: Progress, send: Callable[[Case, int, Test | None], Look | None]) -> None:
        """`send` gives a look at a case, in the state of that number, for the sake of that test."""
        self._probe, self._progress, self._send, self._leads = probe, progress, send, probe.memory.leads
        self._injection = Injection(probe)
        self._in_successes: set[tuple[Test, int]] = set()
        self._steered: set[object] = set()
        """The inputs that a comparison has given a value."""
        self._readings: dict[object, int] = {}
        """Those that have made their proposals, with how much their look had passed."""

    def after(self, look: Look) -> Iterator[Task]:
        operation, is_own = look.case.operation, look.case.operation is self._probe.operation
        if shape(operation)[:1] != shape(self._probe.operation)[:1] and not any(refs(look.case)):
            return  # It was sent only for the code that it may make.
        for test, readings in look.inside.by_test.items():
            if (rank := self._rank(look, test)) is not None:
                for number, reading in enumerate(readings[:_MOST_READINGS]):
                    same = test, _setting(look), *reading.values
                    if look.passed > self._readings.get(same, 0) and not any(map(_is_huge, reading.values)):
                        self._readings[same] = look.passed
                        yield from self._for_reading(look, reading, rank)
                        yield from self._for_numbers(look, reading, number, rank)
        if look.inside.new:
            yield Task(Rank.OPENS_A_BRANCH, TaskKey(None, look), partial(self._without_the_rest, look))
        for place, maker, case in codes_for(look, self._leads.learned):
            key = TaskKey(None, maker, place.key, _setting(look))
            yield Task(Rank.MAY_OPEN_ONE, key, partial(self._send, case, look.state, None))
        for aim, attack in self._injection.tasks(look) if is_own else ():
            yield Task(Rank.OPENS_A_BRANCH, TaskKey(None, aim), attack)

    def _rank(self, look: Look, test: Test) -> Rank | None:
        """None if the test has nothing to add. Each member of a table may lead elsewhere, so that one always has."""
        if look.played.succeeded:
            self._in_successes.add((test, look.state))
        elif (test, look.state) in self._in_successes and not look.is_new:
            return None
        is_open, is_own = self._progress.is_open(test), look.case.operation is self._probe.operation and not look.state
        if not (is_open or test.kind in ("in", "key") or (is_own and test.kind not in ("made", "%", "truth"))):
            return None
        if self._leads.is_new_code(look.case.operation, test.at.function):
            return Rank.IN_CHANGED_CODE
        return Rank.OPENS_A_BRANCH if is_open else Rank.MAY_OPEN_ONE

    def _for_reading(self, look: Look, reading: Reading, rank: Rank) -> Iterator[Task]:
        test = reading.test
        for proposer in ValueProposer, TextProposer:
            for aim, edits in proposer(look, reading, self._progress.learner).proposals():
                # To change an earlier step costs more, so that needs an open test or a name that fits.
                is_likely = rank != Rank.MAY_OPEN_ONE or any(map(edits[0][0].is_called, test.operands))
                if is_likely or all(place.step is look.case for place, _ in edits):
                    key = TaskKey(test, aim, tuple(place.key for place, _ in edits), _setting(look))
                    yield Task(rank, key, partial(self._edit, look, test, *edits))
        for place in parameters.lacking(look, reading):
            yield Task(rank, TaskKey(test, place.pointer), partial(self._add_parameter, look, place, test))
        for media_type in media_types.wanted_by(look, reading, self._progress.learner):
            # Shared code may take a type only with one method.
            key = TaskKey(test, (media_type, look.case.operation.method), (), _setting(look))
            yield Task(rank, key, partial(self._send_as, look, media_type, test))

    def _for_numbers(self, look: Look, reading: Reading, number: int, rank: Rank) -> Iterator[Task]:
        test, values, tip = reading.test, reading.values, partial(self._tip, look, reading, number)
        if number >= _MOST_NUMBERS or not is_numeric(reading) or test.whole.is_about_a_secret:
            return
        is_a_code = any(map(secrecy, test.whole.names)) and not any(map(self._progress.learner.is_constant, values))
        if test.kind == "==" and (is_a_code or values[0] == values[1]):
            return
        if direct := direct_variables(look, reading):
            if test.kind == "<" or direct[0].kind != "value":  # Otherwise the other side is simply put in its place.
                limits = [one for one in values if one != direct[0].value and self._progress.learner.is_constant(one)]
                yield Task(rank, TaskKey(test, (number, *limits), direct[0].key, _setting(look)), tip)
        elif self._progress.is_open(test) and not number:
            yield Task(Rank.GUESS, TaskKey(test, "any input", (), _setting(look)), tip)

    def _edit(self, look: Look, test: Test, *edits: Edit) -> Look | None:
        self._steered.update(place.key for place, _ in edits)
        return self._send(look.changed(*edits), look.state, test)

    def _without_the_rest(self, look: Look) -> None:
        """New code may take for granted an optional field that only the fuller requests have."""
        steered = [one for one in look.inputs if one.key in self._steered and one.value is not ABSENT]

        def is_spare(place: Input) -> bool:
            usual, depth = self._probe.best(place.step.operation), len(place.pointer)
            is_optional = place.field and not place.field.required and type(place.pointer[-1]) is str
            is_steered = any(one.step is place.step and one.pointer[:depth] == place.pointer for one in steered)
            return bool(is_optional and usual and usual.get(place.pointer) is ABSENT and not is_steered)

        spare = [(one, ABSENT) for one in look.inputs if steered and one.value is not ABSENT and is_spare(one)]
        self._send(look.changed(*spare), look.state, None)

    def _add_parameter(self, look: Look, place: Input, test: Test) -> None:
        """It is reported only if the app's code then sees it."""
        self._progress.learner.remember(place, place.name)
        word, before = word_for(place.pointer), [reading.outcome for reading in look.inside.by_test[test]]
        found = self._edit(look, test, (place, word))
        after = found.inside.by_test.get(test, []) if found else []
        is_found = test.kind == "in" and any(one.outcome not in before for one in after)
        if (is_found or any(word in (*one.values, one.result) for one in after)) and parameters.is_worth_telling(place):
            where = str(place.pointer[0]), place.name, test.at.file, test.whole.span[0]
            self._leads.undocumented.append(Undocumented(look.case.operation.label, *where))

    def _send_as(self, look: Look, media_type: str, test: Test) -> None:
        memory = self._probe.memory
        if not media_types.may_change(look.case, memory.routes):
            return
        for case in in_media_type(look.case, media_type, memory):
            if (found := self._send(case, look.state, test)) and found.played.succeeded:
                return

    def _tip(self, look: Look, reading: Reading, number: int) -> None:
        if direct_variables(look, reading) or self._progress.is_open(reading.test):
            search = NumberSearch(lambda case: self._send(case, look.state, reading.test), reading.test, number)
            self._leads.limits[look.case.operation] += [side.case for side in search.sides(look)]


def _setting(look: Look) -> object:
    """What a refused request has tried may go further in one that succeeds, or in another state."""
    return look.case.operation, look.state, look.played.succeeded


def _is_huge(value: object) -> bool:
    return (type(value) is int and value.bit_length() > _MOST_BITS) or (type(value) is str and len(value) > 2 * LONGEST)
