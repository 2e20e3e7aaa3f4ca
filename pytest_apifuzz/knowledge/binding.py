"""Choosing, for the slots of a request, values that belong together."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_apifuzz.generate.fields import apply, fields_of
from pytest_apifuzz.generate.plausible import unique_for
from pytest_apifuzz.knowledge.dictionary import CONVINCING, Dictionary, KnownValue, is_structural
from pytest_apifuzz.knowledge.links import pointer_in
from pytest_apifuzz.knowledge.routes import (
    Routes,
    destroys,
    is_item,
    noun,
    only_asks,
    positions,
    shape,
    shared_variables,
)
from pytest_apifuzz.knowledge.slots import Slot, kind_beside, slot_for
from pytest_apifuzz.lexicon import SAME_KEYS, likeness
from pytest_apifuzz.model.case import ABSENT, Case, Change, Pointer, leaves
from pytest_apifuzz.model.refs import Ref, ancestry, refs
from pytest_apifuzz.scenario.model import Configured, Unique

PathValues = dict[str, Any]

_PER_SLOT = 5
_ALTERNATIVES = 12
_BEAM = 10
_INVENTED = 2.0
_CLIENT_CHOSEN = 7.0


class Binder:
    def __init__(self, dictionary: Dictionary, routes: Routes, qualifiable: Collection[str]) -> None:
        self._routes = routes
        self._dictionary = dictionary
        self._qualifiable = qualifiable
        self._slots: dict[object, Slot | None] = {}

    def slots(self, case: Case) -> dict[Pointer, Slot]:
        found = {}
        for field in fields_of(case):
            kind = kind_beside(field, case)
            key = (case.operation, field.pointer, field.schema, kind)
            if key not in self._slots:
                self._slots[key] = slot_for(case.operation, field, self._qualifiable, kind)
            if (slot := self._slots[key]) and (field.pointer[0] != "path" or len(field.pointer) == 2):
                found[field.pointer] = slot
        return found

    def paths(self, case: Case, *, widely: bool = True) -> list[PathValues]:
        """Ways to fill the path, best first. Unless `widely`, a kind of key that has worked shuts out the others.

        The last variable is chosen first, because a child's recipe also says which parents it has.
        """
        slots = self.slots(case)
        beam: list[tuple[float, PathValues]] = [(0, {})]
        for name in reversed(case.operation.path_names):
            slot, given = slots.get(("path", name)), case.get(("path", name))
            grown = []
            for total, bound in beam:
                if name in bound or slot is None:
                    grown.append((total, {name: given, **bound}))
                    continue
                options = self._path_options(slot, bound, given, widely=widely)
                # Regret, not score: a choice must not win because it leaves more variables to score.
                grown += [(total + score - (options[0][0] if bound else 0), more | bound) for score, more in options]
                if bound and options[0][0] <= _INVENTED:
                    grown[-len(options) :] = [(score - 4, path) for score, path in grown[-len(options) :]]
            beam = sorted(grown, key=lambda option: -option[0])[:_BEAM]
        return [path for _, path in beam]

    def _path_options(
        self, slot: Slot, bound: PathValues, given: Any, *, widely: bool
    ) -> list[tuple[float, PathValues]]:
        operation, name = slot.operation, str(slot.pointer[1])
        options: list[tuple[float, PathValues]] = []
        ranked = [
            (self._dictionary.after_failures(score, slot, entry.ref), entry)
            for score, entry in self._ranked(slot, Case(operation, {"path": bound}))
        ]
        ranked.sort(key=lambda match: -match[0])
        parents = _parents_of(bound, slot)
        ranked = [match for match in ranked if match[1].ref in parents] or ranked
        proven = [entry for _, entry in ranked if not widely and self._dictionary.has_worked(slot, entry.ref)]
        if proven:
            names = {entry.name for entry in proven}
            alike = ((score, entry) for score, entry in ranked if _is_like(entry, proven, slot))
            ranked = sorted(((score + 3 * (e.name in names), e) for score, e in alike), key=lambda match: -match[0])
        for score, entry in ranked[:_PER_SLOT]:
            shared = shared_variables(operation, entry.case.operation)
            inherited = {mine: entry.case.get(("path", theirs)) for mine, theirs in shared}
            options.append((score, inherited | {name: _leaf(slot, entry, self._dictionary)}))
        last = name == operation.path_names[-1]
        chooses = last and is_item(operation) and operation.method in ("PUT", "POST")
        if proven and not (chooses or isinstance(given, Configured)):
            return options
        if not operation.safe and (fresh := unique_for(slot.schema, name)):
            options.append((_CLIENT_CHOSEN + 3 * bool(proven) if chooses else _INVENTED, {name: fresh}))
        options.append((30 if isinstance(given, Configured) else _INVENTED - 0.1, {name: given}))
        return sorted(options, key=lambda option: -option[0])

    def _ranked(self, slot: Slot, case: Case) -> list[tuple[float, KnownValue]]:
        """The slot's matches, best first, given what the case already refers to. One per sample value."""
        operation = slot.operation
        twins = {
            (entry.case, entry.sample)
            for pointer, ref in refs(case)
            if pointer[:-1] == slot.pointer[:-1] and pointer != slot.pointer
            for entry in self._dictionary.of(ref.case)
            if entry.selector == ref.selector
        }
        direct, related = {ref.case for pointer, ref in refs(case) if pointer != slot.pointer}, ancestry(case)
        # A change aims at a plain resource, so that the well-furnished one and all beneath it stay intact.
        changes = slot.collection is not None and not only_asks(operation) and not self._routes.may_create(operation)
        changes = changes or (slot.collection is not None and operation.method == "PUT" and is_item(operation))
        ranked = []
        for score, entry in self._dictionary.matches(slot, related):
            producer = entry.case.operation
            if producer is operation:
                continue
            pairs = [
                (case.get(("path", mine)), entry.case.get(("path", theirs)))
                for mine, theirs in shared_variables(operation, producer)
                if ("path", mine) != slot.pointer
            ]
            agreement = [mine == theirs for mine, theirs in pairs if mine is not ABSENT]
            score += 0 if not agreement else 1 if all(agreement) else -5
            if slot.collection is not None:
                if (entry.case, entry.sample) in twins:
                    score -= 6
                elif entry.case in direct:
                    score += 4
                elif entry.case in related:
                    score += 2
                score += 0.3 * (entry.furnished != (changes and slot.pointer[1] == operation.path_names[-1]))
            elif slot.wants_version and all(agreement):
                score += 5 * (producer.safe and shape(producer) == shape(operation)) + 2 * (entry.case in direct)
            else:
                # Two fields of one kind, such as `from` and `to`, rarely want the same value.
                score += -2 if (entry.case, entry.sample) in twins else 0.5 * (entry.case in related)
            ranked.append((score, entry))
        distinct: dict[object, tuple[float, KnownValue]] = {}
        for score, entry in sorted(ranked, key=lambda match: -match[0]):
            made_here = entry.case if entry.created or is_structural(slot, entry) else None
            distinct.setdefault((str(entry.sample), made_here), (score, entry))
        return list(distinct.values())

    def alternatives(self, slot: Slot, case: Case) -> list[Any]:
        current = case.get(slot.pointer)
        return [
            _leaf(slot, entry, self._dictionary)
            for _, entry in self._ranked(slot, case)[:_ALTERNATIVES]
            if entry.ref != current
        ]

    def long_shots(self, slot: Slot) -> list[Ref]:
        """Values that only a word of their name speaks for."""
        distinct: dict[object, Ref] = {}
        for entry in self._dictionary.related(slot):
            distinct.setdefault(entry.sample, entry.ref)
        return list(distinct.values())[:_PER_SLOT]

    def link(self, case: Case, *, only: Pointer = (), eagerly: bool = False) -> Case:
        """Put references in the fields outside the path that clearly want one; `eagerly`, wherever one may fit."""
        case, filled = self._follow_link(case, only)
        names = [leaf for _, leaf in leaves(case.values) if isinstance(leaf, Unique)]
        creating = len(names) == 1 and self._routes.may_create(case.operation)
        for pointer, slot in self.slots(case).items():
            value = case.get(pointer)
            if slot.collection is not None or pointer in filled or pointer[: len(only)] != only:
                continue
            if value is ABSENT or isinstance(value, Configured | dict | list):
                continue
            # A create whose only name would go to a reference has probably been misread.
            only_name = isinstance(value, Unique) and slot.required and slot.name.key == "name" and creating
            if not eagerly and (only_name or _names_the_new_thing(slot)):
                continue
            ranked = self._ranked(slot, case)
            if not (eagerly or slot.required or slot.wants_version or only):
                # An optional field is not worth a prerequisite that merely mentions such a value.
                ranked = [match for match in ranked if match[1].meant_for or (match[1].own and match[1].identifies)]
            if only and isinstance(value, Unique) and self._is_key_beneath(slot):
                ranked = [match for match in ranked if match[1].created]
            for score, entry in ranked[:1]:
                is_key = entry.name.key is not None or slot.wants_version or entry.meant_for
                # A token that one answer gave under the very name that is asked for.
                same_name = slot.required and entry.name == slot.name
                if (eagerly and (is_key or same_name or isinstance(value, Unique))) or (is_key and score >= CONVINCING):
                    case = case.set(pointer, _leaf(slot, entry, self._dictionary))
        return case

    def _is_key_beneath(self, slot: Slot) -> bool:
        """Whether the paths beneath the operation take this field as their next key."""
        name = slot.name.words
        return any(key[-len(name) :] == name for key in self._routes.next_keys(slot.operation))

    def _follow_link(self, case: Case, only: Pointer) -> tuple[Case, set[Pointer]]:
        """The case with all that one link gives it, and the places of that. `paths` has chosen the path's keys."""
        offered: dict[Case, list[KnownValue]] = {}
        for entry in self._dictionary.meant_for(case.operation):
            if entry.case.operation is not case.operation:
                offered.setdefault(entry.case, []).append(entry)
        in_path = {ref.case for pointer, ref in refs(case) if pointer[0] == "path"}

        def gives_path(source: Case) -> bool:
            places = (pointer_in(case, entry.place) for entry in offered[source] if not entry.is_constant)
            return any(place and place[0] == "path" for place in places)

        sources = [source for source in offered if source in in_path or not gives_path(source)]
        filled: set[Pointer] = set()
        for entry in offered[min(sources, key=lambda source: source not in in_path)] if sources else ():
            pointer = pointer_in(case, entry.place)
            if not pointer or pointer in filled or pointer[: len(only)] != only:
                continue
            if isinstance(case.get(pointer), Configured) or (pointer[0] == "path" and pointer in self.slots(case)):
                continue
            ref = replace(entry.ref, ours=entry.created or entry.passed_on)
            case = apply(case, Change(pointer, entry.sample if entry.is_constant else ref, "", "", breaks_schema=False))
            filled.add(pointer)
        return case, filled

    def credit(self, case: Case) -> None:
        slots = self.slots(case)
        for pointer, ref in refs(case):
            if pointer in slots and (ref.ours or not destroys(case.operation)):  # many deletes accept any key
                self._dictionary.credit(slots[pointer], ref)

    def debit(self, case: Case) -> None:
        """Nothing was found on this path. The first key in it that has never worked gets the blame."""
        if doubted := self._doubted_keys(case):
            self._dictionary.debit(*doubted[0])

    def is_sure_of_path(self, case: Case) -> bool:
        """Whether each key in it has worked in its place before."""
        keys = case.values.get("path", {}).values()
        return all(isinstance(key, Ref | Configured) for key in keys) and not self._doubted_keys(case)

    def _doubted_keys(self, case: Case) -> list[tuple[Slot, Ref]]:
        slots, has_worked = self.slots(case), self._dictionary.has_worked
        keys = ((slots.get(("path", name)), case.get(("path", name))) for name in case.operation.path_names)
        return [(slot, key) for slot, key in keys if slot and isinstance(key, Ref) and not has_worked(slot, key)]

    def address(self, case: Case, creator: Case) -> PathValues | None:
        """The path on which `case` finds the very thing that `creator` made, if it does."""
        slots = self.slots(case)
        shared: Mapping[str, str] = dict(shared_variables(case.operation, creator.operation))
        path: PathValues = {}
        for name in reversed(case.operation.path_names):
            slot = slots.get(("path", name))
            if path and name in shared:
                path[name] = creator.get(("path", shared[name]))
                continue
            found = list(self._own_keys(slot, creator, path)) if slot else []
            if not found:
                return None
            path[name] = max(found, key=lambda option: option[0])[1]
        return path or None

    def _own_keys(self, slot: Slot, creator: Case, path: PathValues) -> Iterator[tuple[float, Ref]]:
        for entry in self._dictionary.of(creator):
            score = self._dictionary.score(slot, entry)
            if score >= CONVINCING - 1 and entry.ref not in path.values() and not entry.is_constant:
                ref = _ref(slot, entry, self._dictionary)
                if path or (entry.created and ref.home):
                    yield score, ref


