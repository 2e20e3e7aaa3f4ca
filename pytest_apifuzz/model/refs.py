"""References from one case to the values of another. They make a case a recipe: all it needs is in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal
from urllib.parse import unquote

from pytest_apifuzz.model.case import ABSENT, Case, Pointer, dig, leaves, map_leaves
from pytest_apifuzz.scenario.model import Exchange, Unique, value_inside
from pytest_apifuzz.spec.positions import child_of
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.messages import Response
from pytest_apifuzz.wire.styles import text_of

LAST_SEGMENT = r"([^/?#]+)/?(?:[?#].*)?$"


@dataclass(frozen=True)
class Selector:
    """Where in an exchange a value is."""

    source: Literal["request", "response", "header", "location", "parts", "inside"]
    """`location` is the last segment of the URL in a header. `inside` is a value that the app worked with."""
    pointer: Pointer
    """Into the case's values or the response's JSON; for a header, its name; inside, a name and a position."""
    where: tuple[str, Ref] | None = None
    """In place of the pointer's list position: the item whose named field has this value."""
    parts: tuple[Any, ...] = ()
    """For the source `parts`: one constant, or texts and other selectors that are joined into one text."""
    regex: str | None = None
    """Narrows a text to its first group."""

    def parts_inside(self) -> list[Selector]:
        """Those that take a value from inside the app, which may be one of its secrets."""
        return [part for part in (self, *self.parts) if isinstance(part, Selector) and part.source == "inside"]


@dataclass(frozen=True)
class Ref:
    case: Case
    selector: Selector
    ours: bool = field(default=False, compare=False)
    """It names something that the run made, so writing to it harms nobody's data."""
    home: bool = field(default=False, compare=False)
    """The path that uses it addresses the very thing that `case` made, not a relation to it."""


@dataclass(eq=False)
class Played:
    """A case that was sent."""

    case: Case
    sent: Case
    """The same, with values in place of its symbols."""
    exchange: Exchange
    needs: Mapping[Case, Played]
    number: int
    overlapped: bool = False
    """Other requests of ours may have been in flight with it."""
    read_later: bool = False
    """Its `Location` was read only because some request needed a value from there."""

    @property
    def response(self) -> Response:
        return self.exchange.response

    @property
    def succeeded(self) -> bool:
        return self.case.operation.succeeded(self.response.status)

    @property
    def given(self) -> dict[Pointer, Any]:
        """Each single value that was sent, by its place."""
        return dict(leaves(self.sent.values))

    @cached_property
    def shown(self) -> dict[Pointer, Any]:
        """Each single value in the answer's JSON, by its place."""
        return dict(leaves(self.response.json))

    def at(self, pointer: Pointer) -> Any:
        """The part of the answer's JSON, or `ABSENT`."""
        return dig(self.response.json, pointer)

    def schema_at(self, pointer: Pointer) -> Schema | None:
        """What the document says of that part."""
        answer = self.case.operation.answer_for(self.response.status)
        whole = answer.contents[0].schema if answer and answer.contents else None
        return whole and reduce(lambda schema, key: child_of(schema.main, key), pointer, whole)

    def item_with(self, value: Any) -> Any:
        """The item of the answer's list that has this value somewhere, or None."""
        for pointer, leaf in self.shown.items():
            position = next((at for at, key in enumerate(pointer) if isinstance(key, int)), None)
            if leaf == value and position is not None:
                return self.at(pointer[: position + 1])
        return None

    def chain(self) -> list[Played]:
        """This and all that it needed, in the order of sending."""
        found, pending = {self}, [self]
        while pending:
            new = set(pending.pop().needs.values()) - found
            found |= new
            pending += new
        return sorted(found, key=lambda played: played.number)

    def select(self, selector: Selector) -> Any:
        """The value, or `ABSENT`."""
        if selector.source == "parts":
            parts = [self.select(part) if isinstance(part, Selector) else part for part in selector.parts]
            return ABSENT if ABSENT in parts else parts[0] if len(parts) == 1 else "".join(map(text_of, parts))
        if selector.source == "request":
            return self.sent.get(selector.pointer)
        if selector.source == "inside":
            with suppress(LookupError):
                return value_inside(self.exchange, str(selector.pointer[0]), int(selector.pointer[1]))
            return ABSENT
        for response in filter(None, (self.exchange.settled, self.response)):
            value = self._from(response, selector)
            if value is not ABSENT and value is not None:
                return value
        return ABSENT

    def _from(self, response: Response, selector: Selector) -> Any:
        if selector.source != "response":
            text = response.header(str(selector.pointer[0]))
            if text and selector.regex:
                return (found := re.search(selector.regex, text)) and found[1]
            if text is None or selector.source == "header":
                return text
            segment = re.search(LAST_SEGMENT, text)
            return segment and unquote(segment[1])
        if selector.regex:
            text = self._from(response, replace(selector, regex=None))
            return found[1] if isinstance(text, str) and (found := re.search(selector.regex, text)) else ABSENT
        if selector.where is None:
            return dig(response.json, selector.pointer)
        key, ref = selector.where
        at = selector.pointer.index(0)
        wanted = self.needs[ref.case].select(ref.selector)
        items = dig(response.json, selector.pointer[:at])
        matching = (item for item in (items if isinstance(items, list) else ()) if dig(item, (key,)) == wanted)
        return dig(next(matching, None), selector.pointer[at + 1 :])


