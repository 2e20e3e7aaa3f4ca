"""What a strategy works with: one operation, a request that succeeded, and a way to send more."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Protocol, TypeVar, cast

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.candidate import Candidate
from pytest_apifuzz.engine.findings.inquiry import Inquiry
from pytest_apifuzz.engine.reach import Reacher
from pytest_apifuzz.engine.readback import ReadBack
from pytest_apifuzz.engine.reads import Reads
from pytest_apifuzz.engine.results import Environment
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import DocumentDefect, Forbidden, Unsendable
from pytest_apifuzz.generate.mutations import MutationOperator
from pytest_apifuzz.knowledge.bodies import says_nothing
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.refusals import gist
from pytest_apifuzz.knowledge.routes import destroys, only_asks
from pytest_apifuzz.model.case import Case, Change, Pointer
from pytest_apifuzz.model.refs import Played, fingerprint
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.settings import Phase, Settings
from pytest_apifuzz.wire import lanes

_BROKEN_CHAIN = (301, 307, 308, 403, 404, 409, 410, 412, 423)
_REFUSALS = (400, 403, 404, 409, 422)
_TIDY_EVERY = 100
_T = TypeVar("_T")


class Strategy(Protocol):
    """One way to test an operation. A `share` attribute, 1 by default, weighs its part of the budget."""

    name: str
    phase: Phase

    def __call__(self, probe: Probe) -> None: ...


@dataclass
class OperationTest:
    """What the strategies of one operation's test have in common."""

    base: Case
    fullest: Case
    reached: bool
    seed: int
    settings: Settings
    env: Environment
    time: TimeLimit
    operators: Sequence[MutationOperator]
    checks: Sequence[Any]
    refused: dict[str, dict[Pointer, Case]] = field(default_factory=dict)
    """Requests that the server turned down, by what it said and by the changed field, if there is just one."""
    sent: set[int] = field(default_factory=set)
    work: dict[object, object] = field(default_factory=dict)
    statuses: Counter[int] = field(default_factory=Counter)
    patience: int = 9
    """The test ends early after three time-outs or postponements, or nine endless answers."""

    @property
    def was_thorough(self) -> bool:
        """Whether a bug that was not met may be gone: values were varied, and mostly got past the access check."""
        varies = not self.settings.strategy and not {"sweep", "fuzz"}.isdisjoint(self.settings.phases)
        return varies and 2 * (self.statuses[401] + self.statuses[403]) <= self.statuses.total()


