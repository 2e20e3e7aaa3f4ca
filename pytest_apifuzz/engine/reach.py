"""Getting a first success from an operation, after the operations that produce what it needs."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz.engine.budget import Budget, TimeLimit
from pytest_apifuzz.engine.findings.judge import Judge
from pytest_apifuzz.engine.first_attacks import FirstAttacks
from pytest_apifuzz.engine.frontier import Frontier
from pytest_apifuzz.engine.reach_log import ReachLog
from pytest_apifuzz.engine.server.one_time_codes import with_random_code
from pytest_apifuzz.engine.server.resources import Resources
from pytest_apifuzz.engine.server.safety import NeedsOwnKey
from pytest_apifuzz.engine.server.sender import Blocked, Sender, TooSlow
from pytest_apifuzz.engine.throwaway import Throwaways, as_user_of
from pytest_apifuzz.errors import DocumentDefect, Forbidden, Unsendable
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.bodies import with_known_fields
from pytest_apifuzz.knowledge.configured import configured_places, with_configured
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.refusals import complaints, gist
from pytest_apifuzz.knowledge.routes import shape
from pytest_apifuzz.knowledge.variations import extras, from_first_page, with_extras, with_fresh_text
from pytest_apifuzz.lexicon.sentences import STATES_RULE
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.model.refs import Played, fingerprint, target
from pytest_apifuzz.scenario.model import Configured
from pytest_apifuzz.spec.model import Operation

ATTEMPTS = (8, 16, 30)
"""Requests for an operation in each round of the reach pass."""
_ENRICHING, _ENRICHING_TIME = 6, 0.02
_REBUILDS = 3
_MANY = 4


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
            smallest = self.prepared(with_random_code(with_known_fields(smallest, routes)))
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
            if self._sender.is_own_account(operation) and (model := self._throwaway(operation)):
                smallest = as_user_of(model, smallest)
            found = self._search(smallest, self._budget(operation, effort), widely=effort > 0)
            if not found and effort + 1 < len(ATTEMPTS) and routes.hidden_by(operation) >= _MANY:
                found = self._insist(smallest)
        finally:
            if outermost:
                self._waiting.clear()
        self._resources.tidy()
        return found

    def _throwaway(self, operation: Operation) -> Case | None:
        def send(case: Case) -> Played | None:
            with suppress(Blocked, Forbidden, Unsendable):
                return self._resources.play(case, "setup")
            return None

        users = Throwaways(self._memory, send, self.reach, self._sender.key_headers)
        return users.model_for(operation, is_given=bool(self._sender.runner.credentials["throwaway"]))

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
        supplied, routes = self._judge.supplied(case.operation), self._memory.routes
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
            is_awaited = required and case.operation not in routes.makers_of(producers[0])
            if is_awaited and not at_hand and producers[0] in self._waiting:
                return False
            reached = (self.reach(producer, effort if required else 0) for producer in producers)
            if any(reached):
                # On a second try the first guess was not enough, and an empty list gives none. So reach the others.
                list(reached if effort or (required and self._has_no_key(need.slot.pointer, case)) else ())
            elif is_awaited and self._waiting.intersection(producers):
                return False
        for earlier in routes.makers_of(case.operation) + (routes.actions_near(case.operation) if effort else []):
            self.reach(earlier)
        return True

    def _has_no_key(self, pointer: Pointer, case: Case) -> bool:
        slot = self._memory.binder.slots(case).get(pointer) if pointer[0] == "path" else None
        return bool(slot and not self._memory.binder.alternatives(slot, case))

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

    def best(self, operation: Operation) -> Case | None:
        """Its recipe, else the request that got furthest."""
        if recipes := self._memory.recipes.get(operation):
            return recipes[0]
        furthest = self._log.furthest.get(operation)
        return furthest.case if furthest and furthest.response.status != 401 else None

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
        operation, frontier = smallest.operation, Frontier(smallest, self._memory, self.prepared, widely=widely)
        refused = self._log.refused[operation]
        while not budget.spent and (attempt := frontier.pop()):
            case, key = attempt.case, fingerprint(attempt.case)
            if attempt.path and not widely and self._resources.setup_seconds(case) > self._sender.patience / 2:
                continue
            try:
                played = refused.get(key) or self._send(case, budget, searching=True)
            except TooSlow:
                self._log.tried.discard((operation, len(ATTEMPTS) - 1))  # for its own test
                return False
            except NeedsOwnKey as needs:
                frontier.note_unsent(attempt, needs)
                continue
            if played is None:
                frontier.note_unsent(attempt)
                continue
            if played.succeeded:
                self._accept(played, attempt.repaired_from)
                return True
            is_sent_now = key not in refused
            if is_sent_now and not attempt.repaired_from and played.response.status == 404:
                self._memory.binder.debit(case)
            if not played.overlapped:  # our own load may be why
                refused[key] = played
            if not frontier.is_lost(played):
                budget.spend(-self._log.is_news(operation, gist(played.response)))  # progress is not counted
                self._read_siblings(case)
            elif not widely and is_sent_now and self._memory.routes.hidden_by(operation) < _MANY:
                budget.spend(not self._log.is_news(operation, gist(played.response)))  # and a lack of it counts twice
            self._log.note_refusal(played, frontier.note_refused(attempt, played))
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
        if not (played.succeeded or searching):
            self._log.furthest.setdefault(operation, played)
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
        additions = extras(case, self._memory, self.prepared)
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
