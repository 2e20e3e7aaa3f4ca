"""Past replays, in a SQLite database that only its owner can read.

All of a user's projects share one history, and they may have different releases installed. So the table `replays`
stays as the first release reads it. An entry of format 1 has only its row there. One of format 2 also has a row in
`scenarios`, with all that the first row has no room for. `SCHEMA_VERSION` rises only if older releases must keep out.
"""

from __future__ import annotations

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

import click

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import har, native, raw
from pytest_apifuzz.formats.masking import Masker
from pytest_apifuzz.manual import entries
from pytest_apifuzz.manual.entries import PREVIEW_BYTES as PREVIEW_BYTES
from pytest_apifuzz.manual.outcome import SendResult
from pytest_apifuzz.manual.search import Query
from pytest_apifuzz.scenario.model import Exchange, Scenario

SCHEMA_VERSION = 1
LISTED, KEPT = 100, 1000
"""`KEPT` counts what was sent in bulk apart from the rest, so that a bulk run pushes nothing else out."""
KEPT_BYTES = 256 * 2**20
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS replays (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    method TEXT NOT NULL, url TEXT NOT NULL, status INTEGER NOT NULL, milliseconds INTEGER NOT NULL,
    started REAL NOT NULL, verdict TEXT NOT NULL, details TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS scenarios (
    id INTEGER PRIMARY KEY, format INTEGER NOT NULL, in_bulk INTEGER NOT NULL, size INTEGER NOT NULL,
    details TEXT NOT NULL, replay_file TEXT, request_body BLOB, response_body BLOB, recorded_body BLOB
);
CREATE TRIGGER IF NOT EXISTS delete_scenario AFTER DELETE ON replays
BEGIN DELETE FROM scenarios WHERE id = old.id; END;
PRAGMA user_version = {SCHEMA_VERSION};
"""
_ENTRIES = f"replays r LEFT JOIN scenarios s ON s.id = r.id AND s.format = {entries.FORMAT}"
_PRUNE = f"""
DELETE FROM replays WHERE id IN (
    SELECT id FROM (
        SELECT r.id, count(*) OVER newer AS entries, total(size) OVER newer - size AS bytes FROM {_ENTRIES}
        WHERE coalesce(in_bulk, 0) = ? WINDOW newer AS (ORDER BY r.id DESC)
    ) WHERE entries > ? OR bytes > ?
)
"""


def data_folder() -> Path:
    """Not the output folder, which CI jobs upload."""
    return Path(click.get_app_dir("pytest-apifuzz"))


class HistoryEntry(NamedTuple):
    id: int
    method: str
    url: str
    status: int
    milliseconds: int
    started: float
    verdict: str


class Deleted(NamedTuple):
    """An entry's rows, to undo its deletion. They are kept in memory only."""

    replay: tuple[Any, ...]
    scenario: tuple[Any, ...] | None

    @property
    def number(self) -> int:
        return int(self.replay[0])


class History:
    """Each method raises `UsageError` if the database cannot be used. Safe to share between threads."""

    def __init__(self, folder: Path | None = None) -> None:
        self.path = (folder or data_folder()) / "history.sqlite"

    def add(self, outcome: SendResult) -> int:
        request = outcome.request
        url = request.url.encode(errors="backslashreplace").decode()
        row = request.method, url, outcome.response.status, outcome.milliseconds, outcome.started, outcome.verdict
        preview, details, whole = entries.stored(outcome)
        size = sum(len(part or "") for part in (preview, details, *whole))
        with self._database() as database:
            number = _insert(database, "replays", (None, *row, preview))
            _insert(database, "scenarios", (number, entries.FORMAT, outcome.in_bulk, size, details, *whole))
            database.execute(_PRUNE, (outcome.in_bulk, KEPT, KEPT_BYTES))
        return number

    def latest(self) -> list[HistoryEntry]:
        return [
            HistoryEntry(
                o.history_id or 0,
                o.request.method,
                o.request.url,
                o.response.status,
                o.milliseconds,
                o.started,
                o.verdict,
            )
            for o in self.search()[0]
        ]

    def search(self, query: str = "", start: int = 0, in_bulk: bool | None = None) -> tuple[list[SendResult], int]:
        """A page of previews, newest first, and how many entries match in all."""
        select = (
            f"SELECT r.id, r.details, s.details FROM {_ENTRIES} WHERE ? IN (coalesce(in_bulk, 0), -1) ORDER BY 1 DESC"
        )
        wanted, page, count = Query(query), list[SendResult](), 0
        with self._database() as database:
            for row in database.execute(select, (-1 if in_bulk is None else in_bulk,)):
                listed = start <= count < start + LISTED
                if query or listed:
                    outcome = entries.restored(*row)
                    if not wanted.matches(outcome.request.method, outcome.response.status, partial(_words, outcome)):
                        continue
                    page += [outcome] * listed
                count += 1
        return page, count

    def open(self, number: int, *, whole: bool = False) -> SendResult:
        """Its bodies stop at `PREVIEW_BYTES`, unless `whole` is given. Format 1 has kept no more than that."""
        columns = "r.id, r.details, s.details, replay_file" + ", request_body, response_body, recorded_body" * whole
        with self._database() as database:
            row = database.execute(f"SELECT {columns} FROM {_ENTRIES} WHERE r.id = ?", (number,)).fetchone()
        if row is None:
            raise UsageError(f"the history has no replay {number}")
        return entries.restored(row[0], row[1], row[2], entries.Whole(*row[3:]))

    def delete(self, number: int) -> Deleted:
        with self._database() as database:
            replay, scenario = (
                database.execute(f"SELECT * FROM {table} WHERE id = ?", (number,)).fetchone()
                for table in ("replays", "scenarios")
            )
            if not database.execute("DELETE FROM replays WHERE id = ?", (number,)).rowcount:
                raise UsageError(f"the history has no replay {number}")
        return Deleted(replay, scenario)

    def restore(self, deleted: Deleted) -> None:
        """Under its old number, which is never given out again."""
        with self._database() as database:
            _insert(database, "replays", deleted.replay)
            if deleted.scenario:
                _insert(database, "scenarios", deleted.scenario)

    def capture(self, number: int) -> str:
        """The replay's last request as a HAR file of its own."""
        outcome, file = self.open(number, whole=True), io.StringIO()
        har.write(file, [Exchange(outcome.request, outcome.response, outcome.sender, started=outcome.started)])
        return file.getvalue()

    def replay_file(self, number: int) -> str:
        if (text := self.open(number).replay_file) is None:
            raise UsageError(f"replay {number} was too large to be kept whole, so it cannot become a replay file")
        return text

    def scenario(self, number: int) -> Scenario:
        """To send it again: its steps, their senders, its finding and where it came from."""
        outcome = self.open(number, whole=True)
        as_sent = raw.step_from(outcome.request, identity=outcome.sender, recorded=outcome.response)
        scenario = Scenario((as_sent,), base=outcome.request.base)
        if outcome.replay_file is not None:
            stored = native.parse(outcome.replay_file.encode(), f"replay {number}")
            # Captured credentials are in the request only. It opens redacted, and they can be opted in to again.
            if stored.claim or stored.steps[1:] or Masker(bodies=True).request(outcome.request) == outcome.request:
                scenario = replace(stored, from_run=True, edited=bool(outcome.edited))
        # Only the first source is named, or the line would grow with each generation.
        first = outcome.came_from.split(", from ", 1)[-1]
        return replace(scenario, came_from=f"history entry {number}" + (first and f", from {first}"))

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path)) as database, database:
                # What the user deletes may hold credentials, and must not linger in free pages.
                database.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > SCHEMA_VERSION:
                    raise UsageError(f"the history in {self.path} was written by a newer pytest-apifuzz")
                if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'delete_scenario'").fetchone():
                    database.executescript(_SCHEMA)
                yield database
        except (OSError, sqlite3.Error, OverflowError) as error:
            raise UsageError(f"cannot use the history in {self.path}: {error}") from None


def _insert(database: sqlite3.Connection, table: str, row: tuple[Any, ...]) -> int:
    return database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row).lastrowid or 0


def _words(outcome: SendResult) -> str:
    request = outcome.request
    about = [f"#{outcome.history_id}", outcome.verdict, outcome.finding, outcome.came_from]
    return "\n".join([request.url, unquote_plus(request.target), *about, request.text, outcome.response.text]).lower()
