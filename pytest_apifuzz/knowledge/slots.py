"""The places in a request that may want a value from another operation, and what their names say they want."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

from pytest_apifuzz.generate.fields import Field
from pytest_apifuzz.knowledge.routes import Shape, acted_on, deletes, noun, positions, shape
from pytest_apifuzz.knowledge.tokens import is_token_place
from pytest_apifuzz.lexicon import KEYS, PEOPLE, ROLES, VERSIONS, Words, likeness, unwrapped, words
from pytest_apifuzz.lexicon.sentences import NO_HINT
from pytest_apifuzz.model.case import Case, Pointer, dig
from pytest_apifuzz.spec.model import Operation
from pytest_apifuzz.spec.schema import Schema

_HINT_WORDS = 6


@dataclass(frozen=True)
class Name:
    """`flow_run_id` is the key `id` of the subject `flow run`."""

    words: Words
    subject: Words
    key: str | None

    @classmethod
    def of(cls, text: str, qualifiable: Collection[str]) -> Name:
        phrase = words(text)
        if not phrase or not (phrase[-1] in KEYS or phrase[-1] in qualifiable):
            return cls(phrase, phrase, None)
        return cls(phrase, phrase[:-1], phrase[-1])


@dataclass(frozen=True, eq=False)
class Slot:
    operation: Operation
    pointer: Pointer
    schema: Schema
    required: bool
    name: Name
    context: Words
    """What the place belongs to: the noun before a path variable, or the object around a field."""
    wanted: tuple[tuple[Words, float], ...]
    """The kinds of thing that it may name, each with a weight."""
    collection: Shape | None
    """For a path variable, the segments before it."""

    @property
    def wants_version(self) -> bool:
        return self.collection is None and bool(self.name.words) and self.name.words[-1] in VERSIONS

    @property
    def is_foreign_key(self) -> bool:
        """Whether an invented value is sure to be refused."""
        return self.name.key in ("id", "uuid") and bool(self.name.subject or self.pointer[2:])

    @property
    def wants_link(self) -> bool:
        flat = self.schema.main.flat
        return self.collection is None and (
            flat.get("format", "").startswith(("uri", "iri", "url"))
            or "href" in self.name.words
            or "/" in flat.get("pattern", "").replace("[^/]", "")
        )

    def fit(self, subjects: tuple[Words, ...]) -> float:
        return _fit(self.wanted, subjects)

    def for_kind(self, kind: Words) -> Slot:
        """The same place, when something other than its name says what it wants."""
        return replace(self, wanted=((kind, 1.0), (kind[-1:], 0.9)), context=kind)


@lru_cache(maxsize=1 << 15)
def _fit(wanted: tuple[tuple[Words, float], ...], subjects: tuple[Words, ...]) -> float:
    return max((weight * likeness(kind, other) for kind, weight in wanted for other in subjects), default=0)


def kind_beside(field: Field, case: Case) -> Words:
    """What a reference to things of several kinds wants here: `post`, for `target_id` beside `target_type: post`."""
    name, siblings = words(field.name), dig(case.values, field.pointer[:-1])
    if name[-1:] != ("id",) or not isinstance(siblings, dict) or (len(name) == 1 and len(field.pointer) == 2):
        return ()
    tags = [(*name[:-1], tag) for tag in ("type", "kind")]
    return next((words(value) for key, value in siblings.items() if isinstance(value, str) and words(key) in tags), ())


def slot_for(
    operation: Operation, field: Field, qualifiable: Collection[str], kind: Words = (), *, linked: bool = False
) -> Slot | None:
    """None for a field that cannot hold a key, unless a link fills it."""
    schema = field.schema.main
    is_scalar = not schema.types or {"string", "integer", "number"} & set(schema.types)
    if not linked and ("enum" in schema.flat or not is_scalar):
        return None
    name = Name.of(field.name, qualifiable)
    if is_token_place(operation, field.pointer):
        name = Name(name.words, ("token",), "token")
    collection = None
    if field.pointer[0] == "path":
        collection = shape(operation)[: positions(operation)[str(field.pointer[1])]]
        context = noun(collection, besides=name.words if name.key is None else ()) or noun(collection)
    else:
        parents = [unwrapped(words(key)) for key in field.pointer[1:] if isinstance(key, str)][:-1]
        about = acted_on(operation) if deletes(operation) and not operation.path_names else noun(shape(operation))
        context = next(filter(None, reversed(parents)), about)
    wanted = [(subject, 1.0) for subject in (kind, name.subject) if subject]
    if name.subject[1:] and name.subject[-1] == "href":
        wanted.append((name.subject[:-1], 1.0))
    if name.subject[1:] and name.subject[0] in ROLES:
        wanted.append((name.subject[1:], 0.95))
    # In /repos/{owner}/{repo}, the noun is about the last variable.
    leads = collection is not None and shape(operation)[len(collection) + 1 :][:1] == ("{}",)
    if not name.subject or (collection is not None and not leads):
        wanted.append((context, 0.7 if name.subject else 1.0))
    if any(phrase and phrase[-1] in PEOPLE for phrase, _ in wanted):
        wanted += [(("user",), 0.85), (("account",), 0.85)]
    hints = [word for word in words(field.description[:80]) if word not in NO_HINT and not leads]
    wanted += [((word,), 0.6) for word in hints[:_HINT_WORDS]]
    return Slot(operation, field.pointer, field.schema, field.required, name, context, tuple(wanted), collection)
