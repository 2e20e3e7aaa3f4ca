"""What a write would act on if it named nothing that the run owns, as far as the document tells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.knowledge.routes import (
    Routes,
    Shape,
    alters,
    destroys,
    is_item,
    noun,
    only_asks,
    per_operation,
    positions,
    says_create,
    shape,
)
from pytest_apifuzz.lexicon import Words, plain_words, words
from pytest_apifuzz.lexicon.paths import (
    ACCESS,
    ACCESS_BENEATH,
    ACCESS_IF_ALTERED,
    ACCOUNTS,
    BATCH,
    CALLER,
    CALLER_UNLESS_KEYED,
    DELETE_VERBS,
    DETACHING,
    ENDING,
    ENTERING,
    EVERYTHING,
    HOLDERS_OF_ACCESS,
    INVALIDATING,
    LIMITING_TRAFFIC,
    LOGGING_OUT,
    OWN_SECRETS,
    PRODUCING,
    TENANTS,
    UNCOUNTED,
    VALIDATING,
    WIPING,
)
from pytest_apifuzz.spec.model import Operation


class Scope:
    def __init__(self, operations: Sequence[Operation]) -> None:
        """All of the document's operations: an excluded one still tells what a path is."""
        self._routes = Routes(operations)
        self._keyed: dict[Shape, set[Words]] = defaultdict(set)
        """The paths that a record's key follows, each with the names of that key."""
        self._tenants: set[Shape] = set()
        self._giving_access: set[Shape] = set()
        for operation in operations:
            segments = shape(operation)
            for name, at in positions(operation).items():
                self._keyed[segments[:at]].add(words(name))
                if HOLDERS_OF_ACCESS.intersection(words("".join(segments[at + 1 : at + 2]))[:1]):
                    self._tenants.add(segments[:at])
                if ACCESS_BENEATH.intersection(words("".join(segments[at + 1 : at + 2]))[-1:]):
                    self._giving_access.add(segments[:at])
        self._kinds: set[str] | None = None
        self.adds = per_operation(self._adds)
        self.collection = per_operation(self._collection)
        self.is_about_caller = per_operation(self._is_about_caller)

    def is_kind(self, kind: Words) -> bool:
        """Whether the API holds many things of this kind."""
        if self._kinds is None:
            many = [shape(op) for op in self._routes.operations if self.is_list(op) or self._adds_to_many(op)]
            keyed = [segments for segments, names in self._keyed.items() if not names <= {("version",), ("locale",)}]
            self._kinds = {word for segments in (*many, *keyed) for word in noun(segments)[-1:]}
        return bool(kind) and kind[-1] in self._kinds

    def key_names(self, kind: Words) -> set[Words]:
        """What paths call the key of such a thing: `sku`, given `/products/{sku}`."""
        return {name for segments, names in self._keyed.items() if noun(segments)[-1:] == kind[-1:] for name in names}

    def is_list(self, operation: Operation) -> bool:
        segments = shape(operation)
        if operation.method != "GET" or is_item(operation):
            return False
        if not only_reads(operation):
            return False
        return segments in self._keyed or _is_plural(segments[-1]) or _answers_with_array(operation)

    def is_written(self, listing: Operation) -> bool:
        return shape(listing) in self._keyed or bool(self._routes.at(shape(listing), "POST", "PUT", "PATCH", "DELETE"))

    def is_tenant(self, collection: Shape) -> bool:
        """Whether each of its members has accounts of its own, so that one of them may hold the run's."""
        return collection in self._tenants

    def gives_access(self, collection: Shape) -> bool:
        """Whether each of its members has members or keys, so that the run's access may end with one of them."""
        return collection in self._giving_access or is_tenant_kind(noun(collection))

    def keys_at(self, collection: Shape) -> set[Words]:
        """What the paths directly beneath it call their key."""
        return self._keyed.get(collection, set())

    def _adds_to_many(self, operation: Operation) -> bool:
        last = shape(operation)[-1]
        return self.adds(operation) and (_is_plural(last) or says_create(operation))

    def _adds(self, operation: Operation) -> bool:
        """Whether it makes a new thing beside the old ones. A 201 is no proof: some frameworks give it to any POST."""
        segments = shape(operation)
        said = set(plain_words(segments[-1]))
        if operation.method != "POST" or is_item(operation):
            return False
        has_verb = only_asks(operation) or alters(operation)
        if segments in self._keyed:
            return _is_plural(segments[-1]) or not has_verb
        if has_verb or (self._is_action(segments) and WIPING.intersection(words(segments[-1]))):
            return False
        if said & (EVERYTHING | UNCOUNTED | INVALIDATING):
            return False
        if says_create(operation) or (_is_plural(segments[-1]) and len(said) == 1):
            return True
        joins_a_list = "201" in operation.answers and any(map(_answers_with_array, self._routes.at(segments, "GET")))
        if not (self._routes.may_create(operation) and (_has_body(operation) or joins_a_list)):
            return False
        if self._is_action(segments):
            return said <= BATCH
        # POST /maintenance sets what GET /maintenance shows.
        sets_one = "201" not in operation.answers and not all(map(self.is_list, self._routes.at(segments, "GET")))
        return _is_plural(segments[-1]) or not (sets_one or self._names_caller(segments))

    def _collection(self, operation: Operation) -> Words:
        """The kind of thing that it may change all of, unless it is given a key. Empty if it is about no such kind."""
        segments, rest = shape(operation), _after_keys(operation)
        if self.adds(operation) or not rest:
            return ()
        is_one_thing = _is_one_thing(segments[-1]) and self.is_kind(noun(segments))
        if operation.method == "POST" and _has_body(operation) and is_one_thing and not self._is_action(segments):
            return ()  # POST /user makes one
        if _produces(operation, PRODUCING):
            return ()
        # /notifications may as well be one page of settings. Only its read can tell.
        reads = self._routes.at(segments, "GET")
        is_open = bool(reads) and not (_answers_with_array(reads[0]) or self._routes.at(segments, "POST"))
        if is_open and segments not in self._keyed and operation.method in ("PUT", "PATCH"):
            rest = rest[:-1]
        named = [(word,) for segment in reversed(rest) for word in reversed(words(segment)) if self.is_kind((word,))]
        if not named and operation.method != "POST" and not reads and _is_plural(segments[-1]):
            return noun(segments)
        return named[0] if named else ()

    def _is_action(self, segments: Shape) -> bool:
        """Directly beneath a collection stand its actions, as in /posts/archive."""
        return segments[:-1] in self._keyed or _is_plural("".join(segments[-2:-1]))

    def _is_about_caller(self, operation: Operation) -> bool:
        """Whether, without a key, it acts on the caller's own account, session or credentials."""
        segments, rest = shape(operation), _after_keys(operation)
        said = {word for segment in rest for word in _words_and_pairs(segment)}
        if _produces(operation, ENTERING):
            return False
        if is_account_kind(noun(rest[:-1])) and ENDING.intersection(plain_words("".join(rest[-1:]))):
            return True
        if said & ACCESS or ends_session(operation):
            return segments not in self._keyed or not self.adds(operation)
        if self.adds(operation):
            return False
        changes = operation.method != "POST" or alters(operation) or bool(said & INVALIDATING)
        if changes and said & ACCESS_IF_ALTERED:
            return True
        if not changes and set(plain_words(segments[-1])) <= CALLER_UNLESS_KEYED and not self._names_caller(rest[:-1]):
            return bool(self._routes.at(segments, "GET"))  # otherwise POST /user signs up, and POST /session logs in
        return self._names_caller(segments, start=len(segments) - len(rest))

    def is_own_account(self, operation: Operation) -> bool:
        """Whether its path says that it acts on the caller alone. `/session-policy` may be about everybody."""
        said, last = set(plain_words("/".join(shape(operation)))), set(plain_words(shape(operation)[-1]))
        is_password = bool(last & OWN_SECRETS) and last <= OWN_SECRETS | {"change", "set", "update"}
        is_named = caller_prefix(operation) or ends_session(operation) or (is_password and "settings" not in said)
        is_wide = "admin" in said or (says_everything(operation) and not said & CALLER)
        if only_reads(operation) or operation.path_names or is_wide:
            return False
        return bool(is_named) and self.is_about_caller(operation)

    def is_key_of_one_kind(self, name: str) -> bool:
        return len({noun(segments)[-1:] for segments, names in self._keyed.items() if words(name) in names}) <= 1

    def _names_caller(self, segments: Shape, start: int = 0) -> bool:
        for index, segment in enumerate(segments[start:], start + 1):
            said = set(plain_words(segment))
            if said & CALLER or (said & CALLER_UNLESS_KEYED and segments[:index] not in self._keyed):
                return True
        return False


