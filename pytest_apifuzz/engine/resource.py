"""What a check works with: the resource that the operation under test is about, and ways to act on it."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from pytest_apifuzz.engine.own_keys import on_own_resources
from pytest_apifuzz.engine.probe import Probe
from pytest_apifuzz.engine.server.provenance import is_fresh
from pytest_apifuzz.engine.trial import Trial, Unavailable
from pytest_apifuzz.generate.fields import Field, apply, fields_of
from pytest_apifuzz.knowledge.addressing import key_place, kind_of, name_place, subject, whole_subject
from pytest_apifuzz.knowledge.routes import deletes, destroys, only_asks, positions, shape, shared_variables
from pytest_apifuzz.knowledge.variations import repeated, same_as
from pytest_apifuzz.lexicon.sentences import SAYS_IGNORED
from pytest_apifuzz.model.case import ADDRESS, Case, Change, Pointer
from pytest_apifuzz.model.refs import (
    Played,
    Ref,
    Selector,
    ancestry,
    prerequisites,
    refs,
    sent_by,
    substitute,
    unique_places,
)
from pytest_apifuzz.scenario.fill import below_base
from pytest_apifuzz.scenario.model import Identity, Unique
from pytest_apifuzz.settings import Access
from pytest_apifuzz.spec.model import Operation, base_path

Role = Literal["create", "read", "update", "delete", "query", "action"]
_T = TypeVar("_T")


class Resource:
    """Each call gives a new step, which is sent only as part of a plan or by `send`. Any may raise `Unavailable`."""

    def __init__(self, probe: Probe, made: Case | None, request: Case, fullest: Case, role: Role) -> None:
        self._probe, self._test, self._memory, self._made = probe, probe.test, probe.memory, made
        self._request, self._fullest = request, fullest
        self.operation, self.role = request.operation, role
        runner = probe.runner
        self.users = {identity for identity in ("user", "other") if runner.credentials[identity]}
        """Those who have credentials."""
        self._base_url = runner.transport.base
        self.url = None if runner.transport.in_process else runner.transport.base
        self.operations, self.note = probe.memory.routes.operations, probe.note

    @classmethod
    def of(cls, probe: Probe) -> Resource:
        base, fullest = (on_own_resources(case, probe) for case in (probe.base, probe.test.fullest))
        operation, memory = probe.operation, probe.memory
        made, asks = whole_subject(base), only_asks(operation)
        role: Role = "query" if asks else "action"
        if memory.has_own_life(made):
            role = "delete" if deletes(operation) else "read" if asks else "action" if destroys(operation) else "update"
        elif memory.routes.may_create(operation):
            made, role = made or base.copy(), "action" if made else "create"
        return cls(probe, made or subject(base), base, fullest, role)

    # Steps

    def request(self, *, full: bool = False) -> Case:
        """A request of the operation under test that succeeded: the smallest, or the one with the most fields."""
        return (self._fullest if full else self._request).copy()

    def create(self) -> Case:
        """The step that makes this resource. It is always the same one, and is sent before any that needs it."""
        return _given(self._made)

    def duplicate(self) -> Case:
        """A second create with the unique values of the first."""
        return repeated(self.create())

    def again(self, step: Case) -> Case:
        """The same request after that one, with the same unique values."""
        return repeated(step)

    def read(self, of: Case | None = None) -> Case:
        """A read of this resource or, with `of`, of what that write stores."""
        write = of or self.create()
        self._probe.reach(_given(self._probe.reads.reader(write)).operation)
        return replace(_given(self._probe.reads.reader(write)), after=())

    def update(self, **values: Any) -> Case:
        """An update that succeeds, with these values in its body too."""
        update = self._update()
        for name, value in values.items():
            update = apply(update, Change(("body", name), value, "", "", breaks_schema=False))
        return update

    def _update(self) -> Case:
        made, key = self.create(), ("path", *self.operation.path_names[-1:])
        if self.role == "update":
            return self.request()
        if self.role == "create" and self.operation.method == "PUT" and isinstance(made.get(key), Unique):
            return made.set(key, replace(sent_by(made, key), ours=True, home=True))
        updates = (self._memory.about(made, method) for method in ("PATCH", "PUT"))
        self._probe.reach((update := _given(next(filter(None, updates), None))).operation)
        return self._probe.prepared(_given(self._memory.about(made, update.operation.method)))

    def delete(self) -> Case:
        return self.request() if self.role == "delete" else _given(self._memory.deletion(self.create()))

    def listing(self) -> Case:
        """A read of a long first page of the list that holds this resource."""
        return _given(self._probe.reads.long_list(self.create()))

    def pages(self, of: Case | None = None) -> list[Case]:
        """Reads of that list of which one would show this resource or, with `of`, what that create makes."""
        return _given(self._pages(of or self.create()) or None)

    @cached_property
    def _pages(self) -> Callable[[Case], list[Case]]:
        return self._probe.reads.showing(self.create().copy() if self.role == "create" else self.create())

    def view(self) -> Case:
        """A read of the very path of the operation under test."""
        return self._read_at(len(shape(self.operation)))

    def refusals(self) -> list[tuple[Pointer, Case]]:
        """The writes that this test saw refused, each with its changed place. Each kind comes once before any twice."""
        ranked = [pair for kind in self._test.refused.values() for pair in enumerate(kind.items())]
        return [refusal for _, refusal in sorted(ranked, key=lambda pair: pair[0])]

    def refused_creates(self) -> list[Case]:
        """Those of the `refusals` that have new names."""
        cases = (case for _, case in self.refusals())
        return [c.copy() for c in cases if (names := unique_places(c)) and all(is_fresh(c.get(at)) for at in names)]

    def follow(self, link: Ref, url: str) -> Case:
        """A GET of a link that an answer gives. `url` is an example of it, which must lie on the target."""
        base = self._base_url
        path = below_base(url, base).partition("?")[0]
        reads = [op for op in self.operations if op.method == "GET" and op.route_pattern.fullmatch(path)]
        is_ours = re.match(rf"({re.escape(base)}|{re.escape(base_path(base))}(?!//))/", url)
        # Behind a proxy, a server's links to the list itself may name its public host.
        if not ((is_ours or self.operation in reads) and re.fullmatch("[!-~]+", url)):
            raise Unavailable
        # A link that the document does not know counts as the read that it should be.
        reads = reads or [self.operation if self.operation.method == "GET" else self.read().operation]
        operation = min(reads, key=lambda read: len(read.path_names))
        headers = {location: self._request.values.get(location, {}) for location in ("header", "cookie")}
        return Case(operation, headers).set(ADDRESS, link)

    # Values that are known only when an earlier step has been sent

    def shown_by(self, step: Case, at: Pointer | str, regex: str | None = None) -> Ref:
        """What its answer has there, or in the header of that name. `regex` narrows a header to its first group."""
        return Ref(step, Selector("header", (at,), regex=regex) if isinstance(at, str) else Selector("response", at))

    def sent_by(self, step: Case, at: Pointer) -> Any:
        """What it has there: for a unique value, the very one that is sent."""
        return same_as(step, at) if isinstance(step.get(at), Unique) else step.get(at)

    # Other resources

    def another(self, *, full: bool = False, parent: Resource | None = None) -> Resource:
        """A new one of this kind: with as many fields as the create takes, or beneath another parent."""
        made, recipes = self.create(), self._memory.recipes.get(self.create().operation, [])
        richest = self._fullest if self.role == "create" else recipes[-1] if made in recipes else made
        swaps = {self.parent().create(): parent.create()} if parent else {}
        swaps[made] = substitute(richest if full else made, dict(swaps)).copy()
        request, fullest = (substitute(case, swaps) for case in (self._request, self._fullest))
        return type(self)(self._probe, swaps[made], request, fullest, self.role)

    def made_by(self, create: Case) -> Resource:
        """The one that this variant of its create makes."""
        request, fullest = (substitute(case, {self.create(): create}) for case in (self._request, self._fullest))
        return type(self)(self._probe, create, request, fullest, self.role)

    def item(self) -> Resource:
        """A new one of the kind that the list under test shows, beneath the same parents."""
        kind, parents = kind_of(self.operation), {case.operation: case for case in ancestry(self._request)}
        makers = [case.operation for case in self._request.after]
        named = (op for op in self._memory.routes.named_like(kind) if kind and kind_of(op) == kind)
        makers += [op for op in named if op not in parents]
        maker = next((op for op in makers if self._memory.routes.may_create(op) and self._probe.reach(op)), None)
        create = _given(self._memory.recipes.get(_given(maker)))[-1]
        create = substitute(create, {old: parents.get(old.operation, old) for old in ancestry(create)}).copy()
        return Resource(self._probe, create, self._request, self._fullest, "query")

    def named_in(self, step: Case) -> dict[Pointer, Resource]:
        """The run's own resources that the step names, by place."""
        named = ((at, ref.case) for at, ref in refs(step) if ref.ours and self._memory.has_own_life(ref.case))
        return {at: Resource(self._probe, made, self._request, self._fullest, "action") for at, made in named}

    def afresh(self, step: Case, *, user: Identity = "user") -> Case:
        """The step on new resources. The second user gets even their parents anew, as its own."""
        direct = {ref.case for _, ref in refs(step) if ref.ours} | {*step.after}
        nearest = direct.difference(*(ancestry(case) for case in direct))
        swaps: dict[Case, Case] = {}
        for case in ancestry(step):
            is_new = case in nearest or user != "user"
            swaps[case] = substitute(case, swaps).sent_as(user) if is_new else substitute(case, swaps)
        return substitute(step, swaps).sent_as(user)

    def parent(self) -> Resource:
        """The one in the path, if this resource was made beneath it and the document does not call it ignored."""
        made, mine, path = self.create(), shape(self.operation), self._request.values.get("path", {})
        homes = [leaf.case for leaf in path.values() if isinstance(leaf, Ref) and leaf.home and leaf.case is not made]
        if not homes or homes[-1].operation.safe or shape(made.operation) not in (mine, mine[:-1]):
            raise Unavailable
        naming = {name for name, leaf in path.items() if isinstance(leaf, Ref) and leaf.case is homes[-1]}
        if any(p.name in naming and SAYS_IGNORED.search(p.description) for p in self.operation.inputs.parameters):
            raise Unavailable
        return Resource(self._probe, homes[-1], self._request, self._fullest, "action")

    def outermost(self) -> Resource:
        """The first of the run's own that the request names, as the post is in `/posts/1/comments/2`."""
        owned = [ref.case for at, ref in refs(self._request) if at[0] == "path" and ref.ours and ref.home]
        made = _given(next(iter(owned), None) if self.operation.path_names else whole_subject(self._request))
        return _Outermost(self._probe, made, self._request, self._fullest, "action")

    def in_path_of(self, step: Case, instead_of: Resource) -> Case:
        """The step with this resource's key in its path, where it had the other's. Nothing else changes."""
        places = [(at, ref) for at, ref in refs(step) if at[0] == "path" and ref.case is instead_of.create()]
        if not unique_places(self.create()) and all(ref.selector.source == "request" for _, ref in places):
            raise Unavailable  # both have the same key
        for pointer, ref in places:
            step = step.set(pointer, replace(ref, case=self.create()))
        return step

    # What is known

    def fields(self, step: Case) -> list[Field]:
        """The fields of its body that a check may change: no key, credential or pinned value."""
        return [field for field in self.inputs(step, "body") if not isinstance(step.get(field.pointer), Ref)]

    def inputs(self, step: Case, *locations: str) -> list[Field]:
        """Its fields in these locations, such as "query", whether it has them or not. No credential or pinned value."""
        fixed = self._probe.fixed_places(step)
        return [field for field in fields_of(step) if field.pointer[0] in locations and field.pointer not in fixed]

    def rule(self, operation: Operation | None = None) -> Access | None:
        """The user's access rule for an operation, by default for the one under test."""
        return self._probe.settings.access_to((operation or self.operation).label)

    def note_access(self, user: Identity, outcome: str) -> None:
        """For the report's table of who could do what."""
        self._memory.access.setdefault(self.operation, {})[user] = outcome

    def name(self, of: Case | None = None) -> Pointer:
        """Where the create has a unique value, by which a list shows the resource."""
        return _given(name_place(of or self.create()))

    def key(self, sent: dict[Case, Played]) -> tuple[str, Any]:
        """The name and the value of this resource's key, given what `send` returned."""
        naming = [ref for _, ref in refs(self._request) if ref.case is self.create()]
        selector = _given([ref for ref in naming if ref.home] or naming or None)[-1].selector
        return "".join(map(str, selector.pointer[-1:])), sent[self.create()].select(selector)

    def is_found_by_name(self, create: Case) -> bool:
        """Whether a read needs only the unique values that the create sent, and nothing from its answer."""
        read = self._probe.reads.reader(create)
        keys = [ref.selector for _, ref in refs(read) if ref.case is create] if read else []
        return bool(keys) and all(key.source == "request" and key.pointer in unique_places(create) for key in keys)

    def answers_any_key(self, read: Case) -> bool:
        """Some reads give a default for what was never made. Those prove nothing about existence."""

        def ask() -> bool:
            key = next((field for field in fields_of(read) if field.pointer == key_place(read)), None)
            fresh = key and key.unique()
            played = key and fresh and self._probe.prepare(replace(read.set(key.pointer, fresh), after=()))
            return not key or bool(played and played.succeeded)

        return self.remembered(("answers any key", read.operation), ask)

    def success(self, operation: Operation) -> Played:
        """The first request of any operation that succeeded. Its `.case` can be copied and sent again."""
        return _given(self._memory.successes[operation] if self._probe.reach(operation) else None)

    def has_finding(self, oracle: str, operation: Operation | None = None) -> bool:
        return self._probe.inquiry.has_finding(operation or self.operation, oracle)

    def remembered(self, question: Hashable, answer: Callable[[], _T]) -> _T:
        """`answer` is called once in a run for each question."""
        facts = self._memory.facts
        return facts[question] if question in facts else facts.setdefault(question, answer())  # type: ignore[no-any-return]

    # Controls

    @property
    def exhausted(self) -> bool:
        """A check that sends many controls should stop when this is true."""
        return self._probe.exhausted

    def send(self, *steps: Case, counts: bool = True) -> dict[Case, Played]:
        """Send steps now, on unchanged resources. Gives the answer to each, and to what they needed."""
        if self._test.time.is_up:
            raise Unavailable
        self._probe.tidy()
        played = _given((self._probe.play if counts else self._probe.prepare)(sequence_of(steps)))
        self._probe.watch_sequence(played)
        return {step.case: step for step in played.chain()} | {steps[-1]: replace(played, case=steps[-1])}

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        """For steps that depend on the answers so far. `Unavailable` ends only the trial. Yield plans after it."""
        self._probe.tidy()
        with self._probe.together() as play, suppress(Unavailable):
            yield (trial := Trial(self._probe, play))
        for played in trial.watched:
            self._probe.watch(played, "it follows an earlier answer")

    def _read_at(self, segments: int) -> Case:
        (read,) = _given(self._memory.routes.at(shape(self.operation)[:segments], "GET") or None)
        path = {mine: self._request.get(("path", theirs)) for mine, theirs in shared_variables(read, self.operation)}
        return replace(self.success(read).case.set(("path",), path), after=())


class _Outermost(Resource):
    def read(self, of: Case | None = None) -> Case:
        """On the request's own path, if it can: other routes to the resource may have other rules."""
        named = [at[1] for at, ref in refs(self._request) if at[0] == "path" and ref.case is self.create()]
        try:
            return self._read_at(1 + _given(max((positions(self.operation)[str(n)] for n in named), default=None)))
        except Unavailable:
            if self.create().operation.safe:
                raise
            return super().read(of)


def sequence_of(steps: Sequence[Case]) -> Case:
    """The last step, after the others. What they need goes first, so that no set-up comes between them."""
    *earlier, last = steps
    needed = (needed for step in earlier for needed in prerequisites(step))
    setting = [case for case in needed if {case, *ancestry(case)}.isdisjoint(steps)]
    return replace(last, after=tuple(dict.fromkeys((*setting, *earlier, *last.after))))


def _given(value: _T | None) -> _T:
    if value is None:
        raise Unavailable
    return value
