"""Response processors: they pick out of a successful exchange the values that other requests may want."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pytest_apifuzz.knowledge.addresses import is_own_link, named_by
from pytest_apifuzz.knowledge.links import consumer_of, given_values
from pytest_apifuzz.knowledge.routes import noun, shape
from pytest_apifuzz.lexicon import KEYS, unwrapped, words
from pytest_apifuzz.lexicon.fields import JOBS, MAY_BE_KEYS, OF_RESULTS
from pytest_apifuzz.model.case import Pointer, dig, leaves
from pytest_apifuzz.model.refs import LAST_SEGMENT, Played, Ref, Selector, list_position, sent_by
from pytest_apifuzz.scenario.model import Unique
from pytest_apifuzz.wire.transport import split_origin

_LOCATION = Selector("location", ("Location",))
_MAX_DEPTH = 5
_MOST_ITEMS = 12
_MAX_TEXT, _MAX_TOKEN = 300, 4000


@dataclass(frozen=True)
class Offer:
    name: str
    selector: Selector
    holder: str = ""
    """What it belongs to, if not to the thing that the operation is about: `owner` for `owner.login`."""
    meant_for: str | None = None
    """The operation, by id or by `METHOD /path`, that the document says takes it as the parameter `name`."""
    place: Pointer = ()
    """Where a link puts it in that operation's request."""
    is_link: bool = False
    """The value is the address of what `name` says."""


class ResponseProcessor(Protocol):
    def __call__(self, played: Played) -> Iterable[Offer]: ...


def json_values(played: Played) -> Iterator[Offer]:
    """Of a list: the item that shows a unique value of ours, else the first and the keys of the next few."""
    ours = {
        earlier.sent.get(pointer): sent_by(earlier.case, pointer)
        for earlier in (played.needs[case] for case in played.case.after)
        for pointer, leaf in leaves(earlier.case.values)
        if isinstance(leaf, Unique)
    }

    def walk(tree: Any, pointer: Pointer, where: tuple[str, Ref] | None) -> Iterator[Offer]:
        if len(pointer) > _MAX_DEPTH:
            return
        if isinstance(tree, dict):
            for key, child in tree.items():
                yield from walk(child, (*pointer, key), where)
        elif isinstance(tree, list) and tree:
            outermost = list_position(pointer) is None
            item, found = _own_item(tree, ours) if outermost else (None, None)
            yield from walk(item or tree[0], (*pointer, 0), found or where)
            # Things that the run cannot make differ, and the first may not suit.
            for index, other in enumerate(tree[1:_MOST_ITEMS] if outermost and not found else (), 1):
                keys = [key for key in other if MAY_BE_KEYS & set(words(key)[-1:])] if isinstance(other, dict) else []
                yield from walk({key: other[key] for key in keys[:3]}, (*pointer, index), None)
        elif type(tree) is int or (
            isinstance(tree, str) and 0 < len(tree) <= (_MAX_TEXT if " " in tree else _MAX_TOKEN)
        ):
            selector = Selector("response", pointer, where)
            offer = _of_job(selector) if is_job else offer_at(selector)
            # What `Location` itself says needs no read of it.
            yield replace(offer, selector=_LOCATION) if tree == located and len(pointer) == 1 else offer
            yield from (
                _in_link(tree, selector, dig(answer, pointer[:-1]), played.exchange.request.base) if pointer else ()
            )

    answer = (played.exchange.settled or played.response).json
    located = played.select(_LOCATION) if played.exchange.settled and played.response.status == 201 else None
    is_job = bool(played.exchange.settled) and not JOBS.isdisjoint(words(played.exchange.poll))
    is_job = is_job and JOBS.isdisjoint(noun(shape(played.case.operation)))
    return walk(answer, (), None)


def _of_job(selector: Selector) -> Offer:
    """A job's `id` is its own. Its `resource_id` is the key of what it has made."""
    offer = offer_at(selector)
    *about, key = words(offer.name) or ("",)
    if about and key in KEYS and OF_RESULTS.issuperset(about):
        return replace(offer, name=key)
    parents = {word for name in selector.pointer[:-1] if isinstance(name, str) for word in words(name)}
    return offer if about or offer.holder or parents & OF_RESULTS else replace(offer, holder="job")


def _in_link(value: Any, selector: Selector, siblings: Any, base: str) -> Iterator[Offer]:
    """The link as a reference, and the key at its end."""
    if not (named := named_by(value)):
        return
    (collection, key), siblings = named, siblings if isinstance(siblings, dict) else {}
    pointer = selector.pointer[:-1] if isinstance(selector.pointer[-1], int) else selector.pointer
    start = max((at + 1 for at, part in enumerate(pointer) if isinstance(part, int)), default=0)
    names = [str(name) for name in pointer[start:]]
    # Another record of the same kind, such as a parent, must not pass for the one that was made.
    name, holder = ("id", collection) if is_own_link(names, siblings) else (f"{collection}_id", "mention")
    if "//" not in value or value.startswith(split_origin(base)[0] + "/"):  # a server may call another host
        yield Offer(name, selector, holder, is_link=True)
    if key not in map(str, siblings.values()):
        yield Offer(name, replace(selector, regex=LAST_SEGMENT), holder)


def _own_item(items: list[Any], ours: dict[Any, Ref]) -> tuple[Any, tuple[str, Ref] | None]:
    for item in items if ours else ():
        for key, value in item.items() if isinstance(item, dict) else ():
            if isinstance(value, str | int) and value in ours:
                return item, (key, ours[value])
    return None, None


def _holder(parents: list[str]) -> str:
    return next((name for name in reversed(parents) if unwrapped(words(name))), "")


def header_values(played: Played) -> Iterator[Offer]:
    if played.response.header("ETag"):
        yield Offer("If-Match", Selector("header", ("ETag",)))
    if played.response.header("Location") and not played.case.operation.safe:
        yield Offer("id", _LOCATION)


def chosen_values(played: Played) -> Iterator[Offer]:
    """Keys that the client chose: unique values in a write, and the last variable of its path."""
    operation = played.case.operation
    if operation.method not in ("POST", "PUT"):
        return
    keyed = operation.route.rstrip("/").endswith("}")
    for pointer, leaf in leaves(played.case.values):
        if isinstance(leaf, Unique) or (keyed and pointer == ("path", operation.path_names[-1])):
            names = [key for key in pointer[1:] if isinstance(key, str)]
            if names:
                yield Offer(names[-1], Selector("request", pointer), _holder(names[:-1]))


def linked_values(played: Played) -> Iterator[Offer]:
    answer = played.case.operation.answer_for(played.response.status)
    for link in answer.links if answer else ():
        for place, selector in given_values(link, played):
            yield Offer(_last_name(place), selector, meant_for=consumer_of(link), place=place)


def offer_at(selector: Selector) -> Offer:
    """A place in an exchange, under its own name."""
    names = [key for key in selector.pointer[selector.source == "request" :] if isinstance(key, str)] or ["id"]
    return Offer(names[-1], selector, _holder(names[:-1]))


def _last_name(place: Pointer) -> str:
    return next(key for key in reversed(place) if isinstance(key, str))


BUILT_IN_PROCESSORS: tuple[ResponseProcessor, ...] = (linked_values, json_values, header_values, chosen_values)
