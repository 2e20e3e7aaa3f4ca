"""XML as the value that a schema describes.

Serialisers differ from one another and from the document's `xml` hints, so the layout is read charitably: only the
content is judged. A name may differ in case, punctuation and namespace; a property may be an element or an attribute;
and an array may be wrapped or not.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.oracles.readings import as_text
from pytest_apifuzz.oracles.violations import violations
from pytest_apifuzz.spec.schema import Schema

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_CHARSET = re.compile(r'charset="?([\w-]+)', re.IGNORECASE)
_TEXT_NAMES = ("value", "text", "content", "")


class Malformed(Exception):
    """A body is not what its type says. The message is the finding's summary."""


def read_xml(body: bytes, schema: Schema, content_type: str = "") -> Any:
    """`ABSENT` for XML that we cannot read: it has entities of its own, say. Raises `Malformed`."""
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        charset = _CHARSET.search(content_type)
        root = fromstring(body.decode(charset[1]).strip() if charset else body.lstrip())
        return _value(_unwrapped(root, schema), schema)
    except ParseError as error:
        if b"<!DOCTYPE" in body:  # its entities may be defined elsewhere
            return ABSENT
        raise Malformed("the body is not XML") from error
    except (ValueError, LookupError, RecursionError):
        return ABSENT
    finally:
        _value.cache_clear()


def _unwrapped(root: Element, schema: Schema) -> Element:
    """Some servers put an envelope around the document."""
    names = {name for key, member in schema.main.properties.items() for name in _names(key, member)}
    while names and len(root) == 1 and len(root[0]) and names.isdisjoint(map(_plain, (root[0].tag, *root.attrib))):
        root = root[0]
    return root


@cache  # each union and array is read in several ways, which would multiply with depth
def _value(element: Element, schema: Schema) -> Any:
    text = (element.text or "").strip()
    is_nil = any(_plain(name) in ("nil", "null") and flag == "true" for name, flag in element.attrib.items())
    if is_nil and not len(element):
        return None
    if schema.branches:
        readings = [_value(element, branch) for branch in schema.branches if branch.types != ("null",)] or [text]
        readings += [] if text or len(element) else [None]
        return min(readings, key=lambda reading: len(violations(schema, reading)))
    if "array" in schema.types:
        return [_value(item, schema.items) for item in element] if len(element) or not text else as_text(text, schema)
    if "object" in schema.types:
        return (
            None if not (text or len(element) or element.attrib) and schema.accepts(None) else _members(element, schema)
        )
    # Markup in place of a string is its content, as in XHTML.
    return as_text("".join(element.itertext()), schema)


def _members(element: Element, schema: Schema) -> dict[str, Any]:
    members = {key: _member(element, key, member) for key, member in schema.properties.items()}
    for key in schema.required:
        if members.get(key, ABSENT) is ABSENT:
            # XML has no way to show an empty array that is not wrapped, and null is mostly left out.
            described = schema.properties.get(key, schema.family.anything)
            members[key] = [] if "array" in described.main.types else None if described.accepts(None) else ABSENT
    return {key: member for key, member in members.items() if member is not ABSENT}


def _member(parent: Element, key: str, schema: Schema) -> Any:
    names, hints = _names(key, schema), _hints(schema)
    elements = [child for child in parent if _plain(child.tag) in names]
    attributes = [text for name, text in parent.attrib.items() if _plain(name) in names]
    if attributes and (not elements or hints.get("attribute") or hints.get("nodeType") == "attribute"):
        return as_text(attributes[0], schema)
    if not elements:
        if hints.get("nodeType") == "none" and "array" not in schema.main.types:
            return _value(parent, schema)
        is_text = hints.get("nodeType") in ("text", "cdata") or hints.get("x-text") or _plain(key) in _TEXT_NAMES
        return as_text(parent.text or "", schema) if is_text and not len(parent) else ABSENT
    readings = [_value(element, schema) for element in elements[:1]]
    if "array" in schema.main.types:
        readings.append([_value(element, schema.main.items) for element in elements])
        readings = readings[len(elements) > 1 :]
    elif len(elements) > 1:  # the same name in several namespaces, perhaps
        readings = [_value(element, schema) for element in elements]
    best = min(readings, key=lambda reading: len(violations(schema, reading)))
    is_blank = not (len(elements[0]) or elements[0].attrib or (elements[0].text or "").strip())
    return ABSENT if (is_blank or best is None) and not schema.accepts(best) else best


def _names(key: str, schema: Schema) -> set[str]:
    names = [key, _hints(schema).get("name")]
    if "array" in schema.main.types:
        items = schema.main.items
        names += [_hints(items).get("name"), items.main.name, key.removesuffix("s")]
    else:
        names.append(schema.main.name if schema.main.properties and _hints(schema).get("nodeType") else None)
    return {_plain(str(name)) for name in names if name}


def _hints(schema: Schema) -> dict[str, Any]:
    return dict(schema.flat.get("xml") or schema.main.flat.get("xml", {}))


def _plain(name: str) -> str:
    return re.sub(r".*[}:]|[\W_]", "", name).lower()
