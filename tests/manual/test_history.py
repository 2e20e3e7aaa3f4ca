"""Histories of every format open whole. The first release wrote `history-1-varied.sql`."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from pytest_apifuzz.manual.draft import Draft
from pytest_apifuzz.manual.history import History
from pytest_apifuzz.manual.permissions import Consent
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.settings import load_settings
from tests.replay.blog import SAMPLES, replay, write

VERDICTS = {
    "history-1-varied.sql": ["server error", "server error", "not compared", "not compared", "match"],
    "history-2.sql": ["still there", "server error", "not compared", "not compared", "match"],
}


def history_from(sample):
    history = History(Path())
    with closing(sqlite3.connect(history.path)) as database:
        database.executescript((SAMPLES / sample).read_text())
    return history


def rows_of(history):
    """All that the first release reads."""
    with closing(sqlite3.connect(history.path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        return database.execute("SELECT * FROM replays").fetchall()


@pytest.mark.parametrize("sample", VERDICTS)
def test_every_stored_field_comes_back(sample):
    history = history_from(sample)
    for number, *_, details in rows_of(history):
        opened = json.loads(json.dumps(asdict(history.open(number)), default=lambda body: body.decode("latin-1")))
        for name, stored in (json.loads(details) | {"history_id": number}).items():
            assert opened[name] == (opened[name] | stored if isinstance(stored, dict) else stored), name
    assert [entry.verdict for entry in reversed(history.latest())] == VERDICTS[sample]


@pytest.mark.parametrize("sample", VERDICTS)
def test_a_stored_finding_is_exported_and_derived_with_its_steps(sample, blog):
    history = history_from(sample)
    result = replay(write("kept.replay.yaml", history.replay_file(1)), f"{blog.url}/api/blog")
    assert (result.verdict, result.requests) == ("reproduces", 2)
    derived = history.scenario(1)
    assert (derived.claim, len(derived.steps)) == (result.claim, 2)


def test_an_old_history_takes_new_entries_and_the_first_release_can_still_read_it(blog):
    history = history_from("history-1-varied.sql")
    before = rows_of(history)
    ManualSender(load_settings(), folder=Path()).send(Draft(url=blog.url), Consent())
    history.restore(history.delete(1))
    *old, new = rows_of(history)
    assert (old, json.loads(new[-1]).keys()) == (before, json.loads(before[0][-1]).keys())
    assert [outcome.history_id for outcome in history.search("5xx")[0]] == [2, 1]


def test_bulk_runs_push_out_no_other_entry(monkeypatch):
    monkeypatch.setattr("pytest_apifuzz.manual.history.KEPT", 5)
    history = history_from("history-1-varied.sql")
    for _ in range(7):
        history.add(replace(history.open(5), in_bulk=True))
    assert [entry.id for entry in history.latest()] == [12, 11, 10, 9, 8, 5, 4, 3, 2, 1]
