"""The values that successful exchanges showed, and how well each suits a slot.

An entry is a place in a recipe, not a value. It yields the live value of the moment, so it cannot go
stale: when a resource is deleted or rolled back, its recipe makes another.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pytest_apifuzz.knowledge.addresses import named_by
from pytest_apifuzz.knowledge.links import is_at, sources_of
from pytest_apifuzz.knowledge.processors import Offer, offer_at
from pytest_apifuzz.knowledge.routes import Shape, is_item, names_collection, noun, only_asks, shape, subjects
from pytest_apifuzz.knowledge.slots import Name, Slot
from pytest_apifuzz.lexicon import KEYS, SAME_KEYS, Words, likeness, unwrapped, words
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, dig, leaves
from pytest_apifuzz.model.refs import Played, Ref, Selector, list_position, unique_places
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.spec.model import Operation

PLAUSIBLE, CONVINCING = 3.5, 6.5
"""Scores at which an entry is worth a try, and at which it is used before any refusal asks for it."""

_PER_RECIPE = 300
_PER_INDEX = 80
_MOST_DOUBT = 3
_FAILURES = 2
"""After so many, a key is given up for a place in which another has worked."""


@dataclass(frozen=True, eq=False)
class KnownValue:
    case: Case
    selector: Selector
    sample: Any
    name: Name
    holders: tuple[Words, ...]
    """What it is a field of."""
    own: bool
    """It belongs to the thing that the operation is about, not to one mentioned inside."""
    created: bool
    furnished: bool
    """Its recipe has optional fields too. Such a parent admits more operations than a plain one."""
    meant_for: str | None
    cost: int
    """Roughly, the steps that it takes to get, and the doubts about them."""
    place: Pointer = ()
    """Where a link puts it."""
    passed_on: bool = False
    """A link takes it from the request, where it was a key that the run owns."""
    is_link: bool = False
    is_fresh: bool = False
    """It is a unique value that its own request has sent."""

    @property
    def ref(self) -> Ref:
        return Ref(self.case, self.selector)

    @property
    def identifies(self) -> bool:
        """Whether it is a key of its holder itself, as `username` is in a user, and not of something else."""
        subject = self.name.subject
        return self.name.key is not None and (not subject or any(likeness(subject, h) >= 0.75 for h in self.holders))

    @property
    def is_foreign_key(self) -> bool:
        """`author_id` in a new post is no key of the post."""
        return self.name.key == "id" and not self.identifies

    @property
    def is_constant(self) -> bool:
        return not sources_of(self.selector)

    @property
    def subjects(self) -> tuple[Words, ...]:
        return (self.name.subject,) if self.name.subject else self.holders


class Dictionary:
    def __init__(self, qualifiable: Collection[str]) -> None:
        self._qualifiable = qualifiable
        self._by_case: dict[Case, list[KnownValue]] = {}
        self._index: defaultdict[object, list[KnownValue]] = defaultdict(list)
        self._creates_with: Counter[Words] = Counter()
        self._mentioned: set[tuple[object, ...]] = set()
        self._merits: Callable[[Slot], dict[KnownValue, float]] = lru_cache(maxsize=64)(lambda slot: {})
        self._credit: Counter[tuple[object, ...]] = Counter()
        self._failures: Counter[tuple[object, ...]] = Counter()
        self._solved: set[object] = set()

    def add(self, played: Played, offers: Iterable[Offer], *, created: bool, may_add: bool, furnished: bool) -> None:
        case = played.case
        about, cost = subjects(case.operation), len(case.operation.path_names) + len(case.after)
        # A list that answered for a made-up or wildcard parent is a poor guide to the parents of its items.
        cost += 10 * sum(isinstance(leaf, str) for leaf in case.values.get("path", {}).values())
        entries = self._by_case[case] = []
        fresh = [played.sent.get(place) for place in unique_places(case)]

        def entry_for(offer: Offer) -> KnownValue:
            holder = unwrapped(words(offer.holder))
            own = not holder or any(likeness(holder, subject) >= 0.9 for subject in about)
            # A list may show other people's things, even in the answer to a create.
            position = list_position(offer.selector.pointer)
            made = offer.selector.where is not None or (
                created and (position is None or _is_ours(offer.selector.pointer, played))
            )
            name = Name.of(offer.name, self._qualifiable)
            if made and name.words == ("token",) == noun(shape(case.operation))[-1:]:
                name = Name(name.words, (), "token")  # A token is its own key.
            return KnownValue(
                case,
                offer.selector,
                (sample := played.select(offer.selector)),
                name,
                about if own else (holder,),
                own,
                (made and own) or (may_add and offer.selector.source == "request" and sample in fresh),
                furnished,
                offer.meant_for,
                cost + 5 * bool(position) + 3 * bool(offer.selector.regex),
                offer.place,
                is_link=offer.is_link,
                is_fresh=created and sample in fresh,
            )

        for offer in sorted(offers, key=lambda offer: len(offer.selector.pointer))[:_PER_RECIPE]:
            if (entry := entry_for(offer)).sample is not ABSENT:
                if offer.place:
                    entry = _as_its_sources(
                        entry, [entry_for(offer_at(at)) for at in sources_of(offer.selector)], played
                    )
                entries.append(entry)
                self._file(entry)

    def _file(self, entry: KnownValue) -> None:
        if entry.place:  # it suits no other operation
            self._index[entry.meant_for].append(entry)
            return
        keys: list[object] = [entry.meant_for] if entry.meant_for else []
        if entry.own or entry.name.key:
            keys.append(("at", shape(entry.case.operation)))
        # The same owner or parent appears in hundreds of answers; the first mention serves for all.
        mention = (entry.name, entry.holders, entry.sample)
        if entry.created or (isinstance(entry.sample, str | int) and mention not in self._mentioned):
            self._mentioned.add(mention)
            # Hundreds of creates may show a `name`. The later ones are found only by what it is the name of.
            self._creates_with[entry.name.words] += entry.created
            keys += [entry.name.words] if self._creates_with[entry.name.words] <= _PER_INDEX else []
            keys += dict.fromkeys((entry.name.words, holder[-1][:3]) for holder in entry.holders if entry.created)
            if entry.name.key:
                keys += {("about", word[:3]) for subject in entry.subjects for word in subject}
            if entry.case.operation.safe:
                keys += {("word", word) for word in _all_words(entry)}
        for key in keys:
            if entry.created or len(self._index[key]) < _PER_INDEX:
                self._index[key].append(entry)

    def forget(self, case: Case) -> None:
        self._by_case.pop(case, None)

    def credit(self, slot: Slot, ref: Ref) -> None:
        """Note that this guess worked."""
        self._credit[_guess(slot, ref)] += 1
        self._solved.add(_guess(slot, ref)[0])

    def debit(self, slot: Slot, ref: Ref) -> None:
        """Note that nothing was found under this key."""
        self._failures[_guess(slot, ref)] += 1

    def after_failures(self, score: float, slot: Slot, ref: Ref) -> float:
        """A key under which nothing was found makes room for the next guess. It stays better than a made-up one."""
        doubt = 0 if self.has_worked(slot, ref) else min(self._failures[_guess(slot, ref)], _MOST_DOUBT)
        return max(score - doubt, min(score, PLAUSIBLE - 1))

    def has_worked(self, slot: Slot, ref: Ref) -> bool:
        return self._credit[_guess(slot, ref)] > 0

    def related(self, slot: Slot) -> list[KnownValue]:
        """The texts of any read that have a word in common with the slot, by their name or their holder's."""
        wanted = set(slot.name.subject or slot.context) - KEYS
        entries = (entry for word in sorted(wanted) for entry in self._index.get(("word", word), ()))
        usable = [entry for entry in dict.fromkeys(entries) if entry.case in self._by_case and not entry.is_link]
        words_only = (entry for entry in usable if re.fullmatch(r"[\w:-]+", str(entry.sample)))
        fitting = [entry for entry in words_only if _suits_type(slot, entry.sample) is not None]
        return sorted(fitting, key=lambda entry: (-len(wanted & _all_words(entry)), not entry.name.key, entry.cost))

    def matches(self, slot: Slot, near: Iterable[Case] = ()) -> list[tuple[float, KnownValue]]:
        """Entries that may suit the slot, unsorted. All those of the cases `near` are considered."""
        keys: list[object] = [slot.name.words, slot.operation.label, slot.operation.operation_id]
        keys += [slot.name.words[-1:]] if slot.name.key is None else []
        keys += [("about", kind[-1][:3]) for kind, _ in slot.wanted if kind]
        keys += [(slot.name.words, word[:3]) for word in slot.context[-1:]]
        if slot.collection is not None:
            keys += [("at", slot.collection), ("at", (*slot.collection, "{}"))]
        elif slot.wants_version:
            keys.append(("at", shape(slot.operation)))
        entries = [entry for key in keys for entry in self._index.get(key, ()) if entry.case in self._by_case]
        entries += [entry for case in near for entry in self.of(case) if entry.name.key or entry.name == slot.name]
        return [(score, entry) for entry in dict.fromkeys(entries) if (score := self.score(slot, entry)) >= PLAUSIBLE]

    def meant_for(self, operation: Operation) -> list[KnownValue]:
        """What links give to the operation."""
        entries = (entry for key in (operation.label, operation.operation_id) for entry in self._index.get(key, ()))
        return [entry for entry in entries if entry.place and entry.case in self._by_case]

    def of(self, case: Case) -> list[KnownValue]:
        return self._by_case.get(case, [])

    def score(self, slot: Slot, entry: KnownValue) -> float:
        known = self._merits(slot)
        if entry not in known:
            known[entry] = self._merit(slot, entry)
        if not (merit := known[entry]):
            return 0
        guess = _guess(slot, entry.ref)
        if credit := self._credit[guess]:
            return merit + 0.75 * min(credit, 4)
        is_outdone = guess[0] in self._solved and self._failures[guess] >= _FAILURES
        return 0 if is_outdone else merit

    def _merit(self, slot: Slot, entry: KnownValue) -> float:
        affinity = self._affinity(slot, entry)
        if affinity <= 0:
            return 0
        # A relative link is no `uri`, but the server that gave it takes it.
        if (suits := 0 if entry.is_link and slot.wants_link else _suits_type(slot, entry.sample)) is None:
            return 0
        standing = 1.5 if entry.created else 0.5 if entry.own and not entry.name.subject else 0
        # A value that a change merely repeats would make that change a prerequisite.
        side_effect = 0 if entry.created or only_asks(entry.case.operation) or is_structural(slot, entry) else 1
        return affinity + suits + standing - side_effect - 0.2 * entry.cost

    def _affinity(self, slot: Slot, entry: KnownValue) -> float:
        wanted, offered = slot.name, entry.name
        if entry.meant_for:
            meant = entry.meant_for in (slot.operation.label, slot.operation.operation_id)
            is_here = is_at(entry.place, slot.pointer) if entry.place else wanted.words == offered.words
            return 15 if meant and is_here else 0
        if entry.is_link:
            fit = slot.fit(entry.subjects) if slot.collection is None else 0
            return 5 * fit + (2.5 if slot.wants_link else -1) if fit >= 0.75 else 0
        if slot.collection is not None and named_by(entry.sample):
            return 0
        same_holder = max((likeness(slot.context, holder) for holder in entry.holders), default=0)
        structural = is_structural(slot, entry)
        score = 0.0
        if wanted.words == offered.words and (wanted.subject or wanted.key not in self._qualifiable):
            score = (6 if wanted.key and wanted.subject else 4.5) + 2 * same_holder
        if offered.key and (fit := 1 if structural and not offered.subject else slot.fit(entry.subjects)):
            score = max(score, 5 * fit + _key_bonus(slot, offered.key) + same_holder * fit)
        ends_alike = offered.words and wanted.words[-len(offered.words) :] == offered.words
        if wanted.key is None and ends_alike and not slot.wants_link:
            # `{flowAlias}` names the very field, so it comes before any id.
            about = wanted.words[: -len(offered.words)]
            fit = 1 if structural else max((likeness(about, holder) for holder in entry.holders), default=0)
            score = max(score, 9 * fit)
        if slot.collection is not None and _produces_at(shape(entry.case.operation), slot.collection):
            # Whatever its collection shows may be the key, under any name and at any depth.
            is_made_here = not is_item(entry.case.operation) or entry.selector.pointer[:1] == ("path",)
            score = max(score, is_made_here * (5 if entry.is_fresh else 1.3 if structural else 4.2 * bool(offered.key)))
        elif slot.collection is not None and wanted.words == offered.words and _is_loose_result(entry):
            score = max(score, 4.2)
        return score + 2.5 if score and structural else score


