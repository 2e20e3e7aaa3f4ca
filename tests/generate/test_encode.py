import email
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.generate.encode import to_step
from pytest_apifuzz.model.case import Verbatim
from pytest_apifuzz.oracles.second_reader import read_back
from pytest_apifuzz.scenario.fill import fill
from pytest_apifuzz.scenario.model import Expr
from tests.one_operation import (
    BOOLEAN,
    FORM,
    INTEGER,
    JSON,
    MULTIPART,
    STRING,
    array,
    case_of,
    load,
    operation,
    parameter,
    record,
    ref,
    request_of,
    with_body,
    with_parameter,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=12)
SAMPLES = ("on", ["on", "off"], {"x": 1, "y": 2})
FILE = {"type": "string", "format": "binary"}


def target(location, value, **keys):
    return request_of(case_of(with_parameter(location, {}, **keys), **{location: {"p": value}})).target


@pytest.mark.parametrize(
    ("location", "style", "explode", "expected"),
    [
        ("path", "simple", False, ["/on", "/on,off", "/x,1,y,2"]),
        ("path", "simple", True, ["/on", "/on,off", "/x=1,y=2"]),
        ("path", "label", False, ["/.on", "/.on,off", "/.x,1,y,2"]),
        ("path", "label", True, ["/.on", "/.on.off", "/.x=1.y=2"]),
        ("path", "matrix", False, ["/;p=on", "/;p=on,off", "/;p=x,1,y,2"]),
        ("path", "matrix", True, ["/;p=on", "/;p=on;p=off", "/;x=1;y=2"]),
        ("query", "form", False, ["?p=on", "?p=on,off", "?p=x,1,y,2"]),
        ("query", "form", True, ["?p=on", "?p=on&p=off", "?x=1&y=2"]),
        ("query", "spaceDelimited", False, ["?p=on", "?p=on%20off", "?p=x%201%20y%202"]),
        ("query", "pipeDelimited", False, ["?p=on", "?p=on%7Coff", "?p=x%7C1%7Cy%7C2"]),
        ("query", "deepObject", True, ["?p=on", "?p=on&p=off", "?p%5Bx%5D=1&p%5By%5D=2"]),
    ],
)
def test_styles_in_the_url(location, style, explode, expected):
    sent = [target(location, value, style=style, explode=explode).removeprefix("/things") for value in SAMPLES]
    assert sent == expected


@pytest.mark.parametrize(
    ("location", "explode", "expected"),
    [
        ("header", False, ["on", "on,off", "x,1,y,2"]),
        ("header", True, ["on", "on,off", "x=1,y=2"]),
        ("cookie", False, ["p=on", "p=on,off", "p=x,1,y,2"]),
        ("cookie", True, ["p=on", "p=on; p=off", "x=1; y=2"]),
    ],
)
def test_styles_in_headers(location, explode, expected):
    found = with_parameter(location, {}, explode=explode)
    requests = [request_of(case_of(found, **{location: {"p": value}})) for value in SAMPLES]
    assert [request.header("p" if location == "header" else "Cookie") for request in requests] == expected


def test_data_cannot_pass_for_syntax():
    assert target("query", ["a,b", "c&d=+#"], explode=False) == "/things?p=a%2Cb,c%26d%3D%2B%23"
    assert target("query", "a/b?c&d+", allowReserved=True) == "/things?p=a/b?c%26d%2B"
    assert target("path", "a/b?%2F") == "/things/a%2Fb%3F%252F"
    assert request_of(case_of(with_parameter("cookie", {}), cookie={"p": "a; b=c"})).header("Cookie") == "p=a%3B%20b=c"


@pytest.mark.parametrize("value", [None, [], {}])
def test_null_and_empty_containers_send_nothing(value):
    assert target("query", value, explode=False) == "/things"


def test_a_parameter_with_content_is_a_document():
    found = operation({"name": "p", "in": "query", "content": {JSON: {"schema": {}}}})
    assert request_of(case_of(found, query={"p": {"a": []}})).target == "/things?p=%7B%22a%22%3A%5B%5D%7D"


@pytest.mark.parametrize(("name", "expected"), [("csv", "1,2"), ("tsv", "1%092"), ("multi", "1&p=2")])
def test_swagger_collection_formats(name, expected):
    entry = {"name": "p", "in": "query", "collectionFormat": name, **array(INTEGER)}
    found = load({"swagger": "2.0", "paths": {"/": {"get": {"parameters": [entry]}}}}).operations[0]
    assert request_of(case_of(found, query={"p": [1, 2]})).target == f"/?p={expected}"


