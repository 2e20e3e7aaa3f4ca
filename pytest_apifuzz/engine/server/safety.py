"""The guard that keeps writes away from the user's data and from the run's own access.

A write is safe if the run owns every key in it. Words in the path only ever forbid more, or say that a write without
a key adds something new. `docs/safety.md` states the rules for users.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, unquote

from pytest_apifuzz.engine.server.one_time_codes import redeems_own_code
from pytest_apifuzz.engine.server.provenance import (
    KeyFinder,
    KeyPlace,
    declared,
    documented,
    is_bound,
    is_far_fetched,
    is_fresh,
    is_guess,
    is_nobodys,
    is_ours,
    kind_of_source,
)
from pytest_apifuzz.errors import Forbidden
from pytest_apifuzz.generate.fields import label_of
from pytest_apifuzz.knowledge.routes import Shape, is_item, noun, only_asks, positions, shape, shared_variables
from pytest_apifuzz.knowledge.scope import (
    Scope,
    is_account,
    is_account_kind,
    is_tenant_kind,
    judges,
    limits_traffic,
    only_reads,
    says_delete,
    says_everything,
    searches,
    takes_over_session,
)
from pytest_apifuzz.knowledge.tokens import tokens_in
from pytest_apifuzz.lexicon import Words, likeness, plain_words, vocabulary, words
from pytest_apifuzz.lexicon.fields import ALL_FLAGS, REMOVING, THE_OTHERS
from pytest_apifuzz.lexicon.paths import ACCOUNTS, EVERYTHING, SAYS_DESTROY, SAYS_HALT
from pytest_apifuzz.model.case import Case, Pointer, leaves, spell
from pytest_apifuzz.model.refs import Played, Ref, Selector, refs
from pytest_apifuzz.scenario.model import Configured, Made, Unique
from pytest_apifuzz.spec.model import Operation

_NOT_OURS = "it would change something that the run did not create"


class NeedsOwnKey(Forbidden):
    """The request could be sent with a key of the run's own in one of these places."""

    def __init__(self, reason: str, places: Sequence[Pointer], kind: Words) -> None:
        super().__init__(reason)
        self.places, self.kind = places, kind


@dataclass(frozen=True)
class Evidence:
    """What the guard asks of the rest of the run."""

    recipes: Mapping[Operation, Sequence[Case]]
    is_absent: Callable[[Shape, str], bool]
    """Whether a read of this path, which has this shape, finds nothing."""
    is_older: Callable[[Shape, str, str], bool]
    """Whether this collection listed a record with this key and value before the run's first write."""
    is_listed: Callable[[str], bool]
    """Whether any collection listed this key then."""
    is_another: Callable[[Shape, str, Played, Selector], bool]
    """Whether this path names another record than the one which that create made and whose key it seemed to give."""
    is_due: Callable[[Operation], bool]
    """Whether the operation's own test is running."""
    learned: Collection[str] = ()
    """Names and values from the app's code or data. They are as likely to be in use as listed ones."""
    is_credential: Callable[[str], bool] = lambda text: False


@dataclass(frozen=True)
class _Harm:
    what: str
    to_access: bool = False
    """It may cost the run its access, so not even `disposable` permits it."""
    places: Sequence[Pointer] = ()
    kind: Words = ()


