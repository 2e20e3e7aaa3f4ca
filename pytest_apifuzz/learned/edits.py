"""Where each thing that was learned goes in a document, and how its version spells it."""

from __future__ import annotations

import re
from contextlib import suppress
from http.client import responses
from urllib.parse import quote

from pytest_apifuzz.learned.editor import Editor
from pytest_apifuzz.learned.records import FieldFact, LinkFact
from pytest_apifuzz.model.case import spell
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.overlays import Keys
from pytest_apifuzz.spec.reader import METHODS

_COMBINED = ("$ref", "allOf", "const", "not")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


class Edits:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._at = editor, editor.object_at
        self._version = str(editor.document.get("openapi", "2.0"))
        self._is_swagger = "openapi" not in editor.document

    def null(self, name: str, keys: Keys) -> None:
        """In the schema that declares the field, so for all operations that share it."""
        with self._editor.change(keys, name):
            schema, description = self._at(keys), f"{name} was null in an answer."
            update: Json = {"enum": [None]} if None not in schema.get("enum", [None]) else {}
            replaced = []
            if self._version < "3.1":
                update |= self._beside_reference(schema) | {"x-nullable" if self._is_swagger else "nullable": True}
                replaced = ["$ref"]
            elif schema.keys() & _COMBINED:
                replaced = [key for key in schema if key in (*_COMBINED, "type", "enum", "anyOf", "oneOf")]
                update = {"anyOf": [{key: schema[key] for key in replaced}, {"type": "null"}]}
            else:
                update |= {key: [{"type": "null"}] for key in ("anyOf", "oneOf") if key in schema}
                if isinstance(types := schema.get("type"), str):
                    update["type"], replaced = [types, "null"], ["type"]
                elif types and "null" not in types:
                    update["type"] = ["null"]
            self._editor.update(keys, update, description, replaced)

    def status(self, label: str, status: int) -> None:
        with self._editor.change(_path_item(label), label):
            added = {str(status): {"description": responses.get(status, "")}}
            self._editor.update((*self._operation(label), "responses"), added, f"{label} answered {status}.")

    def link(self, consumer: str, fact: LinkFact) -> None:
        with self._editor.change(_path_item(fact.producer), fact.producer):
            holder = (*self._operation(fact.producer), "responses")
            status = {key.lower(): key for key in self._at(holder)}[fact.status.lower()]
            method, path = consumer.split(" ", 1)
            step = method.lower() if method.lower() in METHODS else f"additionalOperations/{method}"
            address = f"#/paths/{quote(path.replace('~', '~0').replace('/', '~1'), safe='~')}/{step}"
            link = {re.sub(r"[^A-Za-z0-9.]+", "_", consumer).strip("_"): {"operationRef": address, **fact.link}}
            self._editor.update(
                self._editor.own((*holder, status)),
                {"x-links" if self._is_swagger else "links": link},
                f"{consumer} succeeded with a value from {fact.producer}.",
            )

    def field(self, label: str, fact: FieldFact) -> None:
        name = spell(fact.pointer)
        with self._editor.change(_path_item(label), label):
            holder, schema, inner = self._input(self._operation(label), fact)
            if fact.required:
                description = f"{label} was refused without {name}."
                if inner:
                    self._narrow(schema, inner[:-1], {"required": [inner[-1]]}, description)
                else:
                    self._editor.update(holder, {"required": True}, description)
            if fact.rules:
                self._narrow(schema, inner, self._spelt(fact.rules), f"A refusal of {label} stated this for {name}.")
            if fact.example is not None:
                keywords = {"x-example" if schema == holder else "example": fact.example}
                self._narrow(schema, inner, keywords, f"{label} succeeded with this value for {name}.")

    def _operation(self, label: str) -> Keys:
        item, method = self._editor.own(_path_item(label)), label.partition(" ")[0]
        found = ((*item, key) for key in self._at(item) if key.upper() == method)
        return self._editor.own(next(found, (*item, "additionalOperations", method)))

    def _input(self, operation: Keys, fact: FieldFact) -> tuple[Keys, Keys, Keys]:
        """The operation's own parameter or body, its schema, and the way from there to the field."""
        location, inner = str(fact.pointer[0]), fact.pointer[1:]
        if location == "body" and "requestBody" in self._at(operation):
            body = self._editor.own((*operation, "requestBody"))
            return body, (*self._editor.own((*body, "content", fact.media_type)), "schema"), inner
        if location == "body" and (body_parameter := self._parameter(operation, "body", None)):
            return body_parameter, (*body_parameter, "schema"), inner
        location, name = "formData" if location == "body" else location, str(inner[0])
        if not (keys := self._parameter(operation, location, name)):
            if location != "query":
                raise LookupError(name)
            kind: Json = {"type": "string"} if self._is_swagger else {"schema": {}}
            keys = self._append(operation, {"name": name, "in": location, **kind}, "The document lacks this parameter.")
        return keys, keys if self._is_swagger else (*keys, "schema"), inner[1:]

    def _parameter(self, operation: Keys, location: str, name: str | None) -> Keys | None:
        """One that other operations share is copied first."""
        for holder in operation, operation[:2]:
            for index, entry in enumerate(self._at(holder).get("parameters") or ()):
                parameter = self._editor.followed(entry)
                if str(parameter.get("in")).lower() == location.lower() and name in (None, parameter.get("name")):
                    if holder == operation and parameter is entry:
                        return (*holder, "parameters", index)
                    if holder == operation:
                        self._editor.remove((*holder, "parameters", index), "Makes room for the next update.")
                    return self._append(operation, parameter, "A copy of a parameter that other operations may share.")
        return None

    def _append(self, operation: Keys, parameter: Json, description: str) -> Keys:
        self._editor.update(operation, {"parameters": [parameter]}, description)
        return (*operation, "parameters", len(self._at(operation)["parameters"]) - 1)

    def _narrow(self, keys: Keys, inner: Keys, keywords: Json, description: str) -> None:
        """Goes down no further than the first `$ref`. The rest is said beside that, and so for this operation alone."""
        steps = [("items",) if isinstance(key, int) else ("properties", key) for key in inner]
        with suppress(LookupError):
            while steps and (self._version >= "3.1" or "$ref" not in self._at(keys)):
                self._at((*keys, *steps[0]))
                keys = (*keys, *steps.pop(0))
        replaced = (
            [] if steps else [key for key in keywords if key != "required" and isinstance(keywords[key], list | dict)]
        )
        for key in reversed([key for step in steps for key in step]):
            keywords = {key: keywords}
        beside = self._beside_reference(self._at(keys))
        self._editor.update(keys, beside | keywords, description, replaced + ["$ref"] * bool(beside))

    def _beside_reference(self, schema: Json) -> Json:
        """Before 3.1, what stands beside a `$ref` does not count."""
        return {"allOf": [{"$ref": schema["$ref"]}]} if "$ref" in schema and self._version < "3.1" else {}

    def _spelt(self, rules: Json) -> Json:
        rules = dict(rules)
        for exclusive, bound in _EXCLUSIVE.items() if self._version < "3.1" else ():
            rules |= {bound: rules[exclusive], exclusive: True} if exclusive in rules else {}
        return rules


def _path_item(label: str) -> Keys:
    return "paths", label.partition(" ")[2]
