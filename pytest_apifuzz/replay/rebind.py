"""Finding the ids in recorded requests that earlier responses produced, and turning them into variables."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any
from urllib.parse import unquote, unquote_plus

from pytest_apifuzz.lexicon import CHOSEN_KEYS, ISSUED_KEYS, words
from pytest_apifuzz.lexicon.paths import MAKING
from pytest_apifuzz.model.refs import LAST_SEGMENT
from pytest_apifuzz.replay.fields import json_scalars
from pytest_apifuzz.scenario.computed import names_needed
from pytest_apifuzz.scenario.model import (
    Body,
    Expr,
    FormBody,
    JsonBody,
    MultipartBody,
    Part,
    RawBody,
    Save,
    Scenario,
    Step,
    Text,
    Unique,
)
from pytest_apifuzz.scenario.templates import joined, json_path, parts_of
from pytest_apifuzz.spec.model import SAFE_METHODS
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.messages import Response, is_json

REMEMBERED = 5000
"""How many values an endless trace can still refer to."""

Renew = Callable[[str, str], Unique | None]
"""Given a field's name (empty in the path) and its recorded value: how to make it anew, if it must be unique."""


@dataclass(frozen=True)
class _SavedValue:
    variable: str
    value: str
    owners: frozenset[str]
    """The kinds of thing that it may identify: `post`, from POST /posts or from a field `post_id`."""
    is_id: bool


def _distinctive(value: str) -> bool:
    """Too odd to turn up in a request by chance. Dates are not."""
    return bool(re.fullmatch(r"(?![0-9]{4}-[0-9]{2}-[0-9]{2})(?=.*[0-9])\S{8,}", value))


def _kind(name: str, *, of_id: bool = False) -> str:
    """The same for `blog-posts` and `blogposts`, and for the id `blogPostId`."""
    return "".join(words(name)[: -1 if of_id else None])


def _is_id(name: str) -> bool:
    return name[-1:].isalpha() and not ISSUED_KEYS.isdisjoint(words(name)[-1:])


def _is_bare_id(name: str) -> bool:
    return _is_id(name) and len(words(name)) == 1


def _collection(method: str, path: list[str]) -> frozenset[str]:
    """What a request to this path is about."""
    named = (word for word in path if word and not (word.isdigit() or _distinctive(word)))
    nouns = [word for word in named if word.endswith("s") or _kind(word) not in MAKING]
    # The last segment of a PUT may be a name that the client chose.
    return frozenset(map(_kind, nouns[-2 if method == "PUT" and nouns[-1:] == path[-1:] else -1 :]))


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Shallow ones first. Lists are left out: by position, a fresh server's list names some other resource."""
    if isinstance(value, dict) and len(keys) < 3:
        yield from (((*keys, key), str(entry)) for key, entry in value.items() if type(entry) in (str, int))
        for key, entry in value.items():
            yield from _leaves(entry, (*keys, key))


def created_id(response: Response) -> str | None:
    """The id of the resource that this response describes."""
    return next((value for keys, value in _leaves(response.json) if _is_bare_id(keys[-1]) and len(keys) < 3), None)


def rebind(scenario: Scenario, *, stale_ids: bool = False) -> Scenario:
    """The same scenario, fit for a fresh server."""
    binder = Rebinder(stale_ids=stale_ids, taken={*scenario.variables, *(n for s in scenario.steps for n in s.save)})
    bound = [binder.bind(step) for step in scenario.steps]
    needed = {name for step in bound for name in names_needed(step)}
    steps = (
        replace(new, save={name: save for name, save in new.save.items() if name in needed or name in old.save})
        for old, new in zip(scenario.steps, bound, strict=True)
    )
    return replace(scenario, steps=tuple(steps))


