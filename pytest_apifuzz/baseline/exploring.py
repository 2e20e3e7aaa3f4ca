"""Finding the scenarios that show how one operation behaves."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import islice

from pytest_apifuzz.baseline import SMALLEST, variants
from pytest_apifuzz.baseline.captures import Captures, differences_in, is_repeatable
from pytest_apifuzz.baseline.collecting import Collector, some
from pytest_apifuzz.baseline.model import USERS, RecordedScenario
from pytest_apifuzz.baseline.runs import name_at
from pytest_apifuzz.baseline.searching import ListExploration
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.resource import Resource
from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.fields import Field, apply, label_of
from pytest_apifuzz.guided.markers import marked
from pytest_apifuzz.knowledge.addressing import subject
from pytest_apifuzz.knowledge.routes import only_asks, shape
from pytest_apifuzz.knowledge.variations import preludes, referring_to, repeated
from pytest_apifuzz.model.case import ABSENT, Case, Change
from pytest_apifuzz.model.refs import Played, ancestry, refs, substitute, unique_places
from pytest_apifuzz.scenario.model import Identity
from pytest_apifuzz.spec.model import Operation

_MOST_FIELDS, _MOST_VARIANTS, _MOST_PRELUDES, _MOST_DEPENDANTS = 24, 60, 3, 3
_MOST_BRANCHES = 80
_MERGED = ("null", "empty", "limit", "telling", "left-out", "several-items")
"""Where a write accepts such a change to several fields, one request shows them all."""
_MERGED_REFUSALS = ("wrong-type", "null")
_SENDERS: dict[Identity, str] = {"user": "the user", **USERS}


class Explorer:
    def __init__(self) -> None:
        self._captures = Captures()
        self._found: dict[Operation, list[RecordedScenario]] = {}

    def notice(self, played: Played) -> None:
        self._captures.notice(played)

    def explore(self, probe: Probe, is_harmless: Callable[[Played], bool]) -> None:
        collector = Collector(probe, is_harmless)
        with suppress(DocumentDefect):
            _Exploration(probe, collector).run()
        for name, chain in self._captures.new_ones(probe.base, collector.chains) if probe.reached else ():
            collector.keep(name, chain)
        self._found[probe.operation], self._captures = [*collector.scenarios.values()], Captures()

    def take(self, operation: Operation) -> list[RecordedScenario]:
        """Without their answers."""
        return self._found.pop(operation, [])


class _Exploration:
    def __init__(self, probe: Probe, collector: Collector) -> None:
        self._probe, self._collector, self._resource = probe, collector, Resource.of(probe)
        self._writes = not only_asks(probe.operation)

    def run(self) -> None:
        plain = self._resource
        if not self._probe.reached:
            self._who_may(plain.request(), [])
            self._without_its_resource(plain.request())
            return
        # What an update wipes, and what a read leaves out, shows only on a resource that has every field.
        full = next(iter(some(lambda: plain.another(full=True))), plain) if plain.role != "create" else plain
        base = full.request()
        listing = ListExploration(plain, self._collector, self._items_nearby) if plain.role == "query" else None
        if listing:
            base = listing.base
        elif not self._collector.accepts(base):
            full, base = plain, plain.request()
        self._collector.send(SMALLEST, [base, *self._reads(full, base, widely=True)])
        fullest = full.request(full=True)
        self._collector.send("every field", [fullest, *self._reads(full, fullest)], unless_like=base)
        self._who_may(base, self._reads(full, base)[:1] if plain.role != "create" else [])
        self._states(full, base)
        self._as_clients_do(full, base)
        self._with_dependants(full, base)
        self._beside_a_namesake(base)
        self._on_items_nearby(plain, base)
        self._variants(full, base)
        if listing:
            listing.run(_MOST_FIELDS)
        self._branches()

    def _branches(self) -> None:
        """What the guided search has found: a case for each branch, and for both sides of each limit."""
        probe, leads, resource = self._probe, self._probe.memory.leads, self._resource
        found = (*leads.limits[probe.operation], *leads.branches[probe.operation], *leads.steps[probe.operation])
        for case in islice(dict.fromkeys(found), _MOST_BRANCHES):
            played = None if any(step.watched for step in (case, *ancestry(case))) else self._collector.play([case])
            if played and is_repeatable(played):
                name, made = "a branch: " + differences_in(case, probe.memory.recipes), subject(case)
                about = some(partial(resource.made_by, made)) if made else []
                about = [resource] if resource.role == "create" else about
                if reads := [read for one in about if played.succeeded for read in self._reads(one, case)[:1]]:
                    self._collector.send(name, [case, *reads])
                else:
                    self._collector.keep(name, played.chain())

    def _reads(self, resource: Resource, write: Case, *, widely: bool = False) -> list[Case]:
        """Those that show what the write did."""
        if not self._writes:
            return []
        about = resource.made_by(write) if resource.role == "create" else resource
        reads = some(about.read) + (some(about.view) if resource.role == "action" else [])
        if widely or not reads:
            reads += some(about.listing) + some(lambda: about.parent().read())
        return list({read.operation: replace(read, after=()) for read in reads}.values())

    def _who_may(self, base: Case, reads: Sequence[Case]) -> None:
        """Of an operation that never succeeded, only the refusals of access are known to be meant."""
        signed_in, reached = self._resource.users, self._probe.reached
        for user, name in _SENDERS.items() if signed_in else ():
            if (user != "other" or user in signed_in) and (user != "user" or not reached):
                played = self._collector.play([base.sent_as(user), *(read.copy() for read in reads if user != "wrong")])
                if played and (reached or played.response.status in (401, 403)):
                    self._collector.keep(f"sent by {name}", played.chain())

    def _without_its_resource(self, base: Case) -> None:
        """Even an operation that never succeeded is meant to refuse a key that names nothing."""
        for field in self._resource.inputs(base, "path")[-1:]:
            for change in variants.no_such_key(field):
                if (played := self._collector.tried(apply(base, change))) and played.response.status in (404, 410):
                    self._collector.keep(change.description, played.chain())

    def _items_nearby(self, listing: Resource) -> list[Resource]:
        """For a view such as `/reports/latest/count`: two of what the nearest create above its path makes."""
        probe, mine, request = self._probe, shape(self._probe.operation), listing.request()
        above = (one for size in range(len(mine) - 1, 0, -1) for one in probe.memory.routes.at(mine[:size], "POST"))
        makers = (one for one in above if probe.memory.routes.may_create(one) and not one.path_names)
        recipes = [probe.memory.recipes[one][-1] for one in islice(filter(probe.reach, makers), 1)]
        return [Resource(probe, recipe.copy(), request, request, "query") for recipe in recipes * 2]

    def _on_items_nearby(self, resource: Resource, base: Case) -> None:
        """An action such as `/locks/acquire` may succeed for any name, and do something only for one that exists."""
        is_loose = resource.role == "action" and not any(refs(base))
        items = self._items_nearby(resource) if is_loose else []
        for place in some(items[0].name) if items else ():
            name = items[0].sent_by(items[0].create(), place)
            for at in (at for at in unique_places(base) if name_at(at) == name_at(place)):
                action = replace(base.set(at, name), after=tuple(item.create() for item in items))
                reads = [read for item in items for read in some(item.read)]
                self._collector.send(f"{label_of(at)} names something that exists", [action, *reads])

    def _states(self, resource: Resource, base: Case) -> None:
        role = resource.role
        if self._writes:
            again = resource.again(base)
            self._collector.send("sent twice", [base, again, *self._reads(resource, again)[:1]])
        if role in ("read", "update"):
            self._collector.send(
                "the resource has only its required fields", [self._resource.request()], unless_like=base
            )
        if role in ("read", "update", "action"):
            for deletion in some(resource.delete):
                self._collector.send(
                    "the resource was deleted", [*base.after, deletion, replace(base, after=())], succeeds=False
                )
        for later in islice(preludes(base, self._probe.memory), _MOST_PRELUDES) if role != "query" else ():
            for about in some(partial(resource.made_by, made)) if (made := subject(later)) else ():
                self._collector.send(f"after {later.after[0].operation.label}", [later, *self._reads(about, later)[:1]])
        steps = [base, *self._reads(resource, base)]
        if swaps := variants.with_telling_numbers([*ancestry(base), base], self._resource.fields, self._collector.keys):
            self._collector.send(
                "the numbers differ from each other", [substitute(step, swaps) for step in steps], succeeds=True
            )

    def _with_dependants(self, resource: Resource, base: Case) -> None:
        """A read may count what refers to its resource. A delete may take that with it, or be refused."""
        memory = self._probe.memory
        for made in some(resource.create) if resource.role in ("read", "delete") else ():
            own = shape(made.operation), shape(base.operation)
            makers = [one for one in memory.creates_that_need(made.operation) if shape(one) not in own]
            for maker in islice(filter(self._probe.reach, makers), _MOST_DEPENDANTS):
                if dependant := referring_to(made, memory.recipes[maker][-1]):
                    reads = some(partial(resource.read, dependant)) if self._writes else []
                    steps = [replace(base, after=(*base.after, dependant)), *reads]
                    self._collector.send(f"after {maker.label}", steps)

    def _beside_a_namesake(self, base: Case) -> None:
        """Where two things may have one name, a read by that name must choose, also after one was deleted."""
        made = None if self._writes else subject(base)
        if not (made and unique_places(made) and (played := self._collector.play([base]))):
            return
        names = [played.needs[made].sent.get(at) for at in unique_places(made)]
        twin = marked(repeated(made), self._probe.fixed_places(made))
        is_by_name = any(played.sent.get(at) in names for at, _ in refs(base))
        if is_by_name and made.operation.method == "POST" and self._collector.accepts(twin):
            both = replace(base, after=(*base.after, twin))
            self._collector.send("two have the same name", [both])
            for which, create in ("newer", twin), ("older", made):
                if deletion := self._probe.memory.deletion(create):
                    later = replace(both, after=(*both.after, deletion))
                    self._collector.send(f"the {which} of two with the same name was deleted", [later])

    def _as_clients_do(self, resource: Resource, base: Case) -> None:
        """Other media types, and requests that use what a read has just given: its ETag, or its whole body."""
        for content in base.operation.inputs.bodies[1:] if "body" in base.values else ():
            other = replace(base, content=content)
            self._collector.send(f"the body is {content.media_type}", [other, *self._reads(resource, other)[:1]])
        for read in some(resource.read) if resource.role in ("update", "delete") else [] if self._writes else [base]:
            shown = self._collector.tried(read := read.copy())
            if shown and shown.response.header("ETag") and (resource.role != "query" or base.operation.path_names):
                for name in "If-Match", "If-None-Match":
                    self._collector.send(
                        f'"{name}" is the ETag', [base.set(("header", name), resource.shown_by(read, "ETag"))]
                    )
            if shown and resource.role == "update" and isinstance(shown.response.json, dict):
                echo = base.set(("body",), resource.shown_by(read, ()))
                self._collector.send("the body is what a read gave", [echo, *self._reads(resource, echo)[:1]])

    def _fields(self, base: Case) -> list[Field]:
        return self._resource.inputs(base, "path", "query", "header", "body")[:_MOST_FIELDS]

    def _variants(self, resource: Resource, base: Case) -> None:
        fields, fullest, keys = self._fields(base), resource.request(full=True), self._collector.keys
        groups: defaultdict[object, list[Change]] = defaultdict(list)
        for change in variants.changes(fields, base, keys, lambda change: self._collector.accepts(apply(base, change))):
            is_in_fullest = change.operator == "unsent" and fullest.get(change.pointer) is not ABSENT
            played = None if is_in_fullest and resource.role == "create" else self._collector.tried(apply(base, change))
            if played and played.succeeded and self._writes and change.operator in _MERGED:
                groups[change.operator, change.kind].append(change)
            elif played and not played.succeeded and change.operator in _MERGED_REFUSALS:
                groups[change.operator, played.response.status].append(change)
            elif played:
                groups[change.description].append(change)
        for group in islice(groups.values(), _MOST_VARIANTS):
            apart = [one for one in group if not any(_is_inside(other, one) for other in group)]
            together = self._collector.tried(merged := reduce(apply, apart, base)) if apart[1:] else None
            if together and self._collector.accepts(apply(base, apart[0])) == together.succeeded:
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
        played = self._collector.tried(case)
        is_shown = played and resource.role == "create" and len(played.shown) > 2
        if played and played.succeeded and not is_shown and (reads := self._reads(resource, case)[:1]):
            self._collector.send(name, [case, *reads])
        elif played:
            self._collector.keep(name, played.chain())


def _ending(change: Change) -> str:
    return change.kind or change.description.rpartition('" ')[2]


def _names(refusal: Played, change: Change) -> bool:
    name = next(key for key in reversed(change.pointer) if isinstance(key, str))
    messages = " ".join(f"{at} {leaf}" for at, leaf in refusal.shown.items() if "input" not in at and "body" not in at)
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", messages))


def _is_inside(one: Change, other: Change) -> bool:
    return one is not other and one.pointer[: len(other.pointer)] == other.pointer
