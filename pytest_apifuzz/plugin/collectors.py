"""Collectors that repeat one test function for each operation or replay file.

pytest itself makes each item from the function, so parametrized fixtures and other plugins work as usual.
"""

from __future__ import annotations

import os
import re
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_apifuzz.plugin.group import Group, Job
from pytest_apifuzz.report.text import printable
from pytest_apifuzz.spec.model import Operation

FIXTURES = tuple(f"apifuzz_{name}" for name in ("target", "auth", "other_auth", "values", "isolate", "new_user"))
HAS_SUBTESTS = hasattr(pytest, "Subtests")
"""They came with pytest 9."""
JOB = pytest.StashKey[Job]()


class GroupCollector(pytest.Collector):
    group: Group
    function: object
    obj: Any

    def funcnamefilter(self, name: str) -> bool:
        return True

    def collect(self) -> Iterator[pytest.Item]:
        make_items = self.ihook.pytest_pycollect_makeitem
        tag_marks = _TagMarks(self.config)
        for name, subject in self.group.subjects.items():
            name = printable(name)
            setattr(self.obj, name, self.function)
            for item in make_items(collector=self, name=name, obj=self.function):
                item.stash[JOB] = Job(self.group, subject, item.name.removeprefix(name))
                if isinstance(subject, Operation):
                    item.extra_keyword_matches.update(filter(None, (subject.operation_id, *subject.tags)))
                    for mark in tag_marks(subject):
                        item.add_marker(mark)
                    if subject.deprecated:
                        item.add_marker("deprecated")
                yield item

    def _fill(self, group: Group, holder: object, function: object, *fixtures: str) -> None:
        self.group, self.obj, self.function = group, holder, function
        for marker in group.marker, *group.more_markers:
            self.add_marker(marker)
        subtests = ["subtests"] if None in group.subjects.values() and HAS_SUBTESTS else []
        self.add_marker(pytest.mark.usefixtures(*fixtures, *FIXTURES, *subtests))


class OptionItems(GroupCollector, pytest.Module):
    """Items that an option asked for. They stand in the test folder as if a file of that name were there."""

    @classmethod
    def of(cls, group: Group, folder: pytest.Collector) -> OptionItems:
        nodeid = f"{folder.nodeid}/{group.marker}".removeprefix("./").removeprefix("/")
        self = cls.from_parent(folder, path=folder.path, name=group.marker, nodeid=nodeid)
        self._fill(group, types.ModuleType(group.marker), _empty_test, *_anyio_fixtures(folder))
        return self


class MarkedItems(GroupCollector, pytest.Class):
    """Items that take the place of a marked test, with its body, markers and fixtures."""

    @classmethod
    def of(cls, group: Group, test: pytest.Function, function: Any) -> MarkedItems:
        self = cls.from_parent(test.parent, name=test.originalname)
        holder = type(test.originalname, (test.cls,) if test.cls else (), {})
        self._fill(group, holder, function if test.cls else staticmethod(function), *_anyio_fixtures(test))
        return self


def _empty_test() -> None:
    pass


def _anyio_fixtures(node: pytest.Item | pytest.Collector) -> list[str]:
    """anyio runs async fixtures only for tests that name its backend, which it does for async tests alone."""
    plugins = node.config.pluginmanager
    if not plugins.has_plugin("anyio"):
        return []
    holders = [plugin for name, plugin in plugins.list_name_plugin() if name.endswith("conftest.py")]
    overridden = any(
        hasattr(holder, "anyio_backend")
        for holder in [getattr(node, "module", None), *holders]
        if holder and node.path.is_relative_to(Path(vars(holder)["__file__"]).parent)
    )
    automatic = "anyio_mode" in node.config.option and "auto" in (
        node.config.getoption("anyio_mode") or node.config.getini("anyio_mode"),
    )
    return ["anyio_backend"] if overridden or automatic or node.get_closest_marker("anyio") else []


class _TagMarks:
    """Tags as markers, except where a document's tag would make pytest or a plugin act, as `skip` would."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._marks: dict[str, pytest.MarkDecorator | None] = {}

    def __call__(self, operation: Operation) -> Iterator[pytest.MarkDecorator]:
        for tag in operation.tags:
            name = re.sub(r"\W+", "_", tag).strip("_")
            for spelling in dict.fromkeys([name, name.lower()]):
                if spelling not in self._marks:
                    self._marks[spelling] = self._register(spelling)
                if mark := self._marks[spelling]:
                    yield mark

    def _register(self, name: str) -> pytest.MarkDecorator | None:
        declared = [line for line in self._config.getini("markers") if re.match(rf"{name}\s*([:(]|$)", line)]
        takes_arguments = any("(" in line.partition(":")[0] for line in declared)
        if not name or (declared and (takes_arguments or self._config.pluginmanager.has_plugin(name))):
            return None
        if not declared:
            self._config.addinivalue_line("markers", f"{name}: a tag of the OpenAPI document")
        mark: pytest.MarkDecorator = getattr(pytest.mark, name)
        return mark


class Placement:
    """Finds the test folder for the items that options add, and lets their node ids be arguments."""

    _NODE_ID = re.compile(r"(?:(.*)/)?(apifuzz(?:_replay|_baseline)?)(?:::(.+))?")

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folders: dict[Path, pytest.Collector] = {}
        here = config.invocation_params.dir
        paths = [Path(os.path.normpath(here / argument.partition("::")[0])) for argument in config.args]
        if config.args_source == pytest.Config.ArgsSource.TESTPATHS:
            paths.sort(key=lambda path: not (path / "conftest.py").exists())
        ours = {argument: self._NODE_ID.fullmatch(argument) for argument in config.args}
        self._wanted = [found for text, found in ours.items() if found and not (here / text).exists()]
        config.args[:] = [text for text, found in ours.items() if found not in self._wanted]
        self._only_ours = not config.args
        if self._wanted:
            self._path = config.rootpath / (self._wanted[0][1] or "")
            config.args[:] = config.args or [str(self._path)]
        else:
            self._path = here / "tests" if paths[0] == here else paths[0]

    def pytest_ignore_collect(self) -> bool | None:
        return self._only_ours or None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Directory):
            self._folders[collector.path] = collector

    def collect(self, group: Group, session: pytest.Session) -> list[pytest.Item]:
        """Call once the ordinary collection is over, when the folder's conftest.py has been read."""
        folders = (self._folders[path] for path in (self._path, *self._path.parents) if path in self._folders)
        collector = OptionItems.of(group, next(folders, session))
        hooks = collector.ihook
        hooks.pytest_collectstart(collector=collector)
        report = hooks.pytest_make_collect_report(collector=collector)
        vars(report).pop("call", None)  # Whoever calls that hook must: with it, a report cannot be serialised.
        items = report.result = self._named(group, report.result) if self._wanted and report.passed else report.result
        for item in items:
            hooks.pytest_itemcollected(item=item)
        hooks.pytest_collectreport(report=report)
        return list(items)

    def _named(self, group: Group, items: list[pytest.Item]) -> list[pytest.Item]:
        chosen: dict[pytest.Item, None] = {}
        for wanted in self._wanted:
            if wanted[2] == group.marker:
                found = [item for item in items if wanted[3] in (None, item.name, item.name.partition("[")[0])]
                if not found:
                    raise pytest.UsageError(f"not found: {wanted[0]}")
                chosen |= dict.fromkeys(found)
        return list(chosen)
