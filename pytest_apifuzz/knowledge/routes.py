"""What the paths of an API say about its resources."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from pytest_apifuzz.lexicon import KEYS, Words, unwrapped, words
from pytest_apifuzz.lexicon.paths import ASKING, CHANGING, CREATING, DELETING, DESTROYING, NO_NOUNS
from pytest_apifuzz.spec.model import PATH_VARIABLE, Operation

Shape = tuple[str, ...]
"""A path's segments, with `{}` for each variable."""


_MOST_ACTIONS = 4

per_operation = lru_cache(maxsize=8192)


@per_operation
def shape(operation: Operation) -> Shape:
    return tuple(PATH_VARIABLE.sub("{}", operation.route).strip("/").split("/"))


@per_operation
def positions(operation: Operation) -> dict[str, int]:
    """The segment that each path variable is in."""
    segments = operation.route.strip("/").split("/")
    return {name: index for index, segment in enumerate(segments) for name in PATH_VARIABLE.findall(segment)}


def is_item(operation: Operation) -> bool:
    """Whether the path ends in a key, as `/pets/{id}` does."""
    return "{}" in shape(operation)[-1]


def noun(segments: Shape, besides: Words = ()) -> Words:
    """The kind of thing that a path is about: `pet` for `/pets/{}`, `/pets/search` and `/pets/by-name/{}`."""
    for segment in reversed(segments):
        phrase = words(segment)
        if "{}" in segment or re.fullmatch(r"v\d+", segment) or phrase == besides:
            continue
        verbs = _verbs(segment) & NO_NOUNS
        phrase = tuple(word for word in phrase if word not in verbs)
        if phrase and not (len(phrase) == 1 and phrase[0] in KEYS and segment[-1] != "s"):
            return phrase
    return ()


@per_operation
def acted_on(operation: Operation) -> Words:
    """The noun without a verb that changes or deletes: `pet` for `/updatePet` and `/pets/delete`."""
    segments = shape(operation)
    verbs = _verbs(segments[-1]) & (CHANGING | DESTROYING)
    return tuple(word for word in noun(segments) if word not in verbs) or noun(segments[:-1])


@per_operation
def subjects(operation: Operation) -> tuple[Words, ...]:
    """What the operation's answer is about, by its path and by the name of its schema."""
    *_, before, last = ("", *shape(operation))
    phrases = [noun(shape(operation))]
    if before.endswith("s") and not last.endswith(("s", "}")):  # /devices/ping is about a device
        phrases.append(noun((before,)))
    for status, answer in operation.answers.items():
        for content in answer.contents[:1] if status.startswith("2") else ():
            schema = content.schema.main
            schema = schema.items if "array" in schema.types else schema
            phrases.append(unwrapped(words(schema.name or "")))
    return tuple(dict.fromkeys(phrase for phrase in phrases if phrase))


def common_length(one: Shape, other: Shape) -> int:
    for index, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs and not (mine.startswith("{}") and theirs.startswith("{}")):
            return index
    return min(len(one), len(other))


@per_operation
def shared_variables(one: Operation, other: Operation) -> tuple[tuple[str, str], ...]:
    """The pairs of variables that stand in the same place of the two paths' common beginning."""
    common = common_length(shape(one), shape(other))
    pairs = zip(positions(one).items(), positions(other).items(), strict=False)
    return tuple((mine, theirs) for (mine, at), (theirs, there) in pairs if at == there < common)


def _loosely(segments: Shape) -> Shape:
    """`{}.json` counts as `{}`, as it does for `common_length`."""
    return tuple("{}" if segment.startswith("{}") else segment for segment in segments)


def _verbs(segment: str) -> set[str]:
    """The words that may be verbs. A plural is none: `/lists` and `/saved-searches` hold things."""
    return set(words(segment)[: -1 if segment.endswith("s") else None])


def _last_words(operation: Operation) -> set[str]:
    return _verbs(shape(operation)[-1])


@per_operation
def only_asks(operation: Operation) -> bool:
    """A safe method, or a search that uses POST for the sake of its body."""
    last = _last_words(operation)
    writes = last & (CREATING | CHANGING | DESTROYING)  # as in `/updateList` and `/get-or-create`
    return operation.safe or (operation.method == "POST" and bool(last & ASKING) and not writes)


@per_operation
def destroys(operation: Operation) -> bool:
    return operation.method == "DELETE" or (not operation.safe and bool(_last_words(operation) & DESTROYING))


def deletes(operation: Operation) -> bool:
    """A reset or a restart destroys too, but leaves the resource there."""
    return operation.method == "DELETE" or (not operation.safe and bool(_last_words(operation) & DELETING))


def says_create(operation: Operation) -> bool:
    return bool(_last_words(operation) & CREATING)


