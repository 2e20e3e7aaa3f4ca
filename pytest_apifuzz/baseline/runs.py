"""One sending of a scenario, and which of the things in its answers it has made itself."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import parse_qsl

from pytest_apifuzz.baseline.model import RecordedScenario
from pytest_apifuzz.lexicon import SAME_KEYS, Words, is_date, lists, words
from pytest_apifuzz.lexicon.secret_names import looks_random
from pytest_apifuzz.model.case import Pointer, leaves
from pytest_apifuzz.scenario.fill import compiled_path
from pytest_apifuzz.scenario.model import Exchange, Unique

SHORTEST_MARK = 6


def is_id(name: Words) -> bool:
    return bool(name) and name[-1] in SAME_KEYS[0]


def name_at(at: Pointer) -> Words:
    return words(next((key for key in reversed(at) if isinstance(key, str)), ""))


def id_of(item: Any) -> tuple[str, Any] | None:
    """The name and the value of an object's own id."""
    pairs = item.items() if isinstance(item, dict) else ()
    return next(((k, v) for k, v in pairs if len(words(k)) == 1 and is_id(words(k)) and type(v) in (int, str)), None)


def steady_leaves(item: Any) -> list[tuple[Pointer, Any]]:
    """Without ids, times and what looks random."""
    return [
        (at, leaf)
        for at, leaf in leaves(item)
        if not (is_id(name_at(at)) or is_date(leaf) or (isinstance(leaf, str) and looks_random(leaf, uuid=True)))
    ]


def inputs_of(exchange: Exchange) -> list[tuple[Words, Any]]:
    """The names and values in its query and its JSON body."""
    query = parse_qsl(exchange.request.target.partition("?")[2], keep_blank_values=True)
    body = [(name_at(at), leaf) for at, leaf in leaves(exchange.request.json) if at]
    return [(words(name), value) for name, value in query] + body


@dataclass(eq=False)
class ScenarioRun:
    scenario: RecordedScenario
    variables: dict[str, Any]
    exchanges: list[Exchange] = field(default_factory=list)
    """It ends after a step whose status is of another class than was recorded."""
    is_complete: bool = False
    skipped: str | None = None
    """Why it says nothing about the API."""
    lacking: str | None = None
    """The variable that the next step needed, and no answer gave."""
    litters: bool = False
    """After it, something could not be deleted, although others of its kind could."""

    def skip(self, why: str) -> Self:
        self.skipped = why
        return self

    @cached_property
    def marks(self) -> list[str]:
        """Texts that no other data has."""
        made_up = [self.variables.get(n) for n, kind in self.scenario.variables.items() if isinstance(kind, Unique)]
        issued = [value for _, ids in self._records for _, value in ids if isinstance(value, str) and len(value) >= 12]
        return [str(value)[:40] for value in (*made_up, *issued) if len(str(value)) >= SHORTEST_MARK]

    @cached_property
    def _records(self) -> list[tuple[dict[str, Any], list[tuple[str, Any]]]]:
        """What the writes have answered with, each with its ids."""
        records = []
        for one, exchange in zip(self.scenario.all_steps, self.exchanges, strict=False):
            saved = [self.variables.get(name) for name in one.step.save]
            answer = (exchange.settled or exchange.response).json if one.writes and exchange.response.ok else None
            for record in _with_members(answer) if isinstance(answer, dict) else ():
                ids = [(key, value) for key, value in record.items() if is_id(words(key)) and value in saved]
                if ids := [own] if (own := id_of(record)) else ids:
                    records.append((record, ids))
                    break
        return records

    def is_own(self, item: Any) -> bool:
        text = json.dumps(item, ensure_ascii=False)
        if any(mark in text for mark in self.marks):
            return True
        # Things of different kinds may have the same number.
        return isinstance(item, dict) and any(
            all(item.get(key) == value for key, value in ids)
            and (item.keys() <= one.keys() or one.keys() <= item.keys())
            for one, ids in self._records
        )

    @cached_property
    def most_of_a_kind(self) -> int:
        made = Counter(one.operation for one in self.scenario.all_steps if one.writes and one.status < 300)
        return max(made.values(), default=0)

    def whole_list(self, before: int) -> Any:
        """The JSON of the step that later pages are compared with."""
        earlier = zip(self.scenario.all_steps[:before], self.exchanges, strict=False)
        return next((exchange.response.json for one, exchange in earlier if "whole-list" in one.traits), None)

    @cached_property
    def borrowed(self) -> str | None:
        """A digest of the items that it has taken from the server's own data."""
        items = []
        for one, exchange in zip(self.scenario.all_steps, self.exchanges, strict=False):
            paths = {save.json for save in one.step.save.values() if isinstance(save.json, str)}
            for path in sorted(paths) if "lends" in one.traits else ():
                if "[" in path and isinstance(exchange.response.json, dict | list):
                    found = compiled_path(path[: path.rindex("]") + 1]).match(exchange.response.json)
                    items += [item] if (item := steady_leaves(found and found.obj)) not in items else []
        return hashlib.sha256(repr(items).encode()).hexdigest()[:8] if items else None


def _with_members(answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield answer
    yield from (member for member in answer.values() if isinstance(member, dict))


def outer_lists(tree: Any) -> Iterator[list[Any]]:
    if isinstance(tree, list):
        yield tree
    elif isinstance(tree, dict):
        for member in tree.values():
            yield from outer_lists(member)


def longest_list(tree: Any) -> int:
    return max(map(len, outer_lists(tree)), default=0)


class PageSizes:
    """How many items each list has been seen to hold. A shorter page has not been cut off."""

    def __init__(self, runs: Iterable[ScenarioRun]) -> None:
        self._longest: dict[object, int] = {}
        for run in runs:
            for one, exchange in zip(run.scenario.all_steps, run.exchanges, strict=False):
                if not one.writes and exchange.response.ok:
                    key = _size_asked(exchange)
                    self._longest[key] = max(self._longest.get(key, 0), longest_list(exchange.response.json))

    def may_be_full(self, exchange: Exchange, length: int) -> bool:
        return length > 0 and length >= self._longest.get(_size_asked(exchange), 0)


def _size_asked(exchange: Exchange) -> object:
    """Some servers cut a list only if they are asked for a page."""
    return exchange.operation, *((name, str(value)) for name, value in inputs_of(exchange) if name in lists.PAGING)