def list_position(pointer: Pointer) -> int | None:
    """Which item of the outermost list the pointer is in."""
    return next((key for key in pointer if isinstance(key, int)), None)


def sent_by(case: Case, pointer: Pointer) -> Ref:
    return Ref(case, Selector("request", pointer))


def refs(case: Case) -> Iterator[tuple[Pointer, Ref]]:
    return ((pointer, leaf) for pointer, leaf in leaves(case.values) if isinstance(leaf, Ref))


def unique_places(case: Case) -> list[Pointer]:
    return [pointer for pointer, leaf in leaves(case.values) if isinstance(leaf, Unique)]


def prerequisites(case: Case) -> list[Case]:
    return list(dict.fromkeys([*case.after, *(ref.case for _, ref in refs(case))]))


def ancestry(case: Case) -> list[Case]:
    """All that a case needs, however indirectly, each after what it needs itself."""
    found: dict[Case, None] = {}

    def visit(current: Case) -> None:
        for needed in prerequisites(current):
            if needed not in found:
                visit(needed)
                found[needed] = None

    visit(case)
    return list(found)


def target(case: Case) -> Case | None:
    """The case that made the resource which this one's path addresses."""
    for name in case.operation.path_names[-1:]:
        leaf = case.get(("path", name))
        if isinstance(leaf, Ref) and leaf.home:
            return leaf.case
    return None


def substitute(case: Case, replacements: dict[Case, Case]) -> Case:
    """The case with some prerequisites replaced. Those in between are copied, and added to `replacements`."""
    if case in replacements:
        return replacements[case]

    def relink(_: Pointer, leaf: Any) -> Any:
        if not isinstance(leaf, Ref):
            return leaf
        where = leaf.selector.where
        selector = replace(leaf.selector, where=(where[0], relink((), where[1]))) if where else leaf.selector
        return replace(leaf, case=substitute(leaf.case, replacements), selector=selector)

    if all(substitute(needed, replacements) is needed for needed in prerequisites(case)):
        replacements[case] = case
    else:
        after = tuple(substitute(earlier, replacements) for earlier in case.after)
        replacements[case] = replace(case, values=map_leaves(case.values, relink), after=after)
    return replacements[case]


def beneath_parents_of(model: Case, case: Case) -> Case:
    """The case with the model's prerequisites in place of its own ones of the same operations."""
    theirs = {earlier.operation: earlier for earlier in ancestry(model)}
    return substitute(case, {old: theirs[old.operation] for old in ancestry(case) if old.operation in theirs})


def lacks_a_source(case: Case) -> bool:
    """Whether it refers to a value that a prerequisite does not send, as it may once that has been replaced."""
    sent = (ref for step in (case, *ancestry(case)) for _, ref in refs(step) if ref.selector.source == "request")
    return any(ref.case.get(ref.selector.pointer) is ABSENT for ref in sent)


def fingerprint(case: Case) -> object:
    """Equal for cases that say the same."""

    def frozen(tree: Any) -> object:
        if isinstance(tree, dict):
            return frozenset((key, frozen(child)) for key, child in tree.items())
        return tuple(map(frozen, tree)) if isinstance(tree, list) else (type(tree), tree)

    values = {key: value for key, value in case.values.items() if value != {} or key == "body"}
    media_type = case.content and case.content.media_type
    return case.operation, frozen(values), media_type, case.after, case.identity, case.copies, case.watched