def test_a_path_keeps_its_own_query_and_is_escaped():
    found = operation(parameter("query", INTEGER), path="/caf\xe9 x?beta=true#second")
    assert request_of(case_of(found, query={"p": 1})).target == "/caf%C3%A9%20x?beta=true&p=1"


@pytest.mark.parametrize(
    ("location", "value"),
    [
        *(("path", value) for value in ("", ".", "..", None, [], "\ud800")),
        *(("header", value) for value in ("a\r\nb: c", "\x00", " a", "a ", "\u20ac")),
        ("query", "\ud800"),
    ],
)
def test_what_has_no_faithful_form_is_not_sent(location, value):
    with pytest.raises(Unsendable):
        target(location, value)


@pytest.mark.parametrize(
    ("media_type", "value"),
    [
        *((media_type, {"a": "\ud800"}) for media_type in (JSON, FORM, MULTIPART, "text/xml")),
        (JSON, float("nan")),
        (FORM, 5),
        ("text/xml", {"a": "\x00"}),
        ("text/xml", {"<": 1}),
    ],
)
def test_bodies_with_no_faithful_form(media_type, value):
    with pytest.raises(Unsendable):
        to_step(case_of(with_body({}, media_type), body=value))


@pytest.mark.parametrize(
    ("documented", "schema", "value", "sent", "body"),
    [
        ("*/*", record(), {}, JSON, b"{}"),
        ("*/*", FILE, b"\xff", "application/octet-stream", b"\xff"),
        ("image/*", FILE, b"\xff", "image/png", b"\xff"),
        ("application/merge-patch+json", record(), {}, "application/merge-patch+json", b"{}"),
        ("text/plain", STRING, "\xe9", "text/plain", b"\xc3\xa9"),
        ("application/x-ndjson", array({}), [1, {}], "application/x-ndjson", b"1\n{}\n"),
        (JSON, record(), Verbatim(b"{", None), None, b"{"),
        (FORM, record(), {"a": [1, 2], "b": {"c": 1}}, FORM, b"a=1&a=2&b=%7B%22c%22%3A1%7D"),
    ],
)
def test_bodies_and_their_types(documented, schema, value, sent, body):
    request = request_of(case_of(with_body(schema, documented), body=value))
    assert (request.header("Content-Type"), request.body) == (sent, body)


def test_multipart_parts_follow_their_encoding():
    schema = record(scans=array(FILE), photo=FILE, layout=record(), note=STRING)
    found = with_body(schema, MULTIPART, {"photo": {"contentType": "image/png, image/gif"}})
    request = request_of(
        case_of(found, body={"scans": [b"\x89PNG", "b"], "photo": b"p", "layout": {"a": 1}, "note": "n"})
    )
    message = email.message_from_bytes(
        f"Content-Type: {request.header('Content-Type')}\r\n\r\n".encode() + request.body
    )
    assert [
        (part["Content-Type"], part.get_filename(), part.get_payload(decode=True)) for part in message.get_payload()
    ] == [
        ("image/png", "upload.png", b"\x89PNG"),
        ("application/octet-stream", "upload.txt", b"b"),
        ("image/png", "upload.png", b"p"),
        (JSON, None, b'{"a":1}'),
        (None, None, b"n"),
    ]


def test_xml_follows_its_hints():
    book = record(
        id={**INTEGER, "xml": {"attribute": True}},
        title={**STRING, "xml": {"prefix": "t", "namespace": "urn:t"}},
        authors=array({**STRING, "xml": {"name": "author"}}, xml={"wrapped": True}),
        tag=array(STRING),
    )
    found = with_body(ref("Book"), "application/xml", schemas={"Book": book})
    request = request_of(case_of(found, body={"id": 1, "title": "<&", "authors": ["a"], "tag": ["b", "c"]}))
    assert request.text.partition("?>")[2] == (
        '<Book id="1"><t:title xmlns:t="urn:t">&lt;&amp;</t:title>'
        "<authors><author>a</author></authors><tag>b</tag><tag>c</tag></Book>"
    )


@pytest.mark.parametrize("media_type", [JSON, FORM, MULTIPART, "application/xml"])
def test_an_expression_is_sent_as_its_value_would_be(media_type):
    parameters = [parameter("path", {}, style="matrix"), parameter("query", {}), parameter("header", {})]
    found = operation(*parameters, path="/{p}", requestBody={"content": {media_type: {}}})

    def case(leaf):
        return case_of(found, path={"p": [leaf, 1]}, query={"p": leaf}, header={"p": [leaf, 1]}, body={"a": [leaf]})

    assert fill(to_step(case(Expr("v"))), {"v": "a<&/b"}, "http://localhost") == request_of(case("a<&/b"))


