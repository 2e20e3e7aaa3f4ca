"""The plugin proper: pytest's hooks for a run that uses apifuzz."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_apifuzz.errors import RunStopped, UsageError
from pytest_apifuzz.plugin.baselines import Baselines
from pytest_apifuzz.plugin.collectors import FIXTURES, JOB, GroupCollector, MarkedItems, Placement
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.plugin.documents import Document
from pytest_apifuzz.plugin.group import Group, Job
from pytest_apifuzz.plugin.merging import MergedResults, ResultsUpdate
from pytest_apifuzz.plugin.ordering import Ordering
from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.plugin.workers import Workers, own_name
from pytest_apifuzz.replay.termination import Termination
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import printable_lines

if TYPE_CHECKING:
    from pytest_apifuzz.replay.player import ReplayResult


class FuzzSession:
    def __init__(self, config: pytest.Config, seed: int, started: float) -> None:
        self.config, self._process = config, Process(config, started)
        self.configuration = Configuration(config, seed)
        self._is_worker = bool(self._process.worker_id)
        self.results = MergedResults(config, self.configuration, is_worker=self._is_worker)
        self._optional: list[Group] = []
        self._marked: dict[str, Group] = {}
        self._running: Job | None = None
        self._announced: set[Document] = set()
        self.misused = False
        self._workers = Workers()
        for part in self._process, self._workers, Ordering():
            config.pluginmanager.register(part)
        self._termination = Termination(self._workers.terminate)
        config.add_cleanup(self._termination.uninstall)
        self._introduced = False

    # Collecting

    def read_options(self) -> None:
        with _as_usage_error():
            records = bool(self.configuration.records and self.configuration.base.baseline)
            if self.configuration.asks_to_fuzz() or records:
                document = Document(Source(), self.configuration, self._process, self.results, records=records)
                self._optional.append(document)
                self._prepare(document)
                # An xdist controller collects nothing, so it cannot wait to see what is selected.
                if self.config.pluginmanager.has_plugin("dsession"):
                    self.results.claim(document.settings)
            if self.configuration.base.baseline and not records:
                self._optional.append(Baselines(Source(), self.configuration, self._process, self.results))
            if paths := self.configuration.base.replay:
                from pytest_apifuzz.plugin.replays import Replays

                self._optional.append(Replays(Source(), self.configuration, self._process, paths))
        self._placement = Placement(self.config)
        self.config.pluginmanager.register(self._placement)

    def expand(self, test: pytest.Function, function: object, markers: list[pytest.Mark]) -> pytest.Collector | None:
        """What takes the place of a marked test."""
        if isinstance(test.parent, GroupCollector):
            return None
        assert test.parent
        nodeid = f"{test.parent.nodeid}::{test.originalname}"
        try:
            if len(markers) > 1:
                raise UsageError("a test takes one apifuzz marker, counting those of its class and module")
            if nodeid not in self._marked:
                self._marked[nodeid] = self._group(nodeid, test, markers[0])
        except UsageError as error:
            self.misused = True
            raise pytest.Collector.CollectError(printable_lines(f"{test.originalname}: {error}")) from None
        return MarkedItems.of(self._marked[nodeid], test, function)

    def check_expanded(self, item: pytest.Item) -> None:
        """A marked test that was collected as an ordinary one would pass without sending anything."""
        if JOB not in item.stash:
            self.misused = True
            pytest.fail(
                "an apifuzz marker must be on a test function or a plain class's method, "
                "not in a unittest.TestCase or on one pytest.param",
                pytrace=False,
            )

    def _group(self, nodeid: str, test: pytest.Function, marker: pytest.Mark) -> Group:
        from pytest_apifuzz.plugin.replays import Replays, matching

        keywords = {key.replace("_", "-"): value for key, value in marker.kwargs.items()}
        source = Source(nodeid, os.path.relpath(test.path.parent, self.config.rootpath), keywords)
        if marker.name == "apifuzz_replay":
            expect = keywords.pop("expect", "fixed")
            return Replays(source, self.configuration, self._process, matching(marker.args, test.path.parent), expect)
        if marker.name == "apifuzz_baseline":
            if len(marker.args) != 1:
                raise UsageError('name the folder of the recording, as in apifuzz_baseline("baseline")')
            keywords["baseline"] = marker.args[0]
            if self.configuration.records:
                return Document(source, self.configuration, self._process, self.results, records=True)
            return Baselines(source, self.configuration, self._process, self.results)
        if marker.args:
            raise UsageError('the apifuzz marker takes keywords only, as in apifuzz(spec="openapi.yaml")')
        # A marked test's findings need its fixtures and markers, so naming it replays them in its place.
        ending = f"{test.path.name}::{nodeid.partition('::')[2]}"
        if "replay" in self.configuration.options and any(argument.endswith(ending) for argument in self.config.args):
            self._optional = [group for group in self._optional if not isinstance(group, Replays)]
            return Replays(source, self.configuration, self._process, self.configuration.base.replay)
        return Document(source, self.configuration, self._process, self.results)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        for group in self._optional:
            items += self._placement.collect(group, session)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        documents = [group for group in self._groups if isinstance(group, Document)]
        self._keep_results_apart([group for group in self._groups if isinstance(group, Document | Baselines)])
        jobs = [item.stash[JOB] for item in session.items if JOB in item.stash]
        if jobs:
            self._termination.install()
        self._process.start(len(jobs))
        jobs = [job for job in jobs if job.group in documents]
        for position, (document, operation, variant) in enumerate(jobs, 1):
            assert isinstance(document, Document)
            document.share_of_time[variant] = position / len(jobs)
            if operation:
                document.selected[operation] = None
        with _as_usage_error():
            if self.configuration.records and not (self._is_worker or any(one.records for one in documents)):
                raise UsageError("--apifuzz-record needs a folder: pass --apifuzz-baseline=DIR, or set `baseline`")
            for document in documents:
                if any(job.group is document for job in jobs):
                    self._prepare(document)
                    if not self.config.option.collectonly and not self._is_worker:
                        self.results.claim(document.settings)

    def _keep_results_apart(self, documents: list[Group]) -> None:
        folders = Counter(document.settings.folder for document in documents)
        names = Counter(document.source.test.rpartition("::")[2] for document in documents)
        for document in documents:
            test, settings = document.source.test, document.settings
            if test and folders[settings.folder] > 1:
                name = test.rpartition("::")[2]
                subfolder = name if names[name] == 1 else re.sub(r"\W+", "-", test)
                document.source = replace(document.source, subfolder=subfolder)
                document.settings = self.configuration.settings(document.source)

    def _prepare(self, document: Document) -> None:
        # A worker cannot end the run from here; its first item will.
        if not self.config.option.collectonly and not self._is_worker:
            document.prepare()

    @property
    def _groups(self) -> list[Group]:
        return [*self._optional, *self._marked.values()]

    def pytest_report_header(self) -> list[str]:
        return _introduction(self._optional) + [
            f"apifuzz: nothing to replay in {', '.join(map(str, group.settings.replay))} (name a HAR or trace itself)"
            for group in self._optional
            if not group.subjects and group.marker == "apifuzz_replay"
        ]

    def pytest_report_collectionfinish(self) -> list[str]:
        return _introduction(self._marked.values()) if self.config.get_verbosity() >= 0 else []

    # Running

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._running = item.stash.get(JOB, None)
        group = self._running and self._running.group
        if self._is_worker and isinstance(group, Document) and group not in self._announced:
            self._announced.add(group)
            self.results.publish(group.source, ResultsUpdate(Results(seed=group.settings.seed), is_notice=True))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        result = yield
        if job := pyfuncitem.stash.get(JOB, None):
            job.group.attempt(partial(job.group.run, pyfuncitem, job), pyfuncitem.session)
        return result

    def replayed(self, request: pytest.FixtureRequest) -> ReplayResult:
        from pytest_apifuzz.plugin.replays import Replays

        group, path, _ = request.node.stash.get(JOB, (None, None, None))
        if not isinstance(group, Replays):
            pytest.fail('the apifuzz_replay fixture needs @pytest.mark.apifuzz_replay("FILE")', pytrace=False)
        values = {name: request.getfixturevalue(name) for name in FIXTURES}
        return group.attempt(partial(group.result, request.node, path, values), request.session)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if JOB in item.stash and report.when == "call" and isinstance(report.longrepr, tuple):
            # A skip points at the operation, not at our own source.
            report.longrepr = (item.nodeid, None, report.longrepr[2])  # type: ignore[assignment]
        worker, unsent = self._process.worker_id, self.results.take_unsent()
        if worker and (unsent or (JOB in item.stash and not self._introduced)):
            vars(report)["apifuzz"] = [own_name(worker), *unsent]
            self._introduced = True
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._running:
            self._running.group.censor(report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None]:
        try:
            if job := item.stash.get(JOB, None):
                following = nextitem and nextitem.stash.get(JOB, None)
                # Another parameter of a fixture that outlives the item ends that fixture.
                leaving = (
                    not following
                    or following.group is not job.group
                    or (following.variant != job.variant and not self._process.has_fleeting_fixtures)
                )
                job.group.attempt(partial(job.group.release, leaving=leaving), item.session)
        finally:
            yield  # The fixtures go, whatever became of our clean-up.

    # Reporting

    def receive(self, worker: str, *updates: str) -> None:
        if self._is_worker:
            return
        self._workers.note(worker)
        self._termination.install()
        try:
            for update in updates:
                self.results.receive(update, worker)
        except UsageError as error:
            self._workers.terminate()
            pytest.exit(printable_lines(f"apifuzz: {error}"), pytest.ExitCode.USAGE_ERROR)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.results.troubles += getattr(node, "workeroutput", {}).get("apifuzz_troubles", ())

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._termination.is_ending = True
        if excinfo.type is KeyboardInterrupt:  # xdist ends a run with a subclass, as after -x
            self.results.note_interruption()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """After Ctrl-C the fixtures are still up here, because pytest tears them down later in this hook."""
        self._termination.is_ending = True
        complete = not session.shouldfail and session.exitstatus != pytest.ExitCode.INTERRUPTED
        try:
            try:
                for group in self._groups:
                    group.release(leaving=True)
            finally:
                self.results.write(complete=complete)
        except (RunStopped, UsageError) as error:
            self.results.troubles.append(str(error))
        getattr(self.config, "workeroutput", {})["apifuzz_troubles"] = self.results.troubles
        if self.misused or any(group.misused for group in self._groups if isinstance(group, Document)):
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
            getattr(self.config, "workeroutput", {})["apifuzz_misused"] = True
        elif session.exitstatus == pytest.ExitCode.OK and (self.results.troubles or self.results.falls_short):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        self.results.summarise(terminalreporter)


def _introduction(groups: Iterable[Group]) -> list[str]:
    documents = [group for group in groups if isinstance(group, Document)]
    lines = [line for document in documents for line in (f"seed {document.settings.seed}", *document.warnings())]
    return [f"apifuzz: {line}" for line in dict.fromkeys(lines)]


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (RunStopped, UsageError) as error:
        raise pytest.UsageError(printable_lines(f"apifuzz: {error}")) from None
