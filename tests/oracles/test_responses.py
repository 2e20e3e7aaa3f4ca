import json

import pytest

from pytest_apifuzz.model.case import Exact, Verbatim
from pytest_apifuzz.oracles.responses import examine, still_shows
from pytest_apifuzz.oracles.validity import Validity
from pytest_apifuzz.scenario.model import Claim
from pytest_apifuzz.wire.messages import Crash, Response
from tests.one_operation import (
    FORM,
    INTEGER,
    JSON,
    STRING,
    answer,
    array,
    case_of,
    load,
    observed,
    operation,
    parameter,
    record,
    ref,
    request_of,
    with_body,
    with_parameter,
)

NULL = {"type": "null"}
ONLY_200 = {"200": {}}


def answering(schema, media_type=JSON, status="200", **keys):
    return operation(responses={status: {"content": {media_type: {"schema": schema}}}}, **keys)


def faults(found, response, values=None, **keys):
    return examine(observed(case_of(found, **values or {}), response, **keys))


def oracles(*arguments, **keys):
    return [fault.oracle for fault in faults(*arguments, **keys)]


def claim_of(fault):
    return Claim(fault.oracle, "POST /things", fault.summary, json.loads(json.dumps(fault.check)), field=fault.field)


def test_a_crash_is_only_that():
    found = answering(record(["a"]), status="default")
    assert oracles(found, answer(500, b"<p>", "text/html")) == ["server-error"]
    assert oracles(found, answer(500, b"<p>", "text/html"), disable=["server-error"]) == []


@pytest.mark.parametrize(
    ("documented", "status", "expected"),
    [("503", 503, []), ("501", 501, []), ("500", 500, ["server-error"]), ("5XX", 503, ["server-error"])],
)
def test_only_an_announced_501_or_503_is_no_crash(documented, status, expected):
    assert oracles(operation(responses={documented: {}}), answer(status)) == expected


def test_an_exception_names_its_site():
    (fault,) = faults(operation(), answer(500, crash=Crash("KeyError in create", "...")))
    assert (fault.summary, fault.signature) == ("500 (KeyError in create)", "KeyError in create [0: ]")


def signature(value, text):
    (fault,) = faults(with_body({}), answer(500, {"error": text}), {"body": {"a": value}})
    return fault.signature


def test_one_crash_has_one_signature():
    values = ["plain words", "nul\x00after\nline", "\U0001f600smile", 12345, None, "long" * 500]
    times = ["Mon, 15 Jan 2024 10:00:01", "2031-02-03T04:05:06Z"] * 3
    ids = ["3fa85f64-abcd-4562-beef-2c963f66afa6", "req_8Hk2"] * 3
    messages = [f"cannot store {repr(v)[:90]} at {t} ({i})" for v, t, i in zip(values, times, ids, strict=True)]
    assert set(map(signature, values, messages)) == {"500 error cannot store"}


def test_two_crashes_have_two():
    assert signature(1, "KeyError: 'owner'") != signature(1, "KeyError: 'title'")


@pytest.mark.parametrize(
    ("failure", "expected"),
    [("timeout", ["no-response"]), ("closed", ["no-response"]), ("broken", ["no-response"]), ("unreachable", [])],
)
def test_no_response(failure, expected):
    assert oracles(operation(responses=ONLY_200), Response(0, failure=failure)) == expected


@pytest.mark.parametrize(
    ("documented", "expected"), [("404", []), ("4XX", []), ("default", []), ("400", ["undocumented-status"])]
)
def test_ranges_and_default_cover_statuses(documented, expected):
    assert oracles(operation(responses={documented: {}}), answer(404)) == expected


def test_an_operation_without_responses_promises_nothing():
    assert oracles(operation(), answer(418)) == []


@pytest.mark.parametrize(
    ("status", "excused"),
    [
        (414, {"query": {"q": "a" * 3000}}),
        (400, {"query": {"q": "\x00"}}),
        (431, {"header": {"h": "a" * 3000}}),
        (413, {"body": "a" * 20_000}),
        (400, {"body": Verbatim(b"{", JSON)}),
        (415, {"body": Verbatim(b"{}", "text/plain")}),
        (404, {"path": {"p": "word"}}),
        (404, {"path": {"p": -1}}),
        (405, {"path": {"p": "a/b"}}),
    ],
)
def test_refusals_in_front_of_the_app(status, excused):
    parameters = [parameter("path", INTEGER), parameter("query", STRING, "q"), parameter("header", STRING, "h")]
    found = operation(*parameters, path="/{p}", requestBody={"content": {JSON: {}}}, responses=ONLY_200)
    ordinary = {"path": {"p": 1}, "body": {}}
    assert oracles(found, answer(status), ordinary) == ["undocumented-status"]
    assert oracles(found, answer(status), ordinary | excused) == []


