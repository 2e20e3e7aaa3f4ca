"""Computed fields: a small language for signed requests, read by a parser that can run nothing else.

field := (NAME "=" sum ";")* sum
sum   := piped ("+" piped)*
piped := (LITERAL | NAME | NAME ":" ARGUMENT | NAME "(" sums ")" | "(" sum ")") ("|" pipe)*
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import secrets
import time
import uuid
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, quote

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.scenario.model import Expr, Step, Template, Text
from pytest_apifuzz.scenario.templates import QUOTED, expressions, joined, map_texts, parse_text, parts_of
from pytest_apifuzz.settings import nearest
from pytest_apifuzz.wire.messages import Request

Fill = Callable[[Step, Mapping[str, Any], str], Request]

_TOKEN = re.compile(rf"{QUOTED}|[\w.-]+(?::[\w.\[\]$-]+)?|\S")
_NAME = re.compile(r"[\w.-]+")
_MOST_TOKENS = 300
_LOOK_UPS = ("cookie", "header", "query")
_FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "sha1": (1, lambda data: hashlib.sha1(data).hexdigest()),
    "sha256": (1, lambda data: hashlib.sha256(data).hexdigest()),
    "hmac-sha256": (2, lambda key, message: hmac.digest(key, message, "sha256").hex()),
    "crc32": (1, lambda data: f"{zlib.crc32(data):08x}"),
    "nowMs": (0, lambda: str(time.time_ns() // 10**6)),
    "uuid4": (0, lambda: str(uuid.uuid4())),
}
_PIPES: dict[str, Callable[[Any, int], str]] = {
    "json": lambda value, _: json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":")),
    "skip:N": lambda text, count: text[count:],
    "take:N": lambda text, count: text[:count],
    "upper": lambda text, _: text.upper(),
    "lower": lambda text, _: text.lower(),
    "urlencode": lambda text, _: quote(_bytes(text), safe=""),
    "base64": lambda text, _: base64.b64encode(_bytes(text)).decode(),
    "base64url": lambda text, _: base64.urlsafe_b64encode(_bytes(text)).decode().rstrip("="),
}


class _Term(NamedTuple):
    kind: str
    word: str = ""
    operands: tuple[_Term, ...] = ()
    number: int = 0


class ComputedField(NamedTuple):
    bindings: tuple[tuple[str, _Term], ...]
    result: _Term
    names: frozenset[str]


@lru_cache(maxsize=1024)
def parse_field(source: str) -> ComputedField:
    """Raises `ValueError`."""
    try:
        return _Parser(source).field()
    except ValueError as error:
        raise ValueError(f"in {{{{ {source[:80]} }}}}: {error}") from None


class _Parser:
    def __init__(self, source: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(source)
        self._names: set[str] = set()
        if len(self._tokens) > _MOST_TOKENS:
            raise ValueError(f"more than {_MOST_TOKENS} words and signs")

    def field(self) -> ComputedField:
        bindings = []
        while self._tokens[1:2] == ["="] and _NAME.fullmatch(self._tokens[0]):
            name, _ = self._next(), self._next()
            bindings.append((name, self._sum()))
            self._expect(";")
        result = self._sum()
        if self._tokens:
            raise ValueError(f"unexpected {self._next()!r}")
        return ComputedField(tuple(bindings), result, frozenset(self._names))

    def _sum(self) -> _Term:
        operands = [self._piped()]
        while self._accept("+"):
            operands.append(self._piped())
        return operands[0] if len(operands) == 1 else _Term("join", operands=tuple(operands))

    def _piped(self) -> _Term:
        node = self._operand()
        while self._accept("|"):
            word, colon, count = self._next().partition(":")
            pipe = word + ":N" * bool(colon)
            if pipe not in _PIPES:
                raise ValueError(f"unknown pipe {word!r}; {nearest(word, _PIPES)}")
            node = _Term("pipe", pipe, (node,), _count(count) if colon else 0)
        return node

    def _operand(self) -> _Term:
        token = self._next()
        word, colon, argument = token.partition(":")
        if token == "(":
            node = self._sum()
            self._expect(")")
            return node
        if re.fullmatch(QUOTED, token):
            return _Term("literal", json.loads(token))
        if not _NAME.fullmatch(word):
            raise ValueError(f"unexpected {token!r}")
        if colon and word == "randomHex":
            return _Term(word, number=_count(argument))
        if colon and word not in _LOOK_UPS:
            raise ValueError(f"unknown look-up {word!r}; {nearest(word, (*_LOOK_UPS, 'randomHex'))}")
        if colon:
            return _Term(word, argument)
        if self._accept("("):
            return self._call(word)
        self._names.add(word)
        return _Term("name", word)

    def _call(self, function: str) -> _Term:
        if function not in _FUNCTIONS:
            raise ValueError(f"unknown function {function!r}; {nearest(function, _FUNCTIONS)}")
        arguments: list[_Term] = []
        while not self._accept(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._sum())
        if len(arguments) != _FUNCTIONS[function][0]:
            raise ValueError(f"{function} takes {_FUNCTIONS[function][0]} argument(s)")
        return _Term("call", function, tuple(arguments))

    def _next(self) -> str:
        if not self._tokens:
            raise ValueError("it ends too soon")
        return self._tokens.pop(0)

    def _accept(self, sign: str) -> bool:
        return self._tokens[:1] == [sign] and bool(self._next())

    def _expect(self, sign: str) -> None:
        if not self._accept(sign):
            raise ValueError(f"{sign!r} is missing")


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", text):
        raise ValueError(f"{text!r} is not a count from 0 to 9999")
    return int(text)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _bytes(value: Any) -> bytes:
    # Binary bodies pass through expressions as text with escaped bytes.
    return _text(value).encode(errors="surrogateescape")


def names_needed(step: Step) -> set[str]:
    """The variables that the step's request takes from outside. Raises `ValueError` for a malformed field."""
    fields = [parse_field(expr.source) for expr in expressions(step)]
    bound = {name for field in fields for name, _ in field.bindings}
    return {name for field in fields for name in field.names} - bound - {"body"}


