"""Where in a request a value goes, and what can travel there."""

from __future__ import annotations

import re
from typing import Any, Literal

from pytest_apifuzz.model.case import leaves
from pytest_apifuzz.spec.model import Content, Parameter
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire import bodies
from pytest_apifuzz.wire.messages import is_json

Place = Literal["json", "path", "query", "header", "cookie", "form", "xml", "text"]
SPLIT_PLACES, DELIMITERS = ("path", "query", "header", "cookie"), frozenset(",;=&|. \t")
"""In these places, the server splits a list or an object at such signs."""

_TEXT_THAT_TRAVELS = {
    "path": re.compile(r"(?!\.\.?\Z)[^/]+"),
    "header": re.compile(r"[!-~]([ -~]*[!-~])?"),
    "cookie": re.compile(r'[^\x00- ",;\\\x7f-\U0010ffff]+'),
    "xml": re.compile(r"[^\x00-\x08\x0b-\x1f\ufffe\uffff]*"),
}


def place_of(holder: Parameter | Content) -> Place:
    if isinstance(holder, Parameter):
        return "json" if is_json(holder.media_type or "") and holder.location == "query" else holder.location
    kind = bodies.body_kind(holder)
    if kind == "text" and {"object", "array"} & set(holder.schema.main.types):
        return "json"  # as YAML or JSON Lines, say
    return "form" if kind == "multipart" else kind


def carries(place: Place, value: Any, *, documented: bool = False) -> bool:
    """Whether the value arrives as itself. Outside JSON, null and empty containers send nothing.

    Routers differ on an escaped slash, so a path value has one only if the document gives that value.
    """
    if place == "json":
        return True
    rule = _TEXT_THAT_TRAVELS.get(place)
    if isinstance(value, str) and documented and place == "path":
        return bool(value.strip("/")) and {".", ".."}.isdisjoint(value.split("/"))
    if isinstance(value, str):
        return not rule or bool(rule.fullmatch(value))
    if isinstance(value, dict | list):
        return bool(value) and all(carries(place, leaf, documented=documented) for _, leaf in leaves(value))
    return value is not None


def is_binary(schema: Schema, place: Place) -> bool:
    """Whether a string stands for a file's bytes."""
    return place in ("form", "text") and bodies.is_binary(schema)
