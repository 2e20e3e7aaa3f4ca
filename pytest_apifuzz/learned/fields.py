"""What the answers to an operation's requests show about its fields: which it needs, their limits, and what works."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_apifuzz.generate.fields import content_of, root_fields
from pytest_apifuzz.knowledge.refusals import complaints
from pytest_apifuzz.learned.records import FieldFact
from pytest_apifuzz.lexicon import ISSUED_KEYS, words
from pytest_apifuzz.lexicon.secret_names import Secrecy, secrecy
from pytest_apifuzz.lexicon.sentences import SAYS_MISSING
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, leaves, map_leaves
from pytest_apifuzz.model.refs import Played, Ref
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import LOCATIONS, Operation
from pytest_apifuzz.spec.positions import child_of
from pytest_apifuzz.spec.schema import Schema

_REFUSALS = (400, 422)
_CONDITION = re.compile(r"\b(one of|either|unless|when|if)\b")
_PLAIN = (str, int, float, bool, type(None))


@dataclass
class _Seen:
    first: Case | None = None
    refused: set[int] = field(default_factory=set)
    """The shapes of those requests."""
    missed: set[Pointer] = field(default_factory=set)
    """The fields that a refusal has called missing."""
    chosen: set[Pointer] = field(default_factory=set)
    """Those that a refusal has asked for only on a condition, or as one of several."""
    always: dict[Pointer, set[str]] = field(default_factory=dict)
    """For each object, the members that it had in every success."""


class FieldEvidence:
    def __init__(self, is_lasting: Callable[[Any], bool]) -> None:
        self._is_lasting = is_lasting
        self._seen: defaultdict[Operation, _Seen] = defaultdict(_Seen)

    def notice(self, played: Played) -> None:
        case, seen = played.case, self._seen[played.case.operation]
        seen.first = seen.first or case
        if played.succeeded:
            for pointer, members in _objects({location: {} for location in LOCATIONS} | dict(case.values)):
                seen.always.setdefault(_folded(pointer), set(members)).intersection_update(members)
        elif played.response.status in _REFUSALS and case.identity == "user":
            seen.refused.add(_shape(case))
            said = [(one.field.pointer, one.text.lower()) for one in complaints(played) if one.field]
            fields_in = Counter(text for _, text in set(said))
            for pointer, text in said:
                if case.get(pointer) is ABSENT and SAYS_MISSING.search(text):
                    is_choice = _CONDITION.search(text) or (fields_in[text] > 1 and " or " in text)
                    (seen.chosen if is_choice else seen.missed).add(_folded(pointer))

    def facts(self, operation: Operation, success: Played | None, stated: Mapping[Pointer, Json]) -> list[FieldFact]:
        case = success.case if success else Case(operation, {})
        required = set(self._required(case))
        rules = {_folded(pointer): self._rules(case, pointer, keywords) for pointer, keywords in stated.items()}
        # What an attack has stumbled on holds random values.
        examples = dict(self._examples(case, required)) if success and success.exchange.origin == "reach" else {}
        media_type = content.media_type if (content := content_of(case)) else ""
        return [
            FieldFact(pointer, media_type, pointer in required, rules.get(pointer, {}), examples.get(pointer))
            for pointer in sorted({*required, *filter(rules.get, rules), *examples}, key=str)
            if self._is_lasting(list(pointer))
        ]

    def _required(self, case: Case) -> Iterator[Pointer]:
        """No request succeeded without it, and one was refused for that."""
        seen, documented = self._seen[case.operation], {root.pointer for root in root_fields(case) if root.required}
        for holder, members in _objects(dict(case.values)):
            for name in seen.always.get(_folded(holder), set()) & members.keys() if holder else ():
                pointer, parent = (*holder, name), _schema_at(case, holder)
                is_proven = _folded(pointer) in seen.missed or _shape(case.set(pointer, ABSENT)) in seen.refused
                is_known = holder == ("path",) or pointer in documented or (parent and name in parent.main.required)
                if is_proven and not is_known and _folded(pointer) not in seen.chosen and _schema_at(case, pointer):
                    yield _folded(pointer)

    def _rules(self, case: Case, pointer: Pointer, keywords: Json) -> Json:
        """Without those that a success contradicts, and without a list of the things that exist just now."""
        if (schema := _schema_at(case, pointer)) is None:
            return {}
        rules, given = (
            {key: value for key, value in keywords.items() if schema.main.flat.get(key) != value},
            case.get(pointer),
        )
        if "enum" in rules and (isinstance(given, Ref) or _is_private(pointer) or not self._is_lasting(rules["enum"])):
            del rules["enum"]
        if "enum" in rules and schema.data and schema.accepts(None) and None not in rules["enum"]:
            rules["enum"] = [*rules["enum"], None]
        holds = (key for key in rules if not _is_plain(given) or schema.family.wrap({key: rules[key]}).accepts(given))
        return {key: rules[key] for key in sorted(holds)}

    def _examples(self, case: Case, required: set[Pointer]) -> Iterator[tuple[Pointer, Any]]:
        """The values that the search had to find: those that its first request lacked or had otherwise."""
        first = self._seen[case.operation].first or case
        for pointer, _ in leaves(dict(case.values)):
            # A value in a list of values, or in one of several alternatives, works only together with the rest.
            while pointer[1:] and (isinstance(pointer[-1], int) or not _schema_at(case, pointer)):
                pointer = pointer[:-1]
            schema, value, before = _schema_at(case, pointer), case.get(pointer), first.get(pointer)
            is_needed = before is not ABSENT or any(_folded(pointer)[: len(one)] == one for one in required)
            if schema and is_needed and value != before and _is_plain(value) and schema.accepts(value):
                is_private = pointer[0] == "path" or any(_is_private(inner) for inner, _ in leaves(value, pointer))
                if not is_private and self._is_lasting(value) and value not in schema.flat.get("examples", ()):
                    yield _folded(pointer), value


def _schema_at(case: Case, pointer: Pointer) -> Schema | None:
    """None if nothing can be said of the place. Within alternatives, it would be said of all of them."""
    root = next((root for root in root_fields(case) if root.pointer == pointer[: len(root.pointer)]), None)
    if root is None:
        return case.operation.inputs.any_json.schema if len(pointer) == 2 and pointer[0] == "query" else None
    schema = root.schema
    for key in pointer[len(root.pointer) :]:
        is_union = sum(branch.flat.get("type") != ["null"] for branch in schema.branches) > 1
        if is_union or schema.main.prefix or (key not in schema.main.properties and schema.main.additional is None):
            return None
        schema = child_of(schema.main, key)
    return schema


def _objects(tree: Any, pointer: Pointer = ()) -> Iterator[tuple[Pointer, dict[str, Any]]]:
    if isinstance(tree, dict):
        yield pointer, tree
    for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield from _objects(part, (*pointer, key))


def _folded(pointer: Pointer) -> Pointer:
    return tuple(0 if isinstance(key, int) else key for key in pointer)


def _shape(case: Case) -> int:
    """Equal for requests that differ only in which resources they name, and in their fresh names."""
    values = map_leaves(dict(case.values), lambda _, leaf: leaf.case.operation if isinstance(leaf, Ref) else leaf)
    objects = (pointer for pointer, _ in _objects(values.get("body"), ("body",)))
    said = frozenset([*objects, *((pointer, repr(leaf)) for pointer, leaf in leaves(values))])
    return hash((said, case.content and case.content.media_type, *(earlier.operation for earlier in case.after)))


def _is_plain(value: Any) -> bool:
    return all(type(leaf) in _PLAIN for _, leaf in leaves(value))


def _is_private(pointer: Pointer) -> bool:
    """Whether its name is that of an id or a secret."""
    name = next(key for key in reversed(pointer) if isinstance(key, str))
    return not ISSUED_KEYS.isdisjoint(words(name)[-1:]) or secrecy(name) > Secrecy.POSSIBLE
