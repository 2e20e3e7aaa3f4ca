"""Reading back what a write stored: odd values often do their harm when they are read, singly or in a list."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_apifuzz.engine.budget import TimeLimit
from pytest_apifuzz.engine.findings.inquiry import Inquiry
from pytest_apifuzz.engine.reads import Reads
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import Forbidden, Unsendable
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.model.case import Case, Change
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.settings import CRASHES
from pytest_apifuzz.spec.model import Operation

_CREATES_PER_LIST = 10


class ReadBack:
    def __init__(
        self, base: Case, resources: Resources, reads: Reads, inquiry: Inquiry, memory: Memory, time: TimeLimit
    ) -> None:
        self._base, self._resources, self._reads = base, resources, reads
        self._inquiry, self._memory, self._time = inquiry, memory, time
        self._unlisted: list[tuple[Case, Change | None]] = []
        self._pending: list[tuple[Played, Change | None]] = []
        self._page: Callable[[Case], list[Case]] | None = None
        self._spoilt: set[Operation] = set()
        """Reads that crash from now on, whatever is stored."""

    def __call__(self, written: Played, change: Change | None) -> None:
        write = written.case
        if self._resources.is_pending(written):
            self._pending += [(written, change)] if self._memory.created(written) else []
            return
        self._check(write, change, listing=False)
        if self._memory.created(written) and self._memory.about(write, "DELETE") and not self._resources.isolated:
            # One list shows many creates. If it crashes, they can be deleted and made again one by one.
            if not (self._page or change or self._time.hurried):
                self._page = self._reads.showing(write, exactly=True)
            self._unlisted.append((write, change))
            if len(self._unlisted) >= _CREATES_PER_LIST:
                self.finish()
        elif (change or write.values == self._base.values) and not self._time.hurried:
            self._check(write, change, listing=True)

    def finish_pending(self) -> None:
        """At the end of the test, so that the server has had all its time for the jobs."""
        for written, change in self._pending:
            if self._resources.is_pending(written) and not self._time.is_up:
                self._check(written.case, change, listing=False)

    def finish(self) -> None:
        unlisted, self._unlisted = self._unlisted, []
        played = self._read(unlisted[-1][0], listing=True) if unlisted else None
        if played and played.response.status >= 500:
            for write, change in unlisted:
                self._resources.tidy()
                if not self._time.is_up:
                    self._check(write, change, listing=True)

    def _read(self, write: Case, *, listing: bool) -> Played | None:
        read = self._then(write, listing=listing)
        if read is not write and read.operation not in self._spoilt and self._reads.reach(read.operation):
            with suppress(Blocked, Forbidden, Unsendable):
                return self._resources.play(read, "read-back")
        return None

    def _check(self, write: Case, change: Change | None, *, listing: bool) -> None:
        played = self._read(write, listing=listing)
        if played is None or played.response.status // 100 == 4:
            return
        if not listing and change:
            self._memory.facts["read back", write.operation, played.case.operation] = True
        # That an invalid value comes back as it was stored is no second fault.
        maybe_invalid = change is None or change.breaks_schema
        for candidate in self._inquiry.candidates(played, accepted_before=False, crashes_only=maybe_invalid):
            if candidate.fault.oracle in (*CRASHES, "response-schema", "data-leak"):
                then = partial(self._then, listing=listing)
                stored = replace(candidate, varied=write, base=self._base, change=change, then=then)
                self._inquiry.pursue(replace(stored, circumstance="it has been stored"))
            if candidate.fault.oracle in CRASHES:
                self._resources.tidy()
                if self._inquiry.knows(played.case.operation, candidate.fault):
                    self._spoilt.add(played.case.operation)

    def _then(self, write: Case, *, listing: bool) -> Case:
        pages = self._page(write) if listing and self._page else []
        return pages[-1] if pages else self._reads.reader(write, listing=listing) or write
