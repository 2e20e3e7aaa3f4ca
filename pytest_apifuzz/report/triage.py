"""Known bugs and ignore rules: which findings fail a test."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.replay.causes import IDENTITY
from pytest_apifuzz.report.identity import BugIdentity, Sighting
from pytest_apifuzz.report.records import FindingRecord, Results
from pytest_apifuzz.scenario.model import Claim, Scenario
from pytest_apifuzz.settings import CRASHES, IgnoreRule, Settings, names_operation, plain_label

_SUFFIXES = (".replay.yaml", ".replay.yml")
_CRASH_SUMMARY = re.compile(r"(?P<status>.*?)(?: \((?P<error>\w+)(?: in \S+)?\))?(?P<when> when .*)?")


@dataclass(frozen=True)
class StoredBug:
    path: Path
    scenario: Scenario
    claim: Claim
    identity: BugIdentity | None

    @classmethod
    def read(cls, path: Path) -> StoredBug:
        try:
            scenario = native.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if scenario.claim is None:
            raise UsageError(f"{path} has no `finding`, so it does not say which bug it stands for")
        try:
            identity = BugIdentity.of(scenario.claim)
        except ValueError:
            raise UsageError(
                f"{path}: finding.check.{IDENTITY} is not as apifuzz wrote it; accept the bug anew"
            ) from None
        # Whoever has deleted the group wants the file to stand for all that agree with what it still says.
        return cls(path, scenario, scenario.claim, identity if scenario.claim.group else None)

    @property
    def status(self) -> int | None:
        steps = self.scenario.steps[: self.claim.attempt]
        recorded = steps[-1].recorded if steps else None
        return recorded.status if recorded else None

    @property
    def sightings(self) -> tuple[Sighting, ...]:
        return self.identity.seen if self.identity else (Sighting(self.claim.operation, self.claim.group),)

    @property
    def operations(self) -> set[str]:
        return {plain_label(seen.operation) for seen in self.sightings}

    def matches(self, finding: FindingRecord) -> bool:
        claim = self.claim
        if claim.oracle.lower() != finding.oracle:
            return False
        if self.identity:
            return any(stored.is_same_bug(seen) for stored in self.identity.seen for seen in finding.identity.seen)
        if plain_label(claim.operation) != plain_label(finding.operation):
            return False
        if claim.group:
            return any(claim.group == seen.group for seen in finding.identity.seen) or self._is_same_crash(finding)
        return claim.field in (None, finding.field) and self.status in (None, finding.status)

    def _is_same_crash(self, finding: FindingRecord) -> bool:
        """Release 0.1 stored the trigger and the exception only in the summary: `500 (KeyError in f) when ...`."""
        stored, seen = (_CRASH_SUMMARY.fullmatch(summary) for summary in (self.claim.summary, finding.summary))
        if finding.oracle not in CRASHES or not stored or not seen or stored["status"] != seen["status"]:
            return False
        # A value is shrunk in only one of the operations that share its cause.
        when, now = (re.sub(r"[1-9][\d,]*", "N", found["when"] or "") for found in (stored, seen))
        if stored["error"] and seen["error"]:  # Its function may have been renamed.
            return stored["error"] == seen["error"] and when == now
        same_field = not stored["error"] and self.claim.field is not None and self.claim.field == finding.field
        return (same_field or (bool(when) and when == now)) and stored["error"] != seen["error"]


def stored_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and path.is_file())


class Triage:
    def __init__(self, settings: Settings) -> None:
        """Raises `UsageError`. The folder of known bugs need not exist yet: git keeps no empty folder."""
        if any(not rule.model_dump(exclude={"reason"}, exclude_none=True) for rule in settings.ignore):
            raise UsageError("an ignore rule must name an operation, a cause, an oracle, a field or a status")
        if settings.known and settings.known.is_file():
            raise UsageError(f"known bugs are kept in a folder, but {settings.known} is a file")
        self._rules = settings.ignore
        self._known = [StoredBug.read(path) for path in (stored_files(settings.known) if settings.known else ())]

    def judge(self, finding: FindingRecord) -> FindingRecord:
        for rule in self._rules:
            if silences(rule, finding):
                return replace(finding, state="ignored", excuse=rule.reason)
        for bug in self._known:
            if bug.matches(finding):
                return replace(finding, state="known", excuse=str(bug.path))
        return finding

    def unseen(self, operation: str, findings: Collection[FindingRecord]) -> list[StoredBug]:
        """The known bugs whose example is of this operation, and that these findings lack."""
        own = [bug for bug in self._known if plain_label(bug.claim.operation) == plain_label(operation)]
        return [bug for bug in own if not any(map(bug.matches, findings))]


def mended_everywhere(results: Results) -> Iterator[str]:
    """A replay speaks for one operation. The others that had the bug must have been tested, and be free of it."""
    tested = {plain_label(label) for label, record in results.operations.items() if record.fuzzed}
    for path in results.mended:
        with suppress(UsageError):  # It has been moved since.
            bug = StoredBug.read(Path(path))
            if bug.operations - {plain_label(bug.claim.operation)} <= tested and not any(
                map(bug.matches, results.findings)
            ):
                yield path


def silences(rule: IgnoreRule, finding: FindingRecord) -> bool:
    return (
        (rule.oracle is None or rule.oracle.lower() == finding.oracle.lower())
        and (rule.cause is None or rule.cause.strip().lower() == finding.cause.lower())
        and rule.field in (None, finding.field)
        and rule.status in (None, finding.status)
        and (rule.operation is None or names_operation(rule.operation, finding.operation))
    )


def unused_rules(rules: Iterable[IgnoreRule], results: Results) -> list[IgnoreRule]:
    """Those that silenced nothing, although every operation that they could apply to was fuzzed."""
    if results.only_compares:
        return []
    untested = [*results.unselected, *(label for label, record in results.operations.items() if not record.fuzzed)]
    return [
        rule
        for rule in rules
        if not any(silences(rule, finding) for finding in results.findings)
        and not any(names_operation(rule.operation or "*", label) for label in untested)
    ]


def rule_for(finding: FindingRecord, *, whole_cause: bool = False) -> list[str]:
    """The narrowest rule that would silence the finding, as lines of TOML."""
    keys = {"operation": finding.operation, "oracle": finding.oracle, "field": finding.field, "status": finding.status}
    keys = {"cause": finding.cause} if whole_cause else keys
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
    return ["[[tool.apifuzz.ignore]]", *lines, 'reason = "..."']