class SafetyGuard:
    def __init__(
        self, scope: Scope, evidence: Evidence, *, disposable: bool, shared: bool, pinned: Mapping[str, Any]
    ) -> None:
        self._scope, self._evidence, self._pinned = scope, evidence, pinned
        # Other workers' resources are not ours to destroy, whatever the user allows.
        self._disposable = disposable and not shared
        self.advice = "pass --apifuzz-disposable if all data on the server may be changed"
        if shared:
            self.advice = "it is sent only with --apifuzz-disposable and without xdist"
        self._free: set[str] = set()
        self._finders: dict[tuple[Operation, bool], KeyFinder] = {}
        self._upsert_keys: dict[Operation, list[Pointer]] = {}

    def note_upsert(self, create: Operation, names: list[Pointer]) -> None:
        """This create reuses the record that has the values in these places."""
        self._upsert_keys[create] = names

    def for_any_server(self) -> SafetyGuard:
        """A guard for requests that are sent again later, when nothing is disposable and no key is known to be free."""
        evidence = replace(self._evidence, is_absent=lambda template, path: False)
        guard = SafetyGuard(self._scope, evidence, disposable=False, shared=False, pinned=self._pinned)
        guard._upsert_keys = self._upsert_keys
        return guard

    def vouch(self, case: Case, path: str, needs: Mapping[Case, Played] | None = None) -> bool:
        """Raises `Forbidden`. Returns whether the request is a write that names nothing of the run's own."""
        operation, segments = case.operation, path.strip("/").split("/")
        if only_reads(operation):
            if found := list(self._to_learned(case, keyed_by_path=False)):
                self._permit(case, found, [])
            return False
        if takes_over_session(operation):
            raise Forbidden("it could end the run's own session")
        if limits_traffic(operation):
            raise Forbidden("it could set a limit on requests, which would hold for all clients and for the run")
        tokens = [str(needs[ref.case].select(ref.selector)) for ref in tokens_in(case)] if needs else []
        if any(map(self._evidence.is_credential, tokens)):
            raise Forbidden("the token that the server gave for it is the one that the run itself uses")
        foreign = [name for name in operation.path_names if not self._owns(case, name, segments)]
        if needs and not self._disposable:
            foreign = [
                name
                for name in operation.path_names
                if name in foreign or self._is_mistaken(case, name, segments, needs)
            ]
        if says_delete(operation) and self._deletes_pinned(case, segments, foreign):
            raise Forbidden("it would delete the resource of a pinned value")
        keyed_by_path = bool(operation.path_names) and operation.path_names[-1] not in foreign
        finder = self._finder(operation, keyed_by_path)
        keys = [] if searches(operation) else list(finder.keys(case))
        keyless = not keyed_by_path and not any(place.own for _, _, place in keys)
        harms = [self._to_path(case, name) for name in foreign]
        if says_delete(operation) and operation.path_names[-1:] == tuple(foreign[-1:]) != () and _names_access(path):
            harms.append(_Harm("its key says that it holds accounts or their rights", to_access=True))
        harms += [self._to_key(case, pointer, leaf, place, keyed_by_path) for pointer, leaf, place in keys]
        harms += [] if keyed_by_path else [self._to_the_rest(case, finder, foreign, keyless)]
        harms += [self._to_namesake(case, path), *self._to_learned(case, keyed_by_path=keyed_by_path)]
        if found := [harm for harm in harms if harm]:
            self._permit(case, found, foreign)
        return keyless

    def _permit(self, case: Case, harms: list[_Harm], foreign: list[str]) -> None:
        """Raises `Forbidden` unless `disposable` covers these harms. The advice is given only where it would help."""
        operation = case.operation
        gravest = next((harm for harm in harms if harm.to_access), harms[0])
        reason = gravest.what if gravest.to_access else f"{gravest.what}; {self.advice}"
        if tenant := next((name for name in foreign if self._scope.is_tenant(_collection(operation, name))), None):
            # It may be the one that holds the run's own user, so beneath it only a default run's rules hold.
            kind = " ".join(_collection(operation, tenant)[-1:]) or tenant
            harms = [harm for harm in harms if harm.places != [("path", tenant)]]
            is_parent = positions(operation)[tenant] < len(shape(operation)) - 1
            is_given = isinstance(case.get(("path", tenant)), Configured)
            if harms or not is_parent:
                reason = f"it could change one of the existing {kind}, which may hold the run's own account"
                gravest = replace(harms[0] if harms else gravest, to_access=True)
            elif not is_given and self._can_make(noun(_collection(operation, tenant))):
                raise Forbidden(f"it is sent only beneath one of the {kind} that the run created")
        if gravest.to_access or not self._disposable:
            places = [place for place in gravest.places if place[0] != "path"]
            raise NeedsOwnKey(reason, places, gravest.kind) if places else Forbidden(reason)
        is_beneath_ours = len(foreign) < len(operation.path_names)
        if harms and says_delete(operation) and not is_beneath_ours and not self._evidence.is_due(operation):
            raise Forbidden("it deletes older data, which waits for its own test")

    def _owns(self, case: Case, name: str, segments: Sequence[str]) -> bool:
        """Whether what the path names up to this variable is the run's own, or nobody's."""
        operation, leaf, at = case.operation, case.get(("path", name)), positions(case.operation)[name]
        if is_bound(operation, name):
            return False
        if len(segments) != len(shape(operation)):  # a value with a slash in it
            return is_ours(leaf)
        if isinstance(leaf, Ref) and leaf.ours:
            # A create may answer with an old record, and a number that is ours in one place is a stranger's in another.
            is_older = self._evidence.is_older(tuple(segments[:at]), name, unquote(segments[at]))
            return not is_older and (leaf.selector.source == "request" or _is_where_it_was_made(case, name, leaf))
        if isinstance(leaf, Made):
            # A factory called `id` fills the keys of all collections, and makes a record in only one.
            is_clear = words(leaf.name.rpartition(".")[2]) != words(name) or self._scope.is_key_of_one_kind(name)
            return is_clear and not self._evidence.is_older(tuple(segments[:at]), name, unquote(segments[at]))
        if self._is_learned(operation, leaf):
            return False
        if is_fresh(leaf) or is_nobodys(operation, leaf):
            return True
        if is_far_fetched(operation, leaf):
            return self._evidence.is_absent(shape(operation)[: at + 1], "/" + "/".join(segments[: at + 1]))
        # An enum beneath a resource of ours picks a part of it, or an action on it.
        earlier = operation.path_names[: operation.path_names.index(name)]
        return _is_choice(operation, name) and bool(earlier) and self._owns(case, earlier[-1], segments)

    def _is_mistaken(self, case: Case, name: str, segments: Sequence[str], needs: Mapping[Case, Played]) -> bool:
        """A number in a create's answer may be that of a job, say, and name a stranger's record here."""
        key, end = case.get(("path", name)), positions(case.operation)[name] + 1
        if not (isinstance(key, Ref) and len(segments) == len(shape(case.operation)) and segments[end - 1].isdecimal()):
            return False
        path = "/" + "/".join(segments[:end])
        return self._evidence.is_another(shape(case.operation)[:end], path, needs[key.case], key.selector)

    def _to_path(self, case: Case, name: str) -> _Harm | None:
        """For a key in the path that is not the run's own."""
        operation, at = case.operation, positions(case.operation)[name]
        names, template = operation.path_names, shape(operation)
        is_last_segment = at == len(template) - 1
        if template[at + 1 : at + 2] == ("{}",) and not _is_choice(operation, names[names.index(name) + 1]):
            return None  # of a key in several parts, as in /repos/{owner}/{repo}, the last part decides
        # The user's own values and an enum's members may be parents of what the run does, but not its victims.
        if not is_last_segment and (isinstance(case.get(("path", name)), Configured) or _is_choice(operation, name)):
            return None
        beneath_ours = any(is_ours(case.get(("path", earlier))) for earlier in names[: names.index(name)])
        is_whole_tenant = is_last_segment and self._scope.gives_access(template[:at])
        if not beneath_ours and (is_account(template[:at], name) or is_whole_tenant) and not searches(operation):
            return _Harm("it could change an account that the run depends on", to_access=True)
        return _Harm(_NOT_OURS, places=[("path", name)])

    def _to_key(self, case: Case, pointer: Pointer, leaf: Any, place: KeyPlace, keyed_by_path: bool) -> _Harm | None:
        operation, is_learned = case.operation, self._is_learned(case.operation, leaf)
        if is_ours(leaf) or (is_nobodys(operation, leaf) and not is_learned):
            return None
        is_action = not keyed_by_path and not self._scope.adds(operation)
        if not place.own:
            # To refer to what the run cannot make, such as a country, is the only way to go on.
            kinds = [place.kind, kind_of_source(leaf)] if isinstance(leaf, Ref) else [place.kind]
            is_at_risk = any(self._can_make(kind) or (is_action and self._scope.is_kind(kind)) for kind in kinds)
            if not isinstance(leaf, Ref):
                acts = not (self._scope.adds(operation) or is_item(operation) or judges(operation))
                is_at_risk = (
                    is_at_risk or place.nested or (acts and keyed_by_path) or self._takes_ours(operation, pointer)
                )
            may_exist = isinstance(leaf, Ref) or is_guess(operation, leaf) or self._evidence.is_listed(str(leaf))
            if not (is_at_risk and (may_exist or is_learned)):
                return None
        if is_account_kind(place.kind) and not keyed_by_path and (place.own or is_action):
            return _Harm("it could change an account that the run depends on", True, [pointer], place.kind)
        what = f"its {label_of(pointer)} could name something that the run did not create"
        return _Harm(what, False, [pointer], place.kind)

    def _to_the_rest(self, case: Case, finder: KeyFinder, foreign: list[str], keyless: bool) -> _Harm | None:
        """For a write whose path ends in no key of the run's own: what it may hit beyond the keys that it has."""
        operation, scope = case.operation, self._scope
        if searches(operation) or is_item(operation) or redeems_own_code(case):
            return None
        if keyless and case.identity == "throwaway" and scope.is_own_account(operation):
            return None
        if keyless and scope.is_about_caller(operation):
            what = "its path suggests that it could change the run's own access"
            if scope.is_own_account(operation):
                what = "it acts on the run's own account or session; the apifuzz_new_user fixture can give it another"
            return _Harm(what, True, finder.own_places(), noun(shape(operation)))
        kind = scope.collection(operation)
        replaces = operation.method == "PUT" and bool(kind) and not _names_one(case, finder)
        is_wide = says_everything(operation) or replaces or any(_selects_all(*leaf) for leaf in leaves(case.values))
        if says_delete(operation) and (keyless or is_wide):
            is_bulk = is_wide or (operation.method == "DELETE" and kind == noun(shape(operation))[-1:])
            what = "it deletes in bulk" if is_bulk else "it may delete something, and has no key of the run's own"
        elif (kind and keyless and not judges(operation)) or (is_wide and not scope.adds(operation)):
            what = "it could change a whole collection"
        elif keyless and not only_asks(operation) and any(_replaces_others(*leaf) for leaf in leaves(case.values)):
            what = "one of its flags could remove what is there"
        elif foreign and keyless and not (scope.adds(operation) or only_asks(operation)):
            return _Harm(_NOT_OURS, places=finder.own_places(), kind=kind)  # it acts on the parent
        else:
            return None
        if is_account_kind(kind) or (is_tenant_kind(kind) and says_delete(operation)):
            return _Harm(f"{what}, and the run's own account may be among it", True, finder.own_places(), kind)
        return _Harm(what, False, finder.own_places(), kind)

    def _is_learned(self, operation: Operation, value: Any) -> bool:
        return (
            type(value) in (str, int)
            and str(value) in self._evidence.learned
            and str(value) not in documented(operation)
        )

    def _to_learned(self, case: Case, *, keyed_by_path: bool) -> Iterator[_Harm]:
        """No document says what a name or a value from the app's code does, even in a read."""
        operation, given = case.operation, list(leaves(case.values)) if self._evidence.learned else []
        # A batch may do anything, even what `exclude` forbids.
        holds_a_request = any(leaf in ("POST", "PUT", "PATCH", "DELETE") for _, leaf in given)
        for pointer, leaf in given:
            texts = [part for part in (pointer[-1], leaf) if type(part) is str and self._is_learned(operation, part)]
            learned = [text for text in texts if text is leaf or spell(pointer) not in declared(operation)]
            said = {word for text in learned for word in plain_words(text)}
            is_wide = not (EVERYTHING.isdisjoint(said) or only_reads(operation))
            destroys = any(map(SAYS_DESTROY.match, said))
            if not (keyed_by_path or only_reads(operation)) and any(map(SAYS_HALT.match, said)):
                yield _Harm(f"its {label_of(pointer)} could stop the server", to_access=True)
            if (is_wide and destroys) or ((is_wide or destroys) and not keyed_by_path):
                yield _Harm(f"its {label_of(pointer)} could remove what is there")
            # Nearly any app has "/" in its code, and it is also the first value that we make up for a path.
            is_address = leaf in learned and leaf != "/" and (leaf.startswith("/") or holds_a_request)
            is_method = pointer[-1] in learned and words(str(pointer[-1])) == ("method",)
            if (is_address and not only_reads(operation)) or is_method:
                yield _Harm(f"its {label_of(pointer)} could turn it into another operation", to_access=True)
            if leaf in learned and not (only_reads(operation) or leaf.isdecimal()) and self._evidence.is_listed(leaf):
                yield _Harm(f"its {label_of(pointer)} names something that the run did not create")

    def _to_namesake(self, case: Case, path: str) -> _Harm | None:
        operation, body = case.operation, case.get(("body",))
        taken = [pointer for pointer in self._upsert_keys.get(operation, ()) if _is_ordinary_text(case.get(pointer))]
        if isinstance(body, dict) and self._scope.adds(operation) and not self._disposable:
            keys = (name for name in body if words(name) in self._scope.keys_at(shape(operation)))
            taken += [("body", name) for name in keys if not self._is_free(operation, path, body[name])]
        return _Harm("it could take over a record that has the same name", places=taken) if taken else None

    def _is_free(self, create: Operation, path: str, key: Any) -> bool:
        """A key that the document gives may be in use. One that was free once stays the run's own."""
        if type(key) is not str or not (key in documented(create) or key in self._evidence.learned):
            return True
        address = f"{path.rstrip('/')}/{quote(key, safe='')}"
        if address not in self._free and self._evidence.is_absent((*shape(create), "{}"), address):
            self._free.add(address)
        return address in self._free

    def _can_make(self, kind: Words) -> bool:
        makers = (operation for operation in self._evidence.recipes if self._scope.adds(operation))
        return any(likeness(noun(shape(maker)), kind) >= 0.9 for maker in makers)

    def _takes_ours(self, operation: Operation, pointer: Pointer) -> bool:
        """Whether a key of the run's own has worked in this place, whatever the place is called."""
        recipes = self._evidence.recipes.get(operation, ())
        return any(ref.ours and spell(at) == spell(pointer) for recipe in recipes for at, ref in refs(recipe))

    def _finder(self, operation: Operation, keyed_by_path: bool) -> KeyFinder:
        if (operation, keyed_by_path) not in self._finders:
            self._finders[operation, keyed_by_path] = KeyFinder(operation, self._scope, keyed_by_path=keyed_by_path)
        return self._finders[operation, keyed_by_path]

    def _deletes_pinned(self, case: Case, segments: Sequence[str], foreign: Collection[str]) -> bool:
        operation, template = case.operation, shape(case.operation)
        if is_item(operation):
            return operation.path_names[-1] in foreign and unquote(segments[-1]) in map(str, self._pinned.values())
        own = [leaf for _, leaf, place in self._finder(operation, False).keys(case) if place.own]
        if any(isinstance(leaf, Configured) and leaf.name in self._pinned for leaf in own):
            return True
        kinds = [noun(template), *([] if operation.path_names else [noun(template[:-1])])]
        abouts = [words(name.rpartition(".")[2])[:-1] for name in self._pinned]
        return not (own and all(map(is_ours, own))) and any(likeness(k, a) >= 0.9 for k in kinds for a in abouts)


