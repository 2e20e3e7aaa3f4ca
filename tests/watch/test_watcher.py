import asyncio
import bdb
import gc
import runpy
import sys
import textwrap
import threading
import traceback
import types
import weakref
from pathlib import Path

import coverage
import pytest

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.watch.model import Holder
from pytest_apifuzz.watch.readings import methods_of
from pytest_apifuzz.watch.source import Source
from pytest_apifuzz.watch.watcher import Watcher

CODE = '''
from __future__ import annotations

import functools


def grade(points, bonus=()):
    """A docstring stays one."""
    if points > 90: return "top"
    for extra in bonus:
        if (
            0 < extra <= 5
            and extra != 3
        ):
            points += extra
    match points:
        case 0 | 1:
            return "none"
        case int() if points % 2:
            return "odd"
    while points > 10:
        points -= 10
    else:
        names = sorted(locals())
    return f"{points} {names}"


def divide(table, key):
    if table[key] == 0 or 1 / table[key] > 2:
        return 1 / table[key]


async def later(word):
    if word.startswith("go"):
        return [letter async for letter in letters(word) if letter != "o"]


async def letters(word):
    for letter in word:
        yield letter


def factory():
    @functools.lru_cache
    def made(value: dict[str, int] | None = None):
        if value == "made":
            return made.__wrapped__.__annotations__

    return made


class Base:
    def get(self, key):
        return key


class Child(Base):
    __hidden = "private"

    def get(self, key):
        if super().get(key) == self.__hidden:
            return True


def holds(thing):
    if thing is not None and thing:
        return "yes"
'''


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(CODE)
    module = types.ModuleType("app")
    exec(compile(CODE, str(tmp_path / "app.py"), "exec"), vars(module))
    module.made = module.factory()
    return module


@pytest.fixture
def watcher(tmp_path):
    return Watcher([tmp_path])


def exercise(app):
    grades = [app.grade(*arguments) for arguments in ((95,), (0,), (7,), (20, (2, 3, 9)))]
    return grades, asyncio.run(app.later("good")), app.made("made"), app.Child().get("private"), app.grade.__doc__


def inside(watcher, action, *, closely=True, counts=True):
    with watcher.watching(None, closely=closely), watcher.request(counts=counts) as seen:
        action()
    return seen


def lines(seen):
    return [CODE.splitlines()[point.line - 1].strip() for point in seen.new if point.is_statement]


@pytest.mark.parametrize("closely", [False, True])
def test_the_app_does_what_it_did_and_gets_its_own_code_back(app, watcher, closely):
    before, code = exercise(app), app.grade.__code__
    with watcher.watching(None, closely=closely), watcher.request(counts=True):
        assert exercise(app) == before
    assert app.grade.__code__ is code
    assert not getattr(sys, "monitoring", None) or not sys.monitoring.get_tool(3)


@pytest.mark.parametrize("closely", [False, True])
def test_only_the_first_request_that_counts_is_told_of_a_line(app, watcher, closely):
    def send(points, **options):
        return lines(inside(watcher, lambda: app.grade(points), closely=closely, **options))

    assert send(7, counts=False) == []
    assert send(95) == ['if points > 90: return "top"'] * 2
    assert send(7) == ["for extra in bonus:", "match points:", 'return "odd"']
    assert send(9) == []


def test_a_branch_without_a_line_of_its_own_is_seen(app, watcher):
    inside(watcher, lambda: app.holds(1), closely=False)
    (point,) = inside(watcher, lambda: app.holds(0), closely=False).new
    (file,) = watcher.files.values()
    assert [(one.when, one.condition.text) for one in file.branches if one.end is point] == [
        ("false", "thing is not None and thing")
    ]


def test_threads_tasks_and_closures_are_watched(app, watcher):
    def request():
        thread = threading.Thread(target=lambda: (asyncio.run(app.later("go")), app.made("other")))
        thread.start()
        thread.join()

    seen = inside(watcher, request)
    assert {"yield letter", 'if value == "made":'} <= set(lines(seen))
    assert [one.values for one in seen.readings if one.test.kind == "startswith"] == [["go", "go"]]


def test_each_part_of_a_condition_has_its_values_and_its_outcome(app, watcher):
    seen = inside(watcher, lambda: app.grade(20, [7]))
    assert [(one.values, one.outcome) for one in seen.readings[:4]] == [
        ([20, 90], False),
        ([Holder("list", (7,), 1)], True),
        ([0, 7], True),
        ([7, 5], False),
    ]


def test_no_object_of_the_app_is_asked_anything_or_kept(app, watcher):
    class Lazy:
        asked = 0

        def __bool__(self):
            Lazy.asked += 1
            return True

        @property
        def __class__(self):
            raise AssertionError

    things = [Lazy()]
    gone = weakref.ref(things[0])
    seen = inside(watcher, lambda: app.holds(things.pop()))
    gc.collect()
    assert (Lazy.asked, gone(), len(seen.readings)) == (1, None, 2)


@pytest.mark.parametrize("table", [{}, {"a": 0}, {"a": "text"}])
def test_a_traceback_is_the_same(app, watcher, table):
    def failure():
        with pytest.raises((KeyError, ZeroDivisionError, TypeError)) as raised:
            app.divide(table, "a")
        return traceback.format_exception(raised.value)

    with watcher.watching(None, closely=True), watcher.request(counts=True):
        watched = failure()
    assert watched == failure()


