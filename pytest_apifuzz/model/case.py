"""A request in the document's terms, and changes to one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import MOST_COPIES, Identity
from pytest_apifuzz.spec.model import Content, Operation

Pointer = tuple[str | int, ...]
"""A place in a case's values: `("query", "limit")`, `("body", "tags", 0)`, or `("body",)` for the whole body."""
ADDRESS: Pointer = ("address",)
"""A value in this place is a link that the server gave. It is sent instead of the path and the query."""
_CONTAINERS = (dict, list)


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT


@dataclass(frozen=True)
class Verbatim:
    """A whole body that bypasses encoding: malformed, or under another content type."""

    content: bytes
    content_type: str | None


@dataclass(frozen=True)
class Exact:
    """A value that goes on the wire as this very text, and is never shrunk: `1e999`, or a type to ask for."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Case:
    """One request. Cases compare by identity: two equal creates make two resources."""

    operation: Operation
    values: Mapping[str, Any]
    """Parameters by location and name, and the body under `body`; a missing key is not sent.

    Leaves are JSON scalars, `bytes` for binary content, `Exact`, or symbols that are resolved just before sending:
    `Unique`, `Configured`, and `Ref`, which makes the case that it names a prerequisite.
    """
    content: Content | None = None
    """Which of the operation's bodies this is."""
    after: tuple[Case, ...] = ()
    """Prerequisites that give no value."""
    identity: Identity = "user"
    copies: int = 1
    watched: bool = False
    """It needs an app in this process, because a later step or a relation asks what happened inside."""

    def get(self, pointer: Pointer) -> Any:
        return dig(self.values, pointer)

    def set(self, pointer: Pointer, value: Any) -> Case:
        """A copy with this value, or without it if it is `ABSENT`."""
        return replace(self, values=put(self.values, pointer, value))

    def copy(self) -> Case:
        """Another request that says the same. For a create, that is another resource."""
        return replace(self)

    def sent_as(self, identity: Identity) -> Case:
        return replace(self, identity=identity)

    def at_once(self, copies: int) -> Case:
        """A new step that sends this request so many times at the same moment, with the same unique values."""
        if not isinstance(copies, int) or not 1 <= copies <= MOST_COPIES:
            raise UsageError(f"at_once takes a number of copies from 1 to {MOST_COPIES}, not {copies!r}")
        return replace(self, copies=copies)


@dataclass(frozen=True)
class Change:
    """One edit to a request."""

    pointer: Pointer
    value: Any
    """What to put there; `ABSENT` removes it."""
    operator: str
    description: str
    """Completes "500 when ...": `"id" is left out`."""
    breaks_schema: bool
    """The intent. Whether the request is really invalid is judged on the wire."""
    kind: str = ""
    """Equal for the same edit to different fields."""


def dig(tree: Any, pointer: Pointer) -> Any:
    for key in pointer:
        if isinstance(tree, dict):
            tree = tree.get(key, ABSENT)
        elif isinstance(tree, list) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
        else:
            return ABSENT
    return tree


def put(tree: Any, pointer: Pointer, value: Any) -> Any:
    """Copies only the containers on the way, and makes those that are missing."""
    if not pointer:
        return value
    key = pointer[0]
    child = dig(tree, (key,))
    if child is ABSENT and value is ABSENT:
        return tree
    child = put(child, pointer[1:], value)
    if isinstance(key, int):
        items = tree if isinstance(tree, list) else []
        return [*items[:key], *([] if child is ABSENT else [child]), *items[key + 1 :]]
    members = {**tree, key: child} if isinstance(tree, dict) else {key: child}
    if child is ABSENT:
        del members[key]
    return members


def leaves(tree: Any, pointer: Pointer = ()) -> Iterator[tuple[Pointer, Any]]:
    if not isinstance(tree, _CONTAINERS):
        yield pointer, tree
        return
    for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(child, _CONTAINERS):
            yield from leaves(child, (*pointer, key))
        else:  # this is the hottest loop of a run, so a leaf gets no call of its own
            yield (*pointer, key), child


def holds_exact(tree: Any) -> bool:
    return any(isinstance(leaf, Exact) for _, leaf in leaves(tree))


def map_leaves(tree: Any, convert: Callable[[Pointer, Any], Any], pointer: Pointer = ()) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(child, convert, (*pointer, key)) for key, child in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(child, convert, (*pointer, index)) for index, child in enumerate(tree)]
    return convert(pointer, tree)


def spell(pointer: Pointer) -> str:
    """`body.tags[*].name`: list positions are folded, because a fault is the same in each item."""
    return "".join("[*]" if isinstance(key, int) else f".{key}" for key in pointer).removeprefix(".")