class Input(NamedTuple):
    """A literal or a variable that a computed field starts from."""

    is_literal: bool
    word: str
    use: Literal["plain", "hashed", "key"]
    """`key` is the first argument of an HMAC. Its message is no input here: the receiver has to know that anyway."""


def inputs_of(expr: Expr, step: Step) -> set[Input]:
    """Names that the step binds are followed to what they stand for."""
    bound = {name: node for each in expressions(step) for name, node in parse_field(each.source).bindings}
    found: set[Input] = set()
    seen: set[tuple[_Term, str]] = set()

    def visit(node: _Term, use: Literal["plain", "hashed", "key"]) -> None:
        if (node, use) in seen:
            return
        seen.add((node, use))
        if node.kind == "name" and node.word in bound:
            visit(bound[node.word], use)
        elif node.kind in ("name", "literal"):
            found.add(Input(node.kind == "literal", node.word, use))
        elif node.kind == "call" and node.word == "hmac-sha256":
            visit(node.operands[0], "key")
        else:
            for operand in node.operands:
                visit(operand, "hashed" if node.kind == "call" and use != "key" else use)

    visit(parse_field(expr.source).result, "plain")
    for _, node in parse_field(expr.source).bindings:
        visit(node, "plain")
    return found


def with_names(expr: Expr, names: Mapping[str, str]) -> Expr:
    """With a variable's name in place of each of these literals."""
    return Expr(re.sub(QUOTED, lambda literal: names.get(json.loads(literal[0]), literal[0]), expr.source))


def checked_text(written: str) -> Text:
    """Like `parse_text`, but each field in it must parse too."""
    text = parse_text(written)
    for part in parts_of(text):
        if isinstance(part, Expr):
            parse_field(part.source)
    return text


def added_header(identity: str, name: str) -> str:
    """The variable by which a look-up learns of a header that the transport adds. No field can spell it."""
    return f"{identity} {name.lower()}"


