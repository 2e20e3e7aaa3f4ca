"""Sorters: the order in which the reach pass tries operations."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.knowledge.routes import destroys, only_asks, shape
from pytest_apifuzz.spec.model import Operation


@dataclass(frozen=True)
class Progress:
    graph: Graph
    reached: Collection[Operation]
    """Grows while a sorter's result is consumed."""
    seed: int


class Sorter(Protocol):
    name: str

    def __call__(self, pending: Sequence[Operation], progress: Progress) -> Iterable[Operation]: ...


class DocumentOrder:
    name = "document"

    def __call__(self, pending: Sequence[Operation], progress: Progress) -> Iterable[Operation]:
        return pending


class RandomOrder:
    name = "random"

    def __call__(self, pending: Sequence[Operation], progress: Progress) -> Iterable[Operation]:
        return random.Random(progress.seed).sample(pending, len(pending))


class DynamicOrder:
    """In waves of those whose needs are met: creates, then reads; changes next; deletes last, deepest first.

    Those whose needs stay unmet come after all that, since they are the least likely to succeed.
    """

    name = "dynamic"

    def __call__(self, pending: Sequence[Operation], progress: Progress) -> Iterator[Operation]:
        graph = progress.graph

        def unmet(operation: Operation) -> int:
            needs = (need for need in graph.needs(operation) if need.slot.required)
            return sum(not any(producer in progress.reached for producer in need.producers) for need in needs)

        def stage(operation: Operation) -> int:
            return 2 if destroys(operation) else 0 if only_asks(operation) or graph.routes.may_create(operation) else 1

        waiting = list(pending)
        while waiting:
            lacks = {operation: unmet(operation) for operation in waiting}
            ranks = {operation: (count > 0, stage(operation), count) for operation, count in lacks.items()}
            best = min(ranks.values())
            waiting = [operation for operation in waiting if ranks[operation] != best]
            wave = [operation for operation, rank in ranks.items() if rank == best]
            yield from sorted(wave, key=lambda op: (only_asks(op), len(shape(op)) * (-1 if best[1] else 1)))


BUILT_IN_SORTERS: tuple[Sorter, ...] = (DynamicOrder(), DocumentOrder(), RandomOrder())
