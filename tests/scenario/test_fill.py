import email
import uuid

import pytest

from pytest_apifuzz.errors import Unsendable
from pytest_apifuzz.scenario.fill import extract, fill
from pytest_apifuzz.scenario.model import Expr, FormBody, JsonBody, MultipartBody, Part, RawBody, Save, Step, Template
from pytest_apifuzz.wire.messages import Response

V = Expr("v")
AWKWARD = 'a/b&"<é; ?'


def filled(value, target="/", headers=(), body=None):
    return fill(Step("POST", target, headers, body), {"v": value}, "http://localhost/api")


def test_a_value_is_escaped_for_the_target_and_for_a_cookie():
    request = filled(AWKWARD, Template(("/x/", V, "?q=", V)), (("Cookie", Template(("c=", V))), ("A", V)))
    assert request.target == "/x/{0}?q={0}".format("a%2Fb%26%22%3C%C3%A9%3B%20%3F")
    assert request.headers == (("Cookie", "c=a/b&%22<%C3%A9%3B%20?"), ("A", AWKWARD))


@pytest.mark.parametrize(
    ("label", "body", "sent"),
    [
        (None, JsonBody({"a": V, "b": Template(("<", V)), "c": "{{ v }}"}), r'{"a":"é\"&","b":"<é\"&","c":"{{ v }}"}'),
        (None, FormBody((("a b", V),)), "a%20b=%C3%A9%22%26"),
        ("application/json", RawBody(Template(('["', V, '"]'))), r'["é\"&"]'),
        ("text/xml", RawBody(Template(("<a>", V, "</a>"))), "<a>é&quot;&amp;</a>"),
        ("application/x-www-form-urlencoded", RawBody(Template(("a=", V))), "a=%C3%A9%22%26"),
        ("text/plain", RawBody(Template(("a=", V))), 'a=é"&'),
    ],
)
def test_a_value_is_escaped_for_the_body(label, body, sent):
    assert filled('é"&', headers=(("Content-Type", label),) if label else (), body=body).text == sent


@pytest.mark.parametrize(
    ("value", "sent"),
    [(5, 5), (None, None), ("\ud800", "\ud800"), (uuid.UUID(int=0), str(uuid.UUID(int=0)))],
    ids=ascii,
)
def test_a_whole_json_value_keeps_its_type(value, sent):
    assert filled(value, body=JsonBody([V])).json == [sent]


@pytest.mark.parametrize("value", ["", ".", "..", "\ud800"], ids=ascii)
def test_a_path_value_keeps_its_route(value):
    with pytest.raises(Unsendable):
        filled(value, Template(("/x/", V, "/y/")))


def test_a_header_value_adds_no_header():
    with pytest.raises(Unsendable, match="control character"):
        filled("a\r\nB: c", headers=(("A", V),))


def test_a_saved_address_stays_on_the_target():
    assert filled("https://prod.example/api/pets/1?a=b", V).url == "http://localhost/api/pets/1?a=b"


def test_an_unknown_name_is_an_error_and_a_computed_field_is_not():
    assert filled("abc", Template(("/", Expr("v | upper")))).target == "/ABC"
    with pytest.raises(Unsendable, match="unknown variable 'w'"):
        filled("abc", Template(("/", Expr("w"))))


def test_multipart_is_the_same_each_time_and_no_content_ends_it():
    content = b"\xff\r\n--apifuzz-boundary--\r\n"
    body = MultipartBody((Part('a"\r\n', V), Part("f", content, "image/png", "f.png")))
    request = filled(7, body=body)
    assert request == filled(7, body=body)
    message = email.message_from_bytes(
        f"Content-Type: {request.header('Content-Type')}\r\n\r\n".encode() + request.body
    )
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in message.get_payload()]
    assert parts == [(None, b"7"), ("f.png", content)]


RESPONSE = Response(201, (("Location", "/pets/12"),), b'[{"name": "a\'b", "id": 1}, {"name": "c", "id": null}]')


@pytest.mark.parametrize(
    ("save", "value"),
    [
        (Save(json="$[0].id"), 1),
        (Save(json=Template(("$[?@.name == ", V, "].id"))), 1),
        (Save(header="location"), "/pets/12"),
        (Save(header="Location", regex=r"/(\d+)$"), "12"),
        (Save(regex=r"\d"), "1"),
    ],
)
def test_extract(save, value):
    assert extract(save, RESPONSE, {"v": "a'b"}) == value


@pytest.mark.parametrize(
    "save",
    [Save(json="$[1].id"), Save(json="$.x"), Save(json="$[["), Save(header="ETag"), Save(regex="z"), Save(regex="(")],
)
def test_what_is_absent_is_a_lookup_error(save):
    with pytest.raises(LookupError):
        extract(save, RESPONSE, {})


def test_a_body_that_is_a_json_string_is_not_parsed_twice():
    assert extract(Save(json="$"), Response(200, body=b'"[1]"'), {}) == "[1]"


@pytest.mark.parametrize(
    ("value", "outside", "inside"), [("3", "3", "3"), (3, "3", "3"), ({"a": 1}, '{"a": 1}', r"{\"a\": 1}")]
)
def test_in_json_text_a_value_is_escaped_between_quotes_only(value, outside, inside):
    body = RawBody(Template((r'["\"", ', V, r', "\\\"', V, '"]')))
    request = filled(value, headers=(("Content-Type", "application/json"),), body=body)
    assert request.text == rf'["\"", {outside}, "\\\"{inside}"]'


@pytest.mark.parametrize("value", [3, "3", 'a"é', None, {"a": [1]}])
def test_the_json_pipe_keeps_a_values_type(value):
    body = RawBody(Template(("[", Expr("v | json"), "]")))
    assert filled(value, headers=(("Content-Type", "application/json"),), body=body).json == [value]
