"""Why an operation never succeeded: the operation that it waits for, and the settings that would let it through."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.knowledge.refusals import complaints, is_switched_off
from pytest_apifuzz.knowledge.routes import is_item, noun, only_asks, positions, shape
from pytest_apifuzz.lexicon import plain_words, words
from pytest_apifuzz.model.case import spell
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.spec.model import Operation

_MOST_FIELDS = 3


@dataclass(frozen=True)
class Root:
    """The blocked operation to look at first. It may be the one that was asked about."""

    operation: Operation
    furthest: Played | None
    is_switched_off: bool
    settings: tuple[str, ...]
    """Lines for pyproject.toml."""


class Blockers:
    def __init__(self, graph: Graph, furthest: Mapping[Operation, Played], reached: Collection[Operation]) -> None:
        self._graph, self._routes, self._furthest, self._reached = graph, graph.routes, furthest, reached

    def root_of(self, operation: Operation) -> Root:
        seen = [operation]
        while not self._is_off(seen[-1]) and (earlier := self._awaited_by(seen[-1])) and earlier not in seen:
            seen.append(earlier)
        root, is_off = seen[-1], self._is_off(seen[-1])
        return Root(root, self._furthest.get(root), is_off, () if is_off else self._settings(root))

    def _is_off(self, operation: Operation) -> bool:
        furthest = self._furthest.get(operation)
        return bool(furthest and is_switched_off(furthest.response))

    def _awaited_by(self, operation: Operation) -> Operation | None:
        if (name := self._unknown_key(operation)) is not None:
            item = shape(operation)[: positions(operation)[name] + 1]
            makers = [*self._routes.at(item[:-1], "POST"), *self._routes.at(item, "POST", "PUT")[:1]]
            makers = [maker for maker in makers if self._routes.may_create(maker) and "{}" not in item[-2:-1]]
            tried = (other for other in self._routes.beneath(item) if self._was_refused(other))
            # Without a create, all that lack the key wait for the simplest of them.
            simplest = min(tried, key=lambda other: (len(shape(other)), not only_asks(other)), default=None)
            return next((maker for maker in makers if maker.method == "POST" and self._was_refused(maker)), simplest)
        furthest = self._furthest.get(operation)
        blamed = {complaint.field.pointer for complaint in complaints(furthest) if complaint.field} if furthest else ()
        for need in self._graph.needs(operation) if furthest else ():
            is_missed = need.slot.required and furthest is not None and furthest.response.status == 404
            makers = [producer for producer in need.producers[:2] if self._routes.may_create(producer)]
            if (is_missed or need.slot.pointer in blamed) and makers and all(map(self._was_refused, makers)):
                return makers[0]
        return None

    def _was_refused(self, operation: Operation) -> bool:
        return operation not in self._reached and operation in self._furthest

    def _unknown_key(self, operation: Operation) -> str | None:
        """The first variable of its path with which no operation has succeeded."""
        furthest = self._furthest.get(operation)
        if furthest and furthest.response.status not in (400, 404, 410, 422):
            return None
        for name, at in positions(operation).items():
            is_new = is_item(operation) and operation.method in ("PUT", "POST") and name == operation.path_names[-1]
            beneath = self._routes.beneath(shape(operation)[: at + 1])
            is_accepted = is_new and furthest and furthest.response.status != 404
            if not is_accepted and all(other not in self._reached for other in beneath):
                return name
        return None

    def _settings(self, root: Operation) -> tuple[str, ...]:
        furthest = self._furthest.get(root)
        if not furthest or furthest.response.status not in (400, 404, 409, 410, 422):
            return ()
        if (name := self._unknown_key(root)) is not None:
            collection = shape(root)[: positions(root)[name]]
            if words(name) in (("id",), ("name",)) and noun(collection):  # a bare `id` would fill every path's
                name = "_".join([*plain_words(collection[-1]), name])
            return _table("tool.apifuzz.values", [name])
        fields = dict.fromkeys(spell(one.field.pointer) for one in complaints(furthest) if one.field)
        names = [name for name in fields if "." in name][:_MOST_FIELDS]
        return _table(f"tool.apifuzz.operations.{json.dumps(root.label)}.values", names) if names else ()


def _table(title: str, names: Iterable[str]) -> tuple[str, ...]:
    return f"[{title}]", *(f'{json.dumps(name)} = "..."' for name in names)
