"""The merged results of each document, in the one process that reports them."""

from __future__ import annotations

import json
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats.growing import GrowingFile
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.report.lock import locked
from pytest_apifuzz.report.outputs import TRACE_FILE
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.summary import summary_lines
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.report.triage import mended_everywhere
from pytest_apifuzz.report.writers import prepare_folder, write_replays, write_results
from pytest_apifuzz.settings import Settings

# A marker's other keywords may hold secrets, and other plugins save whatever a report carries.
_REPORTING_KEYWORDS = (
    "out",
    "run-name",
    "write",
    "overlay",
    "graph-file",
    "log-level",
    "known",
    "ignore",
    "min-reached",
)
_ENDED_EARLY = "it ended early, so not every test ran"


@dataclass(frozen=True)
class ResultsUpdate:
    """What one process has learnt about a document since its last update."""

    results: Results
    refusal: str | None = None
    """Set while every secured operation has refused this process's credentials."""
    admitted: bool = False
    """Whether a secured operation has succeeded."""
    trace: str = ""
    """A worker's new lines for the trace file."""
    is_notice: bool = False
    """It says only that a worker is about to start on the document."""

    def pack(self, source: Source) -> str:
        keywords = {key: value for key, value in source.keywords.items() if key in _REPORTING_KEYWORDS}
        data = {**vars(self), "results": self.results.to_json(), "source": {**vars(source), "keywords": keywords}}
        return json.dumps(data, default=str)


@dataclass
class _DocumentResults:
    settings: Settings
    results: Results = field(default_factory=Results)
    refusals: dict[str, str | None] = field(default_factory=dict)
    """By process."""
    admitted: bool = False
    trace: GrowingFile | None = None
    has_workers: bool = False
    has_results: bool = False

    def shortfall(self) -> str | None:
        """Why the run fails even if none of its items does."""
        reached, total, wanted = self.results.reached, len(self.results.operations), self.settings.min_reached
        if not self.admitted and (refusal := next(filter(None, self.refusals.values()), None)):
            return refusal
        if total and not reached:
            return "no operation succeeded, so next to nothing was tested"
        for finding in self.results.ranked("new"):
            if finding.operation in self.results.operations and not self.results.operations[finding.operation].ran:
                return f"the test of {finding.operation} did not run, but that operation has a finding"
        if wanted and 100 * reached < wanted * total:
            return f"{reached} of {total} operations succeeded ({100 * reached // total}%); min-reached is {wanted:g}%"
        return None


class MergedResults:
    def __init__(self, config: pytest.Config, configuration: Configuration, *, is_worker: bool) -> None:
        self._config, self._configuration, self._is_worker = config, configuration, is_worker
        self._unsent: list[str] = []
        self._documents: dict[str, _DocumentResults] = {}
        self._claimed: set[Path] = set()
        self.troubles: list[str] = []
        """What could not be done or written. Each fails the run."""

    def claim(self, settings: Settings) -> None:
        """Raises `UsageError` if another run has the output folder."""
        if settings.folder not in self._claimed:
            prepare_folder(settings.out)
            lock = ExitStack()
            lock.enter_context(locked(settings.folder))
            self._config.add_cleanup(lock.close)
            self._claimed.add(settings.folder)

    def publish(self, source: Source, update: ResultsUpdate) -> None:
        if self._is_worker:
            self._unsent.append(update.pack(source))
        else:
            self._add(source, update)

    def take_unsent(self) -> list[str]:
        """What a worker has published since the last call, for the controller to `receive`."""
        unsent, self._unsent = self._unsent, []
        return unsent

    def _add(self, source: Source, update: ResultsUpdate, process: str = "") -> None:
        if source.test not in self._documents:
            self._documents[source.test] = _DocumentResults(self._configuration.settings(source))
        document = self._documents[source.test]
        document.results.merge(update.results)
        if not update.results.only_compares:
            document.refusals[process] = update.refusal
        document.admitted |= update.admitted
        document.has_results |= not update.is_notice

    def receive(self, packed: str, process: str) -> None:
        data: dict[str, Any] = json.loads(packed)
        source, results = Source(**data.pop("source")), Results.from_json(data.pop("results"))
        update = ResultsUpdate(results, **data)
        if source.test not in self._documents:
            self.claim(self._configuration.settings(source))
        self._add(source, update, process)
        document = self._documents[source.test]
        document.has_workers = True
        write_replays(results.findings, document.settings)
        if update.trace:
            if document.trace is None:
                document.trace = GrowingFile(document.settings.folder / TRACE_FILE, self.troubles.append)
                self._config.add_cleanup(document.trace.close)
            document.trace.write(update.trace.encode())

    def note_interruption(self) -> None:
        """What workers had not delivered is lost. Even so, the last run's report must not pass for this one's."""
        for document in self._documents.values():
            if document.has_workers:
                document.results.notes.append("interrupted: the tests that were running are not in this report")
                document.has_results = True

    @property
    def _reported(self) -> dict[str, _DocumentResults]:
        return {test: document for test, document in self._documents.items() if document.has_results}

    @property
    def falls_short(self) -> bool:
        return any(document.shortfall() for document in self._documents.values())

    def write(self, *, complete: bool) -> None:
        for document in self._reported.values():
            from pytest_apifuzz.plugin.extensions import load_extensions  # It brings the engine.

            document.results.mended = list(mended_everywhere(document.results))
            document.results.verdict = document.shortfall() if complete else _ENDED_EARLY
            try:
                write_results(
                    document.results, document.settings, load_extensions(self._config, document.settings).writers
                )
            except UsageError as error:
                self.troubles.append(str(error))

    def summarise(self, terminal: pytest.TerminalReporter) -> None:
        for test, document in self._reported.items():
            terminal.section(f"apifuzz {test.partition('::')[2]}".strip())
            width = shutil.get_terminal_size().columns
            for line in summary_lines(document.results, document.settings, max(width, 100)):
                terminal.line(line)
            if (verdict := document.results.verdict) not in (None, _ENDED_EARLY):  # pytest says that itself
                terminal.line(printable(f"FAILED: {verdict}"), red=True, bold=True)
        for line in "\n".join(dict.fromkeys(self.troubles)).splitlines():
            terminal.line(printable(f"apifuzz: {line}"), red=True, bold=True)
