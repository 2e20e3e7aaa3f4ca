"""Reading a document and the files that it refers to."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import yaml
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from pytest_apifuzz.errors import DocumentDefect, UsageError
from pytest_apifuzz.spec.identifiers import resolve_identifiers

Fetch = Callable[[str], bytes]
"""Gets the bytes at a URL, or raises `UsageError`."""

MOST_BYTES = 64 * 2**20
"""Of all the files of one document together."""
MOST_FILES = 10_000
MOST_VALUES = 8_000_000
"""In one file, with YAML's aliases written out."""
MOST_YAML_VALUES = 1_500_000
"""Before aliases are expanded. PyYAML needs 600 bytes for each."""
DEEPEST = 128


class Yaml12(yaml.CSafeLoader):
    """YAML 1.2's scalars: dates, `no` and `1:30` stay strings. Keys are always strings, as in JSON."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise yaml.MarkedYAMLError(problem="expected a mapping", problem_mark=node.start_mark)
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _tag, _pattern, _first in (
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+", "-+0123456789"),
    ("float", r"[-+]?((\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)", "-+.0123456789"),
    ("merge", "<<", "<"),
):
    Yaml12.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list(_first))


class _DocumentYaml(Yaml12):
    """Ignores the tags that JSON has no value for, such as `!!timestamp` and a tool's own `!include`."""

    def construct_untagged(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_yaml_map(node)
        return self.construct_yaml_seq(node) if isinstance(node, yaml.SequenceNode) else node.value


for _name in (None, *(f"tag:yaml.org,2002:{name}" for name in ("timestamp", "binary", "set", "omap", "pairs"))):
    _DocumentYaml.add_constructor(_name, _DocumentYaml.construct_untagged)


def parse(content: bytes, name: str) -> Any:
    try:
        data = _json_or_yaml(content, name)
    except RecursionError:
        raise _too_deep(name) from None
    level = [data]
    for _ in range(DEEPEST + 1):
        containers = (one.values() if type(one) is dict else one for one in level if type(one) in (dict, list))
        if not (level := [child for children in containers for child in children]):
            return data
    raise _too_deep(name)


def _json_or_yaml(content: bytes, name: str) -> Any:
    # Counted before parsing, since `[{},{},...]` takes thirty times its size in memory.
    if sum(map(content.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise UsageError(f"{name} has more than {MOST_VALUES:,} values")
    try:
        return json.loads(content, parse_constant=lambda _: None)
    except ValueError as json_error:
        try:
            _check_yaml_limits(content, name)
            return yaml.load(content, _DocumentYaml)
        # PyYAML raises the others for a value that does not fit its explicit `!!tag`.
        except (yaml.YAMLError, ValueError, LookupError, TypeError) as yaml_error:
            cause = _explain(json_error if name.lower().endswith(".json") else yaml_error, content)
            raise UsageError(f"{name} is neither JSON nor YAML: {cause}") from None


def _explain(error: Exception, content: bytes) -> str:
    if isinstance(error, json.JSONDecodeError):
        line, column, problem = error.lineno, error.colno, error.msg
    elif isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        line, column, problem = mark.line + 1, mark.column + 1, f"{error.problem} {error.context or ''}".strip()
        if re.match(rb" *\t", b"".join(content.splitlines()[mark.line : line])):
            problem = "YAML is indented with spaces, not tabs"
        elif re.search(rb":\xc2\xa0", b"".join(content.splitlines()[max(line - 2, 0) : line])):
            problem = "there is a no-break space after a key, on this line or the one before"
    else:
        return f"{str(error).splitlines()[0]} (the file must be UTF-8 text)"
    if content.lstrip().startswith((b"```", b"//", b"/*")):
        problem = "the file starts with a Markdown fence or a comment"
    return f"line {line}, column {column}: {problem}"


def _check_yaml_limits(content: bytes, name: str) -> None:
    """From the parser's events, because building deep YAML overflows the C stack, and aliases can multiply."""
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for number, event in enumerate(yaml.parse(content, Yaml12)):
        if number > MOST_YAML_VALUES:
            raise UsageError(f"{name} has more than {MOST_YAML_VALUES:,} keys and values; convert it to JSON")
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MOST_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start + 1
        if len(opened) > DEEPEST:
            raise _too_deep(name)
        if count > MOST_VALUES:
            raise UsageError(f"{name} has more than {MOST_VALUES:,} values once its YAML aliases are expanded")


def _too_deep(name: str) -> UsageError:
    return UsageError(f"{name} is nested more than {DEEPEST} levels deep")


class Node(NamedTuple):
    """A part of a document, with the URI that its references are relative to."""

    data: Any
    uri: str

    def child(self, key: str) -> Node:
        return Node(self.data.get(key) if isinstance(self.data, dict) else None, self.uri)

    def entries(self) -> list[tuple[str, Node]]:
        pairs = self.data.items() if isinstance(self.data, dict) else ()
        return [(key, Node(value, self.uri)) for key, value in pairs]

    def elements(self) -> list[Node]:
        return [Node(value, self.uri) for value in self.data] if isinstance(self.data, list) else []


class Documents:
    """The root document and, loaded on first use, those that it refers to."""

    def __init__(
        self, uri: str, fetch: Fetch | None, remote_refs: bool, amend: Callable[[Any], Any] | None = None
    ) -> None:
        """`amend` gives what is to be read in place of the root document."""
        self._uri, self._fetch, self._remote_refs, self._amend = uri, fetch, remote_refs, amend
        self._loaded: dict[str, Resource[Any] | UsageError] = {}
        self._identified: dict[str, str] = {}
        self._bytes = 0
        self.root = Node(self._resource(uri).contents, uri)

    def address(self, base: str, reference: str) -> str:
        """The absolute URI for a `$ref` in the file at `base`."""
        try:
            uri = base + reference if reference.startswith("#") else urljoin(base, reference)
        except ValueError:
            raise DocumentDefect(f"$ref {reference} is not a URI") from None
        if uri.lower().startswith("file:") and not base.startswith("file:"):
            raise DocumentDefect(f"$ref {reference} cannot be read: a document from a URL may not refer to local files")
        return uri

    def lookup(self, uri: str) -> Node:
        address, _, pointer = uri.partition("#")
        try:
            if address not in self._identified:
                self._resource(address)  # which may define the anchor
            if uri in self._identified or address in self._identified:
                address, _, pointer = (self._identified.get(uri) or self._identified[address] + pointer).partition("#")
            if pointer[:1] not in ("", "/"):
                raise Unresolvable(uri)
            found = self._resource(address).pointer(pointer, Registry().resolver())
        except UsageError as error:
            raise DocumentDefect(f"$ref {self.shorten(uri)} cannot be read: {error}") from None
        except (Unresolvable, ValueError, TypeError):
            raise DocumentDefect(f"$ref {self.shorten(uri)} points to nothing") from None
        return Node(found.contents, address)

    def follow(self, node: Node) -> Node:
        """The object that a Reference Object stands for, or the node itself."""
        seen = set()
        while isinstance(reference := node.child("$ref").data, str):
            uri = self.address(node.uri, reference)
            if uri in seen:
                raise DocumentDefect(f"$ref {self.shorten(uri)} points to itself")
            seen.add(uri)
            node = self.lookup(uri)
        return node

    def shorten(self, uri: str) -> str:
        return uri.removeprefix(self._uri).removeprefix(urljoin(self._uri, "."))

    def _resource(self, uri: str) -> Resource[Any]:
        if uri not in self._loaded:
            try:
                self._loaded[uri] = Resource.opaque(self._load(uri))
            except UsageError as error:  # remembered, so that a dead host is tried only once
                self._loaded[uri] = error
        if isinstance(found := self._loaded[uri], UsageError):
            raise UsageError(*found.args)
        return found

    def _load(self, uri: str) -> Any:
        parts = urlsplit(uri)
        name = url2pathname(parts.path) if parts.scheme == "file" else parts.path or "/"
        if len(self._loaded) >= MOST_FILES:
            raise UsageError(f"the document has more than {MOST_FILES:,} files")
        content = self._read(Path(name), is_root=uri == self._uri) if parts.scheme == "file" else self._download(uri)
        if self._bytes + len(content) > MOST_BYTES:
            raise UsageError(f"with {name}, the document is larger than {MOST_BYTES >> 20} MiB")
        self._bytes += len(content)
        if re.match(rb"\s*<(!doctype|html)", content, re.IGNORECASE):
            raise UsageError(f"{name} is a web page; name the JSON or YAML document that it shows")
        data = parse(content, name)
        amend = self._amend if uri == self._uri and isinstance(data, dict) else None
        data = amend(data) if amend else data
        if amend or re.search(rb"\$(id|anchor|dynamicAnchor|dynamicRef)\b", content):
            self._identified |= resolve_identifiers(data, uri)
        if isinstance(own_name := Node(data, uri).child("$self").data, str):  # 3.2
            self._identified[own_name] = f"{uri}#"
        return data

    def _read(self, path: Path, is_root: bool) -> bytes:
        try:
            # The user may name a pipe, but one that a document names could block for ever.
            if not is_root and path.exists() and not path.is_file():
                raise UsageError(f"{path} is not a file")
            with path.open("rb") as file:
                return file.read(MOST_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def _download(self, uri: str) -> bytes:
        wanted, root = urlsplit(uri), urlsplit(self._uri)
        if wanted.scheme not in ("http", "https"):
            raise UsageError("only files and http or https URLs are read")
        if self._fetch is None or not (wanted[:2] == root[:2] or self._remote_refs):
            raise UsageError(f"it is on another host, {wanted.hostname}; set remote-refs to allow that")
        return self._fetch(uri)
