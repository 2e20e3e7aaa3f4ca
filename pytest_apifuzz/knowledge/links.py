"""OpenAPI links: what an answer gives to another operation, and where in that one's request it goes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from pytest_apifuzz.generate.addresses import disarmed
from pytest_apifuzz.generate.fields import root_fields
from pytest_apifuzz.model.case import ABSENT, Case, Pointer, dig, leaves
from pytest_apifuzz.model.refs import Played, Selector
from pytest_apifuzz.spec.model import Link
from pytest_apifuzz.spec.positions import child_of

ANYWHERE = ""
"""In place of the location of a parameter that a link names without one."""
_EXPRESSION = re.compile(r"\$(url|method|statusCode|(request|response)\.(body(#.*)?|(path|query|header)\..+))")
_EMBEDDED = re.compile(r"\{(\$[^{}]+)\}")
_MOST_VALUES = 100


def consumer_of(link: Link) -> str:
    """The operation's id, or else its `METHOD /path`."""
    return link.operation_id or label_of(link.operation_ref or "")


def label_of(operation_ref: str) -> str:
    """`GET /pets/{id}` for `#/paths/~1pets~1{id}/get`."""
    *_, path, holder, method = ("", "", "", *_json_pointer(unquote(operation_ref)))
    return f"{method} {path}" if holder == "additionalOperations" else f"{str(method).upper()} {holder}"


def written_values(link: Link) -> Iterator[tuple[Pointer, Any]]:
    """Each place that the link fills, with its constant or expression."""
    for name, written in link.parameters.items():
        qualified = re.fullmatch(r"(path|query|header|cookie)\.(.+)", name)
        yield from leaves(written, qualified.groups() if qualified else (ANYWHERE, name))
    yield from leaves(link.body, ("body",)) if link.body is not None else ()


def given_values(link: Link, played: Played) -> Iterator[tuple[Pointer, Selector]]:
    """Each place, with the source of its value. An object is taken apart, so that the guards see each key in it."""
    for place, written in written_values(link):
        selector = _selector(written, played)
        value = ABSENT if selector is None else played.select(selector)
        if selector and value is not ABSENT:
            for inner, _ in list(leaves(value))[:_MOST_VALUES]:
                yield (*place, *inner), replace(selector, pointer=(*selector.pointer, *inner))


def sources_of(selector: Selector) -> list[Selector]:
    """The places in an exchange that it reads. A constant has none."""
    return [part for part in selector.parts if isinstance(part, Selector)] if selector.source == "parts" else [selector]


def is_at(place: Pointer, pointer: Pointer) -> bool:
    """Whether a link's place is this place of a request."""
    if place[0] != pointer[0] and (place[0] != ANYWHERE or pointer[0] == "body"):
        return False
    if pointer[0] == "header" and place[1:]:
        return str(place[1]).lower() == str(pointer[1]).lower() and place[2:] == pointer[2:]
    return place[1:] == pointer[1:]


def pointer_in(case: Case, place: Pointer) -> Pointer | None:
    """None if the request has no such place, or may not fill it."""
    for root in root_fields(case):
        if is_at(place[: len(root.pointer)], root.pointer) and (place[0] == "body") == (root.pointer == ("body",)):
            schema = root.schema
            for key in (inner := place[len(root.pointer) :]):
                known = [branch for branch in schema.branches or [schema] if key in branch.main.properties]
                if isinstance(key, str) and schema.main.properties and not known:
                    return None
                if (schema := child_of(next(iter(known), schema).main, key)).flat.get("readOnly"):
                    return None
            return (*root.pointer, *inner)
    return None


def _selector(written: Any, played: Played) -> Selector | None:
    if not isinstance(written, str):
        return None if written is None else Selector("parts", (), parts=(written,))
    if _EXPRESSION.fullmatch(written):
        return _expression(written, played)
    pieces = _EMBEDDED.split(written)
    if len(pieces) == 1:
        return Selector("parts", (), parts=(disarmed(written),))
    # The expressions stand in as NUL, so that a host around them can be replaced. One that is a host is dropped.
    texts = disarmed("\0".join(pieces[::2])).split("\0")
    selectors = [_expression(piece, played) for piece in pieces[1::2]]
    if None in selectors or len(texts) <= len(selectors):
        return None
    parts = [part for pair in zip(texts, [*selectors, ""], strict=False) for part in pair if part != ""]
    parts = [part.parts[0] if isinstance(part, Selector) and part.parts else part for part in parts]
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Selector) else Selector("parts", (), parts=(*parts,))


def _expression(text: str, played: Played) -> Selector | None:
    request = played.exchange.request
    if known := {"$url": request.url, "$method": request.method, "$statusCode": played.response.status}.get(text):
        return Selector("parts", (), parts=(known,))
    if match := re.fullmatch(r"\$(request|response)\.body(#.*)?", text):
        pointer = _keys_in(
            played.response.json if match[1] == "response" else played.sent.get(("body",)), match[2] or ""
        )
        return Selector("response", pointer) if match[1] == "response" else Selector("request", ("body", *pointer))
    if match := re.fullmatch(r"\$request\.(path|query|header)\.(.+)", text):
        sent = ((match[1], name) for name in played.sent.values.get(match[1], ()))
        return next((Selector("request", at) for at in sent if is_at(match.groups(), at)), None)
    if match := re.fullmatch(r"\$response\.header\.(.+)", text):
        return Selector("header", (match[1],))
    return None


def _keys_in(tree: Any, text: str) -> Pointer:
    """A number in a JSON pointer is a position only if it meets a list."""
    keys: list[str | int] = []
    for key in _json_pointer(text):
        keys.append(int(key) if isinstance(dig(tree, (*keys,)), list) and key.isdecimal() else key)
    return (*keys,)


def _json_pointer(text: str) -> list[str]:
    return [key.replace("~1", "/").replace("~0", "~") for key in text.split("/")[1:]]