def _names_access(path: str) -> bool:
    """Where tables are resources, one of them may be called `app_users`."""
    said = words(unquote(path.rpartition("/")[2]))
    return len(said) > 1 and said[-1] in ACCOUNTS | vocabulary("access policy")


def _collection(operation: Operation, name: str) -> Shape:
    return shape(operation)[: positions(operation)[name]]


def _is_where_it_was_made(case: Case, name: str, key: Ref) -> bool:
    """In /{kind}/{id}, the id that a post got is somebody's tag."""
    pairs = [pair for pair in shared_variables(case.operation, key.case.operation) if pair[0] != name]
    around = [(case.get(("path", mine)), key.case.get(("path", theirs))) for mine, theirs in pairs]
    return all(here == there or is_ours(here) or is_far_fetched(case.operation, here) for here, there in around)


def _is_choice(operation: Operation, name: str) -> bool:
    return any(
        p.location == "path" and p.name == name and "enum" in p.schema.main.flat for p in operation.inputs.parameters
    )


def _names_one(case: Case, finder: KeyFinder) -> bool:
    """A PUT of a list to a collection replaces all of it, whatever ids the list has."""
    return any(place.own and 0 not in pointer for pointer, _, place in finder.keys(case))


def _selects_all(pointer: Pointer, leaf: Any) -> bool:
    return len(pointer) == 2 and leaf not in (False, None, "false") and words(str(pointer[1])) in ALL_FLAGS


def _replaces_others(pointer: Pointer, leaf: Any) -> bool:
    said = words(str(pointer[-1])) if len(pointer) == 2 and leaf in (True, "true") else ()
    return bool(said) and said[0] in REMOVING and (len(said) == 1 or said[-1] in THE_OTHERS)


def _is_ordinary_text(leaf: Any) -> bool:
    if isinstance(leaf, Unique):
        return not is_fresh(leaf)
    return isinstance(leaf, str) and leaf.isascii() and leaf.isprintable() and 0 < len(leaf.strip()) < 200