# openapi-core splits after it has decoded, so an item cannot hold a delimiter.
words = st.text(st.characters(categories=["L"]), min_size=1)
ascii_words = st.text("abcXYZ019-_~!*", min_size=1)
texts = st.text(min_size=1)
POINT = record(x=INTEGER, y=STRING)


def shapes(scalar, item):
    return {
        "string": (STRING, scalar),
        "integer": (INTEGER, st.integers()),
        "number": ({"type": "number"}, st.floats(allow_nan=False, allow_infinity=False)),
        "boolean": (BOOLEAN, st.booleans()),
        "array": (array(STRING), st.lists(item, min_size=1, max_size=4)),
        "object": (POINT, st.fixed_dictionaries({"x": st.integers(), "y": item})),
    }


@pytest.mark.parametrize(
    ("location", "style", "explode", "kinds"),
    [
        *(
            ("path", style, explode, "string array object")
            for style in ("simple", "label", "matrix")
            for explode in (False, True)
        ),
        ("query", "form", False, "string integer number boolean array object"),
        ("query", "form", True, "string array"),
        ("query", "pipeDelimited", False, "array object"),
        ("query", "deepObject", True, "object"),
        ("header", "simple", False, "string number array object"),
        ("header", "simple", True, "object"),
        ("cookie", "form", False, "string integer array"),
    ],
)
def test_openapi_core_reads_parameters_back(location, style, explode, kinds):
    scalar = {"query": texts, "path": words}.get(location, ascii_words)
    item = words if location in ("path", "query") else ascii_words
    chosen = [shapes(scalar, item)[kind] for kind in kinds.split()]
    operations = [with_parameter(location, schema, style=style, explode=explode) for schema, _ in chosen]

    @seeded
    @given(st.tuples(*(values for _, values in chosen)))
    def check(drawn):
        for found, value in zip(operations, drawn, strict=True):
            request = request_of(case_of(found, **{location: {"p": value}}))
            assert read_back(found, request, (location, "p")) == value

    check()


@pytest.mark.parametrize("media_type", [JSON, FORM, MULTIPART])
def test_openapi_core_reads_bodies_back(media_type):
    # Its multipart reader is a mail parser, which knows only ASCII, and it casts no part to a number.
    members = shapes(*[ascii_words if media_type == MULTIPART else texts] * 2)
    if media_type == MULTIPART:
        members = {name: members[name] for name in ("string", "array", "object")}
    schema = record(**{name: schema for name, (schema, _) in members.items()})
    found = with_body(schema, media_type, {"object": {"contentType": JSON}})

    @seeded
    @given(st.fixed_dictionaries({name: values for name, (_, values) in members.items()}))
    def check(body):
        assert read_back(found, request_of(case_of(found, body=body)), ("body",)) == body

    check()


XML_PAIR = with_body(record(a={"xml": {"attribute": True}}), "text/xml")


@seeded
@given(st.text(st.characters(codec="utf-8", min_codepoint=32, max_codepoint=0xFFFD, include_characters="\r\n\t")))
def test_an_xml_parser_reads_text_back(text):
    root = ElementTree.fromstring(request_of(case_of(XML_PAIR, body={"a": text, "b": text})).body)
    assert (root.get("a"), root.findtext("b")) == (text, text)


def test_a_variable_inside_json_text_keeps_its_type():
    schema, value = record(id=INTEGER, name=STRING), {"id": Expr("a"), "name": Expr("b")}
    found = operation({"name": "p", "in": "query", "content": {JSON: {"schema": schema}}})
    request = fill(to_step(case_of(found, query={"p": value})), {"a": 7, "b": "8"}, "")
    assert unquote(request.target) == '/things?p={"id":7,"name":"8"}'
    step = to_step(case_of(with_body(record(meta=schema), MULTIPART), body={"meta": value}))
    assert b'{"id":7,"name":"8"}' in fill(step, {"a": 7, "b": "8"}, "").body


def test_a_string_that_is_encoded_as_json_has_quotes():
    found = with_body(record(a=STRING, b=STRING), FORM, {name: {"contentType": JSON} for name in "ab"})
    assert request_of(case_of(found, body={"a": "x", "b": "{}"})).body == b"a=%22x%22&b=%7B%7D"


def test_a_header_of_http_itself_is_sent_though_no_parameter_declares_it():
    assert request_of(case_of(operation(), header={"If-Match": '"a"'})).header("If-Match") == '"a"'
