"""A few attacks on each operation during the reach pass, which on a slow server leaves little time for the tests."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.reach_log import ReachLog
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.sender import Blocked
from pytest_apifuzz.errors import DocumentDefect, Forbidden, Unsendable
from pytest_apifuzz.generate.fields import apply
from pytest_apifuzz.generate.mutations import MutationOperator
from pytest_apifuzz.generate.sweep import sweep
from pytest_apifuzz.generate.waiting import asked_wait
from pytest_apifuzz.knowledge.crash_hints import CrashHints
from pytest_apifuzz.knowledge.routes import destroys, positions, shape
from pytest_apifuzz.model.case import Case, Change, Pointer

_ATTACKS, _MOST_ATTACKS, _LOOKED_AT = 6, 24, 60
_SHARE_OF_TIME, _AT_THE_START = 0.15, 0.04
"""Of the time that has passed, and of the whole budget."""
_QUICK = 0.1


class FirstAttacks:
    def __init__(self, judge: Judge, log: ReachLog, hints: CrashHints, operators: Sequence[MutationOperator]) -> None:
        self._judge, self._log, self._hints, self._operators = judge, log, hints, operators
        self._sent_in_paths: set[object] = set()
        self._began, self._seconds = time.monotonic(), 0.0

    def send(self, base: Case, fixed: Sequence[Pointer], resources: Resources) -> None:
        """Only where the set-up is quick. A crash is kept, to be looked into later."""
        started, is_slow = time.monotonic(), resources.usual_seconds(base) > _QUICK
        allowed = _SHARE_OF_TIME * (started - self._began)
        allowed = max(allowed, _AT_THE_START * (self._judge.settings(base.operation).time or 0))
        if self._seconds > allowed:
            return
        # A read costs no set-up, so it gets more while there is time to spare.
        count = _MOST_ATTACKS if base.operation.safe and self._seconds < allowed / 2 else _ATTACKS
        with suppress(DocumentDefect):
            changes = self._hints.first(islice(sweep(base, self._operators), _LOOKED_AT))
            # What is invalid is refused before the slow work begins.
            for change in islice(
                (one for one in changes if (one.breaks_schema or not is_slow) and self._is_new(base, one)), count
            ):
                case = apply(base, change)
                if resources.setup_seconds(case) > _QUICK or (destroys(base.operation) and change.pointer[0] != "path"):
                    continue
                if any(case.get(at) != base.get(at) for at in fixed) or asked_wait(case) > asked_wait(base):
                    continue
                try:
                    played = resources.play(case, "reach")
                except (Blocked, Forbidden, Unsendable):
                    continue
                for candidate in self._judge.candidates(played, accepted_before=False, crashes_only=True):
                    self._hints.note(change)
                    self._log.keep(replace(candidate, varied=case, change=change))
                if played.response.seconds > 10 * _QUICK:
                    break
        self._seconds += min(time.monotonic() - started, 3 * _QUICK)  # one that hangs must not cost the others theirs

    def _is_new(self, base: Case, change: Change) -> bool:
        """A parent's key is looked up by the same code in all operations beneath it, unless it has crashed that."""
        if change.pointer[0] != "path" or self._hints.knows(change):
            return True
        at = positions(base.operation)[str(change.pointer[1])]
        key = shape(base.operation)[:at], change.description
        is_new = key not in self._sent_in_paths
        self._sent_in_paths.add(key)
        return is_new
