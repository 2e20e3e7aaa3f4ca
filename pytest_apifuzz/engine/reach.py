"""Getting a first success from an operation: a best-first search in which each refusal suggests what to try next."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.first_attacks import FirstAttacks
from pytest_apifuzz.engine.reach_log import ReachLog
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.safety import NeedsOwnKey
from pytest_apifuzz.engine.server.sender import Blocked, Sender, TooSlow
from pytest_apifuzz.engine.throwaway import Throwaways, as_user_of
from pytest_apifuzz.errors import DocumentDefect, Forbidden, Unsendable
from pytest_apifuzz.generate.requests import answer_to_refusal, example_cases, plausible_case
from pytest_apifuzz.knowledge.bodies import json_patches, other_media_types, says_nothing, with_known_fields
from pytest_apifuzz.knowledge.configured import configured_places, with_configured
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.records import from_records, sent_back
from pytest_apifuzz.knowledge.refusals import blames_the_body, complaints, gist, is_switched_off
from pytest_apifuzz.knowledge.routes import is_item, shape
from pytest_apifuzz.knowledge.variations import (
    extras,
    from_first_page,
    opening_first,
    other_branches,
    preludes,
    with_chosen_key,
    with_common_parents,
    with_extras,
    with_flagged_parent,
    with_fresh_text,
    with_own_key,
    with_own_prelude,
    with_path_values,
)
from pytest_apifuzz.lexicon.sentences import STATES_RULE
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.model.refs import Played, Ref, fingerprint, lacks_a_source, target
from pytest_apifuzz.scenario.model import Configured
from pytest_apifuzz.scenario.pacing import is_postponed
from pytest_apifuzz.spec.model import Operation

ATTEMPTS = (8, 16, 30)
"""Requests for an operation in each round of the reach pass."""
_ENRICHING, _ENRICHING_TIME = 6, 0.02
_REBUILDS = 3
_MANY = 4
_NOT_FOUND = (403, 404, 405, 410)


@dataclass(frozen=True)
class _Attempt:
    case: Case
    path: int = 0
    """Which way to fill the path it uses."""
    repaired_from: Case | None = None


class Reacher:
    def __init__(
        self, resources: Resources, sender: Sender, memory: Memory, judge: Judge, log: ReachLog, time: TimeLimit
    ) -> None:
        self._resources, self._sender, self._memory, self._judge = resources, sender, memory, judge
        self._log, self._time = log, time
        self._waiting: set[Operation] = set()

    def reach(self, operation: Operation, effort: int = 0) -> bool:
        """Try once at each level of effort, after the operations that produce what this one needs."""
        if operation in self._memory.recipes or (operation, effort) in self._log.tried or self._time.is_up:
            return operation in self._memory.recipes
        if operation in self._waiting:
            return False
        routes = self._memory.routes
        try:
            smallest = plausible_case(operation, providers=self._memory.providers)
            smallest = self.prepared(with_known_fields(smallest, routes))
        except DocumentDefect as defect:
            self._log.obstacles[operation] = f"its part of the document has a defect: {defect}"
            return False
        outermost = not self._waiting
        self._waiting.add(operation)
        try:
            # In a cycle, the operation that was asked for goes first, with what there is.
            if not self._reach_producers(smallest, effort) and not outermost:
                return False
            self._log.tried.add((operation, effort))
            self._waiting.remove(operation)
            if self._sender.is_own_account(operation) and (model := self._throwaway()):
                smallest = as_user_of(model, smallest)
            found = self._search(smallest, self._budget(operation, effort), widely=effort > 0)
            if not found and effort + 1 < len(ATTEMPTS) and routes.hidden_by(operation) >= _MANY:
                found = self._insist(smallest)
        finally:
            if outermost:
                self._waiting.clear()
        self._resources.tidy()
        return found

    def _throwaway(self) -> Case | None:
        def send(case: Case) -> Played | None:
            with suppress(Blocked, Forbidden, Unsendable):
                return self._resources.play(case, "setup")
            return None

        facts, is_given = self._memory.facts, bool(self._sender.env.runner.credentials["throwaway"])
        if "throwaway" not in facts:
            facts["throwaway"] = None  # what is reached on the way must not ask again
            users = Throwaways(self._memory, send, self.reach, self._sender.key_headers)
            facts["throwaway"] = users.model(is_given=is_given)
        model: Case | None = facts["throwaway"]
        return model

    def _insist(self, smallest: Case) -> bool:
        """A create that hides much gets more tries at once. It keeps its later rounds, when more is known."""
        if smallest.operation in self._log.insisted:
            return False
        self._log.insisted.add(smallest.operation)
        return self._search(smallest, self._budget(smallest.operation, 1), widely=False)

    def _budget(self, operation: Operation, effort: int) -> Budget:
        """One operation whose refusals are slow must not take the time of all the others."""
        seconds = self._sender.patience * (3 if self._memory.routes.hidden_by(operation) >= _MANY else 1)
        return Budget(ATTEMPTS[effort], replace(self._time, until=min(self._time.until, time.monotonic() + seconds)))

    def _reach_producers(self, case: Case, effort: int) -> bool:
        """False if something that the case requires must wait for an operation that is itself waiting."""
        supplied = self._judge.supplied(case.operation)
        for need in sorted(self._memory.graph.needs(case.operation), key=lambda need: not need.slot.required):
            required = need.slot.required and case.get(need.slot.pointer) is not ABSENT
            if need.slot.pointer in supplied or isinstance(case.get(need.slot.pointer), Configured):
                continue
            producers = need.producers if required else need.producers[:1]
            # A recipe is lost with whatever it was built on.
            is_lost = producers[0] in self._memory.successes and producers[0] not in self._memory.recipes
            if is_lost and producers[0] not in self._waiting and self._may_rebuild(producers[0]):
                self._log.tried -= {(producers[0], level) for level in range(effort + 1)}
            at_hand = any(producer in self._memory.recipes for producer in producers)
            if required and not at_hand and producers[0] in self._waiting:
                return False
            reached = (self.reach(producer, effort if required else 0) for producer in producers)
            if any(reached):
                # On a second try the first guess was not enough, so have the others at hand.
                list(reached if effort else ())
            elif required and self._waiting.intersection(producers):
                return False
        routes = self._memory.routes
        for earlier in routes.makers_of(case.operation) + (routes.actions_near(case.operation) if effort else []):
            self.reach(earlier)
        return True

    def recheck(self, recipe: Case) -> None:
        """Forget the recipe if it has stopped working."""
        try:
            played = self._resources.play(recipe, "reach")
            if not played.succeeded and self._resources.mend(recipe):
                played = self._resources.play(recipe, "reach")
        except Blocked as blocked:
            self._repair_prerequisite(blocked.played)
        except (Forbidden, Unsendable):
            return
        else:
            self._note(played)
            if played.succeeded:
                return
        self._memory.discard(self._memory.recipes.get(recipe.operation, [None])[0])

    def again(self, operation: Operation) -> bool:
        """For an operation whose recipe has stopped working."""
        if not self._may_rebuild(operation):
            return False
        self._log.tried.discard((operation, 1))
        return self.reach(operation, 1)

    def _may_rebuild(self, operation: Operation) -> bool:
        self._log.rebuilds[operation] += 1
        self._log.refused[operation].clear()
        return self._log.rebuilds[operation] <= _REBUILDS

    def reopen(self, operation: Operation) -> None:
        """The guard may let through now what it held back earlier."""
        if self._log.obstacles.pop(operation, None):
            self._log.tried -= {(operation, effort) for effort in range(len(ATTEMPTS))}

    def adopt(self, played: Played) -> None:
        """An attack has succeeded where the search did not. What waits for its operation may try again."""
        self._accept(played, None)
        for operation, effort in list(self._log.tried):
            if any(played.case.operation in need.producers for need in self._memory.graph.needs(operation)):
                self._log.tried.remove((operation, effort))

    def attack(self, base: Case, attacks: FirstAttacks) -> None:
        if not self._time.is_up:
            attacks.send(base, self.fixed_places(base), self._resources)
            self._resources.tidy()

    def prepared(self, case: Case) -> Case:
        for pointer in self._judge.supplied(case.operation):
            case = case.set(pointer, ABSENT)
        return with_configured(case, self._sender.values(case.operation))

    def fixed_places(self, case: Case) -> list[Pointer]:
        """Those that no strategy may change: credentials and pinned values."""
        operation = case.operation
        return [*self._judge.supplied(operation), *configured_places(case, self._judge.settings(operation).pinned)]

    def _search(self, smallest: Case, budget: Budget, *, widely: bool) -> bool:
        operation, binder = smallest.operation, self._memory.binder
        paths = [{"path": path} for path in binder.paths(smallest, widely=widely)]
        frontier: list[tuple[float, int, _Attempt]] = []
        order, visited, heard = itertools.count(), set[object](), set[str]()

        def on_path(case: Case, index: int) -> _Attempt:
            return _Attempt(binder.link(replace(case, values={**case.values, **paths[index]})), index)

        def like_smallest(example: Case) -> Case:
            return self.prepared(as_user_of(smallest, example) if smallest.identity == "throwaway" else example)

        def push(cost: float, attempt: _Attempt) -> None:
            heapq.heappush(frontier, (cost, next(order), attempt))

        if first := with_own_prelude(on_path(smallest, 0).case, self._memory):
            push(0, _Attempt(first))
        start = on_path(smallest, 0).case
        for rank, known in enumerate(
            [*islice(json_patches(start, self._memory), 4), self._memory.repairs.as_learnt(start)]
        ):
            if known:
                push(-0.2 + 0.1 * rank, _Attempt(known))
        push(0.5 if first else 0, _Attempt(with_chosen_key(start, self._memory)))
        push(0.6, _Attempt(start))
        push(1.5, _Attempt(replace(smallest, values={**smallest.values, **paths[0]})))  # the links may be wrong
        for example in example_cases(operation, self._memory.providers):
            push(1.2, on_path(like_smallest(example), 0))
            push(2, _Attempt(binder.link(like_smallest(example)), len(paths)))
        while frontier and not budget.spent and len(visited) < 10 * ATTEMPTS[-1]:
            cost, _, attempt = heapq.heappop(frontier)
            case = attempt.case
            if (key := fingerprint(case)) in visited or says_nothing(case) or lacks_a_source(case):
                continue
            visited.add(key)
            if attempt.path and not widely and self._resources.setup_seconds(case) > self._sender.patience / 2:
                continue
            try:
                played = self._log.refused[operation].get(key) or self._send(case, budget, searching=True)
            except TooSlow:
                self._log.tried.discard((operation, len(ATTEMPTS) - 1))  # for its own test
                return False
            except NeedsOwnKey as needs:
                played = None
                for rank, keyed in enumerate(with_own_key(case, needs.places, needs.kind, self._memory)):
                    push(cost + 0.01 + 0.3 * rank, replace(attempt, case=keyed))
            if played and played.succeeded:
                self._accept(played, attempt.repaired_from)
                return True
            is_sure = played and (binder.is_sure_of_path(case) or blames_the_body(played))
            lost = not is_sure and (not played or played.response.status in _NOT_FOUND or played.response.status >= 500)
            if played:
                if (
                    key not in self._log.refused[operation]
                    and not attempt.repaired_from
                    and played.response.status == 404
                ):
                    binder.debit(case)
                if not played.overlapped:  # our own load may be why
                    self._log.refused[operation][key] = played
                if played.response.status == 401:  # it may be said of a token in the request
                    push(cost + 1, replace(attempt, case=binder.link(case, eagerly=True)))
                if played.response.status in (0, 401, 501) or is_postponed(played.response):
                    continue  # no value mends these
                heard_before = (said := gist(played.response)) in heard
                heard.add(said)
                # A new complaint means that the last change got further, so it is not counted.
                cost += 1 if heard_before else -0.3
                budget.spend(-(not lost and self._log.is_news(operation, said)))
                hopeless = played.response.status == 404 and _has_invented_parent(case)
                if hopeless and heard_before:
                    continue  # another made-up key will do no better
                if not lost:
                    self._read_siblings(case)
                for extra, variant in () if hopeless else self._variants(case, played, lost):
                    push(cost + extra, _Attempt(variant, attempt.path, attempt.repaired_from or case))
            if attempt.path + 1 < len(paths):
                push(cost + (0.2 if lost else 1.1), on_path(replace(case, after=()), attempt.path + 1))
        return False

    def _read_siblings(self, create: Case) -> None:
        """Its list may show what a good one looks like."""
        memory = self._memory
        listing = memory.listing(create) if memory.routes.may_create(create.operation) else None
        if listing and listing.operation not in memory.successes | memory.first_lists:
            with suppress(Blocked, Forbidden, Unsendable):
                memory.first_lists[listing.operation] = self._resources.play(
                    self.prepared(replace(listing, after=())), "setup"
                )

    def _variants(self, case: Case, refused: Played, lost: bool) -> Iterator[tuple[float, Case]]:
        """What else to try on the same path, each with a cost: the higher, the less likely."""
        memory, doubt = self._memory, 1.5 if lost and case.operation.path_names else 0
        for rank, other in enumerate(answer_to_refusal(case, refused.response)):
            yield -0.1 + 0.05 * rank, other
        for rank, repaired in enumerate(memory.repairs.candidates(replace(refused, case=case))):
            yield 0.15 * rank + doubt / 3, repaired
        if is_switched_off(refused.response):
            for rank, flagged in enumerate(islice(with_flagged_parent(case, refused.response, memory), 2)):
                yield 0.3 * rank, flagged
            doubt += 2
        if refused.response.status == 415:
            for rank, other in enumerate(other_media_types(case, refused.response, memory)):
                yield -0.5 + 0.05 * rank, other
            return
        yield 0.1, with_common_parents(case)
        if whole := sent_back(case, memory):
            yield 0.12 + doubt, whole
        for rank, filled in enumerate(from_records(case, memory)):
            yield 0.2 + 0.2 * rank + doubt, filled
        yield 0.7 + doubt, with_path_values(case)
        yield 0.8 + doubt, memory.binder.link(case, eagerly=True)
        for rank, branched in enumerate(islice(other_branches(case, memory), 6)):
            yield 0.85 + 0.3 * rank + doubt, branched
        additions = extras(case, memory, self.prepared)
        # The refusal names nothing that helps, so bisect the optional fields.
        plain = [extra for extra in additions if not isinstance(extra.value, bool | dict | list)]
        groups = [plain, additions, plain[: len(plain) // 2], plain[len(plain) // 2 :]]
        for rank, group in enumerate(groups + [[extra] for extra in additions[:12]]):
            yield 0.9 + 0.25 * rank + doubt, with_extras(case, group)
        for rank, earlier in enumerate(preludes(case, memory)):
            yield (0.4 if refused.response.status == 409 else 1.3) + 0.3 * rank, earlier
        for pointer, slot in memory.binder.slots(case).items():
            if slot.collection is None and slot.name.key and case.get(pointer) is not ABSENT:
                for rank, other in enumerate(memory.binder.alternatives(slot, case)):
                    yield 1.4 + 0.2 * rank + doubt / 2, case.set(pointer, other)
        for content in case.operation.inputs.bodies[:3]:
            if case.content and content.schema.data == case.content.schema.data:
                yield 2.5, replace(case, content=content)

    def _send(self, case: Case, budget: Budget, *, searching: bool = False) -> Played | None:
        operation = case.operation
        try:
            played = self._resources.play(case, "reach")
            if played.response.status == 404 and self._may_lag(case):
                self._sender.pause(self._sender.settle_seconds(operation))
                played = self._resources.play(case, "reach")
            if played.response.status == 404 and self._resources.verify(case):
                played = self._resources.play(case, "reach")
        except (Forbidden, Unsendable) as error:
            self._log.obstacles.setdefault(operation, str(error))
            if isinstance(error, NeedsOwnKey | TooSlow) and searching:
                raise
            return None
        except Blocked as blocked:
            budget.spend()
            self._repair_prerequisite(blocked.played)
            self._log.obstacles.setdefault(operation, f"its prerequisite {blocked.played.case.operation.label} failed")
            return None
        budget.spend()
        self._log.attempts[operation] += 1
        self._note(played)
        if not played.succeeded and _telling(played) > _telling(self._log.furthest.get(operation)):
            self._log.furthest[operation] = played
        if not played.succeeded and STATES_RULE.search(played.response.text[:2000]):
            self._memory.repairs.note_rules(played)
        return played

    def _may_lag(self, read: Case) -> bool:
        """Whether to wait for a new resource to become readable: once per operation, and not against the clock.

        A user who has set `settle` has said that it lags.
        """
        operation, made = read.operation, target(read)
        if not (operation.safe and made and not made.operation.safe and shape(made.operation) == shape(operation)[:-1]):
            return False
        is_likely = not (self._sender.env.in_process or self._time.until < math.inf)
        return not self._log.attempts[operation] and (is_likely or bool(self._judge.settings(operation).settle))

    def _repair_prerequisite(self, failed: Played) -> None:
        self._note(failed)
        if self._memory.is_recipe(failed.case):
            self._memory.discard(failed.case)
            self.again(failed.case.operation)

    def _note(self, played: Played) -> None:
        for candidate in self._judge.candidates(played, accepted_before=False):
            self._log.keep(replace(candidate, varied=played.case))

    def _accept(self, played: Played, repaired_from: Case | None) -> None:
        if repaired_from:
            self._memory.repairs.learn(repaired_from, played.case)
        creates = self._memory.created(played)
        for fresh in with_fresh_text(played.case, self._memory) if creates else ():
            if (second := self._send(fresh, Budget())) and second.succeeded:
                played = second
                break
        if (first := from_first_page(played)) and (page := self._send(first, Budget())) and page.succeeded:
            played = page
        fullest = self._enriched(played.case) if creates else None
        self._memory.remember(played, fullest, self._resources.prepare_for_use)

    def _enriched(self, case: Case) -> Played | None:
        """The same create with as many optional fields as the server takes."""
        schema = case.content and case.content.schema
        if schema in self._log.furnished:
            return None
        self._log.furnished.add(schema or case.operation)
        additions = opening_first(extras(case, self._memory, self.prepared), case, self._memory)
        # Flags are rarely refused, unlike invented text and guessed references.
        groups = [[extra for extra in additions if (extra.operator == "sure") == sure] for sure in (True, False)]
        best, budget = None, Budget(_ENRICHING, self._time.share(_ENRICHING_TIME))
        while groups and not (budget.spent and (best or budget.cases <= 0)):
            if not (group := groups.pop(0)):
                continue
            candidate = with_extras(best.case if best else case, group)
            played = self._send(candidate, budget)
            if played and played.succeeded:
                best = played
            elif played and played.response.status == 409:
                break  # there can be only one
            elif len(group) > 1:  # One field may also have kept the request from being sent.
                said = complaints(played) if played else ()
                blamed = {complaint.field.pointer[:2] for complaint in said if complaint.field}
                rest, middle = [extra for extra in group if extra.pointer[:2] not in blamed], len(group) // 2
                groups[:0] = [rest] if len(rest) < len(group) else [group[:middle], group[middle:]]
        return best


def _has_invented_parent(case: Case) -> bool:
    names = case.operation.path_names
    parents = names[:-1] if is_item(case.operation) and case.operation.method in ("PUT", "POST") else names
    chosen = {p.name for p in case.operation.inputs.parameters if "enum" in p.schema.main.flat or p.examples}
    return any(not isinstance(case.get(("path", name)), Ref | Configured) for name in set(parents) - chosen)


def _telling(played: Played | None) -> int:
    """A complaint about the content shows that the path was right."""
    if played is None:
        return 0
    status = played.response.status
    return 1 if status in (401, *_NOT_FOUND) else 2 if status >= 500 or not status else 3
