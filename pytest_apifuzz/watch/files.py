"""One file of the app, with each function in three versions: as it is, telling its branches, and telling all."""

from __future__ import annotations

import ast
import tokenize
from collections import Counter
from dataclasses import dataclass
from types import CodeType

from pytest_apifuzz.watch.branches import BranchFinder, Hits
from pytest_apifuzz.watch.comparisons import ComparisonFinder
from pytest_apifuzz.watch.effects import Effects
from pytest_apifuzz.watch.model import Point
from pytest_apifuzz.watch.readings import Log
from pytest_apifuzz.watch.rewriting import Constants, with_nested
from pytest_apifuzz.watch.source import constants_of


@dataclass(eq=False)
class Versions:
    original: CodeType
    light: CodeType
    close: CodeType
    function: str
    """Its digest."""
    holds: set[str]
    """That, and those of the functions that are written in it."""
    probed: set[Point]
    """The points that only the light version tells of. Once all have been reached, the original does as well."""


class WatchedFile:
    """Raises `OSError`, `SyntaxError`, `ValueError` or `RecursionError` for a file that cannot be read."""

    def __init__(self, path: str, hits: Hits, *, by_line: bool) -> None:
        with tokenize.open(path) as stream:
            text = stream.read()
        self._path, self._lines, self._constants = path, text.encode().split(b"\n"), Constants()
        self._tree: ast.Module | None = self._constants.parsed(text, path)
        self.constants, self.secrets = constants_of(self._tree)
        originals = self._functions(self._tree)
        self._finder = finder = BranchFinder(path, self._lines, self._constants, hits, by_line=by_line)
        finder.visit(self._tree.body)
        self.points, self.branches, self.at_line = list(finder.points.values()), finder.branches, finder.at_line

        def digest(code: CodeType) -> str:
            return finder.digests.get(code.co_firstlineno, "")

        self._by_place = {
            place: Versions(
                originals[place], light, light, digest(light), {*map(digest, with_nested(light))} - {""}, _probed(light)
            )
            for place, light in self._functions(self._tree).items()
            if place in originals and originals[place].co_freevars == light.co_freevars
        }
        self.by_code = {code: one for one in self._by_place.values() for code in (one.original, one.light)}
        """A function whose code is none of these was changed since, or by another tool, and is left alone."""

    def prepare_close_versions(self, log: Log, effects: Effects) -> None:
        tree, self._tree = self._tree, None
        if tree:
            ComparisonFinder(self._lines, self._finder.points, self._constants, log, effects).visit(tree)
            self._finder.points.clear()
            for place, close in self._functions(tree).items():
                if (versions := self._by_place.get(place)) and close.co_freevars == versions.original.co_freevars:
                    versions.close, self.by_code[close] = close, versions

    def _functions(self, tree: ast.Module) -> dict[tuple[str, int], CodeType]:
        codes = list(with_nested(self._constants.compiled(tree, self._path)))[1:]
        counts = Counter(places := [(code.co_qualname, code.co_firstlineno) for code in codes])
        return {place: code for place, code in zip(places, codes, strict=True) if counts[place] == 1}


def _probed(code: CodeType) -> set[Point]:
    return {value for inner in with_nested(code) for value in inner.co_consts if isinstance(value, Point)}