def _is_loose_result(entry: KnownValue) -> bool:
    """The key that an action such as `POST /send` gives does not say what it is the key of. A number fits anywhere."""
    operation, is_answer = entry.case.operation, entry.selector.source == "response"
    is_action = not (only_asks(operation) or operation.path_names or names_collection(operation))
    return is_action and is_answer and entry.own and bool(entry.name.key) and not str(entry.sample).isdecimal()


def _guess(slot: Slot, ref: Ref) -> tuple[object, ...]:
    return (slot.collection and slot.collection[-1], slot.name.words), ref.case.operation, ref.selector


def _all_words(entry: KnownValue) -> set[str]:
    return {*entry.name.words, *(word for holder in entry.holders for word in holder)} - KEYS


def _as_its_sources(linked: KnownValue, sources: list[KnownValue], played: Played) -> KnownValue:
    """A link says where a value goes, not whose it is. That depends on where the value came from."""
    sent = [(pointer[-1], leaf) for pointer, leaf in leaves(played.case.values)]

    def is_made(source: KnownValue) -> bool:
        if source.selector.source == "request":
            return source.created and isinstance(played.case.get(source.selector.pointer), Unique)
        # What the answer merely repeats, as the category of a new post, was there before.
        name = source.selector.pointer[-1:]
        repeated = any((key,) == name and not isinstance(leaf, Unique) for key, leaf in sent)
        return source.created and not source.is_foreign_key and not repeated

    # Digits joined to a number are another number.
    is_altered = bool(linked.selector.parts) and str(linked.sample).isdecimal()
    passed = [played.case.get(source.selector.pointer) for source in sources if source.selector.source == "request"]
    return replace(
        linked,
        own=bool(sources) and not is_altered and all(source.own and not source.is_foreign_key for source in sources),
        created=not is_altered and any(map(is_made, sources)),
        passed_on=not is_altered and any(isinstance(leaf, Ref) and leaf.ours for leaf in passed) and len(sources) == 1,
    )


