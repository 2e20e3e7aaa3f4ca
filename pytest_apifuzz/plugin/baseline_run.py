"""Recording and checking a baseline in this process, with the user's fixtures."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pytest_apifuzz.baseline import files
from pytest_apifuzz.baseline.checking import check
from pytest_apifuzz.baseline.folder import file_for, recordings_in
from pytest_apifuzz.baseline.model import RecordedScenario, Recording, inputs_in_document
from pytest_apifuzz.baseline.player import Server
from pytest_apifuzz.baseline.recording import Recorded, record
from pytest_apifuzz.baseline.sparing import without_findings
from pytest_apifuzz.engine.results import Finding
from pytest_apifuzz.errors import DocumentDefect, RunStopped, UsageError
from pytest_apifuzz.plugin.connection import Fixtures
from pytest_apifuzz.plugin.group import Group
from pytest_apifuzz.plugin.merging import MergedResults, ResultsUpdate
from pytest_apifuzz.report.changes import BaselineRecord, ChangeRecord
from pytest_apifuzz.report.failure import changes_text
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import counted, shown_path
from pytest_apifuzz.report.writers import write_atomically
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.redaction import Redactor


def _server(group: Group, fixtures: Fixtures, label: str, base_path: str | None = None) -> Server:
    settings = group.settings.for_operation(label)
    values = {**settings.values, **fixtures.values, **settings.pinned}
    isolate = fixtures.isolated if fixtures.isolate else None
    return Server(group.replay_runner(fixtures, base_path), values, isolate, group.process.count > 1)


def _skip_notes(label: str, skipped: Mapping[str, int], verb: str, redactor: Redactor) -> list[str]:
    return [redactor.text(f"{label}: {counted(count, 'scenario')} not {verb}: {why}") for why, count in skipped.items()]


@dataclass
class _Written:
    path: Path
    before: bytes
    done: Recorded

    def write(self, findings: Sequence[Finding]) -> BaselineRecord:
        scenarios = tuple(filter(None, (without_findings(one, findings) for one in self.done.recording.scenarios)))
        text = files.dump(replace(self.done.recording, scenarios=scenarios)).encode() if scenarios else b""
        is_rewritten = text != self.before.replace(b"\r\n", b"\n")
        if not text:
            self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, text if is_rewritten else self.before)
        return BaselineRecord(len(scenarios), recorded=True, rewritten=is_rewritten, unstable=tuple(self.done.unstable))


class BaselineRecorder:
    def __init__(self, group: Group) -> None:
        assert group.settings.baseline
        assert group.api
        self._group, self._folder, self._labels = group, group.settings.baseline, group.api.by_label
        self._files = recordings_in(self._folder)
        self._written: dict[str, _Written] = {}
        self._findings = 0
        self._gone = {label: path for label, path in self._files.items() if " /" in label and label not in self._labels}

    def record(
        self,
        operation: Operation,
        explored: Sequence[RecordedScenario],
        findings: Sequence[Finding],
        fixtures: Fixtures,
    ) -> Results:
        """Writes the operation's file. The first call also removes those of operations that the document has lost."""
        label, notes = operation.label, self._remove_gone()
        path = self._files.get(label) or file_for(label, self._labels, self._folder)
        earlier, server = self._earlier(path, notes), _server(self._group, fixtures, label)
        done = record(operation, explored, earlier, findings, server, self._group.settings.for_operation(label))
        self._written[label] = _Written(path, path.read_bytes() if path.exists() else b"", done)
        # A check of this operation may have found a bug that an earlier one's scenarios show too.
        labels = [*self._written] if len(findings) != self._findings else [label]
        self._findings, leftovers = len(findings), list(map(server.runner.redactor.text, server.leftovers))
        records = {one: self._written[one].write(findings) for one in labels}
        notes += _skip_notes(label, done.skipped, "recorded", server.runner.redactor)
        return Results(baseline=records, notes=notes, leftovers=leftovers)

    def _earlier(self, path: Path, notes: list[str]) -> Sequence[RecordedScenario]:
        """Recording anew is the way to resolve a merge conflict. But a later release's file is not ours to replace."""
        try:
            return files.load(path).scenarios if path.exists() else ()
        except UsageError as error:
            if files.OTHER_FORMAT in str(error):
                raise
            notes.append(f"recorded anew: {error}")
            return ()

    def _remove_gone(self) -> list[str]:
        gone, self._gone = self._gone, {}
        for path in gone.values():
            path.unlink(missing_ok=True)
        return [f"removed {shown_path(path)}: the document has no {label}" for label, path in gone.items()]


class BaselineCheck:
    def __init__(self, group: Group, recorded: Collection[str], results: MergedResults) -> None:
        self._group, self._recorded, self._results = group, recorded, results
        self._shown_by: dict[str, str] = {}
        """The item that has printed each cause in full."""
        self._is_first = True

    def test(self, path: Path, fixtures: Fixtures, variant: str) -> None:
        """Ends as the item does."""
        group, recording = self._group, files.load(path)
        group.read_document(fixtures)
        label, settings = recording.operation, group.settings.for_operation(recording.operation)
        server = _server(group, fixtures, label, recording.base_path)
        redactor, news = server.runner.redactor, Results(group.api.title if group.api else "")
        news.record_command = tuple(map(redactor.text, group.configuration.record_command(group.source)))
        try:
            comparison = check(recording, server, settings)
            news.baseline[label], news.unrecorded = BaselineRecord(comparison.compared), self._unrecorded(recording)
            news.changes = [
                ChangeRecord.of(change, label, path, redactor, allow_additive=settings.allow_additive)
                for change in comparison.changes.values()
            ]
            news.notes = _skip_notes(label, comparison.skipped, "compared", redactor)
            news.notes += group.api.warnings if group.api else ()
        except RunStopped as stop:
            news.baseline[label], news.notes = BaselineRecord(0), [redactor.text(str(stop))]
            raise
        finally:
            news.requests, news.leftovers = server.runner.requests, list(map(redactor.text, server.leftovers))
            self._results.publish(group.source, ResultsUpdate(news))
        if failing := [change for change in news.changes if change.fails]:
            firsts = {change.cause: self._shown_by.setdefault(change.cause, label + variant) for change in failing}
            shown_by = {cause: first for cause, first in firsts.items() if first != label + variant}
            pytest.fail(changes_text(failing, news.record_command, shown_by), pytrace=False)
        if not comparison.compared:
            pytest.skip(redactor.text(f"nothing was compared: {'; '.join(comparison.skipped)}"))

    def _unrecorded(self, recording: Recording) -> list[str]:
        """What the document has, and the baseline lacks."""
        api, settings, lacking = self._group.api, self._group.settings, list[str]()
        if api and self._is_first:
            chosen = (one.label for one in api.operations if settings.selects(one.method, one.path))
            lacking += (label for label in chosen if label not in self._recorded)
        self._is_first = False
        if operation := api and api.by_label.get(recording.operation):
            with suppress(DocumentDefect):
                new = (name for name in inputs_in_document(operation) if name not in recording.fields)
                lacking += (f"{name} of {operation.label}" for name in new)
        return lacking
