"""A parameter's value as text, in each of OpenAPI's styles."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.spec.model import Parameter
from pytest_apifuzz.wire.messages import TOKEN, is_json

Escape = Callable[[str], str]
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_RESERVED = ":/?@!$'()*,;"  # without those that would split or end a query
_COOKIE_OCTETS = "!#$%&'()*+/:<=>?@[]^`{|}"
_HEADER_TEXT = re.compile(r"[\t -~\xa0-\xff]*")


def text_of(value: Any) -> str:
    """One value where only text fits. No style defines nested containers, so they go as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, dict | list | tuple | int | float):
        return json_of(value)
    return "" if value is None else str(value)


def json_of(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=text_of)


def sends_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, list | dict) and not value)


def pairs(name: str, value: Any, style: str, explode: bool, escape: Escape = str) -> list[tuple[str, str]]:
    """The names and values of a query, a cookie header or a form. `escape` spares the commas between items."""
    if sends_nothing(value):
        return []
    if style == "deepObject" and isinstance(value, dict):
        return [pair for key, member in value.items() for pair in pairs(f"{name}[{key}]", member, style, True, escape)]
    if explode and isinstance(value, dict):
        return [pair for key, member in value.items() for pair in pairs(key, _flat(member), style, True, escape)]
    if explode and isinstance(value, list):
        return [(escape(name), escape(text_of(item))) for item in value]
    return [(escape(name), _delimiter(style, escape).join(_atoms(value, False, escape)))]


def query_pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    return _parameter_pairs(parameter, value, _keep_reserved if parameter.allow_reserved else percent_encode)


def cookie_pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    return _parameter_pairs(parameter, value, cookie_escape)


def cookie_escape(text: str) -> str:
    """Most servers do not decode cookies, so only what a cookie cannot hold is escaped."""
    return quote(text, safe=_COOKIE_OCTETS)


def path_text(parameter: Parameter, value: Any) -> str:
    value = _as_document(parameter, value)
    if sends_nothing(value) or value == "":
        raise Unsendable(f'the path value "{parameter.name}" is empty, so the request would reach another route')
    if parameter.style == "matrix":
        members = pairs(parameter.name, value, "form", parameter.explode, percent_encode)
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in members)
    atoms = _atoms(value, parameter.explode, percent_encode)
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(atoms)
    return _delimiter(parameter.style, percent_encode).join(atoms)


def header_text(parameter: Parameter, value: Any) -> str | None:
    value = _as_document(parameter, value)
    if sends_nothing(value):
        return None
    text = _delimiter(parameter.style, str).join(_atoms(value, parameter.explode, str))
    if not TOKEN.fullmatch(parameter.name) or not _HEADER_TEXT.fullmatch(text) or text != text.strip():
        raise Unsendable(f'the header "{parameter.name}" cannot carry this value unchanged')
    return text


def _parameter_pairs(parameter: Parameter, value: Any, escape: Escape) -> list[tuple[str, str]]:
    return pairs(parameter.name, _as_document(parameter, value), parameter.style, parameter.explode, escape)


def _as_document(parameter: Parameter, value: Any) -> Any:
    if parameter.media_type is None:
        return value
    return json_of(value) if is_json(parameter.media_type) else text_of(value)


def _atoms(value: Any, explode: bool, escape: Escape) -> list[str]:
    if isinstance(value, dict):
        members = [(escape(key), escape(text_of(member))) for key, member in value.items()]
        return ["=".join(pair) for pair in members] if explode else [text for pair in members for text in pair]
    return [escape(text_of(item)) for item in (value if isinstance(value, list) else [value])]


def _flat(member: Any) -> Any:
    return json_of(member) if isinstance(member, dict) else member


def _delimiter(style: str, escape: Escape) -> str:
    return escape(DELIMITERS[style]) if style in DELIMITERS else ","


def percent_encode(text: str) -> str:
    return quote(text, safe="")


def _keep_reserved(text: str) -> str:
    """RFC 6570's reserved expansion, which also lets through what is percent-encoded already."""
    return re.sub("%25(?=[0-9A-Fa-f]{2})", "%", quote(text, safe=_RESERVED))
