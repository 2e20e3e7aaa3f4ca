"""The items that compare each operation's behaviour with its recording."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_apifuzz.baseline.folder import recordings_in
from pytest_apifuzz.errors import RunStopped, UsageError
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.plugin.group import Group, Job
from pytest_apifuzz.plugin.merging import MergedResults
from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.report.text import shown_path

if TYPE_CHECKING:
    from pytest_apifuzz.plugin.baseline_run import BaselineCheck


class Baselines(Group):
    marker = "apifuzz_baseline"

    def __init__(self, source: Source, configuration: Configuration, process: Process, results: MergedResults) -> None:
        super().__init__(source, configuration, process)
        assert self.settings.baseline
        self._folder, self._results = self.settings.baseline, results
        self._files = recordings_in(self._folder)
        self._check: BaselineCheck | None = None
        # A gate without a recording must not pass, so it gets one test that says so.
        chosen = {
            label: path for label, path in self._files.items() if self.settings.selects(*label.partition(" ")[::2])
        }
        self.subjects = chosen if self._files else {self._folder.name: None}

    def run(self, item: pytest.Function, job: Job) -> None:
        from pytest_apifuzz.plugin.baseline_run import BaselineCheck

        if job.subject is None:
            raise UsageError(f"there is no recording in {shown_path(self._folder)}; make one with --apifuzz-record")
        self._check = self._check or BaselineCheck(self, self._files, self._results)
        self._check.test(job.subject, self.fixtures(item.funcargs), job.variant)

    def _after_error(self, error: Exception, session: pytest.Session) -> None:
        if isinstance(error, RunStopped):  # Each item would meet it.
            session.shouldfail = "apifuzz stopped the run"
