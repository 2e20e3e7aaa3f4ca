"""Watching an app that is already imported, by giving its functions other code for a while."""

from __future__ import annotations

import gc
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FunctionType
from weakref import WeakSet

from pytest_apifuzz.watch.branches import Hits
from pytest_apifuzz.watch.effects import Effects
from pytest_apifuzz.watch.files import Versions, WatchedFile
from pytest_apifuzz.watch.lines import LineEvents, free_tool
from pytest_apifuzz.watch.model import Inside, Point
from pytest_apifuzz.watch.readings import Log
from pytest_apifuzz.watch.source import Source


class Watcher:
    """It does nothing, and costs nothing, outside `watching`."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._source = Source(paths)
        self._hits, self._log, self._effects = Hits(), Log(), Effects(self._source)
        self._lines: dict[str, dict[int, Point]] = {}
        self._events: LineEvents | None = None
        self._functions: defaultdict[Versions, WeakSet[FunctionType]] = defaultdict(WeakSet)
        self._holders: defaultdict[str, list[Versions]] = defaultdict(list)
        """By a function's digest: itself, and the functions that it is written in."""
        self._read: set[str] = set()
        self._spared, self._wanted = frozenset[str](), ""
        self._constants, self._secrets = set[object](), set[object]()
        self._modules: set[str] = set()
        self._module_count, self._searched = 0, dict[bool, object]()
        self.files: dict[str, WatchedFile] = {}
        self.reached: set[Point] = set()
        self.was_on = self.is_on = self.is_close = self._counts = False

    @contextmanager
    def watching(self, app: object, *, closely: bool = False) -> Iterator[None]:
        """Notes branches and, `closely`, comparisons and effects. Another `app` may have functions of its own."""
        before = self.is_on, self.is_close
        if before == (True, True) or before == (True, closely):
            yield
            return
        with ExitStack() as stack:
            if not self.is_on and (tool := free_tool()) is not None:
                self._events = LineEvents(tool, self._on_line)
                stack.callback(self._events.close)
            if closely:
                stack.enter_context(self._effects.hooked())
            try:
                self.was_on, self.is_on, self.is_close = True, True, closely
                if self._has_imported() or self._searched.get(closely, self) is not app:
                    self._searched[closely] = app
                    self._find_functions()
                self._give_code()
                yield
            finally:
                self.is_on, self.is_close = before
                self._spared, self._wanted = frozenset(), ""
                self._give_code()

    @contextmanager
    def request(self, *, counts: bool, is_asked_about: bool = False) -> Iterator[Inside]:
        """Only a request that `counts` can reach a point. Of the others, few are asked what they compared."""
        if self._has_imported():
            self._find_functions()
            self._give_code()
        inside, sparing = Inside(is_close=self.is_close), (self._spared, self._wanted)
        if is_asked_about:
            self.spare(frozenset())
        self._hits.points.clear()
        self._counts, self._effects.noted = counts, inside.effects if self.is_close else None
        self._log.open(inside.readings if self.is_close else None, is_of_set_up=not (counts or is_asked_about))
        try:
            yield inside
        finally:
            self._counts, self._effects.noted = False, None
            self._log.open(None)
            if is_asked_about:
                self.spare(*sparing)
        if counts and (new := self._hits.points - self.reached):
            inside.new = sorted(new, key=lambda point: (point.file, point.line, point.is_statement))
            self.reached |= new
            if not self.is_close:
                self._give_code_to({point.function for point in new})

    def spare(self, functions: frozenset[str], wanted: str = "") -> None:
        """From now on these tell only of their branches, except the `wanted` one. All are given by their digests."""
        changed = {*(functions ^ self._spared), *({wanted, self._wanted} if wanted != self._wanted else ())}
        self._spared, self._wanted = functions, wanted
        self._give_code_to(changed)

    def open_branches(self) -> Counter[str]:
        """For the digest of each function, how many of its branches no request has taken."""
        found = Counter({point.function: 0 for file in self.files.values() for point in file.points})
        found.update(
            one.start.function for file in self.files.values() for one in file.branches if one.end not in self.reached
        )
        return found

    def spells_out(self, value: object) -> bool:
        """Whether the source has this constant, and nowhere calls it a secret."""
        return value in self._constants and value not in self._secrets

    def has_in_a_constant(self, word: str) -> bool:
        return any(type(value) is str and word in value for value in self._constants)

    def calls_secret(self, value: object) -> bool:
        return value in self._secrets

    def _on_line(self, file: str, line: int) -> bool:
        point = self._lines[file].get(line)
        if point and self._counts:
            self._hits.add(point)
        return not point or self._counts or point in self.reached

    def _has_imported(self) -> bool:
        """Whether the app has imported more of its own modules."""
        if len(sys.modules) == self._module_count:
            return False
        modules = dict(sys.modules)
        new, self._modules, self._module_count = modules.keys() - self._modules, set(modules), len(modules)
        # A lazy module would load if it were asked for an attribute.
        spaces = (
            object.__getattribute__(modules[name], "__dict__") for name in new if type(modules[name]) is type(sys)
        )
        return any(self._source.holds(space.get("__file__") or "") for space in spaces)

    def _find_functions(self) -> None:
        for function in [one for one in gc.get_objects() if type(one) is FunctionType]:
            path = function.__code__.co_filename
            if self._source.holds(path):
                if path not in self._read:
                    self._read_file(path)
                if path in self.files and (versions := self.files[path].by_code.get(function.__code__)):
                    self._functions[versions].add(function)
                    if function.__code__ == versions.original:  # A debugger may have set events on this very object.
                        versions.original = function.__code__

    def _read_file(self, path: str) -> None:
        self._read.add(path)
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            self.files[path] = file = WatchedFile(path, self._hits, by_line=self._events is not None)
            self._lines[path] = file.at_line
            for versions in dict.fromkeys(file.by_code.values()):
                for function in versions.holds:
                    self._holders[function].append(versions)
            self._constants |= file.constants
            self._secrets |= file.secrets

    def _give_code(self) -> None:
        for file in self.files.values() if self.is_close else ():
            with suppress(SyntaxError, ValueError, RecursionError):
                file.prepare_close_versions(self._log, self._effects)
        for versions in self._functions:
            self._choose_among(versions)

    def _give_code_to(self, functions: Iterable[str]) -> None:
        for versions in {holder for function in functions for holder in self._holders.get(function, ())}:
            self._choose_among(versions)

    def _choose_among(self, versions: Versions) -> None:
        if self.is_close and (versions.function not in self._spared or self._wanted in versions.holds):
            code = versions.close
        else:
            code = versions.light if self.is_on and not versions.probed <= self.reached else versions.original
        for function in self._functions.get(versions, ()):
            now = function.__code__
            # The test may have patched it.
            if now is not code and now in (versions.light, versions.close, versions.original):
                function.__code__ = code
        if self.is_on and self._events:
            self._events.follow(code)
