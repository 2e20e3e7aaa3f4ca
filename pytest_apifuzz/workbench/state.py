"""What the server remembers between requests. All of it is gone when the server stops."""

from __future__ import annotations

import copy
import itertools
import os
import tempfile
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from flask import current_app
from werkzeug.local import LocalProxy

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.manual.bulk import Bulk, Row
from pytest_apifuzz.manual.catalog import Call, Catalog
from pytest_apifuzz.manual.history import Deleted
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.manual.permissions import configured_base
from pytest_apifuzz.manual.sender import ManualSender

_T = TypeVar("_T")
_MOST_RECENT, _MOST_DRAFTS = 20, 200


class Recent(Generic[_T]):
    def __init__(self, noun: str) -> None:
        self._noun, self._numbers = noun, itertools.count(1)
        self._kept: dict[int, _T] = {}

    def add(self, entry: _T) -> int:
        self._kept[number := next(self._numbers)] = entry
        self._kept.pop(number - _MOST_RECENT, None)
        return number

    def items(self) -> list[tuple[int, _T]]:
        """The newest first."""
        return list(self._kept.items())[::-1]

    def discard(self, number: int) -> None:
        self._kept.pop(number, None)

    def __getitem__(self, number: int) -> _T:
        if number not in self._kept:
            raise UsageError(f"this {self._noun} is no longer kept; send again")
        return self._kept[number]


@dataclass(frozen=True)
class Sent:
    outcome: SendResult
    manual: ManualSender
    """Holds the response as it was before redaction, to extract from."""


@dataclass
class Sending:
    """One press of Send. The page names it by a ticket, to cancel it or to get its result after a reload."""

    cancelled: threading.Event = field(default_factory=threading.Event)
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held while it is in flight."""
    result: int | None = None
    history_id: int | None = None


@dataclass
class BulkRun:
    bulk: Bulk
    stopped: bool = False
    _turn: threading.Lock = field(default_factory=threading.Lock)
    calls: Collection[int] = ()

    def until_stopped(self, batch: Iterator[Row]) -> Iterator[Row]:
        with self._turn:
            while not self.stopped and (row := next(batch, None)):
                yield row

    def wait(self) -> None:
        """Until no call is in flight."""
        with self._turn:
            pass

    def progress(self) -> dict[str, Any]:
        bulk = self.bulk
        counts = {"totals": bulk.totals, "verdicts": bulk.labels}
        return {**counts, "remaining": bulk.remaining, "remaining_requests": bulk.remaining_requests}


class WorkbenchState:
    def __init__(self, catalog: Catalog, manual: ManualSender) -> None:
        self.catalog, self.manual = catalog, manual
        self.target = configured_base(manual.settings, manual.api)
        self.results, self.runs = Recent[Sent]("result"), Recent[BulkRun]("run")
        self.left_out = [problem for folder in catalog.folders for problem in catalog.add_captures_in(folder)]
        """Why some files were not opened."""
        self.rows: dict[int, str] = {}
        """By call, the table cells of its latest replay in bulk."""
        self.drafts: dict[str, dict[str, Any]] = {}
        """What each tab's editors hold. It may be secret, so the browser does not store it."""
        self.deleted: list[Deleted] = []
        self._sendings: dict[str, Sending] = {}
        self._cataloguing, self._drafting = threading.Lock(), threading.Lock()

    def own_manual(self) -> ManualSender:
        """For one send or run, so that another tab changes neither its transport nor its last response."""
        return copy.copy(self.manual)

    def sending(self, ticket: str) -> Sending:
        return self._sendings.setdefault(ticket, Sending()) if ticket else Sending()

    def keep_draft(self, key: str, draft: dict[str, Any]) -> None:
        """Saves may overtake each other, so each has a `version`."""
        with self._drafting:
            kept = self.drafts.pop(key, draft)
            self.drafts[key] = max(draft, kept, key=lambda each: each["version"])
            if len(self.drafts) > _MOST_DRAFTS:
                del self.drafts[next(iter(self.drafts))]

    def search(self, query: str) -> dict[str, list[Call]]:
        with self._cataloguing:
            return self.catalog.search(query) if query else dict(self.catalog.routes)

    def latest_run(self, route: str | None, listed: Collection[Call]) -> int | None:
        """Of this route's calls, or else of findings, and with at least one of those that are listed."""
        own = {call.number for call in self.catalog.calls if (call.route == route if route else call.finding)}
        numbers = {call.number for call in listed}
        runs = (number for number, run in self.runs.items() if own.issuperset(run.calls) and numbers & set(run.calls))
        return next(runs, None)

    def derive(self, number: int) -> Call:
        """A replay of the history as the original for later ones. Returns its last step."""
        scenario = self.manual.history.scenario(number)
        kind = "replay.yaml" if scenario.claim or scenario.steps[1:] else "har"
        with self._cataloguing:
            return self.catalog.add_scenario(f"replay-{number}.{kind}", scenario)[-1]

    def close_file(self, call: Call) -> None:
        with self._cataloguing:
            self.catalog.close(call)
            still_open = {each.number for each in self.catalog.calls}
        for number, run in self.runs.items():
            if not still_open.issuperset(run.calls):  # Going on would send what has been closed.
                run.stopped = True
                self.runs.discard(number)

    def add_capture(self, name: str, content: bytes) -> Call:
        """Returns its first request. The catalog reads files, but a capture may hold secrets: no copy stays."""
        with tempfile.TemporaryDirectory() as folder, self._cataloguing:
            file = Path(folder, Path(name).name)
            try:
                file.write_bytes(content)
            except (OSError, ValueError):
                raise UsageError(f"cannot open a file named {name!r}") from None
            try:
                calls = self.catalog.add(file)
            except UsageError as error:
                raise UsageError(str(error).replace(folder + os.sep, "")) from None
        if not calls:
            raise UsageError(f"{file.name} holds no request")
        return calls[0]


bench = cast(WorkbenchState, LocalProxy(lambda: current_app.extensions["bench"]))
"""That of the app which is serving the current request."""
