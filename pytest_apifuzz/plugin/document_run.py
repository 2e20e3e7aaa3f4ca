"""One document's run in this process: it drives the engine and turns what comes back into outcomes."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from pytest_apifuzz.baseline.exploring import Explorer
from pytest_apifuzz.engine.order import runs_last
from pytest_apifuzz.engine.results import Environment, Finding, Outcome
from pytest_apifuzz.engine.run import Run
from pytest_apifuzz.errors import DocumentDefect, UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.formats.trace import TraceWriter
from pytest_apifuzz.guided.cache import CACHE_FOLDER, Cache
from pytest_apifuzz.knowledge.graph import Graph, to_dot
from pytest_apifuzz.knowledge.leads import Leads
from pytest_apifuzz.learned.learner import Learner
from pytest_apifuzz.plugin.baseline_run import BaselineRecorder
from pytest_apifuzz.plugin.connection import Fixtures
from pytest_apifuzz.plugin.group import Group
from pytest_apifuzz.plugin.merging import MergedResults, ResultsUpdate
from pytest_apifuzz.plugin.progress import ProgressPrinter
from pytest_apifuzz.replay.player import play
from pytest_apifuzz.report.code import CodeRecord
from pytest_apifuzz.report.coverage import Coverage
from pytest_apifuzz.report.failure import failure_text, headline
from pytest_apifuzz.report.outputs import TRACE_FILE
from pytest_apifuzz.report.recorder import Recorder
from pytest_apifuzz.report.records import FindingRecord, OperationRecord, Results, RootRecord
from pytest_apifuzz.report.text import printable, shorten, shown_path
from pytest_apifuzz.report.triage import Triage
from pytest_apifuzz.report.writers import prepare_folder, write_atomically, write_replays
from pytest_apifuzz.scenario.factories import Factory
from pytest_apifuzz.scenario.runner import Observer, Runner
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.wire.server_log import ServerLog


class DocumentRun:
    def __init__(
        self,
        group: Group,
        selected: Sequence[Operation],
        share_of_time: Mapping[str, float],
        triage: Triage,
        warnings: list[str],
        results: MergedResults,
        *,
        records: bool = False,
    ) -> None:
        assert group.api
        self._group, self._process, self._settings, self._api = group, group.process, group.settings, group.api
        self._selected, self._share_of_time, self._triage, self._results = selected, share_of_time, triage, results
        self._redactor = group.connection.redactor
        self._progress = ProgressPrinter(self._process, self._settings.log_level, self._redactor)
        self._runner: Runner | None = None
        self._coverage: Coverage | None = None
        self._recorder = Recorder(self._redactor, triage)
        self._server_log: ServerLog | None = None
        self._values: Mapping[str, Any] = {}
        self._shown_by: dict[str, tuple[str, Operation]] = {}
        """The item that has printed each cause in full."""
        self.pointer: str | None = None
        """The last failure, if it only pointed to other items."""
        self._coerced = 0
        self._began = time.time()
        self._news = self._description(warnings)
        self._observers: list[Observer] = [self._progress.show] if self._settings.log_level == "debug" else []
        self._unsent_trace: TextIO | None = None
        if {"trace", "har"} & set(self._settings.write):
            self._start_trace()
        self._learner = Learner(self._api, self._redactor) if "overlay" in self._settings.write else None
        self._runs: dict[str, Run] = {}
        """One for each variant of a parametrized test, which may have another server or user."""
        self._run: Run
        self._cache, self._leads = Cache(self._api, self._settings.folder / CACHE_FOLDER), dict[str, Leads]()
        self._baseline = (Explorer(), BaselineRecorder(group)) if records else None
        self._found: dict[tuple[str, Operation], list[Finding]] = {}
        """By item. The engine reports a finding once, but an item that a plugin runs again must fail again."""

    @property
    def started(self) -> bool:
        """If not, there is nothing to report, and the last run's results are worth more."""
        return self._runner is not None

    def test(self, operation: Operation, fixtures: Fixtures, variant: str, stop: Callable[[], None]) -> None:
        """Ends as the operation's item does. `stop` is called if no other item should run."""
        self._run = self._runs[variant] = self._runs.get(variant) or self._new_run(variant)
        self._progress.restart()
        runner = self._connect(fixtures)
        given = {**self._settings.values, **self._settings.pinned, **fixtures.values}
        self._values = {name: value for name, value in given.items() if not isinstance(value, Factory)}
        self._news.replay_command = command = self._replay_command(fixtures, runner)
        in_process = runner.transport.in_process
        lasting = isinstance(fixtures.target, str | None) and not in_process and not fixtures.isolate
        # A recording is made on a server without the run's other resources, as a check will find it.
        lasting = lasting and not self._process.has_fleeting_fixtures and not self._baseline
        isolate = fixtures.isolated if fixtures.isolate else None
        outcome = self._run.test(operation, Environment(runner, fixtures.values, isolate, lasting, in_process))

        left_out = self._process.count > 1 and runs_last(operation)
        record = replace(
            self._shown(outcome), fuzzed=outcome.tested, ran=not left_out, access=self._run.access(operation)
        )
        self._news.merge(Results(operations={operation.label: record}))
        with suppress(DocumentDefect):  # then it is the blocker
            self._news.notes += [f"left out of {operation.label}: {defect}" for defect in operation.inputs.defects]
        found = self._found.setdefault((variant, operation), [])
        found += outcome.findings
        findings = list({record.name: record for record in map(self._recorder.record_of, found)}.values())
        known = [headline(finding) for finding in findings if finding.state == "known"]
        if self._run.stopped:
            stop()
        else:
            known += self._replay_unseen(operation, fixtures, self._deadline(variant), works=outcome.reached)
            self._record_baseline(operation, fixtures, is_left_out=left_out)
        if new := [finding for finding in findings if finding.state == "new"]:
            pytest.fail(self._failure(new, (variant, operation), command), pytrace=False)
        if known:
            pytest.xfail(f"known: {'; '.join(known)}")
        if not outcome.reached:
            awaited = record.root.operation if record.root and record.root.operation != operation.label else None
            pytest.skip(f"never succeeded: {record.blocker}" + (f" (it waits for {awaited})" if awaited else ""))

    def _record_baseline(self, operation: Operation, fixtures: Fixtures, *, is_left_out: bool) -> None:
        """Refused credentials say nothing about the operation, and must not replace its recording."""
        if self._baseline and not (is_left_out or self._run.access_refused):
            explorer, recorder = self._baseline
            bugs = [one for one in self._run.findings if self._recorder.record_of(one).state != "ignored"]
            self._progress.say(f"{operation.label}: recording")
            self._news.merge(recorder.record(operation, explorer.take(operation), bugs, fixtures))

    def _failure(self, new: Sequence[FindingRecord], item: tuple[str, Operation], command: Sequence[str]) -> str:
        firsts = {finding.cause: self._shown_by.setdefault(finding.cause, item) for finding in new}
        shown_by = {cause: first[1].label + first[0] for cause, first in firsts.items() if first != item}
        text = failure_text(new, self._settings.folder, command, shown_by)
        self.pointer = text if shown_by.keys() == firsts.keys() else None
        return text

    def settle(self, *, clean_up: bool) -> None:
        """Publish what has happened since the last call."""
        try:
            if clean_up:
                self._run.clean_up()
        finally:
            runs, text, news = self._runs.values(), self._redactor.text, self._news
            if self._coverage:
                news.merge(self._coverage.take())
            news.coerced = sum(run.coerced for run in runs) - self._coerced
            self._coerced += news.coerced
            for run in runs if clean_up else ():
                records = {operation.label: self._shown(outcome) for operation, outcome in run.unfinished().items()}
                left = [_short_paths(text(line)) for line in run.leftovers]
                run.leftovers.clear()  # each is counted, so each is published once
                news.merge(Results(operations=records, notes=list(map(text, run.notes)), leftovers=left))
            if clean_up and self._learner:
                news.learned = self._learner.learned(runs, [operation for _, operation in self._found])
            if clean_up:
                self._note_code(news)
            if clean_up and self._server_log:
                news.notes += self._server_log.notes()
            if clean_up and self._settings.write_passing:
                news.passing = [native.dump(scenario, self._redactor) for scenario in self._run.passing()]
            self._publish()

    def _note_code(self, news: Results) -> None:
        watcher = self._group.connection.watcher
        for leads in self._leads.values() if watcher.was_on else ():
            news.code.merge(CodeRecord.of(watcher, leads.undocumented, self._redactor.text))
            with suppress(UsageError):  # It would only have saved time.
                for path, text in self._cache.files(leads, self._redactor.holds_secret) if watcher.reached else ():
                    prepare_folder(self._settings.out)
                    write_atomically(path, text)

    def _shown(self, outcome: Outcome) -> OperationRecord:
        def safe(text: str) -> str:
            return printable(self._redactor.text(text))

        record = OperationRecord(reached=outcome.reached, blocker=outcome.blocker and safe(outcome.blocker))
        if root := outcome.root:
            sent = root.furthest and self._redactor.request(root.furthest.exchange.request)
            request = safe(f"{sent.method} {sent.target} {sent.body.decode(errors='replace')}".strip()) if sent else ""
            details = shorten(request, 500), root.is_switched_off, tuple(map(safe, root.settings))
            record.root = RootRecord(root.operation.label, safe(outcome.root_blocker), *details)
        return record

    def _new_run(self, variant: str) -> Run:
        group = self._group
        may_remember = "guided" in self._settings.phases and not group.configuration.must_repeat(group.source)
        return Run(
            self._api,
            self._settings,
            self._selected,
            self._group.extensions,
            processes=self._process.count,
            deadline=self._deadline(variant),
            progress=self._progress.say,
            on_finding=self._record,
            explorer=self._baseline and self._baseline[0],
            observers=[self._learner.notice] if self._learner else [],
            leads=self._leads.setdefault(variant, self._cache.leads(self._selected) if may_remember else Leads()),
        )

    def _publish(self) -> None:
        news, self._news = self._news, Results()
        refusal = self._run.access_refused and self._redactor.text(self._run.access_refused)
        trace = self._unsent_trace.read() if self._unsent_trace else ""
        self._results.publish(self._group.source, ResultsUpdate(news, refusal, self._run.is_admitted, trace))

    def _start_trace(self) -> None:
        """A worker's goes by way of a file of its own to the controller, whose disk it may not share."""
        files = ExitStack()
        self._process.config.add_cleanup(files.close)
        folder = Path(files.enter_context(TemporaryDirectory())) if self._process.worker_id else self._settings.folder
        writer = TraceWriter(folder / TRACE_FILE, self._redactor, self._results.troubles.append)
        self._observers.append(files.enter_context(closing(writer)))
        if self._process.worker_id:
            self._unsent_trace = files.enter_context((folder / TRACE_FILE).open())

    def _description(self, warnings: list[str]) -> Results:
        results = Results(self._api.title, self._settings.seed, notes=list(warnings))
        address = urlsplit(self._api.uri)
        results.document = url2pathname(address.path) if address.scheme == "file" else address.path
        if {"html", "dot"} & set(self._settings.write):
            graph = Graph(self._api, self._settings.qualifiable_names)
            results.edges = [(edge.consumer.label, edge.producer.label, edge.name) for edge in graph.edges()]
            results.dot = to_dot(graph)
        return results

    def _deadline(self, variant: str) -> float | None:
        budget, shares = self._settings.time, self._share_of_time
        if budget is None:
            return None
        if "time" in self._group.source.keywords and "time" not in self._group.configuration.options:
            # The marker's own budget starts with its first item, and its variants end one after another.
            ahead = sum(share <= shares[variant] for share in shares.values())
            left = self._began + budget * ahead / len(shares) - time.time()
        else:
            left = self._process.started + budget * shares[variant] - time.time()
        for_writing = min(budget / 20, 1.5)
        return time.monotonic() + left - for_writing

    def _connect(self, fixtures: Fixtures) -> Runner:
        runner = self._group.runner(fixtures)
        if self._runner and self._runner.credentials is runner.credentials:
            return self._runner
        supplied = runner.credentials["user"].places()
        self._coverage = self._coverage or Coverage(self._api, self._selected, supplied)
        runner.observers += [self._coverage, *self._observers]
        if self._settings.server_log and not runner.transport.in_process:
            log = self._server_log or ServerLog(self._settings.server_log, is_shared=self._process.count > 1)
            runner.observers.append(lambda seen: log.note(seen.response, seen.started))
            self._server_log = log
        self._runner = runner
        return runner

    def _record(self, finding: Finding) -> None:
        assert self._runner
        live = None if self._runner.transport.in_process else self._runner.credentials
        *earlier, last = finding.exchanges
        if crash := self._server_log and self._server_log.crash_of(last.started):
            finding = replace(
                finding, exchanges=(*earlier, replace(last, response=replace(last.response, crash=crash)))
            )
        record = self._recorder.add(finding, live, self._values)
        places = self._runner.credentials["user"].places()
        record = replace(record, has_credentials=any(location != "query" for location, _ in places))
        write_replays([record], self._settings)
        self._news.findings.append(record)
        self._progress.say(f"found {headline(record)}")

    def _replay_unseen(
        self, operation: Operation, fixtures: Fixtures, deadline: float | None, *, works: bool
    ) -> list[str]:
        """The known bugs that are still there although the cases missed them. Notes those that are mended."""
        still_there, settings = [], self._settings.model_copy(update={"clean_up": True})
        oracles = self._group.extensions.oracles

        def runner_for(recorded: str | None) -> Runner:
            runner = self._group.replay_runner(fixtures)
            runner.deadline = deadline
            return runner

        for bug in self._triage.unseen(operation.label, self._recorder.records.values()):
            path = bug.path
            with fixtures.isolated():
                verdict = play(
                    path, runner_for, settings=settings, api=self._api, values=fixtures.values, oracles=oracles
                ).verdict
            if verdict == "fixed" and works and not (bug.identity and bug.identity.unconfirmed):
                self._news.mended.append(str(path))
            elif verdict == "reproduces":
                still_there.append(printable(shown_path(path)))
        return still_there

    def _replay_command(self, fixtures: Fixtures, runner: Runner) -> tuple[str, ...]:
        configuration = self._group.configuration
        # The settings or the fixtures will give the target again, unless it came from an option or the document.
        implied = fixtures.target is None
        url = runner.transport.base if implied else configuration.options.get("url")
        return tuple(map(self._redactor.text, configuration.replay_command(self._group.source, url)))


def _short_paths(line: str) -> str:
    """Only after redacting: half a secret would not be recognised."""
    return re.sub(r"(/\S{119})\S*?(?=:?(?: |$))", r"\1", line)