def test_a_routers_page_is_not_the_documented_404():
    found = operation(parameter("path", INTEGER), path="/{p}", responses={"404": {"content": {JSON: {}}}})
    page = answer(404, b"<p>", "text/html")
    assert oracles(found, page, {"path": {"p": "word"}}) == []
    assert oracles(found, page, {"path": {"p": 7}}) == ["content-type"]
    assert oracles(found, page, {"path": {"p": Exact("1.0e999")}}) == []


def test_a_router_need_not_know_a_formats_rare_spellings():
    found = operation(parameter("path", STRING | {"format": "uuid"}), path="/{p}", responses=ONLY_200)
    uuid = "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"
    assert oracles(found, answer(404), {"path": {"p": uuid}}) == []
    assert oracles(found, answer(404), {"path": {"p": uuid.lower()}}) == ["undocumented-status"]


def test_rate_limits_and_access_checks():
    found = operation(responses=ONLY_200)
    assert oracles(found, answer(429)) == []
    assert oracles(found, answer(401), identity="anonymous") == []
    assert oracles(found, answer(403), accepted_before=False) == []
    assert oracles(found, answer(403)) == ["undocumented-status"]


@pytest.mark.parametrize(
    ("documented", "sent", "expected"),
    [
        (JSON, "Application/JSON; charset=UTF-8", []),
        ("application/json;charset=utf-8", JSON, []),
        (JSON, "application/problem+json", []),
        ("application/*+json", JSON, []),
        ("image/*", "image/png", []),
        ("*/*", None, []),
        ("application/octet-stream", "text/plain", []),
        ("application/xml", "text/xml", []),
        (JSON, "text/html", ["content-type"]),
        (JSON, None, ["content-type"]),
    ],
)
def test_media_types(documented, sent, expected):
    assert oracles(answering({}, documented), answer(200, b"{}", sent)) == expected


def test_some_answers_have_no_body():
    schema = record(["a"])
    assert oracles(answering(schema, status="default"), answer(204)) == []
    assert oracles(answering(schema, status="default"), answer(304)) == []
    assert oracles(answering(schema, status="default"), answer(302, b"<a>", "text/html")) == []
    assert oracles(answering(schema, method="head"), answer(200, b"")) == []
    assert oracles(answering(schema), answer(200, b'{"a', truncated=True)) == []
    assert oracles(answering(schema), answer(200)) == ["response-schema"]


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
@pytest.mark.parametrize(
    "schema",
    [
        {**STRING, "nullable": True},
        {**STRING, "x-nullable": True},
        {**ref("S"), "nullable": True},
        {"allOf": [ref("S")], "nullable": True},
    ],
)
def test_every_way_to_allow_null(version, schema):
    assert oracles(answering(record(a=schema), schemas={"S": STRING}, version=version), answer(200, {"a": None})) == []


def test_leniency_in_response_bodies():
    assert oracles(answering(record(["pin"], pin={"writeOnly": True})), answer(200, {})) == []
    assert oracles(answering({"oneOf": [record(a=STRING), record(b=STRING)]}), answer(200, {})) == []


def test_one_wrong_field_is_one_fault_wherever_it_appears():
    schemas = {"Pet": record(age=INTEGER, friends=array(ref("Pet")))}
    pet = {"age": "3", "friends": [{"age": None}]}
    (listed,) = faults(answering(array(ref("Pet")), schemas=schemas), answer(200, [pet, pet]))
    (created,) = faults(answering(ref("Pet"), status="201", schemas=schemas), answer(201, pet))
    assert listed.summary == created.summary == '"Pet.age" is a string, not of type integer'
    assert listed.signature == created.signature
    assert (listed.field, listed.check) == (
        "body[*].age",
        {"status": 200, "at": [0, "age"], "schema": {"type": ["integer"]}},
    )


CAT, DOG = (record(["kind", own], kind={"const": kind}) for kind, own in (("cat", "purrs"), ("dog", "barks")))


