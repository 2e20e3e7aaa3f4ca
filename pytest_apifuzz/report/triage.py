"""Known bugs and ignore rules: which findings fail a test."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.report.records import FindingRecord, Results
from pytest_apifuzz.scenario.model import Claim
from pytest_apifuzz.settings import CRASHES, IgnoreRule, Settings

_SUFFIXES = (".replay.yaml", ".replay.yml")


@dataclass(frozen=True)
class StoredBug:
    path: Path
    claim: Claim
    status: int | None

    @classmethod
    def read(cls, path: Path) -> StoredBug:
        try:
            scenario = native.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if scenario.claim is None:
            raise UsageError(f"{path} has no `finding`, so it does not say which bug it stands for")
        recorded = scenario.steps[-1].recorded if scenario.steps else None
        return cls(path, scenario.claim, recorded.status if recorded else None)

    @property
    def identity(self) -> tuple[object, ...]:
        claim = self.claim
        return _label(claim.operation), claim.oracle.lower(), claim.group or (claim.field, self.status)

    def matches(self, finding: FindingRecord) -> bool:
        """By its group. A file written by hand has none, and stands for all that agree with what it does say."""
        claim = self.claim
        if _label(claim.operation) != _label(finding.operation) or claim.oracle.lower() != finding.oracle:
            return False
        if claim.group:
            return claim.group == finding.group or self._is_same_crash(finding)
        return claim.field in (None, finding.field) and self.status in (None, finding.status)

    def _is_same_crash(self, finding: FindingRecord) -> bool:
        """Seen once live and once in process, where the exception's site makes another group."""
        if finding.oracle not in CRASHES:
            return False
        stored, seen = self.claim.check, finding.scenario.claim.check if finding.scenario.claim else {}
        if "trigger" in stored and "trigger" in seen:
            return stored["trigger"] == seen["trigger"] and ("site" in stored) != ("site" in seen)
        # A file of release 0.1 says these two things only in its summary: `500 (KeyError in f) when ...`.
        live, in_process = sorted((self.claim.summary, finding.summary), key=len)
        return live != in_process and " when " in live and re.sub(r" \(.*?\)", "", in_process, count=1) == live


def stored_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and path.is_file())


class Triage:
    def __init__(self, settings: Settings) -> None:
        """Raises `UsageError`. The folder of known bugs need not exist yet: git keeps no empty folder."""
        if any(not rule.model_dump(exclude={"reason"}, exclude_none=True) for rule in settings.ignore):
            raise UsageError("an ignore rule must name an operation, an oracle, a field or a status")
        if settings.known and settings.known.is_file():
            raise UsageError(f"known bugs are kept in a folder, but {settings.known} is a file")
        self._rules = settings.ignore
        self._known: dict[str, list[StoredBug]] = {}
        for bug in map(StoredBug.read, stored_files(settings.known) if settings.known else ()):
            self._known.setdefault(_label(bug.claim.operation), []).append(bug)

    def judge(self, finding: FindingRecord) -> FindingRecord:
        for rule in self._rules:
            if silences(rule, finding):
                return replace(finding, state="ignored", excuse=rule.reason)
        for bug in self._known.get(_label(finding.operation), ()):
            if bug.matches(finding):
                return replace(finding, state="known", excuse=str(bug.path))
        return finding

    def unseen(self, operation: str, findings: Collection[FindingRecord]) -> list[Path]:
        """The operation's known bugs that these findings lack. Only a replay can tell whether they are mended."""
        return [bug.path for bug in self._known.get(_label(operation), ()) if not any(map(bug.matches, findings))]


def _label(text: str) -> str:
    method, _, path = " ".join(text.split()).partition(" ")
    return f"{method.upper()} {path}" if path else text.strip()


def _names(pattern: str, operation: str) -> bool:
    """`*` stands for any text."""
    return bool(re.fullmatch(".*".join(map(re.escape, _label(pattern).split("*"))), _label(operation)))


def silences(rule: IgnoreRule, finding: FindingRecord) -> bool:
    return (
        (rule.oracle is None or rule.oracle.lower() == finding.oracle.lower())
        and rule.field in (None, finding.field)
        and rule.status in (None, finding.status)
        and (rule.operation is None or _names(rule.operation, finding.operation))
    )


def unused_rules(rules: Iterable[IgnoreRule], results: Results) -> list[IgnoreRule]:
    """Those that silenced nothing, although every operation that they could apply to was fuzzed."""
    untested = [*results.unselected, *(label for label, record in results.operations.items() if not record.fuzzed)]
    return [
        rule
        for rule in rules
        if not any(silences(rule, finding) for finding in results.findings)
        and not any(_names(rule.operation or "*", label) for label in untested)
    ]


def rule_for(finding: FindingRecord) -> list[str]:
    """The narrowest rule that would silence the finding, as lines of TOML."""
    keys = {"operation": finding.operation, "oracle": finding.oracle, "field": finding.field, "status": finding.status}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
    return ["[[tool.apifuzz.ignore]]", *lines, 'reason = "..."']
