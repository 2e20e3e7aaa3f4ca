"""What fuzzing and replaying share. Whatever only running an item needs is imported then, not at collection."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pytest

from pytest_apifuzz.errors import RunStopped, UsageError
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.report.text import printable_lines
from pytest_apifuzz.settings_files import is_served
from pytest_apifuzz.spec.model import Api
from pytest_apifuzz.spec.reader import load_api

if TYPE_CHECKING:
    from pytest_apifuzz.plugin.connection import Connection, Fixtures
    from pytest_apifuzz.plugin.extensions import Extensions
    from pytest_apifuzz.scenario.runner import Runner

_CAPTURED_LINES = 25
_T = TypeVar("_T")


class Job(NamedTuple):
    """What one item is to do."""

    group: Group
    subject: Any
    variant: str
    """The end of a parametrized item's name, such as `[postgres]`."""


class Group:
    """The items that one source asked for, with their settings, target and document."""

    marker: str
    more_markers: tuple[str, ...] = ()
    subjects: Mapping[str, Any]
    """What each item is about, by its name."""

    def __init__(self, source: Source, configuration: Configuration, process: Process) -> None:
        self.source, self.configuration, self.process = source, configuration, process
        self.settings = configuration.settings(source)
        if "spec" in source.keywords and not self.settings.overlay:
            # An xdist controller is not told the marker's `spec`, and would take the project's overlays to apply.
            self.source = replace(source, keywords={**source.keywords, "overlay": ()})
        self.api: Api | None = None

    @cached_property
    def connection(self) -> Connection:
        from pytest_apifuzz.plugin.connection import Connection

        settings = self.settings
        share = settings.rate_limit and settings.rate_limit / self.process.count
        return Connection(settings.model_copy(update={"rate_limit": share}))

    @cached_property
    def extensions(self) -> Extensions:
        from pytest_apifuzz.plugin.extensions import load_extensions

        return load_extensions(self.process.config, self.settings)

    @cached_property
    def named_target(self) -> object:
        return self.configuration.named_target(self.source)

    def run(self, item: pytest.Function, job: Job) -> None:
        """Ends as the item does."""
        raise NotImplementedError

    def attempt(self, action: Callable[[], _T], session: pytest.Session) -> _T:
        """Our errors fail the item with their message alone."""
        try:
            return action()
        except (RunStopped, UsageError) as error:
            message = self.connection.redactor.text(str(error))
            self._after_error(error, session)
        pytest.fail(printable_lines(message), pytrace=False)

    def _after_error(self, error: Exception, session: pytest.Session) -> None:
        """By default, the other items go on."""

    def fixtures(self, values: Mapping[str, object]) -> Fixtures:
        from pytest_apifuzz.plugin.connection import Fixtures

        fixtures = Fixtures._make(values[f"apifuzz_{name}"] for name in Fixtures._fields).checked(
            self.connection.redactor
        )
        if isinstance(self.named_target, str) and not isinstance(fixtures.target, str | None):
            # It rolls back the app that a server has replaced, and relying on it would leave out the clean-up.
            fixtures = fixtures._replace(isolate=None)
        return fixtures._replace(target=self.named_target or fixtures.target)

    def runner(self, fixtures: Fixtures, recorded: str | None = None) -> Runner:
        runner = self.connection.runner(fixtures, self.api, recorded)
        runner.adjusters += self.extensions.adjusters
        return runner

    def replay_runner(self, fixtures: Fixtures, recorded: str | None = None) -> Runner:
        from pytest_apifuzz.scenario.guards import selection_guard

        runner = self.runner(fixtures, recorded)
        runner.guards.append(selection_guard(self.settings, self.api))
        return runner

    def read_document(self, fixtures: Fixtures | None = None) -> None:
        """Without fixtures, a document that only their target can serve stays unread."""
        spec = self.settings.spec
        if spec is None or self.api:
            return
        served = is_served(spec)
        if served or re.match("https?://", spec, re.IGNORECASE):
            from pytest_apifuzz.plugin.connection import Fixtures

            given = fixtures or Fixtures(self.named_target or self.configuration.default_target())
            if served and given.target is None:
                if fixtures:
                    raise UsageError(f"cannot read {spec}: there is no such file, and no target that could serve it")
                return
            if served or isinstance(given.target, str | None):
                try:
                    self.api = self.connection.read_document(spec, given)
                except UsageError as error:
                    aside = f"\n(There is no file {spec}, so it was taken for a path on the target.)"
                    raise UsageError(str(error) + aside * served) from None
                return
        self.api = load_api(spec, self._fetch, remote_refs=self.settings.remote_refs, overlays=self.settings.overlay)

    def _fetch(self, url: str) -> bytes:
        """From a host that is not the target, so without credentials."""
        from pytest_apifuzz.wire.targets import open_transport

        with closing(open_transport(url, self.settings)) as transport:
            return transport.fetch(url)

    def censor(self, report: pytest.TestReport) -> None:
        """An app in this process logs thousands of requests, and a traceback shows the arguments of each call."""
        redact = self.connection.redactor.text
        for index, (title, text) in enumerate(report.sections):
            lines = text.count("\n")
            note = f"({lines:,} lines left out; -s and --log-file show them)"
            report.sections[index] = (title, note if lines > _CAPTURED_LINES else redact(text))
        if report.failed and (safe := redact(report.longreprtext)) != report.longreprtext:
            report.longrepr = safe

    def release(self, *, leaving: bool) -> None:
        """Tidy up while the item's fixtures are still there. With `leaving`, the next item is not one of ours."""
        connection: Connection | None = vars(self).get("connection")
        # An app's lifespan may rest on the item's fixtures or on their event loop.
        if connection and (leaving or (self.process.has_fleeting_fixtures and not connection.live)):
            connection.close()
