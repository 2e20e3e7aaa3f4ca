"""From a step to a request, and from a response to variables."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.scenario.model import Body, Expr, FormBody, JsonBody, MultipartBody, Save, Step, Template, Text
from pytest_apifuzz.wire.messages import Request, Response, essence, is_json
from pytest_apifuzz.wire.styles import cookie_escape, percent_encode

Variables = Mapping[str, Any]
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f]")
_DOT_SEGMENT = re.compile(r"/\.{0,2}(?=/|$)")


class _NoVariable(Unsendable):
    pass


def fill(step: Step, variables: Variables, base: str) -> Request:
    """Each value is escaped for the place where it lands. Raises `Unsendable`."""
    try:
        return _fill(step, variables, base)
    except _NoVariable:
        from pytest_apifuzz.scenario.computed import fill_computed

        return fill_computed(step, variables, base, _fill)


def _fill(step: Step, variables: Variables, base: str) -> Request:
    try:
        headers = [(name, _header(name, text, variables)) for name, text in step.headers]
        index = next((i for i, (name, _) in enumerate(headers) if name.lower() == "content-type"), None)
        label = "" if index is None else headers[index][1]
        body, content_type = _body(step.body, label, variables) if step.body else (b"", label)
        if index is not None:
            headers[index] = headers[index][0], content_type
        elif content_type:
            headers.append(("Content-Type", content_type))
        return Request(step.method, base, _target(step.target, variables, base), tuple(headers), body)
    except UnicodeEncodeError:
        raise Unsendable("a lone surrogate has no form in UTF-8") from None


def _value(expr: Expr, variables: Variables) -> Any:
    try:
        return variables[expr.source]
    except KeyError:
        raise _NoVariable(f"unknown variable {expr.source!r}") from None


def _plain(value: Any) -> str:
    is_json_value = value is None or isinstance(value, int | float | list | dict)
    return json.dumps(value, default=str) if is_json_value else str(value)


def _joined(text: Text, variables: Variables, escape: Callable[[str], str] = str) -> str:
    if isinstance(text, str):
        return text
    parts = text.parts if isinstance(text, Template) else (text,)
    return "".join(part if isinstance(part, str) else escape(_plain(_value(part, variables))) for part in parts)


def below_base(url: str, base: str) -> str:
    """The path and query of an address that the server gave, whatever host it names."""
    prefix, address = (re.sub("^https?://[^/]*|#.*", "", each) for each in (base, url))
    return address.removeprefix(prefix) if address.startswith(f"{prefix}/") else address


def _target(text: Text, variables: Variables, base: str) -> str:
    if isinstance(text, str):
        return text
    if isinstance(text, Expr):  # a whole address, such as a saved Location; it stays on the target
        return below_base(_joined(text, variables), base)
    target = _joined(text, variables, percent_encode)
    literal = _joined(text, variables, lambda _: "x")
    filled, written = (len(_DOT_SEGMENT.findall(each.partition("?")[0])) for each in (target, literal))
    if filled > written:
        raise Unsendable('a path value that is empty, "." or ".." would reach another route')
    return target


def _header(name: str, text: Text, variables: Variables) -> str:
    if isinstance(text, str):
        return text
    in_cookie = name.lower() == "cookie" and isinstance(text, Template)
    value = _joined(text, variables, cookie_escape if in_cookie else str)
    if _CONTROL.search(value):
        raise Unsendable(f"the value for the header {name} holds a control character")
    return value


def _body(body: Body, label: str, variables: Variables) -> tuple[bytes, str]:
    if isinstance(body, JsonBody):
        return _json(body.value, variables), label or "application/json"
    if isinstance(body, FormBody):
        # A comma between the items of an array may not be escaped, and no other needs to be.
        pairs = (f"{percent_encode(name)}={quote(_joined(text, variables), safe=',')}" for name, text in body.fields)
        return "&".join(pairs).encode(), label or "application/x-www-form-urlencoded"
    if isinstance(body, MultipartBody):
        return _multipart(body, label or "multipart/form-data", variables)
    return _raw(body.content, label, variables), label


def _json(value: Any, variables: Variables) -> bytes:
    def filled(leaf: Any) -> Any:
        if isinstance(leaf, bytes):
            raise Unsendable("JSON cannot hold raw bytes")
        if isinstance(leaf, Expr):
            return _value(leaf, variables)
        return _joined(leaf, variables) if isinstance(leaf, Template) else str(leaf)  # a UUID or date from a fixture

    text = json.dumps(value, default=filled, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which is JSON's own escape for a lone surrogate


def _raw(content: Text | bytes, label: str, variables: Variables) -> bytes:
    if isinstance(content, bytes):
        return content
    escape: Callable[[str], str] = str
    if isinstance(content, Template) and is_json(label):
        return _json_text(content, variables).encode()
    if isinstance(content, Template) and essence(label).endswith(("xml", "html")):
        escape = html.escape
    elif isinstance(content, Template) and essence(label).endswith("urlencoded"):
        escape = percent_encode
    return _joined(content, variables, escape).encode()


def _json_text(text: Template, variables: Variables) -> str:
    """Between quotes a value is escaped. Elsewhere it is itself JSON, such as a number or an object."""
    pieces, quoted = [], False
    for part in text.parts:
        if isinstance(part, str):
            quoted ^= re.findall(r'\\.|"', part).count('"') % 2 == 1
            pieces.append(part)
        else:
            value = _plain(_value(part, variables))
            pieces.append(json.dumps(value, ensure_ascii=False)[1:-1] if quoted else value)
    return "".join(pieces)


def _multipart(body: MultipartBody, label: str, variables: Variables) -> tuple[bytes, str]:
    from urllib3 import encode_multipart_formdata
    from urllib3.fields import RequestField

    fields = []
    for part in body.parts:
        if _CONTROL.search(part.content_type or ""):
            raise Unsendable(f"the content type of the part {part.name!r} holds a control character")
        fields.append(
            RequestField(part.name, _raw(part.content, part.content_type or "", variables), filename=part.filename)
        )
        fields[-1].make_multipart(content_type=part.content_type)
    if given := re.search(r'boundary="?([^";]+)', label, re.IGNORECASE):
        return encode_multipart_formdata(fields, given[1])[0], label
    boundary = "apifuzz-boundary"
    while any(boundary.encode() in field.data for field in fields):
        boundary += f"-{len(boundary)}"
    return encode_multipart_formdata(fields, boundary)[0], f"{label}; boundary={boundary}"


def extract(save: Save, response: Response, variables: Variables) -> Any:
    """Raises `LookupError` if the response does not have it."""
    found: Any = response.text
    if save.json is not None:
        found = select(_json_path(save.json, variables), response.json)
    elif save.header is not None and (found := response.header(save.header)) is None:
        raise LookupError(f"there is no header {save.header}")
    if save.regex is None:
        return found
    try:
        match = re.search(save.regex, _plain(found))
    except re.error as error:
        raise LookupError(f"{save.regex!r} is not a regular expression: {error}") from None
    if match is None:
        raise LookupError(f"nothing matches {save.regex!r}")
    return match[1] if match.re.groups else match[0]


def _json_path(text: Text, variables: Variables) -> str:
    parts = text.parts if isinstance(text, Template) else (text,)
    return "".join(part if isinstance(part, str) else json.dumps(variables[part.source], default=str) for part in parts)


def select(path: str, data: Any) -> Any:
    found = compiled_path(path).match(
        json.dumps(data) if isinstance(data, str) else data
    )  # a str is taken as JSON text
    if found is None or found.obj is None:
        raise LookupError(f"there is nothing at {path}")
    return found.obj


@lru_cache(maxsize=1024)
def compiled_path(path: str) -> Any:
    """Raises `LookupError` if it is no JSONPath."""
    import jsonpath

    try:
        return jsonpath.compile(path)
    except (jsonpath.JSONPathError, re.error, RecursionError) as error:
        raise LookupError(f"{path!r} is not a JSONPath: {error.args[0]}") from None