def fill_computed(step: Step, variables: Mapping[str, Any], base: str, fill: Fill) -> Request:
    """Evaluate each field once, and let `fill`, which knows only variables, put the values in place."""
    try:
        values = _Values(step, variables, fill)
        return fill(values.step, values, base)
    except ValueError as error:
        raise Unsendable(str(error)) from None
    except RecursionError:
        raise Unsendable("the computed fields are nested too deeply") from None


class _Values(dict[str, Any]):
    """The fields and bound names of one request. Each is computed when first asked for, so any order works."""

    def __init__(self, step: Step, variables: Mapping[str, Any], fill: Fill) -> None:
        self._variables, self._fill = variables, fill
        self._nodes: dict[str, _Term] = {}
        self._pending: list[str] = []
        self.step = map_texts(step, self._numbered)

    def _numbered(self, text: Text) -> Text:
        """Give each field a name of its own: two `{{ uuid4() }}` are two values."""
        if isinstance(text, Template):
            return Template(tuple(part for old in text.parts for part in parts_of(self._numbered(old))))
        if isinstance(text, str):
            return text
        field = parse_field(text.source)
        for name, node in field.bindings:
            if self._nodes.setdefault(name, node) != node:
                raise ValueError(f"{name!r} is bound to two different things")
        name = f"{len(self._nodes)} {text.source}"
        self._nodes[name] = field.result
        return Expr(name)

    def __missing__(self, name: str) -> Any:
        if name in self._pending:
            raise ValueError(f"{{{{ {name.split(' ', 1)[-1]} }}}} depends on itself")
        self._pending.append(name)
        self[name] = self._evaluate(self._nodes[name])
        self._pending.pop()
        return self[name]

    def _evaluate(self, node: _Term) -> Any:
        operands = [self._evaluate(operand) for operand in node.operands]
        match node.kind:
            case "literal":
                return node.word
            case "join":
                return "".join(map(_text, operands))
            case "pipe":
                return _PIPES[node.word](operands[0] if node.word == "json" else _text(operands[0]), node.number)
            case "call":
                return _FUNCTIONS[node.word][1](*map(_bytes, operands))
            case "randomHex":
                return secrets.token_hex(node.number)[: node.number]
            case "name":
                return self._named(node.word)
        found = {"header": self._header, "cookie": self._cookie, "query": self._query}[node.kind](node.word)
        if found is None:
            raise ValueError(f"the request has no {node.kind} {node.word!r}")
        return found

    def _named(self, name: str) -> Any:
        if name in self._nodes:
            return self[name]
        if name in self._variables:
            return self._variables[name]
        if name == "body":
            labelled = replace(self.step, target="/", headers=self._headers("Content-Type"))
            return self._fill(labelled, self, "").body.decode(errors="surrogateescape")
        raise ValueError(f"unknown variable {name!r}")

    def _headers(self, name: str) -> tuple[tuple[str, Text], ...]:
        return tuple(header for header in self.step.headers if header[0].lower() == name.lower())

    def _header(self, name: str) -> str | None:
        own = self._fill(Step("GET", "/", self._headers(name)), self, "").header(name)
        added: str | None = self._variables.get(added_header(self.step.identity, name))
        return f"{added}; {own}" if added and own and name.lower() == "cookie" else added or own

    def _cookie(self, name: str) -> str | None:
        pairs = (pair.strip().partition("=") for pair in (self._header("Cookie") or "").split(";"))
        return next((value for key, _, value in pairs if key == name), None)

    def _query(self, name: str) -> str | None:
        # Only this parameter is filled in, so that another one can hold its signature.
        parameters: list[list[str | Expr]] = [[]]
        for part in parts_of(self.step.target):
            first, *others = re.split("[?&]", part) if isinstance(part, str) else [part]
            parameters[-1].append(first)
            parameters += [[other] for other in others]
        for parts in parameters[1:]:
            if [key for key, _ in parse_qsl(str(parts[0]), keep_blank_values=True)] == [name]:
                query = self._fill(Step("GET", joined(["/?", *parts])), self, "").target.removeprefix("/?")
                return parse_qsl(query, keep_blank_values=True)[0][1]
        return None
