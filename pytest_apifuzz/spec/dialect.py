"""Schemas of every OpenAPI version, translated to JSON Schema 2020-12 for one direction of travel.

In the result `type` is always a list, `const` is an `enum`, examples are in `examples`, and each `$ref`
is `#/$defs/KEY`. Malformed keywords are dropped. An unreadable reference is `{"x-defect": why}`.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal
from urllib.parse import unquote

import jsonschema_rs

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.spec.documents import Documents, Node

Json = dict[str, Any]
Direction = Literal["request", "response"]
DEFS = "#/$defs/"
TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
ONE_SCHEMA = (
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties", "contentSchema"),
)
SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
_COUNTS = (
    *("minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "minContains", "maxContains"),
)
_NUMBERS = frozenset({*_COUNTS, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_COPIED: dict[str, type] = {
    **dict.fromkeys(("format", "title", "description", "contentMediaType", "contentEncoding"), str),
    **dict.fromkeys(("uniqueItems", "readOnly", "writeOnly", "deprecated"), bool),
    "xml": dict,
    "default": object,
}
_TYPE_SYNONYMS = {"int": "integer", "long": "integer", "float": "number", "double": "number", "bool": "boolean"}
_PATTERN_REPAIRS = (
    (r"(\\[wds])-(?=[^\]])", r"\1\\-"),  # `[\w-.]`
    (r"\\Z", "$"),
    (r"\{(\d+),\d{6,}\}", r"{\1,}"),
    (r"\{,(\d+)\}", r"{0,\1}"),
    (r"\[\^\]", r"[\\s\\S]"),
    (r"\\p\{XDigit\}", "[0-9a-fA-F]"),
)
"""What Python, Java and browsers accept, and the validator does not."""
_MOST_PARTS = 200
_TAG_EXTENSIONS = ("x-discriminator-value", "x-ms-discriminator-value")
_COMBINERS = ("$ref", "allOf", "anyOf", "oneOf", "not")
_BESIDE_OLD_REF = ("$ref", "nullable", "x-nullable", "readOnly", "writeOnly", "description", "example", "default")


class Dialect:
    def __init__(self, documents: Documents, direction: Direction, version: str) -> None:
        self.direction = direction
        self._documents = documents
        self._version = version
        self._absent_flag = "readOnly" if direction == "request" else "writeOnly"
        self._references: dict[str, str] = {}
        self._uris: dict[str, str] = {}
        self._definitions: dict[str, Json] = {}
        self._sources: dict[int, tuple[Json, Any]] = {}

    def definition(self, reference: str) -> Json:
        if reference not in self._definitions:
            try:
                node = self._documents.lookup(self._uris[reference])
                self._definitions[reference] = self.translate(node) | self._heirs(node, reference)
            except DocumentDefect as defect:
                self._definitions[reference] = {"x-defect": str(defect)}
        return self._definitions[reference]

    def name(self, reference: str) -> str:
        """What the document calls a definition: the last word of its address."""
        return re.sub(r"\.(json|ya?ml)$", "", re.split("[/#]", unquote(self._uris[reference]).rstrip("#"))[-1])

    def source_of(self, schema: Json) -> Any:
        """The very part of the document that an answer's schema was translated from, or None."""
        return self._sources.get(id(schema), (None, None))[1]

    def translate(self, node: Node, absent: frozenset[str] = frozenset()) -> Json:
        """`absent` names the properties that a sibling in `allOf` keeps out of this direction."""
        schema = self._translate(node, absent)
        if self.direction == "response":
            self._sources[id(schema)] = schema, node.data  # with the schema, so that its id stays taken
        return schema

    def _translate(self, node: Node, absent: frozenset[str]) -> Json:
        raw = node.data
        if not isinstance(raw, dict):
            return {"not": {}} if raw is False else {}
        if isinstance(raw.get("$ref"), str) and self._version < "3.1":
            node = Node(raw := {key: raw[key] for key in _BESIDE_OLD_REF if key in raw}, node.uri)
        if "dependencies" in raw or isinstance(raw.get("items"), list):
            node = Node(raw := _from_draft4(raw), node.uri)
        if "required" in raw or "allOf" in raw:
            absent |= self._absent_properties(node)
        schema = _assertions(raw) | self._subschemas(node, absent)
        if isinstance(raw.get("required"), list):
            schema["required"] = list(dict.fromkeys(str(name) for name in raw["required"] if str(name) not in absent))
        if isinstance(raw.get("$ref"), str):
            schema |= self._reference(node.uri, raw["$ref"])
        self._discriminate(node, schema)
        if "discriminator" in raw and self.direction == "response":
            schema |= self._selection(node, schema)
        if raw.get("nullable") is True or raw.get("x-nullable") is True:
            # Only 3.0 has the keyword, and only beside a type. Elsewhere null is accepted, but never drawn.
            proper = (
                self._version.startswith("3.0")
                and "nullable" in raw
                and schema.keys() & {"type", *_COMBINERS} == {"type"}
            )
            return self._with_null(schema) | ({} if proper else {"x-doubtful-null": True})
        return schema

    def _reference(self, base: str, target: str) -> Json:
        try:
            uri = self._documents.address(base, target)
        except DocumentDefect as defect:
            return {"x-defect": str(defect)}
        if uri not in self._references:
            self._references[uri] = f"{DEFS}d{len(self._references)}"
            self._uris[self._references[uri]] = uri
        return {"$ref": self._references[uri]}

    def _subschemas(self, node: Node, absent: frozenset[str]) -> Json:
        schema: Json = {}
        for key, child in node.entries():
            if key in ONE_SCHEMA:
                schema[key] = False if child.data is False and key.endswith("Properties") else self.translate(child)
            elif key in SCHEMA_LISTS and child.elements():
                inherited = frozenset() if key == "prefixItems" else absent
                schema[key] = [self.translate(entry, inherited) for entry in child.elements()]
            elif key in SCHEMA_MAPS:
                entries = [entry for entry in child.entries() if key != "patternProperties" or _compiles(entry[0])]
                schema[key] = {name: self.translate(entry) for name, entry in entries}
        return schema

    def _absent_properties(self, node: Node) -> frozenset[str]:
        names: set[str] = set()
        pending, seen = [node], set[int]()
        while pending and len(seen) < _MOST_PARTS:
            if id((part := pending.pop()).data) not in seen:
                seen.add(id(part.data))
                names |= {name for name, entry in part.child("properties").entries() if self._is_absent(entry)}
                pending += self._parts(part)
        return frozenset(names)

    def _is_absent(self, node: Node) -> bool:
        return any(part.child(self._absent_flag).data is True for part in [node, *self._parts(node)])

    def _parts(self, node: Node) -> list[Node]:
        """The schemas that apply together with this one."""
        parts = node.child("allOf").elements()
        if isinstance(node.child("$ref").data, str):
            parts.append(node)
        try:
            return [self._documents.follow(part) for part in parts]
        except DocumentDefect:
            return []

    def _discriminate(self, node: Node, schema: Json) -> None:
        """Note each branch's tag. The tag picks the branch, so branches may overlap."""
        discriminator = node.child("discriminator")
        name = discriminator.child("propertyName").data
        if not isinstance(name, str) or ("oneOf" in schema) == ("anyOf" in schema):
            return
        if "oneOf" in schema:
            schema |= {"anyOf": schema.pop("oneOf"), "x-was-one-of": True}
        tags = self._mapped_tags(node)
        for branch in schema["anyOf"]:
            if "$ref" in branch:
                branch["x-tag"] = [name, tags.get(branch["$ref"]) or self.name(branch["$ref"])]

    def _selection(self, node: Node, schema: Json) -> Json:
        """`x-selects` has the discriminator's property, and the reference that each of its values stands for."""
        discriminator = node.child("discriminator")
        name = discriminator.child("propertyName").data or discriminator.data  # 2.0 has the bare name
        if not isinstance(name, str):
            return {}
        alternatives = [branch["$ref"] for branch in schema.get("anyOf", ()) if "$ref" in branch]
        by_tag = {self.name(reference): reference for reference in alternatives}
        for key, reference, entry in () if "anyOf" in schema else self._named_schemas():
            if self._extends(entry, node):
                given = (entry.child(extension).data for extension in _TAG_EXTENSIONS)
                by_tag[str(next(filter(None, given), key))] = self._reference(entry.uri, reference)["$ref"]
        return {"x-selects": [name, by_tag | self._mapping(node)]}

    def _named_schemas(self) -> Iterator[tuple[str, str, Node]]:
        """Each with its name, and its address in the document."""
        root = self._documents.root
        for folder, named in (
            ("components/schemas", root.child("components").child("schemas")),
            ("definitions", root.child("definitions")),
        ):
            yield from ((key, f"#/{folder}/{key}", entry) for key, entry in named.entries())

    def _extends(self, child: Node, parent: Node) -> bool:
        pending, seen = self._parts(child), set[int]()
        while pending and len(seen) < _MOST_PARTS:
            if id((part := pending.pop()).data) not in seen:
                seen.add(id(part.data))
                pending += self._parts(part)
        return id(parent.data) in seen

    def _mapped_tags(self, node: Node) -> dict[str, str]:
        return {reference: tag for tag, reference in self._mapping(node).items()}

    def _mapping(self, node: Node) -> dict[str, str]:
        references: dict[str, str] = {}
        for tag, entry in node.child("discriminator").child("mapping").entries():
            target = (
                str(entry.data)
                if re.search("[/#]|\\.(json|ya?ml)$", str(entry.data))
                else f"#/components/schemas/{entry.data}"
            )
            if reference := self._reference(node.uri, target).get("$ref"):
                references[tag] = reference
        return references

    def _heirs(self, node: Node, reference: str) -> Json:
        """A discriminator without a union: a request must be one of the schemas that extend this one, with its tag.

        `x-heirs` guides what is sent. As the specification says, it has no part in validation.
        """
        discriminator = node.child("discriminator")
        name = discriminator.child("propertyName").data or discriminator.data  # 2.0 has the bare name
        if self.direction == "response" or not isinstance(name, str) or node.data.keys() & {"oneOf", "anyOf"}:
            return {}
        tags = self._mapped_tags(node)
        for key, address, entry in self._named_schemas():
            if any(part.data is node.data for part in self._parts(entry)):
                tags.setdefault(self._reference(entry.uri, address)["$ref"], key)
        heirs = [{"$ref": heir, "x-tag": [name, tag]} for heir, tag in tags.items()]
        return {"x-heirs": heirs} if heirs else {}

    def _with_null(self, schema: Json) -> Json:
        if schema.keys() & _COMBINERS:
            outside: Json = {key: schema[key] for key in ("readOnly", "writeOnly", "description") if key in schema}
            return {**outside, "anyOf": [schema, {"type": ["null"]}]}
        if "type" in schema and "null" not in schema["type"]:
            schema["type"].append("null")
        # Tools disagree on a nullable enum that lacks null: accept it from servers, and never send it.
        if "enum" in schema and None not in schema["enum"] and self.direction == "response":
            schema["enum"].append(None)
        return schema