def names_collection(operation: Operation) -> bool:
    """As `POST /posts/{id}/comments` and `POST /createPost` do, and `POST /posts/{id}/publish` does not."""
    return shape(operation)[-1].endswith("s") or says_create(operation)


def alters(operation: Operation) -> bool:
    """Whether its last segment has a verb that changes or destroys."""
    return bool(_last_words(operation) & (CHANGING | DESTROYING))


class Routes:
    """The operations that may be sent, by path."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.operations = tuple(operations)
        self._by_shape: defaultdict[Shape, dict[str, Operation]] = defaultdict(dict)
        for operation in self.operations:
            self._by_shape[shape(operation)].setdefault(operation.method, operation)

    @cached_property
    def _index(self) -> dict[object, list[Operation]]:
        index = defaultdict(list)
        for operation in self.operations:
            segments = _loosely(shape(operation))
            keys: list[object] = [segments[:length] for length in range(len(segments) + 1)]
            keys += [word[:3] for word in noun(shape(operation))[-1:]]
            if not operation.path_names:
                keys += [(("says",), word) for word in set(words(" ".join(shape(operation)[-2:])))]
                keys += [("deletes", acted_on(operation))] if deletes(operation) else []
            for key in keys:
                index[key].append(operation)
        return index

    def beneath(self, segments: Shape) -> list[Operation]:
        """Those whose path begins with these segments."""
        return self._index.get(_loosely(segments), [])

    def named_like(self, kind: Words) -> list[Operation]:
        """Few, among which are all whose noun ends in the same word as `kind`, or in an abbreviation of it."""
        return self._index.get(kind[-1][:3], []) if kind else self.beneath(())

    def keyless_about(self, kind: Words) -> list[Operation]:
        """Those without a key whose path ends in words about it, as `/notes.archive` does."""
        return self._index.get((("says",), *kind[-1:]), [])

    def at(self, segments: Shape, *methods: str) -> list[Operation]:
        here = self._by_shape.get(segments, {})
        return [here[method] for method in methods if method in here]

    def makers_of(self, operation: Operation) -> list[Operation]:
        """The writes that give a list its items, or a single thing its existence."""
        if is_item(operation) or operation.method not in ("GET", "PATCH", "DELETE"):
            return []
        methods = ("POST", "PUT") if operation.path_names or operation.method == "DELETE" else ("POST",)
        makers = [maker for maker in self.at(shape(operation), *methods) if not only_asks(maker)]
        # Where the client chooses the key, the create is on the item's path.
        return makers or (self.at((*shape(operation), "{}"), "PUT", "POST")[:1] if operation.method == "GET" else [])

    def deleters_of(self, create: Operation) -> list[Operation]:
        """Those that take no key in their path, as `DELETE /pets?id=1` and `POST /deletePet`."""
        return self._index.get(("deletes", noun(shape(create))), [])

    def actions_near(self, operation: Operation) -> list[Operation]:
        """The writes beside it, on the same resource, that may have to come first. The nearest path first."""
        mine = shape(operation)
        after_key = max((index + 1 for index, segment in enumerate(mine) if "{}" in segment), default=1)

        def closeness(other: Operation) -> int:
            return common_length(mine, shape(other))

        near = [
            other
            for other in self.beneath(mine[: max(after_key, len(mine) - 1)])
            if len(other.path_names) <= len(operation.path_names)
            and not (other is operation or only_asks(other) or destroys(other))
        ]
        is_action = not (only_asks(operation) or is_item(operation) or names_collection(operation))
        removals = self.at(mine[:after_key], "DELETE") if is_action and operation.path_names else []
        return sorted(near, key=lambda other: -closeness(other))[:_MOST_ACTIONS] + [
            op for op in removals if op is not operation
        ]

    def next_keys(self, operation: Operation) -> list[Words]:
        """What the paths beneath it call their next key."""
        count, children = len(operation.path_names), self.beneath((*shape(operation), "{}"))
        return [words(child.path_names[count]) for child in children if child.path_names[count:]]

    def hidden_by(self, create: Operation) -> int:
        """How many operations lie beneath what it makes."""
        item = shape(create) if is_item(create) else (*shape(create), "{}")
        return len(self.beneath(item)) if self.may_create(create) else 0

    def may_create(self, operation: Operation) -> bool:
        """By the document alone. What an answer says is weighed in `created`."""
        if operation.method not in ("POST", "PUT") or only_asks(operation) or destroys(operation):
            return False
        if operation.method == "PUT" and is_item(operation):
            return True
        return (
            "201" in operation.answers
            # Beneath a resource, an accepted verb is an action on it; an accepted plural is a new child.
            or ("202" in operation.answers and (not operation.path_names or shape(operation)[-1].endswith("s")))
            or (*shape(operation), "{}") in self._by_shape
            or says_create(operation)
            or (operation.method == "POST" and bool(self.at(shape(operation), "GET")))
        )
