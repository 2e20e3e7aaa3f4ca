"""Every list of English words about APIs. Names are stemmed, so that `petId`, `pet_id` and `pets-ID` are one."""

from __future__ import annotations

import re
from functools import lru_cache

from snowballstemmer.english_stemmer import EnglishStemmer

Words = tuple[str, ...]

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d|\w{3}, \d\d \w{3} \d{4} ")
_RUN_TOGETHER = re.compile(r"(?!(?:in)?valid|android|hybrid|rename)(.{3,})(id|name|path)")


@lru_cache(maxsize=1 << 15)
def words(name: str) -> Words:
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        joined = _RUN_TOGETHER.fullmatch(word)
        found += joined.groups() if joined else [word]
    return tuple(EnglishStemmer().stemWords(found))  # one stemmer cannot serve two threads


def plain_words(name: str) -> list[str]:
    """As they are written, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(words(text))


def phrases(text: str) -> frozenset[Words]:
    """Whole names, which may have several words each."""
    return frozenset(map(words, text.split()))


_KINDS_OF_KEY = "id uuid guid uid pk identifier", "name login slug handle", "number no num index iid", "sha hash ref"
SAME_KEYS = tuple(map(vocabulary, _KINDS_OF_KEY))
KEYS = vocabulary("key code title").union(*SAME_KEYS)
"""Words for the value that identifies a thing."""
ISSUED_KEYS = vocabulary("id uuid guid key pk")
"""Those that a server makes up."""
CHOSEN_KEYS = phrases("name slug number code login username")
VERSIONS = vocabulary("etag match version revision rev checksum sha hash")
"""Words for a value that a read gives and the next write must repeat."""
PEOPLE = vocabulary("user account owner author assignee member collaborator reviewer follower recipient principal")
ROLES = vocabulary("source target destination parent child default original new old current previous related from to")
"""Words for the part that a thing plays, as in `source_branch`."""
WRAPPERS = vocabulary(
    "data result item value record entry payload response body attributes embedded edge node row object list page "
    "dto model out read public schema resource detail view api info representation"
)
"""Words that name the packaging of a thing, not the thing."""


@lru_cache(maxsize=1 << 16)
def likeness(one: Words, other: Words) -> float:
    """From 0 to 1: how surely two noun phrases name the same kind of thing. The last word counts most."""
    if not one or not other:
        return 0
    if one == other:
        return 1
    agree = [_alike(a, b) for a, b in zip(reversed(one), reversed(other), strict=False)]
    if all(agree):
        return 0.9 if len(one) == len(other) else 0.75
    return 0.5 if agree[0] else 0.35 if set(one) & set(other) else 0


def _alike(one: str, other: str) -> bool:
    """Equal, or one abbreviates the other: `org` and `organization`."""
    return one == other or (min(len(one), len(other)) >= 3 and (one.startswith(other) or other.startswith(one)))


def unwrapped(phrase: Words) -> Words:
    """`Pet` for `PetListResponse`."""
    while phrase and phrase[-1] in WRAPPERS:
        phrase = phrase[:-1]
    return phrase


def is_date(value: object) -> bool:
    """With or without a time of day."""
    return isinstance(value, str) and bool(re.match(r"\d{4}-\d\d-\d\d($|[T ]\d)", value))


def is_time(*values: object) -> bool:
    return all(isinstance(value, str) and _TIME.match(value) for value in values)
