"""Making the tests in a file's functions tell what they compare. No event of `sys.monitoring` gives those values."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.watch.branches import FUNCTIONS
from pytest_apifuzz.watch.effects import Effects
from pytest_apifuzz.watch.model import Point, Test
from pytest_apifuzz.watch.readings import Log, Note, methods_of
from pytest_apifuzz.watch.rewriting import Constants
from pytest_apifuzz.watch.source import Snippet, named_values

_OPERATORS = {
    **{ast.Eq: "==", ast.NotEq: "==", ast.Is: "==", ast.IsNot: "==", ast.In: "in", ast.NotIn: "in"},
    **{ast.Lt: "<", ast.LtE: "<", ast.Gt: "<", ast.GtE: "<"},
}
_METHODS = {
    **dict.fromkeys(("get", "pop", "getlist", "getall"), "key"),
    **dict.fromkeys(("startswith", "removeprefix"), "startswith"),
    **dict.fromkeys(("endswith", "removesuffix"), "endswith"),
    **dict.fromkeys(("split", "rsplit", "partition", "rpartition", "find", "index", "count"), "split"),
    **dict.fromkeys(("match", "fullmatch", "search", "findall"), "regex"),
    **dict.fromkeys(("issubset", "issuperset", "isdisjoint", "intersection"), "overlap"),
}
"""The object and the first argument are the operands."""
_FUNCTIONS = {"compare_digest": "==", "constant_time_compare": "==", "isinstance": "isinstance"}
"""The first two arguments are."""
_PARSERS = ("int", "float", "Decimal", "UUID", "fromisoformat", "loads")
_SHAPES = ("isdigit", "isdecimal", "isnumeric", "isupper", "istitle")
_RANDOM = re.compile("token_(hex|urlsafe)|uuid4|rand(int|range|below)|choices?$|get_random_string")
_EXECUTING = ("execute", "executemany", "executescript")
_NOT_RUN = ("annotation", "returns", "args", "decorator_list", "type_params", "pattern", "bases", "keywords")


class ComparisonFinder:
    """Changes a tree that a `BranchFinder` has been through."""

    def __init__(
        self, lines: Sequence[bytes], points: Mapping[ast.stmt, Point], constants: Constants, log: Log, effects: Effects
    ) -> None:
        self._lines, self._points, self._constants, self._log, self._effects = lines, points, constants, log, effects
        self._function: ast.FunctionDef | ast.AsyncFunctionDef | None = None
        self._at: Point | None = None

    def visit(self, node: Any, *, is_test: bool = False) -> Any:
        """Gives what stands in the node's place. `is_test` says that only the value's truth counts."""
        if self._constants.is_call(node) or isinstance(node, ast.Constant) or type(node).__name__ == "TypeAlias":
            return node
        outer = self._function, self._at
        if isinstance(node, ast.stmt):
            self._at = self._points.get(node)
        self._function = node if isinstance(node, FUNCTIONS) else self._function
        made = self._made_in(node) if self._at else []
        self._visit_parts(node, made, is_test=is_test)
        if self._at and isinstance(node, ast.Match):
            node.subject = self._matching(node)
        elif self._at and isinstance(node, ast.expr):
            node = self._noted(node, is_test=is_test)
        self._function, self._at = outer
        return node

    def _visit_parts(self, node: ast.AST, made: Sequence[ast.expr], *, is_test: bool) -> None:
        def visited(part: Any, name: str) -> Any:
            if not isinstance(part, ast.AST):
                return part
            passes_on = is_test and (isinstance(node, ast.BoolOp) or _is_negation(node))
            new = self.visit(part, is_test=name in ("test", "ifs", "guard") or passes_on)
            if name == "iter" and self._at:
                return self._iterated(new)
            return self._wrapped(new, starts=[self._test("made", new, [new])]) if part in made else new

        for name, value in ast.iter_fields(node):
            if name not in _NOT_RUN or isinstance(node, ast.Call):
                new = [visited(part, name) for part in value] if isinstance(value, list) else visited(value, name)
                setattr(node, name, new)

    def _made_in(self, node: ast.AST) -> list[ast.expr]:
        """The values that are drawn at random, or get a name such as `token` or `code`."""
        named = list(named_values(node))
        if isinstance(node, ast.Return) and node.value and self._function:
            named = [(self._function.name, node.value)]
        return [
            value
            for name, value in named
            if not isinstance(value, ast.Constant) and (secrecy(name) or _is_random(value))
        ]

    def _noted(self, node: ast.expr, *, is_test: bool) -> ast.expr:
        match node:
            case ast.Compare():
                return self._comparing(node)
            case ast.Subscript(table, key, ast.Load()) if not isinstance(key, ast.Slice) and not _has_slice(key):
                test, (node.value, node.slice) = self._pair("key", node, table, key)
                return self._wrapped(node, ends=[test])
            case ast.BinOp(_, ast.Mod(), modulus):
                node.right = self._wrapped(modulus, starts=[self._test("%", node, [modulus])])
            case ast.BinOp(left, ast.BitAnd(), right) if is_test:
                test, (node.left, node.right) = self._pair("overlap", node, left, right)
                return self._wrapped(node, ends=[test])
            case ast.Call() if not any(isinstance(argument, ast.Starred) for argument in node.args):
                if called := self._calling(node):
                    return self._wrapped(node, ends=[called])
        if is_test and not (isinstance(node, ast.BoolOp) or _is_negation(node)):
            test = self._test("truth", node, [node])
            return self._wrapped(node, starts=[test], ends=[test])
        return node

    def _iterated(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Attribute(table, "items" | "keys" | "values") as method, []):
                method.value = self._iterated(table)
            case ast.Call(ast.Name("enumerate" | "sorted" | "reversed" | "zip"), [ast.Name() | ast.Attribute(), *_]):
                node.args[0] = self._iterated(node.args[0])
            case _:
                test = self._test("each", node, [node])
                return self._wrapped(node, starts=[test], ends=[test])
        return node

    def _comparing(self, node: ast.Compare) -> ast.expr:
        parts = [node.left, *node.comparators]
        tests = [self._test(_OPERATORS[type(op)], node, parts[at : at + 2]) for at, op in enumerate(node.ops)]
        before: list[Test | None] = [None, None, *tests]
        node.left, *node.comparators = (
            self._wrapped(part, starts=tests[at : at + 1], continues=before[at + 1], passed=before[at])
            for at, part in enumerate(parts)
        )
        return self._wrapped(node, ends=tests)

    def _calling(self, node: ast.Call) -> Test | None:
        function, arguments, test = node.func, node.args, None
        method = function if isinstance(function, ast.Attribute) else None
        name = method.attr if method else getattr(function, "id", "")
        is_of_re = bool(method and getattr(method.value, "id", "") in ("re", "regex")) and _METHODS.get(name) == "regex"
        if (name in _FUNCTIONS or is_of_re) and arguments[1:]:
            test, arguments[:2] = self._pair(_FUNCTIONS.get(name, "regex"), node, *arguments[:2])
        elif name in ("getattr", "hasattr") and arguments[1:] and not isinstance(arguments[1], ast.Constant):
            test = self._test("key", node, arguments[:2])
            arguments[0] = self._wrapped(arguments[0], starts=[test], keep=methods_of)
            arguments[1] = self._wrapped(arguments[1], continues=test)
        elif method and name in _METHODS and arguments:
            test, (method.value, arguments[0]) = self._pair(_METHODS[name], node, method.value, arguments[0])
        elif method and name in _SHAPES:
            test = self._test(name, node, [method.value])
            method.value = self._wrapped(method.value, starts=[test])
        elif name[:1].isupper() and name not in _PARSERS and len(arguments) == 1 and not node.keywords:
            test, (node.func, arguments[0]) = self._pair("key", node, function, arguments[0])  # It may be an enum.
        elif name in _PARSERS and arguments:
            test = self._test(name, node, arguments[:1])
            arguments[0] = self._wrapped(arguments[0], starts=[test])
        elif method and name in _EXECUTING and arguments:
            arguments[0] = self._call(self._effects, "executing", arguments[0])
        return test

    def _matching(self, node: ast.Match) -> ast.expr:
        members = [member for case in node.cases for member in _members(case.pattern)]
        keys = [key for case in node.cases for key in getattr(case.pattern, "keys", ())]
        for key in [key.value for key in keys if isinstance(key, ast.Constant)]:
            test = self._test("key", node.subject, [node.subject] * 2)
            node.subject = self._wrapped(node.subject, starts=[test], known=[key])
        test = self._test("in", node.subject, [node.subject] * 2)
        table = ast.copy_location(ast.List(members, ast.Load()), node.subject)
        pair = [self._wrapped(node.subject, starts=[test]), self._wrapped(table, continues=test)]
        first = ast.Subscript(ast.Tuple(pair, ast.Load()), ast.Constant(0), ast.Load())
        for new in ast.walk(first):  # All on one line, as far as a tracer can tell.
            if new is table or not hasattr(new, "lineno"):
                ast.copy_location(new, pair[0])
        return first

    def _pair(self, kind: str, whole: ast.expr, first: ast.expr, second: ast.expr) -> tuple[Test, list[ast.expr]]:
        test = self._test(kind, whole, [first, second])
        return test, [self._wrapped(first, starts=[test]), self._wrapped(second, continues=test)]

    def _test(self, kind: str, whole: ast.expr, operands: Sequence[ast.expr]) -> Test:
        assert self._at
        whole, *operands = (self._unwrapped(node) for node in (whole, *operands))
        snippets = tuple(Snippet.of(operand, self._lines) for operand in operands)
        name = getattr(operands[0], "id", "")
        parameter = name if name and self._function and _is_filled_in(name, self._function) else ""
        return Test(kind, self._at, Snippet.of(whole, self._lines), snippets, parameter)

    def _wrapped(self, node: ast.expr, **roles: Any) -> ast.expr:
        return self._call(Note(self._log, **roles), "of", node)

    def _call(self, receiver: object, method: str, node: ast.expr) -> ast.expr:
        return self._constants.call(receiver, method, node, node.lineno, node.col_offset)

    def _unwrapped(self, node: Any) -> Any:
        return self._unwrapped(node.args[0]) if self._constants.is_call(node) else node


def _is_random(value: ast.expr) -> bool:
    calls = (node.func for node in ast.walk(value) if isinstance(node, ast.Call))
    is_single = isinstance(value, ast.Call | ast.JoinedStr | ast.Attribute | ast.Subscript)
    return is_single and any(_RANDOM.match(getattr(call, "attr", "") or getattr(call, "id", "")) for call in calls)


def _is_negation(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def _has_slice(key: ast.expr) -> bool:
    return isinstance(key, ast.Tuple) and any(isinstance(part, ast.Slice | ast.Starred) for part in key.elts)


def _members(pattern: ast.pattern) -> list[ast.expr]:
    """Copies of the constants and dotted names that the pattern stands for, without their places."""
    match pattern:
        case ast.MatchValue(value):
            copy = ast.parse(ast.unparse(value), mode="eval").body
            for node in ast.walk(copy):
                vars(node).pop("lineno", None)
            return [copy]
        case ast.MatchOr(options):
            return [member for option in options for member in _members(option)]
        case ast.MatchSequence(parts):
            return [ast.Tuple([next(iter(_members(part)), ast.Constant(None)) for part in parts], ast.Load())]
    return []


def _is_filled_in(name: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether a parameter is declared as FastAPI's `x_mode: str = Header()` is."""
    arguments = function.args
    named, defaults = [*arguments.args, *arguments.kwonlyargs], [*arguments.defaults, *arguments.kw_defaults]
    for argument, default in zip_longest(reversed(named), reversed(defaults)):
        if argument and argument.arg == name:
            parts = (part for declared in filter(None, (argument.annotation, default)) for part in ast.walk(declared))
            return any(isinstance(part, ast.keyword) and part.arg == "include_in_schema" for part in parts)
    return False
