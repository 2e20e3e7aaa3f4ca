"""Answers whose schema has to be chosen, or whose body has to be read first."""

import json

import pytest

from pytest_apifuzz.oracles.responses import still_shows
from pytest_apifuzz.wire.messages import Response
from tests.one_operation import BOOLEAN, INTEGER, JSON, STRING, answer, array, load, operation, record, ref
from tests.oracles.test_responses import answering, claim_of, faults

XML, EVENTS = "application/xml", "text/event-stream"
FORMATS = {"enable": ["response-format"]}


def assert_found(found, wrong, right, summary, **settings):
    """The fault is the only one, and a replay sees it and its mend, with and without the document."""
    assert faults(found, right, **settings) == []
    (fault,) = faults(found, wrong, **settings)
    assert fault.summary == summary
    for document in (found, None):
        assert [still_shows(claim_of(fault), each, document) for each in (wrong, right)] == [True, False]


def shapes(discriminator=None, **more):
    return {
        "Shape": record(["kind"], kind=STRING)
        | {"discriminator": {"propertyName": "kind", **(discriminator or {})}}
        | more,
        "Disc": {"allOf": [ref("Shape"), record(size=INTEGER) | more]},
        "Ring": {"allOf": [ref("Disc"), record(["hole"], hole=ref("Shape")) | more]},
        "Square": {"allOf": [ref("Shape"), record(size=STRING) | more]},
    }


UNION = [ref("Disc"), ref("Square")]
WRONG_SIZE = '"Disc.size" is a string, not of type integer'


@pytest.mark.parametrize(
    "item",
    [
        ref("Shape"),
        {"allOf": [ref("Shape")], "nullable": True},
        {"oneOf": UNION},
        {"anyOf": UNION},
        {"oneOf": UNION, "discriminator": {"propertyName": "kind"}},
    ],
)
def test_a_discriminator_selects_the_schema(item):
    found, square = answering(array(item), schemas=shapes()), {"kind": "Square", "size": "big"}
    wrong, right = (answer(200, [square, {"kind": "Disc", "size": size}]) for size in ("big", 2))
    assert_found(found, wrong, right, WRONG_SIZE)


def test_a_mapping_and_a_grandchild_are_followed_at_any_depth():
    mapping = {"mapping": {"o": "Ring", "round": "#/components/schemas/Disc", "disc": "Disc"}}
    found = answering({"additionalProperties": ref("Shape")}, schemas=shapes(mapping))
    wrong, right = (answer(200, {"a": {"kind": "o", "hole": {"kind": "round", "size": size}}}) for size in ("big", 2))
    assert_found(found, wrong, right, WRONG_SIZE)
    assert [fault.summary for fault in faults(found, answer(200, {"a": {"kind": "Ring"}}))] == [
        '"Ring.hole" is missing'
    ]


def test_swaggers_discriminator_selects_too():
    definitions = json.loads(json.dumps(shapes()).replace("components/schemas", "definitions"))
    definitions["Shape"]["discriminator"] = "kind"
    responses = {"200": {"schema": {"$ref": "#/definitions/Shape"}}}
    (found,) = load(
        {"swagger": "2.0", "paths": {"/": {"get": {"responses": responses}}}, "definitions": definitions}
    ).operations
    assert_found(found, answer(200, {"kind": "Disc", "size": "big"}), answer(200, {"kind": "Disc"}), WRONG_SIZE)


@pytest.mark.parametrize(
    ("schema", "more", "body"),
    [
        (ref("Shape"), {}, {"kind": "Blob", "size": []}),
        (ref("Disc"), {}, {"kind": "Square", "size": 2}),
        ({"anyOf": [ref("Shape"), {"type": "object"}]}, {}, {"kind": "Disc", "size": "big"}),
        (ref("Shape"), {"additionalProperties": False}, {"kind": "Disc", "size": 2}),
    ],
)
def test_a_discriminator_raises_no_false_alarm(schema, more, body):
    assert faults(answering(schema, schemas=shapes(**more)), answer(200, body)) == []


def test_a_media_types_parameters_choose_the_schema():
    content = {f"{JSON}; version={n}": {"schema": record([name])} for n, name in ((1, "name"), (2, "title"))}
    found = operation(responses={"200": {"content": content}})
    second = f'{JSON};charset=utf-8; Version="2"'
    assert_found(found, answer(200, {"name": 1}, second), answer(200, {"title": 1}, second), '"title" is missing')
    assert faults(found, answer(200, {"title": 1})) == faults(found, answer(200, {}, f"{JSON}; version=3")) == []
    assert len(faults(found, answer(200, {}))) == 1


def with_lines(name, *lines):
    return Response(200, tuple((name, line) for line in lines))


@pytest.mark.parametrize(
    ("name", "schema", "wrong", "right", "problem"),
    [
        ("X-Id", array(INTEGER, minItems=3), ["1, 2", "x"], ["1, 2", "3"], "is a string, not of type integer"),
        ("X-Id", INTEGER, ["1", "x"], ["1", "2"], "is a string, not of type integer"),
        ("Set-Cookie", {"pattern": "^sid="}, ["a=1", "b=2"], ["a=1", "sid=2"], 'does not match "^sid="'),
    ],
)
def test_every_line_of_a_header_is_read(name, schema, wrong, right, problem):
    found = operation(responses={"200": {"headers": {name: {"schema": schema}}}})
    assert_found(found, with_lines(name, *wrong), with_lines(name, *right), f'the header "{name}" {problem}')