class Rebinder:
    """Takes recorded steps in order. Each comes back using earlier steps' variables, and saving its own."""

    def __init__(self, *, stale_ids: bool = False, taken: set[str] | None = None) -> None:
        self.uniques: dict[str, Unique] = {}
        """The variables that `renew` has asked for, until the caller takes them."""
        self._stale_ids, self._taken = stale_ids, taken or set()
        self._products: OrderedDict[str, list[_SavedValue]] = OrderedDict()
        self._renewed: OrderedDict[str, str] = OrderedDict()
        self._newest: dict[str, _SavedValue] = {}
        self._numbers = count(1)
        self._renew: Renew | None = None
        self._path: list[str] = []

    def bind(self, step: Step, renew: Renew | None = None) -> Step:
        self._renew, self._path = renew, str(parts_of(step.target)[0]).partition("?")[0].split("/")
        bound = replace(
            step,
            target=self._target(step.target, step.recorded) if isinstance(step.target, str) else step.target,
            headers=tuple((name, self._words(text, name)) for name, text in step.headers),
            body=self._body(step.body, step.media_type),
        )
        # The body of a recorded 304 is the browser's copy, which the live answer does not have.
        answer = step.recorded if step.recorded and step.recorded.status != 304 else None
        saves = dict(self._saves(step, answer)) if answer and 200 <= answer.status < 400 else {}
        for remembered in (self._products, self._renewed):
            while len(remembered) > REMEMBERED:
                remembered.popitem(last=False)
        return replace(bound, save={**saves, **step.save})

    def _variable(self, word: str) -> str:
        names = (f"{re.sub(r'[^A-Za-z0-9]+', '_', word).strip('_')[:30] or 'value'}_{n}" for n in self._numbers)
        return next(name for name in names if name not in self._taken)

    def _saves(self, step: Step, response: Response) -> Iterator[tuple[str, Save]]:
        writes, sent = step.method not in SAFE_METHODS, f"{step.target} {step.body}"
        collection = _collection(step.method, self._path)
        offers = [
            (keys[-1], value, Save(json=json_path(keys)), keys[:-1])
            for keys, value in islice(_leaves(response.json), 100)
        ]
        if location := re.search(LAST_SEGMENT, response.header("Location") or ""):
            offers.append(("id", location[1], Save(header="Location", regex=LAST_SEGMENT), ()))
        offers.append(("etag", response.header("ETag") or "", Save(header="ETag"), ()))
        seen = {"", *([] if writes else self._products.keys() & {value for _, value, _, _ in offers})}
        depth = None
        for key, value, save, parents in offers:
            is_id = _is_id(key)
            names_it = writes and (is_id or (words(key) in CHOSEN_KEYS and len(parents) < 2))
            if value in seen or value in self._renewed or not (names_it or (_distinctive(value) and value not in sent)):
                continue
            seen.add(value)
            prefix = _kind(key, of_id=True) if is_id else ""
            # In {"id": 5, "seller": {"id": 1}} only the first id is the collection's; in {"data": {"id": 5}} it is too.
            depth = len(parents) if depth is None and is_id and not prefix else depth
            own = collection if save.header or depth in (None, len(parents)) else frozenset()
            owners = frozenset({prefix}) if prefix else own.union(map(_kind, parents[-1:]))
            product = _SavedValue(self._variable(key), value, owners, is_id)
            self._products[value] = [*self._products.pop(value, [])[-7:], product]
            if self._stale_ids and step.method == "POST" and _is_bare_id(key) and own and save.json:
                self._newest["/".join(self._path).rstrip("/")] = product
            yield product.variable, save

    def _find(self, value: str, name: str, owners: set[str]) -> Expr | None:
        """A short value such as 1 counts only where the place says whose id it is: not in `page=1`."""
        if value not in self._renewed and self._renew and (unique := self._renew(name, value)):
            self._renewed[value] = self._variable(name or "name")
            self.uniques[self._renewed[value]] = unique
        if value in self._renewed:
            self._renewed.move_to_end(value)
            return Expr(self._renewed[value])
        products = self._products.get(value, [])[::-1]
        fitting = [product for product in products if product.owners & owners and (product.is_id or not name)]
        place_of_id = not name or _is_id(name)
        unmistakable = [p for p in products if _distinctive(value) or (place_of_id and p.is_id and len(value) > 3)]
        for product in fitting + unmistakable:
            self._products.move_to_end(value)
            return Expr(product.variable)
        return None

    def _field(self, name: str, value: str) -> Expr | None:
        owner = _kind(name, of_id=_is_id(name))
        about_this_route = owner in ("", "parent")
        return self._find(value, name or "?", set(map(_kind, self._path)) - {""} if about_this_route else {owner})

    def _target(self, target: str, recorded: Response | None) -> Text:
        parts: list[str | Expr] = []
        owner = ""
        for index, segment in enumerate(self._path[1:], 1):
            found = self._find(unquote(segment), "", {owner}) or self._stale(index, recorded)
            owner = owner if found else _kind(segment)
            parts += ["/", found or segment]
        _, mark, query = target.partition("?")
        return joined([*parts, mark, *self._pairs(query)])

    def _stale(self, index: int, recorded: Response | None) -> Expr | None:
        """Some of RESTler's checkers create the resource again without logging it, and use the later id."""
        product, segment = self._newest.get("/".join(self._path[:index])), self._path[index]
        if product is None or recorded is None or recorded.status == 404:
            return None
        if re.fullmatch("[0-9]{1,20} [0-9]{1,20}", f"{segment} {product.value}"):
            later = 0 < int(segment) - int(product.value) <= 1000
        else:
            later = _distinctive(segment) and len(segment) == len(product.value)
        return Expr(product.variable) if later else None

    def _pairs(self, query: str) -> Iterator[str | Expr]:
        for index, pair in enumerate(query.split("&")):
            name, equals, value = pair.partition("=")
            yield from ("&" * bool(index), name, equals, self._field(unquote_plus(name), unquote_plus(value)) or value)

    def _words(self, text: Text, name: str) -> Text:
        if not isinstance(text, str):
            return text
        if whole := self._field(name, text):
            return whole
        pieces = re.split(r"([\w.~+/-]{8,}=*)", text)
        return joined(self._find(word, "?", set()) or word for word in pieces)

    def _body(self, body: Body | None, media_type: str) -> Body | None:
        match body:
            case RawBody(str(text)) if is_json(media_type):
                return RawBody(joined(self._json_text(text)))
            case RawBody(str(text)) if media_type == FORM:
                return RawBody(joined(self._pairs(text)))
            case RawBody(str(text)):
                return RawBody(self._words(text, "?"))
            case JsonBody(value):
                return JsonBody(self._json_value("", value))
            case FormBody(fields):
                return FormBody(tuple((name, self._words(text, name)) for name, text in fields))
            case MultipartBody(parts):
                return MultipartBody(tuple(map(self._part, parts)))
        return body

    def _part(self, part: Part) -> Part:
        is_field = isinstance(part.content, str) and part.filename is None
        return replace(part, content=self._words(str(part.content), part.name)) if is_field else part

    def _json_text(self, text: str) -> Iterator[str | Expr]:
        """Works on the text, so that spacing, repeated keys and broken JSON go out as recorded."""
        position = 0
        for name, start, end in json_scalars(text):
            if found := self._field(name, text[start:end]):
                yield from (text[position:start], found)
                position = end
        yield text[position:]

    def _json_value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._json_value(key, entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [self._json_value(name, entry) for entry in value]
        found = self._field(name, str(value)) if type(value) in (str, int) else None
        return value if found is None else joined([found]) if isinstance(value, str) else found