class Probe:
    def __init__(
        self, test: OperationTest, resources: Resources, reacher: Reacher, inquiry: Inquiry, memory: Memory
    ) -> None:
        self.operation, self.seed, self.settings = test.base.operation, test.seed, test.settings
        self.base = test.base
        """The smallest request that succeeded or, if `reached` is false, the one that got furthest."""
        self.reached = test.reached
        self.test, self.memory, self.inquiry, self.runner = test, memory, inquiry, test.env.runner
        self.budget, self._origin, self._is_too_slow = Budget(), "setup", False
        self._resources, self._reacher = resources, reacher
        self.reach, self.prepared, self.fixed_places = reacher.reach, reacher.prepared, reacher.fixed_places
        self.best, self.adopt = reacher.best, reacher.adopt
        self.tidy, self.leave, self.is_slow = resources.tidy, resources.leave, resources.is_slow
        self.fixed = self.fixed_places(self.base)
        self.reads = Reads(memory, reacher, self.prepare, hurried=test.time.hurried)
        self._read_back = ReadBack(self.base, resources, self.reads, inquiry, memory, test.time)
        if only_asks(self.operation):
            test.sent.add(hash(fingerprint(self.base)))

    def run(self, strategy: Strategy, budget: Budget) -> None:
        self.budget, self._origin, self._is_too_slow = budget, strategy.name, False
        with suppress(DocumentDefect):  # in an optional part, such as a second media type
            strategy(self)
        self._read_back.finish()

    def finish(self) -> None:
        self._read_back.finish_pending()

    def can_start(self) -> bool:
        """Whether this lane can have prerequisites of its own. Of some things there can be only one."""
        if not self._resources.lacks_any(self.base):
            return True
        played = self.play(self.base.copy(), watching=False)
        return bool(played and played.succeeded == self.reached)

    def shared(self, name: str, make: Callable[[], _T]) -> _T:
        """The same in all lanes of a strategy. Of an iterator, each lane gets the items that it takes."""
        work, key = self.test.work, (self._origin, name)
        if key not in work:
            work[key] = make()
        return cast("_T", work[key])

    @property
    def exhausted(self) -> bool:
        """Strategies stop when this is true."""
        return self.budget.spent or self._is_too_slow or self.test.patience <= 0

    def send(self, case: Case, change: Change | None = None) -> Played | None:
        """Send a variant of `base` and judge the answer. None if it was sent before, or may not be sent."""
        key, sent = hash(fingerprint(case)), self.test.sent
        if key in sent or any(case.get(pointer) != self.base.get(pointer) for pointer in self.fixed):
            return None
        sent.add(key)
        played = self.play(case)
        same_path = case.values.get("path") == self.base.values.get("path")
        if played and played.response.status in _BROKEN_CHAIN and same_path and self._resources.renew(case):
            played = self.play(case)  # an earlier case may have renamed or used up the resource
        if played and (clashes := self._resources.clashes(played)):
            # That takes two requests, and the search for conflicts shows it with both.
            return self.send(reduce(lambda new, at: new.set(at, self.base.get(at)), clashes, case))
        if played is None:
            return None
        self.test.statuses[played.response.status] += same_path
        for candidate in self.inquiry.candidates(played, accepted_before=self.reached):
            self.inquiry.pursue(replace(candidate, varied=played.case, base=self.base, change=change))
        if played.succeeded and self.operation not in self.memory.successes and not says_nothing(case):
            self._reacher.adopt(played)
        if played.succeeded and not only_asks(self.operation):
            self.inquiry.note_write(case)
            if "sequences" in self.settings.phases and not destroys(self.operation) and case.identity != "throwaway":
                self._read_back(played, change)
        elif (
            (change.pointer[0] != "path" if change else same_path)
            and played.response.status in _REFUSALS
            and self.operation.method in ("POST", "PUT", "PATCH")
        ):
            self.test.refused.setdefault(gist(played.response), {}).setdefault(change.pointer if change else (), case)
        if len(sent) % _TIDY_EVERY == 0:
            self._read_back.finish()
            self.tidy()
        return played

    def report(self, played: Played, fault: Fault, shows: Callable[[Played], bool]) -> None:
        """Report a fault that the oracles do not see. `shows` tells whether a second play has it too."""
        if self.settings.checks(fault.oracle):
            self.inquiry.pursue(Candidate(fault, played, shows))

    def play(
        self,
        case: Case,
        *,
        watching: bool = True,
        doubted: Callable[[Played], bool] | None = None,
        by: Callable[[Case], Played] | None = None,
    ) -> Played | None:
        """Send a case of any operation, without judging the answer. If `watching`, a crash of its set-up counts.

        While the answer is `doubted`, its reads are sent again, until the writes have had time to settle.
        `by` is what `together` gave.
        """
        if self.test.time.hurried and not self._can_afford(case):
            self._is_too_slow = True
            return None
        try:
            played = by(case) if by else self._resources.play(case, self._origin, doubted, self._until)
        except (Forbidden, Unsendable):
            return None
        except Blocked as blocked:
            self.budget.spend()
            if watching:
                self.watch(blocked.played)
            return None
        self.budget.spend()
        response = played.response
        self.test.patience -= 3 if response.failure == "timeout" or is_postponed(response) else response.truncated
        return played

    def together(self) -> AbstractContextManager[Callable[[Case], Played]]:
        return self._resources.together(self._origin, self._until)

    def prepare(self, case: Case) -> Played | None:
        """Send a case that only prepares a test, and so does not count as one."""
        with suppress(Blocked, Forbidden, Unsendable):
            return None if self.test.time.is_up else self._resources.play(case, "setup", until=self._until)
        return None

    @property
    def _until(self) -> float:
        """A lane does not finish its sequence when the time is up, because all the others would wait for it."""
        return self.test.time.until if lanes.are_running() else math.inf

    def _can_afford(self, case: Case) -> bool:
        """Slow set-up would take the time of later tests. For a read it may cost more, since they can share it."""
        shared = only_asks(case.operation) and not case.after
        return self._resources.setup_seconds(case) <= self.test.time.seconds * (20 if shared else 2)

    def watch(self, played: Played, circumstance: str = "", *, apart: bool = False) -> None:
        """Judge an answer for crashes and leaks. A crash that is `apart` is not grouped with those of state."""
        for leak in self.inquiry.leaks(played):
            if not self.inquiry.has_finding(leak.operation, leak.fault.oracle):
                self.inquiry.pursue(replace(leak, circumstance=circumstance))
        if played.response.status >= 500 or played.response.failure:
            for candidate in self.inquiry.candidates(played, accepted_before=False, crashes_only=True):
                fault = candidate.fault
                if apart and not self.inquiry.knows(candidate.operation, fault):
                    fault = replace(fault, signature=f"{fault.signature} {circumstance}")
                self.inquiry.pursue(replace(candidate, fault=fault, circumstance=circumstance))

    def watch_sequence(self, played: Played) -> None:
        if played.case.copies > 1:
            return  # Our own load causes no finding.
        if played.case.identity != "user":
            self.watch(played, f'it is sent as "{played.case.identity}"')
        elif played.case.after:
            self.watch(played, "others came first")

    def note(self, text: str) -> None:
        """Say something once in the run's summary."""
        self.inquiry.note(text)