@pytest.mark.parametrize(
    ("schema", "wrong", "mended", "summary"),
    [
        (record(["a", "b"]), {}, {"a": 1, "b": 1}, '"a" is missing'),
        (array({}), None, [], "the body is null, not of type array"),
        (record(), b"{", {}, "the body is not JSON"),
        (record(a={"type": "number"}), b'{"a":NaN}', {"a": 1}, '"a" is NaN, not of type number'),
        ({**record(), "additionalProperties": False}, {"a": 1}, {}, "the body has a property that is not allowed"),
        ({"additionalProperties": INTEGER}, {"7": "x"}, {"8": 1}, '"*" is a string, not of type integer'),
        (record(a={"anyOf": [STRING, NULL]}), {"a": 1}, {"a": None}, '"a" is a number, not of type string or null'),
        (record(a={"anyOf": [{**STRING, "enum": ["x"]}, NULL]}), {"a": "y"}, {"a": None}, '"a" is not one of ["x"]'),
        (record(a={"anyOf": [record(["b"]), NULL]}), {"a": {}}, {"a": None}, '"a.b" is missing'),
        (record(a={"not": ref("S")}), {"a": "x"}, {"a": 1}, '"a" breaks "not"'),
        (
            array({"oneOf": [CAT, DOG]}),
            [{"kind": "dog"}],
            [{"kind": "dog", "barks": 1}, {"kind": "cat", "purrs": 1}],
            '"[*].barks" is missing',
        ),
    ],
)
def test_a_schema_fault_replays_with_and_without_the_document(schema, wrong, mended, summary):
    found = answering(schema, schemas={"S": STRING})
    response = answer(200, b"null" if wrong is None else wrong)
    (fault,) = faults(found, response)
    assert fault.summary == summary
    for known in (found, None):
        assert still_shows(claim_of(fault), response, known)
        assert not still_shows(claim_of(fault), answer(200, mended), known)
    assert not still_shows(claim_of(fault), response, answering({}))


def test_a_servers_word_characters_may_be_any_letters():
    found = answering(record(name=STRING | {"pattern": r"^[\w.]+$"}, code=STRING | {"pattern": "^[a-z]+$"}))
    assert [fault.field for fault in faults(found, answer(200, {"name": "josé", "code": "é"}))] == ["body.code"]
    assert [fault.field for fault in faults(found, answer(200, {"name": "a b"}))] == ["body.name"]


@pytest.mark.parametrize(("location", "name"), [("query", "$select"), ("query", "fields[pet]"), ("header", "X-Fields")])
def test_an_answer_may_lack_the_fields_that_were_not_selected(location, name):
    responses = {"200": {"content": {JSON: {"schema": record(["n"], n=INTEGER)}}}}
    found = operation(parameter(location, STRING, name, required=False), responses=responses)
    assert oracles(found, answer(200, {})) == ["response-schema"]
    assert oracles(found, answer(200, {}), {location: {name: "id"}}) == []
    assert oracles(found, answer(200, {"n": "x"}), {location: {name: "n"}}) == ["response-schema"]


def test_a_stream_of_json_values_is_not_one():
    lines = "application/stream+json"
    assert faults(answering(record(), lines), answer(200, b"{}\n{}\n", lines)) == []


def test_a_form_response_is_decoded():
    found = answering(record(["n"], n=INTEGER, tags=array(STRING)), FORM)
    assert faults(found, answer(200, b"n=1&tags=a&tags=b", FORM)) == []
    assert [fault.field for fault in faults(found, answer(200, b"n=one", FORM))] == ["body.n"]


HEADERS = {"X-Left": {"required": True, "schema": INTEGER}, "X-Tags": {"schema": array(INTEGER)}}


@pytest.mark.parametrize(
    ("responses", "wrong", "mended"),
    [
        (ONLY_200, answer(404), answer(200)),
        ({"200": {"content": {JSON: {}}}}, answer(200, b"<p>", "text/html"), answer(200, {})),
        ({"200": {"headers": HEADERS}}, answer(200), answer(200, headers={"x-left": "5", "X-Tags": "1, 2"})),
        ({"200": {"headers": HEADERS}}, answer(200, headers={"X-Left": "few"}), answer(200, headers={"X-Left": "5"})),
        (ONLY_200, answer(500), answer(200)),
        (ONLY_200, Response(0, failure="timeout"), answer(200)),
    ],
)
def test_other_faults_replay_with_and_without_the_document(responses, wrong, mended):
    found = operation(responses=responses)
    (fault,) = faults(found, wrong)
    assert faults(found, mended) == []
    for known in (found, None):
        assert still_shows(claim_of(fault), wrong, known)
        assert not still_shows(claim_of(fault), mended, known)


