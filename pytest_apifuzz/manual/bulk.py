"""Replaying the captured calls of one route, or some findings, one after another."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.manual.catalog import Call
from pytest_apifuzz.manual.draft import DEFAULT_TIMEOUT, Refusal
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.manual.permissions import Consent, check_confirmation
from pytest_apifuzz.manual.sender import ManualSender, Unfinished

MOST_CALLS, MOST_IN_BATCH = 200, 50
_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Row:
    call: Call
    outcome: SendResult | None
    reason: str = ""
    """Why it was skipped."""

    @property
    def verdict(self) -> str:
        """`match`, `drift`, `transport-error` or `skipped`."""
        return self.outcome.drift.verdict if self.outcome and not self.reason else "skipped"

    @property
    def label(self) -> str:
        """What to show: the outcome's own verdict, which judges a finding and says what was not compared."""
        return self.outcome.verdict if self.outcome else "skipped"


class Bulk:
    """One consent and one opt-in cover the run. To stop it, ask for no more rows."""

    def __init__(
        self,
        manual: ManualSender,
        calls: Sequence[Call],
        consent: Consent,
        *,
        credentials: bool = False,
        bodies: bool = False,
        values: Mapping[str, Any] = {},
    ) -> None:
        if len(calls) > MOST_CALLS:
            raise UsageError(f"a bulk replay takes at most {MOST_CALLS} calls, not {len(calls)}")
        if len({call.route for call in calls}) > 1 and not all(call.finding for call in calls):
            raise UsageError("a bulk replay takes the calls of one route, or findings")
        ordered = sorted(calls, key=lambda call: call.number)
        self._waiting = deque((call, manual.open(call, credentials=credentials, bodies=bodies)) for call in ordered)
        for _, draft in self._waiting:
            check_confirmation(draft, consent)
        self._consent, self._values = consent, values
        self.resume(manual)
        self.totals: Counter[str] = Counter()
        """Rows so far, by verdict."""
        self.labels: Counter[str] = Counter()

    def resume(self, manual: ManualSender) -> None:
        """Give the remaining calls their time anew."""
        self._manual = manual
        seconds = sum(draft.steps * max(draft.timeout, DEFAULT_TIMEOUT) for _, draft in self._waiting)
        self.deadline = time.monotonic() + seconds + _GRACE_SECONDS

    @property
    def remaining_requests(self) -> int:
        """With set-up steps."""
        return sum(draft.steps for _, draft in self._waiting)

    @property
    def remaining(self) -> int:
        return len(self._waiting)

    def batch(self, size: int = MOST_IN_BATCH) -> Iterator[Row]:
        """Each row as soon as its answer is in."""
        if not 1 <= size <= MOST_IN_BATCH:
            raise UsageError(f"a batch is 1 to {MOST_IN_BATCH} calls")
        return (self._next() for _ in range(size) if self._waiting)

    def __iter__(self) -> Iterator[Row]:
        while self._waiting:
            yield from self.batch()

    def _next(self) -> Row:
        call, draft = self._waiting.popleft()
        try:
            if time.monotonic() >= self.deadline:
                raise Refusal("timeout", "the run's time is up")
            row = Row(call, self._manual.send(draft, self._consent, self._values, self.deadline, in_bulk=True))
        except Unfinished as unfinished:
            row = Row(call, unfinished.outcome, str(unfinished))
        except Refusal as refusal:
            row = Row(call, None, str(refusal))
        self.totals[row.verdict] += 1
        self.labels[row.label] += 1
        return row
