"""Which files are the app's own code, and how a piece of that code may be shown."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.lexicon.secret_names import Secrecy, looks_random, secrecy
from pytest_apifuzz.wire.frames import python_frame

_OURS = Path(__file__).resolve().parent.parent
_TESTS = re.compile(r"(^|/)(tests?/|(conftest|tests|test_[^/]*|[^/]*_test)\.py$)")
_INSTALLED = re.compile("(site|dist)-packages/")
_LONGEST = 120


class Source:
    """Without `paths`, it is all code that is neither installed nor a test."""

    def __init__(self, paths: Sequence[Path]) -> None:
        if missing := [path for path in paths if not path.exists()]:
            raise UsageError(f"`source` must name files or folders of the app's code, but there is no {missing[0]}")
        self._paths, self._known = [path.resolve() for path in paths], dict[str, bool]()

    def holds(self, file: str) -> bool:
        if file not in self._known:
            self._known[file] = file.endswith(".py") and self._is_own(Path(file).resolve())
        return self._known[file]

    def _is_own(self, path: Path) -> bool:
        if path.is_relative_to(_OURS):
            return False
        if self._paths:
            below = (path.relative_to(root).as_posix() for root in self._paths if path.is_relative_to(root))
            return any(not _INSTALLED.search(rest) for rest in below)
        is_library = python_frame(str(path), 0, "", "").is_library
        return not is_library and not _TESTS.search(Path(os.path.relpath(path)).as_posix())


@dataclass(frozen=True, eq=False)
class Snippet:
    """An expression in a file. Few are ever looked at, so it is parsed only then."""

    lines: Sequence[bytes] = field(repr=False)
    span: tuple[int, int, int, int]

    @staticmethod
    def of(node: ast.expr | ast.pattern | ast.stmt, lines: Sequence[bytes]) -> Snippet:
        return Snippet(lines, (node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0))

    @property
    def raw(self) -> str:
        first, start, last, end = self.span
        return b"\n".join([*self.lines[first - 1 : last - 1], self.lines[last - 1][:end]])[start:].decode()

    @cached_property
    def _tree(self) -> ast.expr:
        try:
            return ast.parse(f"({self.raw})", mode="eval").body
        except SyntaxError:  # a pattern of `match`
            return ast.Constant(...)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Its variables, attributes and keys, the most telling first: `plan` in `user["plan"].lower()`."""
        return tuple(_names(self._tree))

    @cached_property
    def is_about_a_secret(self) -> bool:
        return any(names_a_secret(name) for name in self.names)

    @cached_property
    def text(self) -> str:
        """Without the constants that may be secrets."""
        tree, is_secret = ast.parse(ast.unparse(self._tree), mode="eval"), self.is_about_a_secret
        keys = {key for node in ast.walk(tree) if (key := _key_of(node))}
        in_f_strings = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and type(node.value) in (str, bytes, int) and node not in keys:
                text = str(node.value)
                if (is_secret and len(text) > 2) or looks_random(text, uuid=True):
                    node.value = "..." if node in in_f_strings else ...
        text = ast.unparse(tree)
        return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def names_a_secret(name: str) -> bool:
    return secrecy(name) > Secrecy.POSSIBLE or name == "compare_digest" or name.endswith("_KEY")


def _key_of(node: ast.AST) -> ast.Constant | None:
    match node:
        case ast.Subscript(slice=ast.Constant(str()) as key):
            return key
        case ast.Call(ast.Attribute(attr="get" | "pop" | "getenv"), [ast.Constant(str()) as key, *_]):
            return key
    return None


def _names(node: ast.AST) -> Iterator[str]:
    if key := _key_of(node):
        yield str(key.value)
    if isinstance(node, ast.Call):
        yield from _names(node.func.value) if isinstance(node.func, ast.Attribute) else ()
        yield from (name for argument in node.args for name in _names(argument))
        yield getattr(node.func, "attr", "") or getattr(node.func, "id", "")
        return
    if name := getattr(node, "attr", "") or getattr(node, "id", ""):
        yield name
    yield from (name for child in ast.iter_child_nodes(node) for name in _names(child))


def constants_of(tree: ast.AST) -> tuple[set[object], set[object]]:
    """All texts, numbers and names of functions in a file, and those of them that it gives a secret's name."""
    every, secret = set[object](), set[object]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            every.add(node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            every.add(node.name)
        for name, value in named_values(node):
            if names_a_secret(name):
                inside = list(ast.walk(value))
                keys = {key for part in inside if (key := _key_of(part))}
                secret |= {part.value for part in inside if isinstance(part, ast.Constant) and part not in keys}
    return every, secret


def named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """What the node gives a name to: by assigning it, by passing it with a keyword, or in a dict."""
    if isinstance(node, ast.keyword) and node.arg:
        yield node.arg, node.value
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        yield next(_names(target), ""), node.value
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