@pytest.mark.parametrize("closely", [False, True])
def test_coverage_py_measures_the_same(app, watcher, tmp_path, closely):
    def measured():
        app.made.cache_clear()
        tracer = coverage.Coverage(None, branch=True, include=[str(tmp_path / "app.py")], config_file=False)
        with tracer.collect():
            exercise(app)
        return tracer.analysis2(str(tmp_path / "app.py"))[3], tracer.branch_stats(str(tmp_path / "app.py"))

    alone = measured()
    with watcher.watching(None, closely=closely), watcher.request(counts=True) as seen:
        assert measured() == alone
    assert seen.new


def test_a_debugger_stops_at_its_breakpoint(app, watcher, tmp_path):
    class Debugger(bdb.Bdb):
        stops = []  # noqa: RUF012

        def user_line(self, frame):
            self.stops += [(frame.f_lineno, dict(frame.f_locals))] if self.break_here(frame) else []
            self.set_continue()

    debugger, line = Debugger(), CODE.splitlines().index("            points += extra") + 1
    debugger.set_break(str(tmp_path / "app.py"), line)
    try:
        inside(watcher, lambda: debugger.runcall(app.grade, 20, (2,)))
    finally:
        debugger.clear_all_breaks()
    assert debugger.stops == [(line, {"points": 20, "bonus": (2,), "extra": 2})]


def test_a_function_whose_file_has_changed_since_is_left_alone(app, watcher, tmp_path):
    (tmp_path / "app.py").write_text(CODE.replace("points > 90", "points > 10"))
    with watcher.watching(None, closely=True), watcher.request(counts=True):
        assert app.grade(21) == "odd"
    (tmp_path / "app.py").write_text("def broken(:")
    assert inside(Watcher([tmp_path]), lambda: app.grade(21)).new == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
        lambda text: f"\f\n{text.replace('    ', chr(9))}".rstrip().encode(),
    ],
)
def test_a_file_is_read_as_python_reads_it(tmp_path, watcher, saved):
    (tmp_path / "app.py").write_bytes(saved('def greet(name):\n    if "é" != name == "Zoé":\n        return 1\n'))
    greet = runpy.run_path(str(tmp_path / "app.py"))["greet"]
    seen = inside(watcher, lambda: greet("Zoé"))
    assert (len(seen.new), seen.readings[1].test.name_of(1)) == (2, "'Zoé' in: 'é' != name == 'Zoé'")


def test_a_module_that_is_imported_by_a_request_is_watched_from_the_next(tmp_path, watcher, monkeypatch):
    (tmp_path / "late_module.py").write_text("def run():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "late_module", raising=False)
    with watcher.watching(None):
        assert [len(inside(watcher, lambda: __import__("late_module").run(), closely=False).new) for _ in "12"] == [
            0,
            1,
        ]


def test_a_condition_is_shown_without_its_secrets(tmp_path, watcher):
    text = """
        def check(headers, mode):
            if headers.get("X-Token") == "open-sesame" or mode == "legacy" or mode == "q8Zr2LmX9vKp4TbW":
                return 1
            if headers.get("Authorization") == f"Bearer {mode}":
                return 1
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(text))
    check = runpy.run_path(str(tmp_path / "app.py"))["check"]
    seen = inside(watcher, lambda: check({}, ""))
    shown = [one.test.whole.text for one in seen.readings if one.test.kind == "=="]
    assert shown == [
        "headers.get('X-Token') == ...",
        "mode == 'legacy'",
        "mode == ...",
        "headers.get('Authorization') == f'...{mode}'",
    ]


@pytest.mark.parametrize(
    ("file", "is_own"),
    [
        ("shop/views.py", True),
        ("shop/testing.py", True),
        ("shop/tests/helpers.py", False),
        ("shop/tests.py", False),
        ("conftest.py", False),
        ("test_api.py", False),
        (".venv/lib/python3.11/site-packages/flask/app.py", False),
        (textwrap.__file__, False),
    ],
)
def test_by_default_the_source_is_neither_installed_nor_a_test(tmp_path, monkeypatch, file, is_own):
    monkeypatch.chdir(tmp_path)
    assert Source([]).holds(str(tmp_path / file)) is is_own


def test_a_source_that_does_not_exist_is_an_error():
    with pytest.raises(UsageError, match="there is no shopp"):
        Source([Path("shopp")])


def test_getattr_is_offered_only_the_apps_own_methods():
    class Jobs(threading.Thread):
        def on_start(self): ...

        @staticmethod
        def on_stop(): ...

        @property
        def lazy(self):
            raise AssertionError

    assert methods_of(Jobs()).members == methods_of(Jobs).members == ("on_start", "on_stop")


def test_a_spared_function_tells_its_values_only_when_it_is_wanted_or_asked_about(app, watcher):
    with watcher.watching(None, closely=True):

        def readings(**options):
            with watcher.request(counts=True, **options) as seen:
                app.grade(91)
            return seen.readings

        function = readings()[0].test.at.function
        watcher.spare(frozenset([function]))
        assert (len(readings()), len(readings(is_asked_about=True)), len(readings())) == (0, 1, 0)
        watcher.spare(frozenset([function]), function)
        assert len(readings()) == 1
