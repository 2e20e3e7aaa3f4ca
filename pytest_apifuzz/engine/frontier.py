"""The requests that are still to be tried for one operation, the likeliest first. Each refusal adds more."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_apifuzz.engine.server.safety import NeedsOwnKey
from pytest_apifuzz.engine.throwaway import as_user_of
from pytest_apifuzz.generate.requests import example_cases
from pytest_apifuzz.knowledge.bodies import json_patches, says_nothing
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.next_tries import next_tries
from pytest_apifuzz.knowledge.refusals import blames_the_body, complaints, gist
from pytest_apifuzz.knowledge.routes import is_item
from pytest_apifuzz.knowledge.variations import with_chosen_key, with_own_key, with_own_prelude
from pytest_apifuzz.model.case import ABSENT, Case
from pytest_apifuzz.model.refs import Played, Ref, fingerprint, lacks_a_source
from pytest_apifuzz.scenario.model import Configured
from pytest_apifuzz.scenario.pacing import is_postponed

_MOST_ATTEMPTS = 300
_NOT_FOUND = (403, 404, 405, 410)


@dataclass(frozen=True)
class Attempt:
    case: Case
    cost: float
    path: int = 0
    """Which way to fill the path it uses."""
    repaired_from: Case | None = None
    parent: Case | None = None


class Frontier:
    def __init__(self, smallest: Case, memory: Memory, prepared: Callable[[Case], Case], *, widely: bool) -> None:
        self._memory, self._binder, self._prepared = memory, memory.binder, prepared
        self._paths = self._binder.paths(smallest, widely=widely)
        self._heap: list[tuple[float, int, Attempt]] = []
        self._order, self._visited, self._heard = itertools.count(), set[object](), set[str]()
        start = self._on_path(smallest, 0)
        if first := with_own_prelude(start, memory):
            self._push(Attempt(first, 0))
        known = [*itertools.islice(json_patches(start, memory), 4), memory.repairs.as_learnt(start)]
        for rank, case in enumerate(filter(None, known)):
            self._push(Attempt(case, -0.2 + 0.1 * rank))
        self._push(Attempt(with_chosen_key(start, memory), 0.5 if first else 0))
        self._push(Attempt(start, 0.6))
        self._push(Attempt(smallest.set(("path",), self._paths[0]), 1.5))  # the links may be wrong
        for example in example_cases(smallest.operation, memory.providers):
            example = prepared(as_user_of(smallest, example) if smallest.identity == "throwaway" else example)
            self._push(Attempt(self._on_path(example, 0), 1.2))
            self._push(Attempt(self._binder.link(example), 2, len(self._paths)))  # on the example's own path

    def pop(self) -> Attempt | None:
        while self._heap and len(self._visited) < _MOST_ATTEMPTS:
            attempt = heapq.heappop(self._heap)[-1]
            case = attempt.case
            if (key := fingerprint(case)) not in self._visited and not (says_nothing(case) or lacks_a_source(case)):
                self._visited.add(key)
                return attempt
        return None

    def note_unsent(self, attempt: Attempt, needs: NeedsOwnKey | None = None) -> None:
        keyed = with_own_key(attempt.case, needs.places, needs.kind, self._memory) if needs else ()
        for rank, case in enumerate(keyed):
            self._push(replace(attempt, case=case, cost=attempt.cost + 0.01 + 0.3 * rank))
        self._push_next_path(attempt, attempt.cost + 0.2)

    def is_lost(self, refused: Played) -> bool:
        """Whether the path may be what is wrong."""
        status = refused.response.status
        is_sure = self._binder.is_sure_of_path(refused.case) or blames_the_body(refused)
        return status == 401 or (not is_sure and (status in _NOT_FOUND or status >= 500))

    def note_refused(self, attempt: Attempt, refused: Played) -> tuple[int, float]:
        """Returns how far it got: a complaint about the content shows that the path was right."""
        case, answer, lost = attempt.case, refused.response, self.is_lost(refused)
        telling = 2 if answer.status >= 500 or not answer.status else 1 if lost else 3
        if answer.status == 401:  # it may be said of a token in the request
            self._push(replace(attempt, case=self._binder.link(case, eagerly=True), cost=attempt.cost + 1))
        if answer.status in (0, 401, 501) or is_postponed(answer):
            return telling, -attempt.cost  # no value mends these
        heard_before = gist(answer) in self._heard
        self._heard.add(gist(answer))
        # A new complaint means that the last change got further, unless it is about that very change.
        cost = attempt.cost + (1 if heard_before else 0.35 if _is_our_own_fault(refused, attempt.parent) else -0.3)
        hopeless = answer.status == 404 and _has_invented_parent(case)
        for extra, variant in () if hopeless else next_tries(case, refused, self._memory, self._prepared, lost=lost):
            self._push(Attempt(variant, cost + extra, attempt.path, attempt.repaired_from or case, case))
        if not (hopeless and heard_before):  # another made-up key would do no better
            self._push_next_path(attempt, cost + (0.2 if lost else 1.1))
        return telling, -cost

    def _push_next_path(self, attempt: Attempt, cost: float) -> None:
        if (path := attempt.path + 1) < len(self._paths):
            self._push(Attempt(self._on_path(replace(attempt.case, after=()), path), cost, path))

    def _on_path(self, case: Case, index: int) -> Case:
        return self._binder.link(case.set(("path",), self._paths[index]))

    def _push(self, attempt: Attempt) -> None:
        heapq.heappush(self._heap, (attempt.cost, next(self._order), attempt))


def _is_our_own_fault(refused: Played, parent: Case | None) -> bool:
    """Whether it is only about what the last change has added."""
    places = [one.field.pointer for one in complaints(refused) if one.field] if parent else []
    sent = [place for place in places if refused.case.get(place) is not ABSENT]
    return bool(parent and sent and all(parent.get(place) is ABSENT for place in sent))


def _has_invented_parent(case: Case) -> bool:
    names = case.operation.path_names
    parents = names[:-1] if is_item(case.operation) and case.operation.method in ("PUT", "POST") else names
    chosen = {p.name for p in case.operation.inputs.parameters if "enum" in p.schema.main.flat or p.examples}
    return any(not isinstance(case.get(("path", name)), Ref | Configured) for name in set(parents) - chosen)
