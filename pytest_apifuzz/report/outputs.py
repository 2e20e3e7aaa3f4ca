"""The built-in writers. Each imports what it needs when it is asked to write."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from pytest_apifuzz.errors import Unsendable, UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.formats.growing import partial_path
from pytest_apifuzz.learned.records import OVERLAY_FILE
from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.scenario.templates import write_text
from pytest_apifuzz.settings import Settings

if TYPE_CHECKING:
    from pytest_apifuzz.report.java import Flavor

Files = Mapping[str, str | bytes]
TRACE_FILE = "trace_data.ndjson"


class Writer(Protocol):
    @property
    def name(self) -> str:
        """What chooses it in `--apifuzz-write`."""

    def __call__(self, results: Results, settings: Settings) -> Files:
        """The content of each file, by its path below the output folder."""


@dataclass(frozen=True)
class _BuiltInWriter:
    name: str
    files: Callable[[Results, Settings], Files]

    def __call__(self, results: Results, settings: Settings) -> Files:
        return self.files(results, settings)


def _html(results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.report.page import render

    return {"report.html": render(results, settings.folder)}


def _markdown(results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.report.markdown import render

    return {"report.md": render(results, settings.folder)}


def _sarif(results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.report.sarif import render

    return {"report.sarif": render(results, settings.folder)}


def _overlay(results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.learned.overlay import render

    return {OVERLAY_FILE: render(results.learned, settings.overlay, settings.folder / OVERLAY_FILE)}


def _restler(results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.formats.restler import bug_buckets

    signed_in = [finding.scenario for finding in results.reported if finding.has_credentials]
    bugs, left_out = [], ""
    for finding in results.reported:
        try:
            finding.scenario.require_plain_steps("RESTler")
            bugs.append((finding.scenario, finding.exchanges, finding.reproduced))
        except Unsendable as error:
            left_out += f"{finding.name}: {error}\n"
    files = bug_buckets(bugs, has_credentials=signed_in.__contains__) | ({"left-out.txt": left_out} if left_out else {})
    return {f"bug_buckets/{name}": content for name, content in files.items()}


def _har(results: Results, settings: Settings) -> Files:
    """The whole run, read back from its trace: exchanges are not kept in memory."""
    from pytest_apifuzz.formats import har, trace

    recording, archive = settings.folder / TRACE_FILE, io.StringIO()
    if partial_path(recording).exists():
        raise UsageError(f"cannot write {settings.folder / 'requests.har'}: the trace is not whole")
    har.write(archive, trace.exchanges(recording) if recording.exists() else ())
    return {"requests.har": archive.getvalue()}


def _java(flavor: Flavor, results: Results, settings: Settings) -> Files:
    from pytest_apifuzz.report.java import class_name, render

    scenarios = {finding.name: finding.scenario for finding in results.reported}
    for number, text in enumerate(results.passing, 1):
        scenario = native.parse(text.encode(), "a passing scenario")
        path = write_text(scenario.steps[-1].target).partition("?")[0]
        scenarios[f"passing {scenario.steps[-1].method} {path[:80]} {number}"] = scenario
    files, left_out = {}, []
    for name, scenario in scenarios.items():
        try:
            files[f"java/apifuzz/{flavor}/{class_name(name)}.java"] = render(scenario, flavor, name)
        except Unsendable as error:
            left_out.append(printable(f"{name}: {error}") + "\n")
    return files | ({f"java/left-out-{flavor}.txt": "".join(left_out)} if left_out else {})


BUILT_IN_WRITERS: tuple[Writer, ...] = (
    _BuiltInWriter("html", _html),
    _BuiltInWriter("markdown", _markdown),
    _BuiltInWriter("sarif", _sarif),
    _BuiltInWriter("overlay", _overlay),
    _BuiltInWriter("dot", lambda results, settings: {settings.graph_file: results.dot}),
    _BuiltInWriter("restler", _restler),
    _BuiltInWriter("trace", lambda results, settings: {}),  # An observer has written it during the run.
    _BuiltInWriter("har", _har),
    _BuiltInWriter("restassured", partial(_java, "restassured")),
    _BuiltInWriter("okhttp", partial(_java, "okhttp")),
)
