"""The items that replay stored bugs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.plugin.configuration import Configuration, Source
from pytest_apifuzz.plugin.group import Group, Job
from pytest_apifuzz.plugin.process import Process
from pytest_apifuzz.replay.files import find
from pytest_apifuzz.replay.player import Expectation, ReplayResult, play
from pytest_apifuzz.report.failure import exchange_lines
from pytest_apifuzz.report.records import redacted
from pytest_apifuzz.report.text import printable, printable_lines
from pytest_apifuzz.report.writers import prepare_folder
from pytest_apifuzz.settings import nearest

_RESULT = pytest.StashKey[ReplayResult]()


class Replays(Group):
    marker = "apifuzz_replay"

    def __init__(
        self,
        source: Source,
        configuration: Configuration,
        process: Process,
        paths: Iterable[Path],
        expect: Expectation | None = "fixed",
    ) -> None:
        super().__init__(source, configuration, process)
        if expect is not None and expect not in get_args(Expectation):
            raise UsageError(f"unknown expect={expect!r}; {nearest(str(expect), get_args(Expectation))}")
        self._expect = expect
        folder = process.config.rootpath / source.folder
        files = [file for path in paths for file in find(path)]
        self.subjects = {Path(os.path.relpath(file, folder)).as_posix(): file for file in files}

    def result(self, item: pytest.Item, path: Path, values: Mapping[str, object]) -> ReplayResult:
        """The file is replayed once in each run of the item, whether or not the test's body asks for the result."""
        if _RESULT not in item.stash:
            fixtures = self.fixtures(values)
            self.read_document(fixtures)
            prepare_folder(self.settings.out)
            runner_for = partial(self.replay_runner, fixtures)
            with fixtures.isolated():
                item.stash[_RESULT] = play(
                    path,
                    runner_for,
                    settings=self.settings,
                    api=self.api,
                    values=fixtures.values,
                    expect=self._expect,
                    oracles=self.extensions.oracles,
                )
            item.addfinalizer(partial(item.stash.__delitem__, _RESULT))
        return item.stash[_RESULT]

    def run(self, item: pytest.Function, job: Job) -> None:
        result = self.result(item, job.subject, item.funcargs)
        warnings = self.api.warnings if self.api else ()
        item.add_report_section("call", "apifuzz", "\n".join(map(printable, [*warnings, *result.notes])))
        if result.failure:
            shown = result.exchanges[-1:] if result.verdict == "reproduces" and result.claim else []
            details = [
                line for last in shown for line in ("", *exchange_lines(redacted(last, self.connection.redactor)))
            ]
            pytest.fail(printable_lines("\n".join([result.failure, *details])), pytrace=False)


def matching(patterns: Iterable[Any], folder: Path) -> list[Path]:
    paths = []
    for pattern in map(str, patterns):
        if not pattern:
            raise UsageError("a pattern of the apifuzz_replay marker is empty")
        # A name with brackets in it may be meant as it is.
        found = [pattern] if (folder / pattern).exists() else glob.glob(pattern, root_dir=folder, recursive=True)
        files = [file for name in sorted(found) for file in find(folder / name)]
        if not files:
            raise UsageError(f"no file in {folder} matches {pattern!r}")
        paths += files
    if not paths:
        raise UsageError('name the files to replay, as in apifuzz_replay("bugs/*.replay.yaml")')
    return paths
