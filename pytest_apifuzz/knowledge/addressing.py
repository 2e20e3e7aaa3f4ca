"""Which resource a request is about, whether its key travels in the path, the query or the body."""

from __future__ import annotations

from pytest_apifuzz.knowledge.routes import acted_on, is_item, noun, only_asks, per_operation, shape
from pytest_apifuzz.lexicon import Words, words
from pytest_apifuzz.lexicon.paths import DERIVED_VIEWS, SHOWING
from pytest_apifuzz.model.case import Case, Pointer
from pytest_apifuzz.model.refs import Ref, refs, substitute, target, unique_places
from pytest_apifuzz.spec.model import Operation


def key_place(case: Case) -> Pointer | None:
    if names := case.operation.path_names:
        return "path", names[-1]
    # `note_id` is the key of `/notes.archive`, but merely a reference in `/comments`.
    path = words(case.operation.path)
    for pointer, ref in refs(case):
        kind = kind_of(ref.case.operation)
        if ref.ours and len(pointer) == 2 and kind and kind[-1] in path and ref.case.operation is not case.operation:
            return pointer
    return None


def subject(case: Case) -> Case | None:
    """The case that made the resource which this one is about."""
    if case.operation.path_names:
        return target(case)
    key = (place := key_place(case)) and case.get(place)
    return key.case if isinstance(key, Ref) else None


def whole_subject(case: Case) -> Case | None:
    """The same, if it reads, updates or deletes the resource itself, not a part of it, and is no action on it."""
    operation, made = case.operation, subject(case)
    if operation.path_names or not made:
        return made if is_item(operation) else None
    # Without a verb, a POST is a create that merely refers to another of its kind.
    has_verb = operation.method != "POST" or only_asks(operation) or acted_on(operation) != noun(shape(operation))
    is_derived = not DERIVED_VIEWS.isdisjoint(words(shape(operation)[-1]))
    return made if has_verb and not is_derived and kind_of(operation) == kind_of(made.operation) else None


def on_its_own(case: Case) -> Case:
    """The case, about a new resource instead of the one that others share."""
    old = subject(case)
    return substitute(case, {old: old.copy()}) if old else case.copy()


def name_place(create: Case) -> Pointer | None:
    """Where a create has the value by which a list shows it."""
    return next((place for place in unique_places(create) if place[0] == "body"), None)


@per_operation
def kind_of(operation: Operation) -> Words:
    """`note` for `/notes.create`, `/updateNote` and `/notes/info`."""
    return tuple(word for word in acted_on(operation) if word not in SHOWING) or noun(shape(operation)[:-1])