def _from_draft4(raw: Json) -> Json:
    schema = dict(raw)
    if isinstance(needs := raw.get("dependencies"), dict):
        schema.setdefault("dependentRequired", needs)
        schema.setdefault("dependentSchemas", {key: need for key, need in needs.items() if not isinstance(need, list)})
    if isinstance(items := raw.get("items"), list):
        if "additionalItems" in raw or raw.get("maxItems") == len(items):
            return schema | {"prefixItems": items, "items": raw.get("additionalItems", {})}
        schema["items"] = {"anyOf": items}  # what documents mean by a list with no word on its end
    return schema


def _assertions(raw: Json) -> Json:
    """The keywords that hold no schema."""
    schema = {key: raw[key] for key in raw.keys() & _COPIED.keys() if isinstance(raw[key], _COPIED[key])}
    listed = raw["type"] if isinstance(raw.get("type"), list) else [raw.get("type") or ""]
    declared = [
        _TYPE_SYNONYMS.get(name, name) for name in ("null" if one is None else str(one).lower() for one in listed)
    ]
    if "file" in declared:
        schema |= {"type": ["string"], "format": "binary"}
    elif types := [name for name in TYPES if name in declared]:
        schema["type"] = types
    if "const" in raw:
        schema["enum"] = [raw["const"]]
    elif isinstance(raw.get("enum"), list) and raw["enum"]:
        schema |= _enum(raw["enum"], schema.get("type", TYPES))
    if isinstance(raw.get("dependentRequired"), dict):
        needs = raw["dependentRequired"].items()
        schema["dependentRequired"] = {
            key: [*dict.fromkeys(map(str, names))] for key, names in needs if isinstance(names, list)
        }
    numbers = {key: number for key in raw.keys() & _NUMBERS if (number := _number(raw[key])) is not None}
    schema |= {key: int(numbers[key]) for key in _COUNTS if numbers.get(key, -1) >= 0}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if bound in numbers:
            schema[exclusive if raw.get(exclusive) is True else bound] = numbers[bound]
        if exclusive in numbers:
            schema[exclusive] = numbers[exclusive]
    if numbers.get("multipleOf", 0) > 0:
        schema["multipleOf"] = numbers["multipleOf"]
    if isinstance(raw.get("pattern"), str) and (pattern := _usable_pattern(raw["pattern"])):
        schema["pattern"] = pattern
    examples = [raw[key] for key in ("example", "x-example") if key in raw]
    if examples := examples + (raw["examples"] if isinstance(raw.get("examples"), list) else []):
        schema["examples"] = examples
    return schema


