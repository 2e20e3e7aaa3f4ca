"""Bodies that an operation's own description does not get right: free-form ones, JSON Patch, other media types."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.generate.plausible import plausible
from pytest_apifuzz.generate.requests import plausible_case
from pytest_apifuzz.knowledge.memory import Memory
from pytest_apifuzz.knowledge.routes import Routes, is_item, only_asks, shape
from pytest_apifuzz.lexicon import words
from pytest_apifuzz.lexicon.fields import NOT_EDITED, PROSE
from pytest_apifuzz.lexicon.sentences import QUOTED_WORD
from pytest_apifuzz.model.case import Case
from pytest_apifuzz.spec.model import Content, Operation
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import FORM
from pytest_apifuzz.wire.messages import Response, is_json

MEDIA_TYPE = re.compile(r"\b(?:application|multipart|text)/[\w.+-]*\w", re.ASCII)
_JSON_PATCH = "application/json-patch+json"
_USUAL_TYPES = ("application/json", FORM, "multipart/form-data")
_MOST_PATCHED = 4


def with_known_fields(case: Case, routes: Routes) -> Case:
    """An object of which nothing is said gets the fields of its resource, or those that the description quotes."""
    content, operation = case.content, case.operation
    if not content or only_asks(operation) or not is_json(content.media_type):
        return case
    if content.schema.main.flat.get("format") == "binary":  # generators write this for a handler that reads a stream
        case = replace(case.set(("body",), {}), content=(content := operation.inputs.any_json))
    schema = content.schema.main
    if case.get(("body",)) != {}:
        return case
    if schema.properties or content.schema.branches or not schema.additional:
        return case
    named = QUOTED_WORD.findall(f"{operation.summary} {operation.description}")
    quoted = {"type": ["object"], "properties": {name: {"type": ["string"]} for name in named if name.isidentifier()}}
    known = (not schema.additional.data and _schema_of_resource(operation, routes)) or schema.family.wrap(quoted)
    return replace(case, content=replace(content, schema=known)) if known.main.properties else case


def is_json_patch(content: Content | None) -> bool:
    if content is None:
        return False
    schema = content.schema.main
    # Some frameworks offer the media type for any body.
    return {"op", "path"} <= schema.items.main.properties.keys() or (
        content.media_type == _JSON_PATCH and not (schema.properties or schema.items.main.properties)
    )


def says_nothing(case: Case) -> bool:
    """A server accepts an empty patch without looking at anything, so that is no success."""
    return case.get(("body",)) == [] and is_json_patch(case.content)


def json_patches(case: Case, memory: Memory) -> Iterator[Case]:
    """Patches that each set one field of the resource."""
    resource = is_json_patch(case.content) and _schema_of_resource(case.operation, memory.routes)
    if not (resource and case.content):
        return
    fields = {name: schema for name, schema in resource.main.properties.items() if not schema.flat.get("readOnly")}
    names = sorted(fields, key=lambda name: (bool(NOT_EDITED & set(words(name))), PROSE.isdisjoint(words(name))))
    for name in names[:_MOST_PATCHED]:
        with suppress(DocumentDefect):
            value = plausible(fields[name], name, providers=memory.providers)
            for verb in ("replace", "add"):
                step = {"op": verb, "path": "/" + name.replace("~", "~0").replace("/", "~1"), "value": value}
                yield case.set(("body",), [step])


def other_media_types(case: Case, refusal: Response, memory: Memory) -> Iterator[Case]:
    """The document's types. After a 415, those that the answer names come before them, and the usual ones after."""
    types = [content.media_type for content in case.operation.inputs.bodies]
    if refusal.status == 415:
        said = [*(refusal.header(name) or "" for name in ("Accept-Post", "Accept-Patch")), refusal.text[:2000]]
        patches = ("application/merge-patch+json", _JSON_PATCH) * (case.operation.method == "PATCH")
        types = [*MEDIA_TYPE.findall(" ".join(said)), *types, *patches, *_USUAL_TYPES]
    for media_type in dict.fromkeys(types):
        yield from in_media_type(case, media_type, memory)


def in_media_type(case: Case, media_type: str, memory: Memory) -> Iterator[Case]:
    """With the same body, unless that type has a schema of its own."""
    inputs = case.operation.inputs
    sent, documented = case.content or inputs.any_json, {content.media_type: content for content in inputs.bodies}
    content = documented.get(media_type) or replace(
        inputs.any_json if media_type == _JSON_PATCH else sent, media_type=media_type
    )
    if content.schema.data == sent.schema.data:
        yield replace(case, content=content, values={"body": {}, **case.values})
    elif is_json_patch(content):
        yield from json_patches(replace(case, content=content), memory)
    else:
        with suppress(DocumentDefect):
            body = plausible_case(case.operation, content=content, providers=memory.providers).get(("body",))
            yield memory.binder.link(replace(case, content=content).set(("body",), body), only=("body",))


def changed_media_type(case: Case, usual: Case) -> str | None:
    is_changed = case.content and usual.content and case.content.media_type != usual.content.media_type
    return case.content.media_type if case.content and is_changed else None


def _schema_of_resource(operation: Operation, routes: Routes) -> Schema | None:
    """As another write of the same resource describes it, else as its read does."""
    item = shape(operation) if is_item(operation) or operation.method != "POST" else (*shape(operation), "{}")
    writes = [*routes.at(item, "PUT", "PATCH"), *(routes.at(item[:-1], "POST") if item[-1] == "{}" else ())]
    contents = list[Content]()
    for write in writes:
        with suppress(DocumentDefect):
            contents += write.inputs.bodies[:1]
    for read in routes.at(item, "GET"):
        contents += answer.contents[:1] if (answer := read.answer_for(200)) else ()
    return next((content.schema for content in contents if content.schema.main.properties), None)