def _parents_of(children: PathValues, slot: Slot) -> list[Any]:
    """A child's key holds only beneath its own parent, even if the path that gave it begins in another way."""
    return [
        key.case.get(("path", name))
        for key in children.values()
        if isinstance(key, Ref) and slot.collection
        for name, at in positions(key.case.operation).items()
        if name == slot.pointer[1] and shape(key.case.operation)[:at][-1:] == slot.collection[-1:]
    ]


def _is_like(entry: KnownValue, proven: list[KnownValue], slot: Slot) -> bool:
    is_of_collection = is_structural(slot, entry)
    return (
        entry.meant_for is not None
        or (is_of_collection and entry.created and bool(entry.name.key))
        or any(
            entry.name == other.name and (is_of_collection or entry.case.operation is other.case.operation)
            for other in proven
        )
    )


def _names_the_new_thing(slot: Slot) -> bool:
    """`name`, `tag_name` in a new tag, or `new_name`: these want a fresh value, not an existing one."""
    operation, name = slot.operation, slot.name
    if slot.wants_version or only_asks(operation) or operation.method == "DELETE":
        return False
    about = name.subject or slot.context
    is_id_list = name.words == ("id",) and isinstance(slot.pointer[-1], int)
    if (name.key == "id" and operation.method != "POST") or is_id_list:
        return False
    return ("new" in name.words and name.key is not None) or likeness(about, noun(shape(operation))) >= 0.9


