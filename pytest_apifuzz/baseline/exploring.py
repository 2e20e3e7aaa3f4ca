"""Finding the scenarios that show how one operation behaves."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import count, islice
from typing import TypeVar

from pytest_apifuzz.baseline import SMALLEST, variants
from pytest_apifuzz.baseline.captures import Captures, Chain
from pytest_apifuzz.baseline.model import USERS, RecordedScenario, Trait
from pytest_apifuzz.baseline.scripting import Unfit, scenario_of
from pytest_apifuzz.baseline.sparing import without_faults
from pytest_apifuzz.checks.common.pages import SMALL_PAGE, Pages, bare_request, is_paged
from pytest_apifuzz.checks.common.sample import Sample
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.resource import Resource, sequence_of
from pytest_apifuzz.engine.trial import Unavailable
from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, apply
from pytest_apifuzz.generate.waiting import asked_wait
from pytest_apifuzz.knowledge.addressing import subject
from pytest_apifuzz.knowledge.routes import only_asks
from pytest_apifuzz.knowledge.variations import preludes
from pytest_apifuzz.lexicon import lists, words
from pytest_apifuzz.model.case import ABSENT, Case, Change
from pytest_apifuzz.model.refs import Played, ancestry, fingerprint, substitute
from pytest_apifuzz.oracles.model import Fault
from pytest_apifuzz.scenario.model import Identity
from pytest_apifuzz.spec.model import Operation

_MOST_FIELDS, _MOST_VARIANTS, _MOST_PRELUDES, _PAGED_ITEMS = 24, 60, 3, 5
_MERGED = ("null", "empty", "limit", "telling", "left-out", "several-items")
"""Where a write accepts such a change to several fields, one request shows them all."""
_MERGED_REFUSALS = ("wrong-type", "null")
_SENDERS: dict[Identity, str] = {"user": "the user", **USERS}
_T = TypeVar("_T")


class Explorer:
    def __init__(self) -> None:
        self._captures = Captures()
        self._found: dict[Operation, list[RecordedScenario]] = {}

    def notice(self, played: Played) -> None:
        self._captures.notice(played)

    def explore(self, probe: Probe, is_harmless: Callable[[Played], bool]) -> None:
        exploration = _Exploration(probe, is_harmless)
        with suppress(DocumentDefect):
            exploration.run()
        for name, chain in self._captures.new_ones(probe.base, exploration.chains) if probe.reached else ():
            exploration.keep(name, chain)
        self._found[probe.operation], self._captures = [*exploration.scenarios.values()], Captures()

    def take(self, operation: Operation) -> list[RecordedScenario]:
        """Without their answers."""
        return self._found.pop(operation, [])


def _some(make: Callable[[], _T]) -> list[_T]:
    """Nothing, if the API has no way to do that."""
    with suppress(Unavailable):
        return [make()]
    return []


class _Exploration:
    def __init__(self, probe: Probe, is_harmless: Callable[[Played], bool]) -> None:
        self._probe, self._is_harmless, self._resource = probe, is_harmless, Resource.of(probe)
        self._writes = not only_asks(probe.operation)
        self._tried: dict[object, Played | None] = {}
        self.scenarios: dict[str, RecordedScenario] = {}
        self.chains: list[Chain] = []

    def run(self) -> None:
        plain = self._resource
        if not self._probe.reached:
            self._who_may(plain.request(), [])
            return
        # What an update wipes, and what a read leaves out, shows only on a resource that has every field.
        full = next(iter(_some(lambda: plain.another(full=True))), plain) if plain.role != "create" else plain
        base = full.request()
        if plain.role == "query":
            items = self._items(plain)
            creates = [item.create() for item in items]
            base = replace(bare := bare_request(plain, creates), after=(*bare.after, *creates))
            if not self._accepts(base):
                base, items = plain.request(), []
            self._searches(base, items)
        elif not self._accepts(base):
            full, base = plain, plain.request()
        self._send(SMALLEST, [base, *self._reads(full, base, widely=True)])
        fullest = full.request(full=True)
        self._send("every field", [fullest, *self._reads(full, fullest)], unless_like=base)
        self._who_may(base, self._reads(full, base)[:1] if plain.role != "create" else [])
        self._states(full, base)
        self._as_clients_do(full, base)
        self._variants(full, base)
        if plain.role == "query" and _some(lambda: is_paged(plain)) == [True]:
            self._pages(plain)

    def _items(self, resource: Resource) -> list[Resource]:
        """For a list: a few that differ in each field, so that any filter or order tells them apart."""
        with resource.trial() as trial:
            return list(map(resource.item().made_by, Sample(resource, trial, lambda name: True).creates))
        return _some(resource.item) + _some(resource.item)

    def _reads(self, resource: Resource, write: Case, *, widely: bool = False) -> list[Case]:
        """Those that show what the write did."""
        if not self._writes:
            return []
        about = resource.made_by(write) if resource.role == "create" else resource
        reads = _some(about.read) + (_some(about.view) if resource.role == "action" else [])
        if widely or not reads:
            reads += _some(about.listing) + _some(lambda: about.parent().read())
        return list({read.operation: replace(read, after=()) for read in reads}.values())

    def _who_may(self, base: Case, reads: Sequence[Case]) -> None:
        """Of an operation that never succeeded, only the refusals of access are known to be meant."""
        signed_in, reached = self._resource.users, self._probe.reached
        for user, name in _SENDERS.items() if signed_in else ():
            if (user != "other" or user in signed_in) and (user != "user" or not reached):
                played = self._play([base.sent_as(user), *(read.copy() for read in reads if user != "wrong")])
                if played and (reached or played.response.status in (401, 403)):
                    self.keep(f"sent by {name}", played.chain())

    def _states(self, resource: Resource, base: Case) -> None:
        role = resource.role
        if self._writes:
            again = resource.again(base)
            self._send("sent twice", [base, again, *self._reads(resource, again)[:1]])
        if role in ("read", "update"):
            self._send("the resource has only its required fields", [self._resource.request()], unless_like=base)
        if role in ("read", "update", "action"):
            for deletion in _some(resource.delete):
                self._send("the resource was deleted", [*base.after, deletion, replace(base, after=())], succeeds=False)
        for later in islice(preludes(base, self._probe.memory), _MOST_PRELUDES) if role != "query" else ():
            for about in _some(partial(resource.made_by, made)) if (made := subject(later)) else ():
                self._send(f"after {later.after[0].operation.label}", [later, *self._reads(about, later)[:1]])
        steps = [base, *self._reads(resource, base)]
        if swaps := variants.with_telling_numbers([*ancestry(base), base], self._resource.fields):
            self._send("the numbers differ from each other", [substitute(step, swaps) for step in steps], succeeds=True)

    def _as_clients_do(self, resource: Resource, base: Case) -> None:
        """Other media types, and requests that use what a read has just given: its ETag, or its whole body."""
        for content in base.operation.inputs.bodies[1:] if "body" in base.values else ():
            other = replace(base, content=content)
            self._send(f"the body is {content.media_type}", [other, *self._reads(resource, other)[:1]])
        for read in _some(resource.read) if resource.role in ("update", "delete") else [] if self._writes else [base]:
            shown = self._try(read := read.copy())
            if shown and shown.response.header("ETag") and (resource.role != "query" or base.operation.path_names):
                for name in "If-Match", "If-None-Match":
                    self._send(f'"{name}" is the ETag', [base.set(("header", name), resource.shown_by(read, "ETag"))])
            if shown and resource.role == "update" and isinstance(shown.response.json, dict):
                echo = base.set(("body",), resource.shown_by(read, ()))
                self._send("the body is what a read gave", [echo, *self._reads(resource, echo)[:1]])

    def _fields(self, base: Case) -> list[Field]:
        return self._resource.inputs(base, "path", "query", "header", "body")[:_MOST_FIELDS]

    def _searches(self, base: Case, items: Sequence[Resource]) -> None:
        """Each text of a list's request is given the name of one of the items."""
        for place in _some(items[0].name) if items else ():
            name = items[0].sent_by(items[0].create(), place)
            for field in self._fields(base):
                if field.pointer[0] in ("query", "body") and field.unique() and words(field.name) not in lists.PAGING:
                    self._send(f"{field.label} is the name of an item", [field.put(base, name)], succeeds=True)

    def _variants(self, resource: Resource, base: Case) -> None:
        fields, fullest = self._fields(base), resource.request(full=True)
        groups: defaultdict[object, list[Change]] = defaultdict(list)
        for change in variants.changes(fields, base, lambda change: self._accepts(apply(base, change))):
            is_in_fullest = change.operator == "unsent" and fullest.get(change.pointer) is not ABSENT
            played = None if is_in_fullest and resource.role == "create" else self._try(apply(base, change))
            if played and played.succeeded and self._writes and change.operator in _MERGED:
                groups[change.operator, change.kind].append(change)
            elif played and not played.succeeded and change.operator in _MERGED_REFUSALS:
                groups[change.operator, played.response.status].append(change)
            elif played:
                groups[change.description].append(change)
        for group in islice(groups.values(), _MOST_VARIANTS):
            apart = [one for one in group if not any(_is_inside(other, one) for other in group)]
            together = self._try(merged := reduce(apply, apart, base)) if apart[1:] else None
            if together and self._accepts(apply(base, apart[0])) == together.succeeded:
                # One refusal stands for several only if it names each field.
                apart = [one for one in apart if together.succeeded or _names(together, one)]
                ending = "has a wrong type" if group[0].operator == "wrong-type" else _ending(group[0])
                if apart[1:]:
                    which = "allows it" if together.succeeded else "is refused for it"
                    self._send_variant(f"each field that {which} {ending}", merged, resource)
                    group = [one for one in group if one not in apart]
            for change in group:
                self._send_variant(change.description, apply(base, change), resource)

    def _send_variant(self, name: str, case: Case, resource: Resource) -> None:
        played = self._try(case)
        is_shown = played and resource.role == "create" and len(played.shown) > 2
        if played and played.succeeded and not is_shown and (reads := self._reads(resource, case)[:1]):
            self._send(name, [case, *reads])
        elif played:
            self.keep(name, played.chain())

    def _pages(self, resource: Resource) -> None:
        """Small pages are compared with the whole list, which holds on a server with any other data."""
        with resource.trial() as trial:
            creates = [resource.item().create() for _ in range(_PAGED_ITEMS)]
            pages = Pages(resource, trial, creates)
            for way in pages.ways if pages.size else ():
                whole, start = (pages.first(pages.request, size, way) for size in (pages.long_size, SMALL_PAGE))
                trial.send(whole, start)
                steps = [whole, start, *filter(None, [pages.following(start, start, way, 1, SMALL_PAGE)])]
                trial.send(*steps)
                traits: dict[Case, Trait] = {step: "whole-list" if step is whole else "inner-page" for step in steps}
                sent = {one for step in (*creates, *steps) for one in trial[step].chain()}
                self.keep(f"two pages, by {way.kind}", sorted(sent, key=lambda one: one.number), traits)

    def _accepts(self, case: Case) -> bool:
        return bool((played := self._try(case)) and played.succeeded)

    def _try(self, case: Case) -> Played | None:
        if (key := fingerprint(case)) not in self._tried:
            self._tried[key] = None if asked_wait(case) > asked_wait(self._probe.base) else self._play([case])
        return self._tried[key]

    def _play(self, steps: Sequence[Case]) -> Played | None:
        if self._writes or steps[1:]:
            self._probe.tidy()
        played = None if self._probe.exhausted else self._probe.play(sequence_of(steps), watching=False)
        for one in played.chain() if played else ():
            if one.case.operation is self._probe.operation and one.case.identity == "user":
                self._probe.watch(one)
        return played

    def _send(
        self, name: str, steps: Sequence[Case], *, unless_like: Case | None = None, succeeds: bool | None = None
    ) -> None:
        if unless_like and _says_the_same(steps[0], unless_like):
            return
        played = self._play(steps) or (self._play(steps[:1]) if steps[1:] and name == SMALLEST else None)
        if played and succeeds in (None, played.succeeded):
            self.keep(name, played.chain())

    def keep(self, name: str, chain: Chain, traits: Mapping[Case, Trait] = {}) -> None:
        names = (f"{name} ({number})" if number > 1 else name for number in count(1))
        name, label = next(name for name in names if name not in self.scenarios), self._probe.operation.label
        with suppress(Unfit):
            scenario = scenario_of(name, chain, label, self._probe.memory, self._is_harmless, traits)
            faults = [list(self._faults(one)) for one in chain[len(scenario.setup) :]]
            spared = without_faults(scenario, faults)
            if spared and replace(spared, name="") not in (replace(one, name="") for one in self.scenarios.values()):
                self.scenarios[name] = spared
                self.chains.append(chain)

    def _faults(self, played: Played) -> Iterator[Fault]:
        probe = self._probe
        for candidate in probe.inquiry.candidates(played, accepted_before=False):
            if played.case.operation is probe.operation and played.case.identity == "user":
                probe.inquiry.pursue(candidate)
            yield candidate.fault


def _ending(change: Change) -> str:
    return change.kind or change.description.rpartition('" ')[2]


def _names(refusal: Played, change: Change) -> bool:
    name = next(key for key in reversed(change.pointer) if isinstance(key, str))
    messages = " ".join(f"{at} {leaf}" for at, leaf in refusal.shown.items() if "input" not in at and "body" not in at)
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", messages))


def _is_inside(one: Change, other: Change) -> bool:
    return one is not other and one.pointer[: len(other.pointer)] == other.pointer


def _says_the_same(one: Case, other: Case) -> bool:
    return fingerprint(one) == fingerprint(other)
