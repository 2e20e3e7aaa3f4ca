"""Operations, in every version."""

import json

import pytest

from pytest_apifuzz.errors import DocumentDefect
from pytest_apifuzz.spec.model import base_path
from pytest_apifuzz.spec.reader import load_api
from tests.described import api_of, requiring

STRING = {"type": "string"}
FORM = "application/x-www-form-urlencoded"


def inputs_of(operation, version="3.1.0", path="/", **more):
    return api_of({path: {"post": operation}}, version, **more).operations[0].inputs


def test_parameters_follow_the_path_and_leave_credentials_alone():
    shared = [{"name": "q", "in": "query", "schema": STRING}, {"name": "stray", "in": "path"}]
    own = [
        {"name": "q", "in": "query", "required": True, "schema": {"type": "integer"}},
        {"name": "Authorization", "in": "header"},
        {"name": "x-key", "in": "header"},
    ]
    schemes = {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    api = api_of({"a/{id}?beta=1": {"parameters": shared, "get": {"parameters": own}}}, components=schemes)
    (operation,) = api.operations
    assert operation.route == "/a/{id}"
    assert [(p.name, p.required, p.schema.types) for p in operation.inputs.parameters] == [
        ("id", True, ("string",)),
        ("q", True, ("integer",)),
    ]


def test_swagger_styles_and_forms():
    listed = {"type": "array", "items": STRING}
    parameters = [
        {"name": "a", "in": "query", **listed},
        {"name": "b", "in": "query", "collectionFormat": "multi", **listed},
        {"name": "c", "in": "query", "collectionFormat": "pipes", **listed},
        {"name": "upload", "in": "formData", "type": "file", "required": True},
    ]
    inputs = inputs_of({"parameters": parameters, "consumes": ["application/json"]}, 2.0)
    assert [(p.style, p.explode) for p in inputs.parameters] == [
        ("form", False),
        ("form", True),
        ("pipeDelimited", False),
    ]
    (body,) = inputs.bodies
    assert (body.media_type, body.schema.required, inputs.body_required) == ("multipart/form-data", ["upload"], True)
    assert body.schema.properties["upload"].flat["format"] == "binary"


def test_plain_json_is_the_first_body():
    content = {"text/plain": {}, "application/json-patch+json": {}, "application/json": {}}
    assert [body.media_type for body in inputs_of({"requestBody": {"content": content}}).bodies] == [*content][::-1]


def test_path_items_and_operations_may_be_references():
    parts = {"item": {"get": {"$ref": "#/parts/read"}}, "read": {"operationId": 7}}
    api = api_of({"/a": {"$ref": "#/parts/item", "put": {}}, "x-note": {"get": {}}}, parts=parts)
    assert [(one.label, one.operation_id) for one in api.operations] == [("GET /a", "7"), ("PUT /a", None)]


def test_3_2_methods_query_strings_and_streams():
    def whole_query(media_type):
        return [{"name": "all", "in": "querystring", "content": {media_type: {"schema": requiring(q=STRING)}}}]

    stream = {"content": {"application/jsonl": {"itemSchema": STRING}}}
    item = {
        "query": {"parameters": whole_query(FORM), "requestBody": stream},
        "additionalOperations": {"COPY": {"parameters": whole_query("application/json")}},
    }
    query, copy = api_of({"/": item}, "3.2.0").operations
    (parameter,) = query.inputs.parameters
    assert (query.method, parameter.location, parameter.explode, parameter.media_type) == ("QUERY", "query", True, None)
    assert query.inputs.bodies[0].schema.items.types == ("string",)
    assert copy.method == "COPY"
    assert copy.inputs.parameters[0].nameless


def test_a_broken_part_of_a_response_costs_only_itself():
    gone = {"$ref": "#/gone"}
    ok = {"content": {"application/json": {}}, "headers": {"A": gone, "B": {}}, "links": {"a": gone}}
    (operation,) = api_of({"/": {"get": {"responses": {"2xx": ok, "404": gone, "0": {}}}}}).operations
    assert list(operation.answers) == ["2XX", "404"]
    answer = operation.answer_for(201)
    assert (len(answer.contents), [header.name for header in answer.headers], answer.links) == (1, ["B"], ())


@pytest.mark.parametrize(
    ("version", "keys", "server"),
    [
        ("2.0", {"schemes": ["https"], "host": "example.com", "basePath": "/v1"}, "https://example.com/v1"),
        ("3.0.0", {"servers": [{"url": "/v{n}", "variables": {"n": {"default": 2}}}]}, "/v2"),
        ("3.1.0", {}, ""),
    ],
)
def test_the_server_is_the_first_with_its_defaults(version, keys, server):
    assert api_of({}, version, **keys).server == server


def test_an_empty_security_requirement_allows_anonymous_calls():
    item = {"get": {}, "put": {"security": [{"key": []}, {}]}, "post": {"security": []}}
    assert [one.secured for one in api_of({"/": item}, security=[{"key": []}]).operations] == [True, False, False]


def test_a_fixed_segment_wins_over_a_variable():
    api = api_of({path: {"get": {}} for path in ("/users/{id}", "/users/{id}.json", "/users/me")})
    matched = [api.match("GET", path).path for path in ("/users/me", "/users/7.json", "/users/7")]
    assert matched == ["/users/me", "/users/{id}.json", "/users/{id}"]
    assert api.match("GET", "/users/7/posts") is None


def test_an_operations_own_server_adds_its_path():
    def on(url):
        return {"servers": [{"url": url}]}

    paths = {"/a": {"get": {}, "put": on("/api/v2")}, "/b": {"get": {}, "put": on("/other"), **on("/api/beta/")}}
    api = api_of(paths, **on("https://example.com/api"))
    assert [operation.route for operation in api.operations] == ["/a", "/v2/a", "/beta/b", "/b"]
    assert api.match("PUT", "/v2/a").label == "PUT /a"
    alone = api_of({"/a": {"get": on("/v2")}}, **on("/v1"))
    assert (alone.server, alone.operations[0].route) == ("/v2", "/a")


def test_an_operation_overrides_a_header_in_any_letter_case():
    header = {"in": "header", "name": "X-Mode"}
    paths = {"/a": {"parameters": [header], "get": {"parameters": [header | {"name": "x-mode", "required": True}]}}}
    assert [parameter.required for parameter in api_of(paths).operations[0].inputs.parameters] == [True]


def test_an_empty_produces_clears_the_documents():
    paths = {"/a": {"get": {"produces": [], "responses": {"200": {"schema": {"type": "string"}}}}}}
    assert api_of(paths, "2.0", produces=["text/csv"]).operations[0].answers["200"].contents[0].media_type == "*/*"


def test_a_swagger_operations_body_replaces_its_paths():
    shared, own = ({"name": kind, "in": "body", "schema": {"type": kind}} for kind in ("string", "integer"))
    (operation,) = api_of({"/": {"parameters": [shared], "post": {"parameters": [own]}}}, 2.0).operations
    assert [body.schema.types for body in operation.inputs.bodies] == [("integer",)]


def test_consumes_names_a_form_in_any_letter_case():
    operation = {"parameters": [{"name": "a", "in": "formData"}], "consumes": [" Multipart/Form-Data"]}
    assert [body.media_type for body in inputs_of(operation, 2.0).bodies] == ["Multipart/Form-Data"]


def test_a_misspelt_location_is_named():
    padded, optional = {"name": "p", "in": " Query "}, {"name": "p", "in": "qeury"}
    inputs = inputs_of({"parameters": [padded, optional]})
    assert [one.location for one in inputs.parameters] == ["query"]
    assert '"in": "qeury"' in inputs.defects[0]
    with pytest.raises(DocumentDefect, match='the parameter p has "in": "qeury"'):
        inputs_of({"parameters": [optional | {"required": True}]})


def test_several_swagger_files_are_sent_as_multipart():
    files = {"name": "files", "in": "formData", "type": "array", "items": {"type": "file"}}
    assert [body.media_type for body in inputs_of({"parameters": [files]}, "2.0").bodies] == ["multipart/form-data"]


def test_swaggers_body_counts_in_openapi_3_unless_there_is_a_request_body():
    old = {"parameters": [{"name": "b", "in": "body", "required": True, "schema": STRING}]}
    assert inputs_of(old).bodies[0].schema.types == ("string",)
    both = inputs_of(old | {"requestBody": {"content": {FORM: {}}}})
    assert (both.bodies[0].media_type, len(both.defects)) == (FORM, 1)


@pytest.mark.parametrize(("version", "kind"), [("3.0.3", None), ("3.1.0", "binary")])
def test_since_3_1_a_part_without_a_type_is_a_file(version, kind):
    form = requiring(photo={}, scans={"type": "array", "items": {}}, meta={}, note=STRING)
    media = {"schema": form, "encoding": {"meta": {"contentType": "application/json"}}}
    parts = inputs_of({"requestBody": {"content": {"multipart/form-data": media}}}, version).bodies[0].schema.properties
    schemas = parts["photo"], parts["scans"].items, parts["meta"], parts["note"]
    assert [schema.flat.get("format") for schema in schemas] == [kind, kind, None, None]


def test_a_files_content_follows_its_encoding():
    media = {"schema": requiring(a={**STRING, "format": "binary"}), "encoding": {"a": {"contentType": "image/png"}}}
    (body,) = inputs_of({"requestBody": {"content": {"multipart/form-data": media}}}, "3.0.3").bodies
    assert body.schema.properties["a"].flat["contentMediaType"] == "image/png"


@pytest.mark.parametrize(("url", "path"), [(".", "/api"), ("v1", "/api/v1"), ("../v1", "/v1"), ("/v1", "/v1")])
def test_a_relative_server_starts_where_the_document_is_served(url, path):
    document = json.dumps({"openapi": "3.1.0", "servers": [{"url": url}]}).encode()
    assert base_path(load_api("http://localhost/api/openapi.json?key=1", lambda _: document).server) == path


def test_a_parameter_whose_reference_is_to_its_schema():
    parameter = {"name": "colour", "in": "query", "$ref": "#/definitions/Colour"}
    (read,) = inputs_of({"parameters": [parameter]}, "2.0", definitions={"Colour": {"enum": ["red"]}}).parameters
    assert (read.name, read.schema.accepts("red"), read.schema.accepts("loud")) == ("colour", True, False)


@pytest.mark.parametrize("version", ["2.0", "3.1.0"])
def test_an_operation_says_whether_it_is_deprecated(version):
    api = api_of({"/": {"get": {"deprecated": True}, "put": {"deprecated": False}, "post": {}}}, version)
    assert [operation.deprecated for operation in api.operations] == [True, False, False]


def test_a_key_hides_its_parameter_only_where_its_scheme_is_asked_for():
    key = {"parameters": [{"name": "key", "in": "query", "schema": STRING}]}
    paths = {"/": {"get": key | {"security": [{}, {"key": []}]}, "put": key | {"security": [{"jwt": []}]}, "post": key}}
    schemes = {"key": {"type": "apiKey", "in": "query", "name": "key"}, "jwt": {"type": "http", "scheme": "bearer"}}
    for default, counts in (([], [0, 1, 1]), ([{"key": []}], [0, 1, 0])):
        api = api_of(paths, components={"securitySchemes": schemes}, security=default)
        assert [len(operation.inputs.parameters) for operation in api.operations] == counts


def test_an_operation_says_whether_a_certificate_lets_it_in():
    ways = {"get": [{"tls": []}], "put": [{"tls": []}, {"jwt": []}], "post": [{"tls": [], "jwt": []}], "head": [{}]}
    schemes = {"tls": {"type": "mutualTLS"}, "jwt": {"type": "http", "scheme": "bearer"}}
    api = api_of(
        {"/": {name: {"security": way} for name, way in ways.items()}}, components={"securitySchemes": schemes}
    )
    flags = [(operation.certificate_suffices, operation.certificate_only) for operation in api.operations]
    assert flags == [(True, True), (True, False), (False, False), (False, False)]


def test_an_additional_operation_keeps_the_case_of_its_method():
    api = api_of({"/": {"additionalOperations": {"Purge": {}, "LINK": {}, "get": {}}}}, "3.2.0")
    assert [operation.label for operation in api.operations] == ["Purge /", "LINK /", "GET /"]


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/v1/{name=shelves/*}", "/v1/shelves/{shelves_id}"),
        ("/v1/{book.name=shelves/*/books/*}:move", "/v1/shelves/{shelves_id}/books/{books_id}:move"),
        ("/v1/{name=**}", "/v1/{name}"),
        ("/v1/{name=*/*}", "/v1/{name}/{name_1}"),
        ("/v1/{key:[^/]+}/raw", "/v1/{key}/raw"),
    ],
)
def test_a_path_variable_that_spans_segments_is_taken_apart(path, route):
    (operation,) = api_of({path: {"get": {}}}).operations
    assert operation.route == route
    assert tuple(parameter.name for parameter in operation.inputs.parameters) == operation.path_names


def test_a_declared_variable_may_be_written_as_a_router_has_it():
    (operation,) = api_of({"/users/:id/:undo": {"get": {"parameters": [{"name": "id", "in": "path"}]}}}).operations
    assert (operation.label, operation.route) == ("GET /users/:id/:undo", "/users/{id}/:undo")