def test_invalid_accepted():
    found, values = with_body(record(n={"maximum": 9})), {"body": {"n": 10}}
    (fault,) = faults(found, answer(201), values)
    assert (fault.summary, fault.field) == ('201 although "n" is above the maximum of 9', "body.n")
    assert faults(found, answer(422), values) == []
    assert faults(found, answer(201), values, accepted_before=False) == []
    request = request_of(case_of(found, **values))
    assert still_shows(claim_of(fault), answer(201), found, request)
    assert not still_shows(claim_of(fault), answer(422), found, request)
    assert not still_shows(claim_of(fault), answer(201), with_body(record(n={"maximum": 99})), request)


@pytest.mark.parametrize("value", ["5", None])
def test_coercion_is_a_fault_in_strict_mode_only(value):
    found, values = with_body(record(n=INTEGER)), {"body": {"n": value}}
    assert oracles(found, answer(200), values) == []
    assert oracles(found, answer(200), values, strict=True) == ["invalid-accepted"]


def test_repeats_in_a_set_are_a_fault_only_if_they_are_kept():
    found, values = with_body(record(tags=array(STRING, uniqueItems=True))), {"body": {"tags": ["a", "a"]}}
    assert oracles(found, answer(200, {"tags": ["a"]}), values) == []
    assert oracles(found, answer(200, {"tags": ["a", "a"]}), values) == ["invalid-accepted"]
    assert oracles(found, answer(200), values, strict=True) == ["invalid-accepted"]


def test_openapi_core_can_clear_a_request():
    # In ECMA-262, \w is ASCII. In Python and .NET it is not, and neither is it for openapi-core.
    entry = {"name": "p", "in": "query", "type": "string", "pattern": r"^\w+$"}
    found = load({"swagger": "2.0", "paths": {"/": {"get": {"parameters": [entry]}}}}).operations[0]
    seen = observed(case_of(found, query={"p": "caf\xe9"}), answer(200))
    assert seen.judgement.validity is Validity.INVALID
    assert examine(seen) == []
    assert oracles(found, answer(200), {"query": {"p": "a!"}}) == ["invalid-accepted"]
    assert examine(seen) == []


@pytest.mark.parametrize(
    ("found", "values"),
    [
        (with_body(record(n=INTEGER), "application/xml"), {"body": {"n": "x"}}),
        (with_parameter("query", record(n=INTEGER), required=False), {"query": {"p": {"n": "x"}}}),
        (with_parameter("query", {**STRING, "format": "uri"}), {"query": {"p": "not one"}}),
        (with_body(record(n={**STRING, "pattern": r"^\p{L}+$"})), {"body": {"n": "1"}}),
        (with_body(record(n={**STRING, "pattern": "^(a+)+$"})), {"body": {"n": "a" * 60 + "!"}}),
        (with_body(record(n=INTEGER, **{"$ref": STRING})), {"body": {"n": "x", "$ref": "#/nowhere"}}),
        (with_body(record(["n"], n=STRING), "multipart/form-data"), {"body": {"other": "1"}}),
    ],
)
def test_openapi_core_abstains_where_it_cannot_judge(found, values):
    assert oracles(found, answer(200), values) == ["invalid-accepted"]


def test_valid_refused_is_opt_in():
    found = with_body(record(n=INTEGER), responses={"4XX": {}})
    assert oracles(found, answer(422), {"body": {"n": 1}}) == []
    for status, value, expected in [(422, 1, ["valid-refused"]), (409, 1, []), (422, "x", []), (422, 2**64, [])]:
        assert oracles(found, answer(status), {"body": {"n": value}}, enable=["valid-refused"]) == expected


@pytest.mark.parametrize("documented", ["200", "default"])
@pytest.mark.parametrize(("status", "headers"), [(501, {}), (503, {"Retry-After": "3600"})])
def test_an_answer_that_declines_is_no_finding_of_any_kind(documented, status, headers):
    found, claim = answering(record(["a"]), status=documented), Claim("server-error", "POST /things", "500")
    for declined in (answer(status, b"<p>Not now", "text/html", headers), answer(status, {}, JSON, headers)):
        assert oracles(found, declined) == []
        assert not still_shows(claim, declined, None)
    assert oracles(found, answer(status, headers=headers, crash=Crash("KeyError in f", ""))) == ["server-error"]


def test_a_host_that_the_server_could_not_reach_is_no_crash():
    found, url = with_body(STRING, responses=ONLY_200), {"body": "https://example.invalid/"}
    assert oracles(found, answer(502, {"error": "no such host"}), url) == []
    assert oracles(found, answer(500, {"error": "no such host"}), url) == ["server-error"]
    assert oracles(found, answer(502, b"<h1>Bad Gateway", "text/html"), url) == ["server-error"]
    assert oracles(found, answer(502, {"error": "upstream"}), {"body": "a"}) == ["server-error"]