def caller_prefix(operation: Operation) -> Shape:
    """The path up to the segment that stands for the caller, as `me` does and `account` may."""
    segments = shape(operation)
    said = [set(plain_words(segment)) for segment in segments]
    ends = [at + 1 for at, one in enumerate(said) if one and one <= CALLER | CALLER_UNLESS_KEYED | {"current"}]
    surely = [end for end in ends if said[end - 1] & CALLER]
    return segments[: (surely or ends or [0])[0]]


def is_account(collection: Shape, variable: str = "") -> bool:
    """Whether a member of this collection is something that the run's own access may depend on."""
    beneath_caller = not (CALLER | CALLER_UNLESS_KEYED).isdisjoint(plain_words("/".join(collection[-2:])))
    about = (*noun(collection), *words(variable)[:1])
    return is_account_kind(about) or (beneath_caller and (about[:1] == ("email",) or not _is_plural(collection[-1])))


def is_account_kind(kind: Words) -> bool:
    return not ACCOUNTS.isdisjoint(kind)


def is_tenant_kind(kind: Words) -> bool:
    return not TENANTS.isdisjoint(kind[-1:])


@per_operation
def only_reads(operation: Operation) -> bool:
    """A safe method, unless the path says otherwise, as `GET /posts/{id}/delete` does."""
    return operation.safe and not ends_session(operation) and not says_delete(operation)


