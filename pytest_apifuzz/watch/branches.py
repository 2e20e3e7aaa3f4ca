"""Finding the statements and branches in a file's functions, and making each tell when it is reached."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Sequence

from pytest_apifuzz.watch.model import Branch, Point
from pytest_apifuzz.watch.rewriting import Constants
from pytest_apifuzz.watch.source import Snippet

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Hits:
    """The points that were reached since the request began."""

    def __init__(self) -> None:
        self.points: set[Point] = set()
        self.add = self.points.add


class BranchFinder:
    """Changes the tree. With `by_line`, a statement that starts a line is left to `sys.monitoring`."""

    def __init__(self, file: str, lines: Sequence[bytes], constants: Constants, hits: Hits, *, by_line: bool) -> None:
        self._file, self._lines, self._constants, self._hits, self._by_line = file, lines, constants, hits, by_line
        self.points: dict[ast.stmt, Point] = {}
        self.branches: list[Branch] = []
        self.at_line: dict[int, Point] = {}
        self.digests: dict[int, str] = {}
        """Of each function, by its first line."""

    def visit(self, block: list[ast.stmt], function: str = "") -> Point | None:
        """Returns the block's first point. Outside a function, no request runs anything."""
        statements, first = list(block), None
        block.clear()
        for node in statements:
            if function and _runs(node):
                self.points[node] = point = Point(self._file, node.lineno, function)
                first = first or point
                starts = [node, *getattr(node, "decorator_list", ())]
                start = min(starts, key=lambda one: one.lineno)
                if self._by_line and not self._lines[node.lineno - 1][: node.col_offset].strip():
                    self.at_line |= dict.fromkeys(range(start.lineno, _end_of_head(node) + 1), point)
                else:
                    block.append(self._probe(point, start))
            block.append(node)
            self._descend(node, function)
        return first

    def _descend(self, node: ast.stmt, function: str) -> None:
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            text = b"\n".join(self._lines[node.lineno - 1 : node.end_lineno])
            digest = hashlib.sha256(text).hexdigest()[:12] if isinstance(node, FUNCTIONS) else ""
            self.digests[min(one.lineno for one in (node, *node.decorator_list))] = digest
            self.visit(node.body, digest)
        elif function and isinstance(node, ast.Match):
            last = node.cases[-1]
            for case in node.cases:
                self._branch(node, case.body, "matched", case.pattern)
            if last.guard or not _takes_all(last.pattern):
                node.cases.append(otherwise := ast.match_case(ast.copy_location(ast.MatchAs(), last.pattern), None, []))
                self._branch(node, otherwise.body, "false", last.pattern)
        elif function and isinstance(node, (ast.If, *_LOOPS)) and not isinstance(_condition(node), ast.Constant):
            ways = ("true", "false") if isinstance(node, ast.If) else ("entered", "finished")
            for block, when in zip((node.body, node.orelse), ways, strict=True):
                self._branch(node, block, when, _condition(node))
        else:
            for part in node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()):
                for name in "body", "orelse", "finalbody":
                    self.visit(getattr(part, name, []), function)

    def _branch(self, node: ast.stmt, block: list[ast.stmt], when: str, condition: ast.expr | ast.pattern) -> None:
        start = self.points[node]
        if not (end := self.visit(block, start.function)):
            end = Point(self._file, node.lineno, start.function, is_statement=False)
            block.append(self._probe(end, block[0] if block else condition))
        self.branches.append(Branch(start, end, when, Snippet.of(condition, self._lines)))

    def _probe(self, point: Point, at: ast.stmt | ast.expr | ast.pattern) -> ast.stmt:
        call = self._constants.call(self._hits, "add", point, at.lineno, at.col_offset)
        return ast.copy_location(ast.Expr(call), call)


def _runs(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
            return False
    return True


def _condition(node: ast.If | ast.While | ast.For | ast.AsyncFor) -> ast.expr:
    return node.test if isinstance(node, ast.If | ast.While) else node.iter


def _end_of_head(node: ast.stmt) -> int:
    inner = node.cases[0].pattern if isinstance(node, ast.Match) else next(iter(getattr(node, "body", ())), None)
    return max(inner.lineno - 1, node.lineno) if inner else node.end_lineno or node.lineno


def _takes_all(pattern: ast.pattern | None) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return any(map(_takes_all, pattern.patterns))
    return pattern is None or (isinstance(pattern, ast.MatchAs) and _takes_all(pattern.pattern))
