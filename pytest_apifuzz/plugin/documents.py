"""The items of one OpenAPI document. Collecting them imports nothing of the engine."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_apifuzz.engine.order import turn
from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.plugin.collectors import HAS_SUBTESTS
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.plugin.gathering import GatheredOutcomes
from pytest_apifuzz.plugin.group import Group, Job
from pytest_apifuzz.plugin.merging import MergedResults
from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.plugin.unused_settings import unused_settings
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.settings import nearest
from pytest_apifuzz.spec.model import Api, Operation

if TYPE_CHECKING:
    from pytest_apifuzz.plugin.document_run import DocumentRun
    from pytest_apifuzz.report.triage import Triage


class Document(Group):
    marker = "apifuzz"

    def __init__(
        self,
        source: Source,
        configuration: Configuration,
        process: Process,
        results: MergedResults,
        *,
        records: bool = False,
    ) -> None:
        super().__init__(source, configuration, process)
        self.records, self.more_markers = records, ("apifuzz_baseline",) * records
        if self.settings.spec is None:
            raise UsageError("no document: pass --apifuzz-spec, or set `spec` in [tool.apifuzz] or in the marker")
        self.share_of_time: dict[str, float] = {}
        """How much of the run's time budget may have passed when each variant ends."""
        self.selected: dict[Operation, None] = {}
        self.misused = False
        """Whether an item has met a usage error."""
        self._results = results
        self._run: DocumentRun | None = None
        self._warnings: list[str] | None = None
        self.read_document()
        self.subjects = (
            {operation.label: operation for operation in self._operations(self.api)}
            if self.api
            else {self.settings.spec: None}
        )

    @cached_property
    def triage(self) -> Triage:
        from pytest_apifuzz.report.triage import Triage

        return Triage(self.settings)

    def prepare(self) -> None:
        """Raise now the usage errors that would otherwise end the first item."""
        from pytest_apifuzz.report.writers import prepare_folder

        _ = self.extensions, self.triage
        prepare_folder(self.settings.out)

    def run(self, item: pytest.Function, job: Job) -> None:
        from pytest_apifuzz.plugin.document_run import DocumentRun

        fixtures = self.fixtures(item.funcargs)
        self.read_document(fixtures)
        assert self.api
        if job.subject is None:
            self.selected = dict.fromkeys(self._operations(self.api))
        if self._run is None:
            self.prepare()
            selected, warnings = list(self.selected), self.warnings()
            self._run = DocumentRun(
                self, selected, self.share_of_time, self.triage, warnings, self._results, records=self.records
            )
        test = partial(self._run.test, fixtures=fixtures, variant=job.variant, stop=partial(_stop, item.session))
        if job.subject:
            test(job.subject)
            return
        subtests: Any = item.funcargs["subtests"] if HAS_SUBTESTS else GatheredOutcomes()
        for operation in self.selected:
            if not item.session.shouldfail:
                with subtests.test(printable(operation.label)):
                    self.attempt(partial(test, operation), item.session)
        if isinstance(subtests, GatheredOutcomes):
            subtests.conclude()

    def censor(self, report: pytest.TestReport) -> None:
        if report.failed and self._run and report.longreprtext.strip() == self._run.pointer:
            report.sections.clear()  # The test that shows the cause has shown what the app logged for it.
        super().censor(report)

    def _after_error(self, error: Exception, session: pytest.Session) -> None:
        """It ends the run, because each item would meet it."""
        _stop(session)
        self.misused |= isinstance(error, UsageError)

    def release(self, *, leaving: bool) -> None:
        try:
            if self._run and self._run.started:
                self._run.settle(clean_up=leaving)
        finally:
            super().release(leaving=leaving)

    def warnings(self) -> list[str]:
        """A mistyped exclusion or pinned name lets through the very request that it was meant to hold back."""
        if self.api and self._warnings is None:
            self._warnings = [*self.api.warnings, *unused_settings(self.settings, self.api, self._owns)]
        return self._warnings or []

    def _owns(self, key: str) -> bool:
        """In a suite with several documents, the project's settings may be meant for another one."""
        return key in self.source.keywords or self.configuration.base.spec == self.settings.spec

    def _operations(self, api: Api) -> list[Operation]:
        settings = self.settings
        if self._owns("operations"):
            for label in settings.operations:
                if label not in api.by_label:
                    raise UsageError(f"bad setting: operations: unknown {label!r}; {nearest(label, api.by_label)}")
        operations = [found for found in api.by_label.values() if settings.selects(found.method, found.path)]
        if not operations and not (self.source.test and api.operations):
            cause = "include, exclude and read-only leave none of its operations" if api.operations else "it has none"
            raise UsageError("\n".join([f"no operation to test in {settings.spec}: {cause}", *api.defects[:3]]))
        return sorted(operations, key=partial(turn, disposable=settings.disposable))


def _stop(session: pytest.Session) -> None:
    """As `pytest_runtestloop` documents."""
    session.shouldfail = "apifuzz stopped the run"
