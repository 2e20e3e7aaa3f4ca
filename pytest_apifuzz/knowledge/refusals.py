"""Reading a refusal: which fields it complains about, and in what words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_apifuzz.generate.fields import Field, content_of, fields_of
from pytest_apifuzz.knowledge.routes import noun, shape
from pytest_apifuzz.lexicon import Words, unwrapped, words
from pytest_apifuzz.lexicon.sentences import (
    ECHO_KEYS,
    ENVELOPE_KEYS,
    NAMES_REQUIRED,
    NO_KIND,
    OF_ENVELOPES,
    PLACE_KEYS,
    QUOTED_WORD,
    SAYS_SWITCHED_OFF,
    SAYS_TAKEN,
    SPELT_PLACE,
)
from pytest_apifuzz.model.case import ABSENT, Case, Pointer
from pytest_apifuzz.model.refs import Played
from pytest_apifuzz.spec.positions import child_of
from pytest_apifuzz.wire.messages import Response

_WHOLE_REQUEST = ("_schema", "__all__", "__root__", "base", "")
_LOCATIONS = {"body": "body", "json": "body", "query": "query", "querystring": "query", "header": "header"}
_PRINTED_ERROR = re.compile(r"""'loc': \((.*?)\), 'msg': (['"])(.*?)\2[,}]""")
_MAX_TEXT = 2000
_SHORTEST_ECHO = 4


@dataclass(frozen=True)
class Complaint:
    text: str
    field: Field | None = None
    called: Words | None = None
    """If it quotes the field's value, the words before that: `pet` in "no pet with id 4711"."""
    echo: str = ""
    """What was sent in the field."""


def complaints(refused: Played) -> list[Complaint]:
    response, case, fields = refused.response, refused.case, fields_of(refused.case)
    found: list[Complaint] = []
    body = response.json if response.json is not None else re.sub("<[^>]*>", " ", response.text[: _MAX_TEXT * 4])
    for place, text in list(_messages(body, ()))[:20]:
        text = text[:_MAX_TEXT]
        field = _at(place, fields, case)
        if field and (field.schema.main.properties or field.pointer == ("body",)):
            inside = [other for other in fields if other.pointer[:-1] == field.pointer]
            found += [Complaint(text, other) for other in _named_in(text, inside, case)]
        if field and _leaf_name(place) in (words(field.name), ("bodi",), ()):
            found.append(Complaint(text, field))
        elif place and (
            re.search("required|missing|blank|empty", text, re.IGNORECASE)
            or case.get(_undocumented(place, case).pointer) is not ABSENT
        ):
            found += [Complaint(text, _undocumented(place, case))] + [Complaint(text, field)] * bool(field)
        elif field:
            found.append(Complaint(text, field))
        else:
            for sentence in re.split(r"[;\n]|\. |, (?=\[)", text):
                meant = _spelt_out_in(sentence, fields) or _named_in(sentence, fields, case)
                named = [Complaint(sentence, other) for other in meant]
                if not named and (wanted := NAMES_REQUIRED.search(sentence)):
                    named = [Complaint(sentence, _undocumented((wanted[1] or wanted[2],), case))]
                found += [*_quoted_in(sentence, fields, refused.sent), *named] or [Complaint(sentence)]
    return [replace(one, echo=str(refused.sent.get(one.field.pointer))) if one.field else one for one in found]


def blames_the_body(refused: Played) -> bool:
    """Whether it names the kind of thing that the body holds, as "role not found" does, and none in the path."""
    content, segments = refused.case.content, shape(refused.case.operation)
    schema = content and content.schema.main
    kind = unwrapped(words(schema.name or schema.items.main.name or "")) if schema else ()
    said = set(words(refused.response.text[:300]))
    keyed = {word for at, segment in enumerate(segments) if "{}" in segment for word in noun(segments[:at])}
    return bool(kind) and said >= set(kind) and said.isdisjoint(keyed)


def is_taken(response: Response) -> bool:
    return response.status == 409 or (
        response.status < 500 and bool(SAYS_TAKEN.search(response.text[:_MAX_TEXT].lower()))
    )


def is_switched_off(response: Response) -> bool:
    """Whether the server says that it does not do this, as it is set up."""
    return response.status == 501 or (response.status != 401 and bool(SAYS_SWITCHED_OFF.search(response.text[:500])))


def gist(response: Response) -> str:
    """Equal for two refusals that say the same about different values."""
    body = response.json if response.json is not None else response.text[:_MAX_TEXT]
    text = " ".join(f"{place} {message}" for place, message in list(_messages(body, ()))[:20])
    return f"{response.status} " + re.sub(r"\b(?=[\w-]*\d)[\w-]+|\b[a-z]{12,}\b", "", text)[:400]


def _messages(tree: Any, place: Pointer) -> Iterator[tuple[Pointer, str]]:
    """Covers both common forms: objects with a location and a message, and maps from field to messages."""
    if isinstance(tree, str):
        # Handlers often answer with `str(error)`, which also repeats the whole input.
        printed = [(tuple(re.findall(r"\w+", where)), text) for where, _, text in _PRINTED_ERROR.findall(tree)]
        yield from printed or [(place, tree)]
    elif isinstance(tree, list):
        for entry in tree:
            yield from _messages(entry, place)
    elif isinstance(tree, dict):
        tree = {**tree, **tree["source"]} if isinstance(tree.get("source"), dict) else tree
        key = next((key for key in PLACE_KEYS if _is_place(tree, key)), None)
        if key:
            texts = [text for name, text in tree.items() if isinstance(text, str) and name not in (key, *ECHO_KEYS)]
            details = [str(tree[name]) for name in ("params", "constraints") if name in tree]
            parts = tree[key] if isinstance(tree[key], list) else re.findall(r"[^./\[\]$#]+", tree[key])
            where = [tree["location"]] if tree.get("location") in list(_LOCATIONS) else []
            yield (*place, *where, *parts), ". ".join(texts + details)
            return
        for name, entry in tree.items():
            is_field = isinstance(entry, list) and name not in ("errors", "detail", "details", "message")
            if is_field or name not in ECHO_KEYS:
                envelope = name in ENVELOPE_KEYS and not is_field and not isinstance(entry, dict)
                plain = envelope or name in ("detail", "details", "message") or words(name)[-1:] == ("error",)
                plain = plain or name in _WHOLE_REQUEST or (not is_field and _is_envelope(name))
                yield from _messages(entry, place if plain else (*place, *name.split(".")))


def _is_envelope(name: str) -> bool:
    said = words(name)
    return OF_ENVELOPES.issuperset(said) and (len(said) > 1 or name in ("msg", "err"))


def _is_place(tree: dict[str, Any], key: str) -> bool:
    value = tree.get(key)
    if key in ("path", "name", "key") and ("status" in tree or (isinstance(value, list) and key != "path")):
        return False  # the request's URL in an error envelope, or a map from a field called "name" to messages
    if isinstance(value, list):
        return len(tree) > 1 and all(isinstance(part, str | int) for part in value) and " " not in str(value[:1])[2:]
    return isinstance(value, str) and len(tree) > 1 and " " not in value


def _leaf_name(place: Pointer) -> Words:
    return next((words(key) for key in reversed(place) if isinstance(key, str) and words(key)), ())


def _at(place: Pointer, fields: Sequence[Field], case: Case) -> Field | None:
    """The deepest field whose names all occur in the place, in order. Frameworks add names of their own between."""
    named = [words(key) for key in place if isinstance(key, str)]

    def within(field: Field) -> bool:
        remaining = iter(named)
        own = [words(key) for key in field.pointer[1:] if isinstance(key, str)]
        return all(name in remaining for name in own) if own else named[:1] == [("bodi",)]

    def depth(field: Field) -> tuple[int, bool, bool]:
        names = sum(isinstance(key, str) for key in field.pointer)
        indexed = isinstance(field.pointer[-1], int) == (not isinstance(place[-1], str) or place[-1].isdecimal())
        return names, indexed, case.get(field.pointer) is not ABSENT

    exact = max(filter(within, fields), key=depth, default=None) if place else None
    return exact or next((field for field in fields if named and words(field.name) == named[-1]), None)


def _spelt_out_in(text: str, fields: Sequence[Field]) -> list[Field]:
    """`items[2].name` is the name of an item, whatever else is called `name`."""
    places = [re.findall(r"\w+", place) for place in SPELT_PLACE.findall(text[:300])]
    pointers = [("body", *(0 if key.isdecimal() else key for key in place)) for place in places]
    return [field for field in fields if field.pointer in pointers]


def _named_in(text: str, fields: Sequence[Field], case: Case) -> list[Field]:
    """The fields whose names the text has. A longer name hides those inside it; a sent field, its namesakes."""
    quoted = set(QUOTED_WORD.findall(text))
    if exact := [field for field in fields if field.name in quoted and case.get(field.pointer[:-1]) is not ABSENT]:
        fields = exact  # "Key 'name' is missing" is not about a field called `key`
    said = f" {' '.join(words(text[:300]))} "
    found: dict[str, Field] = {}
    options = [(doubt, name, field) for field in fields if field.pointer[1:] for doubt, name in _names_of(field, case)]
    for _, name, field in sorted(options, key=lambda option: (option[0], case.get(option[2].pointer) is ABSENT)):
        if name and (phrase := f" {' '.join(name)} ") in said:
            found.setdefault(phrase, field)
    return [field for name, field in found.items() if not any(name != other and name in other for other in found)]


def _names_of(field: Field, case: Case) -> Iterator[tuple[int, Words]]:
    """What prose may call it, each with a doubt: "retention period" is `executionRetentionPeriod`."""
    name, parent = words(field.name), field.pointer[:-1]
    is_near = case.get(parent) is not ABSENT or len(parent) == 1
    if is_near or name[1:]:
        yield (0 if is_near else 2), name
    if len(parent) > 1 and isinstance(parent[-1], str) and isinstance(field.pointer[-1], str):
        yield (0 if is_near else 2), words(parent[-1]) + name
    yield from ((1, name[start:]) for start in range(1, len(name) - 1) if is_near)


def _quoted_in(text: str, fields: Sequence[Field], sent: Case) -> Iterator[Complaint]:
    """Complaints about the fields whose values the text repeats."""
    for field in fields:
        value = sent.get(field.pointer)
        if type(value) not in (str, int) or not str(value):
            continue
        # A short value may be there by chance, unless it stands in quotes.
        edge = "" if len(str(value)) >= _SHORTEST_ECHO else "['\"`]"
        if echo := re.search(rf"(?<![\w-]){edge}{re.escape(str(value))}{edge}(?![\w-])", text):
            called = [word for word in words(text[: echo.start()]) if word not in NO_KIND]
            yield Complaint(text, field, called=tuple(called[-2:]))


def _undocumented(place: Pointer, case: Case) -> Field:
    """A field that the document lacks, or calls read-only."""
    has_body = "body" in case.values or case.operation.method in ("POST", "PUT", "PATCH")
    pointer = ("body", *place) if has_body else ("query", place[-1])
    if place[0] in _LOCATIONS and len(place) > 1:
        pointer = (_LOCATIONS[str(place[0])], *place[1:])
    content = (pointer[:-1] == ("body",) and content_of(case)) or case.operation.inputs.any_json
    schema = child_of(content.schema.main, pointer[-1])
    return Field(pointer, schema, False, "json" if pointer[0] == "body" else "query", str(pointer[-1]), "")