PET = record(
    ["id", "firstName", "tags", "owner"],
    id=INTEGER | {"xml": {"attribute": True}},
    firstName=STRING,
    tame=BOOLEAN,
    owner={"type": ["string", "null"]},
    tags=array(record(["n"], n=INTEGER) | {"xml": {"name": "tag"}}) | {"xml": {"wrapped": True}},
)


@pytest.mark.parametrize(
    "text",
    [
        '<pet id="1"><firstName>7</firstName><tags><tag><n>1</n></tag><tag><n>2</n></tag></tags></pet>',
        "<Pet><Id> 1 </Id><first-name/><tame>True</tame><tags><tags><n>1</n></tags></tags><extra/></Pet>",
        '<p:pet xmlns:p="urn:a" id="1"><p:firstName>a</p:firstName><tag><n>1</n></tag><tag n="2"/><tame/></p:pet>',
        '<reply><pet id="1"><firstName>a</firstName><tags><n>1</n></tags><tame nil="true"/></pet></reply>',
        '\ufeff<?xml version="1.0"?><pet id="1"><firstName><![CDATA[<]]></firstName><tags/></pet>',
        '<!DOCTYPE pet [<!ENTITY a "b">]><pet>&a;</pet>',
    ],
)
def test_xml_may_be_laid_out_in_any_usual_way(text):
    assert faults(answering(PET, XML), answer(200, text.encode(), XML)) == []


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ('<pet id="x"><firstName/></pet>', '"id" is a string, not of type integer'),
        ('<pet id="1"/>', '"firstName" is missing'),
        (
            '<pet id="1"><firstName/><tags><tag><n>x</n></tag></tags></pet>',
            '"tags[*].n" is a string, not of type integer',
        ),
        ('<pet id="1"><firstName>a & b</firstName></pet>', "the body is not XML"),
    ],
)
def test_xml_is_checked_against_its_schema(text, summary):
    right = answer(200, b'<pet id="1"><firstName>a</firstName></pet>', "text/xml")
    assert_found(answering(PET, XML), answer(200, text.encode(), XML), right, summary)


def streaming(media_type, item):
    return operation(version="3.2.0", responses={"200": {"content": {media_type: {"itemSchema": item}}}})


TICK = record(["n"], n=INTEGER)
AS_JSON = STRING | {"contentMediaType": JSON, "contentSchema": TICK}
EVENT = record(["data"], event=STRING, data=STRING, retry=INTEGER)
KINDS = {"oneOf": [record(event={"const": "tick"}, data=AS_JSON), record(event={"const": "note"})]}


@pytest.mark.parametrize(
    ("media_type", "item", "text", "name"),
    [
        ("application/jsonl", TICK, '{"n":1}\r\n\n{"n":%s}\n{"n', "[*].n"),
        ("application/x-ndjson", TICK, '{"n":%s}\n{', "[*].n"),
        ("application/json-seq", TICK, '\x1e{"n":\n%s}\n\x1e{', "[*].n"),
        (EVENTS, TICK, ': hello\n\ndata: {"n":%s}\n\ndata: [DONE]\n\n', "[*].n"),
        (EVENTS, record(data=AS_JSON), 'retry: 5\n\ndata: {"n":\r\ndata:%s}\r\n\r\ndata: {}\n', "[*].data.n"),
        (EVENTS, EVENT | KINDS, 'event: note\ndata: {}\nretry: 5\n\nevent: tick\ndata: {"n":%s}\n\n', "[*].data.n"),
    ],
)
def test_the_whole_items_of_a_stream_are_checked(media_type, item, text, name):
    wrong, right = (answer(200, (text % n).encode(), media_type, truncated=True) for n in ('"x"', 2))
    assert_found(streaming(media_type, item), wrong, right, f'"{name}" is a string, not of type integer')


def test_a_line_that_is_not_json_is_a_fault():
    wrong, right = (answer(200, text, "application/jsonl") for text in (b'{"n":1}{"n":2}', b'{"n":1}'))
    assert_found(streaming("application/jsonl", TICK), wrong, right, "an item of the stream is not JSON")


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("date-time", "2031-03-04T05:06:07", "2031-03-04T05:06:07.5+01:00"),
        ("uuid", "7", "3fa85f64-5717-4562-b3fc-2c963f66afa6"),
        ("http-date", "2031-03-04", "Sun Nov  6 08:49:37 1994"),
        ("time-local", "25:00:00", "23:00:00"),
        ("byte", "a!", "YQ=="),
        ("int32", 2**31, -(2**31)),
        ("uint64", "-1", str(2**64 - 1)),
    ],
)
def test_a_format_is_checked_on_request(name, wrong, right):
    found = answering(array(record(at={"anyOf": [{"format": name}, {"type": "null"}]})))
    wrong, right = (answer(200, [{"at": None}, {"at": value}]) for value in (wrong, right))
    assert faults(found, wrong) == []
    assert_found(found, wrong, right, f'"[*].at" does not have the format {name}', **FORMATS)


def test_a_format_that_is_unknown_or_one_of_several_is_no_fault():
    either = {"oneOf": [{"format": "date"}, {"format": "date-time"}]}
    found = answering(record(a=either, b={"format": "password"}, c={"format": "sku"}, d={"format": "uri-reference"}))
    assert faults(found, answer(200, {"a": "2031-03-04T05:06:07Z", "b": "", "c": "\ud800", "d": "/a"}), **FORMATS) == []


def test_the_format_of_a_header_is_checked_too():
    found = operation(responses={"200": {"headers": {"Expires": {"schema": STRING | {"format": "date-time"}}}}})
    wrong, right = (with_lines("Expires", text) for text in ("soon", "Sun, 06 Nov 1994 08:49:37 GMT"))
    assert_found(found, wrong, right, 'the header "Expires" does not have the format date-time', **FORMATS)