def _leaf(slot: Slot, entry: KnownValue, dictionary: Dictionary) -> Any:
    return entry.sample if entry.is_constant else _ref(slot, entry, dictionary)


def _ref(slot: Slot, entry: KnownValue, dictionary: Dictionary) -> Ref:
    structural = is_structural(slot, entry)
    by_noun = any(likeness(slot.context, holder) >= 0.75 for holder in entry.holders)
    home = structural or (entry.own and (by_noun or bool(entry.meant_for)))
    # A wrong guess must not aim a write at a stranger's record that has the same small id.
    sure = structural or bool(entry.meant_for) or slot.fit(entry.holders) >= 0.7
    parents = [entry.case.get(("path", theirs)) for _, theirs in shared_variables(slot.operation, entry.case.operation)]
    beneath_ours = any(isinstance(parent, Ref) and parent.ours for parent in parents)
    foreign = entry.is_foreign_key and not entry.place  # a link's entry was judged by its source's name
    # Any other value of our record, such as its `priority`, may be the key of a stranger's.
    is_key = entry.name.key or entry.is_fresh or entry.meant_for or entry.name == slot.name
    is_made = entry.created and bool(is_key or entry.selector.source == "request")
    ours = entry.passed_on or (sure and not foreign and (is_made or (beneath_ours and entry.own)))
    return replace(entry.ref, ours=ours and not _is_another_number(slot, entry, dictionary), home=home)


def _is_another_number(slot: Slot, entry: KnownValue, dictionary: Dictionary) -> bool:
    """Where `id` is asked for, the `index` of our record is the id of a stranger's. In a path, a read can tell."""
    wanted = {slot.name.key} if slot.name.key else SAME_KEYS[0]
    if slot.collection is not None or entry.meant_for or entry.name.key in wanted or not str(entry.sample).isdecimal():
        return False
    rivals = (other for other in dictionary.of(entry.case) if other.holders == entry.holders and other.identifies)
    return any(other.name.key in wanted and str(other.sample).isdecimal() for other in rivals)
