"""From the engine's findings to records: named by their cause, triaged, and one for each operation and cause."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.formats.markers import redacted_exchanges
from pytest_apifuzz.report.grouping import CauseNames
from pytest_apifuzz.report.identity import BugIdentity
from pytest_apifuzz.report.records import FindingRecord
from pytest_apifuzz.report.triage import Triage
from pytest_apifuzz.wire.credentials import Credentials
from pytest_apifuzz.wire.redaction import Redactor


class Recorder:
    def __init__(self, redactor: Redactor, triage: Triage) -> None:
        self._redactor, self._triage, self._causes = redactor, triage, CauseNames()
        self._first: dict[object, Finding] = {}
        self._keys: dict[str, object] = {}
        self.records: dict[object, FindingRecord] = {}

    def record_of(self, finding: Finding) -> FindingRecord:
        return self.records[self._keys[finding.name]]

    def _ignored(self, record: FindingRecord) -> FindingRecord | None:
        """A rule names the first field that led to an exception, and silences that exception in its operation."""
        alike = (it for it in self.records.values() if (it.operation, it.cause) == (record.operation, record.cause))
        return next((it for it in alike if it.state == "ignored"), None) if record.identity.seen[0].error else None

    def add(self, finding: Finding, live: Mapping[str, Credentials] | None, values: Mapping[str, Any]) -> FindingRecord:
        """Returns a new record, or an earlier one that now stands for this finding too."""
        cause, seen = self._causes.name(finding, redacted_exchanges(finding.exchanges, self._redactor)[-1])
        identity = BugIdentity(cause, (seen,), unconfirmed=not finding.reproduced)
        record = self._triage.judge(FindingRecord.of(finding, identity, self._redactor, live, values))
        if record.state != "ignored" and (ignored := self._ignored(record)):
            record = replace(record, state="ignored", excuse=ignored.excuse)
        # Without a stack trace, two fields may well be two bugs, so each keeps its replay file.
        key = (seen.operation, cause, record.state, record.excuse, record.reproduced, seen.error or seen.group)
        if earlier := self.records.get(key):
            wider = FindingRecord.of(self._first[key], earlier.identity.widened(seen), self._redactor, live, values)
            record = replace(wider, state=earlier.state, excuse=earlier.excuse)
        self._first.setdefault(key, finding)
        self._keys[finding.name], self.records[key] = key, record
        return record