@per_operation
def says_delete(operation: Operation) -> bool:
    if operation.method != "GET":
        return destroys(operation) or not (operation.safe or DETACHING.isdisjoint(plain_words(shape(operation)[-1])))
    verbs = (
        plain_words(segment)
        for segment in shape(operation)
        if not _is_plural(segment) or segment == shape(operation)[-1]
    )
    return any(not DELETE_VERBS.isdisjoint(said[:1] + said[-1:]) for said in verbs)


@per_operation
def searches(operation: Operation) -> bool:
    """Whether the ids in its body only select what to show. To check or validate may also mean to mark."""
    said = set(plain_words(shape(operation)[-1]))
    return operation.method == "POST" and only_asks(operation) and not said & (VALIDATING | {"and", "or", "replace"})


@per_operation
def judges(operation: Operation) -> bool:
    """`POST /posts/validate`, which is about its body and not about the posts that exist."""
    said = set(plain_words(shape(operation)[-1]))
    return only_asks(operation) and said <= VALIDATING and _has_body(operation)


@per_operation
def ends_session(operation: Operation) -> bool:
    return not LOGGING_OUT.isdisjoint(_words_and_pairs(shape(operation)[-1]))


@per_operation
def takes_over_session(operation: Operation) -> bool:
    """To act as another user ends the caller's own session on some servers, whoever that user is."""
    return any(word.startswith(("impersonat", "sudo")) for word in plain_words(shape(operation)[-1]))


@per_operation
def limits_traffic(operation: Operation) -> bool:
    """Whether it may set a rule for who gets answers. Such a rule acts on everybody, even if the run owns it."""
    segments = shape(operation)
    own_key = len(segments) - is_item(operation)
    is_part_of_one = any("{}" in segment for segment in segments[:own_key])
    said = {word for segment in segments[:own_key][-2:] for word in _words_and_pairs(segment)}
    return bool(said & LIMITING_TRAFFIC) and not (is_part_of_one or only_asks(operation) or says_delete(operation))


@per_operation
def says_everything(operation: Operation) -> bool:
    return not EVERYTHING.isdisjoint(plain_words("/".join(_after_keys(operation))))


def _produces(operation: Operation, verbs: set[str]) -> bool:
    """Whether it has such a verb, and a body to work on."""
    has_verb = not verbs.isdisjoint(_words_and_pairs(shape(operation)[-1]))
    is_wide = alters(operation) or says_everything(operation)
    return operation.method == "POST" and has_verb and _has_body(operation) and not is_wide


def _words_and_pairs(segment: str) -> list[str]:
    """`sign-out` is also `signout`."""
    said = plain_words(segment)
    return [*said, *map("".join, pairwise(said))]


def _after_keys(operation: Operation) -> Shape:
    return shape(operation)[max(positions(operation).values(), default=-1) + 1 :]


def _is_plural(segment: str) -> bool:
    last = "".join(plain_words(segment)[-1:])
    return last.endswith("s") and not last.endswith(("ss", "us", "is")) and last not in UNCOUNTED


def _is_one_thing(segment: str) -> bool:
    return len(plain_words(segment)) == 1 and not _is_plural(segment)


def _has_body(operation: Operation) -> bool:
    with suppress(DocumentDefect):
        return bool(operation.inputs.bodies)
    return False


def _answers_with_array(operation: Operation) -> bool:
    answer = operation.answer_for(200)
    return any("array" in content.schema.main.types for content in (answer.contents[:1] if answer else ()))
