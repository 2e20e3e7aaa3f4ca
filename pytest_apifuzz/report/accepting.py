"""Turning the replay files of a run into known bugs: one file for each cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_apifuzz.formats import native
from pytest_apifuzz.report.triage import StoredBug
from pytest_apifuzz.wire.redaction import Redactor


def unknown_causes(bugs: Iterable[StoredBug], known: Sequence[StoredBug]) -> list[list[StoredBug]]:
    """The bugs that no known one stands for, by cause."""
    causes: dict[object, list[StoredBug]] = {}
    for bug in bugs:
        if not _is_known(bug, known):
            same = causes.setdefault(bug.identity.cause if bug.identity else _released_key(bug), [])
            same += [bug] if bug.identity or not same else []
    return list(causes.values())


def _is_known(bug: StoredBug, known: Sequence[StoredBug]) -> bool:
    others = [other for other in known if other.claim.oracle.lower() == bug.claim.oracle.lower()]
    if any(_released_key(other) == _released_key(bug) for other in others if not (other.identity and bug.identity)):
        return True
    stored = [seen for other in others if other.identity for seen in other.identity.seen]
    return bool(bug.identity) and all(any(each.is_same_bug(seen) for each in stored) for seen in bug.sightings)


def _released_key(bug: StoredBug) -> tuple[object, ...]:
    """What tells files without an identity apart."""
    return *sorted(bug.operations), bug.claim.oracle.lower(), bug.claim.group or (bug.claim.field, bug.status)


def as_one_file(bugs: Sequence[StoredBug]) -> tuple[Path, bytes]:
    """The smallest example's file, and its content with the sightings of them all."""
    example = min(bugs, key=_size)
    if not bugs[1:] or example.identity is None:
        return example.path, example.path.read_bytes()
    identity = example.identity.widened(*(seen for bug in bugs for seen in bug.sightings))
    scenario = replace(example.scenario, claim=identity.put_in(example.claim))
    return example.path, native.dump(scenario, Redactor(), recorded_bytes=None).encode()


def _size(bug: StoredBug) -> tuple[object, ...]:
    doubts = bool(bug.identity and bug.identity.unconfirmed), not bug.sightings[0].fields
    return doubts, len(bug.scenario.steps), bug.path.stat().st_size, bug.path