def _number(value: Any) -> float | None:
    """A finite number, which some generators put in quotes."""
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) and value[-1:].isdigit() else value
    return value if type(value) in (int, float) and abs(value) <= sys.float_info.max else None


def _enum(members: list[Any], types: Sequence[str]) -> Json:
    """Where `type` and `enum` disagree, it is mostly over quotes. An enum that cannot be reconciled is dropped."""
    fits = _of_types(tuple(types)).is_valid
    converted = []
    for member in members:
        with suppress(ValueError):
            if member is None or fits(member):
                converted.append(member)
            elif fits(requoted := json.loads(member) if isinstance(member, str) else json.dumps(member)):
                converted.append(requoted)
    return {"enum": converted} if converted else {}


@cache
def _of_types(types: tuple[str, ...]) -> jsonschema_rs.Validator:
    return jsonschema_rs.Draft202012Validator({"type": list(types)})


def _usable_pattern(pattern: str) -> str | None:
    # A JavaScript literal. The anchor tells it from a pattern for a path, such as `/api/`.
    if literal := re.fullmatch(r"/(\^.*|.*\$)/([dgimsuy]*)", pattern):
        pattern = "(?i)" * ("i" in literal[2]) + literal[1]
    for mistake, repair in () if _compiles(pattern) else _PATTERN_REPAIRS:
        pattern = re.sub(mistake, repair, pattern)
    return pattern if _compiles(pattern) else None


@cache
def _compiles(pattern: str) -> bool:
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True
