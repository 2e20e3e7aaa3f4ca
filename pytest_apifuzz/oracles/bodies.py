"""The body of an answer, of any media type, as a value that a schema can judge."""

from __future__ import annotations

import json
from functools import cache
from typing import Any

from pytest_apifuzz.model.case import ABSENT
from pytest_apifuzz.oracles.readings import as_text
from pytest_apifuzz.oracles.second_reader import decode_fields
from pytest_apifuzz.oracles.xml_reading import Malformed, read_xml
from pytest_apifuzz.spec.dialect import Json
from pytest_apifuzz.spec.model import Content
from pytest_apifuzz.spec.positions import branch_for
from pytest_apifuzz.spec.schema import Schema
from pytest_apifuzz.wire.bodies import FORM, is_binary
from pytest_apifuzz.wire.messages import Response, is_json, is_xml
from pytest_apifuzz.wire.streams import EVENTS, events, is_stream, json_texts

__all__ = ["Malformed", "is_malformed_json", "read_body"]

_MOST_ITEMS = 200


def read_body(content: Content, response: Response) -> tuple[Schema, Any]:
    """The value is `ABSENT` if there is nothing to judge. A stream is a list of its items. Raises `Malformed`."""
    schema, media_type = content.schema, response.media_type
    if is_stream(response.header("Content-Type") or ""):
        return _read_stream(content.item_schema, response) if content.item_schema else (schema, ABSENT)
    if response.truncated or is_binary(schema) or not schema.data or content.media_type == "application/octet-stream":
        return schema, ABSENT
    if is_json(media_type if response.body else content.media_type):
        if not is_malformed_json(response):
            return schema, response.json
        if response.body or (response.status == 200 and schema.required):
            raise Malformed("the body is not JSON" if response.body else "the body is empty")
    elif is_xml(media_type) and response.body and {"object", "array"} & set(schema.main.types):
        # A range such as `*/*` is given with the schema of the JSON, which says nothing of a feed or a picture.
        if is_xml(content.media_type) and "*" not in content.media_type:
            return schema, read_xml(response.body, schema, response.header("Content-Type") or "")
    elif media_type in (FORM, "multipart/form-data") and not schema.branches:
        try:
            return schema, as_text(decode_fields(response, schema) or {}, schema)
        except LookupError:
            pass
    return schema, ABSENT


def is_malformed_json(response: Response) -> bool:
    return response.json is None and response.body.strip() != b"null"


def _read_stream(item: Schema, response: Response) -> tuple[Schema, list[Any]]:
    if response.media_type != EVENTS:
        try:
            return _list_of(item), [json.loads(text) for text in json_texts(response)[:_MOST_ITEMS]]
        except (ValueError, RecursionError):
            raise Malformed("an item of the stream is not JSON") from None
    received = list(events(response))[:_MOST_ITEMS]
    if item.main.properties.keys().isdisjoint(("data", "event")):
        # Many documents describe an event's data in place of the event. Pings and end marks are not JSON.
        payloads = (_parsed(event["data"]) for event in received)
        return _list_of(item), [payload for payload in payloads if isinstance(payload, dict) and item.main.properties]
    schema = _with_parsed_data(item)
    return _list_of(schema), [_read_event(event, item) for event in received]


def _read_event(event: dict[str, Any], schema: Schema) -> dict[str, Any]:
    if "event" not in event and not schema.accepts(event) and schema.accepts(named := event | {"event": "message"}):
        event = named
    members = branch_for(schema, event).properties
    read = {name: as_text(text, members[name]) if name in members else text for name, text in event.items()}
    data = members.get("data", schema.family.anything).main
    is_document = data.content is not None or {"object", "array"} & set(data.types)
    return read | {"data": parsed} if is_document and (parsed := _parsed(event["data"])) is not ABSENT else read


@cache
def _with_parsed_data(event: Schema) -> Schema:
    """The schema of an event whose data has been parsed wherever a `contentSchema` describes it."""
    if event.branches:
        branches = [_with_parsed_data(branch) for branch in event.branches]
        return event if branches == event.branches else event.family.wrap({"anyOf": [one.data for one in branches]})
    if "data" not in event.properties or (content := event.properties["data"].main.content) is None:
        return event
    members: Json = {name: member.data for name, member in event.properties.items()}
    members["data"] = {"anyOf": [content.data, {"type": ["string"]}]}
    return event.family.wrap({"type": ["object"], "required": event.required, "properties": members})


@cache
def _list_of(item: Schema) -> Schema:
    return item.family.wrap({"type": ["array"], "items": item.data})


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return ABSENT
