"""What a testing strategy works with: one operation, a request that succeeded, and a way to send more."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Protocol

from pytest_apifuzz.engine.budget import Budget
from pytest_apifuzz.engine.crew import Crew
from pytest_apifuzz.engine.readback import ReadBack
from pytest_apifuzz.engine.reads import aside, long_list, reader
from pytest_apifuzz.engine.script import numbered
from pytest_apifuzz.engine.sender import Blocked
from pytest_apifuzz.engine.settling import Cached, settled
from pytest_apifuzz.engine.suspect import Suspect
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.generate.case import Case, Change, Pointer
from pytest_apifuzz.knowledge.configured import configured_places
from pytest_apifuzz.knowledge.refs import Played, fingerprint
from pytest_apifuzz.knowledge.refusals import gist
from pytest_apifuzz.knowledge.routes import destroys, only_asks
from pytest_apifuzz.oracles import state
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.settings import Phase, Settings
from pytest_apifuzz.spec.model import Operation

_BROKEN_CHAIN = (301, 307, 308, 403, 404, 409, 410, 412, 423)
_REFUSALS = (400, 403, 404, 409, 422)
_TIDY_EVERY = 100
_PATIENCE = 9
"""An item ends early after three time-outs or postponements, or nine endless answers."""


class Strategy(Protocol):
    """One way to test an operation. A `share` attribute, 1 by default, weighs its part of the budget."""

    name: str
    phase: Phase

    def __call__(self, probe: Probe) -> None: ...


class Probe:
    def __init__(self, crew: Crew, base: Case, *, reached: bool, seed: int) -> None:
        self.operation = base.operation
        self.base = base
        """The smallest request that succeeded or, if `reached` is false, the one that got furthest."""
        self.reached = reached
        self.seed = seed
        self.settings: Settings = crew.inspector.settings(self.operation)
        self.crew = crew
        self.budget = Budget()
        self.origin = ""
        self.fullest = crew.memory.recipes.get(self.operation, [base])[-1]
        self.refused: dict[str, dict[Pointer, Case]] = {}
        """Requests that the server turned down, by what it said and by the changed field, if there is just one."""
        self._sent = {hash(fingerprint(base))} if only_asks(self.operation) else set()
        self._patience = _PATIENCE
        self.read_back = ReadBack(crew, base)

    @property
    def exhausted(self) -> bool:
        """Strategies stop when this is true."""
        return self.budget.spent or self._patience <= 0

    @cached_property
    def fixed(self) -> list[Pointer]:
        """The places that no strategy may change: credentials and pinned values."""
        return [*self.crew.inspector.supplied(self.operation), *configured_places(self.base, self.settings.pinned)]

    def send(self, case: Case, change: Change | None = None) -> Played | None:
        """Send a variant of `base` and judge the answer. None if it was sent before, or may not be sent."""
        key = hash(fingerprint(case))
        if key in self._sent or any(case.get(pointer) != self.base.get(pointer) for pointer in self.fixed):
            return None
        self._sent.add(key)
        played = self.play(case)
        same_path = case.values.get("path") == self.base.values.get("path")
        if played and played.response.status in _BROKEN_CHAIN and same_path and self.crew.stage.renew(case):
            played = self.play(case)  # an earlier case may have renamed or used up the resource
        if played and (clashes := self.crew.stage.clashes(played)):
            # That takes two requests, and the lifecycle's rules show it with both.
            renamed = reduce(lambda new, at: new.set(at, self.base.get(at)), clashes, case)
            return self.send(renamed)
        if played is None:
            return None
        for suspect in self.crew.inspector.suspects(played, accepted_before=self.reached):
            self.crew.investigator.pursue(replace(suspect, varied=played.case, base=self.base, change=change))
        if played.succeeded and self.operation not in self.crew.memory.successes:
            self.crew.reacher.adopt(played)
        if played.succeeded and not only_asks(self.operation):
            self.crew.investigator.confirmer.history.append(case)
            if "sequences" in self.settings.phases and not destroys(self.operation):
                self.read_back(played, change)
        elif (
            (change.pointer[0] != "path" if change else same_path)
            and played.response.status in _REFUSALS
            and self.operation.method in ("POST", "PUT")
        ):
            self.refused.setdefault(gist(played.response), {}).setdefault(change.pointer if change else (), case)
        if len(self._sent) % _TIDY_EVERY == 0:
            self.read_back.finish()
            self.crew.stage.tidy()
        return played

    def report(self, played: Played, fault: Fault, shows: Callable[[Played], bool]) -> None:
        """Report a fault that the oracles do not see. `shows` tells whether a second play has it too."""
        if self.settings.checks(fault.oracle):
            self.crew.investigator.pursue(Suspect(fault, played, shows))

    def play(self, case: Case, *, watching: bool = True) -> Played | None:
        """Send a case of any operation, without judging the answer. If `watching`, a crash of its set-up counts."""
        return self._play(case, lambda played: played, watching=watching)

    def _play(self, case: Case, then: Callable[[Played], Played], *, watching: bool) -> Played | None:
        if self.crew.investigator.hurried and not self._can_afford(case):
            self.budget.until = 0
            return None
        try:
            played = self.crew.stage.play(case, self.origin, then)
        except (Forbidden, Unsendable):
            return None
        except Blocked as blocked:
            self.budget.spend()
            if watching:
                self.watch(blocked.played)
            return None
        self.budget.spend()
        response = played.response
        self._patience -= 3 if response.failure == "timeout" or is_postponed(response) else response.truncated
        return played

    def aside(self, case: Case) -> Played | None:
        """Send a case that only prepares a test, and so does not count as one."""
        return aside(self.crew, case)

    def _can_afford(self, case: Case) -> bool:
        """Slow set-up would take the time of later items. For a read it may cost more, since they can share it."""
        shared = only_asks(case.operation) and not case.after
        return self.crew.stage.setup_seconds(case) <= self.crew.investigator.time.seconds * (20 if shared else 2)

    def watch(self, played: Played, circumstance: str = "", *, apart: bool = False) -> None:
        """Judge an answer for crashes alone. One that is `apart` is not grouped with those that state brings about."""
        if played.response.status >= 500 or played.response.failure:
            for suspect in self.crew.inspector.suspects(played, accepted_before=False, crashes_only=True):
                fault = suspect.fault
                if apart and not self.crew.investigator.knows(suspect.operation, fault):
                    fault = replace(fault, signature=f"{fault.signature} {circumstance}")
                self.crew.investigator.pursue(replace(suspect, fault=fault, circumstance=circumstance))

    def verify(self, case: Case, fault: Fault, *, blamed: Operation | None = None, patient: bool = False) -> None:
        """Play a sequence, and report the fault if its check holds; if `patient`, only if it does after a pause too."""

        def shows(played: Played) -> bool:
            return state.holds(numbered(fault.check, played), [step.exchange for step in played.chain()])

        investigator, stage = self.crew.investigator, self.crew.stage
        operation = blamed or case.operation
        if not self.crew.inspector.settings(operation).checks(fault.oracle) or investigator.knows(operation, fault):
            return
        lasts = True

        def after_waiting(played: Played) -> Played:
            nonlocal lasts
            sender, again = self.crew.sender, partial(stage.again, origin=self.origin)
            seconds = sender.settle_seconds(*(step.case.operation for step in played.chain()))
            try:
                later = settled(played, shows, again, sender.env.runner.pause, seconds)
            except Cached:
                later = None
                self.note(
                    f"{fault.oracle} is not checked with {case.operation.label}, whose answers are cached for long; "
                    "to wait for that, set `settle`"
                )
            lasts = later is not None
            return later or played

        if not (played := self._play(case, after_waiting if patient else lambda played: played, watching=True)):
            return
        if case.identity != "user" or case.after:
            self.watch(played, f'it is sent as "{case.identity}"' if case.identity != "user" else "others came first")
        if lasts and shows(played):
            investigator.pursue(Suspect(fault, played, shows, blamed=blamed, patient=patient))

    def note(self, text: str) -> None:
        """Say something once in the run's summary."""
        if text not in self.crew.notes:
            self.crew.notes.append(text)

    def reader(self, write: Case, *, listing: bool = False) -> Case | None:
        """A read of what a create or an update stored, to be sent after it."""
        return reader(self.crew, write, listing=listing)

    def long_list(self, create: Case) -> Case | None:
        """A read of a long page of the list that a create adds to."""
        return long_list(self.crew, create)
