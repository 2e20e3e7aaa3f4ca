"""Finding a field in an answer."""

from __future__ import annotations

from typing import Any

from pytest_apifuzz import ABSENT, Field, Played
from pytest_apifuzz.lexicon import WRAPPERS, Words, is_date, is_time, vocabulary, words
from pytest_apifuzz.lexicon.fields import SELF_CHANGING

Pointer = tuple[str | int, ...]
_ENVELOPES = vocabulary("data attributes node")


def name_of(pointer: Pointer) -> Words:
    """The words of a place, without envelopes: `title` for `data.attributes.title`."""
    *outer, last = [key for key in pointer if isinstance(key, str)] or [""]
    return tuple(word for key in outer for word in words(key) if word not in _ENVELOPES) + words(last)


def values_in(tree: Any, at: Pointer = ()) -> dict[Pointer, Any]:
    """Each single value, by its place."""
    if not isinstance(tree, dict | list):
        return {at: tree}
    members = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {place: leaf for key, member in members for place, leaf in values_in(member, (*at, key)).items()}


def record_place(answer: Any) -> Pointer:
    """Where the resource is in the answer: inside an envelope such as `{"data": ..., "requestId": ...}`, if any."""
    if not isinstance(answer, dict) or "id" in answer:
        return ()
    objects = [key for key, value in answer.items() if isinstance(value, dict)]
    wrappers = [key for key in objects if words(key) and WRAPPERS.issuperset(words(key))]
    return tuple((wrappers or (objects if len(answer) <= 2 else []))[:1])


def place_in(read: Played, field: Field) -> Pointer | None:
    """Where a read shows a field of a write's body, if it does."""
    places = [(*wrapper, *field.pointer[1:]) for wrapper in ((), record_place(read.response.json))]
    return next((place for place in places if read.at(place) is not ABSENT and 0 not in place), None)


def is_as_sent(sent: Any, shown: Any) -> bool:
    """A server may respell a time or a decimal, and make objects of a list's items."""
    if isinstance(sent, list):
        return isinstance(shown, list) and len(shown) == len(sent)
    if is_date(sent) and is_date(shown):
        return bool(sent[:7] == shown[:7])
    if isinstance(shown, str) and shown.replace(".", "", 1).isdecimal() and type(sent) in (int, float):
        return bool(float(shown) == sent)
    return isinstance(sent, str | int | float) and sent == shown


def changes_by_itself(place: Pointer, *values: Any) -> bool:
    """A time or a version, which any write moves on."""
    return (bool(values) and is_time(*values)) or not SELF_CHANGING.isdisjoint(name_of(place))
