"""The keys in a write, and where each came from. The run owns what it created, and what it made up at random."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_apifuzz.generate.fields import Field, fields_of
from pytest_apifuzz.generate.plausible import unique_for
from pytest_apifuzz.knowledge.routes import acted_on, is_item, noun, per_operation, positions, shape
from pytest_apifuzz.knowledge.scope import Scope, says_delete
from pytest_apifuzz.knowledge.tokens import is_token_place
from pytest_apifuzz.lexicon import SAME_KEYS, Words, likeness, unwrapped, words
from pytest_apifuzz.lexicon.fields import BOUNDS, NAMING, PARTIES, SELECTING
from pytest_apifuzz.lexicon.secret_names import secrecy
from pytest_apifuzz.model.case import Case, Pointer, leaves, spell
from pytest_apifuzz.model.refs import Ref
from pytest_apifuzz.scenario.model import Made, Unique
from pytest_apifuzz.spec.model import Operation

_SHORTEST_UNIQUE = 5
"""The sweep cuts names down to their least length, and a random letter may well be somebody's key."""
_IDS = SAME_KEYS[0]


def is_fresh(leaf: Any) -> bool:
    return isinstance(leaf, Unique) and leaf.length >= _SHORTEST_UNIQUE


def is_ours(leaf: Any) -> bool:
    return is_fresh(leaf) or isinstance(leaf, Made) or (isinstance(leaf, Ref) and leaf.ours)


def improbable(key: str) -> bool:
    """Whether this key is unlikely to name anything, even on a server that reads `1abc` as 1 or `*` as everything."""
    if re.fullmatch(r"-?[0-9]+", key):
        return len(key) >= 10
    return (len(key) >= 200 and not key[0].isdigit()) or not (key.isprintable() or re.search(r"[\w*%]", key))


def is_far_fetched(operation: Operation, leaf: Any) -> bool:
    """Whether the run made this value up to be extreme. One that was read, or that the document gives, never is."""
    return type(leaf) in (str, int) and improbable(str(leaf)) and str(leaf) not in documented(operation)


def is_nobodys(operation: Operation, leaf: Any) -> bool:
    """Whether no record can have this key. Any number of 64 bits may be one's."""
    is_long = re.fullmatch(r"-?[0-9]{1,19}", str(leaf)) if type(leaf) in (str, int) else None
    return is_far_fetched(operation, leaf) and not (is_long and -(2**63) <= int(leaf) < 2**63)


def is_guess(operation: Operation, leaf: Any) -> bool:
    """Whether a made-up value is likely to name something: a small number, or one of the document's examples."""
    if isinstance(leaf, int | float):
        return 1 <= leaf < 10**9 or str(leaf) in documented(operation)
    return isinstance(leaf, str) and bool(
        re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", leaf) or leaf in documented(operation)
    )


def is_bound(operation: Operation, name: str) -> bool:
    """Whether a path variable selects all on one side of it, as in `/logs/before/{time}`."""
    before = shape(operation)[: positions(operation)[name]][-1:]
    return not BOUNDS.isdisjoint(words(" ".join((*before, name))))


@per_operation
def documented(operation: Operation) -> set[str]:
    inputs = operation.inputs
    given: list[Any] = [[*p.examples] for p in inputs.parameters] + [[*body.examples] for body in inputs.bodies]
    for field in declared(operation).values():
        given += [field.schema.main.flat.get(keyword) for keyword in ("examples", "default", "enum")]
    return {str(leaf) for _, leaf in leaves(given) if leaf not in (None, "", 0)}


@per_operation
def declared(operation: Operation) -> dict[str, Field]:
    return {spell(field.pointer): field for field in fields_of(Case(operation, {}))}


@dataclass(frozen=True)
class KeyPlace:
    """A place outside the path that names a record."""

    kind: Words
    own: bool
    """It says which record is written. Otherwise it refers to another."""
    nested: bool = False
    """It is the `id` of an object that the body holds, which a server may update along the way."""