def _is_ours(pointer: Pointer, create: Played) -> bool:
    """Whether the list's item that has this place shows a unique value of the create, as in the answer to a batch."""
    item = dig(create.response.json, pointer[: pointer.index(list_position(pointer) or 0) + 1])
    names = [create.sent.get(place) for place in unique_places(create.case)]
    return any(leaf in names for _, leaf in leaves(item))


def is_structural(slot: Slot, entry: KnownValue) -> bool:
    """Whether the paths alone say that the entry's operation makes or lists what the slot names."""
    if slot.collection is None or not entry.own:
        return False
    producer = entry.case.operation
    return _produces_at(shape(producer), slot.collection) and (not is_item(producer) or not producer.safe)


def _produces_at(producer: Shape, collection: Shape) -> bool:
    return producer in (collection, (*collection, "{}")) and (producer != collection or "{}" not in producer[-1])


def _key_bonus(slot: Slot, offered: str) -> float:
    wanted = slot.name.key
    if wanted is None:
        # `project` wants the project's name if it is plain text, else its id.
        schema = slot.schema.main
        by_name = schema.types in ((), ("string",), ("string", "null")) and schema.flat.get("format") != "uuid"
        return 1.5 if offered in SAME_KEYS[1 if by_name else 0] else 0.75 if offered != "titl" else 0
    if offered == wanted or offered in slot.name.words:
        return 2
    return 1.5 if any(wanted in group and offered in group for group in SAME_KEYS) else -0.5


def _suits_type(slot: Slot, sample: Any) -> float | None:
    if slot.schema.accepts(sample):
        return 0
    if slot.pointer[0] == "body":
        return None
    if slot.collection is not None and "pattern" in slot.schema.main.flat and re.fullmatch(r"[\w-]+", str(sample)):
        return -2.5  # The server knows its keys better than the document does.
    # Parameters are text, so 7 and "7" are the same there.
    other = str(sample) if isinstance(sample, int) else int(sample) if str(sample).isdecimal() else None
    return -0.5 if other is not None and slot.schema.accepts(other) else None
