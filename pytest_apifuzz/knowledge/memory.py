"""All that a run has learnt: the recipes that worked, their first answers, and what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.plausible import ValueProvider
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.addressing import kind_of
from pytest_apifuzz.knowledge.binding import Binder, PathValues
from pytest_apifuzz.knowledge.crash_hints import CrashHints
from pytest_apifuzz.knowledge.dictionary import Dictionary
from pytest_apifuzz.knowledge.graph import Graph
from pytest_apifuzz.knowledge.leads import Leads
from pytest_apifuzz.knowledge.processors import ResponseProcessor
from pytest_apifuzz.knowledge.rejected_fields import RejectedFields
from pytest_apifuzz.knowledge.repairs import Repairs
from pytest_apifuzz.knowledge.routes import destroys, is_item, noun, only_asks, shape, shared_variables, subjects
from pytest_apifuzz.lexicon import Words, likeness
from pytest_apifuzz.model.case import Case, leaves
from pytest_apifuzz.model.refs import Played, Ref, ancestry, fingerprint, refs, sent_by, substitute, target
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.model import Operation


class Memory:
    def __init__(
        self,
        graph: Graph,
        providers: Sequence[ValueProvider],
        processors: Sequence[ResponseProcessor],
        leads: Leads | None = None,
    ) -> None:
        self.graph, self.routes, self.providers = graph, graph.routes, providers
        self._processors, self.leads = processors, leads or Leads()
        self._dictionary = Dictionary(graph.qualifiable)
        self.binder = Binder(self._dictionary, graph.routes, graph.qualifiable)
        self.repairs = Repairs(self.binder, providers)
        self.rejected_fields, self.crash_hints = RejectedFields(), CrashHints()
        self.recipes: dict[Operation, list[Case]] = {}
        """The smallest request that worked and, for a create, the fullest."""
        self.retired = 0
        """Grows whenever a case stops being a recipe."""
        self.successes: dict[Operation, Played] = {}
        self.first_lists: dict[Operation, Played] = {}
        """Lists that were read to see what a create wants. They are no recipes, since they show nothing of ours."""
        self._needed_by: dict[Case, list[Case]] = {}
        self.facts: dict[Hashable, Any] = {}
        """What strategies and checks have found out and need not ask again."""
        self.access: dict[Operation, dict[str, str]] = {}
        """What the second user and a stranger could do."""
        self._answer_201: set[Operation] = set()
        self._addresses: dict[tuple[Case, str], list[tuple[Case, PathValues]]] = {}
        self._without_address: list[tuple[Case, str]] = []

    def remember(
        self, smallest: Played, fullest: Played | None, finish: Callable[[Played], None] = lambda _: None
    ) -> None:
        """`finish` waits for a result that the server makes in the background."""
        successes = [smallest, fullest] if fullest else [smallest]
        self.retired += smallest.case.operation in self.recipes
        self.recipes[smallest.case.operation] = [played.case for played in successes]
        self.successes[smallest.case.operation] = smallest
        self.binder.credit(smallest.case)
        for needed in ancestry(smallest.case):
            if not self.is_recipe(needed) and self.has_own_life(needed):
                self._needed_by.setdefault(needed, []).append(smallest.case)
        for played in [] if destroys(smallest.case.operation) else successes:
            finish(played)
            offers = [offer for processor in self._processors for offer in processor(played)]
            created, operation = self.created(played), played.case.operation
            may_add = created or (operation.method == "POST" and self.routes.may_create(operation))
            self._dictionary.add(played, offers, created=created, may_add=may_add, furnished=played is fullest)
        while self._without_address:  # what is known now may give them one
            self._addresses.pop(self._without_address.pop(), None)

    def discard(self, broken: Case | None) -> None:
        """Forget a recipe that no longer works, and those that build on it."""
        for operation, cases in list(self.recipes.items()):
            lost = [case for case in cases if case is broken or broken in ancestry(case)]
            for case in lost:
                self._dictionary.forget(case)
                cases.remove(case)
                self.retired += 1
            if not cases:
                del self.recipes[operation]

    def is_recipe(self, case: Case) -> bool:
        return case in self.recipes.get(case.operation, ())

    def is_built_on(self, case: Case) -> bool:
        """Whether it is a recipe, or a thing that was made for one."""
        return self.is_recipe(case) or any(map(self.is_recipe, self._needed_by.get(case, ())))

    def is_like_recipe(self, case: Case) -> bool:
        return fingerprint(case) in map(fingerprint, self.recipes.get(case.operation, ()))

    def created(self, played: Played) -> bool:
        operation, status = played.case.operation, played.response.status
        if operation.method not in ("POST", "PUT") or only_asks(operation) or destroys(operation):
            return False
        if status == 201:
            self._answer_201.add(operation)
            return True
        if not (played.succeeded and self.routes.may_create(operation)) or operation in self._answer_201:
            return False  # where 201 means "made", 200 means "it was there already"
        named = played.case.values["path"] if is_item(operation) else played.case.values
        if any(isinstance(leaf, Unique) for _, leaf in leaves(named)):
            return True
        return operation.method == "POST" and not is_item(operation) and "201" not in operation.answers

    def has_own_life(self, made: Case | None) -> bool:
        """A PUT that merely relates two existing things makes nothing that has a life of its own."""
        creation = self.successes.get(made.operation) if made else None
        return bool(creation and (creation.response.status == 201 or self.created(creation)))

    def about(self, creator: Case, method: str) -> Case | None:
        """A request with this method for the very thing that `creator` makes, if the API has one."""
        for operation in self.routes.at(shape(creator.operation), method) if is_item(creator.operation) else ():
            if case := self._sample(operation):
                shared = shared_variables(operation, creator.operation)
                path = {mine: creator.get(("path", theirs)) for mine, theirs in shared}
                mine, theirs = shared[-1]
                path[mine] = replace(sent_by(creator, ("path", theirs)), ours=True, home=True)
                return replace(case.set(("path",), path), after=())
        return next(self._aimed(creator, method), None)

    def addresses(self, creator: Case, method: str) -> list[Case]:
        """The same on every path that leads there, as `/comments/{id}` does beside `/posts/{post}/comments/{id}`."""
        cases = filter(None, (self.about(creator, method), *self._aimed(creator, method)))
        return list({case.operation: case for case in cases}.values())

    def keyless_questions(self, kind: Words) -> list[Operation]:
        """Those about this kind of thing that only ask, and take no key in their path."""
        return self._questions.get(kind, [])

    @cached_property
    def _questions(self) -> dict[Words, list[Operation]]:
        by_kind: dict[Words, list[Operation]] = {}
        for operation in self.routes.operations:
            if not operation.path_names and only_asks(operation):
                by_kind.setdefault(kind_of(operation), []).append(operation)
        return by_kind

    def creates_that_need(self, maker: Operation) -> list[Operation]:
        return self._users.get(maker, [])

    @cached_property
    def _users(self) -> dict[Operation, list[Operation]]:
        by_maker: dict[Operation, list[Operation]] = {}
        for create in filter(self.routes.may_create, self.routes.operations):
            for maker in {maker for need in self.graph.needs(create) for maker in need.producers[:2]}:
                by_maker.setdefault(maker, []).append(create)
        return by_maker

    def lists_of(self, maker: Operation) -> list[Case]:
        """Reads of all things of the kind that this operation makes, whatever their parent."""
        kind = noun(shape(maker))
        reads = (op for op in self.routes.named_like(kind) if op.method == "GET" and not op.path_names)
        samples = (self._sample(read) for read in reads if noun(shape(read)) == kind)
        return [replace(case, after=()) for case in samples if case and not any(refs(case))]

    def _aimed(self, creator: Case, method: str) -> Iterator[Case]:
        for model in self.recipes.get(creator.operation, ())[:1]:
            if (model, method) not in self._addresses:
                self._addresses[model, method] = found = list(self._find_addresses(model, method))
                self._without_address += [] if found else [(model, method)]
            yield from (self._aim(*address, model, creator) for address in self._addresses[model, method])

    def deletion(self, creator: Case) -> Case | None:
        """A request that deletes what `creator` makes: by its path, else by a key in the query or the body."""
        if by_path := self.about(creator, "DELETE"):
            return by_path
        for operation in self.routes.deleters_of(creator.operation):
            if sample := self._sample(operation):
                case = self.binder.link(sample, eagerly=True)
                named = [ref for _, ref in refs(case)]
                if named and all(ref.ours and ref.case.operation is creator.operation for ref in named):
                    return substitute(replace(case, after=()), {ref.case: creator for ref in named})
        return None

    def listing(self, creator: Case) -> Case | None:
        """A read of the collection that `creator` adds to."""
        segments = shape(creator.operation)
        for operation in self.routes.at(segments[:-1] if is_item(creator.operation) else segments, "GET"):
            if case := self._sample(operation):
                shared = shared_variables(operation, creator.operation)
                path = {mine: creator.get(("path", theirs)) for mine, theirs in shared}
                return replace(case.set(("path",), path), after=(creator,))
        return None

    def _find_addresses(self, model: Case, method: str) -> Iterator[tuple[Case, PathValues]]:
        maker = model.operation
        below = (*shape(maker), "{}")

        def is_related(operation: Operation) -> bool:
            about = noun(shape(operation))
            return shape(operation) == below or any(likeness(about, kind) >= 0.75 for kind in subjects(maker))

        near = dict.fromkeys(chain(self.routes.beneath(below), *map(self.routes.named_like, subjects(maker))))
        items = [op for op in near if op.method == method and is_item(op) and is_related(op)]
        for operation in sorted(items, key=lambda op: (shape(op) != below, len(shape(op)))):
            if (case := self._sample(operation)) and (path := self.binder.address(case, model)):
                yield case, path

    def _sample(self, operation: Operation) -> Case | None:
        try:
            return (self.recipes.get(operation) or [plausible_case(operation, providers=self.providers)])[0]
        except DocumentDefect:
            return None

    def _aim(self, case: Case, path: PathValues, model: Case, creator: Case) -> Case:
        case = self.recipes.get(case.operation, [case])[0]
        proven = target(case)
        if proven and proven.operation is creator.operation:
            case = substitute(case, {proven: creator})
            path = path | {n: leaf for n, leaf in case.values["path"].items() if _is_from(leaf, creator)}
        inherited = dict(shared_variables(case.operation, creator.operation))
        aimed = {
            name: replace(leaf, case=creator)
            if _is_from(leaf, model) or _is_from(leaf, creator)
            else creator.get(("path", inherited[name]))
            for name, leaf in path.items()
        }
        return replace(case.set(("path",), aimed), after=())


def _is_from(leaf: object, case: Case) -> bool:
    return isinstance(leaf, Ref) and leaf.case is case