class KeyFinder:
    """Tells the places of one operation's requests that hold keys, at any depth, documented or not."""

    def __init__(self, operation: Operation, scope: Scope, *, keyed_by_path: bool) -> None:
        self._operation, self._keyed_by_path = operation, keyed_by_path
        self._adds, self._covers = scope.adds(operation), scope.collection(operation)
        self._kinds = [kind for kind in (self._covers, acted_on(operation)) if kind]
        self._key_names = scope.key_names(self._covers) if self._covers else set()
        self._places: dict[str, KeyPlace | None] = {}
        self._is_about_caller = scope.is_about_caller(operation)

    def keys(self, case: Case) -> Iterator[tuple[Pointer, Any, KeyPlace]]:
        for pointer, leaf in leaves(case.values):
            if pointer[0] in ("query", "body", "header") and leaf is not None and (place := self._at(pointer)):
                yield pointer, leaf, place

    def own_places(self) -> list[Pointer]:
        """Where the document lets a request say which record it is about."""
        fields = (field for field in declared(self._operation).values() if field.pointer[0] != "path")
        scalars = (field for field in fields if not {"array", "object"} & set(field.schema.main.types))
        return [field.pointer for field in scalars if (place := self._at(field.pointer)) and place.own]

    def _at(self, pointer: Pointer) -> KeyPlace | None:
        spelt = spell(pointer)
        if spelt not in self._places:
            if len(self._places) > 2000:  # fuzzing makes up names without end
                self._places.clear()
            self._places[spelt] = self._classify(pointer, declared(self._operation).get(spelt))
        return self._places[spelt]

    def _classify(self, pointer: Pointer, field: Field | None) -> KeyPlace | None:
        names = [said for key in pointer[1:] if isinstance(key, str) and (said := words(key))]
        kind = self._kinds[0] if self._kinds else ()
        if self._is_about_caller and field and field.required and is_token_place(self._operation, pointer):
            return KeyPlace(("token",), own=True)
        # The last key on the way decides, so that `id: {"in": [1]}` is one.
        at = max((index for index, name in enumerate(names) if name[-1] in _IDS), default=None)
        if at is None:
            if self._is_named_key(pointer, names, field):
                return KeyPlace(kind, own=True)
            return (
                KeyPlace(self._subject(), own=False, nested=True) if self._is_bare_key(pointer, names, field) else None
            )
        subject = tuple(word for word in names[at][:-1] if word not in PARTIES)
        holders = [holder for name in names[:at] if (holder := unwrapped(name)) and not SELECTING.issuperset(holder)]
        about = subject or (holders[-1] if holders else ())
        if about and not any(likeness(about, mine) >= 0.9 for mine in self._kinds):
            return None if pointer[0] == "header" else KeyPlace(about, own=False, nested=not subject)
        if not (PARTIES - {"x"}).isdisjoint(names[at]):  # `parent_id` is another of its kind
            return KeyPlace(subject or self._subject(), own=not (self._adds or self._keyed_by_path), nested=True)
        if self._operation.method == "POST" and not (self._covers or says_delete(self._operation)) and field:
            # A create may overwrite the record whose id it is given. If all ids are small, we have to risk that.
            if not unique_for(field.schema, field.name):
                return None
            if self._adds and at:
                return KeyPlace((), own=False, nested=True)
        return KeyPlace(kind, own=bool(field) or not (self._adds or self._keyed_by_path), nested=True)

    def _subject(self) -> Words:
        """`contact`, for `POST /contacts/{id}/merge`."""
        operation = self._operation
        if self._keyed_by_path and not self._adds and not shape(operation)[-1].endswith("s"):
            return noun(shape(operation)[: max(positions(operation).values())])
        return self._kinds[0] if self._kinds else ()

    def _is_bare_key(self, pointer: Pointer, names: list[Words], field: Field | None) -> bool:
        """A whole number that is called by its part alone, as `source` is, or that an action takes a list of."""
        if pointer[0] == "header" or not field or "integer" not in field.schema.main.types:
            return False
        is_action = not (self._adds or is_item(self._operation))
        return (is_action and isinstance(pointer[-1], int)) or (
            bool(names) and PARTIES.issuperset(set(names[-1]) or "?") and names[-1] != ("x",)
        )

    def _is_named_key(self, pointer: Pointer, names: list[Words], field: Field | None) -> bool:
        """Where nothing else says which record is meant, a name, a slug or a plain list may."""
        operation = self._operation
        if self._keyed_by_path or pointer[0] == "header" or not (self._covers or says_delete(operation)):
            return False
        if not names:
            return isinstance(pointer[-1], int)
        schema = field.schema.main if field else None
        if schema and ("enum" in schema.flat or "boolean" in schema.types):
            return False
        name, top, last = names[-1], declared(operation).get(spell(pointer[:2])), shape(operation)[-1]
        if self._is_about_caller and not last.endswith("s") and (name[-1] in words(last) or secrecy(name[-1])):
            return False  # In `POST /me/reset-password`, a random password names nothing. It becomes the caller's.
        if name in self._key_names or any(likeness(name, kind) >= 0.9 for kind in self._kinds):
            return all(not unwrapped(outer) or outer[-1:] == self._covers[-1:] for outer in names[:-1])
        if len(names) > 1 or not (top and top.required):
            return False
        # A `reason` or a `title` says nothing of which records are meant.
        return name[-1] in NAMING and (says_delete(operation) or operation.method == "POST")


def kind_of_source(ref: Ref) -> Words:
    """The kind of thing that a reference names, by the operation that showed it."""
    return noun(shape(ref.case.operation))
