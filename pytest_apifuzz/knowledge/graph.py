"""The operation dependency graph: who may produce what each operation consumes. Its edges are guesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import fields_of
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.links import consumer_of, is_at, written_values
from pytest_apifuzz.knowledge.routes import (
    Routes,
    Shape,
    common_length,
    destroys,
    is_item,
    only_asks,
    shape,
    shared_variables,
    subjects,
)
from pytest_apifuzz.knowledge.slots import Slot, kind_beside, slot_for
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.model.case import Pointer
from pytest_apifuzz.spec.model import Api, Operation
from pytest_apifuzz.spec.schema import Schema

_PER_SLOT = 4
_DRAWN_PER_SLOT = 2


@dataclass(frozen=True)
class Edge:
    consumer: Operation
    producer: Operation
    name: str


@dataclass(frozen=True)
class Need:
    slot: Slot
    producers: tuple[Operation, ...]
    """Likeliest first."""


class Graph:
    def __init__(self, api: Api, qualifiable_names: Collection[str], usable: Iterable[Operation] | None = None) -> None:
        self.document = api.data
        self.routes = Routes(api.operations if usable is None else usable)
        self.qualifiable = frozenset(word for name in qualifiable_names for word in words(name))
        self._needs: dict[Operation, list[Need]] = {}

    def edges(self) -> list[Edge]:
        edges = (
            Edge(operation, producer, next(key for key in reversed(need.slot.pointer) if isinstance(key, str)))
            for operation in self.routes.operations
            for need in self.needs(operation)
            for producer in need.producers[:_DRAWN_PER_SLOT]
        )
        return list(dict.fromkeys(edges))

    def unrelated(self, operations: Sequence[Operation]) -> list[list[Operation]]:
        """The operations in groups, so that no two groups share a collection or need each other's values."""
        depth = min((common_length(shape(operation), shape(operations[0])) for operation in operations), default=0)
        merged: dict[Shape, Shape] = {}

        def group_of(operation: Operation) -> Shape:
            name = shape(operation)[: depth + 1]
            while merged.get(name, name) != name:
                name = merged[name]
            return name

        for operation in operations:
            for producer in (producer for need in self.needs(operation) for producer in need.producers[:2]):
                merged[group_of(producer)] = group_of(operation)
        groups = defaultdict(list)
        for operation in operations:
            groups[group_of(operation)].append(operation)
        return list(groups.values())

    def needs(self, operation: Operation) -> list[Need]:
        if operation not in self._needs:
            found = (Need(slot, self._producers(slot)) for slot in self._slots(operation))
            self._needs[operation] = [need for need in found if need.producers]
        return self._needs[operation]

    def _slots(self, operation: Operation) -> Iterator[Slot]:
        try:
            case = plausible_case(operation)
        except DocumentDefect:
            return
        for field in fields_of(case):
            # Deeper optional fields and optional filters are not worth creating anything for.
            deepest = 4 if field.required else 0 if only_asks(operation) else 3
            linked = bool(self._linked(operation, field.pointer))
            if (linked or len(field.pointer) <= deepest) and (
                slot := slot_for(operation, field, self.qualifiable, kind_beside(field, case), linked=linked)
            ):
                yield slot

    def _producers(self, slot: Slot) -> tuple[Operation, ...]:
        operation, routes = slot.operation, self.routes
        scores: defaultdict[Operation, float] = defaultdict(float)
        for producer in self._linked(operation, slot.pointer):
            scores[producer] += 10
        if slot.collection is not None:
            in_collection = [] if slot.collection[-1:] == ("{}",) else routes.at(slot.collection, "POST", "PUT", "GET")
            for producer in in_collection + routes.at((*slot.collection, "{}"), "POST", "PUT"):
                scores[producer] += 3
        elif slot.wants_version:
            for producer in routes.at(shape(operation), "GET"):
                scores[producer] += 5
        if slot.collection is not None or slot.name.subject or slot.is_foreign_key or operation.method != "POST":
            sure = [kind for kind, weight in slot.wanted if kind and (weight > 0.6 or slot.collection is not None)]
            for producer in dict.fromkeys(found for kind in sure for found in self._by_subject.get(kind[-1][:3], ())):
                if (fit := slot.fit(subjects(producer))) >= (0.5 if slot.collection is not None else 0.7):
                    scores[producer] += 4 * fit
        if slot.name.key and slot.name.words not in [(word,) for word in self.qualifiable]:
            for producer in self._by_field.get(slot.name.words, ())[:_PER_SLOT]:
                scores[producer] += 0 if scores[producer] else 1
        scores.pop(operation, None)

        def rank(producer: Operation) -> float:
            unshared = len(producer.path_names) - len(shared_variables(operation, producer))
            return 1.5 * unshared + 0.5 * is_item(producer) - scores[producer] - 2 * routes.may_create(producer)

        # An operation further down the same path needs this very variable itself.
        below = None if slot.collection is None else (*slot.collection, "{}")
        usable = [found for found in scores if not below or shape(found)[:-1][: len(below)] != below]
        return tuple(sorted(usable, key=rank)[:_PER_SLOT])

    @cached_property
    def _by_subject(self) -> dict[str, list[Operation]]:
        index = defaultdict(list)
        for operation in self.routes.operations:
            if self.routes.may_create(operation) or (only_asks(operation) and not is_item(operation)):
                for prefix in {subject[-1][:3] for subject in subjects(operation)}:
                    index[prefix].append(operation)
        return index

    @cached_property
    def _by_field(self) -> dict[Words, list[Operation]]:
        index = defaultdict(list)
        for operation in sorted(self.routes.operations, key=lambda operation: len(operation.path_names)):
            for status, answer in () if destroys(operation) else operation.answers.items():
                for content in answer.contents[:1] if status.startswith("2") else ():
                    for name in _top_properties(content.schema):
                        index[words(name)].append(operation)
        return index

    @cached_property
    def _links(self) -> dict[str, list[tuple[Pointer, Operation]]]:
        """For each consumer's id or label: the places that links fill, and whose links they are."""
        index: dict[str, list[tuple[Pointer, Operation]]] = defaultdict(list)
        for operation in self.routes.operations:
            for link in (link for answer in operation.answers.values() for link in answer.links):
                index[consumer_of(link)] += [(place, operation) for place, _ in written_values(link)]
        return index

    def _linked(self, consumer: Operation, pointer: Pointer) -> list[Operation]:
        links = (link for key in (consumer.label, consumer.operation_id or "?") for link in self._links.get(key, ()))
        return [producer for place, producer in links if is_at(place, pointer)]


def _top_properties(schema: Schema) -> Iterable[str]:
    schema = schema.main
    return (schema.items.main if "array" in schema.types else schema).properties


def to_dot(graph: Graph) -> str:
    """An arrow points from the consumer to the producer."""

    def quoted(text: str) -> str:
        return '"' + " ".join(text.replace("\\", "\\\\").replace('"', '\\"').split()) + '"'

    lines = [f"{quoted(operation.label)};" for operation in graph.routes.operations]
    lines += [
        f"{quoted(edge.consumer.label)} -> {quoted(edge.producer.label)} [label={quoted(edge.name)}];"
        for edge in graph.edges()
    ]
    return "digraph operations {\n  rankdir=RL;\n  node [shape=box];\n" + "".join(f"  {x}\n" for x in lines) + "}\n"
