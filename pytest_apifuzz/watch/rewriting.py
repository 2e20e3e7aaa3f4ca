"""Compiling a changed syntax tree in which our own objects stand as constants.

So the app's modules get no new name, and every line keeps its number for tracebacks, debuggers and coverage.py.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from types import CodeType

_MARK = "\0apifuzz "


class Constants:
    def __init__(self) -> None:
        self._objects: dict[str, object] = {}

    def call(self, receiver: object, method: str, argument: object, line: int, column: int) -> ast.Call:
        """`receiver.method(argument)`. The argument is a node or one more object."""
        place = {"lineno": line, "end_lineno": line, "col_offset": column, "end_col_offset": column}
        function = ast.Attribute(self._node(receiver, place), method, ast.Load(), **place)
        given = argument if isinstance(argument, ast.expr) else self._node(argument, place)
        return ast.Call(function, [given], [], **place)

    def _node(self, value: object, place: dict[str, int]) -> ast.Constant:
        self._objects[mark := f"{_MARK}{id(value)}"] = value
        return ast.Constant(mark, None, **place)

    def is_call(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Attribute(ast.Constant(str(mark)))):
                return mark in self._objects
        return False

    def parsed(self, text: str, file: str) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, file)

    def compiled(self, tree: ast.Module, file: str) -> CodeType:
        with warnings.catch_warnings(action="ignore"):  # They were given when the file was imported.
            return self._filled(compile(tree, file, "exec", dont_inherit=True))

    def _filled(self, code: CodeType) -> CodeType:
        def filled(value: object) -> object:
            if isinstance(value, CodeType):
                return self._filled(value)
            return self._objects.get(value, value) if type(value) is str else value

        return code.replace(co_consts=tuple(map(filled, code.co_consts))) if self._objects else code


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        yield from with_nested(value) if isinstance(value, CodeType) else ()
